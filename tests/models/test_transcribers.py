"""Models that only judge: a converted whisper-tiny, and any object with a rate and `transcribe`."""

import json
import shutil
import sys
from types import SimpleNamespace

import pytest
import torch

from mishear import InputError, check, load_model
from mishear.models.loading.load import load_transcriber
from mishear.models.sample_speech import sample_speech
from mishear.models.traits import weights_sha256

CLIP = sample_speech(16_000)
SENTENCE = "the children walked on along the quiet river"
LAZY = """
import torch

class Lazy:
    rate, network = 16_000, None

    def transcribe(self, clip):
        if self.network is None:
            self.network = torch.load("weights.pt")
        return "Hello, world!"
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    from ctranslate2.converters import TransformersConverter

    folder = tmp_path_factory.mktemp("converted")
    files = ["tokenizer.json", "preprocessor_config.json"]
    converter = TransformersConverter("openai/whisper-tiny", copy_files=files)
    converter.convert(str(folder), quantization="int8", force=True)
    return folder


@pytest.mark.real_model
def test_a_converted_whisper_judges_and_is_not_searched(folder, tmp_path):
    model = load_transcriber(folder, device="cpu", decode={"num_beams": 2, "prompt": "A walk."})
    verdict = check(model, (CLIP, 16_000), SENTENCE)
    assert verdict.success
    assert verdict.decoding == {"num_beams": 2, "prompt": "A walk.", "compute_type": "int8_float32"}
    floats = load_transcriber(folder, device="cpu", decode={"compute_type": "float32"})
    assert (floats.transcribe(CLIP), floats.decoding["compute_type"]) == (SENTENCE, "float32")
    assert weights_sha256(floats) == verdict.weights_sha256
    with pytest.raises(InputError, match="can only judge"):
        load_model(folder, device="cpu")
    with pytest.raises(InputError, match="cannot run"):
        model.with_decoding({"compute_type": "int3"})
    shutil.copytree(folder, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer.json"))
    with pytest.raises(InputError, match=r"no tokenizer\.json"):
        load_transcriber(tmp_path / "bare")


@pytest.mark.real_model
def test_a_converted_whisper_takes_a_gpu_only_if_asked(folder, monkeypatch):
    def lacking_a_library(*_, **__):
        raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    model = load_transcriber(folder)
    assert (model.device.type, model.transcribe(CLIP)) == ("cpu", SENTENCE)
    model.device, model._model = torch.device("cuda"), SimpleNamespace(transcribe=lacking_a_library)
    with pytest.raises(InputError, match=r"libcublas.*try --device cpu"):
        model.transcribe(CLIP)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    for name in ("config.json", "tokenizer.json", "model.bin"):
        (tmp_path / name).write_text(json.dumps({}))
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    with pytest.raises(InputError, match=r'pip install "\.\[ctranslate2\]"'):
        load_transcriber(tmp_path)


def test_a_factory_may_give_a_judge_that_loads_its_weights_late(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lazy_judge.py").write_text(LAZY)
    verdicts = []
    for weights in (torch.zeros(3), torch.zeros(3), torch.ones(3)):
        torch.save(weights, "weights.pt")
        verdicts.append(check(load_transcriber("lazy_judge:Lazy"), (CLIP, 16_000), "hello world"))
    assert verdicts[0].success
    assert verdicts[0].weights_sha256 == verdicts[1].weights_sha256 != verdicts[2].weights_sha256
    with pytest.raises(InputError, match="Lazy can only judge"):
        load_model("lazy_judge:Lazy")
    del sys.modules["lazy_judge"]
