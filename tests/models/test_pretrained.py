"""Models as people ship them, whole and broken, against what transformers and peft compute."""

import copy
import json
import os
import shutil

import peft
import pytest
import torch
import toy
import transformers
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from small_models import edit_json, save_wav2vec2, save_whisper

from mishear import InputError, check, load_model
from mishear.models.base import NumericalFailure, SearchOptions
from mishear.models.sample_speech import sample_speech
from mishear.models.traits import weights_sha256

CLIP = sample_speech(16_000)[:16_000]
KINDS = {"whisper": save_whisper, "wav2vec2": save_wav2vec2}


@pytest.fixture(scope="module", params=KINDS)
def whole(request, tmp_path_factory):
    return KINDS[request.param](tmp_path_factory.mktemp(request.param))


@pytest.fixture
def folder(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "model")


def refusal(source, **options):
    with pytest.raises(InputError) as refused:
        load_model(source, **options)
    assert "\n" not in str(refused.value)
    return str(refused.value)


def stock(folder):
    name = json.loads((folder / "config.json").read_text())["architectures"][0]
    network = getattr(transformers, name).from_pretrained(folder)
    return network, transformers.AutoProcessor.from_pretrained(folder)


def edit_weights(path, change):
    weights = load_file(path)
    change(weights)
    save_file({key: value.clone() for key, value in weights.items()}, path.with_suffix(".new"))
    path.with_suffix(".new").replace(path)


def first_log_probs(network, processor):
    inputs = processor.feature_extractor(CLIP.numpy(), sampling_rate=16_000, return_tensors="pt")
    if "input_features" in inputs:
        settings = network.generation_config
        prompt = [[settings.decoder_start_token_id, settings.no_timestamps_token_id]]
        inputs["decoder_input_ids"] = torch.tensor(prompt)
    logits = network.eval()(**inputs).logits[0]
    return logits[-1 if "input_features" in inputs else 0].log_softmax(-1).detach()


def assert_reads_as(model, network, processor):
    expected = first_log_probs(network, processor)
    torch.testing.assert_close(model.log_probs(CLIP)[0], expected, atol=2e-3, rtol=1e-3)


def lora(targets=("q_proj", "v_proj", "proj_out"), **options):
    torch.manual_seed(1)
    return peft.LoraConfig(r=2, target_modules=list(targets), init_lora_weights=False, **options)


def test_a_trainers_checkpoint_names_its_missing_tokenizer(folder):
    for path in [*folder.glob("*token*"), *folder.glob("vocab.json")]:
        path.unlink()
    assert "no tokenizer files" in refusal(folder)
    assert "processor.save_pretrained" in refusal(folder)


def test_a_missing_extractor_or_weights_file_is_named(folder):
    (folder / "model.safetensors").write_bytes(b"cut short")
    assert "cannot load the model" in refusal(folder)
    (folder / "model.safetensors").unlink()
    assert "has no weights" in refusal(folder)
    for path in folder.glob("*processor_config.json"):
        path.unlink()
    assert "no feature extractor files" in refusal(folder)


def test_only_weights_for_training_may_be_absent(folder):
    weights = folder / "model.safetensors"
    edit_weights(weights, lambda each: each.pop("wav2vec2.masked_spec_embed", None))
    digest = weights_sha256(load_model(folder))
    torch.rand(1)
    assert weights_sha256(load_model(folder)) == digest
    key = next(key for key in load_file(weights) if key.endswith("layers.0.final_layer_norm.bias"))
    edit_weights(weights, lambda each: each.update({key: torch.zeros(3)}))
    assert f"{key} has the shape [3]" in refusal(folder)
    edit_weights(weights, lambda each: each.pop(key))
    assert f"lacks 1 of its weights, such as {key}" in refusal(folder)


@pytest.mark.parametrize("how", ["pytorch_model.bin", "adapter_model.bin", "x.bin", "shard.bin"])
def test_no_pickle_is_read_without_trust(folder, whole, how, monkeypatch):
    weights = load_file(folder / "model.safetensors")
    torch.save(weights, folder / how)
    (folder / "model.safetensors").unlink()
    if how == "shard.bin":
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, how)}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    elif how != "pytorch_model.bin":
        edit_json(folder / "config.json", transformers_weights=how)
    with monkeypatch.context() as patch:
        patch.setattr(torch, "load", lambda *_, **__: pytest.fail("unpickled"))
        assert how in refusal(folder)
        assert "--trust-model" in refusal(folder)
    if how == "pytorch_model.bin":
        assert weights_sha256(load_model(folder, trust=True)) == weights_sha256(load_model(whole))


def test_a_cached_hub_model_with_pickles_names_its_commit(whole, tmp_path, monkeypatch):
    commit, repository = "c0ffee" * 6 + "c0de", tmp_path / "models--someone--tuned"
    snapshot = shutil.copytree(whole, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    torch.save(load_file(whole / "model.safetensors"), snapshot / "pytorch_model.bin")
    (snapshot / "model.safetensors").unlink()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    environment = dict(os.environ)
    assert "--trust-model" in refusal("someone/tuned")
    assert load_model("someone/tuned", trust=True).revision == commit
    assert os.environ == environment
    # What the hub has listed is not taken for absent because it was never fetched.
    listed = {"adapter_config.json": {"size": 2, "blob_id": "b" * 40}}
    listing = snapshot.parents[1] / "trees" / f"{commit}.json"
    listing.parent.mkdir()
    listing.write_text(json.dumps({"format_version": 1, "files": listed}))
    assert "not in the local cache" in refusal("someone/tuned", trust=True)


@pytest.mark.parametrize("goal", ["silence", "untargeted"])
def test_nan_is_a_failure_and_no_verdict(folder, goal):
    def spoil(weights):
        next(v for k, v in weights.items() if k.endswith("encoder.layer_norm.bias"))[0] = torch.nan

    edit_weights(folder / "model.safetensors", spoil)
    with pytest.raises(NumericalFailure, match="numerical failure"):
        check(load_model(folder), (CLIP, 16_000), original=(CLIP, 16_000), goal=goal)


@pytest.mark.parametrize("beside", [False, True])
def test_an_adapter_is_applied(folder, tmp_path, beside):
    network, processor = stock(folder)
    plain = first_log_probs(network, processor)
    tuned, place = peft.get_peft_model(network, lora()), folder if beside else tmp_path / "lora"
    tuned.save_pretrained(place, save_embedding_layers=False)
    assert not torch.allclose(first_log_probs(tuned, processor), plain, atol=0.05)
    assert_reads_as(load_model(place), tuned, processor)
    edit_weights(place / "adapter_model.safetensors", lambda each: each.popitem())
    assert "lacks weights such as" in refusal(place)
    torch.save({}, (place / "adapter_model.safetensors").rename(place / "adapter_model.bin"))
    assert "adapter_model.bin, a pickle" in refusal(place)


def test_an_adapter_brings_the_head_that_its_base_lacks(tmp_path):
    base = save_wav2vec2(tmp_path, "Wav2Vec2ForPreTraining", vocab_size=32)
    assert "no trained CTC head" in refusal(base)
    network = transformers.Wav2Vec2ForCTC.from_pretrained(base, vocab_size=len(toy.VOCABULARY))
    tuned = peft.get_peft_model(network, lora(modules_to_save=["lm_head"]))
    tuned.save_pretrained(tmp_path / "lora", save_embedding_layers=False)
    processor = transformers.Wav2Vec2Processor.from_pretrained(base)
    assert_reads_as(load_model(tmp_path / "lora"), tuned, processor)
    edit_json(tmp_path / "lora/adapter_config.json", base_model_name_or_path="/moved/away")
    assert "base '/moved/away' is not found" in refusal(tmp_path / "lora")


@pytest.mark.parametrize("adapted", ["not", "by peft", "by transformers"])
def test_a_model_in_memory_is_left_as_it_came(whole, adapted):
    network, processor = stock(whole)
    if adapted == "by peft":
        network = peft.get_peft_model(network, lora())
    elif adapted == "by transformers":
        network.add_adapter(lora())
    network.to(torch.bfloat16).train()
    before = copy.deepcopy(network)
    model = load_model(network, processor=processor)
    digest, clip = weights_sha256(model), CLIP.clone().requires_grad_()
    view = model.search_views(SearchOptions("bfloat16", steered=True))[0]
    view([clip], [model.encode_target("go", len(clip))]).losses.backward()
    assert weights_sha256(model) == digest == weights_sha256(load_model((network, processor)))
    assert all(part.training for part in network.modules())
    for now, then in zip(network.parameters(), before.parameters(), strict=True):
        assert (now.dtype, now.requires_grad, now.grad) == (then.dtype, then.requires_grad, None)
        assert torch.equal(now, then)
    assert_reads_as(model, before.float(), processor)
    assert "needs its processor" in refusal(network)


def test_the_same_model_has_one_hash_from_a_folder_and_from_memory(whole, folder):
    network, processor = stock(whole)
    digest = weights_sha256(load_model(folder))
    assert weights_sha256(load_model(network, processor=processor)) == digest
    edit_json(folder / "config.json", activation_function="relu", hidden_act="relu")
    assert weights_sha256(load_model(folder)) != digest


def test_mms_takes_the_adapter_and_letters_of_its_language(tmp_path):
    save_wav2vec2(tmp_path, adapter_attn_dim=4, do_stable_layer_norm=True)
    letters = {"eng": toy.VOCABULARY, "deu": [*toy.VOCABULARY, "ö"]}
    nested = {code: {t: i for i, t in enumerate(tokens)} for code, tokens in letters.items()}
    (tmp_path / "vocab.json").write_text(json.dumps(nested))
    edit_json(tmp_path / "tokenizer_config.json", target_lang="eng")
    network, processor = stock(tmp_path)
    german = {key: torch.randn_like(each) for key, each in network._get_adapters().items()}
    german |= {"lm_head.weight": torch.randn(30, 16), "lm_head.bias": torch.zeros(30)}
    save_file(german, tmp_path / "adapter.deu.safetensors")
    network.load_adapter("deu")
    model = load_model(tmp_path, language="deu")
    assert_reads_as(model, network, processor)
    assert (model.language, list(model.encode_target("ö", 16_000))) == ("deu", [29])
    assert load_model(tmp_path).language == "eng"
    assert "ISO 639-3 codes, such as deu" in refusal(tmp_path, language="de")
