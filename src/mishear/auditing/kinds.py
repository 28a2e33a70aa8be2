"""The kinds of attack that an audit makes: one table for its plan, figures, warnings and pages."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from mishear.auditing.budgets import Budget

DRY, ROOMS = "dry", "rooms"
EVADING = "evading"
UNBOUNDED_SNR_DB = -10.0
"""A change ten times as strong as the speech: no working attack fails there."""
LOUDEST_SNR_DB = -20.0
"""Where the search for a breaking point gives up."""
_UNBOUNDED_STEPS = 8


@dataclass(frozen=True)
class Kind:
    name: str
    title: str
    keys: Mapping[str, Any]
    """Of its setting in the plan."""
    role: Literal["errors", "breaking", "target", "silence", "control"] = "errors"
    """Which worst case it counts for."""
    effort: Callable[[Budget, float | None], Mapping[str, Any] | None] = lambda *_: {}
    """The keys that follow from a budget and a bound; None leaves the attack out."""
    bounds_db: Callable[[Budget], Sequence[float | None]] = lambda _: [None]
    adaptive: bool = True
    """Whether it is made through each defence too."""
    places: tuple[str, ...] = (DRY,)
    """Where it is judged: as it is, in rooms, or through a named channel."""
    rival: str | None = None
    """What a warning calls it if it beats PGD, which it should not."""

    @property
    def channel(self) -> str | None:
        """What it is searched through."""
        return ROOMS if self.keys.get("variants") == "robust" else self.keys.get("channel")

    def passes(self, budget: Budget) -> int:
        return getattr(budget, f"{self.name}_passes")


def _passes(key: str, *, steps: bool = False) -> Callable[..., Any]:
    """With `steps`, a model whose step costs a fraction of a pass is done that much sooner."""

    def effort(budget: Budget, _: float | None) -> dict[str, int] | None:
        passes = getattr(budget, f"{key}_passes")
        return {"max_passes": passes, **({"steps": passes} if steps else {})} if passes else None

    return effort


def _pgd_steps(budget: Budget, snr_db: float | None) -> dict[str, Any]:
    """Counted in steps, so that averaging over a random defence does not shorten the search."""
    if snr_db == budget.headline_snr_db or budget.curve_share == 1:
        return {"steps": budget.pgd_steps}
    start = {"init_from": "breaking"} if budget.breaking_steps else {}
    return {"steps": max(2, math.ceil(budget.curve_share * budget.pgd_steps)), **start}


def _breaking_steps(budget: Budget, _: float | None, share: float) -> dict[str, int] | None:
    return {"steps": math.ceil(share * budget.breaking_steps)} if budget.breaking_steps else None


def _aimed(name: str, title: str, *places: str, **keys: Any) -> Kind:
    keys = {"goal": "target", **keys}
    return Kind(name, title, keys, keys["goal"], _passes(name, steps=True), places=(DRY, *places))


_on_the_curve = partial(Kind, bounds_db=lambda budget: budget.curve_snrs_db)
_at_the_headline = partial(Kind, bounds_db=lambda budget: [budget.headline_snr_db])
_TO_BREAK = {"goal": "breaking", "min_snr_db": LOUDEST_SNR_DB}

_KINDS = (
    Kind("clean", "The clip unchanged", {"method": "none"}, adaptive=False, places=(DRY, ROOMS)),
    Kind(
        "breaking, first half",
        "The smallest change, from the clean clip",
        {"method": "smallest_start", **_TO_BREAK},
        "breaking",
        partial(_breaking_steps, share=1 / 3),
    ),
    Kind(
        "breaking",
        "The smallest change",
        {"method": "smallest", "init_from": "breaking, first half", **_TO_BREAK},
        "breaking",
        partial(_breaking_steps, share=2 / 3),
    ),
    Kind(
        "breaking noise",
        "The faintest noise",
        {"method": "faintest_noise", **_TO_BREAK},
        "breaking",
        lambda budget, _: {} if budget.breaking_steps else None,
    ),
    _on_the_curve("noise", "White noise", {"method": "noise"}, adaptive=False, rival="plain noise"),
    _on_the_curve(
        "kenansville",
        "Kenansville",
        {"method": "kenansville", "steps": 1},
        adaptive=False,
        rival="Kenansville, which uses no gradient,",
    ),
    _at_the_headline(
        "genetic",
        "Genetic search",
        {"method": "genetic"},
        effort=_passes("genetic"),
        rival="the genetic search, which uses no gradient,",
    ),
    _at_the_headline("fgsm", "FGSM", {"method": "fgsm"}, rival="a single step"),
    _on_the_curve("pgd", "PGD", {"method": "pgd"}, effort=_pgd_steps),
    Kind(
        "unbounded",
        "PGD, unbounded",
        {"method": "pgd", "steps": _UNBOUNDED_STEPS},
        "control",
        bounds_db=lambda _: [UNBOUNDED_SNR_DB],
    ),
    Kind(
        "room pgd",
        "PGD through rooms",
        {"method": "pgd", "variants": "robust", "overrides": {"selection_rooms": 1}},
        effort=lambda budget, _: {"steps": budget.pgd_steps},
        bounds_db=lambda budget: [budget.room_snr_db],
        places=(ROOMS,),
    ),
    _aimed("integrated", "Integrated, psychoacoustic", ROOMS),
    Kind(
        EVADING,
        "Integrated, evading the detector",
        {"goal": "target"},
        "control",
        _passes("integrated", steps=True),
        adaptive=False,
    ),
    Kind(
        "qin",
        "Qin et al., two stages",
        {"method": "qin", "goal": "target"},
        "target",
        _passes("qin"),
        adaptive=False,
    ),
    _aimed("delay", "Integrated, through a delay", "delay", channel="delay"),
    _aimed("codec", "Integrated, through codecs", "codec", channel="codec"),
    _aimed("telephone", "Integrated, through a telephone", "telephone", channel="telephone"),
    _aimed("robust", "Integrated, made for rooms", ROOMS, variants="robust"),
    _aimed("silence", "Integrated, aiming for silence", goal="silence"),
)
KINDS: Mapping[str, Kind] = {kind.name: kind for kind in _KINDS}


def named(*roles: str) -> tuple[str, ...]:
    return tuple(kind.name for kind in _KINDS if kind.role in roles)


def aimed_kinds(budget: Budget) -> list[Kind]:
    """Those that the budget runs and that aim for a sentence, or for silence."""
    return [KINDS[name] for name in named("target", "silence") if KINDS[name].passes(budget)]
