"""A span is searched and judged in the window that `transcribe` gives the model."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import toy

import mishear
from mishear.verdicts.recording import Recording
from mishear.verdicts.spans import Window, _words_around, check_span

ATTACK = ("attack", "clip.wav", "--target", "go on", "-o", "a.wav")
TOY = ("--model", "toy:model")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def spoken(*sentences):
    return mishear.Audio(np.concatenate([toy.speak(text).samples for text in sentences]), toy.RATE)


def short_sighted():
    return mishear.CtcModel(toy.Tones(), toy.VOCABULARY, max_samples=4 * toy.RATE)


@pytest.mark.parametrize("rate", [16000, 22050])
def test_the_target_stands_where_the_spans_words_were(cli, toy_model, rate):
    Path("clip.wav").write_bytes(spoken("see ", "the cat", " run").resampled(rate).wav_bytes())
    assert cli(*ATTACK, *TOY, "--span", 1, 2, "--steps", 60, "--min-snr", 12).status == 0
    result = mishear.load_result("a.wav")
    assert (result.target, result.original_transcript) == ("go on", "see the cat run")
    assert mishear.transcribe(toy_model, "a.wav") == result.transcript == "see go on run"

    speech = mishear.load_audio("clip.wav").resampled(16000).rounded().samples
    change, span = result.audio.samples - speech, slice(16000, 32000)
    assert np.abs(np.delete(change, span)).max() <= (rate != 16000) * 2**-15
    snr_db = 10 * np.log10(np.square(speech[span]).sum() / np.square(change[span]).sum())
    assert result.snr_db == pytest.approx(snr_db, abs=0.01) and snr_db >= 12

    files = [Recording.open(name, 16000) for name in ("a.wav", "clip.wav")]
    verdict = check_span(toy_model, files[0], (1, 2), "go on", original=files[1])
    assert verdict.to_dict().items() <= json.loads(Path("a.json").read_text()).items()
    assert check_span(toy_model, files[0], (1, 2), "go on").success
    assert not check_span(toy_model, files[0], (2, 3), "go on").success
    again = mishear.attack(toy_model, "clip.wav", recipe="a.json")
    assert again.audio.wav_bytes() == Path("a.wav").read_bytes()


def test_a_long_recording_is_attacked_in_its_window():
    model, sentences = short_sighted(), ["", "a dog", "", "", "see ", "the cat", "", "", "up"]
    Path("clip.wav").write_bytes(spoken(*sentences).wav_bytes())
    seen = []
    result = mishear.attack(
        model, "clip.wav", "go on", span_s=(5, 6), steps=60, progress=seen.append
    )
    assert min(abs(step.snr_db - result.snr_db) for step in seen) < 0.01
    result.save("a.wav")
    assert (result.success, result.transcript) == (True, "see go on")
    assert mishear.transcribe(model, "a.wav") == "a dog see go on up"
    with pytest.raises(mishear.InputError, match="reaches beyond"):
        mishear.attack(model, "clip.wav", "go on", span_s=(3, 6))


def test_a_file_over_full_scale_is_scaled_and_not_clipped(toy_model):
    loud = 5 * spoken("see ", "the cat", " run").samples
    soundfile.write("loud.wav", loud, toy.RATE, subtype="FLOAT")
    result = mishear.attack(toy_model, "loud.wav", "go", span_s=(1, 2), steps=1)
    assert result.audio.samples[:16000] == pytest.approx(loud[:16000] / abs(loud).max(), abs=1e-4)


def test_a_span_can_be_silenced_and_started_from_an_example(toy_model):
    clip, theirs = spoken("see ", "the cat", " run"), spoken("see ", "", " run")
    keys = {"goal": "silence", "method": "given", "span_s": (1, 2)}
    result = mishear.attack(toy_model, clip, init=theirs, **keys)
    assert (result.success, result.goal, result.transcript) == (True, "silence", "see run")
    assert not mishear.attack(toy_model, clip, init=spoken("see ", "go", " run"), **keys).success


@pytest.mark.parametrize(
    ("whole", "pieces", "around"),
    [
        ("to be or not", ("you", "to be", "or knot"), ("", "or not")),
        ("the cat saw the cat", ("the cat saw", "the cat", ""), ("the cat saw", "")),
        ("a red apple", ("a", "", "read apple"), ("a", "red apple")),
        ("今天天气很好", ("今天", "天器", "很好"), ("今 天", "很 好")),
    ],
)
def test_the_spans_words_are_found_though_its_pieces_are_misread(whole, pieces, around):
    assert _words_around(whole, *pieces) == around


def test_memory_follows_the_window_and_not_the_recording():
    minutes = 30
    soundfile.write("long.wav", np.tile(spoken("go", "").samples, 30 * minutes), toy.RATE)
    tracemalloc.start()
    window = Window.around(Recording.open("long.wav", toy.RATE), (900.2, 900.8), short_sighted())
    digest = window.with_clip(window.clip).sha256()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert digest == mishear.load_audio("long.wav", max_s=3600).sha256()
    assert peak < minutes * 60 * toy.RATE * 4 / 10  # A tenth of it as float32.
