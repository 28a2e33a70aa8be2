"""Reading a run folder: its jobs, and what came of them. Importing this does not import torch."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mishear.errors import InputError
from mishear.experiments.folder import INDEX_FORMAT, RunFolder, Status, read_stored


class DamagedIndex(InputError):
    """run.json cannot be read. Running the plan again writes it anew."""


@dataclass(frozen=True)
class Entry:
    """A job as the plan lists it."""

    id: str
    clip: str
    """The clip's name in the data set; the `audio` column of results."""
    text: str | None
    """The data set's transcript, if it has one."""
    model: str
    variant: str
    method: str | None
    """None for the default method."""
    goal: str
    target: str | None
    setting: str
    seed: int
    conditions: tuple[str, ...]
    """Names of the conditions that this job is judged under."""
    repeat: int = field(default=0, kw_only=True)
    """Which of its setting's `repeats` this is, from 0."""


@dataclass(frozen=True)
class Job(Entry):
    """A job and what came of it. Paths and `result` are None unless `status` is "done"."""

    status: Status
    reason: str | None
    original: Path | None
    example: Path | None
    result: dict[str, Any] | None
    verdicts: dict[str, dict[str, Any]]
    """By condition name; only those that have been judged."""
    unjudged: dict[str, tuple[Status, str | None]]
    """The status and reason of each of the job's other conditions."""

    def outcome(self, condition: str) -> tuple[Status, str | None]:
        """The status and reason of this job's row for one of its conditions."""
        return self.unjudged.get(condition, ("done", None))


@dataclass(frozen=True)
class Run:
    """A run folder as it stands, finished or not."""

    folder: Path
    plan: dict[str, Any]
    """The plan's keys, with `settings` and `conditions` as tables by name."""
    conditions: dict[str, str]
    """Each condition's name and id, in the plan's order."""
    selection: dict[str, int]
    """How many clips were listed, chosen, and passed over for each reason."""
    entries: tuple[Entry, ...]
    format: int = INDEX_FORMAT
    speakers: dict[str, str] | None = None
    """By the clip's name, where the data set gives one. None if the run did not store them."""

    def jobs(self) -> Iterator[Job]:
        """The current jobs in the plan's order, read one at a time so that memory stays small."""
        return map(self.job, self.entries)

    def job(self, entry: Entry) -> Job:
        folder = RunFolder(self.folder)
        record = folder.read_record(entry.id)
        verdicts, unjudged = {}, {}
        for name in entry.conditions:
            judged = record.under(self.conditions[name])
            if judged["status"] == "done":
                verdicts[name] = judged["verdict"]
            else:
                unjudged[name] = (judged["status"], judged.get("reason"))
        sha256 = record.original_sha256
        return Job(
            **vars(entry),
            status=record.status,
            reason=record.reason,
            original=folder.original(sha256) if sha256 else None,
            example=folder.example(entry.id) if record.status == "done" else None,
            result=record.result,
            verdicts=verdicts,
            unjudged=unjudged,
        )


def read_run(folder: str | os.PathLike[str]) -> Run:
    """Open a folder that `mishear run` or `mishear audit` wrote."""
    path = RunFolder(Path(folder)).index
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {path.name}")
    index = read_stored(path, INDEX_FORMAT) or {}
    try:
        entries = tuple(
            Entry(**{**job, "conditions": tuple(job["conditions"])}) for job in index["jobs"]
        )
        tables = index["plan"], index["conditions"], index["selection"]
        return Run(Path(folder), *tables, entries, index["format"], index.get("speakers"))
    except (KeyError, TypeError) as error:
        raise DamagedIndex(
            f"{path} is damaged: run the same plan or audit into {folder} again, "
            "which writes it anew and keeps the finished jobs"
        ) from error
