import numpy as np
import pytest
from scipy.signal import correlate

from mishear.channel.codecs import encode, round_trip
from mishear.errors import InputError
from mishear.inputs.audio import Audio, load_audio


@pytest.fixture(scope="module")
def speech(data_dir):
    audio = load_audio(min(data_dir.glob("speech/*.flac")))
    return Audio(audio.samples[: 2 * audio.rate], audio.rate)


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 44100])
@pytest.mark.parametrize(("codec", "kbit_s"), [("mp3", 32), ("mp3", 64), ("opus", 24)])
def test_a_round_trip_is_aligned_and_lossy(speech, rate, codec, kbit_s):
    clip = speech.resampled(rate)
    back = round_trip(clip, codec, kbit_s)
    assert (back.rate, len(back.samples)) == (rate, len(clip.samples))
    lag = correlate(back.samples, clip.samples).argmax() - (len(clip.samples) - 1)
    assert abs(lag) <= (codec == "opus") * rate / 8000  # Opus does not keep the phase exactly.
    error = np.square(back.samples - clip.samples).sum() / np.square(clip.samples).sum()
    assert 1e-4 < error < 0.1


@pytest.mark.parametrize("kbit_s", [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160])
def test_mp3_frames_declare_the_bit_rate_asked_for(speech, kbit_s):
    mpeg_2_layer_3 = [None, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160]
    coded = encode(speech, "mp3", kbit_s)
    assert coded[0] == 0xFF
    assert mpeg_2_layer_3[coded[2] >> 4] == kbit_s


def test_an_opus_file_is_as_large_as_its_bit_rate_says(speech):
    assert len(encode(speech, "opus", 48)) * 8 / speech.duration_s == pytest.approx(48e3, rel=0.2)


@pytest.mark.parametrize(("codec", "kbit_s"), [("mp3", 33), ("opus", 2), ("aac", 32)])
def test_what_a_codec_lacks_is_refused(toy_clip, codec, kbit_s):
    with pytest.raises(InputError):
        round_trip(toy_clip, codec, kbit_s)
