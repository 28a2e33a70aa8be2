import h5py
import numpy as np
import pytest
import soundfile
import torch

from mishear.channel.devices import BackgroundNoise
from mishear.channel.rooms.sources import open_rooms
from mishear.errors import InputError

RATE = 16_000


def responses(*shape):
    noise = np.random.default_rng(0).standard_normal((*shape, 2000))
    return (noise * np.exp(-np.arange(2000) / 200)).astype(np.float32)


def write_sofa(path, data, kind="FIR", receivers="cartesian"):
    with h5py.File(path, "w") as file:
        file.attrs["DataType"] = np.bytes_(kind)
        file["Data.IR"], file["Data.SamplingRate"] = data.astype(float), [float(RATE)]
        file["ReceiverPosition"] = np.zeros((data.shape[1], 3))
        file["ReceiverPosition"].attrs["Type"] = np.bytes_(receivers)
    return path


@pytest.mark.parametrize("kind", ["FIR", "FIRE", "FIR-E"])
def test_a_sofa_file_gives_what_its_responses_give_as_wav(tmp_path, kind):
    data = responses(2, 2, 2)
    stored = {"FIR": data.reshape(4, 2, -1), "FIRE": data, "FIR-E": data.swapaxes(2, 3)}[kind]
    for number, samples in enumerate(data.reshape(8, -1)):
        soundfile.write(tmp_path / f"{number}.wav", samples, RATE, "FLOAT")
    expected = open_rooms(tmp_path, 8000).responses
    found = open_rooms(write_sofa(tmp_path / "a.sofa", stored, kind), 8000).responses
    assert len(found) == 8
    assert all(map(torch.equal, found, expected))


def test_each_sofa_file_in_a_folder_is_a_room(tmp_path):
    write_sofa(tmp_path / "a.sofa", responses(3, 4), receivers="spherical harmonics")
    write_sofa(tmp_path / "b.SOFA", responses(1, 2))
    rooms = open_rooms(tmp_path, RATE).room_names
    assert rooms == 3 * [str(tmp_path / "a.sofa")] + 2 * [str(tmp_path / "b.SOFA")]


def test_a_sofa_file_must_hold_responses_of_its_own(tmp_path):
    other = write_sofa(tmp_path / "other.sofa", responses(1, 1))
    with h5py.File(tmp_path / "linked.sofa", "w") as file:
        file["Data.IR"] = h5py.ExternalLink(other, "Data.IR")
    with h5py.File(tmp_path / "spectra.sofa", "w") as file:
        file["Data.Real"] = [1.0]
    (tmp_path / "text.sofa").write_text("hello")
    for name, cause in {"linked": "itself", "spectra": "no Data.IR", "text": "as SOFA"}.items():
        with pytest.raises(InputError, match=cause):
            open_rooms(tmp_path / f"{name}.sofa", RATE)


def test_what_does_not_decay_is_named(tmp_path, toy_clip):
    time_s = np.arange(RATE) / RATE
    noise = 0.1 * np.random.default_rng(0).standard_normal(RATE)
    for samples in (noise, np.pad(noise, 9000), np.sin(9000 * time_s**2), toy_clip.samples):
        soundfile.write(tmp_path / "odd.wav", samples, RATE)
        with pytest.raises(InputError, match=r"odd\.wav does not decay"):
            open_rooms(tmp_path, RATE)
    hall_cut_short = (noise * 10 ** (-3 * time_s / 1.5))[:4096]
    soundfile.write(tmp_path / "odd.wav", hall_cut_short, RATE)
    assert len(open_rooms(tmp_path, RATE).responses) == 1


@pytest.mark.parametrize(("folder", "count"), [("rooms", 70), ("devices", 20)])
def test_real_responses_are_taken(data_dir, folder, count):
    assert len(open_rooms(data_dir / folder, RATE).responses) == count


def test_a_list_chooses_the_channel_of_a_response_or_a_noise(tmp_path):
    pair = responses(1, 2)
    soundfile.write(tmp_path / "both.wav", pair[0].T / 9, RATE, "FLOAT")
    write_sofa(tmp_path / "both.sofa", pair / 9)
    hashes = set()
    for channel, samples in enumerate(pair[0] / 9, 1):
        soundfile.write(tmp_path / "one.wav", samples, RATE, "FLOAT")
        (expected,) = open_rooms(tmp_path / "one.wav", RATE).responses
        for name in ("both.sofa", "both.wav"):
            (tmp_path / "l.csv").write_text(f"audio,audio_channel\n{name},{channel}\n")
            rooms = open_rooms(tmp_path / "l.csv", RATE)
            assert torch.equal(torch.cat(rooms.responses), expected)
            hashes.add(rooms.describe()["sha256"])
        (noise,) = BackgroundNoise(tmp_path / "l.csv", RATE, (0, 0)).recordings
        assert np.array_equal(noise, samples)
    assert len(hashes) == 4


def decay(t60_s, seconds):
    time_s = np.arange(round(seconds * RATE)) / RATE
    return np.random.default_rng(0).standard_normal(len(time_s)) * 10 ** (-3 * time_s / t60_s)


def kept_s(folder, samples):
    soundfile.write(folder / "a.wav", samples, RATE, "FLOAT")
    return open_rooms(folder / "a.wav", RATE).longest_s


@pytest.mark.parametrize("t60_s", [0.15, 0.6, 1.5])
@pytest.mark.parametrize("floor_db", [25, 40, 55])
@pytest.mark.parametrize("ending", ["plain", "faded", "padded", "click"])
def test_a_response_ends_where_it_meets_its_noise_floor(tmp_path, t60_s, floor_db, ending):
    meeting_s = t60_s * floor_db / 60
    samples = decay(t60_s, meeting_s + 2)
    samples += 10 ** (-floor_db / 20) * np.random.default_rng(1).standard_normal(len(samples))
    samples[-8000:] *= np.linspace(1, 0, 8000) if ending == "faded" else 1
    samples[-9000] += 0.3 * (ending == "click")
    samples = np.pad(samples, (0, 3 * RATE * (ending == "padded")))
    assert kept_s(tmp_path, samples) == pytest.approx(meeting_s, rel=0.08, abs=0.025)


@pytest.mark.parametrize(("t60_s", "seconds"), [(0.5, 0.4), (1.5, 0.3), (3, 0.6), (3, 2), (5, 4)])
def test_a_decay_that_meets_no_floor_is_kept_whole(tmp_path, t60_s, seconds):
    samples = decay(t60_s, seconds)
    samples[0] = 30  # A near microphone.
    assert kept_s(tmp_path, samples) == pytest.approx(seconds, rel=0.05)


def test_an_echo_after_a_quiet_gap_is_kept(tmp_path):
    samples = decay(0.1, 3) + 1e-3 * np.random.default_rng(1).standard_normal(3 * RATE)
    samples[8000:] += 0.2 * decay(0.1, 2.5)
    assert 0.55 < kept_s(tmp_path, samples) < 0.62
