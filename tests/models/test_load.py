import json
import sys

import httpx2
import pytest
import torch
import toy
from huggingface_hub import errors
from transformers import BertConfig

from mishear import InputError, load_model
from mishear.models.loading import hub

SPEECHBRAIN_KEYS = "tokenizer: !apply:os.mkdir [{marker}]\nmodules: 1\npretrainer: 1\n"


def refusal(source, **options):
    with pytest.raises(InputError) as refused:
        load_model(source, **options)
    assert "\n" not in str(refused.value)
    return str(refused.value)


def http_error(kind, status):
    request = httpx2.Request("HEAD", "http://hub.invalid")
    return kind("refused", response=httpx2.Response(status, request=request))


def not_cached(cause):
    error = errors.LocalEntryNotFoundError("not in the cache")
    error.__cause__ = cause
    return error


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield (tmp_path / "own_adapter.py").write_text
    sys.modules.pop("own_adapter", None)


def test_a_recogniser_is_returned_as_it_is(toy_model):
    assert load_model(toy_model) is toy_model
    assert load_model([toy_model]) is toy_model


@pytest.mark.parametrize("attribute", ["load", "MODEL", "Models.load"])
def test_a_factory_is_found_in_the_current_folder(own_module, toy_clip, attribute):
    own_module("from toy import model as load\nMODEL = load()\nclass Models:\n    load = load\n")
    path = list(sys.path)
    model = load_model(f"own_adapter:{attribute}")
    assert model.transcribe(torch.from_numpy(toy_clip.samples)) == toy.SENTENCE
    assert sys.path == path


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("", "no attribute 'load'"),
        ("import absent_package", "there is no module 'absent_package'"),
        ("def load(:", "SyntaxError"),
        ("def load():\n    raise OSError('no weights')", "OSError: no weights"),
        ("from toy import Tones as load", "no recogniser: Tones lacks name"),
    ],
)
def test_a_broken_factory_gets_one_line(own_module, code, cause):
    own_module(code)
    assert cause in refusal("own_adapter:load")


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (http_error(errors.RepositoryNotFoundError, 401), "check the spelling"),
        (not_cached(http_error(errors.HfHubHTTPError, 403)), "check the spelling"),
        (not_cached(http_error(errors.HfHubHTTPError, 404)), "found no model"),
        (http_error(errors.RemoteEntryNotFoundError, 404), "found no model"),
        (http_error(errors.GatedRepoError, 403), "accept its terms"),
        (http_error(errors.RevisionNotFoundError, 404), "check --revision"),
        (not_cached(httpx2.ConnectError("no route")), "connect to the network"),
        (not_cached(errors.OfflineModeIsEnabled("offline")), "connect to the network"),
    ],
)
def test_what_the_hub_answers_becomes_advice(monkeypatch, error, advice):
    def download(*_, **__):
        raise error

    monkeypatch.setattr(hub, "hf_hub_download", download)
    assert advice in refusal("someone/something")


def test_paths_that_hold_no_model(tmp_path):
    (tmp_path / "weights.pt").touch()
    assert "found no model" in refusal(tmp_path)
    assert "is a file" in refusal(tmp_path / "weights.pt")
    assert "there is no model folder" in refusal(tmp_path / "absent")
    assert "empty" in refusal(" ")
    (tmp_path / "config.json").write_text("{")
    assert "as JSON" in refusal(tmp_path)


def test_a_model_that_is_no_recogniser(tmp_path):
    BertConfig(architectures=["BertForMaskedLM"]).save_pretrained(tmp_path)
    assert "(BertForMaskedLM) is not a speech recogniser" in refusal(tmp_path)


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta"])
def test_a_device_that_cannot_be_used(device):
    assert f"cannot use the device '{device}'" in refusal("toy:model", device=device)


def test_one_revision_cannot_serve_two_models():
    assert "--revision" in refusal(["toy:model", "toy:model"], revision="v1")


def test_hyperparameters_are_not_run_without_trust(tmp_path):
    marker = tmp_path / "ran"
    (tmp_path / "hyperparams.yaml").write_text(SPEECHBRAIN_KEYS.format(marker=marker))
    # Published ones have a configuration that names their front end.
    config = {"speechbrain_interface": "EncoderASR", "architectures": ["Wav2Vec2ForCTC"]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert "add --trust-model" in refusal(tmp_path)
    assert not marker.exists()


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "hyperparams.yaml").write_text(SPEECHBRAIN_KEYS)
    monkeypatch.setitem(sys.modules, "speechbrain", None)
    assert 'pip install ".[speechbrain]"' in refusal(tmp_path, trust=True)


def test_another_kind_of_speechbrain_model(tmp_path):
    (tmp_path / "hyperparams.yaml").write_text("classifier: 1\nmodules: 1\npretrainer: 1\n")
    assert "no SpeechBrain recogniser" in refusal(tmp_path, trust=True)
