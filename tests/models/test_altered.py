"""What an owner adds to a network is searched too. The judge is transformers' own pass."""

import functools

import pytest
import torch
import transformers
from small_models import save_wav2vec2, save_whisper, stock_whisper_loss

from mishear import load_model
from mishear.models.base import SearchOptions
from mishear.models.check import check_model
from mishear.models.networks.altered import is_altered
from mishear.models.sample_speech import sample_speech

CLIP = sample_speech(16_000)


def hook(network, part):
    part.register_forward_hook(lambda _, __, output: output.flip(-1))


def pre_hook(network, part):
    part.register_forward_pre_hook(lambda _, given: (given[0].flip(-1), *given[1:]))


def method(network, part):
    stock = type(part).forward
    flipped = functools.wraps(stock)(lambda *args, **more: stock(*args, **more).flip(-1))
    part.forward = functools.partial(flipped, part)


def subclass(network, part):
    class Flipped(type(part)):
        def forward(self, *args, **more):
            return super().forward(*args, **more).flip(-1)

    part.__class__ = Flipped


def on_logits(network, part):
    def cool(_, __, output):
        output.logits = output.logits / 3
        return output

    network.register_forward_hook(cool)


CHANGES = pytest.mark.parametrize("change", [hook, pre_hook, method, subclass, on_logits])


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {save: save(tmp_path_factory.mktemp("model")) for save in (save_whisper, save_wav2vec2)}


@pytest.fixture
def whisper(folders):
    kinds = transformers.WhisperForConditionalGeneration, transformers.WhisperProcessor
    return [kind.from_pretrained(folders[save_whisper]) for kind in kinds]


@pytest.fixture
def wav2vec2(folders):
    kinds = transformers.Wav2Vec2ForCTC, transformers.Wav2Vec2Processor
    return [kind.from_pretrained(folders[save_wav2vec2]) for kind in kinds]


def views(model):
    return model.search_views(SearchOptions("float32"))


@CHANGES
def test_whisper_is_searched_as_altered(whisper, change):
    network, processor = whisper
    change(network, network.model.encoder.layers[0])
    model = load_model(network, processor=processor)
    target = model.encode_target("go on", len(CLIP))
    loss = stock_whisper_loss(network, processor, CLIP, target.tokens)
    (view,) = views(model)
    assert view([CLIP], [target]).losses.item() == pytest.approx(loss.item(), rel=1e-3)


def test_an_altered_whisper_has_a_gradient_and_a_loss_for_each_word(whisper):
    network, processor = whisper
    hook(network, network.model.encoder.layers[0])
    model = load_model(network, processor=processor)
    assert {each.name for each in check_model(model) if each.passed} >= {"gradient", "padding"}
    reading = views(model)[0].by_word()([CLIP], [model.encode_target("go on", len(CLIP))])
    assert reading.losses.shape == (1, 2)
    assert model.transcribe(CLIP).startswith(reading.transcripts[0])


@CHANGES
def test_wav2vec2_is_searched_as_altered(wav2vec2, change):
    network, processor = wav2vec2
    change(network, network.wav2vec2.encoder.pos_conv_embed)
    model = load_model(network, processor=processor)
    inputs = processor(CLIP.numpy(), sampling_rate=16_000, return_tensors="pt")
    (logits,) = views(model)[0].logits([CLIP])
    torch.testing.assert_close(logits, network(**inputs).logits[0], atol=1e-3, rtol=1e-3)


def test_the_hooks_of_transformers_itself_alter_nothing(whisper, wav2vec2):
    network, processor = whisper
    features = processor(CLIP.numpy(), sampling_rate=16_000, return_tensors="pt").input_features
    network.model.encoder(features, output_hidden_states=True)
    assert any(part._forward_hooks for part in network.modules())
    assert not is_altered(network)
    assert not is_altered(load_model(wav2vec2).stock)
