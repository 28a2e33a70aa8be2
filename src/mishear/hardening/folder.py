"""The output folder, and the state from which a training resumes.

A saved model stays as it is, with its record and its card, until another is ready to replace it.
"""

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from mishear.errors import InputError, first_line
from mishear.hardening.record import FILE_NAME, Hardened, TrainingHistory
from mishear.storage.files import (
    check_format,
    file_sha256,
    locked,
    strict_json,
    write_atomically,
    writing,
)

STATE_FORMAT = 2
CARD, PLOT = "README.md", "training.png"
_WEIGHT_FILES = ("config.json", "adapter_config.json", "adapter_model.*", "model*.safetensors*")


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @property
    def work(self) -> Path:
        """Whatever is not needed once the model is saved."""
        return self.path / ".training"

    @property
    def proof(self) -> Path:
        return self.path / "proof"

    @property
    def _state(self) -> Path:
        return self.work / "state.safetensors"

    def check_usable(self, force: bool) -> None:
        """Other content than a training's is refused, even with --force."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"cannot write a model into {self.path}: it is a file")
        others = sorted(each.name for each in self.path.glob("[!.]*"))
        if others and FILE_NAME not in others:
            raise InputError(f"{self.path} holds {others[0]}: choose a new or an empty folder")
        if not force:
            self.records()

    def records(self) -> list[Hardened]:
        """That of a training which goes on beside a saved model, then the folder's own."""
        found: list[Hardened] = []
        for place in (self.work, self.path):
            try:
                found += [Hardened.read(place)] if (place / FILE_NAME).exists() else []
            except InputError as error:
                if not found:  # Otherwise --force has begun to replace it.
                    raise InputError(f"{error}; --force starts again") from error
        return found

    def for_progress(self) -> Path:
        """Where the record and the plot of a training go until it has saved a model."""
        with suppress(InputError):
            if (
                not (self.path / FILE_NAME).exists()
                or Hardened.read(self.path).status != "hardened"
            ):
                return self.path
        self.work.mkdir(exist_ok=True)
        return self.work

    def check_saved(self, record: Hardened) -> None:
        for name in record.files:
            path = self.path / name
            known = record.sha256.get(name)
            if not path.is_file() or (known and known != file_sha256(path)):
                fault = "is not as it was saved" if path.exists() else "is missing"
                raise InputError(f"{path} {fault}: restore it, or train again with --force")

    def claimed(self) -> AbstractContextManager[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        busy = f"another training is working in {self.path}: wait for it, or choose another folder"
        return locked(self.path / ".lock", busy)

    def replace_with(self, staged: Path) -> None:
        """By renaming alone, which needs no space. The record comes last."""
        old = {each for pattern in _WEIGHT_FILES for each in self.path.glob(pattern)}
        saved: dict[str, str] = {}
        with suppress(InputError):
            earlier = Hardened.read(self.path)
            old |= {each for each in self.path.iterdir() if each.name in earlier.files}
            saved = earlier.sha256
        self.proof.mkdir(exist_ok=True)
        card = self.path / CARD
        if card.exists() and (written := file_sha256(card)) != saved.get(CARD):
            card.replace(self.proof / f"README-{written[:8]}.md")  # It may have been edited.
        new = [each.relative_to(staged) for each in staged.rglob("*") if each.is_file()]
        for each in sorted(new, key=lambda each: each.name == FILE_NAME):
            (staged / each).replace(self.path / each)
        for each in old - {self.path / each for each in new}:
            each.unlink()
        self.remove_state()

    def save_state(self, history: TrainingHistory, tensors: Mapping[str, Tensor]) -> None:
        """One file, so that a kill cannot part the weights from their history."""
        self.work.mkdir(exist_ok=True)
        partial = self._state.with_suffix(".partial")
        header = json.dumps({"format": STATE_FORMAT, **history.model_dump(mode="json")})
        try:
            save_file({k: v.contiguous() for k, v in tensors.items()}, partial, {"mishear": header})
        except SafetensorError as error:
            raise InputError(f"cannot write {partial}: {first_line(error)}") from error
        with writing(partial), partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(self._state)

    def load_state(self) -> tuple[TrainingHistory, dict[str, Tensor]] | None:
        if not self._state.exists():
            return None
        try:
            with safe_open(self._state, "pt") as file:
                header = json.loads((file.metadata() or {})["mishear"])
                # A view would keep the file mapped, and Windows cannot replace a mapped file.
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        except (SafetensorError, KeyError, ValueError) as error:
            raise InputError(
                f"{self._state} is damaged ({first_line(error)}): start again with --force"
            ) from error
        check_format(header.pop("format", None), STATE_FORMAT, self._state)
        return TrainingHistory.parse(header, self._state), tensors

    def remove_state(self) -> None:
        if self.work.exists():
            shutil.rmtree(self.work)


def write_record(record: Hardened, folder: Path) -> None:
    write_atomically(folder / FILE_NAME, strict_json(record.public().model_dump(mode="json")))
