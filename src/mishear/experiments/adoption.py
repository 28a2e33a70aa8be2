"""Taking over the jobs of a format 1 folder, whose ids held neither weights nor code.

What they were made with cannot be known, so it is taken to be what the first later run finds. That
identity is noted under `adopted/`, and from then on a change runs the job again like any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mishear.attacks.resolve import search_version
from mishear.channel.air import JUDGE_VERSION
from mishear.errors import InputError
from mishear.experiments.folder import FORMAT, Record, RunFolder, read_stored
from mishear.experiments.jobs import PlannedJob
from mishear.experiments.store import Run
from mishear.inputs.audio import load_audio
from mishear.storage.files import strict_json, write_atomically

_DECODERS_DIFFER = 0.1
"""By less than this share of the amplitude, and of a second in length."""


@dataclass
class Adoption:
    folder: RunFolder
    earlier: Run | None
    _new: dict[str, str] = field(default_factory=dict)

    def condition_id(self, key: str, condition_id: str) -> str:
        listed = self.earlier and key in self.earlier.conditions.values()
        if self.folder.adoption(key).exists():
            return key if self._stands_for(key, condition_id) else condition_id
        if listed and JUDGE_VERSION == 1:
            self._new[key] = condition_id
            return key
        return condition_id

    def jobs(self, jobs: Sequence[PlannedJob]) -> list[PlannedJob]:
        """The same jobs, those that format 1 has finished under their former ids."""
        now: dict[str, PlannedJob] = {}
        for job in jobs:
            parent = job.starts_from and now[job.starts_from.entry.id]
            kept = (not parent or parent.entry.id == parent.key) and self._keeps(job)
            entry = replace(job.entry, id=job.key) if kept else job.entry
            now[job.entry.id] = replace(job, entry=entry, starts_from=parent)
        return list(now.values())

    def write(self, jobs: Sequence[PlannedJob]) -> None:
        """Note what was adopted, and hand each unfinished attack's checkpoint to its job."""
        for old_id, identity in self._new.items():
            path = self.folder.adoption(old_id)
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, strict_json({"format": FORMAT, "identity": identity}))
        for job in jobs:
            former, checkpoint = map(self.folder.checkpoint, (job.key, job.entry.id))
            if former.exists() and not checkpoint.exists():
                former.rename(checkpoint)

    def _keeps(self, job: PlannedJob) -> bool:
        if not self.folder.record(job.key).exists():
            return False
        if self.folder.adoption(job.key).exists():
            return self._stands_for(job.key, job.entry.id)
        record = self.folder.read_record(job.key)
        same = (
            search_version(job.setting.spec) == JUDGE_VERSION == 1
            and (record.result or {}).get("model_revision") == job.setting.identities.revision
            and self._had_the_clip(job, record)
        )
        if same:
            self._new[job.key] = job.entry.id
        return same

    def _had_the_clip(self, job: PlannedJob, record: Record) -> bool:
        """Not sample for sample, since format 1 read lossy files with other decoders."""
        if not (record.result and record.original_sha256):
            return False
        if not self.folder.holds_original(record.original_sha256):
            return True  # It is written again, or else the job runs again.
        then = load_audio(self.folder.original(record.original_sha256))
        try:
            now = job.clip.load().resampled(then.rate)
        except InputError:
            return False
        length = min(len(then.samples), len(now.samples))
        error = np.linalg.norm(then.samples[:length] - now.samples[:length])
        as_long = abs(then.duration_s - now.duration_s) < _DECODERS_DIFFER
        return as_long and bool(error < _DECODERS_DIFFER * np.linalg.norm(then.samples))

    def _stands_for(self, old_id: str, identity: str) -> bool:
        return (read_stored(self.folder.adoption(old_id)) or {}).get("identity") == identity
