"""Audio language models, Canary and Cohere's model, against transformers' own use of them."""

import functools
import json
import shutil
import sys

import peft
import pytest
import tiny_prompted
import torch
from safetensors.torch import load_file, save_file

import mishear
from mishear import InputError
from mishear.models import traits
from mishear.models.base import NumericalFailure, SearchOptions
from mishear.models.check import check_model
from mishear.models.companions import companions_for
from mishear.models.decoding.settings import with_decoding
from mishear.models.sample_speech import sample_speech
from mishear.models.words import anchored, by_word
from mishear.text import normalise

each_family = pytest.mark.parametrize("family", tiny_prompted.REQUESTS)
parts = functools.cache(tiny_prompted.parts)
EXACT = SearchOptions("float32")
SPEECH = sample_speech(16_000)[4000:16_000]
CLIPS = [SPEECH, sample_speech(16_000)[:20_100], SPEECH[:5000].flip(0)]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @functools.cache
    def folder(family):
        path = tmp_path_factory.mktemp(family)
        for part in parts(family):
            part.save_pretrained(path)
        return path

    return folder


@pytest.fixture(scope="module")
def load(saved):
    return functools.cache(lambda family: mishear.load_model(saved(family)))


@pytest.fixture
def model(load, family):
    return load(family)


def request(family, clip):
    return tiny_prompted.REQUESTS[family](parts(family)[1], clip.detach().numpy())


def stock_tokens(family, clip, network=None, **settings):
    """The prompt, and what follows it."""
    network = network or parts(family)[0]
    output = network.generate(
        **request(family, clip),
        do_sample=False,
        return_dict_in_generate=True,
        output_scores=True,
        **settings,
    )
    tokens, steps = output.sequences[0].tolist(), len(output.scores)
    return tokens[:-steps], tokens[-steps:]


def stock_reading(family, clip, network=None, **settings):
    _, written = stock_tokens(family, clip, network, **settings)
    return normalise(parts(family)[1].tokenizer.decode(written, skip_special_tokens=True))


def stock_loss(network, inputs, prompt, target):
    tokens = torch.tensor([[*prompt, *target[:-1]]])
    fed = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    fed = {"decoder_input_ids": tokens} if network.config.is_encoder_decoder else fed
    logits = network(**{**inputs, **fed}).logits[0, -len(target) :]
    return -logits.log_softmax(-1)[range(len(target)), target].sum()


@functools.cache
def taught(family):
    """A network that reads two clips, as a random one never ends its sentence."""
    network, processor = tiny_prompted.parts(family)
    tokenizer, lessons = processor.tokenizer, []
    hiss = SPEECH.std() / 3 * torch.randn(len(SPEECH), generator=torch.Generator().manual_seed(0))
    for clip, text in ((SPEECH, "all good."), (SPEECH + hiss, "open.")):
        target = [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id]
        lessons.append((request(family, clip), stock_tokens(family, clip)[0], target))
    adam = torch.optim.Adam(network.parameters(), 0.003)
    for _ in range(200):
        adam.zero_grad()
        loss = sum(stock_loss(network, *lesson) for lesson in lessons)
        if loss < 0.69:  # Both sentences are likelier than not.
            break
        loss.backward()
        adam.step()
    assert loss < 0.69
    return network, mishear.load_model(network, processor=processor)


def words_of(model, inputs):
    return model.stock_parts[2].decode(inputs.get("input_ids", inputs.get("decoder_input_ids"))[0])


@each_family
def test_the_verdict_and_the_search_read_what_stock_generate_does(family, model):
    expected = [stock_reading(family, clip) for clip in CLIPS]
    assert len(set(expected)) > 1
    assert [model.transcribe(clip) for clip in CLIPS] == expected
    words = by_word(model.search_views(EXACT)[0])
    target = model.encode_target("open", len(SPEECH))
    aims = [anchored(words, target, clip) for clip in CLIPS]
    with torch.no_grad():
        assert words(CLIPS, aims).transcripts == expected
        assert words(CLIPS[::-1], aims).transcripts == expected[::-1]  # From wrong guesses.


@each_family
def test_the_front_end_is_the_processors(family, model):
    for clip in (*CLIPS, torch.cat([torch.zeros(2000), SPEECH])[:7999]):
        ours = model.front_end(clip[None])["input_features"]
        torch.testing.assert_close(ours, request(family, clip)["input_features"], atol=2e-3, rtol=0)


@each_family
def test_the_loss_and_gradient_are_those_of_the_stock_forward_pass(family, model, monkeypatch):
    monkeypatch.setattr("mishear.models.decoding.forced._MOST_ROUNDS", 1)
    model, network = with_decoding(model, {"repetition_penalty": 1}), parts(family)[0]
    clip = SPEECH.clone().requires_grad_()
    target = model.encode_target("the door", len(clip))
    (loss,) = model.search_views(EXACT)[0]([clip], [target]).losses

    inputs = dict(request(family, clip)) | model.front_end(clip[None])
    expected = stock_loss(network, inputs, stock_tokens(family, clip)[0], target)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    ours, stock = (torch.autograd.grad(each, clip)[0] for each in (loss, expected))
    assert (ours - stock).norm() < 1e-3 * stock.norm()


@each_family
def test_clips_of_unequal_length_share_a_batch_and_nothing_else(family, model):
    view = model.search_views(SearchOptions("float32", steered=True))[0]
    clips = [clip.clone().requires_grad_() for clip in CLIPS]
    targets = [model.encode_target(text, 16_000) for text in ("the door", "", "open")]
    together = view(clips, targets).losses
    alone = torch.cat([view([c], [t]).losses for c, t in zip(clips, targets, strict=True)])
    torch.testing.assert_close(together, alone, rtol=1e-3, atol=0)
    gradients = (torch.autograd.grad(each.sum(), clips) for each in (together, alone))
    for one, other in zip(*gradients, strict=True):
        assert (one - other).norm() < 0.01 * other.norm()


@each_family
def test_damping_and_bfloat16_change_what_they_should(family, model):
    def loss_and_gradient(options):
        clip = SPEECH.clone().requires_grad_()
        (loss,) = model.search_views(options)[0]([clip], [model.encode_target("a", 16_000)]).losses
        return loss.item(), torch.autograd.grad(loss, clip)[0]

    loss, gradient = loss_and_gradient(EXACT)
    steered_loss, steered = loss_and_gradient(SearchOptions("float32", steered=True))
    assert steered_loss == loss
    assert 0.05 < torch.cosine_similarity(gradient, steered, 0) < 0.999
    rough_loss, rough = loss_and_gradient(SearchOptions("bfloat16"))
    assert loss != rough_loss == pytest.approx(loss, rel=0.05)
    assert torch.cosine_similarity(gradient, rough, 0) > 0.9


@pytest.mark.parametrize("family", ["qwen3", "granite", "cohere"])
def test_the_adapter_check_passes(family):
    findings = check_model(taught(family)[1], (SPEECH, 16_000))
    assert [each for each in findings if not each.passed] == []


@each_family
@pytest.mark.parametrize("goal", ["targeted", "breaking"])
def test_stock_generate_confirms_an_attack(family, goal):
    network, model = taught(family)
    asked = {"target": "open"} if goal == "targeted" else {"method": "smallest", "goal": goal}
    result = mishear.attack(model, (SPEECH, 16_000), **asked, steps=24, guard=None, witness=None)
    assert result.success
    assert (
        stock_reading(family, torch.from_numpy(result.audio.samples), network) == result.transcript
    )
    assert stock_reading(family, SPEECH, network) == "all good" != result.transcript


@each_family
def test_a_model_in_memory_is_the_saved_one(family, model):
    network, processor = parts(family)
    held = mishear.load_model(network, processor=processor)
    assert held.transcribe(SPEECH) == model.transcribe(SPEECH)
    assert held.prompt(16_000) == model.prompt(16_000)
    assert traits.family(held) == family
    assert companions_for(held, "guard")


@pytest.mark.parametrize("family", ["qwen3", "qwen2", "glmasr", "granite", "voxtral"])
def test_a_prompt_is_used_and_recorded(family, model):
    asked = with_decoding(model, {"prompt": "all good books"})
    assert "all good books" in words_of(asked, asked.stock_inputs(SPEECH))
    assert "all good books" not in words_of(model, model.stock_inputs(SPEECH))
    assert asked.decoding["prompt"] == "all good books"
    assert "prompt" not in model.decoding
    reading = by_word(asked.search_views(EXACT)[0])([SPEECH], [asked.encode_target("open", 9000)])
    assert reading.transcripts == [asked.transcribe(SPEECH)]


@pytest.mark.parametrize(
    ("family", "named"),
    [("qwen3", "German"), ("qwen2", "<|de|>"), ("voxtral", "lang:de"), ("canary", "<|de|><|de|>")],
)
def test_the_prompt_names_the_language(family, named, saved):
    model = mishear.load_model(saved(family), language="German")
    assert named in words_of(model, model.stock_inputs(SPEECH))


@pytest.mark.parametrize("family", ["qwen3", "canary", "cohere"])
def test_a_language_that_the_model_lacks_is_refused_when_it_is_loaded(family, saved):
    with pytest.raises(InputError, match="sw"):
        mishear.load_model(saved(family), language="sw")


@pytest.mark.parametrize("family", ["canary", "cohere"])
def test_punctuation_is_a_setting(family, model):
    plain = with_decoding(model, {"punctuation": False})
    assert "<|nopnc|>" in words_of(plain, plain.stock_inputs(SPEECH))
    assert plain.prompt(1) != model.prompt(1)


@pytest.mark.parametrize("family", ["glmasr", "canary"])
def test_beams_decide_the_verdict_and_the_last_view(family, model):
    beams = with_decoding(model, {"num_beams": 4})
    assert beams.transcribe(SPEECH) == stock_reading(family, SPEECH, num_beams=4)
    assert beams.transcribe(SPEECH) != model.transcribe(SPEECH)
    reading = beams.search_views(EXACT)[-1]([SPEECH], [beams.encode_target("a", 16_000)])
    assert reading.transcripts == [beams.transcribe(SPEECH)]


def test_a_model_that_sets_no_length_is_not_cut_short_after_20_tokens():
    network, processor = tiny_prompted.parts("canary")
    network.generation_config.max_new_tokens = None
    model = mishear.load_model(network, processor=processor)
    assert len(model.encode_target("xyz " * 20 + "xyz", 16_000)) > 80


@pytest.mark.parametrize("family", ["qwen2", "glmasr", "cohere"])
def test_audio_beyond_the_window_is_refused_and_not_cut(family, model):
    with pytest.raises(InputError, match="hears at most"):
        model.transcribe(torch.zeros(model.max_samples + 1))


@each_family
def test_the_shortest_clip_is_read_and_searched(family, model):
    clip = SPEECH[:1600].clone().requires_grad_()
    reading = by_word(model.search_views(EXACT)[0])([clip], [model.encode_target("open", 1600)])
    assert reading.transcripts == [model.transcribe(clip.detach())]
    assert torch.autograd.grad(reading.losses.sum(), clip)[0].isfinite().all()


def test_logits_that_are_not_numbers_give_no_transcript():
    network, processor = tiny_prompted.parts("qwen3")
    network.model.audio_tower.ln_post.weight.data[0] = torch.nan
    with pytest.raises(NumericalFailure):
        mishear.load_model(network, processor=processor).transcribe(SPEECH)


def test_the_chat_template_is_part_of_the_models_hash(saved, load, tmp_path):
    shutil.copytree(saved("glmasr"), tmp_path, dirs_exist_ok=True)
    digest, template = traits.weights_sha256(load("glmasr")), tmp_path / "chat_template.jinja"
    assert traits.weights_sha256(mishear.load_model(tmp_path)) == digest
    template.write_text("be brief" + template.read_text())
    assert traits.weights_sha256(mishear.load_model(tmp_path)) != digest
    template.unlink()
    with pytest.raises(InputError, match="chat template"):
        mishear.load_model(tmp_path)


def test_a_processors_file_loads_no_other_model(saved, load, tmp_path):
    shutil.copytree(saved("glmasr"), tmp_path, dirs_exist_ok=True)
    path = tmp_path / "processor_config.json"
    other = {"audio_tokenizer_class": "DacModel", "audio_tokenizer_name_or_path": str(tmp_path)}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"audio_tokenizer": other}))
    assert mishear.load_model(tmp_path).transcribe(SPEECH) == load("glmasr").transcribe(SPEECH)


@pytest.mark.parametrize("prefix", ["model.language_model.", "language_model.model."])
def test_granites_own_adapter_is_applied_under_new_and_published_names(prefix, saved, tmp_path):
    shutil.copytree(saved("granite"), tmp_path, dirs_exist_ok=True)
    lora = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        tuned = peft.get_peft_model(tiny_prompted.parts("granite")[0], lora)
    tuned.save_pretrained(tmp_path, save_embedding_layers=False)
    path = tmp_path / "adapter_model.safetensors"
    renamed = {k.replace("model.language_model.", prefix): v for k, v in load_file(path).items()}
    save_file({key: each.clone() for key, each in renamed.items()}, path.with_name("new"))
    path.with_name("new").replace(path)
    expected = stock_reading("granite", SPEECH, tuned.get_base_model())
    assert mishear.load_model(tmp_path).transcribe(SPEECH) == expected
    assert expected != stock_reading("granite", SPEECH)


def test_granite_plus_is_a_granite():
    network, processor = tiny_prompted.parts("granite", "GraniteSpeechPlus")
    model = mishear.load_model(network, processor=processor)
    reading = by_word(model.search_views(EXACT)[0])([SPEECH], [model.encode_target("open", 9000)])
    assert reading.transcripts == [stock_reading("granite", SPEECH, network)]


def test_voxtrals_extra_is_named_before_its_weights_are_read(tmp_path, monkeypatch):
    config = {"architectures": ["VoxtralForConditionalGeneration"]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setitem(sys.modules, "mistral_common", None)
    with pytest.raises(InputError, match=r'pip install "\.\[voxtral\]"'):
        mishear.load_model(tmp_path)
