"""The goal behind the breaking point: half of a clip's words are made wrong."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import jiwer
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from mishear.models.words import NEVER, UNREAD
from mishear.text import normalise, words

_SOFTNESS = 2.0  # Flattens the words' odds, so that more words than the very weakest are tried.


@dataclass(frozen=True)
class Break:
    """The model loses at least half of the words that it had right. Added words do not count."""

    text: str
    """Its reading of the clean clip."""
    right: frozenset[int]
    """The places of those words in `text`."""
    name: ClassVar[str] = "breaking"
    by_words: ClassVar[bool] = True

    @classmethod
    def of(cls, reading: str, said: str | None = None) -> Self:
        """Where nothing is known to be right, the whole reading is at stake."""
        reading = normalise(reading)
        right = _found_in(reading, normalise(said or ""))
        return cls(reading, right or frozenset(range(len(words(reading, reading)))))

    @property
    def needed(self) -> int:
        return math.ceil(len(self.right) / 2)

    def loss(self, model_loss: Tensor) -> Tensor:
        """Given each word's loss, as [copies, words], it is that of enough words being wrong."""
        if model_loss.ndim == 1:
            return -model_loss
        at_stake = model_loss[:, [place for place in self.right if place < model_loss.shape[1]]]
        losses = at_stake.double().clamp(min=0) + 1e-13
        odds_wrong = (losses + torch.log(-torch.expm1(-losses))) / _SOFTNESS
        return -_log_chance_of_at_least(self.needed, odds_wrong).float()

    def reached(self, transcript: str) -> bool:
        if transcript == UNREAD:
            return False
        return len(self.right - _found_in(self.text, normalise(transcript))) >= self.needed


def _found_in(text: str, other: str) -> frozenset[int]:
    """The places of the words of `text` that the closest alignment finds in `other`."""
    if not text or not other:
        return frozenset()
    ours, theirs = (" ".join(words(each, text)) for each in (text, other))
    (chunks,) = jiwer.process_words(ours, theirs).alignments
    spans = (range(c.ref_start_idx, c.ref_end_idx) for c in chunks if c.type == "equal")
    return frozenset(place for span in spans for place in span)


def _log_chance_of_at_least(count: int, log_odds: Tensor) -> Tensor:
    """For each row of independent events: the Poisson binomial distribution's upper tail."""
    totals = log_odds[:, :0].sum(1, keepdim=True)
    for odds in log_odds.T[:, :, None]:
        without = pad(totals + logsigmoid(-odds), (0, 1), value=NEVER)
        totals = without.logaddexp(pad(totals + logsigmoid(odds), (1, 0), value=NEVER))
    return totals[:, count:].logsumexp(1)
