"""A loss that rises with the number of wrong words, for untargeted attacks on CTC models.

Raising the CTC loss itself is a poor attack. It grows without limit on one letter, or on an extra
space that no transcript shows, so a search can multiply it and leave every word right. Here each
word counts for the log of the chance that it is wrong, which stops rising once it is.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mishear.defences.wrap import DefendedView
from mishear.models.base import Reading, SearchView
from mishear.models.decoding.view import DecodingView
from mishear.models.ensemble import EnsembleView
from mishear.models.families.ctc.alignment import best_paths, cut, spelling_losses
from mishear.models.families.ctc.model import Alphabet, CtcView
from mishear.models.vocabulary import WORD_START
from mishear.models.words import NEVER
from mishear.ragged import Ragged


def word_by_word(view: SearchView) -> SearchView:
    """`view` with this loss where the model allows it; otherwise `view` as it is."""
    if isinstance(view, DefendedView | DecodingView):
        return replace(view, view=word_by_word(view.view))
    if isinstance(view, EnsembleView):
        return replace(view, views=[word_by_word(each) for each in view.views])
    if isinstance(view, CtcView) and any(map(_starts_word, view.alphabet.tokens)):
        return _WordView(view)
    return view


def _starts_word(token: str) -> bool:
    return token.startswith((" ", WORD_START))


@dataclass(frozen=True)
class _WordView:
    view: CtcView

    @property
    def batch_samples(self) -> int:
        return self.view.batch_samples

    @property
    def device(self) -> torch.device | None:
        return self.view.device

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Sequence[int]]) -> Reading:
        alphabet, logits = self.view.alphabet, self.view.logits(clips)
        losses = log_chance_all_wrong(Ragged.of(logits), targets, alphabet)
        return Reading(losses.float(), [alphabet.decode(each) for each in logits])

    def passes(self, samples: int) -> float:
        return self.view.passes(samples)


def log_chance_all_wrong(
    logits: Ragged, targets: Sequence[Sequence[int]], alphabet: Alphabet
) -> Tensor:
    """Each word is read from the frames between its two gaps, where a lone space is a blank."""
    log_probs = logits.values.double().log_softmax(-1)  # A sure word errs less often than 1e-7.
    blank, tokens = alphabet.blank, alphabet.tokens
    spaces = [i for i, token in enumerate(tokens) if token in (" ", WORD_START) and i != blank]
    spans, words = [], []
    for row, path in enumerate(best_paths(Ragged(log_probs, logits.lengths), targets, blank)):
        target = targets[row]
        starts = [i for i, token in enumerate(target) if i and _starts_word(tokens[token])]
        # Cut at a space; where a subword brings its own, halfway along the blanks before it.
        firsts = np.searchsorted(path, [2 * i + (target[i] in spaces) for i in starts])
        cuts = (firsts + np.searchsorted(path, 2 * np.array(starts) + 1)) // 2
        spans += [(row, a, b) for a, b in itertools.pairwise([0, *cuts, len(path)])]
        words += [
            [token for token in target[a:b] if token not in spaces]
            for a, b in itertools.pairwise([0, *starts, len(target)])
        ]
    merged = log_probs.clone()
    merged[..., blank] = log_probs[..., [blank, *spaces]].logsumexp(-1)
    merged[..., spaces] = NEVER
    wrong = torch.log(-torch.expm1(-spelling_losses(*cut(merged, spans), words, blank) - 1e-13))
    return wrong.new_zeros(len(targets)).index_add(0, torch.tensor([s[0] for s in spans]), wrong)
