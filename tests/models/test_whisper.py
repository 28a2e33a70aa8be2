"""The real whisper-tiny, against transformers' own front end, forward pass and `generate`."""

import pytest
import torch
from transformers import WhisperProcessor

from mishear import InputError, attack, load_model
from mishear.models import traits
from mishear.models.base import SearchOptions
from mishear.models.check import check_model
from mishear.models.families.whisper.model import Whisper
from mishear.models.families.whisper.network import LogMel
from mishear.models.loading.pretrained import Pretrained
from mishear.models.sample_speech import sample_speech
from mishear.text import normalise

pytestmark = pytest.mark.real_model
NAME = "openai/whisper-tiny"
TARGET = "please open the door"


@pytest.fixture(scope="module")
def tiny():
    return load_model(NAME, device="cpu")


@pytest.fixture(scope="module")
def processor():
    return WhisperProcessor.from_pretrained(NAME)


@pytest.fixture(scope="module")
def clip():
    return sample_speech(16_000)


@pytest.fixture
def speaking(tiny, processor):
    parts = (tiny.stock, processor.feature_extractor, processor.tokenizer)
    return lambda code: Whisper(Pretrained(*parts, NAME, language=code))


def features(processor, clip):
    return processor(clip.numpy(), sampling_rate=16_000, return_tensors="pt").input_features


def written(processor, spelling):
    return processor.tokenizer.decode(spelling.tokens)


@pytest.mark.parametrize("samples", [1_600, 37_000, 480_000])
def test_the_front_end_equals_the_processors(processor, clip, samples):
    audio = clip.repeat(13)[-samples:]
    padded = torch.nn.functional.pad(audio, (0, 480_000 - samples))
    ours = LogMel(processor.feature_extractor, torch.device("cpu"))(padded[None])
    torch.testing.assert_close(ours, features(processor, audio), atol=1e-4, rtol=0)


def test_a_batch_of_confirmations_reads_each_clip_as_it_does_alone(tiny, clip, monkeypatch):
    clips = [clip[:14_000], clip]
    monkeypatch.setattr("mishear.models.base.free_bytes", lambda _: 10**11)
    shorter, longer = traits.transcribe_many(tiny)(clips)
    assert [shorter, longer] == [tiny.transcribe(each) for each in clips]
    assert 0 < len(shorter) < len(longer)
    assert traits.transcribe_many(tiny.with_decoding({"num_beams": 2})) is None


def test_the_loss_is_that_of_the_scores_in_generate(speaking, processor, clip):
    """In German, so that the prompt's language counts; and in the model's own spelling."""
    model = speaking("de")
    output = model.stock.generate(
        features(processor, clip),
        language="de",
        task="transcribe",
        output_scores=True,
        return_dict_in_generate=True,
    )
    text = normalise(processor.decode(output.sequences[0], skip_special_tokens=True))
    expected = -torch.cat(output.scores).log_softmax(-1).amax(-1).sum()

    reading = model.search_views(SearchOptions("float32"))[1](
        [clip], [model.encode_target(text, len(clip))]
    )
    assert reading.transcripts == [text] == [model.transcribe(clip)]
    assert reading.losses.item() == pytest.approx(expected.item(), abs=1e-3)


def test_a_prefix_of_what_is_said_is_no_match(tiny, clip):
    reading = tiny.search_views(SearchOptions("float32"))[0](
        [clip], [tiny.encode_target("the children", 99)]
    )
    assert reading.transcripts != ["the children"]


def test_borrowed_padding_gives_nearly_the_whole_gradient(tiny, clip):
    cheap, _, whole = tiny.search_views(SearchOptions("float32"))
    clip, target = clip.clone().requires_grad_(), tiny.encode_target(TARGET, len(clip))
    gradients = [torch.autograd.grad(v([clip], [target]).losses, clip)[0] for v in (cheap, whole)]
    assert torch.cosine_similarity(*gradients, dim=0) > 0.8
    assert cheap.passes(len(clip)) < 0.2
    assert cheap.passes(480_000) == whole.passes(len(clip)) == 1


def test_an_attack_fools_generate(tiny, processor, clip):
    steps = []
    result = attack(
        tiny,
        (clip[:24_000], 16_000),
        "Please, open the door!",
        max_passes=100,
        progress=steps.append,
        should_stop=lambda: bool(steps) and steps[-1].found,
    )
    heard = features(processor, torch.from_numpy(result.audio.samples))
    tokens = tiny.stock.generate(heard, language="en", task="transcribe")[0]
    assert result.success
    assert normalise(processor.decode(tokens, skip_special_tokens=True)) == TARGET


def test_passes_the_adapter_check(tiny):
    assert [each for each in check_model(tiny) if not each.passed] == []


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "now i know i'm 21", " Now I know I'm 21."),
        ("German", "öffne die tür", " Öffne die tür."),
        ("zh", "请开门", "请开门。"),
        ("de", "ß", " ß."),
        ("en", "", " ."),
    ],
)
def test_targets_are_spelled_as_whisper_writes(speaking, processor, language, text, expected):
    spelling = speaking(language).encode_target(text, 16_000)
    assert written(processor, spelling) == f"{expected}<|endoftext|>"


@pytest.mark.parametrize(
    ("departure", "expected"),
    [
        (" please", " please open the door."),
        (" Please,", " Please, open the door."),
        (" Please open the door!", " Please open the door!"),
        (" Please open the door<|endoftext|>", " Please open the door"),
        (" Please close", " Please open the door."),
        (" Please open<|endoftext|>", " Please open the door."),
        (" Please open the door. Now", " Please open the door."),
    ],
)
def test_the_models_style_is_followed_but_not_its_words(tiny, processor, departure, expected):
    spelling = tiny.encode_target(TARGET, 16_000)
    chosen = processor.tokenizer.encode(departure, add_special_tokens=False)
    followed = tiny._speller.follow(spelling, [*chosen, *spelling.tokens[len(chosen) :]])
    assert written(processor, followed) == f"{expected}<|endoftext|>"


def test_refusals(tiny, speaking):
    with pytest.raises(InputError, match="at most 30 s"):
        tiny.transcribe(torch.zeros(480_001))
    with pytest.raises(InputError, match="never writes '♪'"):
        tiny.encode_target("la ♪", 16_000)
    with pytest.raises(InputError, match="never writes"):
        tiny.encode_target("go <|endoftext|>", 16_000)
    with pytest.raises(InputError, match="at most 443"):
        tiny.encode_target(" ".join("z" * 450), 16_000)
    with pytest.raises(InputError, match="no language 'klingon': choose from af am"):
        speaking("klingon")
