"""What a worker does: attack a batch of clips, judge the examples, and store them as they come."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from mishear.attacks.api import run_together
from mishear.attacks.loop.search import Callbacks
from mishear.attacks.prepare import PreparedAttack, bind
from mishear.errors import InputError, first_line
from mishear.experiments.folder import WITNESS_KEYS, Record, RunFolder
from mishear.experiments.jobs import PlannedJob
from mishear.experiments.plan import Condition
from mishear.experiments.running.worker import Worker
from mishear.inputs.audio import Audio
from mishear.inputs.parts import PartFailure
from mishear.models.base import NumericalFailure
from mishear.storage.files import write_atomically
from mishear.verdicts.judge import check
from mishear.verdicts.results import Result
from mishear.verdicts.witness import Witness

_Ready: TypeAlias = tuple[PlannedJob, PreparedAttack]


@dataclass(frozen=True)
class JobOrder:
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
    worker: Worker, folder: RunFolder, orders: Sequence[JobOrder], slice_s: float = math.inf
) -> Receipt:
    """Do what is missing of some jobs of one model. Searches pause after `slice_s`."""
    setting = orders[0].job.setting
    if worker.reader(setting.model).identity != setting.identities.model:
        raise InputError(
            f"a worker loaded other weights for {setting.label} than the run began with: "
            "give every worker the same ones, and run the same command again"
        )
    batch = _Batch(worker, folder, time.monotonic() + slice_s)
    batch.attack([order for order in orders if order.audio])
    for order in orders:
        if not order.audio:
            batch.judge(order.job)
    return Receipt(frozenset(batch.unfinished))


def fault(error: Exception) -> dict[str, Any]:
    """The status and reason with which an error ends a job."""
    if isinstance(error, OSError):
        raise error  # The disk's fault ends the run.
    if isinstance(error, InputError):
        broke = isinstance(error, PartFailure | NumericalFailure)
        return {"status": "failed" if broke else "skipped", "reason": str(error)}
    return {"status": "failed", "reason": f"{type(error).__name__}: {first_line(error)}"}


def _alarm_keys(job: PlannedJob, record: Record) -> dict[str, Any]:
    """A setting's detector stands in every condition, with the threshold that its search met."""
    threshold = (record.result or {}).get("detector_threshold")
    return {"detector": job.setting.spec.detector, "detector_threshold": threshold}


@dataclass
class _Batch:
    worker: Worker
    folder: RunFolder
    pause_at: float
    unfinished: set[str] = field(default_factory=set)

    def attack(self, orders: Sequence[JobOrder]) -> None:
        ready = []
        for order in orders:
            try:
                ready.append((order.job, self._prepared(order)))
            except Exception as error:
                self.folder.write_record(order.job.entry.id, Record(**fault(error)))
        if ready:
            self._search(ready)

    def judge(self, job: PlannedJob) -> None:
        record = self.folder.read_record(job.entry.id)
        if record.witness_id != job.setting.identities.witness:
            record = self._witnessed(job, record)
        for condition_id, condition in job.setting.conditions.items():
            if record.is_judged(condition_id):
                continue
            if self.worker.should_stop():
                self.unfinished.add(job.entry.id)
                return
            witness = self.worker.witness(job.setting, condition.witness)
            judged = self._verdict(job, record, condition, witness)
            record = replace(record, judged={**record.judged, condition_id: judged})
            self.folder.write_record(job.entry.id, record)

    def _prepared(self, order: JobOrder) -> PreparedAttack:
        entry, setting = order.job.entry, order.job.setting
        assert order.audio
        own = {"target": entry.target, "seed": entry.seed, "init": order.init}
        prepared = bind(self.worker.attack(setting), order.audio, **own)
        reader: Any = self.worker.reader(setting.model)
        return replace(prepared, model=reader)

    def _callbacks(self, job: PlannedJob, prepared: PreparedAttack) -> Callbacks:
        checkpoint = prepared.checkpoint(self.folder.checkpoint(job.entry.id))
        if checkpoint is None:  # A pause would lose all its work.
            return Callbacks(should_stop=self.worker.should_stop)
        overdue = False

        def on_step(_: object) -> None:  # Only after a step, so that every slice gets further.
            nonlocal overdue
            overdue = time.monotonic() > self.pause_at

        # The job's id stands for the attack: any worker can resume, whatever it has run before.
        checkpoint = replace(checkpoint, identity=job.entry.id)
        follow = on_step if self.pause_at < math.inf else None
        return Callbacks(checkpoint, follow, lambda: overdue or self.worker.should_stop())

    def _search(self, ready: Sequence[_Ready]) -> None:
        waiting = dict(enumerate(ready))
        try:
            attacks = [(prepared, self._callbacks(job, prepared)) for job, prepared in ready]
            for index, result in run_together(attacks, len(ready)):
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
        job_id, spec = job.entry.id, job.setting.spec
        if result.interrupted:
            self.unfinished.add(job_id)
            return
        sha256 = prepared.original.sha256()
        if not self.folder.holds_original(sha256):
            write_atomically(self.folder.original(sha256), prepared.original.wav_bytes())
        # The result names what the runner knows, not a worker's copies.
        result = replace(result, recipe=spec.recipe.model_dump(mode="json"), rooms=spec.rooms)
        result.save(self.folder.example(job_id), force=True)
        witness_id = job.setting.identities.witness
        record = Record("done", None, sha256, result.to_dict(), witness_id=witness_id)
        self.folder.write_record(job_id, record)
        self.folder.checkpoint(job_id).unlink(missing_ok=True)
        self.judge(job)

    def _witnessed(self, job: PlannedJob, record: Record) -> Record:
        """A witness never chooses an example, so another one needs no new attack."""
        setting, result = job.setting, (record.result or {}) | dict.fromkeys(WITNESS_KEYS)
        witness_id, reason = setting.identities.witness, None
        if witness := self.worker.attack(setting).witness:
            heard = self._verdict(job, record, Condition(defences=setting.spec.defences), witness)
            if "verdict" in heard:
                result |= {key: heard["verdict"][key] for key in WITNESS_KEYS}
            else:
                witness_id, reason = None, f"the witness could not read it: {heard['reason']}"
        record = replace(record, result=result, witness_id=witness_id, reason=reason)
        self.folder.write_result(job.entry.id, record)
        self.folder.write_record(job.entry.id, record)
        return record

    def _verdict(
        self, job: PlannedJob, record: Record, condition: Condition, witness: Witness | None
    ) -> dict[str, Any]:
        assert record.original_sha256
        try:
            verdict = check(
                self.worker.judge_of(job.setting, condition),
                self.folder.example(job.entry.id),
                job.entry.target,
                original=self.folder.original(record.original_sha256),
                goal=job.entry.goal,
                rooms=self.worker.find(condition.rooms),
                channel=condition.channel,
                trials=condition.trials,
                devices=self.worker.find(condition.devices),
                noise_snr_db=condition.noise_snr_db,
                defences=condition.defences,
                witness=witness,
                seed=job.entry.seed,
                **_alarm_keys(job, record),
            )
        except Exception as error:
            return fault(error)
        return {"status": "done", "verdict": verdict.to_dict()}
