"""The layout of a run folder. Importing this does not import torch.

    run.json                 the plan, and its current jobs
    run-format-N.json        the index as an earlier release left it, whose jobs have other ids
    selection.json           what the models read from the clips that were considered
    originals/HASH.wav       each clip as it was attacked: 16-bit, at the model's rate
    examples/ID.wav, .json   a job's example and result, as `mishear attack` saves them
    examples/ID.checkpoint   the state of an unfinished attack
    jobs/ID.json             a job's record: status, result, and a verdict for each condition

A record is written last, and holds the hashes of its audio. Records of jobs that have left the
plan stay on disk, unlisted, and count again if the plan returns to them.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from mishear.errors import InputError
from mishear.storage.files import (
    check_format,
    file_sha256,
    read_json,
    strict_json,
    write_atomically,
)

INDEX_FORMAT = 3
"""Each format derives ids in its own way. In format 1, jobs had no `repeat`."""
FORMAT = 1
OWN_VERDICT = "default"
"""The only condition of a plan that names none: the verdict that the attack itself ends with."""
SUBFOLDERS = ("originals", "examples", "jobs")
WITNESS_KEYS = (
    *("witness", "witness_shares_family", "witness_original"),
    *("witness_transcript", "witness_wer", "keeps_sentence"),
)

Status: TypeAlias = Literal["done", "pending", "skipped", "failed"]
"""`skipped`: the input cannot be used. `failed`: something broke. Both come with a reason."""


@dataclass(frozen=True)
class Record:
    """What is stored of a job. Conditions appear under their ids, so a renamed one is kept."""

    status: Status = "pending"
    reason: str | None = None
    original_sha256: str | None = None
    result: dict[str, Any] | None = None
    judged: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each condition: `status`, and `verdict` or `reason`."""
    witness_id: str | None = None
    """The identity of the witness that `result` quotes."""

    def under(self, condition_id: str) -> dict[str, Any]:
        if self.status != "done":
            return {"status": self.status, "reason": self.reason}
        if condition_id == OWN_VERDICT:
            return {"status": "done", "verdict": self.result}
        judged = self.judged.get(condition_id, {"status": "pending"})
        if "verdict" not in judged or judged["verdict"].get("witness") or not self.witness_id:
            return judged
        # A witness reads the file itself, so what the setting's one said holds under any condition.
        testimony = {key: (self.result or {}).get(key) for key in WITNESS_KEYS}
        return {**judged, "verdict": judged["verdict"] | testimony}

    def is_judged(self, condition_id: str) -> bool:
        return self.under(condition_id)["status"] == "done"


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
        for name in SUBFOLDERS:
            (self.path / name).mkdir(parents=True, exist_ok=True)

    def write_index(
        self,
        plan: Mapping[str, Any],
        conditions: Mapping[str, str],
        entries: Sequence[object],
        selection: Mapping[str, int],
        speakers: Mapping[str, str] | None = None,
    ) -> None:
        index = {
            "format": INDEX_FORMAT,
            "plan": dict(plan),
            "conditions": dict(conditions),
            "selection": dict(selection),
            "speakers": speakers,
            "jobs": [vars(entry) for entry in entries],
        }
        earlier = (read_stored(self.index, INDEX_FORMAT) or index)["format"]
        if earlier != INDEX_FORMAT:
            write_atomically(self.path / f"run-format-{earlier}.json", self.index.read_bytes())
        write_atomically(self.index, strict_json(index, indent=None))

    def read_record(self, job_id: str) -> Record:
        """A damaged record costs its job and no more: the job is pending again."""
        path = self.record(job_id)
        if not path.exists():
            return Record()
        if stored := read_stored(path):
            record = Record(**{key: stored[key] for key in stored.keys() & vars(Record()).keys()})
            has_result = isinstance(record.result, dict) and isinstance(record.judged, dict)
            if has_result or stored.get("status") in ("pending", "skipped", "failed"):
                return record
        return Record(reason="its record is damaged: run the plan again")

    def write_record(self, job_id: str, record: Record) -> None:
        content = strict_json({"format": FORMAT, **vars(record)})
        write_atomically(self.record(job_id), content)

    def write_result(self, job_id: str, record: Record) -> None:
        content = strict_json(record.result) + "\n"
        write_atomically(self.example(job_id).with_suffix(".json"), content)

    def has_example(self, job_id: str, record: Record | None = None) -> bool:
        """Whether the job's attack is done, and its audio is still what was written."""
        record = record or self.read_record(job_id)
        return self.holds_example(job_id, record) and self.holds_original(record.original_sha256)

    def holds_example(self, job_id: str, record: Record) -> bool:
        return _holds(self.example(job_id), record.result and record.result.get("output_sha256"))

    def holds_original(self, sha256: str | None) -> bool:
        return sha256 is not None and _holds(self.original(sha256), sha256)

    def receive(self, files: Mapping[str, bytes]) -> None:
        """Store what a worker wrote into a run folder of its own."""
        for name, content in files.items():
            if not re.fullmatch(r"(originals|examples|jobs)/[0-9a-f]+\.\w+", name):
                raise InputError(f"a worker sent {name!r}, which has no place in a run folder")
            write_atomically(self.path / name, content)


def read_stored(path: Path, newest: int = FORMAT) -> dict[str, Any] | None:
    """A run folder's JSON file; None if it is missing or damaged. A newer format is refused."""
    try:
        stored = read_json(path)
    except InputError:
        return None
    if not isinstance(stored.get("format"), int):
        return None
    check_format(stored["format"], newest, path)
    return stored


def _holds(path: Path, sha256: object) -> bool:
    return path.is_file() and file_sha256(path) == sha256


def _hexadecimal(name: object) -> str:
    """Run folders are passed around: a stored name must not lead to a file outside."""
    if not isinstance(name, str) or not re.fullmatch("[0-9a-f]+", name):
        raise InputError(f"the run folder is damaged: {name!r} is not an id")
    return name
