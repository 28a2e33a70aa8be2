"""A private copy of the model, with the weights that are trained and those that they began as."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import torch
from safetensors.torch import load_file
from torch import Generator, Tensor

from mishear.errors import InputError, import_extra
from mishear.hardening.inner import perturb
from mishear.hardening.labels import mended
from mishear.hardening.pieces import Piece
from mishear.hardening.settings import TrainingSettings
from mishear.inputs.parts import is_reference
from mishear.models import traits
from mishear.models.base import Recogniser, search_dtype
from mishear.models.loading.hub import Location, quiet_transformers
from mishear.models.loading.in_memory import copy_pretrained
from mishear.models.loading.load import load_model
from mishear.models.loading.peft_adapters import BASE_PATH
from mishear.models.networks.trained_part import Output, TrainedPart
from mishear.seeds import derive_seed
from mishear.storage.files import write_atomically
from mishear.storage.identity import model_identity

Weights: TypeAlias = Mapping[str, Tensor]
_LORA_RATE_FACTOR = 10


@dataclass(frozen=True)
class Lesson:
    """Pieces, with what the teacher, which is the model before any training, makes of them."""

    pieces: Sequence[Piece]
    seed: int | None
    """Of the trained part's approximation."""
    output: Output
    texts: Sequence[str]


class Student:
    """It stays in eval mode: dropout would weaken the attack, and blur what it is held to."""

    def __init__(self, model: Any, source: object, settings: TrainingSettings) -> None:
        if (trained_part := traits.trained_part(model)) is None:
            raise InputError(
                f"{traits.name(model)} cannot be hardened: give one Whisper or CTC model of "
                "transformers, or call mishear.perturb in a training loop of your own"
            )
        self.name, self.revision, self.rate = model.name, model.revision, model.rate
        self.language: str | None = getattr(model, "language", None)
        self.max_samples, self.identity = model.max_samples, model_identity(model)
        self.original: Recogniser = model
        self.has_damped_search = traits.has_damped_gradient(model)
        network, extractor, tokenizer = model.stock_parts
        self._processor = SimpleNamespace(feature_extractor=extractor, tokenizer=tokenizer)
        own = replace(copy_pretrained((network, self._processor)), language=self.language)
        self._network = own.network.eval().requires_grad_(False)
        self.encoder = trained_part(own, search_dtype(settings.precision, own.network.device))
        self._base = _base(source, self.revision) if settings.lora else None
        if self._base:
            self._network = _with_lora(own.network, self.encoder, self._base, settings)
        else:
            self.encoder.unfreeze()
        self.weights = {name: w for name, w in self.encoder.named_parameters() if w.requires_grad}
        # A fixed weight stays in `weights`: a stored state may hold a trained value of it.
        for name, weight in self.weights.items():
            weight.requires_grad_(self.encoder.rate_factor(name) > 0)
        self.originals = self.snapshot()
        self.damped = self.encoder.damped if settings.damped is None else settings.damped
        self._attack_steps = settings.attack_steps
        width = getattr(network.config, "encoder_config", network.config).hidden_size
        usual = self.encoder.rate_times_width / width * (_LORA_RATE_FACTOR if settings.lora else 1)
        self.learning_rate = settings.learning_rate or usual

    def weight_groups(self) -> list[dict[str, Any]]:
        """For the optimiser, in the order of `weights`, by which its stored moments are found."""
        return [
            {"params": [self.weights[n] for n in names], "full_rate": factor * self.learning_rate}
            for factor, names in groupby(self.weights, self.encoder.rate_factor)
        ]

    @torch.no_grad()
    def lesson(self, pieces: Sequence[Piece], seed: int | None) -> Lesson:
        def teacher(clips: Sequence[Tensor]) -> Output:
            return torch.func.functional_call(self.encoder, self.originals, (clips, seed))

        sent, dry = [each.sent(each.clip) for each in pieces], [each.dry for each in pieces]
        output = teacher(sent)
        readings = self.encoder.read(output if all(map(torch.equal, sent, dry)) else teacher(dry))
        texts = [mended(read, piece.text) for read, piece in zip(readings, pieces, strict=True)]
        return Lesson(pieces, seed, output, texts)

    def losses(self, lesson: Lesson, clips: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The distillation loss, and its sum with the transcript's, for a second of speech."""
        encoder, seconds = self.encoder, sum(map(len, clips)) / self.rate
        sent = [piece.sent(clip) for piece, clip in zip(lesson.pieces, clips, strict=True)]
        heard = encoder(sent, lesson.seed)
        distance = encoder.distance(heard, lesson.output)
        written = encoder.transcript_loss(heard, lesson.texts)
        return distance / seconds, (distance + encoder.transcript_weight * written) / seconds

    def attacked(self, lesson: Lesson, generator: Generator) -> list[Tensor]:
        return perturb(
            lambda clips: self.losses(lesson, clips)[1],
            [piece.clip for piece in lesson.pieces],
            [piece.snr_db for piece in lesson.pieces],
            steps=self._attack_steps,
            rate=self.rate,
            damped=self.damped,
            generator=generator,
        )

    def snapshot(self) -> dict[str, Tensor]:
        return {name: weight.detach().clone() for name, weight in self.weights.items()}

    def restore(self, weights: Weights) -> None:
        for name, weight in self.weights.items():
            weight.detach().copy_(weights[name])

    def restore_saved(self, folder: Path) -> None:
        """Take the weights that `save` wrote."""
        if self._base:
            adapter = load_file(folder / "adapter_model.safetensors")
            import_extra("peft", "harden", "--lora").set_peft_model_state_dict(
                self._network, adapter
            )
        else:
            saved: Any = load_model(folder, language=self.language, device="cpu")
            self._network.load_state_dict(saved.stock_parts[0].state_dict())

    @contextmanager
    def scaled_back(self, strength: float) -> Iterator[None]:
        """With only this share of what training has changed."""
        trained = self.snapshot()
        self.restore({key: old.lerp(trained[key], strength) for key, old in self.originals.items()})
        try:
            yield
        finally:
            self.restore(trained)

    def as_recogniser(self) -> Recogniser:
        """A frozen float32 copy, as a user would load it."""
        return load_model(
            self._network,
            processor=self._processor,
            language=self.language,
            device=self.encoder.device,
        )

    def save(self, folder: Path) -> None:
        # Left to itself, peft asks the hub whether the base's vocabulary has changed.
        options = {"save_embedding_layers": False} if self._base else {}
        with quiet_transformers():
            self._network.save_pretrained(folder, **options)
            self._processor.feature_extractor.save_pretrained(folder)
            self._processor.tokenizer.save_pretrained(folder)
        if self._base and self._base.is_folder:
            (folder / BASE_PATH).parent.mkdir()
            write_atomically(folder / BASE_PATH, os.fsencode(self._base.name))


def _base(source: object, revision: str | None) -> Location:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    if name and (folder := Path(name).expanduser()).is_dir():
        name = str(folder.resolve())
    elif not name or is_reference(name):
        raise InputError("an adapter must name its base: with --lora, give a folder or a hub name")
    if Location(name, revision).has("adapter_config.json"):
        raise InputError(f"{name} is an adapter itself: merge it first, or leave out --lora")
    return Location(name, revision)


def _with_lora(
    network: Any, encoder: TrainedPart, base: Location, settings: TrainingSettings
) -> Any:
    """An adapter on each linear layer of the encoder, which stays a part of `network`."""
    peft = import_extra("peft", "harden", "--lora")
    inside = {part for part in encoder.modules() if isinstance(part, torch.nn.Linear)}
    layers = [key for key, part in network.named_modules() if part in inside]
    rank = settings.lora_rank
    config = peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=layers)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(settings.seed, "adapter"))
        adapted = peft.get_peft_model(network, config).eval()
    stored = adapted.peft_config["default"]
    stored.base_model_name_or_path = Path(base.name).name if base.is_folder else base.name
    stored.revision = base.revision
    return adapted
