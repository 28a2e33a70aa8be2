"""From what a user types or passes to a defence that is ready to run."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from mishear.channel.base import Step
from mishear.channel.gradients import probe_step
from mishear.defences import transforms
from mishear.defences.gradients import with_better_gradient
from mishear.errors import InputError
from mishear.inputs.parts import import_object, part_name

VOTES = 5
MAX_VOTES = 99


@dataclass(frozen=True)
class Defence:
    step: Step
    random: bool = False
    votes: int = 1
    """How many draws the defended model reads, to vote on their words."""


def _smoothing(rate: int, snr_db: float = 25, votes: float = VOTES) -> Defence:
    if votes not in range(1, MAX_VOTES + 1):
        raise InputError(f"smoothing takes from 1 to {MAX_VOTES} votes, not {votes:g}")
    return Defence(transforms.noise(rate, snr_db), random=True, votes=int(votes))


_BUILT_IN: Mapping[str, Callable[..., Step | Defence]] = {
    "quantise": transforms.quantise,
    "downsample": transforms.downsample,
    "lowpass": transforms.lowpass,
    "mp3": transforms.mp3,
    "opus": transforms.opus,
    "denoise": transforms.denoise,
    "masking": transforms.masking,
    "smoothing": _smoothing,
}
_OTHER_SPELLINGS = {"quantize": "quantise", "low-pass": "lowpass", "down-sample": "downsample"}


def make_defence(defence: str | Step, rate: int) -> Defence:
    if not isinstance(defence, str):
        return _own(defence, defence_name(defence), rate)
    if built_in := _parse(defence):
        kind, parameters = built_in
        made = _BUILT_IN[kind](rate, *parameters)
        return made if isinstance(made, Defence) else Defence(made)
    return _own(import_object(defence.strip()), defence, rate)


def defence_name(defence: str | Step) -> str:
    """One spelling for each defence, with every parameter written out."""
    if not isinstance(defence, str):
        return part_name(defence)
    if built_in := _parse(defence):
        kind, parameters = built_in
        return ":".join([kind, *(f"{value:g}" for value in parameters)])
    return defence.strip()


def _parse(name: str) -> tuple[str, list[float]] | None:
    """A built-in defence's kind and parameters, or None for the name of a function."""
    kind, *given = name.strip().split(":")
    kind = _OTHER_SPELLINGS.get(kind.lower(), kind.lower())
    if kind not in _BUILT_IN:
        if len(given) == 1 and given[0].split(".")[0].isidentifier():
            return None
        raise InputError(
            f"unknown defence {name!r}: choose {', '.join(_BUILT_IN)}, or package.module:function"
        )
    _, *parameters = inspect.signature(_BUILT_IN[kind]).parameters.values()
    defaults = [parameter.default for parameter in parameters]
    form = ":".join([kind, *(parameter.name.upper() for parameter in parameters)])
    example = ":".join(map(str, [kind, *defaults]))
    fault = InputError(f"cannot read the defence {name!r}: write {form}, such as {example}")
    if len(given) > len(defaults):
        raise fault
    try:
        return kind, [*map(float, given), *defaults[len(given) :]]
    except ValueError:
        raise fault from None


def _own(function: Step, name: str, rate: int) -> Defence:
    probed = probe_step(function, f"the defence {name}", rate)
    return Defence(with_better_gradient(probed.step), probed.random)
