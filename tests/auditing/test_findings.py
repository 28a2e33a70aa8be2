import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from mishear.auditing import figures, suite
from mishear.auditing.detection import auroc
from mishear.auditing.findings import _best_defence, masking_warnings
from mishear.auditing.run import system_names
from mishear.auditing.summary import Figure, System
from mishear.errors import InputError

QUICK = suite.BUDGETS["quick"]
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
    attack = suite.Attack(kind, snr_db, knows, {})
    return figures.Outcome(attack, "mp3:32", False, clip, None, wer, True, snr_db, None)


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
    ]
    found = {
        k: figures.figure(each, judged).value for k, each in figures.definitions(QUICK).items()
    }
    assert found["worst_wer"] == pytest.approx(0.6)
    assert found["adaptive_wer_at_30db"] == pytest.approx(0.4)
    assert found["naive_wer_at_30db"] == pytest.approx(0.1)
    assert found["room_wer"] is None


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


@pytest.mark.parametrize("name", suite.BUDGETS)
def test_every_defence_meets_every_gradient_attack_both_ways(name):
    budget, systems = suite.BUDGETS[name], ["none", "mp3:32"]
    made = suite.attacks(budget, systems)
    settings = {each.name: suite.setting(each, budget, systems, "simulated") for each in made}
    assert len(settings) == len(made)
    for attack in ("pgd at 30 dB", "integrated"):
        naive, adaptive = settings[attack], settings[f"{attack} through mp3:32"]
        assert "mp3:32" in naive.conditions and naive.defences == ()
        assert "mp3:32" in adaptive.conditions and adaptive.defences == ("mp3:32",)
        assert (naive.steps, naive.max_passes) == (adaptive.steps, adaptive.max_passes)


def test_a_budget_file_changes_its_base(tmp_path):
    path = tmp_path / "budget.toml"
    path.write_text('base = "standard"\nclips = 3\n')
    assert suite.load_budget(path) == suite.BUDGETS["standard"].changed({"clips": 3})
    path.write_text("pgd_step = 3\n")
    with pytest.raises(InputError, match="pgd_step: unknown key"):
        suite.load_budget(path)


@pytest.mark.parametrize(
    ("shares", "words"),
    [
        ({"mp3": 1.0, "lowpass": 1.0}, "every defence it is 100%"),
        ({"mp3": 0.5, "lowpass": 1.0}, "the best defence, mp3, it is 50%"),
        ({"mp3": 1.0}, "mp3 it is 100%"),
        ({"mp3": 0.5, "opus": 0.5, "lowpass": 1.0}, "the best defences, mp3 and opus, it is 50%"),
        ({"quantise": 0.0}, "quantise it is 0%, though its gradients look masked"),
        ({"mp3": 0.0, "quantise": 0.5}, "the best defence, mp3, it is 0%"),
        (
            {"mp3": 0.0, "quantise": 0.0},
            "every defence it is 0%, though the gradients of quantise look masked",
        ),
    ],
)
def test_no_defence_is_called_best_in_a_tie(shares, words):
    warnings = {"quantise": ["PGD fails even when it is unbounded."]}
    systems = {
        name: System(
            figures={"key": Figure(value=share)}, tries=[], warnings=warnings.get(name, [])
        )
        for name, share in shares.items()
    }
    assert _best_defence(systems, "key", "it") == f"; behind {words}"
