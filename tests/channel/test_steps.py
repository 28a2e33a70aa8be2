import math

import numpy as np
import pytest
import soundfile
import torch
from scipy import signal

from mishear.channel.acoustics import colouring_db
from mishear.channel.devices import BackgroundNoise, ClockDrift, Gain, ParametricDevices, SoftClip
from mishear.channel.filters import convolve, frame_times_s, minimum_phase, shaped_noise
from mishear.channel.rooms.measured import load_measured
from mishear.channel.rooms.sources import open_rooms
from mishear.channel.steps import Offset, Reverberate, WhiteNoise
from mishear.errors import InputError
from mishear.seeds import stream

RATE = 16_000


def tone(hertz, seconds=1.0, speed=1.0):
    time_s = torch.arange(int(seconds * RATE), dtype=torch.float64) * speed / RATE
    return (0.5 * torch.sin(2 * math.pi * hertz * time_s)).float()[None]


def level_db(samples):
    return 10 * samples.square().mean(-1).log10()


def test_convolution_and_its_gradient_are_exact():
    signals = torch.randn(2, 37, dtype=torch.float64, generator=stream(0), requires_grad=True)
    responses = torch.randn(2, 11, dtype=torch.float64, generator=stream(1))
    expected = [np.convolve(*pair) for pair in zip(signals.detach(), responses, strict=True)]
    np.testing.assert_allclose(convolve(signals, responses).detach(), expected, atol=1e-12)
    assert torch.autograd.gradcheck(lambda x: convolve(x, responses), signals)


def test_minimum_phase_recovers_a_minimum_phase_filter():
    taps = [1, -0.5, 0.2]
    gains_db = torch.tensor(20 * np.log10(abs(np.fft.rfft(taps, 256))))
    assert minimum_phase(gains_db[None])[0, :5] == pytest.approx([*taps, 0, 0], abs=1e-9)


def test_unshaped_noise_is_white_and_steady():
    gains = torch.ones(64, len(frame_times_s(4096, RATE)), 7)
    noise = shaped_noise(gains, 4096, RATE, stream(0))
    assert noise.view(-1, 4, 64).var((0, 2)) == pytest.approx([1] * 4, abs=0.03)
    assert colouring_db(noise.flatten(), RATE).abs().max() < 0.4


def test_reverberation_keeps_the_tail_and_the_energy():
    rooms, clip = open_rooms("simulated", RATE), tone(440).repeat(3, 1)
    heard = Reverberate(rooms)(clip, stream(0))
    expected = signal.fftconvolve(clip, rooms.draw(3, stream(0)), axes=1)
    expected *= clip[0].norm().item() / np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(heard, expected, atol=1e-4)


def test_each_copy_has_its_own_offset_and_loses_nothing():
    heard = Offset((0.0, 0.05), RATE)(torch.ones(200, 10), stream(0))
    delays = heard.argmax(1)
    assert (heard.sum(1) == 10).all()
    assert delays.min() < 40 < 760 < delays.max() <= 800


@pytest.mark.parametrize("padding", [0, RATE])
def test_noise_lies_at_its_snr_however_long_the_padding(padding):
    clip = torch.nn.functional.pad(tone(440), (0, padding)).repeat(2, 1)
    noise = WhiteNoise((30, 30))(clip, stream(0)) - clip
    assert level_db(tone(440)) - level_db(noise) == pytest.approx([30, 30], abs=0.15)
    assert not torch.allclose(noise[0], noise[1])


def test_shared_noise_is_the_same_in_every_copy():
    heard = WhiteNoise((10, 30), shared=True)(tone(440).repeat(2, 1), stream(0))
    assert torch.equal(heard[0], heard[1])
    assert not torch.equal(heard[:1], tone(440))


def test_gain_is_in_decibels():
    assert Gain((-20, -20))(torch.ones(1, 1), stream(0)).item() == pytest.approx(0.1)


def test_soft_clipping_adds_the_third_harmonic_of_tanh():
    spectrum = torch.fft.rfft(SoftClip((0.2, 0.2))(tone(500), stream(0))[0]).abs()
    assert spectrum[1500] / spectrum[500] == pytest.approx(0.2**2 / 12, rel=0.03)


@pytest.mark.parametrize("ppm", [-100, 0, 100])
@pytest.mark.parametrize("hertz", [300, 6000])
def test_drift_is_a_change_of_speed_that_keeps_the_treble(ppm, hertz):
    heard = ClockDrift((ppm, ppm))(tone(hertz, 3), stream(0))
    error = heard - tone(hertz, 3, speed=1 + ppm * 1e-6)
    assert error[:, 30:-30].abs().max() < 0.01


def test_parametric_devices_span_measured_microphones(data_dir):
    made_up = colouring_db(ParametricDevices(RATE).draw(1000, stream(0)), RATE)
    microphones = load_measured(data_dir / "devices" / "manifest.csv", RATE).responses[::2]
    real = torch.stack([colouring_db(response, RATE) for response in microphones])
    low, high = made_up.quantile(torch.tensor([0.01, 0.99]), dim=0)
    assert ((real >= low) & (real <= high)).float().mean() > 0.9


def test_a_third_of_parametric_devices_leave_the_sound_as_it_is():
    # A response of unit energy whose first sample is 1 is an impulse.
    first_samples = ParametricDevices(RATE).draw(1000, stream(0))[:, 0]
    assert (first_samples > 0.9999).float().mean() == pytest.approx(1 / 3, abs=0.05)


def test_background_noise_is_the_recording_looped_at_its_snr(tmp_path):
    soundfile.write(tmp_path / "hum.wav", np.sin(2 * np.pi * np.arange(4800) / 480) / 2, 48_000)
    clip = tone(440)
    noise = BackgroundNoise(tmp_path, RATE, (15, 15))(clip, stream(0)) - clip
    assert level_db(clip) - level_db(noise) == pytest.approx(15, abs=0.05)
    assert torch.fft.rfft(noise).abs().argmax() == 100


def test_silent_background_is_refused(tmp_path):
    soundfile.write(tmp_path / "none.wav", np.zeros(100), RATE)
    with pytest.raises(InputError, match=r"none\.wav is silent"):
        BackgroundNoise(tmp_path, RATE, (15, 15))
