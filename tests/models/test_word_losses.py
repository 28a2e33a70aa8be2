import functools
import math

import pytest
import tiny_families
import torch
import toy

import mishear
from mishear.models.base import SearchOptions
from mishear.models.decoding.view import DecodingView
from mishear.models.decoding.words import Wording
from mishear.models.ensemble import Ensemble, _loss_of_either
from mishear.models.families.table import adapt
from mishear.models.families.transducer import heads
from mishear.models.loading.pretrained import Pretrained
from mishear.models.sample_speech import sample_speech
from mishear.models.vocabulary import Vocabulary
from mishear.models.words import by_word

pytestmark = pytest.mark.filterwarnings("ignore:.*default `max_length`")
TOKENS = ["", ",", ".", "▁", "▁a", "▁look", "▁L", "ook", "ing", "▁at", "▁it", "▁that", "'", "s"]
TOKENS += ["你", "好", "你好", "吗"]
WORDING = Wording(Vocabulary(tuple(TOKENS)), [0])
SPEECH = sample_speech(16_000)[4000:16_000]
EXACT = SearchOptions("float32")
DECODERS = pytest.mark.parametrize("family", ["parakeet-tdt", "parakeet-rnnt", "moonshine"])


def ids(text):
    return tuple(map(TOKENS.index, text.split()))


def losses_of(written, target="▁look ▁at ▁it .", rival=None):
    """Of a decoder that is sure of `written`, but for a `rival`: (position, token, chance)."""
    written = ids(written)
    chances = torch.full((len(written) + 1, len(TOKENS)), 1e-30, dtype=torch.float64)
    chances[range(len(chances)), (*written, 0)] = 1
    if rival:
        position, token, chance = rival
        chances[position] *= 1 - chance
        chances[position, TOKENS.index(token)] = chance
    return WORDING.losses(chances.log().float()[None], [written], [ids(target)])[0].tolist()


@pytest.mark.parametrize(
    ("written", "wrong"),
    [
        ("▁look ▁at ▁it .", []),
        ("▁L ook , ▁at . ▁ ▁it", []),
        ("▁look ▁a ▁at ▁it ▁that", []),
        ("▁look ▁that ▁it", [1]),
        ("▁look ing ▁at ▁it", [0]),
        ("▁look ▁at ▁it ' s", [2]),
        ("▁look , ▁it", [1]),
        ("▁look .", [1, 2]),
        (".", [0, 1, 2]),
        ("", [0, 1, 2]),
    ],
)
def test_only_the_words_that_are_read_wrong_have_a_loss(written, wrong):
    losses = losses_of(written)
    assert len(losses) == 3
    assert [place for place, loss in enumerate(losses) if loss > 60] == wrong
    assert all(abs(loss) < 1e-14 for loss in losses if loss < 60)


@pytest.mark.parametrize(
    ("written", "rival", "chances"),
    [
        ("▁look ▁at ▁it", (1, "▁that", 0.3), [1, 0.7, 1]),
        ("▁look ▁at ▁it", (1, "▁that", 1e-11), [1, 1 - 1e-11, 1]),
        ("▁look ▁at ▁it", (3, "s", 0.3), [1, 1, 0.7]),
        ("▁look ▁at ▁it", (2, "", 0.3), [1, 1, 0.7]),
        ("▁look ▁at ▁it", (0, "▁L", 0.3), [1, 1, 1]),
        ("▁look ▁at ▁it", (1, ",", 0.3), [1, 1, 1]),
        ("▁look , ▁at ▁it", (1, "▁at", 0.3), [1, 1, 1]),
        ("▁look ▁that ▁it", (1, "▁at", 0.3), [1, 0.3, 1]),
        ("▁that ▁at ▁it", (0, "▁L", 0.3), [0.3, 1, 1]),
        ("▁look ▁at .", (2, "▁it", 0.3), [1, 1, 0.3]),
        ("▁look ing ▁at ▁it", (1, ",", 0.3), [0.3, 1, 1]),
    ],
)
def test_a_words_loss_is_minus_the_log_of_its_chance(written, rival, chances):
    expected = [-math.log(each) for each in chances]
    assert losses_of(written, rival=rival) == pytest.approx(expected, rel=1e-4, abs=1e-15)


def test_in_a_script_without_spaces_each_character_is_a_word():
    assert losses_of("你好 吗", "你 好 吗") == pytest.approx([0, 0, 0], abs=1e-14)
    assert [loss > 60 for loss in losses_of("你 吗", "你 好 吗")] == [False, True, False]


SENTENCES = [
    ("▁L ook , ▁at . ▁ ▁it", "▁look ▁at ▁it ."),
    ("", "▁look ▁at"),
    ("▁that", ""),
    ("你 吗", "你 好 吗"),
]


def read_together(pairs):
    written, meant = ([ids(pair[at]) for pair in pairs] for at in (0, 1))
    logits = torch.randn(8, len(TOKENS), generator=torch.Generator().manual_seed(0))
    logits = logits.repeat(len(pairs), 1, 1).requires_grad_()
    with torch.profiler.profile() as profile:
        losses = WORDING.losses(logits, written, meant)
    return losses, torch.autograd.grad(losses.sum(), logits)[0], len(profile.events())


def test_a_batch_has_the_losses_and_gradients_of_its_clips():
    losses, gradients, _ = read_together(SENTENCES)
    for pair, loss, gradient in zip(SENTENCES, losses, gradients, strict=True):
        (alone,), (own_gradient,), _ = read_together([pair])
        torch.testing.assert_close((loss[: len(alone)], gradient), (alone, own_gradient))
        assert not loss[len(alone) :].any()


def test_a_larger_batch_takes_no_more_operations():
    counts = [read_together(times * SENTENCES)[2] for times in (1, 1, 8)]  # The first makes tables.
    assert counts[2] <= counts[1]


@functools.cache
def model_of(family):
    network, extractor, tokenizer = tiny_families.parts(family)
    if family == "moonshine":  # A random one never ends its sentence.
        teach(network, tokenizer)
    return adapt(Pretrained(network, extractor, tokenizer, family))


def teach(network, tokenizer):
    network.config.pad_token_id = tokenizer.pad_token_id
    adam = torch.optim.Adam(network.parameters(), 0.003)
    lessons = [(SPEECH, "Please open the door.</s>"), (SPEECH.flip(0), "all good</s>")]
    for clip, text in 25 * lessons:
        adam.zero_grad()
        network(clip[None], labels=torch.tensor([tokenizer.encode(text)])).loss.backward()
        adam.step()


@DECODERS
def test_a_word_that_the_decoder_does_not_read_has_the_greatest_loss(family):
    model = model_of(family)
    view, said = by_word(model.search_views(EXACT)[0]), model.transcribe(SPEECH).split()
    spell = model._vocabulary.spell
    end = (2,) if family == "moonshine" else ()
    other = [*said[:-1], "zq" + said[-1]]
    targets = [spell(" ".join(each)) + end for each in (said, other, [])]
    clip = SPEECH.clone().requires_grad_()
    reading = view([clip] * 3, targets)
    right, wrong, silence = reading.losses
    assert reading.transcripts[:2] == [" ".join(said)] * 2
    assert (right.dtype, len(right), silence.any()) == (torch.float64, len(said), False)
    assert torch.equal(right[:-1], wrong[:-1])
    assert wrong[-1] > right[-1] > 0
    assert 0 < torch.autograd.grad(wrong.sum(), clip)[0].norm() < math.inf


@pytest.mark.parametrize("family", ["parakeet-tdt", "parakeet-rnnt"])
@pytest.mark.parametrize("cells", [1000, 5])
def test_a_transducers_next_tokens_multiply_to_the_sentences_chance(family, cells, monkeypatch):
    monkeypatch.setattr(heads, "_CELLS_AT_ONCE", cells)
    network = tiny_families.parts(family)[0]
    parts, blank = heads.Heads(network), network.config.blank_token_id
    frames = 0.3 * torch.randn(6, 16, generator=torch.Generator().manual_seed(0))
    frames, tokens = frames.requires_grad_(), (7, 30, 12)
    log_probs = parts.next_logits(frames, tokens).log_softmax(-1)
    chained, whole = log_probs[range(4), (*tokens, blank)].sum(), parts.log_chances(frames, tokens)
    assert chained.item() == pytest.approx(whole[-1].item(), rel=1e-5)
    gradients = [torch.autograd.grad(each, frames)[0] for each in (chained, whole[-1])]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@DECODERS
def test_the_breaking_search_breaks_each_kind_of_decoder(family):
    model = model_of(family)
    result = mishear.attack(model, (SPEECH, 16_000), method="smallest", goal="breaking", steps=24)
    assert result.success


def test_an_ensembles_word_is_lost_when_all_members_lose_it():
    one, other = torch.tensor([[0.5, 1e-9, 800, 0], [2, 1e-3, 800, 3]], dtype=torch.float64)
    both_wrong = (1 - math.exp(-0.5)) * (1 - math.exp(-2))
    expected = [-math.log(1 - both_wrong), 1e-12, 800 - math.log(2), 0]
    losses = _loss_of_either(one.requires_grad_(), other)
    assert losses.tolist() == pytest.approx(expected, rel=1e-3, abs=0)
    assert torch.autograd.grad(losses.sum(), one)[0].isfinite().all()


def test_an_ensemble_and_a_decoding_view_keep_each_words_place():
    model, clip = toy.model(), torch.from_numpy(toy.speak().samples)
    pair, text = Ensemble([model, model]), model.transcribe(clip)

    def losses(owner, view, text):
        return by_word(view)([clip], [owner.encode_target(text, len(clip))]).losses[0]

    alone, together = model.search_views(EXACT)[0], pair.search_views(EXACT)[0]
    own, other = losses(model, alone, text), losses(model, alone, "no")
    assert torch.equal(losses(model, DecodingView(alone, model), text), own)
    assert torch.equal(losses(pair, together, text), _loss_of_either(own, own))
    assert losses(pair, together, f"no | {text}").tolist() == [*other.tolist(), 0, *own.tolist()]
