import copy
import functools

import pytest
import tiny_families
import torch
import transformers

import mishear
from mishear import InputError
from mishear.models import traits
from mishear.models.base import NumericalFailure, SearchOptions
from mishear.models.check import check_model
from mishear.models.decoding.settings import with_decoding
from mishear.models.families.ctc.front_ends import FRONT_ENDS
from mishear.models.families.table import adapt
from mishear.models.loading.pretrained import Pretrained
from mishear.models.networks import front_ends
from mishear.models.networks.search_copy import search_copy
from mishear.models.sample_speech import sample_speech
from mishear.text import normalise

pytestmark = pytest.mark.filterwarnings("ignore:.*default `max_length`")
each_family = pytest.mark.parametrize("family", tiny_families.FAMILIES)
parts = functools.cache(tiny_families.parts)
SPEECH = sample_speech(16_000)[4000:16_000]


@functools.cache
def model_of(family):
    return adapt(Pretrained(*parts(family), family))


def stock_reading(family, clip, **settings):
    network, extractor, tokenizer = parts(family)
    inputs = extractor(clip.numpy(), sampling_rate=16_000, return_tensors="pt")
    if family in ("wav2vec2-bert", "granite-ctc"):
        tokens = network(**inputs).logits.argmax(-1)
    else:
        tokens = network.generate(**inputs, **settings)
        tokens = getattr(tokens, "sequences", tokens)
    grouping = {"group_tokens": False} if family[-3:] in ("tdt", "nnt") else {}
    return normalise(tokenizer.decode(tokens[0], skip_special_tokens=True, **grouping))


def loss_and_gradient(model, options):
    clip = SPEECH.clone().requires_grad_()
    target = model.encode_target("open the door", len(clip))
    (loss,) = model.search_views(options)[0]([clip], [target]).losses
    return loss.item(), torch.autograd.grad(loss, clip)[0]


@each_family
def test_the_verdict_and_the_search_read_what_the_stock_decoder_does(family):
    model = model_of(family)
    view = model.search_views(SearchOptions("float32"))[0]
    view = view.by_word() if family == "moonshine" else view  # The other is teacher-forced.
    for clip in (SPEECH, SPEECH[:10_300], SPEECH[:10_460].flip(0)):
        expected = stock_reading(family, clip)
        assert expected
        assert model.transcribe(clip) == expected
        assert view([clip], [model.encode_target("open", len(clip))]).transcripts == [expected]


@each_family
def test_clips_of_unequal_length_share_a_batch_and_nothing_else(family):
    model, clips = model_of(family), [SPEECH, SPEECH[:7700], SPEECH[:5150], SPEECH[:4900]]
    view, target = model.search_views(SearchOptions("float32"))[0], model.encode_target("a", 4900)
    alone = torch.cat([view([clip], [target]).losses for clip in clips])
    torch.testing.assert_close(view(clips, [target] * 4).losses, alone, rtol=1e-3, atol=0)


@pytest.mark.parametrize("family", [name for name in tiny_families.FAMILIES if name != "moonshine"])
def test_a_batch_of_confirmations_reads_what_the_stock_decoder_does(family, monkeypatch):
    model, clips = model_of(family), [SPEECH, SPEECH[:7700], SPEECH[:10_460].flip(0)]
    assert traits.transcribe_many(model) is None
    monkeypatch.setattr("mishear.models.base.free_bytes", lambda _: 10**11)
    assert traits.transcribe_many(model)(clips) == [stock_reading(family, clip) for clip in clips]


@each_family
def test_the_adapter_check_passes(family):
    findings = check_model(model_of(family), (SPEECH, 16_000))
    # A random network does not split its gibberish as its tokenizer would, which "decoder" needs.
    assert [each for each in findings if not each.passed and each.name != "decoder"] == []


@each_family
def test_damping_and_bfloat16_change_what_they_should(family):
    model = model_of(family)
    loss, gradient = loss_and_gradient(model, SearchOptions("float32"))
    steered_loss, steered = loss_and_gradient(model, SearchOptions("float32", steered=True))
    assert steered_loss == loss
    assert 0.05 < torch.cosine_similarity(gradient, steered, 0) < 0.99
    rough_loss, rough = loss_and_gradient(model, SearchOptions("bfloat16"))
    assert rough_loss == pytest.approx(loss, rel=0.03)
    assert rough_loss != loss
    assert torch.cosine_similarity(gradient, rough, 0) > 0.95


@each_family
def test_a_saved_model_is_loaded_with_its_traits(family, tmp_path):
    for part in parts(family):
        part.save_pretrained(tmp_path)
    model = mishear.load_model(tmp_path)
    assert model.transcribe(SPEECH) == model_of(family).transcribe(SPEECH)
    assert traits.family(model) == family.partition("-")[0]
    assert traits.has_damped_gradient(model)


@each_family
def test_the_callers_network_is_left_as_it_came(family):
    network, extractor, tokenizer = tiny_families.parts(family)
    before = copy.deepcopy(network.train().state_dict())
    model = adapt(Pretrained(network, extractor, tokenizer, family))
    digest = traits.weights_sha256(model)
    assert model.transcribe(SPEECH) == model_of(family).transcribe(SPEECH)
    options = SearchOptions("bfloat16", steered=True)
    assert loss_and_gradient(model, options)[0] == loss_and_gradient(model_of(family), options)[0]
    assert all(part.training and not part._forward_hooks for part in network.modules())
    assert all(weight.requires_grad and weight.grad is None for weight in network.parameters())
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert traits.weights_sha256(model) == digest


@each_family
def test_logits_that_are_not_numbers_give_no_transcript(family):
    network, extractor, tokenizer = tiny_families.parts(family)
    norm = next(part for part in network.modules() if isinstance(part, torch.nn.LayerNorm))
    norm.weight.data[0] = torch.nan
    with pytest.raises(NumericalFailure):
        adapt(Pretrained(network, extractor, tokenizer, family)).transcribe(SPEECH)


@each_family
def test_silence_is_a_target_with_a_gradient(family):
    model, clip = model_of(family), SPEECH.clone().requires_grad_()
    view = model.search_views(SearchOptions("float32"))[0]
    (loss,) = view([clip], [model.encode_target("", len(clip))]).losses
    assert 0 < loss < torch.inf
    assert 0 < torch.autograd.grad(loss, clip)[0].norm() < torch.inf


@each_family
def test_targets_that_cannot_be_written_are_refused(family):
    with pytest.raises(InputError, match="cannot write '1', '9'"):
        model_of(family).encode_target("call 911", 16_000)
    with pytest.raises(InputError, match="at most"):
        model_of(family).encode_target("xyz " * 30 + "xyz", 16_000)


@pytest.mark.parametrize(
    ("family", "target", "steps"),
    [
        ("parakeet-ctc", "a", 16),
        ("parakeet-tdt", "a", 16),
        ("granite-ctc", "openx", 16),  # A random network can write little.
        ("moonshine", "a", 40),
    ],
)
def test_an_attack_makes_the_stock_decoder_write_its_target(family, target, steps):
    clip, keys = SPEECH[:5000], {"variant": "baseline", "steps": steps, "witness": None}
    result = mishear.attack(model_of(family), (clip, 16_000), target, **keys)
    assert result.success
    assert stock_reading(family, torch.from_numpy(result.audio.samples)) == target
    assert stock_reading(family, clip) != target


def test_an_encoder_decoders_loss_is_its_own_with_the_end_token(monkeypatch):
    monkeypatch.setattr("mishear.models.decoding.forced._MOST_ROUNDS", 1)
    network, _, tokenizer = parts("moonshine")
    model = model_of("moonshine")
    target = model.encode_target("please open the door", len(SPEECH))
    assert tokenizer.decode(target).lower().replace(".", "") == "please open the door</s>"
    network.config.pad_token_id = tokenizer.pad_token_id
    mean = network(SPEECH[None], labels=torch.tensor([target])).loss
    (loss,) = model.search_views(SearchOptions("float32"))[0]([SPEECH], [target]).losses
    assert loss.item() == pytest.approx(mean.item() * len(target), rel=1e-4)


def test_an_encoder_decoders_beams_are_used_recorded_and_charged():
    greedy = model_of("moonshine")
    beams = with_decoding(greedy, {"num_beams": 4})
    assert beams.transcribe(SPEECH) == stock_reading("moonshine", SPEECH, num_beams=4)
    assert beams.transcribe(SPEECH) != greedy.transcribe(SPEECH)
    assert (greedy.decoding, beams.decoding) == ({"num_beams": 1}, {"num_beams": 4})
    assert beams.transcribe_passes == 4 * greedy.transcribe_passes
    view = beams.search_views(SearchOptions("float32"))[-1]
    assert view([SPEECH], [(5, 6, 2)]).transcripts == [beams.transcribe(SPEECH)]


@pytest.mark.parametrize(
    "extractor",
    [
        transformers.ParakeetFeatureExtractor(feature_size=128),
        transformers.ParakeetFeatureExtractor(preemphasis=None),
        transformers.SeamlessM4TFeatureExtractor(),
        transformers.Wav2Vec2FeatureExtractor(),
    ],
    ids=["128 bands", "no emphasis", "Kaldi", "waveform"],
)
@pytest.mark.parametrize("samples", [7999, 8160])
def test_a_front_end_is_its_extractor_with_a_gradient_in_silence(extractor, samples):
    clip = torch.cat([torch.zeros(2000), SPEECH])[:samples].requires_grad_()
    ours = front_ends.checked_front_end(extractor, "mine", FRONT_ENDS)(clip[None])
    stock = front_ends.stock_inputs(extractor, clip, clip.device)
    torch.testing.assert_close(ours, stock, atol=2e-3, rtol=0, check_dtype=False)
    features = ours[extractor.model_input_names[0]]
    assert torch.autograd.grad(features.sin().sum(), clip)[0].isfinite().all()


def test_bfloat16_products_are_the_same_without_onednn(monkeypatch):
    layers = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Conv1d(3, 4, 1))
    rows = torch.linspace(-1, 1, 30).view(2, 3, 5).requires_grad_()

    def with_gradient(module):
        output = module(rows)
        return output, *torch.autograd.grad(output.square().sum(), rows)

    for available in (torch.backends.mkldnn.is_available(), False):
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda its=available: its)
        found = with_gradient(search_copy(layers, torch.bfloat16))
        torch.testing.assert_close(found, with_gradient(layers), atol=0.03, rtol=0.03)


def test_a_front_end_that_is_not_the_models_is_refused():
    with pytest.raises(InputError, match="WhisperFeatureExtractor, which mishear cannot"):
        front_ends.checked_front_end(transformers.WhisperFeatureExtractor(), "mine", FRONT_ENDS)
    changed = transformers.ParakeetFeatureExtractor()
    plain = changed._torch_extract_fbank_features
    changed._torch_extract_fbank_features = lambda *given: plain(*given).clamp(min=-9)
    with pytest.raises(InputError, match="input_features mishear does not reproduce"):
        front_ends.checked_front_end(changed, "mine", FRONT_ENDS)
