"""One worker: its models, each loaded once, and the questions put to it before a run."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from mishear.attacks.companions import load_guard
from mishear.attacks.resolve import spec_identity, verdict_rooms
from mishear.attacks.spec import Spec
from mishear.channel.air import JUDGE_VERSION, search_channel
from mishear.errors import InputError
from mishear.experiments.plan import Condition, ModelSpec
from mishear.experiments.resolved import Identities, PlannedSetting
from mishear.experiments.seeding import with_paths
from mishear.inputs.audio import Audio
from mishear.models import traits
from mishear.models.base import NumericalFailure, Recogniser, Transcriber
from mishear.models.decoding.settings import with_decoding
from mishear.models.loading.load import choose_device, load_model, load_transcriber
from mishear.storage.identity import identity, model_identity, part_identity
from mishear.verdicts import judge
from mishear.verdicts.witness import Witness, call_witness

CUDA_BATCH = 8


class CachedReader:
    """A model for verdicts. Conditions and jobs share many clips, and each is decoded once."""

    def __init__(self, model: Transcriber) -> None:
        self.model, self.rate = model, model.rate
        self.name, self.weights_sha256 = traits.name(model), traits.weights_sha256(model)
        self.identity = model_identity(self)
        self._transcripts: dict[bytes, str] = {}

    def transcribe(self, clip: Tensor) -> str:
        key = hashlib.sha256(clip.detach().numpy().tobytes()).digest()
        if key not in self._transcripts:
            self._transcripts[key] = self.model.transcribe(clip)
        return self._transcripts[key]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)


@dataclass
class Worker:
    device: str | None
    trust: bool
    should_stop: Callable[[], bool]
    locate: Callable[[str], str] = str
    """Where this worker finds what the runner has at a path."""
    _readers: dict[str, CachedReader] = field(default_factory=dict)
    _witnesses: dict[tuple[str | None, ...], Witness | None] = field(default_factory=dict)

    def reader(self, spec: ModelSpec) -> CachedReader:
        if (key := spec.model_dump_json()) not in self._readers:
            self._readers[key] = CachedReader(self._load(spec))
        return self._readers[key]

    def model(self, spec: ModelSpec) -> Recogniser:
        """To search with, so one that can only judge is refused."""
        model: Any = self.reader(spec).model
        return load_model(model, device="cpu")

    def judge_of(self, setting: PlannedSetting, condition: Condition) -> CachedReader:
        return self.reader((condition.model or setting.model).decoding(condition.decode))

    def witness(self, setting: PlannedSetting, name: str | None) -> Witness | None:
        if name is None:
            return None
        if (key := (name, setting.label, setting.spec.guard)) not in self._witnesses:
            reader, guard = self._companion(setting, name), setting.spec.guard
            guard = guard and self._companion(setting, guard)
            found = call_witness(reader, self.reader(setting.model), guard)
            self._witnesses[key] = found and replace(found, name=name)
        return self._witnesses[key]

    def spec(self, setting: PlannedSetting) -> Spec:
        """The setting's spec, with this worker's paths and models."""
        spec = setting.spec
        here = {
            "recipe": with_paths(spec.recipe, self.locate),
            "rooms": self.find(spec.rooms),
            "guard": spec.guard and self._companion(setting, spec.guard).model,
            "witness": self.witness(setting, spec.witness),
            "init": None,
        }
        return spec.model_copy(update=here)

    def find(self, path: str | None) -> str | None:
        return path and self.locate(path)

    def _companion(self, setting: PlannedSetting, name: str) -> CachedReader:
        language = getattr(self.reader(setting.model), "language", None)
        return self.reader(ModelSpec(name=(name,), language=language))

    def _load(self, spec: ModelSpec) -> Transcriber:
        if spec.decode:  # Decoders share their model's weights.
            plain = self.reader(spec.model_copy(update={"decode": {}}))
            return with_decoding(plain.model, spec.decode)
        where: dict[str, Any] = {"device": self.device, "trust": self.trust}
        source = list(spec.name) if len(spec.name) > 1 else spec.name[0]
        return load_transcriber(source, revision=spec.revision, language=spec.language, **where)


@dataclass(frozen=True)
class Readiness:
    identities: list[Identities]
    """For each setting."""
    batch_size: int


def warm_up(worker: Worker, settings: Sequence[PlannedSetting]) -> Readiness:
    """Load the models and own parts, and refuse what no clip could be run with."""
    # First of all: an own part that has been called may hold other values than it was written with.
    identities = [_identify(worker, setting) for setting in settings]
    conditions: dict[tuple[str, str], tuple[PlannedSetting, Condition]] = {}
    for setting in settings:
        _try_attack(worker.model(setting.model), worker.spec(setting))
        conditions |= {(setting.label, k): (setting, c) for k, c in setting.conditions.items()}
    for setting, each in conditions.values():
        reader = worker.judge_of(setting, each)
        judge.verdict_model(reader, each.defences, 0)
        rooms, devices = worker.find(each.rooms), worker.find(each.devices)
        judge.verdict_channel(
            reader.rate, rooms, each.trials, each.channel, devices, each.noise_snr_db
        )
    return Readiness(identities, CUDA_BATCH if choose_device(worker.device).type == "cuda" else 1)


def transcribe(worker: Worker, spec: ModelSpec, clips: Sequence[Audio]) -> list[str | None]:
    """None for a clip that the model refuses."""
    transcripts: list[str | None] = []
    reader = worker.reader(spec)
    for audio in clips:
        try:
            transcripts.append(judge.transcribe(reader, audio))
        except NumericalFailure:
            raise
        except InputError:
            transcripts.append(None)
    return transcripts


def _identify(worker: Worker, setting: PlannedSetting) -> Identities:
    reader, spec = worker.reader(setting.model), worker.spec(setting)
    models = {"model": reader.identity, "guard": spec.guard and model_identity(spec.guard)}
    longest = traits.max_samples(reader)
    return Identities(
        model=reader.identity,
        attack=spec_identity(spec, models, None),
        witness=spec.witness and model_identity(spec.witness.model),
        conditions={
            key: _verdict_identity(worker, setting, each)
            for key, each in setting.conditions.items()
        },
        revision=traits.revision(reader),
        max_s=longest and longest / reader.rate,
    )


def _verdict_identity(worker: Worker, setting: PlannedSetting, condition: Condition) -> str:
    """What a condition's key leaves out. The attacked model is in the job's own id."""
    witness = worker.witness(setting, condition.witness)
    return identity(
        model=condition.model and worker.reader(condition.model).identity,
        witness=witness and traits.weights_sha256(witness.model),
        parts=[part_identity(each) for each in (condition.channel, *condition.defences)],
        version=JUDGE_VERSION,
    )


def _try_attack(model: Recogniser, spec: Spec) -> None:
    rooms = verdict_rooms(spec, spec.recipe)
    load_guard(spec.guard, model)
    judge.verdict_model(model, spec.defences, 0)
    judge.verdict_channel(model.rate, rooms, spec.trials, spec.channel)
    if rooms and spec.recipe.through_air:
        search_channel(rooms, model.rate, spec.recipe.air, 0)
