import json

import numpy as np
import pytest

from mishear.auditing import figures
from mishear.auditing.comparison import difference, is_significant
from mishear.auditing.kinds import DRY, KINDS, ROOMS
from mishear.auditing.outcomes import Outcome
from mishear.auditing.suite import BUDGETS, SuiteAttack
from mishear.auditing.summary import Audit, System, read_audit

QUICK = BUDGETS["quick"]
DEFINITIONS = figures.definitions(QUICK)


def made(points_db, room_wers=None, keys=DEFINITIONS, first_clip=0, **changes):
    clips = [f"{first_clip + index}.wav" for index in range(len(points_db))]
    search, clean = (SuiteAttack(KINDS[name], None, "none") for name in ("breaking", "clean"))
    judged = []
    for clip, point, wer in zip(clips, points_db, room_wers or [0.0] * len(clips), strict=True):
        judged.append(Outcome(search, "none", DRY, clip, breaking_snr_db=point))
        judged.append(Outcome(clean, "none", ROOMS, clip, wer=wer))
    found = {key: figures.figure(DEFINITIONS[key], judged) for key in keys}
    facts = {"model": "m", "model_revision": None, "budget": QUICK, "seed": 0, "rooms": "simulated"}
    empty = {"targets": [], "sentences": [], "detections": [], "not_judged": {}, "run_sha256": ""}
    systems = {"none": System(figures=found, tries=[], warnings=[])}
    return Audit(**facts | empty | changes, clips=clips, systems=systems)


@pytest.fixture
def compared(cli, tmp_path):
    def run(audits, *flags):
        for index, audit in enumerate(audits):
            (tmp_path / str(index)).mkdir(exist_ok=True)
            (tmp_path / f"{index}/audit.json").write_text(audit.model_dump_json())
        return cli("compare", *(tmp_path / str(index) for index in range(len(audits))), *flags)

    return run


@pytest.mark.parametrize("clips", [3, 20])
def test_a_model_against_itself_differs_at_most_about_one_time_in_twenty(clips):
    random, keys = np.random.default_rng(0), ["breaking_snr_db", "room_clean_wer"]

    def differs():
        points, hardness = random.normal(50, 4, clips), random.uniform(0.1, 0.6, clips)
        pair = [
            made(random.normal(points, 1), list(random.binomial(24, hardness) / 24), keys)
            for _ in "AB"
        ]
        return [is_significant(difference(*pair, "none", key), *pair) for key in keys]

    assert np.mean([differs() for _ in range(150)], axis=0).max() < 0.08


def test_a_real_gain_is_significant_unless_the_seeds_differ(compared):
    before, gained = made([50, 53, 47, 56, 51]), [43, 47, 41, 49, 44]
    for seed, significant in ((0, True), (3, False)):
        done = compared([before, made(gained, seed=seed)], "--json")
        printed = json.loads(done.out)
        point = printed["figures"][0]
        assert (point["key"], point["difference"]["value"]) == ("breaking_snr_db", -7)
        assert point["significant"] is significant and done.status == 0
        assert any("different seeds" in note for note in printed["notes"]) is not significant
    assert "Seed: 3" in printed["notes"][0]


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        ("breaking_snr_db>-6", 1),
        ("breaking_snr_db>-2", 0),
        ("room_clean_wer<-10%", 1),
        ("warnings>0", 0),
        ("worst_wer>0.5", 1),
        ("room_clean_wer>5", 2),
        ("breaking>5", 2),
    ],
)
def test_a_limit_holds_for_the_difference_itself(compared, limit, status):
    audits = [made([50, 55, 45], [0.5] * 3), made([47, 40, 58], [0.2] * 3, seed=1)]
    assert compared(audits, "--fail-if", limit).status == status


def test_audits_of_other_clips_are_compared_unpaired():
    change = difference(
        made([50, 52, 54]), made([40, 42, 44], first_clip=9), "none", figures.BREAKING
    )
    margin = 4.303 * 2 / np.sqrt(3) * np.sqrt(2)
    assert (change.value, change.high) == pytest.approx((-10, -10 + margin), abs=0.01)


def test_several_audits_are_ranked(compared):
    audits = [made([base, base + 2], model=f"m{base}") for base in (50, 30, 40)]
    done = compared(audits, "--fail-if", "breaking_snr_db>-15")
    assert done.out.index("B: m30") < done.out.index("C: m40") < done.out.index("A: m50")
    assert done.status == 1 and "C − A" in done.err and "B − A" not in done.err


def test_format_1_shows_no_interval_without_width_and_no_breaking_budget(tmp_path):
    stored = made([1.0, 2.0], keys=["clean_wer"]).model_dump(mode="json", exclude_defaults=True)
    stored["systems"]["none"]["figures"]["clean_wer"] = {"value": 1, "low": 1, "high": 1}
    (tmp_path / "audit.json").write_text(json.dumps({**stored, "format": 1}))
    found = read_audit(tmp_path)
    assert found.systems["none"].figures["clean_wer"].estimate.low is None
    assert found.budget.breaking_steps == 0
