"""What the release 4ab6168 stored opens whole, and what it left unfinished resumes."""

import json
import shutil
from pathlib import Path

import pytest
from released.stored import TOY, contents, holds, stored

import mishear
from mishear.auditing.summary import read_audit
from mishear.experiments import read_run, run_plan
from mishear.hardening.record import Hardened

TRAINING = {"model": "model", "attack_steps": 1, "max_wer_rise": 1.0, "precision": "float32"}
TRAINING |= {"steps": 4, "check_every": 2, "device": "cpu"}


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "version_2", tmp_path / "released"))


def but_format(name):
    return {key: value for key, value in stored(name).items() if key != "format"}


@pytest.mark.parametrize("name", ["result", "fast"])
def test_a_result_opens_whole(name):
    assert holds(mishear.load_result(f"{name}.wav").to_dict(), stored(f"{name}.json"))


def test_a_result_is_replayed_with_its_settings_and_every_key(cli):
    command = ("attack", "cat.wav", "--recipe", "result.json", "-o", "again.wav", *TOY)
    done = cli(*command, "--trace", "again.jsonl", "--json")
    before, after = stored("result.json"), json.loads(done.out)
    assert before.keys() <= after.keys()
    same = ("recipe", "target", "channel", "defences", "witness", "room_trials", "steps")
    assert holds(after, {key: before[key] for key in same})
    old, new = (Path(name).read_text().splitlines()[0] for name in ("trace.jsonl", "again.jsonl"))
    assert json.loads(old).keys() <= json.loads(new).keys()


def test_a_published_model_keeps_its_hash():
    """Checkpoints, trainings and recordings know their model by it."""
    verdict = mishear.check(mishear.load_model("model"), "cat.wav", "go")
    assert verdict.weights_sha256 == stored("fast.json")["weights_sha256"]


def test_a_checkpoint_hands_on_its_steps():
    seen, model = [], mishear.load_model("model")
    keys = {"checkpoint": "fast.checkpoint", "progress": seen.append, "witness": "none"}
    mishear.attack(model, "cat.wav", "go", steps=12, **keys)
    assert [step.step for step in seen] == [9, 10, 11, 12]


def test_a_run_folder_opens_and_is_reported(cli, one_picture):
    jobs = list(read_run("run").jobs())
    (done,) = (job for job in jobs if job.status == "done")
    assert len(jobs) == 2
    assert holds(done.result, stored(done.example.with_suffix(".json")))
    assert done.verdicts.keys() == {"dry", "delayed"}
    assert cli("report", "run").status == 0


def test_a_run_is_run_again_and_loses_no_example():
    examples = contents("run", "examples/*.wav")
    assert [job.status for job in run_plan("plan.toml", "run").jobs()] == ["done"] * 2
    assert examples.items() <= contents("run", "examples/*.wav").items()


def test_an_audit_opens_whole_and_is_compared(cli, one_picture):
    opened = read_audit(Path("audit")).model_dump(mode="json")
    assert holds(opened, but_format("audit/audit.json"))
    assert [job.status for job in read_run("audit").jobs()] == ["done"] * 19
    shutil.copytree("audit", "twin")
    assert cli("report", "twin").status == 0
    assert cli("compare", "audit", "twin").status == 0


def test_an_audit_is_run_again_with_every_key_and_loses_no_example(cli, one_picture):
    examples, before = contents("audit", "examples/*.wav"), stored("audit/audit.json")
    options = ("--target", "go", "--budget", "budget.toml", "--clips", 1, "--defence", "mp3:64")
    assert cli("audit", "clips.csv", "-o", "audit", *TOY, *options).status == 0
    after = stored("audit/audit.json")
    assert before.keys() <= after.keys()
    for name, system in before["systems"].items():
        assert system["figures"].keys() <= after["systems"][name]["figures"].keys()
    assert examples.items() <= contents("audit", "examples/*.wav").items()


@pytest.mark.parametrize("folder", ["hardened", "training"])
def test_the_record_of_a_training_opens_whole(folder):
    opened = Hardened.read(Path(folder)).model_dump(mode="json")
    assert holds(opened, but_format(f"{folder}/harden.json"))


def test_a_hardened_model_loads():
    assert mishear.load_model("hardened").rate == 16_000


def test_a_training_goes_on_from_its_state():
    before, seen = stored("training/harden.json"), []
    mishear.harden("speakers.csv", "training", **TRAINING, progress=seen.append)
    after = stored("training/harden.json")
    assert (before["steps"], after["steps"]) == (2, 4)
    assert min(now.step for now in seen if now.step and not now.note) == 3
    assert holds(after["checks"][: len(before["checks"])], before["checks"])
    assert before.keys() <= after.keys()
