"""The manual names only commands, flags, modules and pages that exist."""

import ast
import pkgutil
import re
import shlex
import textwrap
from pathlib import Path

import pytest
import typer.main

from mishear.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def in_pages(find):
    found = [(page, each) for page in PAGES for each in find(page.read_text("utf-8"))]
    assert found
    return found


def commands(text):
    shell = [block for kind, block in FENCED.findall(text) if kind in ("sh", "")]
    lines = "\n".join([*shell, *re.findall(r"^    .*", FENCED.sub("", text), re.MULTILINE)])
    return re.findall(r"^ *mishear (.*)", lines.replace("\\\n", ""), re.MULTILINE)


def python_names(text):
    for kind, block in FENCED.findall(text):
        for node in ast.walk(ast.parse(textwrap.dedent(block) if kind == "python" else "")):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mishear"):
                yield from (f"{node.module}.{each.name}" for each in node.names)
    yield from re.findall(r"(?<![\w/-])mishear(?:\.\w+)+", text)


def links(text):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", FENCED.sub("", text))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("line", [line for _, line in in_pages(commands)])
def test_a_command_has_its_flags_and_all_that_it_needs(line):
    command, words = typer.main.get_command(app), shlex.split(line, comments=True)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    given, spare, _ = command.make_parser(typer.Context(command)).parse_args(words)
    assert not spare
    assert all(given.get(each.name) for each in command.params if each.required)


def test_each_name_can_be_imported():
    for _, name in in_pages(python_names):
        assert pkgutil.resolve_name(name) is not None


def test_each_link_leads_somewhere():
    for page, link in in_pages(links):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name}: {link}"
        assert not anchor or anchor in anchors(target), f"{page.name}: {link}"
