"""The output folder, and the state from which a training resumes."""

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from mishear.errors import InputError, first_line
from mishear.hardening.record import FILE_NAME, Hardened, TrainingHistory
from mishear.hardening.seen import SEEN
from mishear.storage.files import check_format, locked, strict_json, write_atomically

STATE_FORMAT = 1
CARD, PLOT = "README.md", "training.png"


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

    def earlier(self) -> Hardened | None:
        """The training that the folder holds. Any other content is refused, even with --force."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"cannot write a model into {self.path}: it is a file")
        if (self.path / FILE_NAME).exists():
            return Hardened.read(self.path)
        if others := sorted(each.name for each in self.path.glob("[!.]*")):
            raise InputError(f"{self.path} holds {others[0]}: choose a new or an empty folder")
        return None

    def claimed(self) -> AbstractContextManager[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        busy = f"another training is working in {self.path}: wait for it, or choose another folder"
        return locked(self.path / ".lock", busy)

    def clear(self, earlier: Hardened) -> None:
        """Remove what an earlier training wrote, and nothing else."""
        for each in self.path.iterdir():
            if each.name in (*earlier.files, CARD, PLOT, SEEN):
                each.unlink()
        self.remove_state()

    def write_record(self, record: Hardened) -> None:
        write_atomically(self.path / FILE_NAME, strict_json(record.model_dump(mode="json")))

    def save_state(self, history: TrainingHistory, tensors: Mapping[str, Tensor]) -> None:
        """One file, so that a kill cannot part the weights from their history."""
        self.work.mkdir(exist_ok=True)
        partial = self._state.with_suffix(".partial")
        header = json.dumps({"format": STATE_FORMAT, **history.model_dump(mode="json")})
        try:
            save_file({k: v.contiguous() for k, v in tensors.items()}, partial, {"mishear": header})
        except SafetensorError as error:
            raise InputError(f"cannot write {partial}: {first_line(error)}") from error
        with partial.open("rb+") as file:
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
