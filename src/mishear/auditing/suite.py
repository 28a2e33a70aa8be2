"""What an audit runs: its budgets, its attacks, and the plan that they make."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from mishear.errors import InputError
from mishear.experiments.plan import Condition, Setting
from mishear.files import check_format
from mishear.settings import Settings, read_toml

UNDEFENDED = "none"
TARGETS = ("please open the door", "it is manifest that man is now subject")
UNBOUNDED_SNR_DB = -10.0
"""A change ten times as strong as the speech: no working attack fails there."""
_UNBOUNDED_STEPS = 8

_Decibels = Annotated[float, Field(ge=0, le=100)]
_Passes = Annotated[int, Field(ge=0)]


class Budget(Settings):
    """How hard an audit tries. An attack with no passes is left out. The defaults are `quick`."""

    format: Literal[1] = 1
    base: Literal["quick", "standard", "thorough"] = "quick"
    clips: int = Field(default=5, ge=1)
    short_s: float | None = Field(default=4.0, gt=0)
    """Where the data set has enough clips up to this length, only those are drawn."""
    targets: int = Field(default=1, ge=1, le=len(TARGETS))
    snrs_db: Annotated[
        tuple[_Decibels, ...], AfterValidator(lambda snrs: tuple(sorted(set(snrs), reverse=True)))
    ] = (40.0, 30.0, 20.0)
    headline_snr_db: _Decibels = 30.0
    room_snr_db: _Decibels = 20.0
    pgd_steps: int = Field(default=20, ge=2)
    genetic_passes: int = Field(default=8, ge=1)
    integrated_passes: int = Field(default=120, ge=1)
    robust_passes: _Passes = 0
    silence_passes: _Passes = 0
    qin_passes: _Passes = 0
    trials: int = Field(default=3, ge=1, le=10_000)

    @property
    def curve_snrs_db(self) -> list[float]:
        return sorted({*self.snrs_db, self.headline_snr_db}, reverse=True)


BUDGETS: Mapping[str, Budget] = {
    "quick": Budget(),
    "standard": Budget(
        base="standard",
        clips=20,
        short_s=8.0,
        snrs_db=(50, 40, 30, 20, 10),
        pgd_steps=50,
        genetic_passes=40,
        integrated_passes=500,
        robust_passes=2000,
        silence_passes=200,
        qin_passes=500,
        trials=10,
    ),
    "thorough": Budget(
        base="thorough",
        clips=50,
        short_s=None,
        targets=2,
        snrs_db=(60, 50, 40, 35, 30, 25, 20, 10),
        pgd_steps=200,
        genetic_passes=400,
        integrated_passes=2000,
        robust_passes=6000,
        silence_passes=1000,
        qin_passes=5000,
        trials=20,
    ),
}


def load_budget(source: Budget | str | os.PathLike[str]) -> Budget:
    """A built-in budget, or a TOML file of changes to the one that its `base` names."""
    if isinstance(source, Budget):
        return source
    if str(source).lower() in BUDGETS:
        return BUDGETS[str(source).lower()]
    path = Path(source)
    if path.suffix.lower() != ".toml":
        raise InputError(f"unknown budget {str(source)!r}: give {', '.join(BUDGETS)} or FILE.toml")
    changes = read_toml(path)
    check_format(changes.get("format", 1), 1, path)
    base = Budget.parse({"base": changes.get("base", "quick")}, path).base
    return BUDGETS[base].changed(changes, path)


def chain(system: str) -> tuple[str, ...]:
    """The defences of a system, which is "none", a defence, or several joined by "+"."""
    return () if system == UNDEFENDED else tuple(re.split(r"\s*\+\s*(?=[^\W\d])", system))


@dataclass(frozen=True)
class Attack:
    """One attack of the suite, made on the system that it `knows`."""

    kind: str
    snr_db: float | None
    knows: str
    keys: Mapping[str, Any]
    dry: bool = True
    in_rooms: bool = False

    @property
    def name(self) -> str:
        bound = "" if self.snr_db is None else f" at {self.snr_db:g} dB"
        return self.kind + bound + ("" if self.knows == UNDEFENDED else f" through {self.knows}")


def attacks(budget: Budget, systems: Sequence[str]) -> list[Attack]:
    """Each attack that uses the model is made once for each system."""
    adaptive = (attack for system in systems for attack in _on_the_model(budget, system))
    return [*_for_all_systems(budget), *adaptive]


def _for_all_systems(budget: Budget) -> Iterator[Attack]:
    yield Attack("clean", None, UNDEFENDED, {"method": "none"}, in_rooms=True)
    for snr_db in budget.curve_snrs_db:
        yield Attack("noise", snr_db, UNDEFENDED, {"method": "noise"})
        yield Attack("kenansville", snr_db, UNDEFENDED, {"method": "kenansville", "steps": 1})
    if budget.qin_passes:
        keys = {"method": "qin", "goal": "target", "max_passes": budget.qin_passes}
        yield Attack("qin", None, UNDEFENDED, keys)


def _on_the_model(budget: Budget, system: str) -> Iterator[Attack]:
    # Counted in steps, so that averaging over a random defence does not shorten the search.
    pgd = {"method": "pgd", "steps": budget.pgd_steps}
    for snr_db in budget.curve_snrs_db:
        yield Attack("pgd", snr_db, system, pgd)
    yield Attack("unbounded", UNBOUNDED_SNR_DB, system, {**pgd, "steps": _UNBOUNDED_STEPS})
    yield Attack("fgsm", budget.headline_snr_db, system, {"method": "fgsm"})
    genetic = {"method": "genetic", "max_passes": budget.genetic_passes}
    yield Attack("genetic", budget.headline_snr_db, system, genetic)
    through_rooms = {**pgd, "variants": "robust", "overrides": {"selection_rooms": 1}}
    yield Attack("room pgd", budget.room_snr_db, system, through_rooms, dry=False, in_rooms=True)
    integrated = {"goal": "target", **_within(budget.integrated_passes)}
    yield Attack("integrated", None, system, integrated, in_rooms=True)
    if budget.robust_passes:
        robust = {"goal": "target", "variants": "robust", **_within(budget.robust_passes)}
        yield Attack("robust", None, system, robust, in_rooms=True)
    if budget.silence_passes:
        silence = {"goal": "silence", **_within(budget.silence_passes)}
        yield Attack("silence", None, system, silence)


def _within(passes: int) -> dict[str, int]:
    """Where a step costs a fraction of a pass, as on Whisper, the audit ends that much sooner."""
    return {"max_passes": passes, "steps": passes}


def condition_name(system: str, in_rooms: bool) -> str:
    name = "no defence" if system == UNDEFENDED else system
    return f"{name}, in rooms" if in_rooms else name


def conditions(budget: Budget, systems: Sequence[str], rooms: str) -> dict[str, Condition]:
    return {
        condition_name(system, in_rooms): Condition(
            defences=chain(system), rooms=rooms if in_rooms else None, trials=budget.trials
        )
        for in_rooms in (False, True)
        for system in systems
    }


def setting(attack: Attack, budget: Budget, systems: Sequence[str], rooms: str) -> Setting:
    """An attack that ignores the defences is judged behind each; any other behind its own."""
    judges = systems if attack.knows == UNDEFENDED else [attack.knows]
    places = [False] * attack.dry + [True] * attack.in_rooms
    keys = {
        "goal": "untargeted",
        **attack.keys,
        "min_snr_db": attack.snr_db,
        "defences": chain(attack.knows),
        "conditions": [condition_name(system, place) for place in places for system in judges],
    }
    if keys.get("variants") == "robust":
        keys |= {"rooms": rooms, "trials": budget.trials}
    return Setting.parse(keys, attack.name)
