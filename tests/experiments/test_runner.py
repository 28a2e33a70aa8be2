import csv
import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import toy

import mishear
from mishear.errors import InputError
from mishear.experiments import read_run, run_plan
from mishear.experiments.running import batch, worker
from mishear.experiments.running.estimate import estimate_plan

ROOMS = {"rooms": "simulated", "trials": 2}


def statuses(run):
    return [job.status for job in run.jobs()]


def test_a_job_is_what_attack_and_check_give_for_its_seed(toy_plan, toy_model, one_clip, tmp_path):
    conditions = {"rooms": ROOMS, "coarse": {"defences": "quantise:4"}}
    run_plan(toy_plan(variants="robust", trials=2, conditions=conditions), tmp_path / "run")
    job = next(read_run(shutil.move(tmp_path / "run", tmp_path / "moved")).jobs())
    keys = {"seed": job.seed, "trials": 2}
    alone = mishear.attack(toy_model, one_clip, "go", variant="robust", steps=4, **keys)
    assert job.example.read_bytes() == alone.audio.wav_bytes()
    assert job.original.read_bytes() == one_clip.read_bytes()
    assert mishear.load_result(job.example).to_dict() == job.result
    for name, more in [("rooms", {"rooms": "simulated"}), ("coarse", {"defences": ["quantise:4"]})]:
        verdict = mishear.check(toy_model, job.example, "go", original=job.original, **keys, **more)
        assert job.verdicts[name] == json.loads(json.dumps(verdict.to_dict()))


def test_a_changed_plan_reruns_only_what_changed(toy_plan, attacked, tmp_path):
    folder = tmp_path / "run"
    run_plan(toy_plan(), folder)
    assert sum(attacked) == 3
    assert statuses(run_plan(toy_plan(targets=["stop", "go"]), folder)) == ["done"] * 6
    assert sum(attacked) == 6
    run = run_plan(toy_plan(conditions={"rooms": ROOMS}), folder)
    assert [job.verdicts["rooms"]["room_trials"] for job in run.jobs()] == [2, 2, 2]
    assert sum(attacked) == 6
    next(run.jobs()).example.unlink()
    assert next(run_plan(toy_plan(), folder).jobs()).example.exists()
    assert sum(attacked) == 7


def test_a_finished_run_reads_no_clip_again(toy_plan, tmp_path, monkeypatch):
    plan = toy_plan(data=str(tmp_path / "clips.csv"), select={"clips": 2, "correct": True})
    first = run_plan(plan, tmp_path / "run")
    monkeypatch.delattr(worker.CachedReader, "transcribe")
    assert list(run_plan(plan, tmp_path / "run").jobs()) == list(first.jobs())
    assert statuses(first) == ["done", "done"]


def test_the_selection_asks_the_model(toy_plan, tmp_path):
    (tmp_path / "some.csv").write_text("audio,text\nclips/cat.wav,a dog\nclips/dog.wav,A dog.\n")
    run = run_plan(
        toy_plan(data="some.csv", select={"correct": True}), tmp_path / "r", base=tmp_path
    )
    assert [job.clip for job in run.jobs()] == ["clips/dog.wav"]
    assert run.selection == {"listed": 2, "chosen": 1, "misread": 1}


def test_unusable_inputs_get_rows_and_leave_the_batch_whole(toy_plan, clips, attacked, tmp_path):
    (clips / "bad.wav").write_text("not audio")
    (clips / "quiet.wav").write_bytes(mishear.Audio(toy.speak().samples * 0, 16_000).wav_bytes())
    run = run_plan(toy_plan(targets=["go", "call 911"]), tmp_path / "run", batch=10)
    reasons = {(job.clip, job.target): job.reason for job in run.jobs() if job.status == "skipped"}
    assert (len(run.entries), len(reasons), attacked) == (10, 7, [3])
    assert "bad.wav" in reasons["bad.wav", "go"]
    assert "silent" in reasons["quiet.wav", "go"]
    assert "'9'" in reasons["cat.wav", "call 911"]


def test_a_job_that_breaks_fails_alone_and_is_tried_again(toy_plan, tmp_path, monkeypatch):
    real = batch.run_together

    def fragile(attacks, size):
        if any(each.spec.target == "stop" for each, _ in attacks):
            raise RuntimeError("out of memory")
        return real(attacks, size)

    plan = toy_plan(targets=["go", "stop"])
    with monkeypatch.context() as patch:
        patch.setattr(batch, "run_together", fragile)
        run = run_plan(plan, tmp_path / "run", batch=6)
    assert [job.reason for job in run.jobs()] == [None, "RuntimeError: out of memory"] * 3
    assert statuses(run) == ["done", "failed"] * 3
    assert statuses(run_plan(plan, tmp_path / "run")) == ["done"] * 6


def test_settings_carry_goals_conditions_and_starting_examples(
    toy_plan, toy_model, one_clip, tmp_path
):
    settings = {
        "first": {"conditions": "direct"},
        "second": {"init_from": "first", "steps": 1},
        "any": {"goal": "untargeted"},
    }
    plan = toy_plan(settings=settings, conditions={"direct": {}, "other": {"model": "toy:model"}})
    first, second, untargeted = run_plan(plan, tmp_path / "run", batch=9).jobs()
    keys = {"variant": "baseline", "steps": 1, "init": first.example, "seed": second.seed}
    again = mishear.attack(toy_model, first.original, "go", **keys)
    assert second.example.read_bytes() == again.audio.wav_bytes() != first.original.read_bytes()
    assert (list(first.verdicts), list(second.verdicts)) == (["direct"], ["direct", "other"])
    assert (untargeted.target, untargeted.verdicts["other"]["goal"]) == (None, "untargeted")


@pytest.mark.parametrize(
    "keys",
    [
        {"model": "toy:absent"},
        {"conditions": {"a": {"noise_snr_db": 10}}},
        {"conditions": {"a": {"model": "toy:absent"}}},
        {"defences": "toy:absent"},
        {"method": "toy:absent"},
        {"channel": "radio"},
        {"witness": "toy:model"},
        {"guard": "toy:model"},
        {"decode": {"num_beams": 5}},
    ],
)
def test_a_bad_model_or_condition_leaves_an_earlier_run_as_it_was(
    toy_plan, one_clip, tmp_path, keys
):
    before = run_plan(toy_plan(steps=1), tmp_path / "run")
    with pytest.raises(InputError):
        run_plan(toy_plan(**keys), tmp_path / "run")
    assert read_run(tmp_path / "run") == before


def test_a_second_runner_is_turned_away(toy_plan, tmp_path):
    def intrude(_):
        with pytest.raises(InputError, match="another runner"):
            run_plan(toy_plan(), tmp_path / "run")

    assert statuses(run_plan(toy_plan(), tmp_path / "run", progress=intrude)) == ["done"] * 3


@pytest.mark.parametrize("name", ["results.csv", "run.json"])
def test_someone_elses_folder_is_not_overwritten(toy_plan, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=name):
        run_plan(toy_plan(), tmp_path)
    assert (tmp_path / name).read_text() == "{}"


@pytest.mark.parametrize("writes", [0, 2, 5, 6, 7])
def test_a_disk_that_fills_at_any_write_loses_nothing(toy_plan, tmp_path, monkeypatch, writes):
    plan, left = toy_plan(select={"clips": 1}, conditions={"direct": {}}), iter(range(writes))

    def fsync(_):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(InputError, match="disk is full"):
        patch.setattr(os, "fsync", fsync)
        run_plan(plan, tmp_path / "run")
    resumed, unbroken = (run_plan(plan, tmp_path / name).jobs() for name in ("run", "unbroken"))
    assert [job.verdicts for job in resumed] == [job.verdicts for job in unbroken]
    assert len(list((tmp_path / "run/examples").iterdir())) == 2


def test_progress_counts_each_job_once(toy_plan, tmp_path):
    run_plan(toy_plan(), tmp_path / "run")
    seen = []
    run_plan(toy_plan(targets=["go", "stop"]), tmp_path / "run", progress=seen.append)
    assert [(now.done, now.total) for now in seen[-4:]] == [(3, 6), (4, 6), (5, 6), (6, 6)]
    assert seen[-2].left_s > seen[-1].left_s == 0


def test_an_estimate_counts_what_is_left_and_writes_nothing(toy_plan, tmp_path):
    plan = toy_plan(variants=["baseline", "robust"], recipe="paper", steps=None, trials=2)
    estimate = estimate_plan(plan, tmp_path / "run")
    assert (estimate.jobs, estimate.passes) == (6, 3 * 5000 * (1 + 8) + 9 + 4)
    assert estimate.hours > 0
    assert not (tmp_path / "run").exists()
    run_plan(toy_plan(), tmp_path / "run")
    later = estimate_plan(toy_plan(targets=["go", "a", "b"]), tmp_path / "run")
    assert (later.jobs, later.done, later.to_run) == (9, 3, 6)


def test_an_estimate_knows_what_a_models_step_costs(toy_plan, one_clip, monkeypatch):
    monkeypatch.setattr("mishear.models.families.ctc.model.CtcView.passes", lambda *_: 0.25)
    settings = {"steps": {}, "passes": {"max_passes": 100}}
    cost = estimate_plan(toy_plan(steps=1000, settings=settings))
    assert cost.passes_by_setting == {"steps": 250, "passes": 100}


def test_an_estimate_transcribes_nothing(toy_plan, tmp_path, monkeypatch):
    (tmp_path / "clips.csv").write_text("audio,text\nclips/cat.wav,no\nclips/dog.wav,a dog\n")
    plan = toy_plan(data=str(tmp_path / "clips.csv"), select={"correct": True})
    read = []
    with monkeypatch.context() as patch:
        patch.setattr(type(toy.model()), "transcribe", lambda _, clip: read.append(clip) or "")
        cost = estimate_plan(plan, tmp_path / "run")
    assert (read, cost.jobs) == ([], 2) and cost.hours > 0
    run_plan(plan, tmp_path / "run")
    assert estimate_plan(plan, tmp_path / "run").selection["misread"] == 1


def test_an_estimate_has_each_methods_cost_and_counts_unusable_clips(toy_plan, one_clip, tmp_path):
    (one_clip.parent / "bad.wav").write_text("not audio")
    (one_clip.parent / "long.wav").write_bytes(mishear.Audio(np.ones(121_000), 1000).wav_bytes())
    settings = {name: {"method": name} for name in ("fgsm", "none", "qin")}
    cost = estimate_plan(toy_plan(settings=settings, steps=None))
    assert cost.passes_by_setting == {"fgsm": 2, "none": 0, "qin": 5001}
    assert (cost.to_run, cost.to_skip, cost.unusable_clips) == (9, 6, 2)


def test_a_run_that_measures_nothing_says_so(cli, clips, tmp_path):
    (tmp_path / "plan.toml").write_text('data = "clips"\ntargets = "911"\nmodel = "toy:model"\n')
    outcome = cli("run", tmp_path / "plan.toml", "-o", tmp_path / "run")
    assert "0 done, 3 skipped" in outcome.out
    assert "every job was skipped" in outcome.err


@pytest.mark.parametrize("finished", [True, False])
def test_an_audits_folder_is_not_taken_over(toy_plan, one_clip, tmp_path, finished):
    before = run_plan(toy_plan(steps=1), tmp_path / "audit", for_audit=not finished)
    if finished:
        (tmp_path / "audit/audit.json").write_text("{}")
    for call in (run_plan, estimate_plan):
        with pytest.raises(InputError, match="holds an audit"):
            call(toy_plan(), tmp_path / "audit")
    assert read_run(tmp_path / "audit") == before


def test_the_command_runs_the_smallest_plan_from_any_folder(cli, clips, tmp_path):
    with (tmp_path / "clips.csv").open("a") as file:
        file.write("gone.wav,\n")
    plan = tmp_path / "plan.toml"
    plan.write_text('data = "clips.csv"\ntargets = ["go"]\nmax_passes = 8\n')
    arguments = ("run", plan, "-o", tmp_path / "run", "--model", "toy:model", "--json")
    assert json.loads(cli(*arguments, "--dry-run").out)["jobs"] == 4
    outcome = cli(*arguments)
    summary = json.loads(outcome.out)
    assert (outcome.status, summary["done"], summary["skipped"]) == (0, 3, 1)
    assert "4 of 4 jobs" in outcome.err
    rows = list(csv.DictReader(Path(summary["results"]).read_text("utf-8-sig").splitlines()))
    assert [row["status"] for row in rows] == ["done", "done", "done", "skipped"]
    assert all(float(row["passes"]) <= 8 for row in rows[:3])
    assert Path(summary["report"]).exists()


def test_flags_set_the_number_of_clips_and_every_settings_budget(cli, clips, tmp_path):
    plan = tmp_path / "plan.toml"
    keys = 'data = "clips"\ntargets = "go"\nmodel = "toy:model"\n'
    plan.write_text(keys + "settings.a = {}\nsettings.b.max_passes = 900\n")
    assert cli("run", plan, "-o", tmp_path / "run", "--clips", 1, "--max-passes", 3).status == 0
    passes = [job.result["passes"] for job in read_run(tmp_path / "run").jobs()]
    assert len(passes) == 2 and all(2 <= each <= 3 for each in passes)


def test_a_stored_id_cannot_lead_out_of_the_folder(toy_plan, tmp_path):
    run = run_plan(toy_plan(steps=1), tmp_path / "run")
    index = tmp_path / "run/run.json"
    index.write_text(index.read_text().replace(run.entries[0].id, "../../clips/cat"))
    with pytest.raises(InputError, match="not an id"):
        next(read_run(tmp_path / "run").jobs())


def test_reading_a_run_does_not_import_torch():
    code = (
        "import sys; from mishear.experiments import Plan, read_run; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
