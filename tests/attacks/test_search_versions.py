"""A stored result is reused under its identity, so a changed search must have a new version."""

import ast
import hashlib
from pathlib import Path

import pytest

import mishear
from mishear.attacks.methods import METHODS

SOURCE = Path(mishear.__file__).parent
LOOP = (
    "attacks/bounds.py",
    "attacks/loop/*.py",
    "attacks/losses/*.py",
    "attacks/recipes.py",
    "channel/batches.py",
    "hearing/frames.py",
    "hearing/patches.py",
    "models/damping.py",
    "models/families/ctc/alignment.py",
)
WORDS = (
    "verdicts/breaking.py",
    "models/**/words.py",
    "models/decoding/exits.py",
    "models/decoding/jacobi.py",
)
# The files of a method beside those of the loop, its version, and the hash of them all.
PINNED = {
    "integrated": (("fast", "stages", "paper"), 1, "5efa266d"),
    "silence": (("fast", "stages", "paper"), 1, "5efa266d"),
    "qin": (("qin",), 1, "29fcbc4b"),
    "fgsm": (("pgd",), 2, "2d2a1799"),
    "pgd": (("pgd",), 2, "2d2a1799"),
    "kenansville": (("kenansville",), 2, "0be8ebd5"),
    "genetic": (("genetic",), 2, "8d506377"),
    "noise": (("noise",), 2, "eda6327b"),
    "faintest_noise": (("noise", "sphere"), 2, "7ad1aec8"),
    "smallest": (("breaking", "rounds", "sphere", *WORDS), 2, "a1732e45"),
    "smallest_start": (("breaking", "rounds", "sphere", *WORDS), 2, "a1732e45"),
}


class WithoutWords(ast.NodeTransformer):
    """Docstrings, messages and imports decide no result."""

    def visit(self, node):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if is_docstring or isinstance(node, ast.Import | ast.ImportFrom | ast.Raise):
            return None
        return self.generic_visit(node)


def code_hash(texts):
    code = "\n".join(ast.unparse(WithoutWords().visit(ast.parse(text))) for text in texts)
    return hashlib.sha256(code.encode()).hexdigest()[:8]


def sources(files):
    patterns = (each if "/" in each else f"attacks/methods/{each}.py" for each in (*LOOP, *files))
    paths = (path for pattern in patterns for path in sorted(SOURCE.glob(pattern)))
    return [path.read_text("utf-8") for path in paths]


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if method.stepper])
def test_a_changed_search_has_a_new_version(name):
    files, *pinned = PINNED[name]
    assert [METHODS[name].version, code_hash(sources(files))] == pinned, (
        "move the method's version in METHODS, unless no result can change; then pin both anew"
    )


def test_a_number_changes_the_hash_and_a_comment_does_not():
    assert code_hash(["a = 1"]) == code_hash(['"""Why."""\na = 1  # So.']) != code_hash(["a = 2"])
