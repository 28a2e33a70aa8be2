"""Each test plants a fault that real adapters have, and expects the check to name it."""

import dataclasses
import json
import sys
from pathlib import Path

import pytest
import torch
import toy
from torch.nn.utils.rnn import pad_sequence

from mishear import CtcModel, load_model
from mishear.models.base import SearchOptions
from mishear.models.check import check_model
from mishear.models.families.ctc.model import Alphabet, CtcView
from mishear.models.sample_speech import sample_speech

TONES = toy.Tones().eval()
ROOT = Path(__file__).parents[2]


def failures(model, audio):
    return {each.name: each.detail for each in check_model(model, audio) if not each.passed}


def adapter(logits):
    return CtcModel(logits, toy.VOCABULARY)


def with_view(change):
    model = toy.model()
    view = change(model.search_views(SearchOptions("float32"))[0])
    model.search_views = lambda options: [view]
    return model


def deaf():
    return adapter(lambda audio: TONES(audio.detach()))


def test_a_sound_adapter_passes(toy_model, toy_clip):
    assert failures(toy_model, toy_clip) == {}


def test_a_cut_gradient(toy_clip):
    assert "no gradient reaches" in failures(deaf(), toy_clip)["gradient"]


def test_a_path_without_a_gradient(toy_clip):
    model = adapter(lambda audio: TONES(0.5 * audio + 0.5 * audio.detach()))
    assert failures(model, toy_clip).keys() == {"gradient"}


def test_dropout_left_on(toy_clip):
    training = toy.Tones()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        assert "repeatability" in failures(adapter(training.forward), toy_clip)


def test_padding_that_reaches_the_model(toy_clip):
    def padded(clips):
        return TONES(pad_sequence(list(clips), batch_first=True)).unbind()

    model = with_view(lambda view: CtcView(padded, view.alphabet, 0))
    assert failures(model, toy_clip).keys() == {"padding"}


def test_a_loss_with_another_blank(toy_clip):
    def misread(view):
        return dataclasses.replace(view, alphabet=Alphabet(("_", *view.alphabet.tokens[1:]), 28))

    assert "decoder" in failures(with_view(misread), toy_clip)


def test_a_root_at_zero(toy_clip):
    model = adapter(lambda audio: TONES(audio + 1e-3 * audio.square().sqrt()))
    assert "silence" in failures(model, toy_clip)


def test_a_crash_is_a_finding(toy_clip):
    assert "RuntimeError" in failures(adapter(lambda audio: audio @ audio), toy_clip)["runs"]


def test_the_command_survives_an_adapter_that_leaves_torch(cli, monkeypatch):
    model = adapter(lambda audio: TONES(torch.from_numpy(audio.numpy())))
    monkeypatch.setattr(toy, "through_numpy", model, raising=False)
    outcome = cli("models", "check", "toy:through_numpy", "--json")
    assert (outcome.status, json.loads(outcome.out)["damped_gradient"]) == (1, False)


def test_the_command(cli, monkeypatch):
    sound = cli("models", "check", "toy:model", "--json")
    report = json.loads(sound.out)
    assert (sound.status, report["passed"], len(report["checks"])) == (0, True, 5)
    assert report["damped_gradient"] is False
    monkeypatch.setattr(toy, "deaf", deaf, raising=False)
    faulty = cli("models", "check", "toy:deaf")
    assert faulty.status == 1
    assert faulty.out.startswith("FAIL  gradient")
    assert "may look more robust" in faulty.out.splitlines()[-1]


@pytest.fixture
def short_speech():
    return sample_speech(16_000)[:18_000], 16_000


def test_wav2vec2_passes(wav2vec2, short_speech):
    assert failures(wav2vec2, short_speech) == {}


def test_the_example_adapter_reads_like_the_built_in_one(wav2vec2, short_speech, monkeypatch):
    monkeypatch.chdir(ROOT)
    clip, _ = short_speech
    model = load_model("examples.own_model:load")
    del sys.modules["examples"], sys.modules["examples.own_model"]
    assert model.transcribe(clip) == wav2vec2.transcribe(clip) != ""
    torch.testing.assert_close(model.log_probs(clip), wav2vec2.log_probs(clip), atol=0.01, rtol=0)
