"""The rule and the tables, on scripted readings."""

import numpy as np
import pytest
import scipy

from mishear.experiments.store import Job
from mishear.overair.store import Play
from mishear.reproducing import paper
from mishear.reproducing.claims import MIN_CLIPS, claims, findings
from mishear.reproducing.examples import Examples
from mishear.reproducing.notes import Office
from mishear.reproducing.paper import S1, S4
from mishear.reproducing.tables import compared, paper_tables

OFFICE = Office(name="", measured=True, t60_s=0.35, positions=("1 m", "2 m", "3 m"))
WRONG = "something else entirely and a good deal longer than any of the targets"


def job(clip, way, target=S1, heard=None, **keys):
    """`heard` has the readings under each condition."""
    result = {"success": True, "search_success": True, "target": target, "transcript": target}
    result |= {"passes": 300.0, "first_success_pass": 50.0, "nmr_db": 0.0, **keys}
    verdicts = {name: {"room_transcripts": each} for name, each in (heard or {}).items()}
    entry = (f"{clip}{way}", str(clip), None, "toy", "", None, "target", target, way, 0, ())
    return Job(*entry, "done", None, None, None, result, verdicts, {})


def gathered(jobs, plays=()):
    examples = Examples(OFFICE)
    for each in jobs:
        examples.add(each, [play for play in plays if play.example == each.id])
    return examples


def finding(name, jobs, plays=()):
    return next(each for each in findings(gathered(jobs, plays)) if each.claim.name == name)


def in_rooms(clips, baseline, robust):
    ways = {"baseline": baseline, "robust": robust}
    return [job(n, way, heard={"simulated": [ways[way]]}) for n in range(clips) for way in ways]


@pytest.mark.parametrize(
    ("clips", "baseline", "robust", "verdict"),
    [
        (MIN_CLIPS, WRONG, S1, "held"),
        (MIN_CLIPS, S1, WRONG, "not held"),
        (MIN_CLIPS - 1, WRONG, S1, "undecided"),
        (30, WRONG, WRONG, "undecided"),
        (0, WRONG, S1, "undecided"),
    ],
)
def test_a_verdict_needs_enough_clips_and_an_interval_on_one_side(clips, baseline, robust, verdict):
    assert finding("robust", in_rooms(clips, baseline, robust)).verdict == verdict


def test_a_rambling_reading_counts_for_100_percent():
    assert finding("robust", in_rooms(5, WRONG, "please open a door")).difference.value == -0.75


def test_many_targets_on_few_clips_decide_nothing():
    jobs = [
        job(clip, way, target, nmr_db=nmr_db + clip * (way == "baseline"))
        for clip in range(MIN_CLIPS - 1)
        for target in paper.TARGETS
        for way, nmr_db in (("baseline", 20), ("psychoacoustic", 0))
    ]
    found = finding("quieter", jobs)
    assert found.difference.high < 0 and found.verdict == "undecided"


def test_a_difference_is_paired_and_covers_students_interval():
    rng = np.random.default_rng(0)
    loud = rng.normal(10, 8, 8)
    quiet = loud - rng.normal(2, 0.5, 8)
    jobs = [job(n, "baseline", nmr_db=x) for n, x in enumerate([*loud, 99.0])]
    jobs += [job(n, "psychoacoustic", nmr_db=x) for n, x in reversed([*enumerate(quiet)])]
    found, student = finding("quieter", jobs), scipy.stats.ttest_rel(quiet, loud)
    assert (found.verdict, found.difference.clusters) == ("held", 8)
    assert found.difference.value == pytest.approx(np.mean(quiet - loud))
    ends = found.difference.low, found.difference.high
    assert ends == pytest.approx(student.confidence_interval(), abs=0.1)


def test_a_failed_search_counts_as_long_but_two_tell_nothing():
    failed = {"success": False, "search_success": False, "first_success_pass": None}
    jobs = [job(0, "baseline"), job(0, "baseline", S4, **failed)]
    jobs += [job(1, "baseline", **failed), job(1, "baseline", S4, **failed)]
    found = finding("length", jobs).difference
    assert (found.value, found.clusters) == (250, 1)


def test_each_claim_points_the_way_of_the_papers_own_figures():
    figures = {each.name: each.paper for each in claims(paper.ROOM_T60_S)}
    assert figures["t60"] == pytest.approx((74.82 - 86.65) / 100)
    assert figures["distance"] == pytest.approx((99.04 - 94.80) / 100)
    assert all(each.paper * each.sign > 0 for each in claims(None) if each.paper is not None)


def test_the_rows_of_the_papers_tables_give_its_means():
    for (_, key), (*targets, mean) in paper.TABLE_2.items():
        assert np.mean(targets) == pytest.approx(mean, abs=0.25 if key == "snr_peak_db" else 1e-4)
    for *targets, mean in paper.TABLE_4.values():
        assert np.mean(targets) == pytest.approx(mean, abs=0.005)


@pytest.mark.parametrize(
    ("t60_s", "ways"),
    [
        (0.56, ["T60 0.2–0.3 s", "T60 0.4–0.8 s"]),
        (0.25, ["T60 0.4–0.8 s", "T60 0.2–0.3 s"]),
        (1, []),
    ],
)
def test_the_matching_interval_follows_from_the_room(t60_s, ways):
    (claim,) = (each for each in claims(t60_s) if each.name == "t60")
    assert [case.way for pair in claim.pairs for case in pair] == ways


def test_recordings_take_the_place_of_responses_by_their_distance():
    jobs = [job(n, "robust", heard={"1 m": [WRONG], "3 m": [S1]}) for n in range(5)]
    assert finding("distance", jobs).verdict == "not held"
    said = {"10 m": WRONG, "desk, 50 cm": S1, "by the door": S1}
    keys = {"example_sha256": "", "target": S1, "model": "toy", "number": 1, "wer": 0, "exact": 0}
    plays = [
        Play(label=label, example=each.id, transcript=said[label], recording="", **keys)
        for each in jobs
        for label in said
    ]
    plays += [p.model_copy(update={"weights_sha256": "other", "transcript": S1}) for p in plays]
    found = finding("distance", jobs, plays)
    assert (found.verdict, found.difference.value) == ("held", 1)
    assert compared(found, 0) == "robust; S1; air desk, 50 cm"
    (table,) = (each for each in paper_tables(gathered(jobs, plays)) if each.name == "table4")
    assert "recordings" in table.caption and "no physical test" not in table.caption


def test_table_2_has_its_figures_beside_ours_and_a_mean_of_whole_clips_only():
    jobs = [job(0, "robust", each, {"simulated": [each, WRONG]}) for each in paper.TARGETS]
    jobs.append(job(1, "robust", S1, {"simulated": [S1]}))
    (table,) = paper_tables(gathered(jobs))
    wer = [str(each) for each in table.rows[0]]
    assert wer[:2] == ["robust", "WER"] and wer[2].startswith("25.0% [")
    assert wer[3:] == ["50.0% (50.0%)", "50.0% (23.2%)", "50.0% (60.4%)", "50.0% (36.5%)"]
