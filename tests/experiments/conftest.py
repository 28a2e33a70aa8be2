import multiprocessing
import os
import textwrap
import time
from pathlib import Path

import pytest
import toy

from mishear.attacks.loop import search
from mishear.experiments.plan import Plan
from mishear.experiments.running import batch, pools


@pytest.fixture
def clips(tmp_path):
    """A folder of three clips that the toy model reads, and their list in clips.csv."""
    folder = tmp_path / "clips"
    folder.mkdir()
    texts = {"cat.wav": "the cat", "dog.wav": "a dog", "fish.wav": "big fish"}
    for name, text in texts.items():
        (folder / name).write_bytes(toy.speak(text, 0.7).wav_bytes())
    rows = "".join(f"clips/{name},{text}\n" for name, text in texts.items())
    (tmp_path / "clips.csv").write_text("audio,text\n" + rows)
    return folder


@pytest.fixture
def one_clip(clips):
    for name in ("dog.wav", "fish.wav"):
        (clips / name).unlink()
    return clips / "cat.wav"


@pytest.fixture
def toy_plan(clips):
    def make(**keys):
        usual = {"data": str(clips), "model": "toy:model", "targets": ["go"], "steps": 4}
        return Plan.parse({"variants": ["baseline"], **usual, **keys}, "plan")

    return make


@pytest.fixture
def traces(tmp_path, monkeypatch):
    """Lets other processes import rigged.py; gives the process ids that it has noted."""
    here = Path(__file__).parent
    monkeypatch.syspath_prepend(here)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [here, here.parent])))
    monkeypatch.setattr(search, "CHECKPOINT_EVERY_S", 0)  # As rigged.py does, but undone.
    monkeypatch.chdir(tmp_path)

    def read(kind):
        path = tmp_path / kind
        return [int(pid) for pid in path.read_text().split()] if path.exists() else []

    return read


@pytest.fixture
def quick_processes(monkeypatch):
    """Workers are forked from one fresh process, so that torch is imported once for all."""
    import dask
    import distributed.utils

    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        distributed.utils.get_mp_context()  # It sets a list of its own.
        multiprocessing.set_forkserver_preload(["mishear.experiments.running.cluster"])
        monkeypatch.setattr(pools, "START_METHOD", "forkserver")
        yield


@pytest.fixture
def attacked(monkeypatch):
    """The size of each batch that is searched in this process."""
    sizes, real = [], batch.run_together

    def run_together(attacks, size):
        sizes.append(len(attacks))
        return real(attacks, size)

    monkeypatch.setattr(batch, "run_together", run_together)
    return sizes


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Writes mine.py beside the plan, which is not the current folder."""
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # Edits here come within one second.
    return lambda source: (tmp_path / "mine.py").write_text(textwrap.dedent(source))


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait
