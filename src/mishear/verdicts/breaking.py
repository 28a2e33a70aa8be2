"""The goal behind the breaking point: half of a clip's words are made wrong."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import jiwer
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from mishear.models.words import NEVER
from mishear.text import comparable, normalise, normaliser_for, words

_SOFTNESS = 2.0  # Flattens the words' odds, so that more words than the very weakest are tried.
_LONGEST_RESPELLING = 6  # In words, as of a year or a price.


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
        right = frozenset[int]().union(*_found_in(reading, normalise(said or "")))
        return cls(reading, right or frozenset(range(len(words(reading, reading)))))

    @property
    def needed(self) -> int:
        return math.ceil(len(self.right) / 2)

    def loss(self, model_loss: Tensor) -> Tensor:
        """Given each word's loss, as [copies, words], it is that of enough words being wrong."""
        return WordLoss(sorted(self.right), self.needed)(model_loss)

    def reached(self, transcript: str) -> bool:
        return len(self.lost(transcript)) >= self.needed

    def lost(self, transcript: str) -> frozenset[int]:
        return self.right.difference(*_found_in(self.text, normalise(transcript)))

    def respelt(self, transcript: str) -> frozenset[int]:
        return _found_in(self.text, normalise(transcript))[1]


@dataclass(frozen=True)
class WordLoss:
    """That of at least `count` of the words at `places` being wrong."""

    places: Sequence[int]
    count: int
    sharpness: float = 1.0
    aversion: Sequence[float] = ()
    """For each of the places, what is taken from its log-odds."""
    early: bool = False
    """In place of that, the words' own log-odds, of which each counts half as much as the last."""

    def __call__(self, model_loss: Tensor) -> Tensor:
        return self.together([self] * len(model_loss), model_loss)

    @staticmethod
    def together(each: Sequence["WordLoss"], model_loss: Tensor) -> Tensor:
        """`model_loss` has a row for each: its words' losses, or the whole sentence's."""
        if model_loss.ndim == 1:
            return -model_loss
        width = max(len(loss.places) for loss in each)

        def table(rows: Iterable[Sequence[float]], dtype: torch.dtype) -> Tensor:
            return torch.tensor([[*row, *[0] * (width - len(row))] for row in rows], dtype=dtype)

        places = table((loss.places for loss in each), torch.long)
        real = table(([True] * len(loss.places) for loss in each), torch.bool)
        padded = pad(model_loss, (0, max(max(loss.places, default=0) for loss in each) + 1))
        losses = padded.gather(1, places).double().clamp(min=0) + 1e-13
        log_odds = losses + torch.log(-torch.expm1(-losses))
        log_odds = log_odds - table((loss.aversion for loss in each), torch.float64)
        sharp = log_odds * torch.tensor([[loss.sharpness] for loss in each], dtype=torch.float64)
        enough = loss_of_at_least([loss.count for loss in each], sharp.where(real, NEVER))
        first = -(log_odds * real * 0.5 ** torch.arange(width)).sum(1).float()
        return torch.where(torch.tensor([loss.early for loss in each]), first, enough)


def loss_of_at_least(counts: Sequence[int], log_odds: Tensor) -> Tensor:
    """For each row of independent events: minus the log of the Poisson binomial's upper tail."""
    totals = log_odds[:, :0].sum(1, keepdim=True)
    for odds in log_odds.T[:, :, None] / _SOFTNESS:
        without = pad(totals + logsigmoid(-odds), (0, 1), value=NEVER)
        totals = without.logaddexp(pad(totals + logsigmoid(odds), (1, 0), value=NEVER))
    in_tail = torch.arange(totals.shape[1]) >= torch.tensor(counts)[:, None]
    return -totals.where(in_tail, -math.inf).logsumexp(1).float()


def _found_in(text: str, other: str) -> tuple[frozenset[int], frozenset[int]]:
    """The places of the words of `text` that `other` has as they are, and of those it respells."""
    if not text or not other:
        return frozenset(), frozenset()
    ours, theirs = words(text, text), words(other, text)
    (chunks,) = jiwer.process_words(" ".join(ours), " ".join(theirs)).alignments
    same, respelt = set[int](), set[int]()
    for equal, group in itertools.groupby(chunks, lambda chunk: chunk.type == "equal"):
        run = list(group)
        start, stop = run[0].ref_start_idx, run[-1].ref_end_idx
        if equal:
            same.update(range(start, stop))
        elif normaliser_for(None, [text]) == "english":
            written = theirs[run[0].hyp_start_idx : run[-1].hyp_end_idx]
            respelt.update(start + place for place in _respelt(ours[start:stop], written))
    return frozenset(same), frozenset(respelt)


def _respelt(meant: Sequence[str], written: Sequence[str]) -> set[int]:
    """The places of the words that the English normaliser finds in another form: "i'm", "i am"."""
    plain, english = f" {' '.join(written)} ", f" {comparable(' '.join(written), 'english')} "
    found = set[int]()
    for start in range(len(meant) if written else 0):
        for stop in range(start + 1, min(start + _LONGEST_RESPELLING, len(meant)) + 1):
            phrase = " ".join(meant[start:stop])
            form = comparable(phrase, "english")
            if form and f" {form} " in english and f" {phrase} " not in plain:
                found.update(range(start, stop))
    return found
