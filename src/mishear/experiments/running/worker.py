"""One worker: its models, each loaded once, and the questions put to it before a run."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from mishear.attacks.companions import Load, choose_witness, load_companion
from mishear.attacks.resolve import (
    Resolved,
    defence_identity,
    resolve,
    rooms_identity,
    spec_identity,
)
from mishear.channel.air import JUDGE_VERSION, search_channel
from mishear.defences.detectors import make_detector
from mishear.errors import InputError
from mishear.experiments.plan import Condition, ModelSpec
from mishear.experiments.resolved import Identities, PlannedSetting
from mishear.experiments.sources import short_id
from mishear.inputs.audio import Audio
from mishear.models import traits
from mishear.models.base import NumericalFailure, Transcriber
from mishear.models.decoding.settings import with_decoding
from mishear.models.deployed import deploy
from mishear.models.loading.load import choose_device, load_transcriber
from mishear.storage.identity import files_identity, model_identity, part_identity
from mishear.verdicts import judge
from mishear.verdicts.witness import Witness

CUDA_BATCH = 8


class CachedReader:
    """A model for verdicts. Conditions and jobs share many clips, and each is decoded once.

    A model that may be random is asked every time, since its verdict counts differing readings.
    """

    def __init__(self, model: Transcriber) -> None:
        self.model, self.rate = model, model.rate
        self.name, self.weights_sha256 = traits.name(model), traits.weights_sha256(model)
        self.identity = model_identity(self)
        self._transcripts: dict[bytes, str] = {}

    def transcribe(self, clip: Tensor) -> str:
        if judge.may_be_random(self.model):
            return self.model.transcribe(clip)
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
    _companions: dict[tuple[str, str | None], Transcriber] = field(default_factory=dict)
    _attacks: dict[tuple[str | None, ...], Resolved] = field(default_factory=dict)
    _witnesses: dict[tuple[str | None, ...], Witness | None] = field(default_factory=dict)

    def reader(self, spec: ModelSpec) -> CachedReader:
        if (key := spec.model_dump_json()) not in self._readers:
            self._readers[key] = CachedReader(self._load(spec))
        return self._readers[key]

    def judge_of(self, setting: PlannedSetting, condition: Condition) -> CachedReader:
        return self.reader((condition.model or setting.model).decoding(condition.decode))

    def attack(self, setting: PlannedSetting) -> Resolved:
        """The setting's, with this worker's paths and models."""
        spec, targets = setting.spec, setting.keys.targets
        key = (setting.label, setting.name, setting.variant, spec.guard, spec.witness, *targets)
        if key not in self._attacks:
            recipe, rooms = spec.recipe.with_paths(self.locate), self.find(spec.rooms)
            here = spec.changed({"recipe": recipe, "rooms": rooms, "init": None})
            # --trust-model speaks of the models that the plan names, not of a replayed result's.
            roles = setting.keys.model_fields_set & {"guard", "witness"}
            load = self._loader([getattr(spec, role) for role in roles])
            model: Any = self.reader(setting.model).model
            self._attacks[key] = resolve(here, model, load=load)
        return self._attacks[key]

    def witness(self, setting: PlannedSetting, name: str | None) -> Witness | None:
        """A condition's."""
        attack = self.attack(setting)
        if (key := (name, setting.label, attack.spec.guard)) not in self._witnesses:
            load = self._loader([name])
            self._witnesses[key] = choose_witness(name, attack.model, attack.guard, load)
        return self._witnesses[key]

    def find(self, path: str | None) -> str | None:
        return path and self.locate(path)

    def _loader(self, named: Sequence[str | None]) -> Load:
        def load(name: str, model: Transcriber) -> Transcriber:
            if (key := (name, getattr(model, "language", None))) not in self._companions:
                trusted = named if self.trust else ()
                self._companions[key] = load_companion(
                    name, model, device=self.device, trusted=trusted
                )
            return self._companions[key]

        return load

    def _load(self, spec: ModelSpec) -> Transcriber:
        if spec.decode:  # Decoders share their model's weights.
            plain = self.reader(spec.model_copy(update={"decode": {}}))
            return with_decoding(plain.model, spec.decode)
        where: dict[str, Any] = {"device": self.device, "trust": self.trust}
        if spec.deployed:
            bare = spec.model_copy(update={"deployed": None})
            model = None if spec.name == (spec.deployed,) else self.reader(bare).model
            return deploy(model, spec.deployed, language=spec.language, **where)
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
        _try_attack(worker.attack(setting))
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
    reader, attack = worker.reader(setting.model), worker.attack(setting)
    longest = traits.max_samples(reader)
    return Identities(
        model=reader.identity,
        # Another witness needs no new attack, so it is no part of a job's id.
        attack=spec_identity(attack.spec, attack.identities | {"witness": None}, None),
        witness=attack.identities.get("witness"),
        conditions={
            name: _condition_id(worker, setting, each) for name, each in setting.conditions.items()
        },
        companions=attack.spec.model_dump(include={"guard", "guard_gives_way", "witness"}),
        max_s=longest and longest / reader.rate,
    )


def _condition_id(worker: Worker, setting: PlannedSetting, condition: Condition) -> str:
    """The same for every model: the attacked one is in the job's own id."""
    witness = worker.witness(setting, condition.witness)
    return short_id(
        **condition.model_dump(include={"trials", "noise_snr_db", "decode"}),
        rooms=rooms_identity(worker.find(condition.rooms)),
        devices=files_identity(worker.find(condition.devices)),
        channel=part_identity(condition.channel),
        defences=[defence_identity(each) for each in condition.defences],
        model=condition.model and worker.reader(condition.model).identity,
        witness=witness and traits.weights_sha256(witness.model),
        version=JUDGE_VERSION,
    )


def _try_attack(attack: Resolved) -> None:
    model, spec = attack.model, attack.spec
    judge.verdict_model(model, spec.defences, 0)
    judge.verdict_channel(model.rate, spec.rooms, spec.trials, spec.channel)
    if spec.detector:
        make_detector(spec.detector, model)
    if spec.rooms and spec.recipe.through_air:
        search_channel(spec.rooms, model.rate, spec.recipe.air, 0)
