"""The one loop of all methods. Searches step together, so that their clips share batches."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import torch

from mishear.attacks.loop.search import Assignment, Search
from mishear.attacks.loop.views import Query, Reply, SharedViews, checked_finite, read_all
from mishear.attacks.problem import Feedback, Proposal

_T = TypeVar("_T")


def step(search: Search) -> Generator[list[Query], Mapping[Query, Reply], None]:
    """One step on the paper's

        loss = model_loss(f(offset ‖ ((x + clip(δ, ±ε) + g) * r)), target) + α · β · p(δ)

    The model is asked by a `yield`, so that the caller can batch the copies of many searches.
    """
    problem, delta = search.problem, search.delta
    example = problem.bounds.example(delta).requires_grad_()  # x + clip(δ, ±ε), in 16 bits
    copies = example.expand(search.copies, -1)
    if channel := search.channel:
        copies = channel(copies, search.draws())  # offset ‖ ((… + g) * r)

    asked, guarding = search.queries(copies.detach()), search.guard_query(copies.detach())
    replies = yield [*asked, *filter(None, [guarding])]
    answers = [replies[query] for query in asked]  # model_loss(f(…), target) of each copy

    gradients = torch.stack([answer.gradient for answer in answers]) / len(answers)
    if guarding:
        gradients[0] += replies[guarding].gradient
    (gradient,) = torch.autograd.grad(copies, example, gradients)
    loss = sum(answer.loss for answer in answers) / len(answers)
    checked_finite(problem.model.name, loss, gradient)
    successes = sum(problem.goal.reached(answer.transcript) for answer in answers)
    share, transcript = successes / len(answers), answers[0].transcript
    feedback = Feedback(delta, gradient, loss, share, search.share_done, transcript)
    search.move(feedback)  # The method weighs in α · β · p(δ), or what it has in its place.

    yield []  # What follows uses the exact model, which searches share.
    search.count(copies.shape[1], replies[guarding] if guarding else None)
    search.record(example.detach(), feedback)


def search_together(
    assignments: Iterable[tuple[int, Assignment]], batch_size: int
) -> Iterator[tuple[int, Proposal]]:
    """Search `batch_size` problems at a time, and yield each under its key when it ends."""
    waiting, views = iter(assignments), SharedViews()
    active: dict[int, Search] = {}
    with _OneCoreEach() as cores:
        while True:
            for key, assignment in islice(waiting, batch_size - len(active)):
                active[key] = Search(assignment, views)
            if not active:
                return
            ended = [key for key, search in active.items() if search.done or search.told_to_stop()]
            for key in ended:
                yield key, active.pop(key).finish()
            if not ended:
                _step_together(list(active.values()), cores)


def _step_together(searches: Sequence[Search], cores: "_OneCoreEach") -> None:
    steps = {search: step(search) for search in searches if not search.verifying}
    for search in searches:
        if search not in steps:
            search.verify()
    queries = cores.each(lambda search: next(steps[search]), steps)
    replies = read_all(list(chain.from_iterable(queries)))
    cores.each(lambda search: steps[search].send(replies), steps)
    for rest in steps.values():
        next(rest, None)


class _OneCoreEach(ThreadPoolExecutor):
    """Does each search's own work on a core of its own, so that a GPU waits less for them."""

    def __init__(self) -> None:
        self._cores = torch.get_num_threads()
        super().__init__(self._cores, initializer=self._use_one_core)

    @staticmethod
    def _use_one_core() -> None:
        torch.get_num_threads()  # A thread's first call takes the default, and would undo ours.
        torch.set_num_threads(1)

    def each(self, work: Callable[[Search], _T], searches: Iterable[Search]) -> list[_T]:
        work, searches = torch.enable_grad()(work), list(searches)
        if self._cores == 1 or len(searches) < 2 or not searches[0].view.batch_samples:
            return [work(search) for search in searches]
        try:
            return list(self.map(work, searches))
        finally:
            torch.set_num_threads(self._cores)  # A worker's setting is new threads' default too.
