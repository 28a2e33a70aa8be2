"""Keeping a training and its folder in step. Only the first process writes."""

import shutil
from dataclasses import dataclass
from typing import Any

from mishear.errors import InputError
from mishear.hardening.documents import model_card, training_plot, write_proof
from mishear.hardening.folder import CARD, PLOT, ModelFolder
from mishear.hardening.process_group import ProcessGroup
from mishear.hardening.record import Hardened
from mishear.hardening.seen import write_seen
from mishear.hardening.split import DataSplit
from mishear.hardening.student import Student
from mishear.hardening.training import Training
from mishear.storage.files import write_atomically


@dataclass(frozen=True)
class Checkpoints:
    folder: ModelFolder
    asked: Hardened
    """The record before any training."""
    training: Training
    group: ProcessGroup

    def begin(self, force: bool) -> Hardened | None:
        """Take up the folder's state. If this very training has ended there, return its record."""
        finished = self.group.from_first(lambda: self._claim(force))
        if not finished and (state := self.folder.load_state()):
            self.training.resume(*state)
        return finished

    def record(self, **changes: Any) -> Hardened:
        return self.asked.model_copy(update={**dict(self.training.history), **changes})

    def save(self) -> None:
        if self.group.rank == 0:
            self.folder.save_state(self.training.history, self.training.state())
            self._write(self.record())

    def finish(self, student: Student, split: DataSplit, trust: bool) -> Hardened:
        if not self.training.history.kept:  # The state stays, for a wider limit or more steps.
            return self._write(self.record(status="none_kept"))
        staged = self.folder.work / "model"
        shutil.rmtree(staged, ignore_errors=True)
        student.restore(self.training.kept)
        student.save(staged)
        files = sorted(each.name for each in staged.iterdir())
        self.folder.write_record(self.record(files=files))  # So that --force finds them.
        for name in files:
            (staged / name).replace(self.folder.path / name)
        write_seen(self.folder.path, split.training, student.name)
        both = student.has_damped_search
        proof = write_proof(self.asked, self.folder, split, both_gradients=both, trust=trust)
        record = self.record(status="hardened", files=files, proof=proof)
        write_atomically(self.folder.path / CARD, model_card(record))
        self._write(record)
        self.folder.remove_state()
        return record

    def _claim(self, force: bool) -> Hardened | None:
        earlier, asked = self.folder.earlier(), self.asked
        if earlier and not force:
            done = earlier.status == "hardened"
            if earlier.identity != asked.identity or (done and earlier.settings != asked.settings):
                raise InputError(
                    f"{self.folder.path} holds a training with another model, other data or other "
                    "settings: choose another folder, or replace it with --force"
                )
            return earlier if done else None
        if earlier:
            self.folder.clear(earlier)
        self.folder.write_record(asked)
        return None

    def _write(self, record: Hardened) -> Hardened:
        write_atomically(self.folder.path / PLOT, training_plot(record))
        self.folder.write_record(record)
        return record
