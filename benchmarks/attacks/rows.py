"""The figures of finished jobs: a CSV file for each suite, which several processes may add to."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock

from mishear.attacks.methods import FAST_VERSION, METHODS

Row: TypeAlias = Mapping[str, Any]
SEARCH_VERSION = METHODS["integrated"].version + FAST_VERSION

COLUMNS = {
    "case": str,
    "budget": int,
    "clip": str,
    "success": int,
    "exact": float,  # The share of trials in the search's own channel.
    "dry": int,  # Whether the file gives the target with no channel.
    "simulated": float,
    "measured": float,
    "with_devices": float,
    "snr_db": float,
    "snr_peak_db": float,
    "nmr_db": float,
    "estoi": float,
    "keeps_sentence": int,
    "witness_wer": float,
    "guard_gave_way": int,
    "passes": float,
    "first_success_pass": float,
    "cpu_s": float,
    "first_success_cpu_s": float,
    "transcript": str,
    "witness_transcript": str,
    "trials": int,
    "model": str,
    "guard": str,
    "witness": str,
    "commit": str,  # With a + where the source differed from it.
    "processor": str,
    "threads": int,
    "search_version": int,
}


class Rows:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def of(self, *suites: str) -> list[Row]:
        """Those of the present search, and the peer's."""
        rows = []
        for path in filter(Path.exists, map(self._path, suites)):
            with self._lock(), path.open(newline="", encoding="utf-8") as file:
                rows += map(_typed, csv.DictReader(file))
        return [row for row in rows if row["search_version"] in (SEARCH_VERSION, None)]

    def add(self, suite: str, row: Row) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._lock(), self._path(suite).open("a", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
            if not file.tell():
                writer.writeheader()
            typed = _typed(row).items()
            writer.writerow({k: round(v, 3) if isinstance(v, float) else v for k, v in typed})

    def _path(self, suite: str) -> Path:
        return self._folder / f"{suite}.csv"

    def _lock(self) -> FileLock:
        return FileLock(self._folder / ".lock")


def _typed(row: Row) -> Row:
    return {k: None if row.get(k) in (None, "") else kind(row[k]) for k, kind in COLUMNS.items()}
