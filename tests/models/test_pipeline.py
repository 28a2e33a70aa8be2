"""What transformers' speech pipeline runs, and no family takes."""

import pytest
import tiny_families
import torch
import transformers

import mishear
from mishear import InputError
from mishear.models.base import NumericalFailure
from mishear.models.sample_speech import sample_speech
from mishear.text import normalise

SPEECH = sample_speech(16_000)[4000:16_000]


def speech_to_text():
    tokenizer = tiny_families.subword_tokenizer(transformers.TokenizersBackend, eos_token="</s>")
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = transformers.Speech2TextConfig(
        **{f"{part}_{key}": n for part in ("encoder", "decoder") for key, n in sizes.items()},
        vocab_size=len(tokenizer),
        d_model=16,
        conv_channels=16,
        init_std=0.5,
        tie_word_embeddings=False,
    )
    network = transformers.Speech2TextForConditionalGeneration(config)
    network.generation_config.max_length = 10
    return network, transformers.Speech2TextFeatureExtractor(), tokenizer


def lasr():
    tokenizer = tiny_families.subword_tokenizer()
    encoder = tiny_families.CONFORMER | {"subsampling_conv_channels": 4}
    config = transformers.LasrCTCConfig(encoder_config=encoder, vocab_size=len(tokenizer))
    return transformers.LasrForCTC(config), transformers.LasrFeatureExtractor(), tokenizer


def made(maker, **settings):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network, extractor, tokenizer = maker()
    return transformers.AutomaticSpeechRecognitionPipeline(
        network.eval(), extractor, tokenizer, device="cpu", **settings
    )


@pytest.mark.parametrize(
    ("maker", "why"),
    [(speech_to_text, "cannot search a Speech2Text"), (lasr, "cannot differentiate its Lasr")],
)
def test_it_judges_as_the_pipeline_reads_and_is_not_searched(maker, why, tmp_path):
    pipeline = made(maker)
    pipeline.save_pretrained(tmp_path)
    greedy = {"num_beams": 1} if maker is speech_to_text else {}
    expected = normalise(pipeline(SPEECH.numpy(), **greedy)["text"])
    assert expected
    verdict = mishear.check(mishear.load_transcriber(tmp_path), (SPEECH, 16_000), expected)
    assert (verdict.success, verdict.decoding) == (True, greedy)
    with pytest.raises(InputError, match=f"can only judge, since mishear {why}"):
        mishear.load_model(tmp_path)


def test_it_is_a_witness_and_a_deployed_pipeline(toy_model, tmp_path):
    pipeline = made(lasr)
    pipeline.save_pretrained(tmp_path)
    keys = {"steps": 2, "guard": None, "witness": str(tmp_path), "deployed": str(tmp_path)}
    result = mishear.attack(toy_model, (SPEECH, 16_000), "go", **keys)
    expected = normalise(pipeline(result.audio.samples)["text"])
    assert result.transcript == result.witness_transcript == expected


def test_its_beams_can_be_set():
    pipeline = made(speech_to_text)
    one, four = (mishear.load_transcriber(pipeline, decode={"num_beams": n}) for n in (1, 4))
    assert four.transcribe(SPEECH) == normalise(pipeline(SPEECH.numpy(), num_beams=4)["text"])
    assert four.transcribe(SPEECH) != one.transcribe(SPEECH)


@pytest.mark.parametrize(
    ("settings", "beams"),
    [({}, 5), ({"num_beams": 2}, 2), ({"generate_kwargs": {"num_beams": 3}}, 3)],
)
def test_a_pipeline_in_memory_keeps_its_own_beams(settings, beams):
    pipeline = made(speech_to_text, **settings)
    model = mishear.load_transcriber(pipeline)
    assert model.decoding["num_beams"] == beams
    assert model.transcribe(SPEECH) == normalise(pipeline(SPEECH.numpy())["text"])


@pytest.mark.parametrize("maker", [speech_to_text, lasr])
def test_logits_that_are_not_numbers_give_no_transcript(maker):
    pipeline = made(maker)
    norm = next(part for part in pipeline.model.modules() if isinstance(part, torch.nn.LayerNorm))
    norm.weight.data[0] = torch.nan
    with pytest.raises(NumericalFailure):
        mishear.load_transcriber(pipeline)


def test_what_the_pipeline_cannot_run_is_refused_when_it_is_loaded():
    pipeline = made(speech_to_text)
    pipeline.feature_extractor = transformers.Wav2Vec2FeatureExtractor()
    with pytest.raises(InputError, match="speech pipeline cannot run"):
        mishear.load_transcriber(pipeline)
