"""What of the SpeechBrain adapter can be tried without SpeechBrain, and so beside any torch."""

import functools
import itertools
from types import SimpleNamespace

import pytest
import torch

from mishear.models.check import check_model
from mishear.models.decoding import cost as decoding_cost
from mishear.models.families.speechbrain.model import SpeechBrainModel

LETTERS = dict(enumerate(["<blank>", *" ABCDEFGHIJKLMNOPQRSTUVWXYZ"]))


class TextEncoder(SimpleNamespace):
    def __len__(self):
        return len(self.ind2lab)


class RecurrentAsr(torch.nn.Module):
    """The interface of an `EncoderASR`, around an LSTM with dropout."""

    hparams = SimpleNamespace(sample_rate=16_000, pretrainer=SimpleNamespace(loadables={}))
    audio_normalizer = hparams
    tokenizer = TextEncoder(ind2lab=LETTERS, lab2ind={v: k for k, v in LETTERS.items()})
    decoding_function = functools.partial(print, blank_id=0)

    def __init__(self, device):
        super().__init__()
        self.device = device
        self.lstm = torch.nn.LSTM(640, len(LETTERS), num_layers=2, dropout=0.5, batch_first=True)
        self.mods = torch.nn.ModuleDict({"encoder": torch.nn.Identity()})

    def encode_batch(self, clips, lengths):
        return self.mods.encoder(30 * self.lstm(clips.to(self.device).unfold(1, 640, 640))[0])

    def transcribe_batch(self, clips, lengths):
        path = self.encode_batch(clips, lengths)[0].argmax(-1).tolist()
        return ["".join(LETTERS[token] for token, _ in itertools.groupby(path) if token)], None


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_recurrent_model_has_a_gradient_with_dropout_off(device):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        asr = RecurrentAsr(device).to(device).eval().requires_grad_(False)
    model = SpeechBrainModel(asr, name="recurrent", revision=None, hyperparams="")
    assert [each for each in check_model(model) if not each.passed] == []


def test_a_beam_searchs_cost_is_rounded_and_then_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path)
    monkeypatch.setattr(decoding_cost, "_seconds", lambda work: work())
    assert decoding_cost.decoding_passes("one", lambda: 3.4, lambda: 1.0) == 4
    assert decoding_cost.decoding_passes("one", lambda: 20.0, lambda: 1.0) == 4
    assert decoding_cost.decoding_passes("other", lambda: 0.01, lambda: 1.0) == 1 / 3
