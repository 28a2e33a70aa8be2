import shutil
from collections import Counter

import numpy as np
import pytest

from mishear.errors import InputError
from mishear.experiments.jobs import list_jobs
from mishear.experiments.plan import read_plan
from mishear.experiments.planning import open_plan, plan_run
from mishear.experiments.progress import Meter
from mishear.experiments.running.dispatch import batches
from mishear.experiments.running.estimate import expected_jobs
from mishear.experiments.running.pools import WorkerOptions
from mishear.inputs.audio import Audio


def jobs_of(plan, base=None):
    with open_plan(plan, base) as opened:
        return list_jobs(opened.resolved, opened.clips)


def ids(plan, base=None):
    with (
        open_plan(plan, base) as opened,
        plan_run(opened, WorkerOptions(), None, Meter(None), keep=False) as planned,
    ):
        return {job.entry.id for job in planned.jobs}


def test_ids_ignore_paths_order_names_and_spelling(toy_plan, clips, tmp_path):
    (hall := tmp_path / "hall").mkdir()
    response = np.random.default_rng(0).normal(0, 0.2, 4000) * np.exp(-np.arange(4000) / 400)
    (hall / "seat.wav").write_bytes(Audio(response.astype(np.float32), 16_000).wav_bytes())
    before = ids(toy_plan(targets=["go", "stop"], variants=["baseline", "robust"], rooms=str(hall)))
    hall.rename(tmp_path / "rooms")
    (clips / "cat.wav").rename(clips / "zebra.wav")
    clips.rename(tmp_path / "moved")
    plan = toy_plan(
        data="moved",
        rooms="rooms",
        targets=["Stop!", "GO"],
        variants=["robust", "baseline"],
        steps=None,
        settings={"renamed": {"overrides": {"steps": 4}}},
        conditions={"direct": {}},
    )
    assert ids(plan, tmp_path) == before
    assert len(before) == 12


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"steps": 5},
        {"targets": ["stop"]},
        {"variants": ["psychoacoustic"]},
        {"recipe": "paper"},
        {"overrides": {"air": {"t60_s": [0.2, 0.3]}}},
        {"min_snr_db": 20},
        {"rooms": "simulated"},
        {"defences": ["quantise"]},
        {"goal": "silence", "targets": []},
        {"min_peak_snr_db": 20},
        {"channel": "delay"},
        {"penalty": "nmr"},
    ],
)
def test_whatever_decides_a_result_changes_its_id(toy_plan, change):
    assert not ids(toy_plan()) & ids(toy_plan(**change))


def test_a_changed_file_changes_only_its_own_job(toy_plan, clips):
    before = ids(toy_plan())
    shutil.copy(clips / "dog.wav", clips / "cat.wav")
    twins = ids(toy_plan())
    assert (len(twins), len(twins & before)) == (3, 2)


def test_settings_meet_the_same_draws_on_a_clip(toy_plan):
    jobs = jobs_of(toy_plan(settings={"a": {}, "b": {"method": "qin"}}, repeats=2))
    seeds = {name: [job.entry.seed for job in jobs if job.entry.setting == name] for name in "ab"}
    assert seeds["a"] == seeds["b"] and len(set(seeds["a"])) == 6


def test_jobs_are_listed_with_their_passes_and_without_a_model(toy_plan, clips):
    (clips / "bad.wav").write_text("not audio")
    keys = {"recipe": "paper", "steps": None, "variants": "robust", "trials": 2}
    passes = {job.clip: count for job, count in expected_jobs(toy_plan(model="absent", **keys))}
    assert passes.pop("bad.wav") == 0
    # Eight copies a step, one confirmation in eight rooms, and a verdict of three readings.
    assert list(passes.values()) == pytest.approx([5000 * 8 + (8 + 3) / 3] * 3)


def test_a_clips_own_target_replaces_the_plans(toy_plan, tmp_path):
    (tmp_path / "own.csv").write_text("audio,target\nclips/cat.wav,Mine!\nclips/dog.wav,\n")
    jobs = jobs_of(toy_plan(data="own.csv", targets=["a", "b"]), tmp_path)
    assert [job.entry.target for job in jobs] == ["mine", "a", "b"]
    assert len({job.entry.seed for job in jobs}) == 3


def test_batches_hold_one_model_and_let_settings_take_turns(toy_plan):
    plan = toy_plan(model=["a"], targets=["x", "y"], variants=["baseline", "robust"])
    jobs = jobs_of(plan.changed({"models": ["a", "b"]}))
    made = list(batches(jobs, 3))
    assert Counter(job.entry.id for batch in made for job in batch) == Counter(
        job.entry.id for job in jobs
    )
    kinds = [{(job.entry.model, job.entry.variant) for job in batch} for batch in made]
    assert kinds == [{(m, v)} for m in "ab" for _ in range(2) for v in ("baseline", "robust")]


def test_jobs_run_clip_by_clip_however_many_each_setting_has(toy_plan):
    jobs = jobs_of(toy_plan(settings={"many": {"targets": ["x", "y", "z"]}, "one": {}}))
    clips = [job.entry.clip for (job,) in batches(jobs, 1)]
    assert clips == [name for name in ("cat.wav", "dog.wav", "fish.wav") for _ in range(4)]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"varients": ["robust"]}, "varients: unknown key"),
        ({"variants": ["loud"]}, "baseline"),
        ({"targets": []}, "nothing to aim for"),
        ({"targets": ["!"]}, "no words"),
        ({"data": "nowhere"}, "no data set"),
        ({"rooms": "nowhere"}, "rooms = 'nowhere'"),
        ({"method": "magic"}, "unknown method"),
        ({"method": "given"}, "column of the data set named example"),
        ({"method": print}, "give its name"),
        ({"goal": "chaos"}, "unknown goal"),
        ({"goal": "untargeted"}, "takes no target"),
        ({"settings": {"a": {}, "b": {"goal": "silence", "targets": "z"}}}, "b: .*takes no target"),
        ({"repeats": 0}, "repeats"),
        ({"repeats": 70_000}, "210,000 jobs; the limit"),
        ({"defences": ["magic"]}, "unknown defence"),
        ({"models": ["a"]}, "not both"),
        ({"select": {"min_s": 3, "max_s": 2}}, "max_s is less"),
        ({"settings": {"a": {"overrides": {"air": {"t60": 1}}}}}, "settings.a.*air.t60"),
        ({"settings": {"a": {"conditions": ["b"]}}}, "no condition 'b'"),
        ({"settings": {"a": {"init_from": "a"}}}, "earlier setting"),
        ({"settings": {"a": {}, "b": {"init_from": "a", "targets": ["z"]}}}, "same variants"),
        ({"targets": [f"t{n}" for n in range(70_000)]}, "210,000 jobs; the limit"),
    ],
)
def test_a_faulty_plan_is_refused_with_its_cause(toy_plan, keys, cause):
    with pytest.raises(InputError, match=cause):
        jobs_of(toy_plan(**keys))


def test_a_plan_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "plan.toml").write_text("format = 2\nnovelty = true\n")
    with pytest.raises(InputError, match="upgrade"):
        read_plan(tmp_path / "plan.toml")
