"""What a run keeps on each Dask worker, also on one that joins later, for as long as it lasts."""

import itertools
import os
import shutil
import socket
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from mishear.errors import import_extra
from mishear.experiments.own_code import OwnModule, forget
from mishear.experiments.running.pools import nth_device
from mishear.experiments.running.worker import Worker
from mishear.storage.identity import members

distributed = import_extra("distributed", "cluster", "--scheduler")


class RunPlugin(distributed.WorkerPlugin):  # type: ignore[name-defined]
    """A `Worker`, with copies of the plan's rooms, devices, noise and own modules."""

    def __init__(
        self,
        name: str,
        device: str | None,
        trust: bool,
        paths: Sequence[str],
        modules: Sequence[OwnModule],
    ) -> None:
        self.name, self.device, self.trust = name, device, trust
        # The copies keep their places relative to each other, which a list of responses needs.
        self.places = {path: _without_root(Path(path)) for path in paths}
        self.modules = modules
        files = [file for path in paths for file in members(Path(path)).values()]
        files += [file for module in modules for file in module.files]
        self.files = {_without_root(file): file.read_bytes() for file in files}

    def setup(self, worker: Any) -> None:
        scratch = Path(worker.local_directory)
        self.folder = scratch / self.name
        unpack(self.folder, self.files)
        self._open_modules()
        number, self.seat = take_seat(scratch.parent)
        copies = {path: str(self.folder / place) for path, place in self.places.items()}
        self.stop = threading.Event()
        self.turn = threading.Lock()  # A worker's threads share the model.
        device = nth_device(self.device, number)
        self.worker = Worker(device, self.trust, self.stop.is_set, lambda p: copies.get(p, p))

    def teardown(self, worker: Any) -> None:
        self.stop.set()
        self.seat.release()
        for entry in self.added:
            with suppress(ValueError):
                sys.path.remove(entry)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _open_modules(self) -> None:
        """Where the worker sees the very files, it uses them: they may read others beside them."""
        self.added = []
        for module in self.modules:
            if all(_holds(file, self.files[_without_root(file)]) for file in module.files):
                sys.path.append(entry := str(module.folder))
            else:
                sys.path.insert(0, entry := str(self.folder / _without_root(module.folder)))
            self.added.append(entry)
        forget({module.name for module in self.modules})


def take_seat(folder: Path) -> tuple[int, BaseFileLock]:
    """The lowest number that no other worker of this machine holds. A death frees it."""
    for number in itertools.count():
        seat = FileLock(folder / f"mishear-{socket.gethostname()}-{number}", thread_local=False)
        with suppress(Timeout):
            seat.acquire(timeout=0)
            return number, seat
    raise AssertionError


def unpack(root: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def _holds(file: Path, content: bytes) -> bool:
    return os.access(file, os.R_OK) and file.read_bytes() == content


def _without_root(path: Path) -> str:
    return "/".join(Path(os.path.normpath(path)).parts[1:])
