import tracemalloc

import numpy as np
import pytest
import soundfile
import toy
from hypothesis import given
from hypothesis import strategies as st

import mishear
from mishear.verdicts.windows import transcribe_recording, windows

RATE = 1_000


class Bursts:
    """Writes a word for each burst of sound, so one that a cut divides counts twice."""

    rate = RATE

    def transcribe(self, clip):
        loud = np.r_[False, clip.numpy() > 0.1]
        return " ".join(["word"] * int((loud[1:] > loud[:-1]).sum()))


@given(st.lists(st.integers(0, 500), max_size=12), st.integers(40, 300))
def test_windows_hold_every_sample_once(sizes, most):
    blocks = [np.random.default_rng(size).random(size, np.float32) for size in sizes]
    pieces = list(windows(blocks, most, pause=10))
    assert np.array_equal(np.concatenate(pieces), np.concatenate([[], *blocks]))
    assert all(len(piece) <= most for piece in pieces)
    assert len(pieces) == 1 or all(len(piece) >= 5 for piece in pieces)


def test_an_hour_is_cut_between_words_in_bounded_memory(tmp_path):
    word = np.r_[np.full(1_400, 0.3), np.zeros(300)]
    soundfile.write(tmp_path / "hour.wav", np.tile(word, 2_118), RATE)
    tracemalloc.start()
    transcript = transcribe_recording(Bursts(), tmp_path / "hour.wav")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert transcript.split() == ["word"] * 2_118
    assert peak < 3_600 * RATE * 4 / 4  # A quarter of the hour as float32.


@pytest.mark.parametrize("stored", [False, True])
def test_a_models_own_limit_sets_the_window(tmp_path, stored):
    model = mishear.CtcModel(toy.Tones(), toy.VOCABULARY, max_samples=3 * toy.RATE)
    sentence = np.r_[toy.speak().samples, np.zeros(toy.RATE, np.float32)]
    audio = (np.tile(sentence, 4), toy.RATE)
    if stored:
        soundfile.write(tmp_path / "long.flac", *audio)
    transcript = transcribe_recording(model, tmp_path / "long.flac" if stored else audio)
    assert transcript.replace(" ", "") == "thecat" * 4
