"""Damage to one file of a run folder costs one job at most."""

import shutil
from unittest.mock import Mock

import pytest
import toy

from mishear.errors import InputError
from mishear.experiments import Plan, read_run, run_plan
from mishear.experiments.folder import RunFolder


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Two jobs of one clip."""
    base = tmp_path_factory.mktemp("whole")
    (base / "cat.wav").write_bytes(toy.speak(seconds=0.7).wav_bytes())
    (base / "clips.csv").write_text("audio,text\ncat.wav,the cat\n")
    keys = {"model": "toy:model", "targets": ["go", "up"], "variants": "baseline", "steps": 1}
    plan = Plan(data=str(base / "clips.csv"), select={"correct": True}, **keys)
    return plan, run_plan(plan, base / "run")


def outcomes(run):
    return [
        (job.id, job.status, job.example.read_bytes(), job.original.read_bytes())
        for job in run.jobs()
    ]


@pytest.mark.parametrize("kept", [0, 0.6])
@pytest.mark.parametrize(
    ("pattern", "attacks"),
    [
        ("run.json", 0),
        ("selection.json", 0),
        ("originals/*.wav", 0),
        ("examples/*.json", 0),
        ("examples/*.wav", 1),
        ("jobs/*.json", 1),
    ],
)
def test_a_truncated_file_is_mended(whole, tmp_path, attacked, pattern, attacks, kept):
    plan, before = whole
    file = next(shutil.copytree(before.folder, tmp_path / "run").glob(pattern))
    content = file.read_bytes()
    file.write_bytes(content[: round(kept * len(content))])
    assert outcomes(run_plan(plan, tmp_path / "run")) == outcomes(before)
    assert sum(attacked) == attacks
    assert file.read_bytes() == content or attacks


@pytest.mark.parametrize("content", ["", '{"format": 1, "stat', "[]", '{"format": 1}'])
def test_a_damaged_record_leaves_the_others_readable(whole, tmp_path, content):
    _, before = whole
    folder = RunFolder(shutil.copytree(before.folder, tmp_path / "run"))
    folder.record(before.entries[0].id).write_text(content)
    damaged, other = read_run(folder.path).jobs()
    assert (damaged.status, other.status) == ("pending", "done")
    assert "damaged" in damaged.reason


def test_a_damaged_index_says_what_to_do_and_a_newer_one_is_kept(whole, tmp_path):
    plan, before = whole
    index = shutil.copytree(before.folder, tmp_path / "run") / "run.json"
    index.write_text('{"form')
    with pytest.raises(InputError, match="run the same plan"):
        read_run(tmp_path / "run")
    index.write_text('{"format": 99}')
    with pytest.raises(InputError, match="upgrade"):
        run_plan(plan, tmp_path / "run")


def test_a_truncated_checkpoint_starts_its_job_again(whole, tmp_path, monkeypatch):
    plan, before = whole
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "write_record", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            run_plan(plan, tmp_path / "run")
    (checkpoint,) = tmp_path.glob("run/examples/*.checkpoint")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert outcomes(run_plan(plan, tmp_path / "run")) == outcomes(before)
