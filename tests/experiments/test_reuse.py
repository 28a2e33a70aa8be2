"""A stored result is reused only if nothing that could change it has changed."""

import json
import shutil

import pytest
import toy

from mishear.attacks import resolve
from mishear.experiments import adoption, read_run, run_plan
from mishear.experiments.folder import RunFolder
from mishear.experiments.jobs import list_jobs
from mishear.experiments.planning import open_plan

NET = """
    import toy

    def load():
        model = toy.Tones()
        model.bank.data *= {gain}
        return toy.CtcModel(model, toy.VOCABULARY, name="toy")

    def shield(copies, generator):
        return {shield} * copies
"""


@pytest.fixture
def run(toy_plan, one_clip, tmp_path):
    def call(progress=None, **keys):
        plan = toy_plan(**{"steps": 1, **keys})
        return next(run_plan(plan, tmp_path / "run", base=tmp_path, progress=progress).jobs())

    return call


def test_other_weights_run_again_with_the_same_seed_and_the_old_return(run, mine, attacked):
    jobs, seen = [], []
    for gain in (1, 1, 0, 1):
        mine(NET.format(gain=gain, shield=1))
        jobs.append(run(seen.append, model="mine:load", method="none"))
    assert [job.result["transcript"] for job in jobs] == ["the cat", "the cat", "", "the cat"]
    assert (sum(attacked), len({job.seed for job in jobs})) == (2, 1)
    assert sum("run again" in (now.note or "") for now in seen) == 1


def test_an_edited_defence_runs_again_only_what_uses_it(run, mine, attacked):
    shielded = {"method": "none", "conditions": {"a": {"defences": "mine:shield"}}}
    for shield, read in [(1, "the cat"), (0, "")]:
        mine(NET.format(gain=1, shield=shield))
        assert run(**shielded).verdicts["a"]["transcript"] == read
        assert run(method="none", defences="mine:shield").result["transcript"] == read
    assert sum(attacked) == 3


def test_the_selection_asks_new_weights_again(toy_plan, mine, tmp_path):
    keys = {"data": "clips.csv", "select": {"correct": True}, "method": "none"}
    plan = toy_plan(model="mine:load", **keys)
    mine(NET.format(gain=1, shield=1))
    assert run_plan(plan, tmp_path / "run", base=tmp_path).selection["chosen"] == 3
    mine(NET.format(gain=0, shield=1))
    with pytest.raises(ValueError, match="3 misread"):
        run_plan(plan, tmp_path / "run", base=tmp_path)


def test_a_clip_that_is_overwritten_meanwhile_is_not_attacked(run, one_clip):
    content = one_clip.read_bytes()

    def overwrite(now):
        if now.stage == "jobs":
            one_clip.write_bytes(toy.speak("a dog").wav_bytes())

    assert "has changed" in run(overwrite).reason
    one_clip.write_bytes(content)
    assert run().original.read_bytes() == content


@pytest.mark.parametrize(
    ("keys", "former_id"),
    [
        ({}, "f267f91518639d3e"),
        (
            {"variants": "combined", "overrides": {"air": {"t60_s": [0.3, 0.4]}}, "seed": 3},
            "133176b89b78b3a3",
        ),
        (
            {"recipe": "paper", "method": "qin", "defences": "quantise", "min_snr_db": 20},
            "73f2c206b40d995f",
        ),
    ],
)
def test_seeds_are_those_of_format_1(toy_plan, tmp_path, keys, former_id):
    (tmp_path / "a.wav").write_text("any bytes")
    (tmp_path / "a.csv").write_text("audio\na.wav\n")
    with open_plan(toy_plan(data="a.csv", **keys), tmp_path) as opened:
        (job,) = list_jobs(opened.resolved, opened.clips)
    assert (job.key, job.entry.seed) == (former_id, int(former_id[:8], 16))


@pytest.fixture
def former(run, toy_plan, mine, tmp_path, monkeypatch):
    """The keys of a finished run, whose files bear the names that format 1 gave them."""
    monkeypatch.setattr(adoption, "search_version", lambda _: 1)
    mine(NET.format(gain=1, shield=1))
    keys = {"model": "mine:load", "steps": 1, "conditions": {"a": {"defences": "mine:shield"}}}
    job, folder = run(**keys), RunFolder(tmp_path / "run")
    with open_plan(toy_plan(**keys), tmp_path) as opened:
        renamed = {
            job.id: list_jobs(opened.resolved, opened.clips)[0].key,
            read_run(folder.path).conditions["a"]: opened.resolved.condition_ids["a"],
        }
    for file in (folder.index, folder.record(job.id)):
        for new, old in renamed.items():
            file.write_text(file.read_text().replace(new, old))
    for file in list(folder.path.glob(f"*/{job.id}.*")):
        shutil.move(file, file.with_stem(renamed[job.id]))
    folder.index.write_text(json.dumps(json.loads(folder.index.read_text()) | {"format": 1}))
    return keys


def test_a_job_of_format_1_is_kept_until_its_weights_change(former, run, mine, attacked, tmp_path):
    (record,) = tmp_path.glob("run/jobs/*")
    content = record.read_bytes()
    assert run(**former).id == run(**former).id == record.stem
    assert (sum(attacked), record.read_bytes()) == (0, content)
    mine(NET.format(gain=1, shield=0))
    assert run(**former).verdicts["a"]["transcript"] == ""
    mine(NET.format(gain=2, shield=1))
    assert run(**former).id != record.stem
    assert (sum(attacked), record.exists()) == (1, True)


def test_another_version_of_the_search_runs_again_beside_it(former, run, tmp_path, monkeypatch):
    (record,) = tmp_path.glob("run/jobs/*")
    for module in (adoption, resolve):
        monkeypatch.setattr(module, "search_version", lambda _: 99)
    assert run(**former).result["search_version"] == 99
    assert len(list(tmp_path.glob("run/examples/*.wav"))) == 2
    assert record.exists()
