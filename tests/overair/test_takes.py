from types import SimpleNamespace

import numpy as np
import pytest

from mishear.errors import InputError
from mishear.inputs.audio import Audio, load_audio
from mishear.overair.card import _Transfer
from mishear.overair.takes import MAX_TAKES, record

MID_SPEECH = 2 * 48_000


def lose(samples):
    return np.delete(samples, np.s_[MID_SPEECH : MID_SPEECH + 480])


def insert(samples):
    return np.insert(samples, MID_SPEECH, samples[MID_SPEECH - 240 : MID_SPEECH])


def lose_much(samples):
    return np.delete(samples, np.s_[MID_SPEECH : MID_SPEECH + 20_000])


def mute(samples):
    samples[MID_SPEECH : MID_SPEECH + 2400] = 0
    return samples


@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000])
@pytest.mark.parametrize("latency_s", [-0.1, 0.0, 0.237, 0.95])
def test_the_sound_is_found_at_any_latency(simulated_card, speech, rate, latency_s):
    take = record(simulated_card(rate, latency_s), speech, tail_s=0.5, gain_db=-20)
    assert take.latency_s == pytest.approx(latency_s, abs=1 / 16_000)
    assert take.audio.rate == rate
    assert take.audio.duration_s == pytest.approx(speech.duration_s + 0.5, abs=1e-4)
    heard = take.audio.resampled(16_000).samples[: len(speech.samples)]
    assert np.corrcoef(heard, speech.samples)[0, 1] > 0.99
    assert heard.std() == pytest.approx(0.1 * speech.samples.std(), rel=0.01)


def test_no_measured_room_is_mistaken_for_a_fault(simulated_card, speech, data_dir):
    """With a microphone's colouring, noise 15 dB down, and clocks that differ by 100 ppm."""
    rooms, microphones = (sorted(data_dir.glob(f"{name}/*.wav")) for name in ("rooms", "devices"))
    for index, path in enumerate(rooms[::3]):
        microphone = load_audio(microphones[index % len(microphones)])
        response = np.convolve(load_audio(path).samples, microphone.samples)
        response *= 0.02 / np.convolve(speech.samples, response).std()
        card = simulated_card(16_000, 0.2, response, noise=0.01 * 10 ** (-15 / 20), drift=1e-4)
        take = record(card, speech, tail_s=0.8)
        assert card.takes == 1, path
        assert take.latency_s == pytest.approx(0.204, abs=0.03), path


def test_a_long_clip_may_drift(simulated_card, speech):
    long = Audio(np.tile(speech.samples, 25), speech.rate)
    card = simulated_card(16_000, drift=2e-4)
    assert record(card, long, tail_s=0.5).latency_s == pytest.approx(0.123, abs=0.015)
    assert card.takes == 1


@pytest.mark.parametrize(
    ("fault", "evidence"),
    [(lose, "10 ms lost"), (insert, "5 ms inserted"), (mute, "silence"), (lose_much, "chirps")],
)
def test_a_take_with_a_dropout_is_repeated(simulated_card, speech, fault, evidence):
    card, faults = simulated_card(faults=[fault]), []
    record(card, speech, tail_s=0.5, rejected=lambda audio, error: faults.append(str(error)))
    assert card.takes == 2
    assert len(faults) == 1
    assert "dropout" in faults[0]
    assert evidence in faults[0]


@pytest.mark.parametrize(
    ("card", "message", "takes"),
    [
        ({"response": np.zeros(1), "noise": 0}, "is silent", 1),
        ({"faults": [lambda samples: 0 * samples + 0.01]}, "is silent", 1),
        ({"response": np.zeros(1), "noise": 0.01}, "not what was played", 1),
        ({"response": np.full(1, 8.0)}, "is clipped", 1),
        ({"interrupted": True}, "driver lost samples", MAX_TAKES),
        ({"latency_s": -0.5}, "starts 0.50 s late", MAX_TAKES),
        ({"latency_s": 1.3}, "latency is 1.30 s", MAX_TAKES),
    ],
)
def test_a_useless_recording_is_named(simulated_card, speech, card, message, takes):
    card, kept = simulated_card(**card), []
    with pytest.raises(InputError, match=message):
        record(card, speech, tail_s=0.5, rejected=lambda audio, error: kept.append(audio))
    assert card.takes == len(kept) == takes


@pytest.mark.parametrize(
    ("lost_at_s", "counts"), [(0.2, False), (1, True), (2.5, True), (3, False)]
)
def test_an_overflow_counts_until_the_last_sound_has_been_recorded(lost_at_s, counts):
    sound = Audio(np.pad(np.ones(1500, np.float32), (500, 2000)), 1000)
    transfer = _Transfer(SimpleNamespace(CallbackStop=StopIteration), sound, input_rate=2000)
    for tenth in range(35):
        status = SimpleNamespace(input_overflow=tenth == 10 * lost_at_s, output_underflow=False)
        transfer.play(np.zeros((100, 1)), 100, None, status)
        transfer.record(np.zeros((200, 1)), 200, None, status)
    assert transfer.interrupted == counts
