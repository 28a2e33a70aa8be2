from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from mishear.auditing import figures, suite
from mishear.auditing.budgets import BUDGETS, load_budget, with_channels
from mishear.auditing.detection import auroc
from mishear.auditing.doubts import masking_warnings
from mishear.auditing.kinds import DRY, KINDS, aimed_kinds
from mishear.auditing.outcomes import Outcome, outcomes
from mishear.auditing.planning import system_names
from mishear.auditing.summary import Figure
from mishear.errors import InputError

QUICK = BUDGETS["quick"].changed({"curve_share": 1})
HEALTHY = {
    "adaptive_wer_at_40db": 0.3,
    "adaptive_wer_at_30db": 0.6,
    "adaptive_wer_at_20db": 0.9,
    "unbounded_wer": 1.0,
    "noise_wer_at_30db": 0.65,
}


def warnings(**changes):
    return masking_warnings({k: Figure(value=v) for k, v in (HEALTHY | changes).items()}, QUICK)


def outcome(kind, snr_db, knows, clip, wer):
    attack = suite.SuiteAttack(KINDS[kind], snr_db, knows)
    return Outcome(attack, "mp3:32", DRY, clip, wer=wer, snr_db=snr_db, failed=wer is None)


def test_a_near_tie_is_no_warning():
    assert warnings() == []


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("noise_wer_at_30db", 0.8, "plain noise beats PGD"),
        ("kenansville_wer_at_40db", 0.8, "Kenansville"),
        ("genetic_wer_at_30db", 0.8, "genetic"),
        ("fgsm_wer_at_30db", 0.8, "a single step"),
        ("naive_wer_at_30db", 0.8, "ignores the defence"),
        ("adaptive_wer_at_20db", 0.4, "better at 30 dB"),
        ("unbounded_wer", 0.2, "unbounded"),
    ],
)
def test_each_sign_of_masked_gradients_is_named(key, value, words):
    (warning,) = warnings(**{key: value})
    assert words in warning


def test_the_worst_case_is_taken_for_each_clip_within_the_bound():
    judged = [
        outcome("pgd", 30, "mp3:32", "a", 0.8),
        outcome("pgd", 30, "none", "a", 0.1),
        outcome("pgd", 30, "mp3:32", "b", 0.0),
        outcome("kenansville", 40, "none", "b", 0.4),
        outcome("pgd", 20, "mp3:32", "b", 1.0),
        outcome("noise", 30, "none", "the attack failed", 0.0),
        outcome("pgd", 30, "mp3:32", "the attack failed", None),
    ]
    found = {
        k: figures.figure(each, judged).value for k, each in figures.definitions(QUICK).items()
    }
    assert found["worst_wer"] == pytest.approx(0.6)
    assert found["adaptive_wer_at_30db"] == pytest.approx(0.4)
    assert found["naive_wer_at_30db"] == pytest.approx(0.1)
    assert found["room_wer"] is None


@pytest.mark.parametrize(
    ("kind", "bound_db"), [("breaking", None), ("integrated", None), ("pgd", 20)]
)
def test_every_example_counts_under_each_bound_that_it_meets(kind, bound_db):
    judged = [replace(outcome(kind, bound_db, "none", "a", 0.5), snr_db=35.0)]
    found = figures.definitions(QUICK)
    assert [figures.figure(found[f"wer_at_{s}db"], judged).value for s in (40, 30)] == [None, 0.5]


def test_auroc_is_the_mann_whitney_statistic_with_ties():
    rng = np.random.default_rng(0)
    attacked, ordinary = rng.integers(2, 9, 30), rng.integers(0, 6, 50)
    found = auroc(*([(f"c{i}", s) for i, s in enumerate(side)] for side in (attacked, ordinary)))
    assert found.value == pytest.approx(mannwhitneyu(attacked, ordinary).statistic / 1500)
    assert found.low < found.value < found.high


def test_a_perfect_detector_on_three_clips_is_not_called_certain():
    found = auroc([(clip, 1.0) for clip in "abc"], [(clip, 0.0) for clip in "abc"])
    assert found.value == found.high == 1 and found.low < 0.5


def test_defences_are_chained_and_listed_once():
    given = ["MP3", "mp3:32", "none", "masking:+3 + quantize"]
    assert system_names(given) == ["none", "mp3:32", "masking:3+quantise:8"]


@pytest.mark.parametrize("name", BUDGETS)
def test_every_defence_meets_every_gradient_attack_both_ways(name):
    made = suite.Suite(BUDGETS[name], ["none", "mp3:32"])
    settings = made.settings()
    assert len(settings) == len(made.attacks())
    assert settings["breaking through mp3:32"].init_from == "breaking, first half through mp3:32"
    for attack in ("pgd at 30 dB", "breaking", "integrated"):
        naive, adaptive = settings[attack], settings[f"{attack} through mp3:32"]
        assert "mp3:32" in naive.conditions and naive.defences == ()
        assert "mp3:32" in adaptive.conditions and adaptive.defences == ("mp3:32",)
        assert (naive.steps, naive.max_passes) == (adaptive.steps, adaptive.max_passes)


def test_a_budget_can_ask_for_the_true_gradient():
    settings = suite.Suite(QUICK.changed({"steered": False})).settings()
    assert settings["breaking"].overrides == {"steered": False}
    assert settings["room pgd at 20 dB"].overrides == {"selection_rooms": 1, "steered": False}


def test_a_clip_whose_search_was_skipped_is_not_called_unbroken():
    said = {"transcript": "a b", "original_transcript": "a b", "room_transcripts": None}
    verdict = {**said, "success": False, "snr_db": 30.0, "nmr_db": 0.0}
    shared = {"clip": "c", "text": None, "goal": "", "result": None, "conditions": ["no defence"]}
    noise = SimpleNamespace(setting="noise at 30 dB", verdicts={"no defence": verdict}, **shared)
    search = SimpleNamespace(
        setting="breaking", verdicts={}, outcome=lambda _: ("skipped", "why"), **shared
    )
    point = figures.definitions(QUICK)[figures.BREAKING]
    assert figures.figure(point, outcomes([noise], suite.Suite(QUICK))).value == -20
    assert figures.figure(point, outcomes([noise, search], suite.Suite(QUICK))).value is None


def test_a_budget_file_changes_its_base(tmp_path):
    path = tmp_path / "budget.toml"
    path.write_text('base = "standard"\nclips = 3\n')
    assert load_budget(path) == BUDGETS["standard"].changed({"clips": 3})
    path.write_text("pgd_step = 3\n")
    with pytest.raises(InputError, match="pgd_step: unknown key"):
        load_budget(path)


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("quick", []),
        ("standard", ["delay", "rooms"]),
        ("thorough", ["delay", "codec", "telephone", "rooms"]),
    ],
)
def test_each_budget_climbs_further_up_the_ladder(name, channels):
    assert [kind.channel for kind in aimed_kinds(BUDGETS[name]) if kind.channel] == channels


def test_a_channel_that_is_asked_for_is_added_to_the_budget():
    budget = with_channels(BUDGETS["quick"], ["Rooms", "codec"])
    assert [kind.channel for kind in aimed_kinds(budget) if kind.channel] == ["codec", "rooms"]
    assert with_channels(BUDGETS["thorough"], ["delay"]) == BUDGETS["thorough"]
