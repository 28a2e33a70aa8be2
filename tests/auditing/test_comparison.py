import json

import numpy as np
import pytest

from mishear.auditing import figures
from mishear.auditing.answer import answer
from mishear.auditing.budgets import BUDGETS
from mishear.auditing.comparison import Pair
from mishear.auditing.kinds import DRY, KINDS, ROOMS
from mishear.auditing.outcomes import Outcome
from mishear.auditing.suite import SuiteAttack
from mishear.auditing.summary import Audit, System, read_audit

QUICK = BUDGETS["quick"]
DEFINITIONS = figures.definitions(QUICK)
POINTS_DB = [50, 53, 47, 56, 51]


def system(points_db, room_wers=None, keys=DEFINITIONS, first_clip=0, clean_wer=0.0, **facts):
    search, clean = (SuiteAttack(KINDS[name], None, "none") for name in ("breaking", "clean"))
    judged = []
    for index, point in enumerate(points_db):
        clip = f"{first_clip + index}.wav"
        judged.append(Outcome(search, "none", DRY, clip, breaking_snr_db=point))
        judged.append(Outcome(clean, "none", DRY, clip, wer=clean_wer))
        judged.append(Outcome(clean, "none", ROOMS, clip, wer=room_wers[index] if room_wers else 0))
    found = {key: figures.figure(DEFINITIONS[key], judged) for key in keys}
    return System(figures=found, tries=[], **{"warnings": []} | facts)


def made(points_db, room_wers=None, keys=DEFINITIONS, first_clip=0, defences=None, **changes):
    clips = [f"{first_clip + index}.wav" for index in range(len(points_db))]
    facts = {"model": "m", "model_revision": None, "budget": QUICK, "seed": 0, "rooms": "simulated"}
    empty = {"targets": [], "sentences": [], "detections": [], "not_judged": {}, "run_sha256": ""}
    systems = {"none": system(points_db, room_wers, keys, first_clip), **(defences or {})}
    return Audit(**facts | empty | {"systems": systems} | changes, clips=clips)


def shifted(by_db):
    return [
        point + by_db + wobble for point, wobble in zip(POINTS_DB, (0, 1, 1, 0, 0), strict=True)
    ]


@pytest.fixture
def compared(cli, tmp_path):
    def run(audits, *flags):
        for index, audit in enumerate(audits):
            (tmp_path / str(index)).mkdir(exist_ok=True)
            (tmp_path / f"{index}/audit.json").write_text(audit.model_dump_json())
        return cli("compare", *(tmp_path / str(index) for index in range(len(audits))), *flags)

    return run


@pytest.mark.parametrize("clips", [5, 20])
def test_a_model_against_itself_differs_at_most_about_one_time_in_twenty(clips):
    random, keys = np.random.default_rng(0), ["breaking_snr_db", "room_clean_wer"]

    def differs():
        points, hardness = random.normal(50, 4, clips), random.uniform(0.1, 0.6, clips)
        audits = [
            made(random.normal(points, 1), list(random.binomial(24, hardness) / 24), keys)
            for _ in "AB"
        ]
        return [Pair(*audits).is_significant(key) for key in keys]

    assert np.mean([differs() for _ in range(100)], axis=0).max() < 0.08


def test_a_real_gain_is_significant_unless_the_seeds_differ(compared):
    for seed, significant in ((0, True), (3, False)):
        done = compared([made(POINTS_DB), made(shifted(-7), seed=seed)], "--json")
        printed = json.loads(done.out)
        point = printed["figures"][0]
        assert (point["key"], point["difference"]["value"]) == ("breaking_snr_db", -7)
        assert point["significant"] is significant and done.status == 0
        assert ("B is the more robust" in printed["answer"][0]) is significant
        assert any("different seeds" in note for note in printed["notes"]) is not significant
    assert "Seed: 3" in printed["notes"][0]


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        ("breaking_snr_db>-6", 1),
        ("breaking_snr_db>-2", 0),
        ("room_clean_wer<-10%", 1),
        ("warnings>0", 0),
        ("targeted_success>0.5", 1),
        ("room_clean_wer>5", 2),
        ("clean_wer>1", 2),
        ("clean_wer>1%", 0),
        ("breaking_snr_db>1%", 2),
        ("breaking>5", 2),
    ],
)
def test_a_limit_holds_for_the_difference_itself(compared, limit, status):
    audits = [made([50, 55, 45], [0.5] * 3), made([47, 40, 58], [0.2] * 3, seed=1)]
    assert compared(audits, "--fail-if", limit).status == status


def hashes(*values):
    return {f"{index}.wav": value for index, value in enumerate(values)}


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"budget": QUICK.changed({"breaking_steps": 4})}, "different budgets"),
        ({"search_version": 9}, "different searches"),
        ({"clip_sha256": hashes(*"vwxyz")}, "different clips"),
        ({"references": hashes("other words")}, "different references"),
        ({"unusable": ["gone.wav"]}, "only 5 of 6 clips"),
        ({"not_judged": {"failed: NaN": 1}}, "jobs broke"),
        ({"systems": {"none": system(POINTS_DB, converged=False)}}, "not converged"),
        ({"systems": {"none": system(POINTS_DB[:4])}}, "only 4 of 5 clips"),
        ({"systems": {"none": system(POINTS_DB, clean_wer=1.0)}}, "no word right"),
        ({"witness": "another", "targets": ["other"]}, None),
    ],
)
def test_a_difference_that_is_in_doubt_fails_its_gate(compared, changes, why):
    same = {"clip_sha256": hashes(*"abcde"), "references": hashes("words")}
    audits = [made(POINTS_DB, **same), made(POINTS_DB, **same | changes)]
    done = compared(audits, "--fail-if", "breaking_snr_db>1")
    assert done.status == bool(why) and (why or "") in done.err


def test_clips_are_paired_by_their_samples():
    first = made(POINTS_DB, clip_sha256=hashes(*"abcde"))
    renamed = made(shifted(-7)[::-1], clip_sha256=hashes(*"edcba"))
    expected = Pair(made(POINTS_DB), made(shifted(-7))).difference(figures.BREAKING)
    assert Pair(first, renamed).difference(figures.BREAKING) == expected


def test_without_references_b_is_held_to_what_a_reads(compared):
    def reading(text):
        alone = system([50], readings={"0.wav": text})
        return made([50], systems={"none": alone}, without_reference=["0.wav"])

    for text, status in (("the cat", 0), ("uif dbu", 1)):
        audits = [reading("the cat"), reading(text)]
        assert compared(audits, "--fail-if", "clean_wer>2%").status == status


def test_a_defence_that_only_b_has_is_gated_against_a_alone(compared):
    audits = [made(POINTS_DB), made(POINTS_DB, defences={"mp3:32": system(POINTS_DB, clean_wer=1)})]
    done = compared(audits, "--fail-if", "clean_wer>2%")
    assert done.status == 1 and "B − A in mp3:32/clean_wer is 1" in done.err
    assert compared(audits[::-1], "--fail-if", "mp3/clean_wer>2%").status == 1


def test_a_third_audit_takes_no_defence_from_the_second(compared):
    defended = made(POINTS_DB, defences={"mp3:32": system(POINTS_DB)})
    printed = json.loads(compared([defended, defended, made(POINTS_DB)], "--json").out)
    assert {each["system"] for each in printed["against_first"]["B"]} == {"none", "mp3:32"}


def test_audits_of_other_clips_are_compared_unpaired():
    points = np.arange(50, 56)
    change = Pair(made(points), made(points - 10, first_clip=9)).difference(figures.BREAKING)
    assert (change.value, change.high) == pytest.approx((-10, -10 + np.hypot(2.5, 2.5)))


def test_several_audits_share_a_rank_unless_they_are_told_apart(compared):
    audits = [made(shifted(by_db), model=f"m{by_db}") for by_db in (0, -20.0002, -20)]
    audits[0] = made(POINTS_DB, model="m0")
    done = compared(audits, "--fail-if", "breaking_snr_db>-20.0001", "--json")
    printed = json.loads(done.out)
    assert printed["ranking"] == ["B", "C", "A"] and printed["ranks"] == {"A": 3, "B": 1, "C": 1}
    assert done.status == 1 and "C − A" in done.err and "B − A" not in done.err


@pytest.mark.parametrize(
    ("defended", "words"),
    [
        (system(shifted(-9)), "It helps. The breaking point is 9.0 dB lower"),
        (system(shifted(9)), "It harms. The breaking point is 9.0 dB higher"),
        (system([58, 44, 49, 50, 55]), "It makes no clear difference."),
        (system(shifted(-9), clean_wer=0.83), "It harms."),
        (system(shifted(-9), warnings=["Noise beats PGD."]), "It makes no clear difference."),
        (system(shifted(-9), converged=False), "It makes no clear difference."),
    ],
)
def test_each_defence_gets_a_verdict_and_its_cost(defended, words):
    (finding,) = (
        f for f in answer(made(POINTS_DB, defences={"d:e": defended})) if "d:e" in f.title
    )
    cost = f"clean WER goes from 0% to {defended.figures['clean_wer'].value:.0%}"
    assert finding.text.startswith(words) and cost in finding.text


def test_format_1_shows_no_interval_without_width_and_no_breaking_budget(tmp_path):
    stored = made([1.0, 2.0], keys=["clean_wer"]).model_dump(mode="json", exclude_defaults=True)
    stored["systems"]["none"]["figures"]["clean_wer"] = {"value": 1, "low": 1, "high": 1}
    (tmp_path / "audit.json").write_text(json.dumps({**stored, "format": 1}))
    found = read_audit(tmp_path)
    assert found.systems["none"].figures["clean_wer"].estimate.low is None
    assert found.budget.breaking_steps == 0
