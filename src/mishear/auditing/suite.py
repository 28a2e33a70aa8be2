"""From a budget and its defences to an audit's attacks, and to the plan that they make."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mishear.auditing.budgets import Budget
from mishear.auditing.kinds import DRY, EVADING, KINDS, ROOMS, Kind
from mishear.experiments.plan import Condition, Setting

UNDEFENDED = "none"


def chain(system: str) -> tuple[str, ...]:
    """The defences of a system, which is "none", a defence, or several joined by "+"."""
    return () if system == UNDEFENDED else tuple(re.split(r"\s*\+\s*(?=[^\W\d])", system))


def system_name(defence: str) -> str:
    """In its full spelling."""
    from mishear.defences.wrap import defence_names  # Reading an audit needs no torch.

    if defence.strip().lower() == UNDEFENDED:
        return UNDEFENDED
    return "+".join(defence_names(chain(defence)))


def condition_name(system: str, place: str = DRY) -> str:
    name = "no defence" if system == UNDEFENDED else system
    return name + {DRY: "", ROOMS: ", in rooms"}.get(place, f", through {place}")


@dataclass(frozen=True)
class SuiteAttack:
    """One attack of the suite, made on the system that it `knows`."""

    kind: Kind
    snr_db: float | None
    knows: str

    @property
    def name(self) -> str:
        bound = "" if self.snr_db is None else f" at {self.snr_db:g} dB"
        through = "" if self.knows == UNDEFENDED else f" through {self.knows}"
        return self.kind.name + bound + through


@dataclass(frozen=True)
class Suite:
    budget: Budget
    systems: Sequence[str] = (UNDEFENDED,)
    rooms: str = "simulated"
    companions: Mapping[str, Any] = field(default_factory=dict)
    """A guard or a witness that was named, for every attack that aims for a sentence or silence."""
    goal: str = "target"
    """Of the attacks that have a target."""
    alarm: Mapping[str, Any] = field(default_factory=dict)
    """The keys of the detector that one attack is to evade, if any."""

    def attacks(self) -> list[SuiteAttack]:
        return [
            SuiteAttack(kind, snr_db, system)
            for system in self.systems
            for kind in KINDS.values()
            for snr_db in kind.bounds_db(self.budget)
            if kind.effort(self.budget, snr_db) is not None
            and (kind.adaptive or system == UNDEFENDED)
            and (kind.name != EVADING or self.alarm)
        ]

    def places(self) -> dict[str, tuple[str, str]]:
        """The system and the place of each condition, by its name."""
        used = dict.fromkeys(place for attack in self.attacks() for place in attack.kind.places)
        return {condition_name(s, place): (s, place) for place in used for s in self.systems}

    def conditions(self) -> dict[str, Condition]:
        return {
            name: Condition(
                defences=chain(system),
                rooms=self.rooms if place == ROOMS else None,
                channel=None if place in (DRY, ROOMS) else place,
                trials=self.budget.trials,
            )
            for name, (system, place) in self.places().items()
        }

    def settings(self) -> dict[str, Setting]:
        return {attack.name: self._setting(attack) for attack in self.attacks()}

    def _setting(self, attack: SuiteAttack) -> Setting:
        """An attack that ignores the defences is judged behind each; any other behind its own."""
        kind = attack.kind
        judges = self.systems if attack.knows == UNDEFENDED else [attack.knows]
        keys = {
            "goal": "untargeted",
            "min_snr_db": attack.snr_db,
            **kind.keys,
            **(kind.effort(self.budget, attack.snr_db) or {}),
            "defences": chain(attack.knows),
            "conditions": [condition_name(s, place) for place in kind.places for s in judges],
        }
        if not self.budget.steered:
            keys["overrides"] = {**keys.get("overrides", {}), "steered": False}
        if "init_from" in keys:
            start = KINDS[keys["init_from"]]
            keys["init_from"] = SuiteAttack(start, None, attack.knows).name
        if kind.channel:
            keys |= {"rooms": self.rooms} if kind.channel == ROOMS else {}
            keys["trials"] = self.budget.trials
        if keys["goal"] in ("target", "silence"):
            keys |= self.companions
        if keys["goal"] == "target":
            keys["goal"] = self.goal
        if kind.name == EVADING:
            keys |= self.alarm
        return Setting.parse(keys, attack.name)
