"""Running an audit: a plan on the experiment runner, then its summary."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from mishear.auditing.budgets import Budget
from mishear.auditing.detection import (
    Detections,
    alarms_for,
    detections,
    scored_jobs,
    stored_scores,
)
from mishear.auditing.planning import PlannedAudit, plan_audit
from mishear.auditing.suite import chain
from mishear.auditing.summary import FILE_NAME, FORMAT, UNFINISHED, Audit, run_sha256
from mishear.auditing.summing import sum_up
from mishear.defences.alarms import Alarm
from mishear.defences.detectors import built_in
from mishear.defences.wrap import defend
from mishear.errors import InputError
from mishear.experiments.claim import earlier_run
from mishear.experiments.plan import ModelSpec
from mishear.experiments.progress import RunProgress
from mishear.experiments.runner import run_plan
from mishear.experiments.running.worker import Worker
from mishear.experiments.store import Job
from mishear.inputs.audio import MAX_CLIP_S
from mishear.models import traits
from mishear.models.base import Recogniser
from mishear.models.loading.load import load_model
from mishear.storage.files import check_format, read_json, strict_json, write_atomically
from mishear.storage.identity import part_identity
from mishear.text import Normaliser, normalise_target, normaliser_for

_SLOW_CHARACTERS_PER_S = 10


def audit(
    data: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    model: str | Sequence[str] | None = None,
    deployed: str | None = None,
    defences: Sequence[str] = (),
    budget: Budget | str | os.PathLike[str] = "quick",
    clips: int | None = None,
    targets: Sequence[str] = (),
    goal: str = "target",
    detector: str | None = None,
    false_alarms: str | float | None = None,
    channels: Sequence[str] = (),
    rooms: str | os.PathLike[str] = "simulated",
    revision: str | None = None,
    language: str | None = None,
    decode: Mapping[str, Any] | None = None,
    guard: str | None = None,
    witness: str | None = None,
    normaliser: Normaliser | Literal["auto"] = "auto",
    seed: int = 0,
    jobs: int = 1,
    batch: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    trust: bool = False,
    progress: Callable[[RunProgress], None] | None = None,
) -> Audit:
    """Audit a model on the clips of a manifest or folder, alone and behind each of `defences`.

    The model and the defences are given by name ("package.module:function" for your own), so that
    workers can load them; "a+b" chains two defences. The same call resumes, and one with another
    defence or more clips adds only what is new.
    """
    planned = plan_audit(
        data,
        model=model,
        loading={
            "revision": revision,
            "language": language,
            "decode": decode or {},
            "deployed": deployed,
        },
        defences=defences,
        budget=budget,
        channels=channels,
        clips=clips,
        targets=targets,
        rooms=rooms,
        companions={"guard": guard, "witness": witness},
        goal=goal,
        detector=detector,
        false_alarms=false_alarms,
        seed=seed,
    )
    where = {"jobs": jobs, "batch": batch, "scheduler": scheduler, "device": device, "trust": trust}
    return run_audit(planned, Path(folder), normaliser, where, progress)


def run_audit(
    planned: PlannedAudit,
    folder: Path,
    normaliser: Normaliser | Literal["auto"],
    where: Mapping[str, Any],
    progress: Callable[[RunProgress], None] | None = None,
) -> Audit:
    """`where` holds the keywords of `run_plan` that say how the jobs are run."""
    (spec,) = planned.plan.models
    _check_folder(folder, spec)
    with _marked_unfinished(folder):
        # On a cluster, the device is the workers'.
        device = "cpu" if where["scheduler"] else where["device"]
        model: Any = Worker(device, where["trust"], lambda: False).reader(spec).model
        model = load_model(model)  # It says what a model that only transcribes lacks.
        _check_model(model, planned.suite.systems, planned.shared_targets)
        alarms = alarms_for(model, planned.listed.values(), planned.suite.alarm, planned.plan.seed)
        if alarms:
            planned = planned.with_threshold(alarms[0].threshold)
        if normaliser == "auto":
            texts = (clip.text or "" for clip in planned.listed.values())
            normaliser = normaliser_for(getattr(model, "language", None) or spec.language, texts)
        plan = planned.plan.changed({"normaliser": normaliser}, "the audit")
        done = list(run_plan(plan, folder, progress=progress, for_audit=True, **where).jobs())
        if not any(job.result for job in done):
            raise InputError(f"no clip could be audited: {done[0].reason}")
        found = _detections(planned, model, alarms, done, folder, progress or (lambda _: None))
        facts = _facts(planned, model, done, folder) | {"detections": found.rows} | found.facts
        summary = sum_up(done, planned.suite, plan.normaliser, facts, found.figures)
        write_atomically(folder / FILE_NAME, strict_json(summary.model_dump(mode="json")) + "\n")
    return summary


def _detections(
    planned: PlannedAudit,
    model: Recogniser,
    alarms: Sequence[Alarm],
    done: Sequence[Job],
    folder: Path,
    report: Callable[[RunProgress], None],
) -> Detections:
    detectors = [each.detector for each in alarms] or built_in(model, seed=planned.plan.seed)
    own = part_identity(planned.suite.alarm.get("detector"))
    scores = stored_scores(
        folder, detectors, own, model.rate, scored_jobs(done, planned.suite), report
    )
    return detections(done, planned.suite, scores, alarms)


def _facts(
    planned: PlannedAudit, model: Recogniser, done: Sequence[Job], folder: Path
) -> dict[str, Any]:
    clips = dict.fromkeys(job.clip for job in done if job.result)
    return {
        "model": planned.plan.models[0].label,
        "model_revision": model.revision,
        "weights_sha256": traits.weights_sha256(model),
        "damped_gradient": traits.has_damped_gradient(model),
        "seed": planned.plan.seed,
        # As the data set has them, so that models of two rates meet the same clips.
        "clip_sha256": {clip: planned.listed[clip].load().sha256() for clip in clips},
        "trained_on": len(planned.plan.select.exclude),
        "deployed": traits.deployed(model),
        "goal": planned.suite.goal,
        "run_sha256": run_sha256(folder),
    }


@contextmanager
def _marked_unfinished(folder: Path) -> Iterator[None]:
    """So that a summary of other weights cannot pass for that of an audit that was stopped."""
    mark = folder / UNFINISHED
    is_new = (folder / FILE_NAME).exists() and not mark.exists()
    if is_new:
        write_atomically(mark, "")
    try:
        yield
    except InputError:  # A refused command leaves the folder as it was.
        if is_new:
            mark.unlink(missing_ok=True)
        raise
    mark.unlink(missing_ok=True)


def _check_folder(folder: Path, model: ModelSpec) -> None:
    """An audit may grow in its folder, but never replaces other results."""
    if run := earlier_run(folder):
        if "clean" not in run.plan["settings"]:
            raise InputError(f"{folder} holds an experiment, not an audit: choose another folder")
        if others := {entry.model for entry in run.entries} - {model.label}:
            raise InputError(f"{folder} holds an audit of {min(others)}: choose another folder")
    if (path := folder / FILE_NAME).exists():
        stored: dict[str, Any] = {"format": FORMAT} if run else {}
        with suppress(InputError):  # Beside its run, a damaged summary is written anew.
            stored = read_json(path)
        check_format(stored.get("format"), FORMAT, path)


def _check_model(model: Recogniser, systems: Sequence[str], targets: Sequence[str]) -> None:
    """Refuse now what would otherwise empty a part of the audit, clip after clip."""
    for system in systems:
        defend(model, chain(system))
    for target in map(normalise_target, targets):
        ample = math.ceil(min(1 + len(target) / _SLOW_CHARACTERS_PER_S, MAX_CLIP_S) * model.rate)
        try:
            model.encode_target(target, min(ample, model.max_samples or ample))
        except InputError as error:
            raise InputError(f"choose another --target than {target!r}: {error}") from error
