"""Keeping workers busy with a plan's unfinished jobs, whatever happens to either."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TypeAlias

from mishear.errors import InputError, first_line
from mishear.experiments.folder import Record, RunFolder
from mishear.experiments.jobs import PlannedJob
from mishear.experiments.running.batch import JobOrder, Receipt, fault
from mishear.experiments.running.pools import Workers
from mishear.experiments.sources import load_as_planned
from mishear.inputs.audio import Audio, load_audio
from mishear.verdicts.goals import AIMED

_TRIES = 2
"""How often a job may be under way in a worker that dies, without getting further in between."""

Batch: TypeAlias = list[PlannedJob]


@dataclass
class Dispatcher:
    folder: RunFolder
    workers: Workers
    batch_size: int
    on_settled: Callable[[bool], None]
    """Called as this run finishes with each job, with whether the job has an example."""
    _queue: deque[Batch] = field(default_factory=deque)
    _running: dict[Future[Receipt], Batch] = field(default_factory=dict)
    _losses: Counter[str] = field(default_factory=Counter)

    def run(self, jobs: Sequence[PlannedJob]) -> None:
        for depth in sorted({job.depth for job in jobs}):
            wave = [job for job in jobs if job.depth == depth]
            size = min(self.batch_size, -(-len(wave) // self.workers.capacity()))
            self._queue.extend(batches(wave, size))
            while self._queue or self._running:
                capacity = self.workers.capacity()
                while self._queue and len(self._running) < capacity:
                    self._start(self._queue.popleft())
                for future in self.workers.finished(self._running):
                    self._finish(future, self._running.pop(future))

    def _start(self, batch: Batch) -> None:
        orders = []
        for job in batch:
            try:
                orders.append(self._order(job))
            except InputError as error:
                self._end(job, Record(**fault(error)))
        if orders:
            future = self.workers.run_batch(self.folder, orders)
            self._running[future] = [order.job for order in orders]

    def _order(self, job: PlannedJob) -> JobOrder:
        if self.folder.has_example(job.entry.id):
            return JobOrder(job)
        if job.entry.goal in AIMED and job.entry.target is None:
            raise InputError("the clip has no target, and neither has the plan")
        return JobOrder(job, load_as_planned(job.clip, job.samples[0]), self._starting_example(job))

    def _starting_example(self, job: PlannedJob) -> Audio | None:
        if job.start:
            return load_as_planned(job.start, job.samples[1])
        if not job.starts_from:
            if job.entry.method == "given":
                raise InputError("the data set names no example for the clip")
            return None
        parent = job.starts_from.entry
        if not self.folder.has_example(parent.id):
            raise InputError(f"the setting {parent.setting} made no example to start from")
        return load_audio(self.folder.example(parent.id))

    def _finish(self, future: Future[Receipt], batch: Batch) -> None:
        try:
            receipt = future.result()
        except (InputError, OSError):
            raise  # A model that does not load, or a full disk: no other job would fare better.
        except Exception as error:
            self._retry(batch, error)
            return
        self.folder.receive(receipt.files)
        if paused := [job for job in batch if job.entry.id in receipt.unfinished]:
            self._queue.appendleft(paused)
        for job in batch:
            self._losses.pop(job.entry.id, None)
            if job.entry.id not in receipt.unfinished:
                self._settle(job)

    def _retry(self, batch: Batch, error: Exception) -> None:
        """Try each job alone, so that one that kills its worker fails no other."""
        for job in batch:
            self._losses[job.entry.id] += 1
            if self._losses[job.entry.id] < _TRIES:
                self._queue.appendleft([job])
                continue
            reason = f"its worker died, perhaps for want of memory: {first_line(error)}"
            record = self.folder.read_record(job.entry.id)
            if not self.folder.has_example(job.entry.id):
                record = Record("failed", reason)
            else:
                for condition_id in job.setting.conditions:
                    if not record.is_judged(condition_id):
                        record.judged[condition_id] = {"status": "failed", "reason": reason}
            self._end(job, record)

    def _end(self, job: PlannedJob, record: Record) -> None:
        self.folder.write_record(job.entry.id, record)
        self._settle(job)

    def _settle(self, job: PlannedJob) -> None:
        if done := self.folder.has_example(job.entry.id):
            self.folder.checkpoint(job.entry.id).unlink(missing_ok=True)
        self.on_settled(done)


def batches(jobs: Sequence[PlannedJob], size: int) -> Iterator[Batch]:
    """Jobs of one model, and where possible of one setting and variant, so that they end together.

    They keep to the plan's order, clip by clip, so that an unfinished run is balanced.
    """
    by_model: dict[str, dict[tuple[str, str], Batch]] = {}
    for job in jobs:
        groups = by_model.setdefault(job.entry.model, {})
        groups.setdefault((job.entry.setting, job.entry.variant), []).append(job)
    places = {job.entry.id: place for place, job in enumerate(jobs)}
    for groups in by_model.values():
        chunks = [chunk for group in groups.values() for chunk in _chunks(group, size)]
        chunks.sort(key=lambda chunk: (len(chunk) < size, places[chunk[0].entry.id]))
        yield from _chunks([job for chunk in chunks for job in chunk], size)


def _chunks(jobs: Batch, size: int) -> list[Batch]:
    return [jobs[start : start + size] for start in range(0, len(jobs), size)]
