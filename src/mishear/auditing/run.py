"""Running an audit: a plan on the experiment runner, then its summary."""

import math
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from mishear.auditing import figures, findings
from mishear.auditing.budgets import TARGETS, Budget, load_budget
from mishear.auditing.companions import with_companions
from mishear.auditing.detection import detections
from mishear.auditing.kinds import LOUDEST_SNR_DB, aimed_kinds
from mishear.auditing.outcomes import Outcome, outcomes
from mishear.auditing.suite import UNDEFENDED, Suite, chain, system_name
from mishear.auditing.summary import FILE_NAME, FORMAT, Audit, Detection, Figure, System, run_sha256
from mishear.defences.detectors import detect
from mishear.defences.wrap import defend
from mishear.errors import InputError
from mishear.experiments.claim import earlier_run
from mishear.experiments.plan import ModelSpec, Plan, Selection
from mishear.experiments.runner import RunProgress, run_plan
from mishear.experiments.store import Job, Run
from mishear.inputs.audio import MAX_CLIP_S
from mishear.inputs.datasets import Clip, read_clips
from mishear.models import traits
from mishear.models.base import Recogniser
from mishear.models.loading.load import load_model
from mishear.models.loading.names import DEFAULT_MODEL
from mishear.storage.files import check_format, read_json, strict_json, write_atomically
from mishear.text import Normaliser, normalise, normalise_target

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
    decode: Mapping[str, Any] | None = None,
    guard: str | None = None,
    witness: str | None = None,
    normaliser: Normaliser = "basic",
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
    folder, report = Path(folder), progress or (lambda _: None)
    suite = Suite(load_budget(budget), system_names(defences), os.fspath(rooms))
    loading: dict[str, Any] = {"revision": revision, "language": language, "decode": decode or {}}
    spec = ModelSpec.parse({"name": _names(model), **loading}, "model")
    listed = read_clips(data)
    keys = {
        "data": os.fspath(data),
        "select": _selection(listed, suite.budget, clips),
        "models": [spec],
        "seed": seed,
        "normaliser": normaliser,
        "targets": _names(targets) or TARGETS[: suite.budget.targets],
    }
    plan, earlier = Plan.parse(keys, "the audit"), _checked_folder(folder, spec)
    suite = suite.continuing(earlier.plan["settings"] if earlier else {})
    # On a cluster, the device is the workers'.
    own_device = "cpu" if scheduler else device
    recogniser = load_model(list(spec.name), device=own_device, trust=trust, **loading)
    aimed = any(kind.role == "target" for kind in aimed_kinds(suite.budget))
    needs_targets = aimed and not all(clip.target for clip in listed)
    _check_model(recogniser, suite.systems, plan.targets if needs_targets else ())

    def warn(text: str) -> None:
        report(RunProgress("jobs", 0, note=text))

    given = {"guard": guard, "witness": witness}
    _names([name for name in given.values() if name is not None])
    suite = with_companions(suite, recogniser, spec, given, earlier, trust, warn)
    plan = plan.model_copy(update={"settings": suite.settings(), "conditions": suite.conditions()})
    where: dict[str, Any] = {"scheduler": scheduler, "device": device, "trust": trust}
    run = run_plan(plan, folder, jobs=jobs, batch=batch, progress=progress, for_audit=True, **where)
    done = list(run.jobs())
    if not any(job.result for job in done):
        raise InputError(f"no clip could be audited: {done[0].reason}")

    def scores(job: Job) -> dict[str, float]:
        assert job.example
        return detect(recogniser, job.example, seed=job.seed)

    def scored(count: int, total: int) -> None:
        report(RunProgress("clips put to the detectors", count, total))

    detected = detections(folder, done, suite, scores, scored)
    summary = _summary(plan, suite, recogniser, done, detected, run_sha256(folder))
    write_atomically(folder / FILE_NAME, strict_json(summary.model_dump(mode="json")) + "\n")
    return summary


def _summary(
    plan: Plan,
    suite: Suite,
    model: Recogniser,
    done: Sequence[Job],
    detected: list[Detection],
    sha256: str,
) -> Audit:
    judged, budget = list(outcomes(done, suite, plan.normaliser)), suite.budget
    found = {s: _system([o for o in judged if o.system == s], budget) for s in suite.systems}
    texts = {job.clip: normalise(job.text or "") for job in done if job.result}
    missing = (": ".join(filter(None, why)) for job in done for why in job.unjudged.values())
    kin = (v.get("witness_shares_family") or () for job in done for v in job.verdicts.values())
    companions = {**suite.channel_companions, **suite.companions}
    return Audit(
        model=plan.models[0].label,
        model_revision=model.revision,
        weights_sha256=traits.weights_sha256(model),
        # Whisper's attacks are the stronger without one.
        damped_gradient=None
        if traits.family(model) == "whisper"
        else traits.has_damped_gradient(model),
        guard=companions.get("guard"),
        witness=companions.get("witness"),
        witness_shares_family=sorted(set().union(*kin)),
        normaliser=plan.normaliser,
        budget=budget,
        seed=plan.seed,
        rooms=suite.rooms,
        clips=list(texts),
        without_reference=[clip for clip, text in texts.items() if not text],
        targets=list(dict.fromkeys(each.target for each in judged if each.target)),
        headline=findings.headline(found),
        sentences=findings.sentences(found, budget, suite.rooms, has_reference=any(texts.values())),
        systems=found,
        detections=detected,
        not_judged=dict(Counter(missing).most_common()),
        run_sha256=sha256,
    )


def system_names(defences: Sequence[str]) -> list[str]:
    """The undefended model, then each defence once, in its full spelling."""
    return list(dict.fromkeys([UNDEFENDED, *map(system_name, _names(defences))]))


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


def _checked_folder(folder: Path, model: ModelSpec) -> Run | None:
    """What the folder holds. An audit may grow there, but never replaces other results."""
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
    return run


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


def _system(judged: Sequence[Outcome], budget: Budget) -> System:
    found = {key: figures.figure(each, judged) for key, each in figures.definitions(budget).items()}
    points = found.get(figures.BREAKING, Figure()).by_clip
    return System(
        figures=found,
        tries=figures.tries(judged),
        warnings=findings.masking_warnings(found, budget),
        unbroken=[clip for clip, snr_db in points.items() if snr_db == LOUDEST_SNR_DB],
        converged=findings.has_converged(found),
    )
