"""Limits on an audit's figures, for a model's own CI."""

import difflib
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mishear.auditing.comparison import Comparison, difference
from mishear.auditing.figures import definitions
from mishear.auditing.suite import UNDEFENDED, Budget, system_name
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
    system: str
    key: str
    sign: str
    limit: float

    @property
    def name(self) -> str:
        return f"{self.system}/{self.key}"


def parse_gates(texts: Sequence[str], budget: Budget, systems: Sequence[str]) -> list[Gate]:
    """Read "[DEFENCE/]KEY>VALUE". A bare key holds for each defence, or else for the model."""
    return [gate for text in texts for gate in _parse(text, budget, systems, least_rate=0)]


def breaches(audit: Audit, gates: Sequence[Gate]) -> list[str]:
    """A line for each limit that is crossed. What could not be measured never passes."""
    found = (_breach(gate, gate.name, _value(audit, gate), audit) for gate in gates)
    return list(filter(None, found))


def difference_breaches(comparison: Comparison, texts: Sequence[str]) -> list[str]:
    """As `breaches`, for each later audit's difference from the first."""
    first, systems, found = comparison.first, comparison.shared_systems, []
    gates = [gate for text in texts for gate in _parse(text, first.budget, systems, least_rate=-1)]
    for letter, later in comparison.later():
        for gate in gates:
            if gate.key == WARNINGS:
                change: float | None = (_value(later, gate) or 0) - (_value(first, gate) or 0)
            else:
                change = difference(first, later, gate.system, gate.key).value
            found.append(_breach(gate, f"{letter} − A in {gate.name}", change, later))
    return list(filter(None, found))


def _value(audit: Audit, gate: Gate) -> float | None:
    system = audit.systems[gate.system]
    return len(system.warnings) if gate.key == WARNINGS else system.figures[gate.key].value


def _breach(gate: Gate, name: str, value: float | None, audit: Audit) -> str | None:
    if value is None:
        return None if _nothing_to_hear(audit, gate) else f"{name} could not be measured"
    if _COMPARISONS[gate.sign](round(value, 9), gate.limit):
        return f"{name} is {value:.4g}, which is {gate.sign} {gate.limit:g}"
    return None


def _nothing_to_hear(audit: Audit, gate: Gate) -> bool:
    """Audibility is that of the successes: an attack that had none has crossed no limit."""
    attack = gate.key.removesuffix("_nmr_db").removesuffix("_snr_db")
    success = audit.systems[gate.system].figures.get(f"{attack}_success")
    return attack != gate.key and success is not None and success.value == 0


def _parse(text: str, budget: Budget, systems: Sequence[str], least_rate: int) -> list[Gate]:
    match = _GATE.fullmatch(text.strip().replace("−", "-"))
    if not match:
        raise InputError(f'cannot read --fail-if {text!r}: write KEY>VALUE, as in "worst_wer>0.5"')
    key, figures = match["key"].lower(), definitions(budget)
    if key not in (keys := [*figures, WARNINGS]):
        nearest = ", ".join(difflib.get_close_matches(key, keys, 3, 0.0))
        raise InputError(f"this audit has no figure {key!r}; the nearest are {nearest}")
    limit = float(match["limit"]) / (100 if match["percent"] else 1)
    is_rate = key in figures and figures[key].is_rate
    if is_rate and not least_rate <= limit <= 1:
        raise InputError(f"{key} runs from {least_rate} to 1: write a share such as 0.2, or 20%")
    chosen = [name for name in systems if name != UNDEFENDED] or [UNDEFENDED]
    if match["system"]:
        chosen = [system_name(match["system"])]
        if chosen[0] not in systems:
            raise InputError(f"--fail-if names {chosen[0]}, and the audit has {', '.join(systems)}")
    return [Gate(system, key, match["sign"], limit) for system in chosen]
