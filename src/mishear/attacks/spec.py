"""What is asked of an attack. Flags, keywords, plans and replays all become a `Spec`."""

import os
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator

from mishear.inputs.settings import Settings

INTEGRATED = "integrated"
AUTO = "auto"
BUILT_IN_ROOMS = ("simulated", "neural")
MAX_TRIALS = 10_000
OWN_ROLES = ("method", "penalty", "goal", "channel", "detector")
"""The keys that take a user's own part, or its module:function, as `defences` does."""


def _name_or(kind: str, fits: Callable[[Any], bool]) -> PlainValidator:
    def checked(value: Any) -> Any:
        if isinstance(value, str | os.PathLike):
            return os.fspath(value)
        if value is None or fits(value):
            return value
        raise ValueError(f"give a name or {kind}, not {value!r:.40}")

    return PlainValidator(checked)


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


_Path = Annotated[Any, _name_or("a path", lambda _: False)]
_Recipe = Annotated[Any, _name_or("a recipe", lambda recipe: isinstance(recipe, Settings))]
_Function = Annotated[Any, _name_or("a function", callable)]
_Goal = Annotated[Any, _name_or("a goal", lambda goal: callable(goal) or hasattr(goal, "reached"))]
_Model = Annotated[Any, _name_or("a model", lambda model: hasattr(model, "transcribe"))]
_Witness = Annotated[
    Any, _name_or("a model", lambda model: hasattr(model, "transcribe") or hasattr(model, "read"))
]
_Pipeline = Annotated[
    Any, _name_or("a pipeline", lambda each: callable(each) or hasattr(each, "transcribe"))
]
_Audio = Annotated[
    Any, _name_or("audio", lambda audio: isinstance(audio, tuple) or hasattr(audio, "samples"))
]


class SpecKeys(Settings):
    """The keys that a plan's setting shares with `attack`. docs/python.md explains each."""

    method: _Function = None
    """By default the integrated attack."""
    goal: _Goal = None
    """By default the target if there is one, and otherwise the method's own goal."""
    recipe: _Recipe = "fast"
    overrides: dict[str, Any] = Field(default_factory=dict)
    """Changes to the recipe, such as {"air": {"t60_s": [0.4, 0.5]}}."""
    steps: int | None = Field(default=None, ge=1)
    max_passes: float | None = Field(default=None, gt=0)
    min_snr_db: float | None = None
    min_peak_snr_db: float | None = None
    penalty: _Function = None
    """Replaces the recipe's score of audibility: a name, or penalty(delta, original)."""
    rooms: _Path = None
    channel: _Function = None
    """Serves the search and, with other draws, the verdict."""
    trials: int = Field(default=10, ge=1, le=MAX_TRIALS)
    defences: Annotated[tuple[_Function, ...], BeforeValidator(listed)] = ()
    """Those that the attack knows of."""
    detector: _Function = None
    """One that the search knows of, and whose flag undoes a success."""
    false_alarms: float | str | None = None
    detector_threshold: float | None = None
    """By default the one that gives `false_alarms` on the clip: clean, noisy and in rooms."""
    init: _Audio = None
    """An example to start from."""
    guard: _Model = AUTO
    """A recogniser that the search must leave reading the original sentence."""
    guard_gives_way: bool | None = None
    """Whether a stuck search drops the guard, rather than fail: by default, an automatic one."""
    witness: _Witness = AUTO
    """A recogniser that says whether the example kept its sentence. It never chooses one."""


class Spec(SpecKeys):
    """One attack, less its clip and its model."""

    target: str | None = None
    variant: str | None = None
    """By default a whole recipe's own, and otherwise psychoacoustic."""
    deployed: _Pipeline = None
    """The user's own pipeline, whose readings count. The model then only gives the gradients."""
    span_s: tuple[float, float] | None = None
    """The start and the end of the only part of the recording that is changed."""
    seed: int = 0
