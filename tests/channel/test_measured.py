import h5py
import numpy as np
import pytest
import soundfile
import torch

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
