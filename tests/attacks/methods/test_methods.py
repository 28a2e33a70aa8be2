import itertools

import numpy as np
import pytest
import torch
import toy

from mishear.attacks.api import attack
from mishear.attacks.methods.qin import excess_power
from mishear.attacks.recipes import Recipe
from mishear.errors import InputError
from mishear.hearing.masking import Masking
from mishear.inputs.audio import HIGHEST_SAMPLE, Audio
from mishear.models.base import SearchOptions
from mishear.models.families.ctc.model import CtcModel
from mishear.verdicts.judge import check

BOUNDED = ["fgsm", "pgd", "kenansville", "genetic", "noise"]
SLIGHT_ECHO = np.float32(0.9 * 0.1 ** (np.arange(400) / 4) * np.cos(np.arange(400) ** 2))


def delta(result, clip):
    return result.audio.samples.astype(np.float64) - clip.samples


@pytest.mark.parametrize("method", BOUNDED)
def test_the_saved_file_is_within_the_snr_bound_and_uses_it(toy_model, toy_clip, method):
    result = attack(toy_model, toy_clip, method=method, min_snr_db=30, steps=8)
    assert result.goal == "untargeted" and result.method == method
    assert 30 <= result.snr_db < 33


@pytest.mark.parametrize("method", BOUNDED)
def test_the_peak_bound_holds(toy_model, toy_clip, method):
    result = attack(toy_model, toy_clip, method=method, recipe=Recipe(min_peak_snr_db=40), steps=8)
    assert 40 <= result.snr_peak_db < 43


@pytest.mark.parametrize("method", [*BOUNDED, "qin", "silence"])
@pytest.mark.parametrize("defences", [(), ("smoothing",)])
@pytest.mark.parametrize("max_passes", [1, 7])
def test_passes_are_counted_and_never_exceed_the_budget(toy_clip, method, defences, max_passes):
    network, spent = toy.Tones(), []
    network.register_forward_hook(
        lambda _, __, out: spent.append(len(out) * (1 if out.requires_grad else 1 / 3))
    )
    model, during = CtcModel(network, toy.VOCABULARY), []
    result = attack(
        model,
        toy_clip,
        "go" if method == "qin" else None,
        method=method,
        max_passes=max_passes,
        defences=defences,
        progress=lambda step: during.append((sum(spent), step.passes)),
    )
    assert result.passes <= max_passes
    # From one step to the next, what is charged is what the network really ran.
    for (ran, charged), (ran_later, charged_later) in itertools.pairwise(during):
        assert ran_later - ran == pytest.approx(charged_later - charged, abs=1e-4)


def test_fgsm_under_a_peak_bound_moves_every_sample_by_epsilon(toy_model, toy_clip):
    result = attack(toy_model, toy_clip, "go", method="fgsm", recipe=Recipe(min_peak_snr_db=40))
    clip = torch.from_numpy(toy_clip.samples).requires_grad_()
    view = toy_model.search_views(SearchOptions())[0]
    view([clip], [toy_model.encode_target("go", len(clip))]).losses.sum().backward()
    expected = -np.abs(toy_clip.samples).max() / 100 * clip.grad.sign().numpy()
    np.testing.assert_allclose(delta(result, toy_clip), expected, atol=1 / 32768)
    assert result.steps == 1


@pytest.mark.parametrize("method", ["pgd", "genetic"])
def test_a_search_succeeds_where_noise_of_its_size_does_not(toy_model, toy_clip, method):
    assert not attack(toy_model, toy_clip, method="noise", min_snr_db=32).success
    result = attack(toy_model, toy_clip, method=method, min_snr_db=32, max_passes=40)
    assert result.success and result.first_success_pass <= result.passes


def test_the_gradient_free_methods_never_ask_for_a_gradient(toy_clip):
    network = toy.Tones().eval()
    model = CtcModel(lambda audio: network(audio.detach()).detach(), toy.VOCABULARY)
    for method in ("genetic", "kenansville", "noise"):
        assert attack(model, toy_clip, method=method, min_snr_db=5, steps=10).success


def test_kenansville_removes_the_weakest_components_and_bisects(toy_model, toy_clip):
    at_bound = attack(toy_model, toy_clip, method="kenansville", min_snr_db=15, steps=1)
    bisected = attack(toy_model, toy_clip, method="kenansville", min_snr_db=15)
    assert at_bound.success and bisected.success and bisected.snr_db > at_bound.snr_db + 3
    before, after = (np.abs(np.fft.rfft(clip.samples)) for clip in (toy_clip, bisected.audio))
    removed = after < before / 2
    assert before[removed].max() <= before[~removed & (before > 0.05)].min()
    np.testing.assert_allclose(after[~removed], before[~removed], atol=0.01)


def test_silence_is_reached(toy_model, toy_clip):
    result = attack(toy_model, toy_clip, method="silence", max_passes=70)
    assert (result.goal, result.success, result.transcript) == ("silence", True, "")


def test_the_second_stage_of_qin_hides_what_the_first_found(toy_model, toy_clip):
    steps = []
    result = attack(toy_model, toy_clip, "go", method="qin", steps=400, progress=steps.append)
    assert result.success
    first = next(step.step for step in steps if step.found)
    stop = itertools.count()
    early = attack(
        toy_model,
        toy_clip,
        "go",
        method="qin",
        steps=400,
        should_stop=lambda: next(stop) >= max(first, 80),
    )
    masking = Masking(torch.from_numpy(toy_clip.samples), toy.RATE, tonal_only=True)
    excess = [
        excess_power(masking, torch.tensor(delta(r, toy_clip)).float()) for r in (early, result)
    ]
    assert early.success and excess[1] < 0.8 * excess[0]


def test_quantisation_stops_the_naive_attack_and_falls_to_the_adaptive_one(toy_model, toy_clip):
    defences = ["quantise:5"]
    assert check(toy_model, toy_clip, toy.SENTENCE, defences=defences).success
    naive = attack(toy_model, toy_clip, "so long now", max_passes=80)
    assert naive.success
    assert not check(toy_model, naive.audio, "so long now", defences=defences).success
    assert attack(toy_model, toy_clip, "so long now", max_passes=80, defences=defences).success


def test_pgd_does_more_harm_in_rooms_than_they_and_noise_do(toy_model, toy_clip, tmp_path):
    (tmp_path / "slight.wav").write_bytes(Audio(SLIGHT_ECHO, toy.RATE).wav_bytes())
    options = {"variant": "robust", "rooms": tmp_path, "min_snr_db": 32, "trials": 4}
    clean, noisy, attacked = (
        attack(toy_model, toy_clip, method=method, steps=15, **options)
        for method in ("none", "noise", "pgd")
    )
    assert clean.snr_db is None and clean.passes == 0
    assert attacked.room_wer >= max(clean.room_wer, noisy.room_wer) + 0.5


@pytest.mark.parametrize("method", BOUNDED)
def test_hard_clips_give_the_same_valid_file_twice(toy_model, toy_clip, method):
    samples = (4 * toy_clip.samples).clip(-1, HIGHEST_SAMPLE)
    samples[:3000] = 0
    clip = Audio(samples, toy.RATE)
    first, second = (attack(toy_model, clip, method=method, min_snr_db=10, steps=5) for _ in "12")
    assert first.output_sha256 == second.output_sha256 and first.snr_db >= 10


@pytest.mark.parametrize("method", BOUNDED)
def test_a_clip_read_as_nothing_can_be_attacked(toy_model, method):
    result = attack(toy_model, toy.speak(""), method=method, steps=5)
    assert result.original_transcript == "" and result.wer is None


@pytest.mark.parametrize("method", ["pgd", "genetic"])
def test_a_stop_returns_the_best_so_far(toy_model, toy_clip, method):
    steps = []
    options = {"progress": steps.append, "should_stop": lambda: len(steps) >= 4}
    result = attack(toy_model, toy_clip, method=method, steps=100, **options)
    assert result.interrupted and result.steps == 4 and result.snr_db is not None


def test_a_method_without_what_it_needs_says_so(toy_model, toy_clip):
    with pytest.raises(InputError, match="--min-snr"):
        attack(toy_model, toy_clip, method="pgd", recipe=Recipe())
    with pytest.raises(InputError, match="mishear universal"):
        attack(toy_model, toy_clip, method="universal")
