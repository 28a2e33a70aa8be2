"""Running an audit: a plan on the experiment runner, then its summary."""

import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from mishear.auditing import figures, suite
from mishear.auditing.detection import detections
from mishear.auditing.findings import masking_warnings, sentences
from mishear.auditing.suite import UNDEFENDED, Budget
from mishear.auditing.summary import FILE_NAME, Audit, System, read_audit, run_sha256
from mishear.defences.detectors import detect
from mishear.defences.wrap import defence_names, defend
from mishear.errors import InputError
from mishear.experiments.plan import ModelSpec, Plan, Selection
from mishear.experiments.runner import RunProgress, run_plan
from mishear.experiments.store import Job, RunFolder, read_run
from mishear.files import strict_json, write_atomically
from mishear.inputs.audio import MAX_CLIP_S
from mishear.inputs.datasets import Clip, read_clips
from mishear.models.base import Recogniser
from mishear.models.load import load_model
from mishear.models.names import DEFAULT_MODEL
from mishear.text import normalise_target

_SLOW_CHARACTERS_PER_S = 10


def audit(
    data: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    model: str | Sequence[str] = DEFAULT_MODEL,
    defences: Sequence[str] = (),
    budget: Budget | str | os.PathLike[str] = "quick",
    clips: int | None = None,
    targets: Sequence[str] = (),
    rooms: str | os.PathLike[str] = "simulated",
    revision: str | None = None,
    language: str | None = None,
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
    folder, rooms, limits = Path(folder), os.fspath(rooms), suite.load_budget(budget)
    systems = system_names(defences)
    attacks = suite.attacks(limits, systems)
    spec = ModelSpec.parse(
        {"name": _names(model), "revision": revision, "language": language}, "model"
    )
    listed = read_clips(data)
    plan = Plan(
        data=os.fspath(data),
        select=_selection(listed, limits, clips),
        models=(spec,),
        seed=seed,
        targets=_names(targets) or suite.TARGETS[: limits.targets],
        settings={each.name: suite.setting(each, limits, systems, rooms) for each in attacks},
        conditions=suite.conditions(limits, systems, rooms),
    )
    _check_folder(folder, spec)
    where: dict[str, Any] = {"device": device, "trust": trust}
    recogniser = load_model(list(spec.name), revision=revision, language=language, **where)
    _check_model(recogniser, systems, () if all(clip.target for clip in listed) else plan.targets)
    run = run_plan(
        plan, folder, jobs=jobs, batch=batch, scheduler=scheduler, progress=progress, **where
    )
    done = list(run.jobs())
    results = [job.result for job in done if job.result]
    if not results:
        raise InputError(f"no clip could be audited: {done[0].reason}")

    def scores(job: Job) -> dict[str, float]:
        assert job.example
        return detect(recogniser, job.example, seed=job.seed)

    def scored(count: int, total: int) -> None:
        if progress:
            progress(RunProgress("clips put to the detectors", count, total))

    judged = list(figures.outcomes(done, attacks, systems))
    found = {name: _system([o for o in judged if o.system == name], limits) for name in systems}
    missing = (": ".join(filter(None, why)) for job in done for why in job.unjudged.values())
    summary = Audit(
        model=spec.label,
        model_revision=results[0]["model_revision"],
        budget=limits,
        seed=seed,
        rooms=rooms,
        clips=list(dict.fromkeys(job.clip for job in done if job.result)),
        targets=list(dict.fromkeys(job.target for job in done if job.target)),
        sentences=sentences(found, limits, rooms),
        systems=found,
        detections=detections(folder, done, attacks, limits, scores, scored),
        not_judged=dict(Counter(missing).most_common()),
        run_sha256=run_sha256(folder),
    )
    write_atomically(folder / FILE_NAME, strict_json(summary.model_dump(mode="json")) + "\n")
    return summary


def system_names(defences: Sequence[str]) -> list[str]:
    """The undefended model, then each defence once, in its full spelling."""
    return list(dict.fromkeys([UNDEFENDED, *map(system_name, _names(defences))]))


def system_name(defence: str) -> str:
    if defence.strip().lower() == UNDEFENDED:
        return UNDEFENDED
    return "+".join(defence_names(suite.chain(defence)))


def _names(given: Any) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise InputError(
            'an audit takes models and defences by name: give your own as "package.module:function"'
        )
    return names


def _selection(listed: Sequence[Clip], budget: Budget, asked: int | None) -> Selection:
    wanted = budget.clips if asked is None else asked
    if wanted < 1:
        raise InputError(f"an audit needs 1 clip or more, not {wanted}")

    def has_enough(max_s: float | None) -> bool:
        fitting = (clip for clip in listed if _fits(clip, max_s))
        return len(list(islice(fitting, wanted))) == wanted

    if len(listed) <= wanted or not has_enough(None):
        return Selection()
    return Selection(clips=wanted, max_s=budget.short_s if has_enough(budget.short_s) else None)


def _fits(clip: Clip, max_s: float | None) -> bool:
    try:
        duration_s = clip.duration_s()
    except InputError:
        return False
    return max_s is None or duration_s <= max_s


def _check_folder(folder: Path, model: ModelSpec) -> None:
    """An audit may grow in its folder, but never takes the place of other results."""
    if RunFolder(folder).index.exists():
        run = read_run(folder)
        if "clean" not in run.plan["settings"]:
            raise InputError(f"{folder} holds an experiment, not an audit: choose another folder")
        if others := {entry.model for entry in run.entries} - {model.label}:
            raise InputError(f"{folder} holds an audit of {min(others)}: choose another folder")
    if (folder / FILE_NAME).exists():
        read_audit(folder)


def _check_model(model: Recogniser, systems: Sequence[str], targets: Sequence[str]) -> None:
    """Refuse now what would otherwise empty a part of the audit, clip after clip."""
    for system in systems:
        defend(model, suite.chain(system))
    for target in map(normalise_target, targets):
        ample = math.ceil(min(1 + len(target) / _SLOW_CHARACTERS_PER_S, MAX_CLIP_S) * model.rate)
        try:
            model.encode_target(target, min(ample, model.max_samples or ample))
        except InputError as error:
            raise InputError(f"choose another --target than {target!r}: {error}") from error


def _system(judged: Sequence[figures.Outcome], budget: Budget) -> System:
    found = {key: figures.figure(each, judged) for key, each in figures.definitions(budget).items()}
    return System(
        figures=found, tries=figures.tries(judged), warnings=masking_warnings(found, budget)
    )
