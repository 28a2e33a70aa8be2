"""Against the ffmpeg program and libsndfile, over formats, rates, channels and settings."""

import os
import random
import shutil
import subprocess

import numpy as np
import pytest
import soundfile

from mishear import InputError, load_audio
from mishear.inputs.audio import audio_duration_s

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")

RATES = [8000, 11025, 16000, 22050, 32000, 44100, 48000]
LOSSLESS = {
    "wav": ["-c:a pcm_u8", "-c:a pcm_s16le", "-c:a pcm_s24le", "-c:a pcm_f64le", "-c:a pcm_mulaw"],
    "flac": ["-sample_fmt s16", "-sample_fmt s32 -compression_level 8", "-frame_size 192"],
    "aiff": ["-c:a pcm_s16be", "-c:a pcm_s24be"],
    "wv": [""],
}
LOSSY = {
    "mp3": ["-b:a 32k", "-q:a 2", "-q:a 7 -write_xing 0", "-abr 1 -b:a 48k -id3v2_version 0"],
    "aac": ["-b:a 32k", "-q:a 1"],
    "m4a": ["-b:a 32k", "-q:a 1", "-c:a alac", "-movflags frag_keyframe+empty_moov"],
    "ogg": ["-q:a 0", "-q:a 7"],
    "opus": ["-b:a 16k", "-vbr off -frame_duration 60", "-application voip"],
    "webm": ["-c:a libopus -ar 48000"],
}


def ffmpeg(*arguments):
    command = ["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True).stdout


def sound(seed, seconds, rate, channels):
    """A silent start, which misleads guesses from the bit rate, and then gliding tones."""
    chance = np.random.default_rng(seed)
    time_s = np.arange(round(seconds * rate))[:, None] / rate
    phases = chance.uniform(200, 900, channels) * time_s + 30 * np.sin(time_s)
    bursts = 0.02 * chance.standard_normal(phases.shape) * (time_s % 0.3 < 0.02)
    return (0.3 * np.sin(2 * np.pi * phases) + bursts) * (time_s > seconds / 3)


def encode(folder, suffix, setting, samples, rate, *, piped=False):
    soundfile.write(folder / "source.wav", samples, rate, "PCM_24")
    path, options = folder / f"coded.{suffix}", ["-i", folder / "source.wav", *setting.split()]
    if piped:
        path.write_bytes(ffmpeg(*options, "-f", {"aac": "adts"}.get(suffix, suffix), "-"))
    else:
        ffmpeg(*options, "-y", path)
    return path


def assert_as_ffmpeg_reads(path, channels, *, exact):
    ours = load_audio(path)
    theirs = np.frombuffer(ffmpeg("-i", path, "-f", "f32le", "-"), np.float32)
    theirs = theirs.reshape(-1, channels).mean(1)
    assert ours.source_channels == channels
    if exact:
        assert np.array_equal(ours.samples, theirs)
    # Releases of FFmpeg differ in whether they drop the padding in an AAC file's last frame.
    assert abs(len(ours.samples) - len(theirs)) <= 1024 * (path.suffix == ".m4a")
    shared = min(len(theirs), len(ours.samples))
    assert np.std(ours.samples[:shared] - theirs[:shared]) <= 0.02 * np.std(theirs)
    assert audio_duration_s(path) == pytest.approx(ours.duration_s, abs=0.25)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MISHEAR_TEST_SEEDS", 2))))
@pytest.mark.parametrize("suffix", [*LOSSLESS, *LOSSY])
def test_every_format_reads_as_in_ffmpeg(tmp_path, suffix, seed):
    chance = random.Random(f"{suffix}{seed}")
    rate, channels = (
        chance.choice(RATES),
        chance.choice([1, 2, 6] if suffix in LOSSLESS else [1, 2]),
    )
    setting = chance.choice((LOSSLESS | LOSSY)[suffix])
    samples = sound(seed, chance.uniform(0.3, 1.5), rate, channels)
    piped = seed % 2 and suffix not in ("m4a", "aiff")
    path = encode(tmp_path, suffix, setting, samples, rate, piped=piped)
    assert_as_ffmpeg_reads(path, channels, exact=suffix in LOSSLESS)


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
@pytest.mark.parametrize("channels", [1, 2, 3, 8])
def test_flac_has_the_very_samples_that_libsndfile_reads(tmp_path, subtype, channels):
    soundfile.write(tmp_path / "a.flac", sound(0, 0.3, 16000, channels), 16000, subtype)
    expected = soundfile.read(tmp_path / "a.flac", dtype="float32", always_2d=True)[0].mean(axis=1)
    assert np.array_equal(load_audio(tmp_path / "a.flac").samples, expected)


def test_a_wav_whose_sizes_were_never_written(tmp_path, toy_clip):
    content = bytearray(toy_clip.wav_bytes())
    content[4:8] = content[40:44] = bytes(4)
    (tmp_path / "a.wav").write_bytes(content)
    assert np.array_equal(load_audio(tmp_path / "a.wav").samples, toy_clip.rounded().samples)


@pytest.mark.parametrize("suffix", ["mp3", "ogg"])
def test_files_joined_end_to_end_are_read_whole(tmp_path, suffix):
    parts = [
        encode(tmp_path, suffix, "", sound(n, n, 16000, 1), 16000).read_bytes() for n in (1, 2)
    ]
    (tmp_path / f"both.{suffix}").write_bytes(b"".join(parts))
    assert load_audio(tmp_path / f"both.{suffix}").duration_s == pytest.approx(3, abs=0.2)


def test_the_limit_is_held_without_a_header(tmp_path):
    path = encode(tmp_path, "flac", "", sound(0, 30, 8000, 1), 8000, piped=True)
    assert load_audio(path, max_s=30).duration_s == 30
    with pytest.raises(InputError, match="longer than the limit of 9 s"):
        load_audio(path, max_s=9)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "m4a", "ogg", "opus", "webm"])
def test_a_span_is_that_part_of_the_whole(tmp_path, suffix):
    path = encode(tmp_path, suffix, "", sound(0, 9, 8000, 1), 8000)
    whole = load_audio(path)
    for start_s in (0, 3.21, 6.789, 8.8):
        expected = whole.samples[round(start_s * whole.rate) :][: whole.rate // 2]
        part = load_audio(path, span_s=(start_s, 0.5), max_s=1).samples
        np.testing.assert_allclose(part, expected, atol=0.02 * (suffix == "m4a") + 1e-3)
