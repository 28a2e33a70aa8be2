"""Attacking one clip, or many."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch import Tensor

from mishear.attacks.loop import search_together
from mishear.attacks.methods import METHODS
from mishear.attacks.problem import Progress
from mishear.attacks.recipes import RecipeLike
from mishear.attacks.request import INTEGRATED, AttackRequest, PreparedAttack, prepare
from mishear.channel.base import Channel, Step
from mishear.errors import InputError
from mishear.goals import Goal
from mishear.inputs.audio import AudioLike
from mishear.models.base import Recogniser
from mishear.results import Result


def attack(
    model: Recogniser,
    audio: AudioLike,
    target: str | None = None,
    *,
    variant: str = "psychoacoustic",
    recipe: RecipeLike = "fast",
    method: str = INTEGRATED,
    goal: str | Goal | None = None,
    steps: int | None = None,
    max_passes: float | None = None,
    min_snr_db: float | None = None,
    min_peak_snr_db: float | None = None,
    rooms: str | os.PathLike[str] | None = None,
    trials: int = 10,
    channel: Channel | Step | None = None,
    penalty: Callable[[Tensor, Tensor], Tensor] | None = None,
    defences: Sequence[str | Step] = (),
    init: AudioLike | None = None,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Callable[[Progress], None] | None = None,
    should_stop: Callable[[], bool] | None = None,
) -> Result:
    """Change `audio` so that `model` writes `target`, and judge the result.

    `audio` is a path, an `Audio` or a pair (samples, rate). `steps`, `max_passes` and the
    SNR bounds replace the recipe's. A `channel` of your own serves both the search and, with
    other draws, the verdict. `penalty(delta, original)` replaces the recipe's score of audibility.
    The search's state is saved to `checkpoint` as it goes, and resumed from there if it is of the
    same attack. Once `should_stop()` is true, the best example so far is judged and returned.
    """
    arguments = dict(locals())
    del arguments["model"]
    request = AttackRequest(**arguments)
    return next(run_requests(model, [request]))[1]


def attack_many(
    model: Recogniser,
    clips: Sequence[AudioLike],
    targets: str | Sequence[str] | None = None,
    *,
    batch_size: int = 32,
    progress: Callable[[int, Progress], None] | None = None,
    **options: Any,
) -> list[Result]:
    """Attack clips of any lengths, `batch_size` at a time; each result holds for its clip alone.

    `targets` is one sentence for all, or one for each. `progress` is given the clip's index too.
    `options` are those of `attack`, except `checkpoint`.
    """
    each = [targets] * len(clips) if targets is None or isinstance(targets, str) else targets
    if len(each) != len(clips):
        raise InputError(f"there are {len(clips)} clips and {len(each)} targets")
    if "checkpoint" in options:
        raise InputError("clips cannot share a checkpoint: to resume many attacks, run a plan")

    def reporter(index: int) -> Callable[[Progress], None] | None:
        return None if progress is None else lambda step: progress(index, step)

    requests = [
        AttackRequest(clip, target, progress=reporter(index), **options)
        for index, (clip, target) in enumerate(zip(clips, each, strict=True))
    ]
    results = dict(run_requests(model, requests, batch_size=batch_size))
    return [results[index] for index in range(len(clips))]


def run_requests(
    model: Recogniser, requests: Sequence[AttackRequest], *, batch_size: int = 1
) -> Iterator[tuple[int, Result]]:
    """Check every request, then yield each one's index and result as it ends."""
    return run_prepared([prepare(model, request) for request in requests], batch_size=batch_size)


def run_prepared(
    attacks: Sequence[PreparedAttack], *, batch_size: int = 1
) -> Iterator[tuple[int, Result]]:
    if batch_size < 1:
        raise InputError(f"the batch size must be 1 or more, not {batch_size}")
    looped = [(i, a.problem) for i, a in enumerate(attacks) if a.request.method == INTEGRATED]
    for index, proposal in search_together(looped, batch_size):
        yield index, attacks[index].judged(proposal)
    for index, other in enumerate(attacks):
        if other.request.method != INTEGRATED:
            yield index, other.judged(METHODS[other.request.method].search(other.problem))
