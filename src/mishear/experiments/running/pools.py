"""Workers on this machine. They write straight into the run folder."""

import ctypes
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:  # A new process must limit its threads before it imports torch or NumPy.
    from mishear.experiments.running.site import Site
    from mishear.experiments.running.worker import Receipt, Task
    from mishear.experiments.store import RunFolder


class Workers(Protocol):
    """Somewhere to run jobs. Each worker has a `Site`, which keeps its models loaded."""

    def count(self) -> int: ...

    def capacity(self) -> int:
        """How many calls to keep under way."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Call `function(site, *arguments)` on a free worker."""

    def share(self, paths: Sequence[str]) -> None:
        """Make these files and folders known to every site's `locate`."""

    def run_batch(self, folder: "RunFolder", tasks: Sequence["Task"]) -> Future["Receipt"]: ...

    def close(self) -> None:
        """Stop what is under way, keeping as much of it as can be kept."""


class LocalWorkers:
    """One thread of this process, or several processes with a GPU or a share of the cores each."""

    def __init__(self, count: int, device: str | None, trust: bool) -> None:
        self._count, self._device, self._trust = count, device, trust
        # No lock guards the flag, so a worker that is killed cannot leave one held.
        self._stop = multiprocessing.RawValue(ctypes.c_bool, False)
        self._thread = ThreadPoolExecutor(1)
        self._site: Site | None = None
        # A pool for each process: one that dies takes no other's work with it.
        self._pools: dict[int, ProcessPoolExecutor] = {}
        self._latest: dict[int, Future[Any]] = {}

    def count(self) -> int:
        return self._count

    def capacity(self) -> int:
        return self._count

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if self._count == 1:
            self._site = self._site or _new_site(self._device, self._trust, self._stop)
            return self._thread.submit(function, self._site, *arguments)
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

    def share(self, paths: Sequence[str]) -> None:
        """They are on this machine already."""

    def run_batch(self, folder: "RunFolder", tasks: Sequence["Task"]) -> Future["Receipt"]:
        from mishear.experiments.running.worker import run_batch

        return self.submit(run_batch, folder, tasks)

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
                multiprocessing.get_context("spawn"),  # CUDA does not survive a fork.
                _start_process,
                (index, self._count, self._device, self._trust, self._stop),
            )
        return self._pools[index]


_process_site: "Site"


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(_process_site, *arguments)


def _new_site(device: str | None, trust: bool, stop: Any) -> "Site":
    from mishear.experiments.running.site import Site

    return Site(device, trust, should_stop=lambda: stop.value)


def _start_process(index: int, count: int, device: str | None, trust: bool, stop: Any) -> None:
    global _process_site
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The runner passes Ctrl-C on through `stop`.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = max(1, (cores or 1) // count)
    for library in ("OMP", "MKL", "OPENBLAS"):
        os.environ.setdefault(f"{library}_NUM_THREADS", str(threads))
    import torch

    torch.set_num_threads(min(threads, torch.get_num_threads()))
    if device in (None, "cuda") and torch.cuda.is_available():
        device = f"cuda:{index % torch.cuda.device_count()}"
    _process_site = _new_site(device, trust, stop)


def _end_with_parent() -> None:
    """A killed runner must leave no process behind that writes into its folder."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
