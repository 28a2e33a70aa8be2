"""Keeping a training and its folder in step. Only the first process writes."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mishear.errors import InputError, first_line
from mishear.hardening.documents import model_card, proof_commands, training_plot, write_proof
from mishear.hardening.evidence import merit_db
from mishear.hardening.folder import CARD, PLOT, ModelFolder, write_record
from mishear.hardening.process_group import ProcessGroup
from mishear.hardening.record import Hardened, TrainingHistory
from mishear.hardening.seen import write_seen
from mishear.hardening.settings import MAY_CHANGE, TrainingSettings
from mishear.hardening.split import DataSplit
from mishear.hardening.student import Student
from mishear.hardening.training import Training
from mishear.storage.files import file_sha256, write_atomically


@dataclass(frozen=True)
class Checkpoints:
    folder: ModelFolder
    asked: Hardened
    """The record before any training."""
    is_this_training: Callable[[Hardened], bool]
    training: Training
    group: ProcessGroup

    def begin(self, settings: TrainingSettings, force: bool) -> Hardened | None:
        """Take up what the folder holds. If there is nothing left to do, return its record."""
        earlier = self.group.from_first(lambda: self._claim(force))
        if earlier and earlier.status == "hardened":
            if _is_done(earlier, settings):
                return earlier
            history = TrainingHistory(
                **{k: getattr(earlier, k) for k in TrainingHistory.model_fields}
            )
            self.training.go_on(history, self.folder.path)
        elif earlier and (state := self.folder.load_state()):
            self.training.resume(*state)
        return None

    def record(self, **changes: Any) -> Hardened:
        return self.asked.model_copy(update={**dict(self.training.history), **changes})

    def save(self) -> None:
        if self.group.rank == 0:
            self.folder.save_state(self.training.history, self.training.state())
            _write(self.record(), self.folder.for_progress())

    def finish(self, student: Student, split: DataSplit, trust: bool) -> Hardened:
        if not self.training.history.kept:  # The state stays, for a wider limit or more steps.
            return _write(self.record(status="none_kept"), self.folder.for_progress())
        staged = self.folder.work / "model"
        shutil.rmtree(staged, ignore_errors=True)
        student.restore(self.training.kept)
        try:
            student.save(staged)
        except Exception as error:  # Of a full disk, tokenizers raises no narrower kind.
            name = max(staged.glob("*"), key=lambda f: f.stat().st_mtime_ns, default=staged)
            shutil.rmtree(staged, ignore_errors=True)
            raise InputError(
                f"cannot write {name}: {first_line(error)}; the same command saves it again"
            ) from error
        files = sorted(
            each.name for each in staged.iterdir() if each.is_file() and each.name != CARD
        )
        record = self.with_proof(self.record(status="hardened", files=files), student, trust)
        write_atomically(staged / CARD, model_card(record.public()))
        write_seen(staged, split.training, student.name)
        write_proof(record, staged, split)
        hashed = (*staged.glob("*.safetensors"), staged / CARD)
        record = record.model_copy(update={"sha256": {f.name: file_sha256(f) for f in hashed}})
        _write(record, staged)
        self.folder.replace_with(staged)
        return record

    def with_proof(self, record: Hardened, student: Student, trust: bool) -> Hardened:
        """With all that the stored record leaves out."""
        settings = record.settings | {k: self.asked.settings[k] for k in ("rooms", "channel")}
        named = {"model": self.asked.model, "checked_clips": self.asked.checked_clips}
        record = record.model_copy(update={**named, "settings": settings})
        both = student.has_damped_search
        proof = proof_commands(record, self.folder, both_gradients=both, trust=trust)
        return record.model_copy(update={"proof": proof})

    def _claim(self, force: bool) -> Hardened | None:
        records = [] if force else self.folder.records()
        if not records:
            self.folder.remove_state()
            write_record(self.asked, self.folder.for_progress())
            return None
        earlier = next(filter(self.is_this_training, records), None)
        if earlier is None or (earlier is not records[0] and not self._asks_no_more(earlier)):
            raise InputError(
                f"{self.folder.path} holds a training with {self._difference(records[0])}: "
                "choose another folder, or replace it with --force"
            )
        if earlier.status == "hardened":
            self.folder.check_saved(earlier)
        return earlier

    def _asks_no_more(self, earlier: Hardened) -> bool:
        return all(earlier.settings[key] == self.asked.settings[key] for key in MAY_CHANGE)

    def _difference(self, earlier: Hardened) -> str:
        asked = self.asked.public().settings
        for key, value in earlier.public().settings.items():
            if key not in MAY_CHANGE and value != asked[key]:
                return f"other settings ({key} was {value})"
        return "another model, other data or other settings"


def _is_done(saved: Hardened, settings: TrainingSettings) -> bool:
    """Whether the budget is spent. A model is not taken to meet a tighter limit than it met."""
    if settings.share_done(saved.steps, saved.seconds) < 1:
        return False
    limit, had = settings.max_wer_rise, saved.settings["max_wer_rise"]
    if limit < had and not merit_db(saved.checks[0], saved.kept, limit):
        raise InputError(
            f"the saved model was held to a --max-wer-rise of {had:.1%}, and is not shown to meet "
            f"{limit:.1%}: train for longer, choose another folder, or replace it with --force"
        )
    return True


def _write(record: Hardened, folder: Path) -> Hardened:
    write_atomically(folder / PLOT, training_plot(record))
    write_record(record, folder)
    return record
