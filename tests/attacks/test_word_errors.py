import itertools
import math

import numpy as np
import pytest
import torch
import toy

from mishear.attacks.losses.word_errors import log_chance_all_wrong, word_by_word
from mishear.models.base import SearchOptions
from mishear.models.ensemble import Ensemble
from mishear.models.families.ctc.model import Alphabet
from mishear.models.families.ctc.words import best_path
from mishear.seeds import stream

TOKENS = "_ ab"
LETTERS = Alphabet(tuple(TOKENS), blank=0)


def sure_of(path):
    return 12.0 * torch.eye(len(TOKENS))[[TOKENS.index(token) for token in path]]


def loss(path, text):
    return float(log_chance_all_wrong(sure_of(path), [TOKENS.index(t) for t in text], LETTERS))


def collapsed(path):
    return [token for token, _ in itertools.groupby(path) if token]


@pytest.mark.parametrize("target", [[2, 1, 3], [2, 2], [3], []])
def test_the_alignment_is_the_best_of_all_paths(target):
    log_probs = torch.randn(6, 4, generator=stream(0, target)).log_softmax(-1).numpy()
    paths = (path for path in itertools.product(range(4), repeat=6) if collapsed(path) == target)
    best = max(paths, key=lambda path: log_probs[np.arange(6), path].sum())
    places = best_path(log_probs, target, 0)
    assert tuple(target[place // 2] if place % 2 else 0 for place in places) == best


def test_one_word_counts_for_the_chance_of_every_other_spelling():
    logits = torch.randn(4, 4, generator=stream(1))
    chances = logits.softmax(-1).numpy()
    right = sum(
        chances[np.arange(4), path].prod()
        for path in itertools.product(range(4), repeat=4)
        if collapsed([token * (token != 1) for token in path]) == [2, 3]
    )
    assert float(log_chance_all_wrong(logits, [2, 3], LETTERS)) == pytest.approx(
        math.log(1 - right), rel=1e-4
    )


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
        return float(log_chance_all_wrong(12.0 * torch.eye(4)[list(path)], [1, 3, 2], subwords))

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
