"""Workers of a Dask cluster, which need not see the runner's disk.

A batch travels with the files that its jobs have so far, runs in a scratch run folder for a slice
of time, and returns the files that changed. Checkpoints are among them, so a lost worker or a
killed runner costs one slice at most.
"""

import asyncio
import contextlib
import dataclasses
import socket
import tempfile
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

from mishear.errors import InputError, first_line
from mishear.experiments.folder import RunFolder
from mishear.experiments.own_code import OwnModule
from mishear.experiments.running.batch import JobOrder, Receipt, run_batch
from mishear.experiments.running.plugins import RunPlugin, distributed, unpack
from mishear.experiments.running.pools import POLL_S, WorkerOptions
from mishear.experiments.running.worker import Worker
from mishear.experiments.sources import short_id
from mishear.storage.identity import members

SLICE_S = 120.0
CONNECT_S = 10
_NO_LIMIT = "start the workers with --memory-limit 0, or with a higher limit"


class WorkerLost(Exception):
    """Dask gave a batch to a second worker, as it does when the first has died."""


class ClusterWorkers:
    """The workers at a scheduler's address, used for the run in `folder` if there is one."""

    def __init__(
        self, options: WorkerOptions, folder: Path | None, say: Callable[[str], None]
    ) -> None:
        self._options, self._say = options, say
        try:
            self._client = distributed.Client(
                options.scheduler, timeout=CONNECT_S, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot reach a Dask scheduler at {options.scheduler}: {first_line(error)}"
            ) from error
        # Under the same name, a resumed run frees the models that a killed one left loaded.
        owner = short_id(host=socket.gethostname(), at=str(folder)) if folder else uuid.uuid4().hex
        self._name = f"mishear-{owner}"
        self._begun: dict[Future[Any], Any] = {}
        self._said: str | None = None

    def count(self) -> int:
        return len(self._states())

    def capacity(self) -> int:
        """A task that waits tells an adaptive cluster to grow."""
        return self.count() + 1

    def start(self, paths: Sequence[str], modules: Sequence[OwnModule]) -> None:
        plugin = RunPlugin(self._name, self._options.device, self._options.trust, paths, modules)
        try:
            self._client.register_plugin(plugin)
        except Exception as error:  # Whatever a worker raised, or the loss of one.
            raise InputError(
                f"a Dask worker could not start mishear ({first_line(error)}): "
                f"install the same release on each, and {_NO_LIMIT}"
            ) from error

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        # Not Dask's own executor: its future never ends if a worker dies with a finished result
        # and the second try fails.
        task = self._client.submit(_call, self._name, function, *arguments, pure=False)
        return asyncio.run_coroutine_threadsafe(self._fetch(task), self._client.loop.asyncio_loop)

    def run_batch(self, folder: RunFolder, batch: Sequence[JobOrder]) -> Future[Receipt]:
        paths = [path for each in batch for path in _files_of(folder, each) if path.exists()]
        begun = distributed.Event(client=self._client)
        future = self.submit(_run_slice, begun.name, _packed(folder.path, paths), batch, SLICE_S)
        self._begun[future] = begun
        return future

    def finished(self, futures: Collection[Future[Any]]) -> set[Future[Any]]:
        done = wait(futures, POLL_S, FIRST_COMPLETED).done
        states = self._states()
        for future in done & self._begun.keys():
            self._begun.pop(future).clear()
        errors = [future.exception() for future in done if not future.cancelled()]
        died = any(isinstance(error, WorkerLost | distributed.KilledWorker) for error in errors)
        if (trouble := describe_trouble(states, died=died)) and trouble != self._said:
            self._say(trouble)
        self._said = trouble
        return done

    def close(self) -> None:
        if self._client.status == "running":
            # The scheduler may have gone just now, or never have had the plugin.
            with contextlib.suppress(OSError, ValueError):
                self._client.unregister_worker_plugin(self._name)
        self._client.close()

    async def _fetch(self, task: Any) -> Any:
        return await self._client.gather(task, asynchronous=True)

    def _states(self) -> list[dict[str, Any]]:
        with contextlib.suppress(OSError):
            if self._client.status == "running":
                return list(self._client.scheduler_info(n_workers=-1)["workers"].values())
        raise InputError("the Dask scheduler is gone: run the same command again to resume")


def describe_trouble(states: Sequence[Mapping[str, Any]], *, died: bool = False) -> str | None:
    """What holds the run up, from what the scheduler knows of each worker."""
    if not states:
        return "Waiting: the Dask scheduler has no workers."
    paused = [state for state in states if state["status"] == "paused"]
    limits = [state["memory_limit"] for state in paused or states if state["memory_limit"]]
    advice = f" Dask allows each {min(limits) / 1e9:.2g} GB: {_NO_LIMIT}." if limits else ""
    if paused:
        return f"Waiting: {len(paused)} of {len(states)} Dask workers paused for memory.{advice}"
    return f"A Dask worker died.{advice}" if died else None


def _call(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    plugin = distributed.get_worker().plugins[name]
    with plugin.turn:
        return function(plugin.worker, *arguments)


def _run_slice(
    worker: Worker,
    attempt: str,
    files: Mapping[str, bytes],
    batch: Sequence[JobOrder],
    slice_s: float,
) -> Receipt:
    # Dask would offer a fatal batch to four workers in turn. The dispatcher counts the tries.
    begun = distributed.Event(attempt)
    if begun.is_set():
        raise WorkerLost("Dask lost the worker that had it")
    begun.set()
    with tempfile.TemporaryDirectory(dir=distributed.get_worker().local_directory) as scratch:
        folder = RunFolder(Path(scratch))
        folder.create()
        unpack(folder.path, files)
        receipt = run_batch(worker, folder, batch, slice_s)
        # Records come last, here as on one machine: a record vouches for the other files.
        paths = sorted(members(folder.path).values(), key=lambda path: path.parent.name == "jobs")
        after = _packed(folder.path, paths)
    changed = {name: content for name, content in after.items() if content != files.get(name)}
    return dataclasses.replace(receipt, files=changed)


def _files_of(folder: RunFolder, order: JobOrder) -> list[Path]:
    job_id = order.job.entry.id
    paths = [folder.record(job_id), folder.checkpoint(job_id), folder.example(job_id)]
    if sha256 := folder.read_record(job_id).original_sha256:
        paths.append(folder.original(sha256))
    return paths


def _packed(root: Path, paths: Sequence[Path]) -> dict[str, bytes]:
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
