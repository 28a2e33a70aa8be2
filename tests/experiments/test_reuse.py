"""A stored result is reused only if nothing that could change it has changed."""

import shutil
from pathlib import Path

import pytest
import toy

from mishear.attacks import prepare, resolve
from mishear.experiments import read_run, run_plan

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


def test_another_version_of_the_search_runs_again_beside_it(run, tmp_path, monkeypatch):
    before = run()
    for module in (prepare, resolve):
        monkeypatch.setattr(module, "search_version", lambda _: 99)
    assert run().result["search_version"] == 99
    assert len(list(tmp_path.glob("run/examples/*.wav"))) == 2
    assert before.example.exists()


def test_a_folder_of_an_earlier_format_loses_nothing_when_it_is_run_again(tmp_path):
    released = shutil.copytree(Path(__file__).parents[1] / "released/version_1", tmp_path / "old")
    folder = released / "run"
    jobs = list(read_run(folder).jobs())
    files = {path: path.read_bytes() for path in folder.glob("*/*")}
    plan = released / "plan.toml"
    plan.write_text(plan.read_text().replace("steps = 40", "steps = 1"))
    assert not {job.id for job in run_plan(plan, folder).jobs()} & {job.id for job in jobs}
    assert {path: path.read_bytes() for path in files} == files
    (folder / "run-format-1.json").replace(folder / "run.json")
    assert list(read_run(folder).jobs()) == jobs
