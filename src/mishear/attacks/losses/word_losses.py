"""The view of a search that spends its change on the words that are the easiest to make wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from mishear.attacks.loop.views import search_views
from mishear.models.base import Reading, Recogniser, SearchOptions, SearchView
from mishear.models.words import UNREAD, by_word
from mishear.verdicts.goals import Goal


def cheapest_view(model: Recogniser, options: SearchOptions, goal: Goal) -> Sequence[SearchView]:
    """For a method that asks the exact model itself. Other models keep their one loss a clip."""
    words = by_word(model.search_views(options)[0])
    return [_Unread(words or search_views(model, options, goal)[0])]


@dataclass(frozen=True)
class _Unread:
    view: SearchView

    @property
    def batch_samples(self) -> int:
        return self.view.batch_samples

    def __call__(self, clips: Sequence[Tensor], targets: Sequence[Any]) -> Reading:
        return Reading(self.view(clips, targets).losses, [UNREAD] * len(clips))

    def passes(self, samples: int) -> float:
        return self.view.passes(samples)
