import json
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest
from scripted_run import TARGET, VARIANTS, write_run
from scripted_study import make_study
from scripted_verdicts import relist

from mishear.errors import InputError
from mishear.study.create import create_study
from mishear.study.folder import read_study
from mishear.study.schedule import schedule

THREE = ["baseline", "psychoacoustic", "combined"]
SMALL = 'order = ["original"]\n[original]\neach = 1\n'


@pytest.fixture(scope="module")
def study(full_run, tmp_path_factory):
    return create_study(full_run, tmp_path_factory.mktemp("study"))


def heard(question):
    return tuple(sorted(player.version for player in question.players))


def test_a_listener_gets_the_papers_questions(study):
    questions = schedule(study, 3)
    kinds = {
        kind: Counter(map(heard, group)) for kind, group in groupby(questions, lambda q: q.kind)
    }
    order = ["preliminary", "clean", "identical", "original", "ranking", "transcription"]
    assert list(kinds) == order
    assert kinds["clean"] == {(version,): 2 for version in ("original", *VARIANTS)}
    assert kinds["original"] == {tuple(sorted(["original", version])): 2 for version in THREE}
    assert kinds["identical"] == {**kinds["original"], ("original", "original"): 2}
    assert kinds["ranking"] == {tuple(sorted(VARIANTS)): 2}
    assert len({question.clip for question in questions}) == len(questions) == 28
    assert study.notes == ()


def test_versions_and_sides_are_balanced_across_listeners(study):
    questions = [question for slot in range(60) for question in schedule(study, slot)]
    expected = {"clean": 12, "identical": 15, "original": 20, "ranking": 30, "transcription": 12}
    for kind, times in expected.items():
        counts = Counter((q.clip, heard(q)) for q in questions if q.kind == kind)
        assert set(counts.values()) == {times}
    sides = Counter((q.clip, q.players[0].version) for q in questions if q.kind == "original")
    assert set(sides.values()) == {10, 30}  # Each attack, and the original, as player A.


def test_questions_are_shuffled_within_a_type(study):
    assert len({tuple(question.clip for question in schedule(study, 0)) for _ in range(5)}) == 5


def test_few_clips_are_shared_but_never_the_transcribed_one(tmp_path):
    study = create_study(write_run(tmp_path / "run", clips=11), tmp_path / "study")
    [transcribed] = study.pools["transcription"]
    assert sum(pool.count(transcribed) for pool in study.pools.values()) == 1
    assert all(len(set(pool)) == len(pool) for pool in study.pools.values())
    assert "the run gives 11, and 29 would" in study.notes[0]


def test_too_few_examples_are_named_and_nothing_is_written(cli, tmp_path):
    def script(entry, _):
        failed = entry.variant == "robust" and entry.clip != "clip0.wav"
        return {"success": False, "wer": 1.0} if failed else {}

    run = write_run(tmp_path / "run", clips=9, script=script)
    outcome = cli("study", "create", run, "-o", tmp_path / "study")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    for fact in ('"clean" has 0 of 10 clips', "baseline 9, robust 1", "--pilot"):
        assert fact in outcome.err
    assert list(tmp_path.iterdir()) == [run]


@pytest.mark.parametrize("variants", [["baseline"], ["robust"], ["baseline", "psychoacoustic"]])
def test_a_pilot_takes_one_clip_with_failed_examples(cli, tmp_path, variants):
    failed = {"success": False, "wer": 1.0}
    run = write_run(tmp_path / "run", clips=1, variants=variants, script=lambda *_: failed)
    outcome = cli("study", "create", run, "-o", tmp_path / "study", "--pilot", "--json")
    questions = schedule(read_study(tmp_path / "study"), 0)
    assert json.loads(outcome.out)["questions"] == len(questions)
    assert {version for q in questions for version in heard(q)} == {"original", *variants}


def test_versions_of_a_clip_share_a_target_and_may_name_settings(tmp_path):
    keys = {"variants": ["robust"], "settings": ["a", "b"], "targets": [TARGET, "go on"]}
    run = write_run(tmp_path / "run", clips=2, **keys)
    design = f'target = "Go on!"\n{SMALL}versions = ["robust", "b/robust"]'
    study = read_study(make_study(tmp_path, run, design))
    jobs = {(clip.versions["robust"].job, clip.versions["b/robust"].job) for clip in study.clips}
    assert jobs == {("00000001", "00000003"), ("00000005", "00000007")}
    assert study.notes == ("robust stands for a/robust.",)


def test_counts_cannot_be_changed_in_a_finished_study(full_run, tmp_path):
    index = make_study(tmp_path, full_run, SMALL) / "study.json"
    index.write_bytes(index.read_bytes().replace(b'"each": 1', b'"each": 2'))
    with pytest.raises(InputError, match="create a new study"):
        read_study(index.parent)


def test_a_study_is_never_replaced(full_run, tmp_path):
    folder = make_study(tmp_path, full_run, SMALL)
    before = read_study(folder)
    with pytest.raises(InputError, match="never replaced"):
        create_study(full_run, folder)
    assert read_study(folder) == before


@pytest.mark.parametrize(
    ("design", "cause"),
    [
        ("[clean]\ncount = 2", "clean.count: unknown key"),
        ("[ranking]\nshown = 5", "shown is more than"),
        ('[abx]\nversions = ["original"]', "leave it out"),
        ('order = ["clean", "clean"]', "appears twice"),
        ("order = []", "no question plays"),
        ('model = "other"', "only: toy"),
        ('[clean]\nversions = ["loud"]', "loud 0"),
        ("format = 2", "upgrade mishear"),
    ],
)
def test_a_wrong_design_is_refused_with_its_cause(full_run, tmp_path, design, cause):
    with pytest.raises(InputError, match=cause):
        make_study(tmp_path, full_run, design)


def test_the_design_in_the_manual_works(full_run, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/listening-study.md").read_text(encoding="utf-8")
    study = read_study(make_study(tmp_path, full_run, manual.split("```toml")[1].split("```")[0]))
    counts = Counter(question.kind for question in schedule(study, 0))
    assert list(counts.values()) == [1, 6, 9, 2, 8, 8, 1]


def test_a_variant_alone_does_not_stand_for_another_method(tmp_path):
    run = write_run(tmp_path / "run", clips=1, variants=["baseline"], settings=("noise", "ours"))
    relist(run, lambda job: {"method": "noise"} if job["setting"] == "noise" else {})
    study = create_study(run, tmp_path / "study", pilot=True)
    assert "baseline stands for ours/baseline." in study.notes
