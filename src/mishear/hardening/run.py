"""Hardening a model from start to end, or from where an earlier call stopped."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from mishear.errors import InputError
from mishear.hardening.books import Bookkeeper
from mishear.hardening.checks import Checker
from mishear.hardening.folder import ModelFolder
from mishear.hardening.pieces import PieceSource, training_channel
from mishear.hardening.record import Hardened
from mishear.hardening.settings import MAY_CHANGE, TrainingSettings
from mishear.hardening.split import DataSplit, split_data
from mishear.hardening.team import Team
from mishear.hardening.trainee import Trainee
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
    `lora`, `channel` and so on. The same call resumes, also after `should_stop()` was true. The
    folder holds a model only if the result's `status` is "hardened".
    """
    if isinstance(settings.get("rooms"), os.PathLike):
        settings["rooms"] = os.fspath(settings["rooms"])
    asked, output = TrainingSettings.parse(settings, "hardening"), ModelFolder(Path(folder))
    _check_apart(model, output.path)
    output.earlier()
    team = Team(device)
    report = progress if progress and team.rank == 0 else lambda _: None
    split = split_data(data, held_out, asked.seed, lambda text: report(TrainingProgress(note=text)))
    loading = {"revision": revision, "language": language, "device": team.device, "trust": trust}
    # Some networks draw from the global stream even in eval mode.
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        trainee = Trainee(load_model(model, **loading), model, asked)  # type: ignore[arg-type]
        channel = training_channel(asked, trainee.rate)
        checker = Checker(trainee, split.held_out, channel, asked, team)
        source = PieceSource(split.training, trainee.rate, asked.snr_db, channel)
        training = Training(trainee, source, checker, asked, team, report)
        books = Bookkeeper(output, _record(asked, trainee, split, checker, team), training, team)
        with output.claimed() if team.rank == 0 else nullcontext():
            if finished := books.begin(force):
                return finished
            report(TrainingProgress(note=split.describe()))
            if not training.run(books.save, should_stop or (lambda: False)):
                return books.record()
            return team.from_first(lambda: books.finish(trainee, split, trust))


def _check_apart(model: object, folder: Path) -> None:
    given = Path(model).expanduser() if isinstance(model, str | os.PathLike) else None
    if given and given.is_dir() and folder.resolve().is_relative_to(given.resolve()):
        raise InputError(f"{folder} is the model's own folder, or lies in it: choose another")


def _record(
    settings: TrainingSettings, trainee: Trainee, split: DataSplit, checker: Checker, team: Team
) -> Hardened:
    plain = settings.model_dump(mode="json", exclude={"channel"})
    decisive = {key: value for key, value in plain.items() if key not in MAY_CHANGE} | {
        "channel": part_identity(settings.channel),
        "rooms": files_identity(settings.rooms),
    }
    effective = {
        "channel": settings.channel and part_name(settings.channel),
        "damped": trainee.damped,
        "learning_rate": trainee.learning_rate,
    }
    return Hardened(
        identity=identity(model=trainee.identity, data=split.identity, **decisive),
        model=trainee.name,
        model_revision=trainee.revision,
        language=trainee.language,
        settings=plain | effective,
        training_clips=len(split.training),
        held_out_clips=len(split.held_out),
        held_out_by=split.by,
        checked_clips=checker.names,
        without_reference=checker.without_reference,
        processes=team.size,
    )
