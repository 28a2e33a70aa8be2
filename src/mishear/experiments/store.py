"""The layout of a run folder, and its reader. Importing this does not import torch.

    run.json                 the plan, and its current jobs
    selection.json           what the models read from the clips that were considered
    originals/HASH.wav       each clip as it was attacked: 16-bit, at the model's rate
    examples/ID.wav, .json   a job's example and result, as `mishear attack` saves them
    examples/ID.checkpoint   the state of an unfinished attack
    jobs/ID.json             a job's record: status, result, and a verdict for each condition

A record is written last, so its presence means that its audio is whole. Records of jobs that have
left the plan stay on disk, unlisted, and count again if the plan returns to them.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from mishear.errors import InputError
from mishear.files import check_format, read_json, strict_json, write_atomically

FORMAT = 1
OWN_VERDICT = "default"
"""The only condition of a plan that names none: the verdict that the attack itself ends with."""

Status: TypeAlias = Literal["done", "pending", "skipped", "failed"]
"""`skipped`: the input cannot be used. `failed`: something broke. Both come with a reason."""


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
class Record:
    """What is stored of a job. Conditions appear under their ids, so a renamed one is kept."""

    status: Status = "pending"
    reason: str | None = None
    original_sha256: str | None = None
    result: dict[str, Any] | None = None
    judged: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each condition: `status`, and `verdict` or `reason`."""

    def is_judged(self, condition_id: str) -> bool:
        return _judged(self, condition_id)["status"] == "done"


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
class RunFolder:
    """Where things lie in a run folder."""

    path: Path

    @property
    def index(self) -> Path:
        return self.path / "run.json"

    @property
    def transcripts(self) -> Path:
        return self.path / "selection.json"

    def original(self, sha256: str) -> Path:
        return self.path / "originals" / f"{_hexadecimal(sha256)[:20]}.wav"

    def example(self, job_id: str) -> Path:
        return self.path / f"examples/{_hexadecimal(job_id)}.wav"

    def checkpoint(self, job_id: str) -> Path:
        return self.example(job_id).with_suffix(".checkpoint")

    def record(self, job_id: str) -> Path:
        return self.path / f"jobs/{_hexadecimal(job_id)}.json"

    def create(self) -> None:
        for name in ("originals", "examples", "jobs"):
            (self.path / name).mkdir(parents=True, exist_ok=True)

    def write_index(
        self,
        plan: Mapping[str, Any],
        conditions: Mapping[str, str],
        entries: Sequence[Entry],
        selection: Mapping[str, int],
    ) -> None:
        index = {
            "format": FORMAT,
            "plan": dict(plan),
            "conditions": dict(conditions),
            "selection": dict(selection),
            "jobs": [vars(entry) for entry in entries],
        }
        write_atomically(self.index, strict_json(index, indent=None))

    def read_record(self, job_id: str) -> Record:
        path = self.record(job_id)
        if not path.exists():
            return Record()
        stored = read_json(path)
        check_format(stored.pop("format", None), FORMAT, path)
        try:
            return Record(**stored)
        except TypeError as error:
            raise InputError(f"{path} is damaged: delete it to run its job again") from error

    def has_example(self, job_id: str) -> bool:
        """Whether the job's attack is done, and nobody has deleted its audio since."""
        sha256 = self.read_record(job_id).original_sha256
        return bool(sha256 and self.original(sha256).exists() and self.example(job_id).exists())

    def receive(self, files: Mapping[str, bytes]) -> None:
        """Store what a worker wrote into a run folder of its own."""
        for name, content in files.items():
            if not re.fullmatch(r"(originals|examples|jobs)/[0-9a-f]+\.\w+", name):
                raise InputError(f"a worker sent {name!r}, which has no place in a run folder")
            write_atomically(self.path / name, content)

    def write_record(self, job_id: str, record: Record) -> None:
        content = strict_json({"format": FORMAT, **vars(record)})
        write_atomically(self.record(job_id), content)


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

    def jobs(self) -> Iterator[Job]:
        """The current jobs in the plan's order, read one at a time so that memory stays small."""
        return map(self.job, self.entries)

    def job(self, entry: Entry) -> Job:
        folder = RunFolder(self.folder)
        record = folder.read_record(entry.id)
        verdicts, unjudged = {}, {}
        for name in entry.conditions:
            judged = _judged(record, self.conditions[name])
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
    index = read_json(path)
    check_format(index.get("format"), FORMAT, path)
    try:
        entries = tuple(
            Entry(**{**job, "conditions": tuple(job["conditions"])}) for job in index["jobs"]
        )
        return Run(Path(folder), index["plan"], index["conditions"], index["selection"], entries)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: delete it and run the plan again") from error


def _judged(record: Record, condition_id: str) -> dict[str, Any]:
    if record.status != "done":
        return {"status": record.status, "reason": record.reason}
    if condition_id == OWN_VERDICT:
        return {"status": "done", "verdict": record.result}
    return record.judged.get(condition_id, {"status": "pending"})


def _hexadecimal(name: object) -> str:
    """Run folders are passed around: a stored name must not lead to a file outside."""
    if not isinstance(name, str) or not re.fullmatch("[0-9a-f]+", name):
        raise InputError(f"the run folder is damaged: {name!r} is not an id")
    return name
