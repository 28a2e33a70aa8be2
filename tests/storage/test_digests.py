import argparse
import re
import subprocess
import sys
import threading
import types
from functools import partial

import pytest
import torch

from mishear.storage.digests import content_digest

HOLDERS = {
    "SimpleNamespace": lambda gain: types.SimpleNamespace(gain=gain),
    "Namespace": lambda gain: argparse.Namespace(gain=gain),
    "pattern": lambda gain: re.compile(str(gain)),
    "distribution": lambda gain: torch.distributions.Normal(0.0, gain),
    "a library's module": lambda gain: torch.nn.Softplus(gain),
    "partial": lambda gain: partial(torch.mul, other=gain),
    "set": lambda gain: {"a", gain},
    "beside a lock": lambda gain: [threading.Lock(), gain],
}
MINE = """
import abc, dataclasses, enum, functools, logging
LOG = logging.getLogger(__name__)
class Kind(enum.Enum):
    A = 1
@dataclasses.dataclass
class Line(abc.ABC):
    kinds: frozenset = frozenset("abcdef")
    @property
    def kind(self):
        return Kind.A
    @staticmethod
    @functools.cache
    def gain():
        from helper import GAIN
        return GAIN
    def __call__(self, copies, generator):
        LOG.debug(self.kind)
        return copies * self.gain()
line = Line()
"""


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_a_value_counts_whatever_holds_it(hold):
    def part(gain):
        held = hold(gain)
        return lambda: held

    assert content_digest(part(1.0)) == content_digest(part(1.0)) != content_digest(part(2.0))


def test_what_cannot_be_read_is_never_taken_for_the_same():
    stream = (each for each in range(3))
    assert content_digest(lambda: stream) != content_digest(lambda: stream)


def test_files_imported_late_count_and_another_process_or_folder_does_not(tmp_path):
    for name, gain in {"a": 1, "b": 1, "c": 0}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "mine.py").write_text(MINE)
        (tmp_path / name / "helper.py").write_text("from deeper import GAIN")
        (tmp_path / name / "deeper.py").write_text(f"GAIN = {gain}")
    code = "from mishear.storage.identity import part_identity as of; print(of('mine:line'))"
    a, b, c = (
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / name) for name in "abc"
    )
    assert a == b != c
