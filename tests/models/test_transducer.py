import math

import pytest
import tiny_families
import torch

from mishear.models.base import SearchOptions
from mishear.models.families.table import adapt
from mishear.models.families.transducer import heads
from mishear.models.families.transducer.loss import log_chances
from mishear.models.loading.pretrained import Pretrained
from mishear.models.sample_speech import sample_speech

SPEECH = sample_speech(16_000)[4000:9000]


def enumerated(blanks, tokens, moves, wanted, frame=0, written=0):
    """The chance of exactly `wanted` tokens, by walking every path that the decoder could take."""
    if frame >= len(blanks):
        return float(written == wanted)
    total = 0.0
    for move, chance in enumerate(moves[frame][written]):
        after = enumerated(blanks, tokens, moves, wanted, frame + max(move, 1), written)
        total += chance * blanks[frame][written] * after
        if written < wanted:
            after = enumerated(blanks, tokens, moves, wanted, frame + move, written + 1)
            total += chance * tokens[frame][written] * after
    return total


def random_choices(frames, count, moves):
    generator = torch.Generator().manual_seed(frames + count)
    choices = torch.randn(frames, count + 1, 3, generator=generator).log_softmax(-1)
    moving = torch.randn(frames, count + 1, moves, generator=generator).log_softmax(-1)
    return choices[..., 0], choices[:, :-1, 1], moving


@pytest.mark.parametrize("moves", [1, 2, 5])
@pytest.mark.parametrize(("frames", "count"), [(1, 0), (1, 3), (3, 0), (4, 2), (5, 3)])
def test_the_loss_sums_every_path(frames, count, moves):
    choices = random_choices(frames, count, moves)
    chances = [each.exp().tolist() for each in choices]
    expected = [math.log(enumerated(*chances, wanted)) for wanted in range(count + 1)]
    assert log_chances(*choices)[0].tolist() == pytest.approx(expected, abs=1e-5)


def test_an_unlikely_target_on_a_long_clip_has_the_closed_form():
    frames, count = 300, 80
    tokens = torch.full((frames, count), -30.0, requires_grad=True)
    blanks = torch.full((frames, count + 1), -10.0)
    found = log_chances(blanks, tokens, torch.zeros(frames, count + 1, 1))[0][-1]
    paths = math.comb(frames - 1 + count, count)
    assert found.item() == pytest.approx(math.log(paths) - 10 * frames - 30 * count)
    # Every path writes each token once.
    torch.testing.assert_close(torch.autograd.grad(found, tokens)[0].sum(0), torch.ones(count))


@pytest.mark.parametrize("family", ["parakeet-tdt", "parakeet-rnnt"])
def test_the_search_scores_the_stock_networks_logits(family, monkeypatch):
    network, extractor, tokenizer = tiny_families.parts(family)
    model = adapt(Pretrained(network, extractor, tokenizer, family))
    target = model.encode_target("please", len(SPEECH))
    assert tokenizer.decode(target) == "Please."
    blank, count = network.config.blank_token_id, len(target)
    inputs = extractor(SPEECH.numpy(), sampling_rate=16_000, return_tensors="pt")
    logits = network(**inputs, decoder_input_ids=torch.tensor([[blank, *target]])).logits[0]
    tokens, moves = logits[..., : blank + 1].softmax(-1), logits[..., blank + 1 :].softmax(-1)
    moves = moves if family == "parakeet-tdt" else torch.ones(len(logits), count + 1, 1)
    chances = tokens[..., blank].tolist(), tokens[:, range(count), target].tolist(), moves.tolist()
    with_or_without_the_stop = enumerated(*chances, count) + enumerated(*chances, count - 1)

    gradients = []
    for cells in (1000, 5):  # A long clip goes through the joint network in pieces.
        monkeypatch.setattr(heads, "_CELLS_AT_ONCE", cells)
        clip = SPEECH.clone().requires_grad_()
        (loss,) = model.search_views(SearchOptions("float32"))[0]([clip], [target]).losses
        assert loss.item() == pytest.approx(-math.log(with_or_without_the_stop), rel=1e-3)
        gradients += torch.autograd.grad(loss, clip)
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[0].norm()
