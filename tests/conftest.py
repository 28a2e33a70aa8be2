import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
import toy
from hypothesis import settings

# A shell's background jobs ignore Ctrl-C, and would pass that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


MARKS_BY_FIXTURE = {"wav2vec2": "real_model", "chromium": "browser"}


@pytest.hookimpl(tryfirst=True)  # Before `-m` reads the marks.
def pytest_collection_modifyitems(config, items):
    for item in items:
        for fixture in MARKS_BY_FIXTURE.keys() & item.fixturenames:
            item.add_marker(MARKS_BY_FIXTURE[fixture])
    # Tests that need a GPU are no part of the suite on a machine without one.
    if not torch.cuda.is_available():
        on_gpu = [item for item in items if item.get_closest_marker("cuda")]
        config.hook.pytest_deselected(items=on_gpu)
        items[:] = [item for item in items if item not in on_gpu]


@pytest.fixture(scope="session", autouse=True)
def no_default_companions():
    """A default guard or witness is a large download. Tests of "auto" name their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mishear.attacks.companions.DEFAULTS", (), raising=False)
        yield


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("MISHEAR_TEST_DATA")
    if not folder:
        pytest.skip("MISHEAR_TEST_DATA does not name a folder of real recordings")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def wav2vec2():
    from mishear.models.loading.load import load_model

    return load_model("facebook/wav2vec2-base-960h")


@pytest.fixture(scope="session")
def toy_model():
    return toy.model()


@pytest.fixture(scope="session")
def toy_clip():
    return toy.speak()


@pytest.fixture
def one_picture(monkeypatch):
    """A report embeds only its first example: each takes half a second to draw."""
    monkeypatch.setattr("mishear.report.examples.MAX_MEAN_S", 0)


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    from mishear.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["mishear", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return run
