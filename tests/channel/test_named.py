import numpy as np
import pytest
import torch
from scipy.signal import correlate, welch

import mishear
from mishear import Audio, Channel, InputError
from mishear.channel.codecs import g711_round_trip
from mishear.channel.named import NAMED_CHANNELS, open_channel
from mishear.seeds import stream


def noise(rate, copies=1):
    """A quarter of a second, mostly under 3 kHz as speech is."""
    low = Audio(0.1 * torch.randn(1500, generator=stream(0)).numpy(), 6000).resampled(rate)
    return torch.from_numpy(low.samples).expand(copies, -1)


def lag(heard, sent):
    return int(correlate(heard, sent).argmax()) - len(sent) + 1


def test_delay_draws_within_its_limits():
    sent = noise(16000, 60)
    heard = open_channel("delay", 16000)(sent, stream(1)).numpy()
    clip, draws = sent[0].numpy(), []
    for copy in heard:
        start = lag(copy, clip)
        part = copy[start : start + len(clip)]
        gain = part @ clip / (clip @ clip)
        snr = np.var(gain * clip) / np.var(part - gain * clip)
        draws.append((start / 16, 20 * np.log10(gain), 10 * np.log10(snr)))
    assert np.all(np.abs(np.min(draws, 0) - (0, -6, 40)) < (4, 0.7, 1))
    assert np.all(np.abs(np.max(draws, 0) - (50, 3, 50)) < (4, 0.7, 1))


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("name", ["codec", "telephone"])
def test_coded_copies_are_aligned_with_the_delay_alone(name, rate):
    sent = noise(rate, 6)
    plain, coded = (open_channel(each, rate)(sent, stream(2)) for each in ("delay", name))
    assert coded.shape == plain.shape == (6, sent.shape[1] + int(0.05 * rate))
    for one, other in zip(plain.numpy(), coded.numpy(), strict=True):
        assert abs(lag(other, one)) <= rate // 16000
        assert 1e-4 < np.var(other - one) / np.var(one) < 0.5


def test_the_telephone_keeps_its_band_alone():
    sent = 0.1 * torch.randn(1, 32000, generator=stream(3))
    plain, heard = (open_channel(n, 16000)(sent, stream(3))[0] for n in ("delay", "telephone"))
    hertz, power = welch(torch.stack([plain, heard]).numpy(), 16000, nperseg=1024, detrend=False)
    gain_db = 10 * np.log10(power[1] / power[0])
    assert np.abs(gain_db[(hertz > 400) & (hertz < 3300)]).max() < 0.3
    assert gain_db[(hertz < 200) | (hertz > 3500)].max() < -30


def test_mu_law_has_the_standard_s_levels_and_saturates():
    ramp = Audio(np.linspace(-1.5, 1.5, 100_000, dtype=np.float32), 8000)
    levels = np.unique(g711_round_trip(ramp).samples * 32768)
    positive = [((2 * m + 33) << e) - 33 for e in range(8) for m in range(16)]
    assert levels[levels >= 0].tolist() == [4 * level for level in positive]
    assert (np.diff(g711_round_trip(ramp).samples) >= 0).all()


@pytest.mark.parametrize("name", NAMED_CHANNELS)
def test_a_search_gets_the_verdict_s_values_and_a_gradient_that_leads_downhill(name):
    channel, sent = open_channel(name, 16000), noise(16000).clone().requires_grad_()
    heard = channel(sent, stream(4))
    assert torch.equal(heard, channel(sent.detach(), stream(4)))
    (gradient,) = torch.autograd.grad(heard.square().sum(), sent)
    assert torch.cosine_similarity(gradient, sent) > 0.85


def test_an_own_channel_is_named_hashed_and_measured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, samples in (("line_a", 1600), ("line_b", 800)):
        code = f"import numpy\ndef late(x, g): return numpy.pad(x, ((0, 0), ({samples}, 0)))"
        (tmp_path / f"{name}.py").write_text(code)
    one, other = (open_channel(f"line_{each}:late", 16000) for each in "ab")
    assert (one.description["name"], one.extra_s, other.extra_s) == ("line_a:late", 0.1, 0.05)
    assert one.description["sha256"] != other.description["sha256"]
    assert one(noise(16000).clone().requires_grad_(), stream(0)).requires_grad
    described = Channel((), description={"name": "mine"})
    assert open_channel(described, 16000).description == {"name": "mine"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("radio", "delay, codec, telephone"), ("nowhere:f", "no module"), ("math:pi", "when called")],
)
def test_what_is_no_channel_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        open_channel(name, 16000)


def test_a_function_gets_a_gradient_and_a_length_as_by_its_name():
    channel = open_channel(lambda copies, _: np.pad(copies, ((0, 0), (800, 0))), 16000)
    assert channel.extra_s == 0.05
    assert channel(noise(16000).clone().requires_grad_(), stream(0)).requires_grad


SHORTENING = {
    "to a few samples": lambda copies, _: copies[:, :10],
    "to none": lambda copies, _: copies[:, :0],
    "to one copy": lambda copies, _: copies[0],
    "only past a second": lambda copies, _: copies[:, :16000],
    "with a description": Channel((lambda copies, _: copies[:, ::2],), description={"name": "x"}),
}


@pytest.mark.parametrize("channel", SHORTENING.values(), ids=SHORTENING)
def test_a_channel_that_cuts_the_clip_is_refused(toy_model, toy_clip, channel):
    clip = Audio(np.resize(toy_clip.samples, 20_000), 16000)
    for command in (mishear.check, mishear.attack):
        with pytest.raises(InputError, match=r"the channel .* \[copies, samples\]"):
            command(toy_model, clip, "a dog", channel=channel)
