"""A search's state on disk, as safetensors: loading one never runs code."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from mishear.errors import InputError
from mishear.storage.files import check_format, write_atomically

CHECKPOINT_FORMAT = 3
_RENAMED_IN_FORMAT_3 = {
    "ledger": "budget",
    "keeper": "best",
    "nominee": "candidate",
    "nominee_share": "candidate_share",
    "nominee_score": "candidate_score",
}


@dataclass(frozen=True)
class Checkpoint:
    """Where one attack keeps its state, and how it knows the file for its own."""

    path: Path
    identity: str
    search_version: int
    fingerprint: str
    """What format 1 stored in place of the identity."""

    def matches(self) -> bool:
        """Whether the file is of this attack. Raises `InputError` if it is no checkpoint."""
        if not self.path.exists():
            return False
        header = self._header()
        if header["format"] == 1:
            return header.get("fingerprint") == self.fingerprint
        return header.get("identity") == self.identity

    def save(self, states: Mapping[str, Any], memory: Mapping[str, torch.Tensor]) -> None:
        """Store the fields of each named dataclass, and the descent's memory with the stepper's."""
        tensors, values = {}, {}
        named = [(name, vars(state)) for name, state in states.items() if state]
        for name, fields in (*named, ("stepper", memory)):
            for field, value in fields.items():
                if isinstance(value, torch.Tensor):
                    own = value.cpu().clone(memory_format=torch.contiguous_format)
                    tensors[f"{name}.{field}"] = own
                else:
                    values[f"{name}.{field}"] = value
        header = {
            "format": CHECKPOINT_FORMAT,
            "identity": self.identity,
            "search_version": self.search_version,
            "values": values,
        }
        write_atomically(
            self.path, safetensors.torch.save(tensors, {"mishear": json.dumps(header)})
        )

    def restore(self, states: Mapping[str, Any], memory: dict[str, torch.Tensor]) -> None:
        """Set the fields of each named dataclass to what was stored, if it is of this attack.

        Another version of the search hands on its steps, its δ and its best example, but not its
        stepper's state, which would mean something else here.
        """
        if not self.matches():
            return
        header = self._header()
        stored = header["values"] | safetensors.torch.load(self.path.read_bytes())
        if stored["search.delta"].shape != states["search"].delta.shape:
            return  # A job of format 1 was known by its file, which may now decode to more samples.
        same_search = header.get("search_version", 1) == self.search_version
        for key, value in stored.items():
            name, field = (_RENAMED_IN_FORMAT_3.get(part, part) for part in key.split("."))
            if name == "stepper" and not same_search:
                continue
            if hasattr(states.get(name), field):
                setattr(states[name], field, value)
            elif name == "stepper":
                memory[field] = value

    def _header(self) -> dict[str, Any]:
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                header = json.loads((file.metadata() or {})["mishear"])
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise InputError(
                f"{self.path} is damaged, or no checkpoint of mishear: delete it to start again"
            ) from error
        check_format(header.get("format"), CHECKPOINT_FORMAT, self.path)
        return header
