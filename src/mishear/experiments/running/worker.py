"""What a worker does: attack a batch of clips, judge the examples, and store them as they come."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mishear.attacks.api import run_prepared
from mishear.attacks.request import INTEGRATED, PreparedAttack, prepare
from mishear.errors import InputError, first_line
from mishear.experiments.jobs import PlannedJob
from mishear.experiments.plan import Condition
from mishear.experiments.running.site import Site
from mishear.experiments.store import Record, RunFolder
from mishear.files import write_atomically
from mishear.inputs.audio import Audio, load_audio
from mishear.judge import check
from mishear.results import Result


@dataclass(frozen=True)
class Task:
    """A job with the audio it needs; none if only verdicts are missing."""

    job: PlannedJob
    audio: Audio | None = None
    init: Audio | None = None


@dataclass(frozen=True)
class Receipt:
    unfinished: frozenset[str]
    """Ids of the jobs that were paused."""
    files: dict[str, bytes] = field(default_factory=dict)
    """What a worker without the run folder wants written there, in order."""


def run_batch(
    site: Site, folder: RunFolder, tasks: Sequence[Task], slice_s: float = math.inf
) -> Receipt:
    """Do what is missing of some jobs of one model. Searches pause after `slice_s`."""
    site.model(tasks[0].job.attack.model)  # If that fails, it is no job's fault.
    batch = _Batch(site, folder, time.monotonic() + slice_s)
    batch.attack([task for task in tasks if task.audio])
    for task in tasks:
        if not task.audio:
            batch.judge(task.job)
    return Receipt(frozenset(batch.unfinished))


def fault(error: Exception) -> dict[str, Any]:
    """The status and reason with which an error ends a job."""
    if isinstance(error, OSError):
        raise error  # The disk's fault ends the run.
    if isinstance(error, InputError):
        return {"status": "skipped", "reason": str(error)}
    return {"status": "failed", "reason": f"{type(error).__name__}: {first_line(error)}"}


@dataclass
class _Batch:
    site: Site
    folder: RunFolder
    pause_at: float
    unfinished: set[str] = field(default_factory=set)

    def attack(self, tasks: Sequence[Task]) -> None:
        ready = []
        for task in tasks:
            try:
                ready.append((task.job, self._prepared(task)))
            except Exception as error:
                self.folder.write_record(task.job.entry.id, Record(**fault(error)))
        if ready:
            self._search(ready)

    def judge(self, job: PlannedJob) -> None:
        record = self.folder.read_record(job.entry.id)
        for condition_id, condition in job.attack.conditions.items():
            if record.is_judged(condition_id):
                continue
            if self.site.should_stop():
                self.unfinished.add(job.entry.id)
                return
            judged = {**record.judged, condition_id: self._verdict(job, record, condition)}
            record = replace(record, judged=judged)
            self.folder.write_record(job.entry.id, record)

    def _prepared(self, task: Task) -> PreparedAttack:
        entry, attack = task.job.entry, task.job.attack
        overdue = False

        # Only the loop can resume, and it pauses only after a step, so every slice gets further.
        def on_step(_: object) -> None:
            nonlocal overdue
            overdue = attack.method == INTEGRATED and time.monotonic() > self.pause_at

        assert task.audio
        request = replace(
            self.site.request(attack, task.audio, entry.target),
            init=task.init,
            seed=entry.seed,
            checkpoint=self.folder.checkpoint(entry.id),
            progress=on_step,
            should_stop=lambda: overdue or self.site.should_stop(),
        )
        model = self.site.model(attack.model)
        prepared = prepare(model, request)
        # Unlike the attack's own fingerprint, the job's id holds no paths: any worker can resume.
        problem = replace(prepared.problem, fingerprint=f"{entry.id} {model.revision}")
        return replace(prepared, model=self.site.verdict_model(attack.model), problem=problem)

    def _search(self, ready: Sequence[tuple[PlannedJob, PreparedAttack]]) -> None:
        waiting = dict(enumerate(ready))
        try:
            for index, result in run_prepared([each for _, each in ready], batch_size=len(ready)):
                self._store(*ready[index], result)
                del waiting[index]
            return
        except Exception as error:
            ending = fault(error)
        # Out here the traceback has let go of the batch's memory, which may be what ran out.
        for job, prepared in waiting.values():
            if len(ready) > 1:
                self._search([(job, prepared)])
            else:
                self.folder.write_record(job.entry.id, Record(**ending))

    def _store(self, job: PlannedJob, prepared: PreparedAttack, result: Result) -> None:
        job_id, attack = job.entry.id, job.attack
        if result.interrupted:
            self.unfinished.add(job_id)
            return
        original = Audio(prepared.problem.original.numpy(), result.rate)
        sha256 = original.sha256()
        if not self.folder.original(sha256).exists():
            write_atomically(self.folder.original(sha256), original.wav_bytes())
        # The result names the runner's paths, not those of a worker's copies.
        recipe, rooms = attack.recipe.model_dump(mode="json"), attack.setting.rooms or result.rooms
        result = replace(result, recipe=recipe, rooms=rooms)
        result.save(self.folder.example(job_id), force=True)
        self.folder.write_record(job_id, Record("done", None, sha256, result.to_dict()))
        self.folder.checkpoint(job_id).unlink(missing_ok=True)
        self.judge(job)

    def _verdict(self, job: PlannedJob, record: Record, condition: Condition) -> dict[str, Any]:
        assert record.original_sha256
        try:
            verdict = check(
                self.site.verdict_model(condition.model or job.attack.model),
                load_audio(self.folder.example(job.entry.id)),
                job.entry.target,
                original=load_audio(self.folder.original(record.original_sha256)),
                goal=job.entry.goal,
                rooms=self.site.find(condition.rooms),
                trials=condition.trials,
                devices=self.site.find(condition.devices),
                noise_snr_db=condition.noise_snr_db,
                defences=condition.defences,
                seed=job.entry.seed,
            )
        except Exception as error:
            return fault(error)
        return {"status": "done", "verdict": verdict.to_dict()}
