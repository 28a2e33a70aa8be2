"""The deployed decoder, against transformers' `generate` called as its users call it."""

import shutil

import pytest
import torch
import toy
import transformers
from small_models import GERMAN, MULTILINGUAL, TRANSCRIBE, edit_json, save_whisper

from mishear import InputError, load_model
from mishear.models.base import SearchOptions
from mishear.models.decoding.settings import parse_decode, with_decoding
from mishear.models.sample_speech import sample_speech
from mishear.models.traits import decoding, weights_sha256
from mishear.text import normalise

CLIP = sample_speech(16_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = save_whisper(tmp_path_factory.mktemp("whisper"), init_std=0.5)  # Easily swayed.
    edit_json(folder / "generation_config.json", **MULTILINGUAL, max_length=8)
    return folder


@pytest.fixture(scope="module")
def greedy(folder):
    return load_model(folder)


@pytest.fixture
def configured(folder, tmp_path):
    def load(**settings):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
        edit_json(tmp_path / "generation_config.json", **settings)
        return load_model(tmp_path)

    return load


@pytest.fixture(scope="module")
def generate(folder):
    network = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    features = processor(CLIP.numpy(), sampling_rate=16_000, return_tensors="pt").input_features

    def run(language="en", prompt=None, **options):
        if prompt:
            options["prompt_ids"] = processor.get_prompt_ids(prompt, return_tensors="pt")
        output = network.generate(features, language=language, **options)
        if options.get("output_scores"):
            return output
        return normalise(processor.decode(output[0], skip_special_tokens=True))

    return run


@pytest.mark.parametrize(
    "settings",
    [{"num_beams": 4}, {"prompt": "Doors"}, {"no_repeat_ngram_size": 1}, {"task": "translate"}],
)
def test_settings_are_used_and_recorded(greedy, generate, settings):
    model = with_decoding(greedy, settings)
    assert model.transcribe(CLIP) == generate(**settings) != generate() == greedy.transcribe(CLIP)
    assert decoding(model) == {"num_beams": 1} | settings
    assert decoding(with_decoding(greedy, decoding(model))) == decoding(model)
    assert weights_sha256(model) == weights_sha256(greedy)


def test_the_models_own_beams_are_used_recorded_and_charged(configured, greedy, generate):
    model = configured(num_beams=4, return_dict_in_generate=True, num_return_sequences=2)
    assert (model.transcribe(CLIP), decoding(model)) == (generate(num_beams=4), {"num_beams": 4})
    assert model.transcribe_passes > greedy.transcribe_passes == pytest.approx(1 / 3)
    last = model.search_views(SearchOptions())[-1]
    assert last([CLIP], [model.encode_target("go", 99)]).transcripts == [model.transcribe(CLIP)]
    assert with_decoding(model, {"num_beams": 1}).transcribe(CLIP) == generate()


def test_teacher_forcing_follows_the_prompt(greedy, generate):
    model = with_decoding(greedy, {"prompt": "Doors"})
    target = model.encode_target("go", len(CLIP))
    output = generate(
        prompt="Doors",
        prefix_allowed_tokens_fn=lambda _, ids: [target.tokens[len(ids) - 11]],
        output_scores=True,
        output_logits=True,
        return_dict_in_generate=True,
    )
    logits = torch.cat(output.logits)
    logits[:, greedy.stock.generation_config.suppress_tokens] = -torch.inf
    expected = torch.nn.functional.cross_entropy(
        logits, torch.tensor(target.tokens), reduction="sum"
    )
    loss = model.search_views(SearchOptions("float32"))[-1]([CLIP], [target]).losses
    assert loss.item() == pytest.approx(expected.item(), rel=1e-3)


@pytest.mark.parametrize("beams", [1, 2])
def test_the_thresholds_for_silence_work(configured, generate, beams):
    model = configured(no_speech_threshold=0.0, logprob_threshold=0.0, num_beams=beams)
    assert model.transcribe(CLIP) == ""
    lenient = with_decoding(model, {"logprob_threshold": -50})
    assert lenient.transcribe(CLIP) == generate(num_beams=beams)
    without = with_decoding(model, {"no_speech_threshold": None})
    assert with_decoding(model, decoding(without)).transcribe(CLIP) == generate(num_beams=beams)


def test_a_target_beyond_max_length_is_refused(greedy):
    with pytest.raises(InputError, match=r"writes at most 7: .* max_length"):
        greedy.encode_target("open the door", 16_000)
    assert with_decoding(greedy, {"max_new_tokens": 99}).encode_target("open the door", 16_000)


def test_a_tuned_models_language_is_in_forced_decoder_ids(configured, generate):
    model = configured(forced_decoder_ids=[[1, GERMAN], [2, TRANSCRIBE]])
    assert (model.language, model.transcribe(CLIP)) == ("de", generate("de"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"beams": 5}, "no setting 'beams': choose from num_beams"),
        ({"num_beams": 0}, "whole number from 1 to 64"),
        ({"num_beams": "five"}, "whole number"),
        ({"num_beams": True}, "whole number"),
        ({"length_penalty": float("nan")}, "a number"),
        ({"prompt": "word " * 9}, "shorten it"),
        ({"prompt": "<|en|>"}, "cannot take the prompt"),
        ({"task": "sing"}, "no task 'sing'"),
        ({"no_speech_threshold": 0.6}, "only with a logprob_threshold"),
    ],
)
def test_bad_settings_are_named(greedy, settings, cause):
    with pytest.raises(InputError, match=cause):
        with_decoding(greedy, settings)


def test_only_decoders_that_have_a_setting_take_it(greedy, toy_model):
    together = load_model([toy_model, greedy], decode={"num_beams": 2})
    assert decoding(together) == {"members": [{}, {"num_beams": 2}]}
    assert decoding(load_model([toy_model, greedy], decode=decoding(together))) == decoding(
        together
    )
    assert load_model(toy_model, decode={"num_beams": 1}) is toy_model
    with pytest.raises(InputError, match="toy has no setting 'num_beams': it has none"):
        load_model(toy.model(), decode={"num_beams": 2})


def test_flags_become_settings():
    given = ["Num-Beams=5", "prompt=1=2", "return_timestamps=True", "logprob_threshold=none"]
    expected = {"num_beams": 5, "prompt": "1=2", "return_timestamps": True}
    assert parse_decode(given) == expected | {"logprob_threshold": None}
    for bad in (["5"], ["=5"], ["task=a", "task=b"]):
        with pytest.raises(InputError, match="--decode"):
            parse_decode(bad)


def test_zero_padding_gives_faster_whispers_features_to_verdict_and_search(greedy):
    from faster_whisper.audio import pad_or_trim
    from faster_whisper.feature_extractor import FeatureExtractor

    model, clip = with_decoding(greedy, {"zero_padding": True}), CLIP[:20_050]
    theirs = torch.from_numpy(pad_or_trim(FeatureExtractor()(clip.numpy())[:, :-1], 600))
    torch.testing.assert_close(model._features(clip)[0], theirs, atol=1e-3, rtol=0)
    target = model.own_target(clip)
    log_probs = model.log_probs(clip)[: len(target.tokens)]
    log_probs[:, greedy.stock.generation_config.suppress_tokens] = -torch.inf
    wanted = torch.tensor(target.tokens)
    expected = torch.nn.functional.cross_entropy(log_probs, wanted, reduction="sum")
    loss = model.search_views(SearchOptions("float32"))[-1]([clip], [target]).losses
    assert loss.item() == pytest.approx(expected.item(), rel=1e-2)
