"""What a plan names on disk, known by its content, so that moving a file changes no job."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from mishear.errors import InputError
from mishear.experiments.folder import file_sha256
from mishear.experiments.plan import ModelSpec
from mishear.inputs.audio import Audio
from mishear.inputs.datasets import Clip
from mishear.storage.identity import members

_BUILT_IN_ROOMS = ("simulated", "neural")


def digest(*values: object) -> str:
    """A short hash of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def load_as_planned(clip: Clip, samples: str | None) -> Audio:
    """A job's id holds its samples, so no others may be attacked under it."""
    audio = clip.load()
    if _samples_digest(audio) != samples:
        raise InputError(f"{clip.name} has changed since the run began: run the same command again")
    return audio


def _samples_digest(audio: Audio) -> str:
    return digest(audio.rate, hashlib.sha256(audio.samples.tobytes()).hexdigest())


@dataclass(frozen=True)
class Samples:
    """What a clip decoded to when the run was planned."""

    digest: str | None = None
    """None if it could not be read."""
    duration_s: float = 0.0
    silent: bool = False


@dataclass
class Sources:
    """Resolves a plan's paths against its folder, and reads each of them once."""

    base: Path
    _digests: dict[Path, str] = field(default_factory=dict)
    _samples: dict[Clip, Samples] = field(default_factory=dict)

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

    def model_name(self, name: str) -> str:
        return str(self.path(name)) if name and self.path(name).is_dir() else name

    def model(self, model: ModelSpec) -> ModelSpec:
        return model.model_copy(update={"name": tuple(map(self.model_name, model.name))})

    def companion(self, name: str | None) -> str | None:
        """A guard or a witness; "none" turns off the plan's."""
        return None if name is None or name.strip().lower() == "none" else self.model_name(name)

    def content(self, resolved: str | None) -> str | None:
        """The content of what the methods above resolved to a path; any other name as it is."""
        if resolved and Path(resolved).is_absolute() and Path(resolved).exists():
            return self._content(Path(resolved))
        return resolved

    def model_key(self, resolved: ModelSpec) -> str:
        names = [self.content(name) for name in resolved.name]
        decode = [resolved.decode] if resolved.decode else []
        return digest(names, resolved.revision, resolved.language, *decode)

    def clip_key(self, clip: Clip) -> str:
        try:
            content = self._content(clip.path) if clip.path.is_file() else None
        except (OSError, InputError):
            content = None
        return digest(content, clip.part) if content else digest("unreadable", clip.name)

    def samples(self, clip: Clip) -> Samples:
        if clip not in self._samples:
            try:
                audio = clip.load()
                silent = not audio.pcm16().any()
                self._samples[clip] = Samples(_samples_digest(audio), audio.duration_s, silent)
            except InputError:
                self._samples[clip] = Samples()
        return self._samples[clip]

    def _content(self, path: Path) -> str:
        if path not in self._digests:
            self._digests[path] = digest(
                {name: file_sha256(file) for name, file in members(path).items()}
            )
        return self._digests[path]
