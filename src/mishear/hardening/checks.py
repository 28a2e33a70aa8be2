"""Watching held-out clips: what the weights of the moment cost, and what they gain."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import torch
from torch import Tensor

from mishear.attacks.api import attack
from mishear.auditing.kinds import KINDS, LOUDEST_SNR_DB
from mishear.channel.air import judge_channel
from mishear.channel.base import Channel
from mishear.channel.steps import WhiteNoise
from mishear.errors import InputError
from mishear.hardening.pieces import Piece
from mishear.hardening.process_group import ProcessGroup
from mishear.hardening.record import Checkup
from mishear.hardening.settings import TrainingSettings
from mishear.hardening.student import Student
from mishear.inputs.audio import Audio
from mishear.inputs.clip import Clip
from mishear.inputs.notices import say_once
from mishear.models.base import Recogniser
from mishear.seeds import derive_seed, stream
from mishear.text import Normaliser, comparable, error_rate, words
from mishear.verdicts.clips import clip_at

NOISE_SNR_DB = 10.0
_LONGEST_S, _SEARCHED_S = 30, 3
_ENOUGH_REFERENCES = 10
_Found = TypeVar("_Found")


@dataclass(frozen=True)
class _Watched:
    name: str
    samples: Tensor
    text: str | None
    seed: int
    speaker: str | None


class Checker:
    """Every check makes the same draws, so that two sets of weights differ in nothing else."""

    def __init__(
        self,
        student: Student,
        held_out: Sequence[Clip],
        settings: TrainingSettings,
        group: ProcessGroup,
    ) -> None:
        self._student, self._settings, self._group = student, settings, group
        self._watched = _watched(held_out, student, settings)
        self.names = [each.name for each in self._watched]
        self.without_reference = sum(each.text is None for each in self._watched)
        self._channels = {
            "clean": Channel(()),
            "rooms": judge_channel(settings.rooms or "simulated", student.rate),
            "noise": Channel((WhiteNoise((NOISE_SNR_DB, NOISE_SNR_DB)),)),
        }

    def check(self, step: int, strength: float = 1.0) -> Checkup:
        """All but the search."""
        model, how = self._student.as_recogniser(), self._settings.normaliser
        errors, sizes = {}, [word_count(each.text or "", how) for each in self._referenced]
        for condition, channel in self._channels.items():
            errors[condition] = self._each(self._referenced, self._errors, model, channel)
        wrong, losses = zip(*self._each(self._searched, self._attacked, model), strict=True)
        return Checkup(
            step=step,
            strength=strength,
            clean_wer=sum(errors["clean"]) / sum(sizes),
            attacked_wer=sum(wrong) / sum(word_count(e.text or "", how) for e in self._searched),
            drift=sum(losses) / len(losses),
            words=sizes,
            errors=errors,
        )

    def search(self, note: Callable[[str], None]) -> list[float | None]:
        """The breaking points, by the opening of the audit's search. Each may take minutes."""
        model, clips = self._student.as_recogniser(), self._searched

        def searched(at: int) -> float | None:
            snr_db = self._breaking_snr_db(clips[at], model)
            found = "no word is read" if snr_db is None else f"{snr_db:.1f} dB"
            note(f"  Clip {at + 1} of {len(clips)}: {found}")
            return snr_db

        return self._each(range(len(clips)), searched)

    @cached_property
    def _referenced(self) -> list[_Watched]:
        """A clip without a text is held to what the original reads."""
        return self._with_words(self._watched, len(self._watched))

    @cached_property
    def _searched(self) -> list[_Watched]:
        """The middle of a few clips, with every speaker's first before anybody's second."""
        most, speakers = _SEARCHED_S * self._student.rate, [e.speaker for e in self._watched]
        middles = []
        for at in sorted(range(len(speakers)), key=lambda at: speakers[:at].count(speakers[at])):
            each = self._watched[at]
            start = max(0, len(each.samples) - most) // 2
            middles.append(replace(each, samples=each.samples[start : start + most], text=None))
        return self._with_words(middles, self._settings.search_clips)

    def _with_words(self, clips: Sequence[_Watched], most: int) -> list[_Watched]:
        found: list[_Watched] = []
        for each in clips:
            text = each.text or self._student.original.transcribe(each.samples)
            if word_count(text, self._settings.normaliser):
                found.append(replace(each, text=text))
            if len(found) == most:
                break
        if not found:
            raise InputError(f"{self._student.name} reads no word from the held-out clips")
        return found

    def _each(
        self, clips: Sequence[object], work: Callable[..., _Found], *arguments: object
    ) -> list[_Found]:
        """Shared among the processes, and in the clips' order however many there are."""
        own = list(enumerate(clips))[self._group.rank :: self._group.size]
        found = dict(self._group.gather([(at, work(each, *arguments)) for at, each in own]))
        return [found[at] for at in range(len(clips))]

    def _errors(self, clip: _Watched, model: Recogniser, channel: Channel) -> int:
        heard = channel(clip.samples[None], stream(clip.seed, "channel"))[0, : model.max_samples]
        return word_errors(clip.text or "", model.transcribe(heard), self._settings.normaliser)

    def _attacked(self, clip: _Watched, model: Recogniser) -> tuple[int, float]:
        """The errors and the distillation loss under the training's attack."""
        piece = Piece(clip.samples, sum(self._settings.snr_db) / 2, None, clip.seed, clip.samples)
        lesson = self._student.lesson([piece], clip.seed)
        changed = self._student.attacked(lesson, stream(clip.seed, "attack"))
        with torch.no_grad():
            distance, _ = self._student.losses(lesson, changed)
        attacked = replace(clip, samples=changed[0])
        return self._errors(attacked, model, self._channels["clean"]), float(distance)

    def _breaking_snr_db(self, clip: _Watched, model: Recogniser) -> float | None:
        if not model.transcribe(clip.samples):
            return None
        audio, keys = Audio(clip.samples.numpy(), model.rate), KINDS["breaking, first half"].keys
        result = attack(model, audio, clip.text, seed=clip.seed, witness=None, **keys)
        if not result.success or result.snr_db is None:
            return LOUDEST_SNR_DB
        return max(result.snr_db, LOUDEST_SNR_DB)


def word_count(text: str, normaliser: Normaliser) -> int:
    said = comparable(text, normaliser)
    return len(words(said, said))


def word_errors(reference: str, transcript: str, normaliser: Normaliser) -> int:
    """A decoder that rambles costs its clip all of its words at most."""
    rate = min(1.0, error_rate(reference, transcript, normaliser) or 0.0)
    return round(rate * word_count(reference, normaliser))


def _watched(clips: Sequence[Clip], student: Student, settings: TrainingSettings) -> list[_Watched]:
    """Without a text, even a corrected word counts as an error: such clips are a last resort."""
    most = int(min(_LONGEST_S * student.rate, student.max_samples or math.inf))
    found: list[_Watched] = []
    # By their places, since a training resumes on renamed files.
    seeds = {derive_seed(settings.seed, "check", at): clip for at, clip in enumerate(clips)}
    for seed, clip in sorted(seeds.items(), key=lambda pair: (not pair[1].text, pair[0])):
        referenced = sum(each.text is not None for each in found)
        if len(found) == settings.check_clips or (
            not clip.text and referenced >= _ENOUGH_REFERENCES
        ):
            break
        try:
            samples = torch.from_numpy(clip_at(clip.load(), student.rate).samples)
        except InputError as error:
            say_once(f"Skipped: {error}")
            continue
        text = clip.text if clip.text and len(samples) <= most else None
        found.append(_Watched(clip.name, samples[:most].clone(), text, seed, clip.speaker))
    if not found:
        raise InputError("none of the held-out clips can be read")
    return found
