"""What a plan names on disk. Clips are known by their samples, so moving one changes no job."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from mishear.attacks.spec import BUILT_IN_ROOMS
from mishear.errors import InputError
from mishear.experiments.plan import ModelSpec
from mishear.inputs.audio import Audio
from mishear.inputs.clip import Clip
from mishear.storage.identity import identity


def short_id(**facts: object) -> str:
    """As much of an identity as a file's name needs."""
    return identity(**facts)[:16]


def load_as_planned(clip: Clip, samples: str | None) -> Audio:
    """A job's id holds its samples, so no others may be attacked under it."""
    audio = clip.load()
    if _samples_digest(audio) != samples:
        raise InputError(f"{clip.name} has changed since the run began: run the same command again")
    return audio


def _samples_digest(audio: Audio) -> str:
    return short_id(rate=audio.rate, samples=hashlib.sha256(audio.samples.tobytes()).hexdigest())


@dataclass(frozen=True)
class Samples:
    """What a clip decoded to when the run was planned."""

    digest: str | None = None
    """None if it could not be read."""
    duration_s: float = 0.0
    silent: bool = False


@dataclass
class Sources:
    """Resolves a plan's paths against its folder, and reads each clip once."""

    base: Path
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
        return name if name in BUILT_IN_ROOMS else self.existing(name, "rooms")

    def model_name(self, name: str) -> str:
        return str(self.path(name)) if name and self.path(name).is_dir() else name

    def model(self, model: ModelSpec) -> ModelSpec:
        name, deployed = tuple(map(self.model_name, model.name)), model.deployed
        return model.model_copy(
            update={"name": name, "deployed": deployed and self.model_name(deployed)}
        )

    def companion(self, name: str | None) -> str | None:
        """A guard or a witness."""
        return name if name in (None, "auto", "none") else self.model_name(str(name))

    def samples(self, clip: Clip) -> Samples:
        if clip not in self._samples:
            try:
                audio = clip.load()
                silent = not audio.pcm16().any()
                self._samples[clip] = Samples(_samples_digest(audio), audio.duration_s, silent)
            except InputError:
                self._samples[clip] = Samples()
        return self._samples[clip]
