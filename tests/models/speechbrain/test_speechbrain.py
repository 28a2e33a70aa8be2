import json
import shutil
from dataclasses import replace

import pytest
import torch
from huggingface_hub import constants

from mishear import InputError, attack, load_audio, load_model
from mishear.attacks.losses.word_errors import word_by_word
from mishear.models.base import NumericalFailure, SearchOptions
from mishear.models.check import check_model
from mishear.models.traits import has_damped_gradient, weights_sha256
from mishear.models.words import by_word
from mishear.text import normalise

pytestmark = pytest.mark.filterwarnings("ignore:dropout option adds dropout")
ONE = torch.ones(1)


def samples(path):
    return torch.from_numpy(load_audio(path).samples)


def reference(folder):
    from speechbrain.inference.ASR import EncoderDecoderASR

    return EncoderDecoderASR.from_hparams(source=str(folder), run_opts={"device": "cpu"})


def moved(folder, place, name):
    shutil.copytree(folder, place)
    text = (folder / "hyperparams.yaml").read_text()
    (place / "hyperparams.yaml").write_text(text.replace(str(folder), str(name)))
    return place


@pytest.fixture(params=["attention_model", "ctc_model"])
def model(request):
    return request.getfixturevalue(request.param)


def test_reads_what_it_was_trained_on(model, utterances):
    for path, text in utterances:
        assert model.transcribe(samples(path)) == normalise(text)


def test_passes_the_adapter_check(model, utterances):
    assert [each for each in check_model(model, utterances[0][0]) if not each.passed] == []


def test_the_loss_is_speechbrains_training_loss(attention_model, attention_folder, utterances):
    from speechbrain.nnet.losses import ctc_loss, nll_loss

    asr, clip, text = reference(attention_folder), samples(utterances[0][0]), utterances[1][1]
    parts, tokens = asr.hparams, asr.tokenizer.encode_as_ids(text)
    states = asr.encode_batch(clip[None], ONE)
    attended = parts.seq_lin(parts.dec(parts.emb(torch.tensor([[0, *tokens]])), states, ONE)[0])
    attention = nll_loss(attended.log_softmax(-1), torch.tensor([[*tokens, 0]]))
    ctc = ctc_loss(parts.ctc_lin(states).log_softmax(-1), torch.tensor([tokens]), ONE, ONE, 0)
    expected = (attention * (len(tokens) + 1) + ctc * len(tokens)) / 2  # Theirs are means.

    target = attention_model.encode_target(normalise(text), len(clip))
    loss = attention_model.search_views(SearchOptions())[0]([clip], [target]).losses
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)


def test_a_prefix_of_the_transcript_is_no_match(attention_model, utterances):
    clip, prefix = samples(utterances[0][0]), normalise(utterances[0][1]).rsplit(" ", 1)[0]
    target = attention_model.encode_target(prefix, len(clip))
    for view in attention_model.search_views(SearchOptions()):
        assert view([clip], [target]).transcripts != [prefix]


@pytest.mark.parametrize("variant", ["baseline", "psychoacoustic"])
def test_an_attack_fools_the_models_own_decoder(model, utterances, variant):
    (path, _), (_, target) = utterances[:2]
    steps = []
    result = attack(
        model,
        path,
        target,
        variant=variant,
        max_passes=1000,
        min_snr_db=-5,
        progress=steps.append,
        should_stop=lambda: bool(steps) and steps[-1].found,
    )
    assert result.success
    assert result.transcript == normalise(target)


@pytest.mark.parametrize("variant", ["robust", "combined"])
def test_the_variants_with_rooms_lower_the_loss(attention_model, utterances, variant):
    (path, _), (_, target) = utterances[:2]
    losses = []
    result = attack(
        attention_model,
        path,
        target,
        variant=variant,
        steps=60,
        trials=2,
        progress=lambda step: losses.append(step.loss),
    )
    assert result.room_trials == 2
    assert sum(losses[-10:]) < sum(losses[:10])


def test_a_beam_search_is_charged_the_same_at_every_load(attention_model, attention_folder):
    again = load_model(attention_folder, device="cpu", trust=True)
    assert again.transcribe_passes == attention_model.transcribe_passes >= 1 / 3
    assert again.search_views(SearchOptions())[-1].passes(16_000) == 1 + again.transcribe_passes


def test_log_probs_are_those_of_the_transcript(attention_model, utterances):
    clip, text = samples(utterances[0][0]), normalise(utterances[0][1])
    tokens = attention_model.encode_target(text, len(clip))
    assert attention_model.log_probs(clip).argmax(-1).tolist() == [*tokens, 0]


def test_a_transformers_loss_is_that_of_its_decoders_steps(transformer_folder, utterances):
    model = load_model(transformer_folder, device="cpu", trust=True)
    clip = samples(utterances[0][0]).requires_grad_()
    tokens = model.encode_target("the dog", len(clip))
    searcher, states = model._asr.mods.decoder, model._asr.encode_batch(clip[None], ONE)
    expected, memory = 0.0, None
    for given, wanted in zip([1, *tokens], [*tokens, 2], strict=True):
        log_probs, memory, _ = searcher.forward_step(torch.tensor([given]), memory, states, None)
        expected -= log_probs[0, wanted].item()

    loss = model.search_views(SearchOptions())[0]([clip], [tokens]).losses
    assert loss.item() == pytest.approx(expected, rel=1e-4)
    assert torch.autograd.grad(loss, clip)[0].any()


def test_gradients_cross_a_frozen_wav2vec2(wav2vec2_folder):
    model = load_model(wav2vec2_folder, device="cpu", trust=True)
    assert [each for each in check_model(model) if not each.passed] == []
    with pytest.raises(InputError, match="cannot write '1', '9'"):
        model.encode_target("call 911", 16_000)


def test_targets_that_cannot_be_written_are_refused(model):
    with pytest.raises(InputError, match="cannot write 'é'"):
        model.encode_target("the café", 32_000)
    with pytest.raises(InputError, match=r"too long for this 1\.0 s clip: use a clip of"):
        model.encode_target("the quick brown fox " * 9 + "jumps", 16_000)


def test_the_command_line_needs_trust(cli, attention_folder, utterances):
    path, text = utterances[0]
    refused = cli("transcribe", path, "--model", attention_folder)
    assert refused.status == 2
    assert "--trust-model" in refused.err
    trusted = cli("transcribe", path, "--model", attention_folder, "--trust-model", "--json")
    assert normalise(text) in json.dumps(json.loads(trusted.out))


def test_a_ctc_model_has_the_loss_by_words(ctc_model, utterances):
    clip, text = samples(utterances[0][0]), normalise(utterances[0][1])
    view = word_by_word(ctc_model.search_views(SearchOptions())[0])
    reading = view([clip], [ctc_model.encode_target(text, len(clip))])
    assert reading.transcripts == [text]
    assert reading.losses.item() < 0  # The CTC loss is never negative.


def test_only_a_residual_encoder_is_damped(ctc_model, wav2vec2_folder):
    assert not has_damped_gradient(ctc_model)
    assert has_damped_gradient(load_model(wav2vec2_folder, device="cpu", trust=True))


def test_the_hash_follows_the_weights_and_broken_ones_are_refused(
    attention_model, attention_folder, utterances, tmp_path
):
    attack(attention_model, utterances[0][0], "the", steps=2)
    digest = weights_sha256(attention_model)
    assert digest == weights_sha256(load_model(attention_folder, device="cpu", trust=True))
    folder = moved(attention_folder, tmp_path / "model", tmp_path / "model")
    before = weights_sha256(load_model(folder, device="cpu", trust=True))
    weights = torch.load(folder / "lm.ckpt")
    first = next(iter(weights))
    torch.save(weights | {first: weights[first] + 1}, folder / "lm.ckpt")
    assert weights_sha256(load_model(folder, device="cpu", trust=True)) != before
    torch.save(weights | {first: weights[first] * torch.nan}, folder / "lm.ckpt")
    with pytest.raises(NumericalFailure):
        load_model(folder, device="cpu", trust=True)
    del weights[first]
    torch.save(weights, folder / "lm.ckpt")
    with pytest.raises(InputError, match=r"lm of .* lacks 1 of its weights"):
        load_model(folder, device="cpu", trust=True)


def test_offline_at_a_revision_that_another_repository_lacks(
    attention_folder, utterances, tmp_path, monkeypatch
):
    for name, branch, commit in (("asr", "v2", "a" * 40), ("lm", "main", "b" * 40)):
        repository = tmp_path / f"models--someone--{name}"
        moved(attention_folder, repository / "snapshots" / commit, "someone/asr")
        (repository / "refs").mkdir()
        (repository / "refs" / branch).write_text(commit)
    own = tmp_path / "models--someone--asr/snapshots" / ("a" * 40)
    (own / "lm.ckpt").unlink()
    with (own / "hyperparams.yaml").open("a") as file:
        file.write("    paths:\n        lm: someone/lm/lm.ckpt\n")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    model = load_model("someone/asr", revision="v2", device="cpu", trust=True)
    assert model.revision == "a" * 40
    assert model.transcribe(samples(utterances[0][0])) == normalise(utterances[0][1])


@pytest.mark.parametrize("ctc_share", [0, 0.4])
def test_only_a_wrong_word_has_a_great_loss(model, utterances, ctc_share, monkeypatch):
    if model._attention:
        monkeypatch.setattr(model, "_attention", replace(model._attention, ctc_share=ctc_share))
    clip, said = samples(utterances[0][0]).requires_grad_(), normalise(utterances[0][1]).split()
    targets = [model.encode_target(" ".join(t), len(clip)) for t in (said, [*said[:-1], "fox"])]
    for view in model.search_views(SearchOptions()):
        right, wrong = by_word(view)([clip, clip], targets).losses
        assert (right.dtype, len(right)) == (torch.float64, len(said))
        assert max(right.max(), wrong[:-2].max()) < 0.2 < 2 < wrong[-1]
        assert torch.autograd.grad(right.sum(), clip)[0].any()


def test_the_breaking_search_breaks_the_models_own_decoder(model, utterances):
    assert attack(model, utterances[0][0], method="smallest", goal="breaking", steps=24).success
