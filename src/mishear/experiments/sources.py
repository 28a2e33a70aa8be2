"""What a plan names on disk, identified by its content, so that moving a file changes no job."""

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from mishear.channel.listing import listed_audio
from mishear.errors import InputError
from mishear.experiments.plan import ModelSpec
from mishear.inputs.datasets import Clip

_BUILT_IN_ROOMS = ("simulated", "neural")


def digest(*values: object) -> str:
    """A short hash of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def files_under(path: Path) -> list[Path]:
    """The files of a folder that are not hidden."""
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts)
    )


def members(path: Path) -> dict[str, Path]:
    """The files that rooms, devices or a model consist of, by their names relative to it."""
    if path.is_dir():
        return {file.relative_to(path).as_posix(): file for file in files_under(path)}
    listed = listed_audio(path) if path.suffix.lower() == ".csv" else []
    return {"": path} | {os.path.relpath(file, path.parent): file for file, _ in listed}


@dataclass
class Sources:
    """Resolves a plan's paths against its folder, and hashes each of them once."""

    base: Path
    _digests: dict[Path, str] = field(default_factory=dict)

    def path(self, name: str) -> Path:
        return (self.base / Path(name).expanduser()).absolute()

    def existing(self, name: str | None, key: str) -> str | None:
        if name is None:
            return None
        if not name or not self.path(name).exists():
            raise InputError(f"{key} = {name!r}: there is no {self.path(name)}")
        return str(self.path(name))

    def rooms(self, name: str | None) -> str | None:
        return name if name in _BUILT_IN_ROOMS else self.existing(name, "rooms")

    def model(self, model: ModelSpec) -> ModelSpec:
        names = (str(self.path(name)) if self.path(name).is_dir() else name for name in model.name)
        return model.model_copy(update={"name": tuple(names)})

    def identity(self, resolved: str | None) -> str | None:
        """The content of what the methods above resolved to a path; any other name as it is."""
        if resolved and Path(resolved).is_absolute() and Path(resolved).exists():
            return self._content(Path(resolved))
        return resolved

    def model_id(self, resolved: ModelSpec) -> str:
        names = [self.identity(name) for name in resolved.name]
        return digest(names, resolved.revision, resolved.language)

    def clip_id(self, clip: Clip) -> str:
        try:
            content = self._content(clip.path) if clip.path.is_file() else None
        except (OSError, InputError):
            content = None
        return digest(content, clip.span_s) if content else digest("unreadable", clip.name)

    def _content(self, path: Path) -> str:
        if path not in self._digests:
            self._digests[path] = digest(
                {name: _sha256(file) for name, file in members(path).items()}
            )
        return self._digests[path]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
