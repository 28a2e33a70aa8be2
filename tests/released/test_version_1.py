"""What the release c34295f stored opens whole, and what it left unfinished resumes."""

import json
import shutil
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from released.stored import TOY, contents, holds, stored
from scripted_study import any_answer

import mishear
from mishear.experiments import read_run, run_plan
from mishear.overair.store import read_plays
from mishear.study import analyse_study
from mishear.study.server import make_app, open_site


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "version_1", tmp_path / "released"))


def test_a_result_opens_whole():
    assert holds(mishear.load_result("result.wav").to_dict(), stored("result.json"))


def test_the_judge_draws_the_same_rooms_and_gives_the_same_verdict(toy_model):
    result = stored("result.json")
    keys = {"original": "cat.wav", "rooms": "simulated", "trials": 3}
    verdict = mishear.check(toy_model, "result.wav", "go", **keys).to_dict()
    del verdict["versions"]
    assert {"channel", "room_transcripts", "nmr_db"} <= verdict.keys()
    assert holds(verdict, {key: result[key] for key in verdict.keys() & result.keys()})


def test_a_result_is_replayed_with_its_settings_and_every_key(cli):
    done = cli("attack", "cat.wav", "--recipe", "result.json", "-o", "again.wav", *TOY, "--json")
    before, after = stored("result.json"), json.loads(done.out)
    assert before.keys() <= after.keys()
    assert holds(after, {key: before[key] for key in ("recipe", "target", "channel", "steps")})


def test_a_recipe_file_changes_what_it_names():
    recipe = mishear.load_recipe("recipe.toml", "combined")
    assert (recipe.room_success, recipe.air.t60_s) == (0.8, (0.3, 0.4))


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("fast", ()),
        ("rooms", ("--variant", "robust", "--trials", 2)),
        ("paper", ("--recipe", "paper")),
    ],
)
def test_a_checkpoint_hands_on_its_steps_and_its_best_example(cli, name, flags):
    before = stored(f"{name}.json")
    command = ("attack", "cat.wav", "--target", "go", "--steps", 60, *TOY, *flags)
    done = cli(*command, "-o", f"{name}.wav", "--trace", "trace.jsonl", "--json")
    steps = [json.loads(line) for line in Path("trace.jsonl").read_text().splitlines()]
    assert [step["step"] for step in steps] == list(range(51, 61))
    if before["first_success_pass"] is not None:
        assert steps[0]["found"] and json.loads(done.out)["success"]


def test_a_run_folder_opens_and_is_reported(cli):
    jobs = list(read_run("run").jobs())
    done = [job for job in jobs if job.status == "done"]
    assert (len(jobs), len(done)) == (4, 3)
    for job in done:
        assert holds(job.result, stored(job.example.with_suffix(".json")))
        assert job.verdicts.keys() == {"dry", "rooms"}
    assert cli("report", "run").status == 0


def test_a_run_is_run_again_and_loses_no_example():
    examples = contents("run", "examples/*.wav")
    assert [job.status for job in run_plan("plan.toml", "run").jobs()] == ["done"] * 4
    assert examples.items() <= contents("run", "examples/*.wav").items()


def test_an_audit_is_compared_and_resumed(cli, one_picture):
    examples, before = contents("audit", "examples/*.wav"), stored("audit/audit.json")
    shutil.copytree("audit", "twin")
    assert cli("report", "twin").status == 0
    assert cli("compare", "audit", "twin").status == 0
    options = ("--target", "go", "--budget", "budget.toml", "--clips", 1)
    assert cli("audit", "clips.csv", "-o", "audit", *TOY, *options).status == 0
    after = stored("audit/audit.json")
    assert before.keys() <= after.keys() and after["clips"] == before["clips"]
    assert before["systems"]["none"]["figures"].keys() <= after["systems"]["none"]["figures"].keys()
    assert examples.items() <= contents("audit", "examples/*.wav").items()


def test_a_universal_result_keeps_its_keys_and_its_wave(toy_model):
    before = stored("universal.json")
    assert mishear.load_audio("universal.wav").sha256() == before["output_sha256"]
    after = mishear.universal(toy_model, ["cat.wav"], ["dog.wav"], max_passes=4, period_s=0.1)
    keys = ("format", "period_s", "passes", "fitted_clips", "min_snr_db")
    assert before.keys() <= after.to_dict().keys()
    assert holds(after.to_dict(), {key: before[key] for key in keys})


def test_a_room_profile_gives_rooms(toy_model):
    verdict = mishear.check(toy_model, "cat.wav", "cat", rooms="profile.toml", trials=2)
    assert len(verdict.room_transcripts) == 2


def test_a_recording_opens_whole():
    (play,) = read_plays(Path("air"))
    assert holds(json.loads(json.dumps(play.to_dict())), stored(*Path("air").rglob("*.json")))


def test_a_study_keeps_its_answers_and_its_listener_goes_on():
    before = stored("study-findings.json")
    token = before.pop("token")
    assert holds(analyse_study("study").to_dict(), before)
    http = TestClient(
        make_app(open_site(Path("study"))), headers={"Authorization": f"Bearer {token}"}
    )
    while (state := http.get("/api/question").json()).get("form"):
        heard = http.get(f"/api/audio/{state['position']}/0").headers["X-Receipt"]
        body = {"answer": any_answer(state["form"]), "receipts": [heard]}
        assert http.put(f"/api/answers/{state['position']}", json=body).status_code == 200
    assert analyse_study("study").sessions["finished"] == 2
