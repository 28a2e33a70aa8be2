"""A small random Whisper for English alone, which needs no download."""

import pytest
import torch
import transformers
from small_models import END, save_whisper, stock_whisper_loss

from mishear import InputError, load_model
from mishear.models.base import SearchOptions
from mishear.models.check import check_model
from mishear.models.sample_speech import sample_speech

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_whisper(tmp_path_factory.mktemp("whisper"))


def read(model, view, clips):
    clips = [clip.clone().requires_grad_() for clip in clips]
    targets = [model.encode_target("go on" if len(c) % 2 else "stop it now", len(c)) for c in clips]
    losses = view(clips, targets).losses
    return losses.detach(), torch.autograd.grad(losses.sum(), clips)


@pytest.fixture(scope="module")
def clips():
    speech = sample_speech(16_000)
    return [speech, speech[4_000:8_000], speech.repeat(3)[:96_000]]


@pytest.mark.parametrize("device", DEVICES)
def test_the_loss_is_that_of_the_networks_own_pass(folder, clips, device):
    model = load_model(folder, device=device)
    reference = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    for clip in clips:
        target = model.encode_target("go on", len(clip))
        loss = stock_whisper_loss(reference, processor, clip, target.tokens)
        for view in model.search_views(SearchOptions("float32"))[1:]:
            assert view([clip], [target]).losses.item() == pytest.approx(loss.item(), rel=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_clips_of_any_lengths_share_a_batch(folder, clips, device):
    model = load_model(folder, device=device)
    for view in model.search_views(SearchOptions("float32")):
        losses, gradients = read(model, view, clips)
        for clip, loss, gradient in zip(clips, losses, gradients, strict=True):
            (alone,), (own_gradient,) = read(model, view, [clip])
            assert loss.item() == pytest.approx(alone.item(), rel=1e-3)
            assert torch.cosine_similarity(gradient, own_gradient, dim=0) > 0.999


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_follows_float32_and_leaves_the_model_alone(folder, clips, device):
    model = load_model(folder, device=device)
    before = model.log_probs(clips[0])
    for rounded, exact in zip(
        *(model.search_views(SearchOptions(p)) for p in ("bfloat16", "float32")), strict=True
    ):
        (loss, (gradient,)), (true_loss, (true,)) = (
            read(model, v, clips[:1]) for v in (rounded, exact)
        )
        assert (loss.dtype, loss.device.type) == (torch.float32, "cpu")
        assert loss == pytest.approx(true_loss, rel=0.02)
        assert torch.cosine_similarity(gradient, true, dim=0) > 0.95
        assert (rounded.batch_samples > 0) == (device == "cuda")
    assert torch.equal(model.log_probs(clips[0]), before)


@pytest.mark.parametrize("device", DEVICES)
def test_is_repeatable_and_finite_in_silence(folder, device):
    passed = {each.name for each in check_model(load_model(folder, device=device)) if each.passed}
    assert passed >= {"repeatability", "padding", "silence"}


def test_loading_is_silent_and_leaves_the_random_state(folder, clips, capfd):
    state = torch.get_rng_state()
    load_model(folder).transcribe(clips[0])
    assert capfd.readouterr() == ("", "")
    assert torch.equal(torch.get_rng_state(), state)


def test_an_english_model_has_no_other_language(folder):
    with pytest.raises(InputError, match=r"no language 'de': choose from en$"):
        load_model(folder, language="de")


def test_its_own_tokens_take_one_run_of_the_decoder(folder, clips, monkeypatch):
    model = load_model(folder, device="cpu")
    target, view = model.own_target(clips[0]), model.search_views(SearchOptions("float32"))[2]
    assert model.transcribe(clips[0]).startswith(target.text)  # A random model never ends.
    written = model.log_probs(clips[0])[: len(target.tokens)]
    written[:, model.stock.generation_config.suppress_tokens] = -torch.inf
    expected = torch.nn.functional.cross_entropy(
        written, torch.tensor(target.tokens), reduction="sum"
    )
    runs, logits = [], view.network.logits
    monkeypatch.setattr(view.network, "logits", lambda *given: runs.append(1) or logits(*given))
    assert view(clips[:1], [target]).losses.item() == pytest.approx(expected.item(), rel=1e-3)
    assert len(runs) == 1


@pytest.mark.parametrize("timestamps", [0, 3])
def test_an_added_token_is_written_as_transformers_decodes_it(folder, clips, timestamps):
    network = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    tokenizer = processor.tokenizer
    tokenizer.add_tokens([*(f"<|{0.02 * n:.2f}|>" for n in range(timestamps)), "Zyx"])
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    script = [*tokenizer.encode("go Zyx on", add_special_tokens=False), END]
    assert len(tokenizer) - 1 in script

    def dictate(_, __, given, output):
        written = output.past_key_values.get_seq_length() - 2
        output.logits[:, -1, script[min(written, len(script) - 1)]] += 100

    network.register_forward_hook(dictate, with_kwargs=True)
    features = processor(clips[0].numpy(), sampling_rate=16_000, return_tensors="pt").input_features
    assert processor.decode(network.generate(features)[0], skip_special_tokens=True) == "go Zyx on"
    assert load_model(network, processor=processor).transcribe(clips[0]) == "go zyx on"
