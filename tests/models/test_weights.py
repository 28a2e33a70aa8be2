import copy
import subprocess
import sys
import types
from pathlib import Path

import pytest
import small_models
import torch
import toy

from mishear import CtcModel
from mishear.defences.wrap import defend
from mishear.models import weights
from mishear.models.ensemble import Ensemble
from mishear.models.traits import weights_sha256


class Own:
    """Keeps a count, a cache and a copy for searching, as an adapter may."""

    rate = toy.RATE

    def __init__(self, network, floor=0.1):
        self.cache, self.rounded, self.calls = {}, None, 0
        self.network, self.floor = network, floor

    def use(self):
        self.calls += 1
        self.cache["view"] = (self.network, torch.rand(3))
        self.rounded = copy.deepcopy(self.network).bfloat16()


def ctc(network):
    return CtcModel(network, toy.VOCABULARY)


KINDS = {
    "module": ctc,
    "closure": lambda network: ctc(lambda audio: network(audio)),
    "own": Own,
    "inside a library's object": lambda network: Own(types.SimpleNamespace(model=network)),
    "ensemble": lambda network: Ensemble([toy.model(), ctc(network)]),
    "defended": lambda network: defend(ctc(network), ["mp3"]),
}
CHANGES = {
    "in place": lambda weight: weight.detach()[3, 5].add_(1e-3),
    "through data": lambda weight: weight.data[3, 5].add_(1e-3),
    "through numpy": lambda weight: weight.detach().numpy().__imul__(-1),
    "rows swapped": lambda weight: weight.data.copy_(weight.data.flip(0)),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_follows_the_weights(kind, change):
    network = toy.Tones()
    model = kind(network)
    before = weights_sha256(model)
    assert before == weights_sha256(kind(toy.Tones()))
    change(network.bank)
    assert before != weights_sha256(model) == weights_sha256(kind(copy.deepcopy(network)))


def test_use_does_not_count_but_settings_and_another_network_do():
    model = Own(toy.Tones())
    before = weights_sha256(model)
    model.use()
    assert weights_sha256(model) == before != weights_sha256(Own(toy.Tones(), floor=0.2))
    model.network = torch.nn.Linear(2, 2)
    assert weights_sha256(model) != before


def test_the_vocabulary_counts():
    assert weights_sha256(toy.model()) != weights_sha256(
        CtcModel(toy.Tones(), toy.VOCABULARY[::-1])
    )


def test_unchanged_weights_are_hashed_once(monkeypatch):
    model = ctc(torch.nn.Linear(4, 4))
    before = weights_sha256(model)
    monkeypatch.setattr(weights, "content_digest", None)
    assert weights_sha256(model) == before


def test_is_the_same_in_another_process():
    code = "import toy, mishear.models.traits as t; print(t.weights_sha256(toy.model()))"
    folder = Path(toy.__file__).parent
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True)
    assert printed.strip() == weights_sha256(toy.model())


def test_an_onnx_session_counts_by_its_file(tmp_path):
    from onnx import parser, save
    from onnxruntime import InferenceSession

    def digest(weight):
        graph = f"net (float[1] x) => (float[1] y) <float[1] w = {{{weight}}}> {{ y = Mul(x, w) }}"
        text = f'<ir_version: 8, opset_import: ["" : 17]> {graph}'
        save(parser.parse_model(text), tmp_path / "net.onnx")
        return weights_sha256(Own(InferenceSession(tmp_path / "net.onnx")))

    assert digest(1.0) == digest(1.0) != digest(2.0)


def test_settings_count_whatever_holds_them():
    def model(floor):
        return Own(toy.Tones(), types.SimpleNamespace(floor=floor))

    assert weights_sha256(model(1)) == weights_sha256(model(1)) != weights_sha256(model(2))


def test_weights_that_a_network_does_not_register_are_followed():
    network = toy.Tones()
    network.taps, network.extra = torch.ones(3), [torch.nn.Linear(2, 2)]
    model = ctc(network)
    seen = {weights_sha256(model)}
    for weight in (network.taps, network.extra[0].weight.data):
        weight.add_(1)
        seen.add(weights_sha256(model))
    assert len(seen) == 3


def test_a_model_around_a_stock_or_a_traced_network_has_a_steady_hash(tmp_path):
    import transformers

    folder = small_models.save_wav2vec2(tmp_path)

    def around():
        network = transformers.AutoModelForCTC.from_pretrained(folder)
        processor = transformers.AutoProcessor.from_pretrained(folder)
        return Own(network, (processor, torch.jit.trace(toy.Tones().eval(), torch.ones(1, 999))))

    assert weights_sha256(around()) == weights_sha256(around())
