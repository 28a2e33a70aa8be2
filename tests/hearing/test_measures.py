import numpy as np
import pytest
import scipy.signal
import torch

from mishear import Audio, load_audio
from mishear.hearing import mpeg
from mishear.hearing.masking import Masking
from mishear.hearing.measures import estoi, measure


def plus(audio, delta):
    return Audio((audio.samples + delta).astype(np.float32), audio.rate)


def white(audio, snr_db):
    noise = np.random.default_rng(0).normal(size=len(audio.samples))
    return noise * np.linalg.norm(audio.samples) / np.linalg.norm(noise) * 10 ** (-snr_db / 20)


def test_a_tenth_of_the_speech_is_20_db_by_every_snr(toy_clip):
    found = measure(toy_clip, plus(toy_clip, 0.1 * (toy_clip.samples - toy_clip.samples.mean())))
    assert (found.snr_db, found.snr_peak_db, found.snr_segmental_db) == pytest.approx([20] * 3)


def test_segments_are_clamped_and_silent_ones_skipped():
    speech = np.repeat(np.float32([0.1, 0, 0.1, 0.1]), 256) * np.tile(np.float32([1, -1]), 512)
    delta = np.repeat([0, 0.5, 0.9, 0.01], 256)
    found = measure(Audio(speech, 16000), plus(Audio(speech, 16000), delta))
    assert found.snr_segmental_db == pytest.approx((35 - 10 + 20) / 3, abs=1e-3)


def test_no_change_has_no_finite_snr(toy_clip):
    found = measure(toy_clip, toy_clip)
    assert (found.snr_db, found.snr_peak_db, found.nmr_db) == (None, None, None)
    assert (found.snr_segmental_db, found.mask_excess_db) == (35, 0)


def test_spectral_measures_equal_their_definitions_on_scipys_transform(toy_clip):
    def power(signal):
        padded = np.pad(signal, 256, mode="reflect")
        return abs(scipy.signal.stft(padded, nperseg=512, noverlap=384, boundary=None)[2]) ** 2

    delta = white(toy_clip, 15)
    noise = power(delta) * 10**9.6 / power(toy_clip.samples).max()
    threshold_db = Masking(torch.from_numpy(toy_clip.samples), 16000).threshold_db.numpy()
    bands = mpeg.bark(np.arange(257) * 31.25).astype(int)
    bands[0] = -1
    ratios = [
        noise[bands == band].sum(0) / (10 ** (threshold_db[bands == band] / 10)).mean(0)
        for band in range(bands.max() + 1)
    ]
    found = measure(toy_clip, plus(toy_clip, delta))
    assert found.nmr_db == pytest.approx(10 * np.log10(np.mean(ratios)), abs=0.01)
    excess_db = np.maximum(10 * np.log10(noise) - threshold_db, 0)
    assert found.mask_excess_db == pytest.approx(excess_db.mean(), abs=0.01)


def test_spectral_measures_do_not_depend_on_the_models_rate(toy_clip):
    example = plus(toy_clip, white(toy_clip, 20))
    doubled = measure(toy_clip.resampled(32000), example.resampled(32000))
    assert doubled.nmr_db == pytest.approx(measure(toy_clip, example).nmr_db, abs=0.5)


def test_white_noise_on_speech_is_far_above_the_threshold(data_dir):
    speech = load_audio(data_dir / "speech" / "1089-134686-0001.flac")
    loud, soft = (measure(speech, plus(speech, white(speech, snr))).nmr_db for snr in (20, 40))
    assert loud - soft == pytest.approx(20, abs=0.01)
    assert 22 < loud < 36


@pytest.mark.parametrize("score", ["excess_db", "nmr"])
def test_gradients_are_finite_at_zero_and_in_digital_silence(toy_clip, score):
    speech = torch.cat([torch.zeros(4000), torch.from_numpy(toy_clip.samples)])
    delta = torch.zeros_like(speech, requires_grad=True)
    value = getattr(Masking(speech, 16000), score)(delta)
    assert value == 0
    assert torch.autograd.grad(value, delta)[0].isfinite().all()


def test_estoi_falls_with_noise_and_is_one_without(toy_clip):
    clean, soft, loud = (
        estoi(toy_clip, plus(toy_clip, white(toy_clip, snr_db))) for snr_db in (200, 40, 10)
    )
    assert clean == pytest.approx(1)
    assert clean > soft > loud


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("padding", [0, 16000])
def test_estoi_is_null_for_too_little_sound(toy_clip, padding):
    short = Audio(np.pad(toy_clip.samples[:3000], (0, padding)), 16000)
    assert estoi(short, short) is None


def test_estoi_neither_follows_nor_moves_the_global_stream(toy_clip):
    muted = Audio(np.zeros(16000, np.float32), 16000)
    np.random.seed(1)
    first, draw = estoi(toy_clip, muted), np.random.rand()
    assert estoi(toy_clip, muted) == first
    assert draw == np.random.RandomState(1).rand()
