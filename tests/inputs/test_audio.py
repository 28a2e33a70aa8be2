import csv
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
import torch

import mishear
from mishear import Audio, InputError, load_audio
from mishear.inputs.audio import as_audio, stream_audio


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


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3"])
@pytest.mark.parametrize("content", [b"", b"hello", b"RIFF\0\0\0\0WAVE", b"ID3"])
def test_what_is_not_audio_gets_one_line(tmp_path, capfd, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load_audio(tmp_path / name)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_a_tag_may_stand_before_any_format(tmp_path, toy_clip, kind):
    soundfile.write(tmp_path / "a", toy_clip.pcm16(), 16000, format=kind)
    tag = b"ID3\3\0\0\0\0\1\0" + b"TIT2\0\0\0\5\0\0\0caf\xe9".ljust(128, b"\0")
    (tmp_path / "a").write_bytes(tag + (tmp_path / "a").read_bytes())
    assert np.array_equal(load_audio(tmp_path / "a").samples, toy_clip.rounded().samples)


def test_a_playlist_cannot_pull_in_another_file(tmp_path, toy_clip, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(toy_clip.wav_bytes())
    (tmp_path / "a.m4a").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(InputError, match="cannot read"):
        load_audio("a.m4a")


def test_headerless_samples_are_refused(tmp_path):
    (tmp_path / "a.raw").write_bytes(bytes(999))
    with pytest.raises(InputError, match="no header"):
        load_audio(tmp_path / "a.raw")


def test_what_exceeds_full_scale_is_scaled_and_said(tmp_path, caplog):
    loud = np.float32([0.5, -4, 2])
    soundfile.write(tmp_path / "a.wav", loud, 8000, "FLOAT")
    assert load_audio(tmp_path / "a.wav").samples.tolist() == [0.125, -1, 0.5]
    assert "a.wav peaks 12 dB over full scale" in caplog.text
    assert as_audio((loud, 8000)).samples.tolist() == [0.125, -1, 0.5]


def test_channels_that_cancel_are_named_and_can_be_chosen(tmp_path, toy_clip):
    pair = np.stack([toy_clip.samples, -0.95 * toy_clip.samples], 1)
    soundfile.write(tmp_path / "a.wav", pair, 16000, "FLOAT")
    with pytest.raises(InputError, match=r"cancel.*--audio-channel"):
        load_audio(tmp_path / "a.wav")
    assert np.array_equal(load_audio(tmp_path / "a.wav", channel=2).samples, pair[:, 1])
    with pytest.raises(InputError, match="no channel 3"):
        load_audio(tmp_path / "a.wav", channel=3)


def test_a_long_recording_streams_in_little_memory(tmp_path):
    samples = np.random.default_rng(0).integers(-9999, 9999, 8000 * 600, np.int16)
    soundfile.write(tmp_path / "a.wav", samples, 8000)
    tracemalloc.start()
    length = sum(len(block.samples) for block in stream_audio(tmp_path / "a.wav", 16000))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 2 * len(samples)
    assert peak_bytes < samples.nbytes / 2


def test_streamed_blocks_join_to_the_resampled_whole(tmp_path):
    soundfile.write(tmp_path / "a.flac", np.sin(np.arange(200_000) / 9) / 2, 44100)
    joined = np.concatenate([block.samples for block in stream_audio(tmp_path / "a.flac", 16000)])
    np.testing.assert_allclose(
        joined, load_audio(tmp_path / "a.flac").resampled(16000).samples, atol=1e-6
    )


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
@pytest.mark.parametrize("span_s", [(9, 1), (1e300, 1), (-1, 1), (0, 0), (np.nan, 1)])
def test_a_span_outside_the_file_is_refused(tmp_path, name, span_s):
    soundfile.write(tmp_path / name, np.full(8000, 0.5), 8000)
    with pytest.raises(InputError, match=name):
        load_audio(tmp_path / name, span_s=span_s)


@pytest.mark.parametrize("name", ["a.wav", "a.caf", "a.ogg", "unnamed"])
def test_a_stream_over_full_scale_is_scaled_by_its_whole_peak(tmp_path, name):
    path, wave = tmp_path / name, np.sin(np.arange(150_000) / 9)
    kind = {"a.ogg": {}, "unnamed": {"subtype": "FLOAT", "format": "WAV"}}.get(name)
    for gain in (3, 2):  # The second file must not get the first one's peak.
        loud = wave * np.linspace(0.1, gain, len(wave))
        soundfile.write(path, loud, 8000, **({"subtype": "FLOAT"} if kind is None else kind))
        joined = np.concatenate([block.samples for block in stream_audio(path)])
        assert np.array_equal(joined, load_audio(path).samples)
        np.testing.assert_allclose(joined[:-999], loud[:-999] / gain, atol=0.08)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "MP3", "OGG"])
@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a"])
def test_a_wrong_ending_changes_no_sample(tmp_path, capfd, toy_clip, kind, name):
    for each in (name, f"right.{kind}"):
        soundfile.write(tmp_path / each, toy_clip.pcm16(), 16000, format=kind)
    found, right = (load_audio(tmp_path / each).samples for each in (name, f"right.{kind}"))
    assert np.array_equal(found, right)
    assert not capfd.readouterr().err
