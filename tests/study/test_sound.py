import io

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scripted_run import hum

from mishear.inputs.audio import Audio
from mishear.study.sound import common_gain, speech_wav, tones_wav


def level_db(samples):
    return 10 * np.log10(np.mean(np.square(samples)) + 1e-20)


@given(st.lists(st.integers(-32768, 32767), min_size=1, max_size=20), st.floats(0, 1))
def test_the_gain_loses_nothing_and_clips_no_version(levels, scale):
    loud = Audio(np.float32(levels) / 32768, 16_000)
    original = Audio(loud.samples * np.float32(scale), 16_000).rounded()
    gain = common_gain(original, [original, loud])
    served, _ = soundfile.read(io.BytesIO(speech_wav(loud, gain, 125)), dtype="int32")
    assert gain >= 1
    assert list(served[2000 : 2000 + len(levels)] / 256 / gain) == levels


@pytest.mark.parametrize("scale", [0.05, 4])
def test_clips_are_brought_to_one_level(scale):
    clip = Audio(hum(0).samples * np.float32(scale), 16_000).rounded()
    assert level_db(clip.samples * common_gain(clip, [clip]) / 256) == pytest.approx(-26, abs=0.2)


def test_the_headphone_check_misleads_only_on_loudspeakers():
    stereo, rate = soundfile.read(io.BytesIO(tones_wav(["plain", "opposed", "quiet"], 150)))
    tones = [stereo[round((0.4 + 1.4 * at) * rate) :][: rate // 2] for at in range(3)]
    assert [level_db(tone) for tone in tones] == pytest.approx([-26, -26, -32], abs=0.1)
    assert np.argmin([level_db(tone.sum(axis=1)) for tone in tones]) == 1
