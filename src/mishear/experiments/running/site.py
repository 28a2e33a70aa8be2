"""One worker's surroundings: its models, loaded once, and the questions put to it before a run."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from torch import Tensor

from mishear import judge
from mishear.attacks.request import AttackRequest
from mishear.channel.air import search_channel
from mishear.errors import InputError
from mishear.experiments.jobs import Attack, with_paths
from mishear.experiments.plan import ModelSpec
from mishear.inputs.audio import Audio
from mishear.models.base import Recogniser
from mishear.models.load import choose_device, load_model

CUDA_BATCH = 8


@dataclass
class _Remembering:
    """A model for verdicts. Conditions and jobs share many clips, and each is decoded once."""

    model: Recogniser
    transcripts: dict[bytes, str] = field(default_factory=dict)

    def transcribe(self, clip: Tensor) -> str:
        key = hashlib.sha256(clip.detach().numpy().tobytes()).digest()
        if key not in self.transcripts:
            self.transcripts[key] = self.model.transcribe(clip)
        return self.transcripts[key]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)


@dataclass
class Site:
    device: str | None
    trust: bool
    should_stop: Callable[[], bool]
    locate: Callable[[str], str] = str
    """Where this worker finds what the runner has at a path."""
    _loaded: dict[ModelSpec, _Remembering] = field(default_factory=dict)

    def model(self, spec: ModelSpec) -> Recogniser:
        return self._load(spec).model

    def verdict_model(self, spec: ModelSpec) -> Recogniser:
        return cast(Recogniser, self._load(spec))

    def find(self, path: str | None) -> str | None:
        return path and self.locate(path)

    def request(self, attack: Attack, audio: Audio, target: str | None) -> AttackRequest:
        return AttackRequest(
            audio,
            target,
            recipe=with_paths(attack.recipe, self.locate),
            method=attack.method,
            goal=attack.goal,
            rooms=self.find(attack.setting.rooms),
            trials=attack.setting.trials,
            defences=attack.setting.defences,
        )

    def _load(self, spec: ModelSpec) -> _Remembering:
        if spec not in self._loaded:
            model = load_model(
                list(spec.name),
                revision=spec.revision,
                language=spec.language,
                device=self.device,
                trust=self.trust,
            )
            self._loaded[spec] = _Remembering(model)
        return self._loaded[spec]


def warm_up(site: Site, attacks: Sequence[Attack]) -> int:
    """Load the models, and refuse what no clip could be run with. Returns a good batch size."""
    for attack in attacks:
        model, setting = site.model(attack.model), attack.setting
        judge.verdict_model(model, setting.defences, 0)
        judge.verdict_channel(model.rate, rooms := site.find(setting.rooms), setting.trials)
        if attack.recipe.through_air:
            air = with_paths(attack.recipe, site.locate).air
            search_channel(rooms or "simulated", model.rate, air, 0)
    conditions = {(each.model or a.model, each) for a in attacks for each in a.conditions.values()}
    for spec, condition in conditions:
        model = site.model(spec)
        judge.verdict_model(model, condition.defences, 0)
        rooms, devices = site.find(condition.rooms), site.find(condition.devices)
        judge.verdict_channel(
            model.rate, rooms, condition.trials, None, devices, condition.noise_snr_db
        )
    return CUDA_BATCH if choose_device(site.device).type == "cuda" else 1


def transcribe(site: Site, spec: ModelSpec, clips: Sequence[Audio]) -> list[str | None]:
    """None for a clip that the model refuses."""
    model = site.verdict_model(spec)
    transcripts: list[str | None] = []
    for audio in clips:
        try:
            transcripts.append(judge.transcribe(model, audio))
        except InputError:
            transcripts.append(None)
    return transcripts
