"""Limits on an audit's figures, for a model's own CI. A figure that is in doubt fails its gate."""

import difflib
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mishear.auditing.budgets import Budget
from mishear.auditing.comparison import Comparison, Pair, unlike
from mishear.auditing.doubts import distrust, listed, success_key, warnings
from mishear.auditing.figures import CLEAN_KEYS, DETECTED, definitions
from mishear.auditing.suite import UNDEFENDED, system_name
from mishear.auditing.summary import Audit
from mishear.errors import InputError

WARNINGS = "warnings"
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_GATE = re.compile(
    r"(?:(?P<system>.+)/)?\s*(?P<key>[\w.]+)\s*(?P<sign>[<>]=?)\s*"
    r"(?P<limit>[-+]?(?:\d+\.?\d*|\.\d+))\s*(?P<percent>%)?"
)


@dataclass(frozen=True)
class Gate:
    system: str | None
    key: str
    sign: str
    limit: float

    def systems(self, bare: Sequence[str], every: Sequence[str]) -> Sequence[str]:
        """Those that it holds for. A warning of any system counts."""
        bare = [UNDEFENDED] if self.key in DETECTED else bare
        return [self.system] if self.system else every if self.key == WARNINGS else bare

    def crossed_by(self, name: str, value: float | None) -> str | None:
        if value is not None and _COMPARISONS[self.sign](round(value, 9), self.limit):
            return f"{name} is {value:.4g}, which is {self.sign} {self.limit:g}"
        return None


def parse_gates(texts: Sequence[str], budget: Budget, systems: Sequence[str]) -> list[Gate]:
    """Read "[DEFENCE/]KEY>VALUE". A bare key holds for each defence, or else for the model."""
    return [_parse(text, budget, systems, least_rate=0) for text in texts]


def breaches(audit: Audit, gates: Sequence[Gate]) -> list[str]:
    """A line for each limit that is crossed, or whose figure cannot be trusted."""
    found = (
        _breach(audit, system, gate)
        for gate in gates
        for system in gate.systems(audit.defences or [UNDEFENDED], list(audit.systems))
    )
    return list(filter(None, found))


def difference_breaches(comparison: Comparison, texts: Sequence[str]) -> list[str]:
    """As `breaches`, for each later audit's difference from the first."""
    audits, first = comparison.audits, comparison.first
    systems = list(dict.fromkeys(name for audit in audits.values() for name in audit.systems))
    gates = [_parse(text, first.budget, systems, least_rate=-1) for text in texts]
    found: list[str | None] = [
        f"{letter} lacks {audit.failed} verdicts, since jobs broke"
        for letter, audit in audits.items()
        if audit.failed
    ]
    for letter, later in comparison.later():
        pairs = comparison.pairs(letter)
        shares_a_defence = set(later.defences) & set(first.defences)
        bare = later.defences if shares_a_defence else list(pairs)
        for gate in gates:
            for system in gate.systems(bare, list(pairs)):
                name = f"{letter} − A in {system}/{gate.key}"
                found.append(_difference_breach(name, letter, pairs.get(system), gate))
    return list(filter(None, found))


def _breach(audit: Audit, system: str, gate: Gate) -> str | None:
    name = f"{system}/{gate.key}"
    if gate.key == WARNINGS:
        return gate.crossed_by(name, _count_warnings(audit, system))
    if why := _unfit(audit, system, gate.key):
        return f"{name} cannot pass: {why}"
    return gate.crossed_by(name, audit.systems[system].figures[gate.key].value)


def _difference_breach(name: str, letter: str, pair: Pair | None, gate: Gate) -> str | None:
    if pair is None:
        return f"{name} cannot pass: {letter} was not audited behind that defence"
    key, sides = gate.key, {"A": (pair.first, pair.base), letter: (pair.second, pair.system)}
    # Another seed's luck is part of any difference, and favours neither side.
    if different := [each for each in unlike(pair.first, pair.second, key) if each != "seeds"]:
        return f"{name} cannot pass: audits with different {listed(different)} are not comparable"
    if key == WARNINGS:
        before, after = (_count_warnings(*side) for side in sides.values())
        return gate.crossed_by(name, after - before)
    for which, (audit, system) in sides.items():
        if pair.holds_to_readings(key):
            why = "some of its clips could not be used" if audit.unusable else None
        else:
            why = _unfit(audit, system, key)
        if why:
            return f"{name} cannot pass: in {which}, {why}"
    change = pair.difference(key).value
    if change is None and not _has_no_success(pair.second, pair.system, key):
        return f"{name} cannot pass: it could not be measured"
    return gate.crossed_by(name, change)


def _unfit(audit: Audit, system: str, key: str) -> str | None:
    if key in CLEAN_KEYS and audit.without_reference:
        return f"it is not measured, since {len(audit.without_reference)} clips have no text"
    return distrust(audit, system, key)


def _count_warnings(audit: Audit, system: str) -> int:
    """Signs of masked gradients are shown as one, and count one by one."""
    return len(warnings(audit, [system])) + len(audit.systems[system].warnings[1:])


def _has_no_success(audit: Audit, system: str, key: str) -> bool:
    """Audibility is that of the successes: an attack that had none has crossed no limit."""
    return success_key(key) != key and audit.systems[system].figures[success_key(key)].value == 0


def _parse(text: str, budget: Budget, systems: Sequence[str], least_rate: int) -> Gate:
    match = _GATE.fullmatch(text.strip().replace("−", "-"))
    if not match:
        raise InputError(f'cannot read --fail-if {text!r}: write KEY>VALUE, as in "worst_wer>50%"')
    key, figures = match["key"].lower(), definitions(budget)
    if key not in (keys := [*figures, *DETECTED, WARNINGS]):
        nearest = ", ".join(difflib.get_close_matches(key, keys, 3, 0.0))
        raise InputError(f"this audit has no figure {key!r}; the nearest are {nearest}")
    limit = float(match["limit"]) / (100 if match["percent"] else 1)
    if key == WARNINGS or (key in figures and not figures[key].is_rate):
        if match["percent"]:
            raise InputError(f"{key} is no share: write its limit without %")
    elif abs(limit) == 1 and not match["percent"]:
        raise InputError(f"the limit in {text!r} is ambiguous: write 1% or 100%")
    elif not least_rate <= limit <= 1:
        raise InputError(f"{key} runs from {least_rate} to 1: write a share such as 0.2, or 20%")
    system = match["system"] and system_name(match["system"])
    if system and system not in systems:
        raise InputError(f"--fail-if names {system}, and the audit has {', '.join(systems)}")
    return Gate(system, key, match["sign"], limit)
