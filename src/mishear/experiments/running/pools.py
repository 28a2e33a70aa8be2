"""Workers on this machine. They write straight into the run folder."""

import ctypes
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from mishear.errors import InputError, first_line

if TYPE_CHECKING:  # A new process must limit its threads before it imports torch or NumPy.
    from mishear.experiments.folder import RunFolder
    from mishear.experiments.own_code import OwnModule
    from mishear.experiments.running.batch import JobOrder, Receipt
    from mishear.experiments.running.worker import Worker

MAX_PROCESSES = 256
POLL_S = 1.0
START_METHOD = "spawn"  # CUDA does not survive a fork.


@dataclass(frozen=True)
class WorkerOptions:
    """The arguments of `run_plan` that say where jobs run."""

    jobs: int = 1
    scheduler: str | None = None
    device: str | None = None
    trust: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.jobs <= MAX_PROCESSES:
            raise InputError(f"--jobs must be 1 to {MAX_PROCESSES}, not {self.jobs}")
        if self.jobs > 1 and self.scheduler is not None:
            raise InputError(
                "give --jobs or --scheduler, not both: a cluster brings its own workers"
            )


class Workers(Protocol):
    """Somewhere to run jobs."""

    def count(self) -> int: ...

    def capacity(self) -> int:
        """How many calls to keep under way."""

    def start(self, paths: Sequence[str], modules: Sequence["OwnModule"]) -> None:
        """Let every worker find these files, folders and modules."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Call `function(worker, *arguments)` on a free `Worker`."""

    def run_batch(self, folder: "RunFolder", batch: Sequence["JobOrder"]) -> Future["Receipt"]: ...

    def finished(self, futures: Collection[Future[Any]]) -> set[Future[Any]]:
        """Those that have ended, after a short wait for the first."""

    def close(self) -> None:
        """Stop what is under way, keeping as much of it as can be kept."""


def call_each(
    workers: Workers, function: Callable[..., Any], calls: Iterator[tuple[Any, ...]]
) -> Iterator[tuple[int, Any]]:
    """Each call's number and answer, as they come."""
    running: dict[Future[Any], int] = {}
    numbered = enumerate(calls)
    while True:
        while len(running) < workers.capacity() and (call := next(numbered, None)):
            running[workers.submit(function, *call[1])] = call[0]
        if not running:
            return
        for future in workers.finished(running):
            error = future.exception()
            if error and not isinstance(error, InputError | OSError):
                cause = f"{type(error).__name__}: {first_line(error)}"
                raise InputError(f"a worker could not run the model: {cause}") from error
            yield running.pop(future), future.result()


def nth_device(device: str | None, number: int) -> str | None:
    """The workers of a machine take its GPUs in turn, unless the user has named one."""
    import torch

    if device in (None, "cuda") and torch.cuda.device_count() > 1:
        return f"cuda:{number % torch.cuda.device_count()}"
    return device


class LocalWorkers:
    """One thread of this process, or several processes with a GPU or a share of the cores each."""

    def __init__(self, options: WorkerOptions) -> None:
        self._options, self._count = options, options.jobs
        # No lock guards the flag, so a worker that is killed cannot leave one held.
        self._stop = multiprocessing.RawValue(ctypes.c_bool, False)
        self._thread = ThreadPoolExecutor(1)
        self._worker: Worker | None = None
        # A pool for each process: one that dies takes no other's work with it.
        self._pools: dict[int, ProcessPoolExecutor] = {}
        self._latest: dict[int, Future[Any]] = {}

    def count(self) -> int:
        return self._count

    def capacity(self) -> int:
        return self._count

    def start(self, paths: Sequence[str], modules: Sequence["OwnModule"]) -> None:
        """They are on this machine already, and a new process inherits `sys.path`."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if self._count == 1:
            options = self._options
            self._worker = self._worker or _new_worker(options.device, options.trust, self._stop)
            return self._thread.submit(function, self._worker, *arguments)
        index = next(
            i for i in range(self._count) if i not in self._latest or self._latest[i].done()
        )
        try:
            future = self._pool(index).submit(_call, function, *arguments)
        except BrokenProcessPool:
            self._pools.pop(index).shutdown()
            future = self._pool(index).submit(_call, function, *arguments)
        self._latest[index] = future
        return future

    def run_batch(self, folder: "RunFolder", batch: Sequence["JobOrder"]) -> Future["Receipt"]:
        from mishear.experiments.running.batch import run_batch

        return self.submit(run_batch, folder, batch)

    def finished(self, futures: Collection[Future[Any]]) -> set[Future[Any]]:
        return wait(futures, POLL_S, FIRST_COMPLETED).done

    def close(self) -> None:
        self._stop.value = True
        # Each process takes a moment to leave, so they are waited for together.
        with ThreadPoolExecutor(self._count) as waiters:
            for pool in self._pools.values():
                waiters.submit(pool.shutdown)
        self._thread.shutdown(cancel_futures=True)

    def _pool(self, index: int) -> ProcessPoolExecutor:
        if index not in self._pools:
            self._pools[index] = ProcessPoolExecutor(
                1,
                multiprocessing.get_context(START_METHOD),
                _start_process,
                (index, self._options, self._stop),
            )
        return self._pools[index]


_process_worker: "Worker"


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(_process_worker, *arguments)


def _new_worker(device: str | None, trust: bool, stop: Any) -> "Worker":
    from mishear.experiments.running.worker import Worker

    return Worker(device, trust, should_stop=lambda: stop.value)


def _start_process(index: int, options: WorkerOptions, stop: Any) -> None:
    global _process_worker
    for sent_to_the_group in (signal.SIGINT, signal.SIGTERM):
        signal.signal(sent_to_the_group, signal.SIG_IGN)  # The runner passes it on through `stop`.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = max(1, (cores or 1) // options.jobs)
    for library in ("OMP", "MKL", "OPENBLAS"):
        os.environ.setdefault(f"{library}_NUM_THREADS", str(threads))
    import torch

    torch.set_num_threads(min(threads, torch.get_num_threads()))
    _process_worker = _new_worker(nth_device(options.device, index), options.trust, stop)


def _end_with_parent() -> None:
    """A killed runner must leave no process behind that writes into its folder."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
