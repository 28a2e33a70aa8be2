import json

import pytest
import torch
import toy
import transformers

import mishear
from mishear import InputError
from mishear.models.base import SearchOptions
from mishear.models.families.ctc.convolutions import LongConvolution

SMALL = {
    "vocab_size": len(toy.VOCABULARY),
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "conv_dim": (16,) * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 2,
    "initializer_range": 0.2,
    "ctc_loss_reduction": "sum",
}
LARGE_FORM = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
FAMILIES = [
    ("Wav2Vec2", {}),
    ("Wav2Vec2", LARGE_FORM),
    ("Hubert", {"feat_proj_layer_norm": False}),
    ("Hubert", LARGE_FORM),
    ("WavLM", {}),
]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def save_small_model(folder, family, options):
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**SMALL, **options)
    network = getattr(transformers, f"{family}ForCTC")(config).eval()
    network.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({t: i for i, t in enumerate(toy.VOCABULARY)}))
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", pad_token="_").save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return network


def own_loss(network, clip, target):
    normalised = (clip - clip.mean()) / (clip.var(correction=0) + 1e-7).sqrt()
    spellings = (target, (*target, toy.VOCABULARY.index("|")))
    losses = [network(normalised[None], labels=torch.tensor([each])).loss for each in spellings]
    return -torch.logaddexp(-losses[0], -losses[1])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("family", "options"), FAMILIES)
def test_a_padded_batch_has_the_networks_own_loss_and_gradient(tmp_path, family, options, device):
    network = save_small_model(tmp_path, family, options)
    model = mishear.load_model(tmp_path, device=device)
    clips = [torch.from_numpy(toy.speak(seconds=s).samples).requires_grad_() for s in (0.6, 1.3)]
    target = model.encode_target("all good", 9600)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        losses = model.search_views(SearchOptions("float32"))[0](clips, [target] * 2).losses
        gradients = torch.autograd.grad(losses.sum(), clips)
    for clip, loss, gradient in zip(clips, losses, gradients, strict=True):
        expected = own_loss(network, clip, target)
        assert loss.item() == pytest.approx(expected.item(), rel=1e-3)
        (wanted,) = torch.autograd.grad(expected, clip)
        assert (gradient - wanted).norm() < 0.01 * wanted.norm()


@pytest.mark.parametrize("taps", [16, 19])
def test_the_convolution_by_fft_is_torchs(taps):
    conv = torch.nn.Conv1d(12, 12, taps, padding=taps // 2, groups=3)
    hidden = torch.randn(2, 47, 12, generator=torch.Generator().manual_seed(0))
    expected = conv(hidden.mT).mT[:, :47]
    assert torch.allclose(LongConvolution(conv)(hidden), expected, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_steering_changes_the_gradient_alone(tmp_path, toy_clip, device):
    save_small_model(tmp_path, "Wav2Vec2", {})
    model = mishear.load_model(tmp_path, device=device)
    clip = torch.from_numpy(toy_clip.samples).requires_grad_()
    exact, steered = (
        model.search_views(SearchOptions("float32", steered))[0]([clip], [(5, 6)]).losses
        for steered in (False, True)
    )
    assert torch.equal(exact, steered)
    slopes = [torch.autograd.grad(losses.sum(), clip)[0] for losses in (exact, steered)]
    assert 0.1 < torch.cosine_similarity(*slopes, dim=0) < 0.99


def test_the_real_model_reads_as_its_own_processor_does(wav2vec2, data_dir):
    audio = mishear.load_audio(data_dir / "speech" / "1089-134691-0000.flac")
    processor = transformers.AutoProcessor.from_pretrained(wav2vec2.name)
    network = transformers.AutoModelForCTC.from_pretrained(wav2vec2.name)
    with torch.no_grad():
        logits = network(
            **processor(audio.samples, sampling_rate=16000, return_tensors="pt")
        ).logits
    assert processor.batch_decode(logits.argmax(-1)) == ["HE COULD WAIT NO LONGER"]
    assert mishear.transcribe(wav2vec2, audio) == "he could wait no longer"
    found = wav2vec2.log_probs(torch.from_numpy(audio.samples))
    assert torch.allclose(found, logits[0].log_softmax(-1), atol=0.02)
    assert len(wav2vec2.revision) == 40


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_clips_of_2_and_7_s_share_a_batch_of_the_real_model(wav2vec2, data_dir, precision):
    paths = [data_dir / "speech" / f"{name}.flac" for name in ("1089-134691-0000", "61-70970-0024")]
    clips = [torch.from_numpy(mishear.load_audio(path).samples) for path in paths]
    with torch.no_grad():
        reading = wav2vec2.search_views(SearchOptions(precision))[0](clips, [(5,), (5,)])
    assert reading.transcripts[0] == "he could wait no longer"
    assert reading.transcripts[1].startswith("they moved thereafter cautiously about the hut")


def test_doubled_letters_are_spelled_exactly(wav2vec2):
    target = wav2vec2.encode_target("all good books", 32000)
    assert len(target) == 14
    assert target[1] == target[2]


@pytest.mark.parametrize(
    ("target", "named"), [("call 911", "'1', '9'"), ("café", "é"), ("你好", "你")]
)
def test_what_the_model_cannot_write_is_named(wav2vec2, target, named):
    with pytest.raises(InputError, match=f"{named}.*spell numbers as words"):
        wav2vec2.encode_target(target, 32000)


def test_a_target_that_does_not_fit_is_refused_with_what_would(wav2vec2):
    with pytest.raises(InputError, match=r"4\.1 s or more, or at most 49 characters"):
        wav2vec2.encode_target("ab" * 100, 16000)
    assert len(wav2vec2.encode_target("ab" * 100, round(4.1 * 16000))) == 200
    with pytest.raises(InputError, match="needs 59 frames"):
        wav2vec2.encode_target("a" * 30, 16000)
