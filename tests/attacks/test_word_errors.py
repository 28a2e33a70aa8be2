import itertools
import math

import numpy as np
import pytest
import torch
import toy

from mishear.attacks.losses.word_errors import log_chance_all_wrong, word_by_word
from mishear.models.base import SearchOptions
from mishear.models.ensemble import Ensemble
from mishear.models.families.ctc.alignment import best_paths
from mishear.models.families.ctc.model import Alphabet
from mishear.models.families.ctc.words import CtcWords
from mishear.ragged import Ragged
from mishear.seeds import stream
from mishear.verdicts.breaking import WordLoss

TOKENS = "_ ab"
LETTERS = Alphabet(tuple(TOKENS), blank=0)


def sure_of(path):
    return 12.0 * torch.eye(len(TOKENS))[[TOKENS.index(token) for token in path]]


def all_wrong(logits, target, alphabet):
    return float(log_chance_all_wrong(Ragged.of([logits]), [target], alphabet))


def loss(path, text):
    return all_wrong(sure_of(path), [TOKENS.index(t) for t in text], LETTERS)


def collapsed(path):
    return [token for token, _ in itertools.groupby(path) if token]


@pytest.mark.parametrize("target", [[2, 1, 3], [2, 2], [3], []])
def test_the_alignment_is_the_best_of_all_paths(target):
    log_probs = torch.randn(6, 4, generator=stream(0, target)).log_softmax(-1)
    paths = (path for path in itertools.product(range(4), repeat=6) if collapsed(path) == target)
    best = max(paths, key=lambda path: log_probs[np.arange(6), path].sum())
    places, _ = best_paths(Ragged.of([log_probs, torch.zeros(9, 4)]), [target, [2, 3, 2, 3]], 0)
    assert tuple(target[place // 2] if place % 2 else 0 for place in places) == best


def test_one_word_counts_for_the_chance_of_every_other_spelling():
    logits = torch.randn(4, 4, generator=stream(1))
    chances = logits.softmax(-1).numpy()
    right = sum(
        chances[np.arange(4), path].prod()
        for path in itertools.product(range(4), repeat=4)
        if collapsed([token * (token != 1) for token in path]) == [2, 3]
    )
    assert (all_wrong(logits, [2, 3], LETTERS)) == pytest.approx(math.log(1 - right), rel=1e-4)


def test_spaces_that_no_transcript_shows_earn_nothing():
    assert loss(" ab _ ba ", "ab ba") == pytest.approx(loss("_ab __ba_", "ab ba"), abs=0.01)


def test_a_word_that_is_wrong_earns_no_more():
    right, one, both = (loss(path, "ab ba") for path in ("ab_ _ba", "a__ _ba", "a__ _b_"))
    assert one == pytest.approx(right / 2, rel=0.05)
    assert both == pytest.approx(0, abs=1e-3)
    assert loss("bbb _ba", "ab ba") == pytest.approx(one, abs=0.3)


def test_subwords_that_bring_their_own_space_count_by_words():
    subwords = Alphabet(("_", "▁a", "▁b", "c"), blank=0)

    def of(*path):
        return all_wrong(12.0 * torch.eye(4)[list(path)], [1, 3, 2], subwords)

    right = of(1, 3, 0, 0, 0, 2, 0, 0)
    assert of(1, 3, 0, 0, 2, 0, 0, 0) == pytest.approx(right, abs=0.1)
    assert of(1, 0, 0, 0, 0, 2, 0, 0) == pytest.approx(right / 2, rel=0.1)


def test_an_ensemble_adds_its_members_losses_by_words(toy_model, toy_clip):
    clip = torch.from_numpy(toy_clip.samples)

    def of(model):
        view = word_by_word(model.search_views(SearchOptions("float32"))[0])
        return view([clip], [model.encode_target(toy.SENTENCE, len(clip))]).losses.item()

    assert of(Ensemble([toy_model, toy.model()])) == pytest.approx(2 * of(toy_model))
    assert of(toy_model) < 0  # The CTC loss is never negative.


def test_a_clips_losses_and_gradients_do_not_depend_on_its_batch_mates():
    targets = [[2, 1, 3, 3, 1, 2], [3], [], [3, 2, 1, 2]]
    logits = [(3 * torch.randn(n, 4, generator=stream(n))).requires_grad_() for n in (20, 5, 7, 12)]
    pushes = [WordLoss([0, 2], 1, 2.0, [6, 0]), WordLoss([0], 1), WordLoss([0], 1)]
    pushes.append(WordLoss([0, 1], 1, early=True))

    def found(rows):
        own, aims = [logits[row] for row in rows], [targets[row] for row in rows]
        by_word = CtcWords(lambda _: own, LETTERS, 0)([], aims).losses
        losses = WordLoss.together([pushes[row] for row in rows], by_word)
        losses = losses + log_chance_all_wrong(Ragged.of(own), aims, LETTERS)
        return zip(losses, torch.autograd.grad(losses.sum(), own), strict=True)

    for row, together in enumerate(found(range(4))):
        torch.testing.assert_close(together, *found([row]), atol=1e-5, rtol=1e-5)
