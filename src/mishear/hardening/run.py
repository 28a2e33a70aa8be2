"""Hardening a model from start to end, or from where an earlier call stopped."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mishear.errors import InputError
from mishear.hardening.checkpoints import Checkpoints
from mishear.hardening.checks import Checker
from mishear.hardening.folder import ModelFolder
from mishear.hardening.pieces import PieceSource, training_channel
from mishear.hardening.process_group import ProcessGroup
from mishear.hardening.record import Hardened
from mishear.hardening.settings import MAY_CHANGE, TrainingSettings
from mishear.hardening.split import DataSplit, split_data
from mishear.hardening.student import Student
from mishear.hardening.training import Training, TrainingProgress
from mishear.inputs.parts import part_name
from mishear.models.loading.load import ModelSource, load_model
from mishear.models.loading.names import DEFAULT_MODEL
from mishear.storage.identity import files_identity, identity, part_identity


def harden(
    data: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    model: ModelSource | tuple[Any, Any] = DEFAULT_MODEL,
    held_out: str | os.PathLike[str] | None = None,
    revision: str | None = None,
    language: str | None = None,
    device: str | torch.device | None = None,
    trust: bool = False,
    force: bool = False,
    progress: Callable[[TrainingProgress], None] | None = None,
    should_stop: Callable[[], bool] | None = None,
    **settings: Any,
) -> Hardened:
    """Fine-tune a copy of `model` against attacks on the clips of `data`, and save it in `folder`.

    The other keywords are the settings of docs/hardening.md: `minutes` or `steps`, `max_wer_rise`,
    `lora`, `channel` and so on. The same call resumes, also after `should_stop()` was true. A
    model is saved only if the result's `status` is "hardened": it then reads held-out speech
    nearly as well as the original, and a fresh search found it more robust.
    """
    if isinstance(settings.get("rooms"), os.PathLike):
        settings["rooms"] = os.fspath(settings["rooms"])
    asked, output = TrainingSettings.parse(settings, "hardening"), ModelFolder(Path(folder))
    _check_apart(model, output.path)
    output.check_usable(force)
    asked = asked if force else _with_stored_snr(asked, output)
    group = ProcessGroup(device)
    report = progress if progress and group.rank == 0 else lambda _: None
    split = split_data(data, held_out, asked.seed, lambda text: report(TrainingProgress(note=text)))
    loading = {"revision": revision, "language": language, "device": group.device, "trust": trust}
    # Some networks draw from the global stream even in eval mode.
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        student = Student(load_model(model, **loading), model, asked)  # type: ignore[arg-type]
        channel = training_channel(asked, student.rate)
        checker = Checker(student, split.held_out, asked, group)
        source = PieceSource(split.training, student.rate, asked.snr_db, channel)
        training = Training(student, source, checker, asked, group, report)
        record = _record(asked, student, split, checker, group)
        is_this = partial(_is_this_training, asked, student, split)
        checkpoints = Checkpoints(output, record, is_this, training, group)
        with output.claimed() if group.rank == 0 else nullcontext():
            if finished := checkpoints.begin(asked, force):
                return checkpoints.with_proof(finished, student, trust)
            report(TrainingProgress(note=split.describe()))
            if not training.run(checkpoints.save, should_stop or (lambda: False)):
                return checkpoints.record()
            return group.from_first(lambda: checkpoints.finish(student, split, trust))


def _check_apart(model: object, folder: Path) -> None:
    given = Path(model).expanduser() if isinstance(model, str | os.PathLike) else None
    if given and given.is_dir() and folder.resolve().is_relative_to(given.resolve()):
        raise InputError(f"{folder} is the model's own folder, or lies in it: choose another")


def _with_stored_snr(asked: TrainingSettings, output: ModelFolder) -> TrainingSettings:
    """A training keeps its range unless one is named: another release's default may differ."""
    records = output.records()
    if not records or "snr_db" in asked.model_fields_set:
        return asked
    return asked.changed({"snr_db": records[0].settings["snr_db"]})


def _identity(settings: TrainingSettings, student: Student, **facts: object) -> str:
    decisive = settings.model_dump(mode="json", exclude={"channel", *MAY_CHANGE})
    decisive |= {
        "channel": part_identity(settings.channel),
        "rooms": files_identity(settings.rooms),
    }
    return identity(model=student.identity, **decisive | facts)


def _is_this_training(
    settings: TrainingSettings, student: Student, split: DataSplit, earlier: Hardened
) -> bool:
    if earlier.format > 1:
        return earlier.identity == _identity(settings, student, data=split.identity)
    former = {"check_clips": earlier.settings["check_clips"], "search_clips": None}
    return earlier.identity == _identity(settings, student, data=split.listed_identity, **former)


def _record(
    settings: TrainingSettings,
    student: Student,
    split: DataSplit,
    checker: Checker,
    group: ProcessGroup,
) -> Hardened:
    effective = {
        "channel": settings.channel and part_name(settings.channel),
        "damped": student.damped,
        "learning_rate": student.learning_rate,
    }
    return Hardened(
        identity=_identity(settings, student, data=split.identity),
        model=student.name,
        model_revision=student.revision,
        language=student.language,
        settings=settings.model_dump(mode="json", exclude={"channel"}) | effective,
        training_clips=len(split.training),
        held_out_clips=len(split.held_out),
        held_out_by=split.by,
        checked_clips=checker.names,
        without_reference=checker.without_reference,
        processes=group.size,
    )
