import base64
import dataclasses
import re

import pytest

import mishear


@pytest.fixture(scope="module")
def result(toy_model, toy_clip):
    return mishear.attack(toy_model, toy_clip, "go", steps=3)


def embedded(page):
    return [base64.b64decode(each) for each in re.findall(r';base64,([^"]*)"', page)]


def test_a_notebook_shows_the_verdict_both_clips_and_the_plot(result, toy_clip):
    page = dataclasses.replace(result, transcript="<script>")._repr_html_()
    original, example, plot = embedded(page)
    assert (original, example) == (toy_clip.wav_bytes(), result.audio.wav_bytes())
    assert plot.startswith(b"\x89PNG")
    assert "&lt;script&gt;" in page and "<script" not in page and "verdict" in page


def test_a_loaded_result_plays_its_example_or_its_span(result, tmp_path):
    result.save(tmp_path / "a.wav")
    loaded = mishear.load_result(tmp_path / "a.wav")
    assert embedded(loaded._repr_html_()) == [result.audio.wav_bytes()]
    (span,) = embedded(dataclasses.replace(loaded, span_s=[0.25, 0.5])._repr_html_())
    assert span == mishear.Audio(result.audio.samples[4000:8000], 16000).wav_bytes()


def test_the_repr_is_short_whatever_was_read(result):
    shown = repr(dataclasses.replace(result, transcript="word " * 500))
    assert shown.startswith("Result(success=") and "target='go'" in shown and len(shown) < 240
