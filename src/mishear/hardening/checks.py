"""Watching held-out clips: what the weights of the moment cost, and what they gain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from mishear.channel.base import Channel
from mishear.errors import InputError
from mishear.hardening.pieces import Piece
from mishear.hardening.process_group import ProcessGroup
from mishear.hardening.record import Checkup
from mishear.hardening.settings import TrainingSettings
from mishear.hardening.student import Student
from mishear.inputs.clip import Clip
from mishear.inputs.notices import say_once
from mishear.models.base import Recogniser
from mishear.seeds import derive_seed, stream
from mishear.text import Normaliser, comparable, error_rate, is_unspaced
from mishear.verdicts.clips import clip_at

_LONGEST_S = 30
_ATTACKED_SHARE = 0.25


@dataclass(frozen=True)
class _Watched:
    name: str
    piece: Piece
    text: str | None


class Checker:
    """Made before any training: a clip without a reference is held to what is read from it now."""

    def __init__(
        self,
        student: Student,
        held_out: Sequence[Clip],
        channel: Channel | None,
        settings: TrainingSettings,
        group: ProcessGroup,
    ) -> None:
        self._student, self._group, self._normaliser = student, group, settings.normaliser
        watched = _watched(held_out, student, settings)
        self.names = [each.name for each in watched]
        self.without_reference = sum(each.text is None for each in watched)
        self._attacked = set(self.names[: math.ceil(_ATTACKED_SHARE * len(watched))])
        model = student.as_recogniser() if self.without_reference else None
        self._own = [
            replace(
                each,
                text=model.transcribe(each.piece.clip) if model and not each.text else each.text,
                piece=replace(each.piece, channel=None if number % 2 else channel),
            )
            for number, each in enumerate(watched)
            if number % group.size == group.rank
        ]

    def check(self, step: int, strength: float = 1.0) -> Checkup:
        model, own, gather = self._student.as_recogniser(), self._own, self._group.gather
        clean = gather([(each.text or "", model.transcribe(each.piece.clip)) for each in own])
        attacked = gather(
            [self._attack(model, each) for each in own if each.name in self._attacked]
        )
        return Checkup(
            step=step,
            strength=strength,
            clean_wer=pooled_error_rate(clean, self._normaliser),
            attacked_wer=pooled_error_rate([pair for pair, _ in attacked], self._normaliser),
            drift=sum(loss for _, loss in attacked) / len(attacked),
        )

    def _attack(self, model: Recogniser, watched: _Watched) -> tuple[tuple[str, str], float]:
        student, piece = self._student, watched.piece
        teacher = student.teacher_output([piece], True)
        changed = student.attacked([piece], teacher, True, stream(piece.seed, "attack"))
        with torch.no_grad():
            loss = float(student.distillation_loss([piece], changed, teacher, True))
            heard = piece.sent(changed[0])[: student.max_samples]
        return (watched.text or "", model.transcribe(heard)), loss


def pooled_error_rate(pairs: Sequence[tuple[str, str]], normaliser: Normaliser) -> float:
    """Errors over all the references' words. A decoder that rambles costs its clip 100% at most."""
    errors = total = 0.0
    for reference, transcript in pairs:
        said = comparable(reference, normaliser)
        words = len(said) if is_unspaced(said) else len(said.split())
        errors += words * min(1.0, error_rate(reference, transcript, normaliser) or 0.0)
        total += words
    return errors / total if total else 0.0


def _watched(clips: Sequence[Clip], student: Student, settings: TrainingSettings) -> list[_Watched]:
    """Clips with a reference are preferred. The shortest come first."""
    most = min(_LONGEST_S * student.rate, student.max_samples or math.inf)
    found: list[_Watched] = []
    for clip in sorted(clips, key=lambda c: (not c.text, derive_seed(settings.seed, c.name))):
        try:
            samples: Tensor = torch.from_numpy(clip_at(clip.load(), student.rate).samples)
        except InputError as error:
            say_once(f"Skipped: {error}")
            continue
        seed = derive_seed(settings.seed, "check", clip.name)
        piece = Piece(samples[: int(most)].clone(), sum(settings.snr_db) / 2, None, seed)
        found.append(_Watched(clip.name, piece, clip.text if len(samples) <= most else None))
        if len(found) == settings.check_clips:
            break
    if not found:
        raise InputError("none of the held-out clips can be read")
    return sorted(found, key=lambda each: len(each.piece.clip))
