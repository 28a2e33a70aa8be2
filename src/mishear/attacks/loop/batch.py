"""The tensors of searches that step together, with a leading axis of clips, on the model's device.

Each search decides for itself, in plain Python on the CPU. The batch does all their arithmetic.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from mishear.attacks.bounds import Limits
from mishear.attacks.loop.search import Search
from mishear.attacks.loop.views import device_of
from mishear.attacks.problem import Descend, Descent, Move
from mishear.channel.batches import send
from mishear.hearing.frames import Frames
from mishear.hearing.patches import power, total
from mishear.ragged import Ragged, sent
from mishear.storage.files import strict_json

_OWN_KEYS = {"steps", "max_passes", "min_snr_db", "min_peak_snr_db"}


def kind_of(search: Search) -> Hashable:
    """Searches of one kind can share a batch."""
    problem, channel = search.problem, search.problem.channel
    return (
        id(problem.model),
        device_of(search.view),
        id(problem.guard and problem.guard.model),
        (type(search.stepper), search.method.pass_share, search.copies),
        (type(problem.penalty), problem.bounds.by_sample, problem.around is None),
        problem.recipe.model_dump_json(exclude=_OWN_KEYS),
        channel and (strict_json(dict(channel.description)), *map(type, channel.steps)),
    )


@dataclass(frozen=True)
class Fetched:
    """What one search needs of a step, on the CPU."""

    delta: Tensor
    example: Tensor
    gradient: Tensor
    """Empty for a search that has a descent."""
    flaw: float
    """NaN unless the gradient is finite."""
    score: float
    energy: float
    nmr: float


class Batch:
    def __init__(self, searches: Sequence[Search]) -> None:
        self.searches, first = searches, searches[0]
        self._problems = problems = [search.problem for search in searches]
        self._device, self._lengths = device_of(first.view), [len(p.original) for p in problems]
        self.limits = Limits.of([problem.bounds for problem in problems], self._device)
        self._frames = Frames(self._lengths, first.problem.model.rate, self._device)
        self._scores = first.problem.penalty.together([p.penalty for p in problems], self._frames)
        self._descent: Descent | None = None
        if descent := getattr(first.stepper, "descent", None):
            self._descent = descent(problems, self.limits, self._frames)
            self._share(self._descent.memory)
        self._hold(torch.zeros_like(self.limits.original))

    @property
    def delta(self) -> Tensor:
        """With whatever δ a stepper has put in the place of its row."""
        for search, row in zip(self.searches, self._rows, strict=True):
            if search.delta is not row:
                search.delta = row.copy_(search.delta, non_blocking=True)
        return self._delta

    def copies(self, examples: Tensor) -> Ragged:
        """What the model is given: each search's copies in turn."""
        heard, count = self._with_surroundings(examples), self.searches[0].copies
        draws = {row: its for row, search in enumerate(self.searches) if (its := search.draws())}
        if len(draws) == len(self.searches):
            return send(heard, list(draws.values()))
        lengths = [length for length in heard.lengths for _ in range(count)]
        dry = heard.values.repeat_interleave(count, 0)
        if not draws:
            return Ragged(dry, lengths)
        chosen = heard.values[sent(list(draws), self._device)]
        wet = send(
            Ragged(chosen, [heard.lengths[row] for row in draws]).trimmed(), [*draws.values()]
        )
        places = [row * count + copy for row in draws for copy in range(count)]
        for place, length in zip(places, wet.lengths, strict=True):
            lengths[place] = length
        dry, through = (pad(x, (0, max(lengths) - x.shape[1])) for x in (dry, wet.values))
        return Ragged(dry.index_copy(0, sent(places, self._device), through), lengths)

    @torch.no_grad()
    def fetch(self, examples: Tensor, gradient: Tensor) -> list[Fetched]:
        """In one transfer, since each would wait for the device."""
        change = examples - self.limits.original
        energy = change.square().sum(1)
        is_followed = any(search.is_followed for search in self.searches)
        nmr = self._nmr(change) if is_followed else energy
        figures = torch.stack([(0 * gradient).sum(1), self._scores(change), energy, nmr], 1)
        signals = [self._delta, examples, gradient[:, :0] if self._descent else gradient]
        *signals, figures = (
            torch.cat([*signals, figures], 1)
            .cpu()
            .split([x.shape[1] for x in (*signals, figures)], 1)
        )
        rows = (Ragged(x, [min(n, x.shape[1]) for n in self._lengths]).rows() for x in signals)
        return [Fetched(*own, *its) for *own, its in zip(*rows, figures.tolist(), strict=True)]

    @torch.no_grad()
    def descend(self, gradient: Tensor, moves: Sequence[Move]) -> None:
        """Move the rows that ask for it. The others have a δ of their own making."""
        asked = {row: move.numbers for row, move in enumerate(moves) if isinstance(move, Descend)}
        if not (asked and self._descent):
            return
        anyones = next(iter(asked.values()))
        numbers = sent([asked.get(row, anyones) for row in range(len(moves))], self._device)
        moved = self._descent(self._delta, gradient, numbers.float().split(1, 1))
        self._hold(self.limits.project(moved))
        for row in asked:
            self.searches[row].delta = self._rows[row]

    def _hold(self, delta: Tensor) -> None:
        self._delta = delta.contiguous()
        self._rows = Ragged(self._delta, self._lengths).rows()

    def _share(self, memory: dict[str, Tensor]) -> None:
        """Each search brings its rows from its last batch or its checkpoint, and keeps a view."""
        for name, whole in memory.items():
            rows = torch.view_as_real(whole) if whole.is_complex() else whole
            for search, row in zip(self.searches, rows, strict=True):
                if (known := search.memory.get(name)) is not None:
                    row[: len(known)].copy_(known[: len(row)])
                search.memory[name] = row

    def _with_surroundings(self, examples: Tensor) -> Ragged:
        if self._problems[0].around is None:
            return Ragged(examples, self._lengths)
        spans = zip(self._problems, Ragged(examples.cpu(), self._lengths).rows(), strict=True)
        return Ragged.of([problem.heard(span) for problem, span in spans]).to(self._device)

    def _nmr(self, change: Tensor) -> Tensor:
        return total(power(self._frames.stft(change)) * self._nmr_weights).flatten()

    @cached_property
    def _nmr_weights(self) -> Tensor:
        return self._frames.of_each([problem.masking.nmr_weights for problem in self._problems])
