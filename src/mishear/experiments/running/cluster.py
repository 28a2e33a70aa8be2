"""Workers of a Dask cluster, which need not see the runner's disk.

A batch travels with the files that its jobs have so far, runs in a scratch run folder for a slice
of time, and returns the files that changed. Checkpoints are among them, so a lost worker or a
killed runner costs one slice at most.
"""

import contextlib
import dataclasses
import os
import shutil
import socket
import tempfile
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from mishear.errors import InputError, first_line, import_extra
from mishear.experiments.running.site import Site
from mishear.experiments.running.worker import Receipt, Task, run_batch
from mishear.experiments.sources import digest, files_under, members
from mishear.experiments.store import RunFolder

distributed = import_extra("distributed", "cluster", "--scheduler")

SLICE_S = 120.0
CONNECT_S = 10


class ClusterWorkers:
    """The workers at a scheduler's address, used for the run in `folder` if there is one."""

    def __init__(self, address: str, device: str | None, trust: bool, folder: Path | None) -> None:
        try:
            self._client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot reach a Dask scheduler at {address}: {first_line(error)}"
            ) from error
        self._executor = self._client.get_executor(pure=False)
        # Under the same name, a resumed run frees the models that a killed one left loaded.
        owner = digest(socket.gethostname(), str(folder)) if folder else uuid.uuid4().hex
        self._plugin = _SitePlugin(f"mishear-{owner}", device, trust)
        self._client.register_plugin(self._plugin)
        self._shared: list[str] = []

    def count(self) -> int:
        if self._client.status != "running":
            raise InputError("the Dask scheduler is gone: run the same command again to resume")
        return len(self._client.nthreads())

    def capacity(self) -> int:
        """A task that waits tells an adaptive cluster to grow."""
        return self.count() + 1

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._executor.submit(_call, self._plugin.name, function, *arguments)

    def share(self, paths: Sequence[str]) -> None:
        plugin = _FilesPlugin(_files_name(self._plugin.name), paths)
        self._client.register_plugin(plugin)
        self._shared.append(plugin.name)

    def run_batch(self, folder: RunFolder, tasks: Sequence[Task]) -> Future[Receipt]:
        paths = [path for task in tasks for path in _files_of(folder, task) if path.exists()]
        return self.submit(_run_slice, _packed(folder.path, paths), tasks, SLICE_S)

    def close(self) -> None:
        if self._client.status == "running":
            with contextlib.suppress(OSError):  # The scheduler may have gone just now.
                for name in (self._plugin.name, *self._shared):
                    self._client.unregister_worker_plugin(name)
        self._client.close()


class _SitePlugin(distributed.WorkerPlugin):  # type: ignore[name-defined]
    """Gives each worker, also one that joins later, a site for as long as the run lasts."""

    def __init__(self, name: str, device: str | None, trust: bool) -> None:
        self.name, self.device, self.trust = name, device, trust

    def setup(self, worker: Any) -> None:
        def locate(path: str) -> str:
            return worker.plugins[_files_name(self.name)].copies.get(path, path)

        self.stop = threading.Event()
        self.site = Site(self.device, self.trust, self.stop.is_set, locate)
        self.turn = threading.Lock()  # A worker's threads share the model.

    def teardown(self, worker: Any) -> None:
        self.stop.set()


class _FilesPlugin(distributed.WorkerPlugin):  # type: ignore[name-defined]
    """Copies rooms, devices and noise to each worker, once."""

    def __init__(self, name: str, paths: Sequence[str]) -> None:
        self.name = name
        files = [file for path in paths for file in members(Path(path)).values()]
        self.names = {path: _without_root(Path(path)) for path in paths}
        self.files = {_without_root(file): file.read_bytes() for file in files}

    def setup(self, worker: Any) -> None:
        # The copies keep their places relative to each other, which a list of responses needs.
        self.folder = Path(worker.local_directory) / self.name
        self.copies = {path: str(self.folder / name) for path, name in self.names.items()}
        _unpack(self.folder, self.files)

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _without_root(path: Path) -> str:
    return "/".join(Path(os.path.normpath(path)).parts[1:])


def _files_name(site_name: str) -> str:
    return f"{site_name}-files"


def _call(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    plugin = distributed.get_worker().plugins[name]
    with plugin.turn:
        return function(plugin.site, *arguments)


def _run_slice(
    site: Site, files: Mapping[str, bytes], tasks: Sequence[Task], slice_s: float
) -> Receipt:
    with tempfile.TemporaryDirectory(dir=distributed.get_worker().local_directory) as scratch:
        folder = RunFolder(Path(scratch))
        folder.create()
        _unpack(folder.path, files)
        receipt = run_batch(site, folder, tasks, slice_s)
        # Records come last, here as on one machine: a record vouches for the other files.
        paths = sorted(files_under(folder.path), key=lambda path: path.parent.name == "jobs")
        after = _packed(folder.path, paths)
    changed = {name: content for name, content in after.items() if content != files.get(name)}
    return dataclasses.replace(receipt, files=changed)


def _files_of(folder: RunFolder, task: Task) -> list[Path]:
    job_id = task.job.entry.id
    paths = [folder.record(job_id), folder.checkpoint(job_id), folder.example(job_id)]
    if sha256 := folder.read_record(job_id).original_sha256:
        paths.append(folder.original(sha256))
    return paths


def _packed(root: Path, paths: Sequence[Path]) -> dict[str, bytes]:
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def _unpack(root: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
