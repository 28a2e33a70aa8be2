"""The one loop of all methods. Searches of a kind step together, as one batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from statistics import fmean

import torch
from torch import Tensor

from mishear.attacks.loop.batch import Batch, Fetched, kind_of
from mishear.attacks.loop.search import Assignment, Search
from mishear.attacks.loop.views import Heard, SharedViews, checked_finite, read
from mishear.attacks.problem import Feedback, Proposal
from mishear.hearing.measures import ratio_db
from mishear.ragged import Ragged


@torch.enable_grad()
def step(batch: Batch) -> None:
    """One step on the paper's

    loss = model_loss(f(offset ‖ ((x + clip(δ, ±ε) + g) * r)), target) + α · β · p(δ)
    """
    examples = batch.limits.example(batch.delta).requires_grad_()  # x + clip(δ, ±ε), in 16 bits
    copies = batch.copies(examples)  # offset ‖ ((… + g) * r)
    heard, guarded = _read(batch.searches, copies)  # model_loss(f(…), target)
    wanted = heard.gradient / batch.searches[0].copies + (guarded.gradient if guarded else 0)
    _add_evasion(batch.searches, copies, wanted)
    (gradient,) = torch.autograd.grad(copies.values, examples, wanted)
    _move(batch, examples, gradient, copies, heard, guarded)  # with α · β · p(δ), or so


def search_together(
    assignments: Iterable[tuple[int, Assignment]], batch_size: int
) -> Iterator[tuple[int, Proposal]]:
    """Search `batch_size` problems at a time, and yield each under its key when it ends."""
    waiting, views = iter(assignments), SharedViews()
    active: dict[int, Search] = {}
    batches: list[Batch] = []
    while True:
        for key, assignment in islice(waiting, batch_size - len(active)):
            active[key] = Search(assignment, views)
        if not active:
            return
        if ended := [key for key, search in active.items() if search.done or search.told_to_stop()]:
            yield from ((key, active.pop(key).finish()) for key in ended)
            batches = []  # Their rows go to the next clips.
        elif verifying := [search for search in active.values() if search.verifying]:
            for search in verifying:
                search.verify()
        else:
            batches = batches or _by_kind(active.values())
            for batch in batches:
                step(batch)


def _by_kind(searches: Iterable[Search]) -> list[Batch]:
    kinds = defaultdict(list)
    for search in searches:
        kinds[kind_of(search)].append(search)
    return list(map(Batch, kinds.values()))


def _read(searches: Sequence[Search], copies: Ragged) -> tuple[Heard, Heard | None]:
    """By the model, and each search's first copy by its guard."""
    count, with_gradient = searches[0].copies, searches[0].method.pass_share == 1
    aims = dict(enumerate(aim for search in searches for aim in [search.aim()] * count))
    guarding = {row * count: aim for row, s in enumerate(searches) if (aim := s.guard_aim())}
    heard = read(copies, aims, with_gradient=with_gradient)
    return heard, read(copies, guarding) if guarding else None


def _add_evasion(searches: Sequence[Search], copies: Ragged, gradient: Tensor) -> None:
    for row, search in enumerate(searches):
        if search.evasion:
            first = row * search.copies
            own = gradient[first, : copies.lengths[first]]
            if (
                pull := search.evasion.pull(copies.row(first), search.aim().target, own)
            ) is not None:
                own += pull


def _move(
    batch: Batch,
    examples: Tensor,
    gradient: Tensor,
    copies: Ragged,
    heard: Heard,
    guarded: Heard | None,
) -> None:
    """Each search decides, the batch moves, and each keeps what it has found."""
    fetched, found, moves = batch.fetch(examples, gradient), [], []
    for row, (search, own) in enumerate(zip(batch.searches, fetched, strict=True)):
        first = row * search.copies
        feedback = _feedback(search, own, heard, range(first, first + search.copies))
        found.append(feedback)
        if search.evasion and feedback.success_share and search.evasion.flags(copies.row(first)):
            found[-1] = replace(feedback, success_share=0.0)
            # A search that cannot lower the score would only grow louder in vain.
            feedback = found[-1] if search.evasion.steered else feedback
        told = None
        if guarded and first in guarded.losses:
            told = guarded.losses[first], guarded.transcripts[first]
        moves.append(search.move(feedback, copies.lengths[first], told))
    batch.descend(gradient, moves)
    for search, own, feedback in zip(batch.searches, fetched, found, strict=True):
        search.record(own.example, feedback, own.nmr)


def _feedback(search: Search, own: Fetched, heard: Heard, rows: range) -> Feedback:
    problem, loss = search.problem, sum(heard.losses[row] for row in rows) / len(rows)
    checked_finite(problem.model.name, loss, own.flaw)
    return Feedback(
        delta=own.delta,
        gradient=own.gradient,
        loss=loss,
        success_share=fmean(problem.goal.reached(heard.transcripts[row]) for row in rows),
        share_done=search.share_done,
        transcript=heard.transcripts[rows[0]],
        score=own.score,
        snr_db=ratio_db(problem.bounds.speech_norm**2, own.energy),
    )
