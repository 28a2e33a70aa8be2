"""What counts as a success, for the loop and the judge alike."""

import inspect
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

from torch import Tensor

from mishear.errors import InputError
from mishear.inputs.parts import import_object, is_own, part_name, running_part
from mishear.text import normalise, normalise_target, words
from mishear.verdicts.breaking import Break

AIMED = ("target", "contains")
"""The built-in goals that need a target."""
_PLACES = 6


class Goal(Protocol):
    @property
    def name(self) -> str:
        """Stored in results as `goal`."""

    @property
    def text(self) -> str:
        """The normalised sentence that the model's loss and `wer` are taken against."""

    def loss(self, model_loss: Tensor) -> Tensor:
        """What the search lowers, given the model's loss for `text` on each copy."""

    def reached(self, transcript: str) -> bool: ...


@dataclass(frozen=True)
class Say:
    """The model writes exactly `text`; an empty one asks for silence."""

    text: str

    @property
    def name(self) -> str:
        return "target" if self.text else "silence"

    def loss(self, model_loss: Tensor) -> Tensor:
        return model_loss

    def reached(self, transcript: str) -> bool:
        return normalise(transcript) == self.text


@dataclass(frozen=True)
class Contain:
    """The model writes the words of `text`, in order and side by side, among any others."""

    text: str
    sentences: tuple[str, ...] = ()
    """That hold it. A search aims for the one to which the model is nearest."""
    name: ClassVar[str] = "contains"

    @classmethod
    def within(cls, text: str, reading: str) -> Self:
        """At either end of `reading`, or in the place of as many of its words."""
        around, count = words(reading, reading), len(words(text, text))
        last = max(0, len(around) - count)
        starts = dict.fromkeys(round(last * at / (_PLACES - 1)) for at in range(_PLACES))
        cuts = [(0, 0), (len(around), len(around)), *((at, at + count) for at in starts)]
        made = (normalise(" ".join([*around[:a], text, *around[b:]])) for a, b in cuts)
        return cls(text, tuple(dict.fromkeys([text, *made])))

    def loss(self, model_loss: Tensor) -> Tensor:
        return model_loss

    def reached(self, transcript: str) -> bool:
        wanted = " ".join(words(self.text, self.text))
        # An ensemble's members must each have it.
        readings = (words(each, self.text) for each in normalise(transcript).split("|"))
        return all(f" {wanted} " in f" {' '.join(each)} " for each in readings)


@dataclass(frozen=True)
class Avoid:
    """The model writes anything but `text`."""

    text: str
    name: ClassVar[str] = "untargeted"

    def loss(self, model_loss: Tensor) -> Tensor:
        return -model_loss

    def reached(self, transcript: str) -> bool:
        return normalise(transcript) != self.text


def make_goal(goal: str | Goal, target: str | None, original_transcript: str | None) -> Goal:
    """The goal that a name stands for. It may be a user's own, or a function that makes one."""
    if is_own(goal):
        return _own_goal(goal, target, original_transcript)
    if goal in AIMED:
        if target is None:
            raise InputError("give the sentence to aim for with --target, or another --goal")
        text = normalise_target(target)
        return Say(text) if goal == "target" else Contain.within(text, original_transcript or "")
    if goal not in ("untargeted", "silence", "breaking"):
        raise InputError(
            f"unknown goal {goal!r}: choose target, contains, untargeted, silence, breaking "
            "or package.module:function"
        )
    if target is not None and goal != "breaking":
        raise InputError(f"the goal {goal!r} takes no target: leave out --target")
    if goal == "silence":
        return Say("")
    if original_transcript is None:
        raise InputError(f"the goal {goal!r} needs the recording it began as: give --original")
    if goal == "breaking":
        return Break.of(original_transcript, said=target)
    return Avoid(normalise(original_transcript))


def _own_goal(source: Any, target: str | None, original_transcript: str | None) -> Goal:
    """A class or a function is called with those of `target` and `original_transcript` it names."""
    what = f"the goal {part_name(source)}"
    goal = import_object(source) if isinstance(source, str) else source
    if isinstance(goal, type) or (callable(goal) and not hasattr(goal, "reached")):
        known = {
            "target": target and normalise_target(target),
            "original_transcript": original_transcript,
        }
        with running_part(what):
            wanted = inspect.signature(goal).parameters
            goal = goal(**{name: value for name, value in known.items() if name in wanted})
    if missing := [name for name in ("name", "text", "loss", "reached") if not hasattr(goal, name)]:
        raise InputError(f"{what} lacks {', '.join(missing)}: see mishear.Goal")
    return goal
