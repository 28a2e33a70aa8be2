import csv

import numpy as np
import pytest
import soundfile
import soxr
import torch

import mishear
from mishear import Audio, InputError, load_audio
from mishear.inputs.audio import as_audio


def test_every_sample_format_loads_at_its_length(data_dir):
    with (data_dir / "formats" / "expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        audio = load_audio(data_dir / "formats" / row["audio"])
        expected = tuple(int(row[key]) for key in ("sample_rate", "channels", "frames"))
        assert (audio.rate, audio.source_channels, len(audio.samples)) == expected, row["audio"]


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [("a.wav", 44100, "PCM_24"), ("a.wav", 8000, "PCM_U8"), ("a.mp3", 48000, None)],
)
def test_other_forms_give_the_same_transcript(tmp_path, toy_model, name, rate, subtype):
    import toy

    mono = soxr.resample(toy.speak("he can").samples, 16000, rate)
    soundfile.write(tmp_path / name, np.stack([mono, mono], 1), rate, subtype)
    assert mishear.transcribe(toy_model, tmp_path / name) == "he can"


def test_full_scale_does_not_wrap():
    levels = Audio(np.float32([1.0, 1.5, -1.0, -1.5, 0.5]), 16000).pcm16()
    assert levels.tolist() == [32767, 32767, -32768, -32768, 16384]


def test_rounded_samples_are_those_of_the_saved_file(tmp_path):
    audio = Audio(np.random.default_rng(0).uniform(-1, 1, 999).astype(np.float32), 16000)
    (tmp_path / "a.wav").write_bytes(audio.wav_bytes())
    assert np.array_equal(load_audio(tmp_path / "a.wav").samples, audio.rounded().samples)


@pytest.mark.parametrize(
    "array",
    [
        np.full(9, 0.5),
        np.full(9, 16384, np.int16),
        np.tile([0.25, 0.75], (9, 1)),
        torch.tensor([[0.25], [0.75]]).expand(2, 9),
    ],
)
def test_arrays_as_libraries_return_them(array):
    assert as_audio((array, 8000)).samples.tolist() == [0.5] * 9


@pytest.mark.parametrize(
    ("samples", "cause"),
    [(np.zeros(0), "no samples"), (np.float32([0, np.nan]), "NaN"), (np.zeros(121 * 100), "120 s")],
)
def test_unusable_files(tmp_path, samples, cause):
    soundfile.write(tmp_path / "a.wav", samples, 100, "FLOAT")
    with pytest.raises(InputError, match=cause):
        load_audio(tmp_path / "a.wav")


@pytest.mark.parametrize("content", [b"", b"hello", b"RIFF\0\0\0\0WAVE"])
def test_what_is_not_audio(tmp_path, content):
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.wav"):
        load_audio(tmp_path / "a.wav")


def test_a_playlist_cannot_pull_in_another_file(tmp_path, toy_clip, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(toy_clip.wav_bytes())
    (tmp_path / "a.m4a").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(InputError, match="cannot read"):
        load_audio("a.m4a")
