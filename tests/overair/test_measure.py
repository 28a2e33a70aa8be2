import csv

import numpy as np
import pytest
import torch
from scipy import signal

from mishear.channel.acoustics import drr_db
from mishear.channel.rooms.measured import load_measured
from mishear.channel.rooms.profile import load_profile
from mishear.errors import InputError
from mishear.inputs.audio import load_audio
from mishear.overair.measure import measure_room
from mishear.overair.sweep import sweep_room


def decaying(t60_s, drr_db):
    """An impulse, then after 5 ms noise that falls by 60 dB in `t60_s`."""
    time_s = np.arange(16_000) / 16_000
    tail = np.random.default_rng(0).standard_normal(16_000) * 10 ** (-3 * time_s / t60_s)
    tail[:80] = 0
    tail *= 10 ** (-drr_db / 20) / np.linalg.norm(tail)
    return 0.2 * (tail + signal.unit_impulse(16_000))


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_a_known_room_is_recovered(simulated_card, speech, tmp_path, rate):
    response = decaying(t60_s=0.5, drr_db=3)
    card = simulated_card(rate, response=response, noise=1e-3)
    room = measure_room(card, tmp_path / "room")

    noise_power = 1e-6 * 16_000 / rate
    speech_power = np.square(np.convolve(speech.samples / 2, response)).sum() / len(speech.samples)
    assert room["t60_s"] == pytest.approx(0.5, rel=0.1)
    assert room["drr_db"] == pytest.approx(3, abs=0.5)
    assert room["latency_s"] == pytest.approx(0.123, abs=1e-4)
    assert room["noise_floor_db"] == pytest.approx(10 * np.log10(noise_power), abs=0.7)
    assert room["noise_snr_db"] == pytest.approx(10 * np.log10(speech_power / noise_power), abs=0.7)
    profile = load_profile(room["profile"])
    assert (profile.t60_s, profile.noise_snr_db) == (room["t60_s"], room["noise_snr_db"])
    assert len(load_measured(tmp_path / "room", 16_000).responses) == 1
    saved = load_audio(room["response"]).samples
    assert np.abs(saved).argmax() == 32
    assert np.corrcoef(saved[32:6000], response[: 6000 - 32])[0, 1] > 0.95


def test_measured_rooms_keep_their_listed_t60(simulated_card, data_dir, tmp_path):
    with (data_dir / "rooms/manifest.csv").open() as file:
        rooms = {row["room"]: row for row in csv.DictReader(file)}
    for name, row in rooms.items():
        response = load_audio(data_dir / "rooms" / row["audio"]).samples
        response = 0.1 * response / np.linalg.norm(response)
        room = measure_room(simulated_card(response=response), tmp_path / name)
        assert room["t60_s"] == pytest.approx(float(row["t60_s"]), rel=0.1, abs=0.02), name
        assert room["drr_db"] == pytest.approx(drr_db(torch.tensor(response), 16_000), abs=1), name


def test_harmonics_stay_out_of_the_response(simulated_card):
    card = simulated_card(noise=0, faults=[lambda samples: np.tanh(4 * samples) / 4])
    power = np.square(sweep_room(card).response.samples)
    assert power[800:].sum() < 1e-3 * power.sum()


def test_a_direct_sound_weaker_than_its_echo_is_kept(simulated_card):
    response = np.zeros(400)
    response[[0, 240]] = 0.3, 0.6
    found = sweep_room(simulated_card(response=response)).response.samples
    assert np.abs(found).argmax() == 32 + 240
    assert found[32] / found[32 + 240] == pytest.approx(0.5, abs=0.02)


def test_an_earlier_measurement_stays(simulated_card, tmp_path):
    card = simulated_card(response=decaying(0.3, 0))
    measure_room(card, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="--force"):
        measure_room(card, tmp_path)
    assert card.takes == 1
    with pytest.raises(InputError, match="silent"):
        measure_room(simulated_card(response=np.zeros(1), noise=0), tmp_path, force=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
