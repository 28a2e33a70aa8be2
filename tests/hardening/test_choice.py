"""Which checkpoint is saved, if any."""

import math
import random

import pytest
import scipy.stats
import torch
from safetensors.torch import load_file

import mishear
from mishear.hardening.checks import Checker
from mishear.hardening.evidence import Gain, gain, worst_rise
from mishear.hardening.record import CONDITIONS, Checkup, Hardened


def checkup(step=1, strength=1.0, clips=40, **more_errors):
    """Clips of 100 words, with 10 errors each and `more_errors`."""
    errors = {key: [10 + more_errors.get(key, 0)] * clips for key in CONDITIONS}
    figures = {"clean_wer": 0.1, "attacked_wer": 1.0, "drift": 9.0 - step}
    return Checkup(step=step, strength=strength, words=[100] * clips, errors=errors, **figures)


@pytest.fixture
def scripted(cli, small_ctc, speech, tmp_path, monkeypatch):
    """Trains for three steps, with the figures that `script(step, strength)` gives."""
    heads = {}

    def run(script, *flags):
        def head(checker):
            return checker._student.weights["part.lm_head.weight"].detach().clone()

        def check(self, step, strength=1.0):
            heads[step, strength] = head(self)
            return checkup(step, strength, **script(step, strength)[1])

        def search(self, _note):
            at = next(at for at, weight in heads.items() if weight.allclose(head(self)))
            return script(*at)[0]

        monkeypatch.setattr(Checker, "check", check)
        monkeypatch.setattr(Checker, "search", search)
        command = ["harden", speech, "--model", small_ctc, "--steps", 3, "--check-every", 1]
        return cli(*command, "-o", tmp_path, *flags), heads

    return run


def saved_head(folder):
    return load_file(folder / "model.safetensors")["lm_head.weight"]


def test_the_search_chooses_and_the_trainings_own_loss_does_not(scripted, tmp_path):
    ended, heads = scripted(lambda step, _: ([[50.0, 38.0, 44.0, 49.9][step]] * 4, {}))
    assert ended.status == 0
    assert "fell by 12.0 dB" in ended.out
    assert saved_head(tmp_path).equal(heads[1, 1.0])


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_gain_does_not_excuse_a_worse_wer(scripted, tmp_path, condition):
    def script(step, strength):
        return [50.0 - 10 * step] * 4, {condition: (4 if strength <= 0.5 else 27) * bool(step)}

    ended, _ = scripted(script)
    assert (ended.status, ended.out) == (1, "")
    assert (
        f"the WER {CONDITIONS[condition]} changed by +4.0 points" in ended.err.split("No model")[1]
    )
    assert not {"config.json", "README.md"} & {each.name for each in tmp_path.iterdir()}
    ended, heads = scripted(script, "--max-wer-rise", "5%")
    assert ended.status == 0
    torch.testing.assert_close(saved_head(tmp_path), (heads[0, 1.0] + heads[3, 1.0]) / 2)


@pytest.mark.parametrize(
    "points_db", [[55.0] * 4, [49.5] * 4, [30.0, 52.0, 51.0, 53.0], [None] * 4]
)
def test_no_model_is_saved_without_a_clear_gain(scripted, tmp_path, points_db):
    ended, _ = scripted(lambda step, _: (points_db if step else [50.0] * 4, {}))
    assert ended.status == 1
    assert "more --minutes or --steps" in ended.err
    assert Hardened.read(tmp_path).status == "none_kept"
    assert not (tmp_path / "model.safetensors").exists()


def test_a_few_words_show_nothing(cli, gaining, small_ctc, speech, tmp_path):
    flags = ["--steps", 1, "--learning-rate", 1e-9]
    ended = cli("harden", speech.parent, "--model", small_ctc, "-o", tmp_path, *flags)
    assert ended.status == 1
    assert "too few to tell" in ended.err


def test_a_real_search_finds_no_gain_in_weights_that_hardly_moved(small_ctc, speech, tmp_path):
    options = {"steps": 1, "learning_rate": 1e-9, "max_wer_rise": 1.0}
    seen = []
    result = mishear.harden(speech, tmp_path, model=small_ctc, progress=seen.append, **options)
    assert (result.status, result.kept) == ("none_kept", None)
    original, trained = result.checks
    assert f"  Clip 2 of 2: {trained.breaking_snrs_db[1]:.1f} dB" in [now.note for now in seen]
    assert all(0 < point < 120 for point in original.breaking_snrs_db)
    assert gain(original, trained).each_db == pytest.approx([0, 0], abs=3)


def test_the_least_gain_is_the_bound_of_students_test():
    each_db = [3.0, 15.0, -2.6, 9.0, 7.5]
    test = scipy.stats.ttest_1samp(each_db, 0, alternative="greater")
    assert Gain(each_db).at_least_db == pytest.approx(test.confidence_interval(0.95).low)
    assert Gain([0.1] * 5).at_least_db < 0


def test_a_loss_of_robustness_is_called_a_rise():
    assert "rose by 1.5 dB" in Gain([-2.0, -1.0]).describe()


def test_a_rise_at_the_limit_passes_about_one_time_in_ten():
    draws, original, passed = random.Random(0), checkup(0), 0
    for _ in range(1000):
        errors = original.errors | {"rooms": [13 + draws.randint(-8, 8) for _ in range(40)]}
        rise = worst_rise(original, original.model_copy(update={"errors": errors}))
        passed += rise.at_most <= 0.03
    assert passed == pytest.approx(100, abs=3 * math.sqrt(90))
