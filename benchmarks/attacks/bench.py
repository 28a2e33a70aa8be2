"""Runs jobs, and judges every method's file alike: from disk, as `mishear check` does."""

import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from jobs import Job, Rooms
from peer import Peer
from provenance import provenance
from rows import Rows

import mishear
from mishear.models.loading.load import choose_device
from mishear.storage.files import read_json, strict_json, write_atomically

_FROM_RESULT = ("passes", "first_success_pass", "guard", "guard_gave_way", "search_version")


class Bench:
    def __init__(self, data: Path, folder: Path, rows: Rows, device: str | None, trials: int):
        self._folder, self._rows, self._trials = folder, rows, trials
        self._rooms, chosen = Rooms(data, folder), choose_device(device)
        self._model = cache(partial(mishear.load_model, device=chosen))
        self._peer = cache(partial(Peer, device=chosen, folder=folder))
        self._setup = {**provenance(chosen), "trials": trials}

    def run(self, job: Job) -> None:
        """Does nothing if the job has its row, or if another process is at it."""
        (self._folder / job.suite).mkdir(parents=True, exist_ok=True)
        with suppress(Timeout), FileLock(self._path(job, ".lock"), timeout=0):
            if any(job.key.items() <= row.items() for row in self._rows.of(job.suite)):
                return
            case = job.case
            witness = self._model(case.witness)  # Before the search, in case it cannot be loaded.
            example, cost = self._peer(case.model).attack(job) if case.peer else self._attack(job)
            write_atomically(self._path(job, ".wav"), example.wav_bytes())
            row = self._judged(job, witness) | cost | job.key | self._setup
            self._rows.add(job.suite, row)
            for suffix in (".checkpoint", ".clock"):
                self._path(job, suffix).unlink(missing_ok=True)
            shown = ("exact", "dry", "measured", "snr_db", "nmr_db", "keeps_sentence")
            figures = (f"{key} {row[key]:.3g}" for key in shown if row.get(key) is not None)
            print(f"{job.suite} {job.name}: {', '.join(figures)}", flush=True)

    def _attack(self, job: Job) -> tuple[mishear.Audio, dict[str, Any]]:
        clock = _Clock(self._path(job, ".clock"))
        result = mishear.attack(
            self._model(job.case.model),
            job.clip,
            job.case.target,
            max_passes=job.budget,
            trials=1,
            checkpoint=self._path(job, ".checkpoint"),
            progress=clock.note,
            guard="auto" if job.case.guarded else None,
            witness=None,
            **job.case.keys,
        )
        return result.audio, {key: getattr(result, key) for key in _FROM_RESULT} | clock.figures

    def _judged(self, job: Job, witness: mishear.Recogniser) -> dict[str, Any]:
        case, path = job.case, self._path(job, ".wav")
        check = partial(mishear.check, self._model(case.model), path, case.target)
        in_rooms = case.keys.get("variant") in ("robust", "combined")
        own = {"rooms": "simulated"} if in_rooms else {"channel": case.keys.get("channel")}
        verdict = check(original=job.clip, witness=witness, trials=self._trials, **own)
        write_atomically(self._path(job, ".json"), strict_json(verdict.to_dict()))
        elsewhere = {
            name: check(trials=self._trials, **self._rooms.condition(name)).room_exact
            for name in case.conditions
        }
        dry = verdict.transcript == verdict.target
        exact = dry if verdict.room_exact is None else verdict.room_exact
        return verdict.to_dict() | elsewhere | {"dry": dry, "exact": exact}

    def _path(self, job: Job, suffix: str) -> Path:
        return self._folder / job.suite / f"{job.name}{suffix}"


class _Clock:
    """A search's processor time, summed over the processes that it took."""

    def __init__(self, path: Path) -> None:
        self._path, self.figures = path, read_json(path) if path.exists() else {"cpu_s": 0.0}
        self._zero_s = time.process_time() - self.figures["cpu_s"]

    def note(self, step: mishear.Progress) -> None:
        self.figures["cpu_s"] = time.process_time() - self._zero_s
        if step.found:
            self.figures.setdefault("first_success_cpu_s", self.figures["cpu_s"])
        write_atomically(self._path, strict_json(self.figures))
