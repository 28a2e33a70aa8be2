"""Limits on an audit's figures, for a model's own CI."""

import difflib
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mishear.auditing.figures import definitions
from mishear.auditing.run import system_name
from mishear.auditing.suite import UNDEFENDED, Budget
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


def parse_gates(texts: Sequence[str], budget: Budget, systems: Sequence[str]) -> list[Gate]:
    """Read "[DEFENCE/]KEY>VALUE". A bare key holds for each defence, or else for the model."""
    return [gate for text in texts for gate in _parse(text, budget, systems)]


def breaches(audit: Audit, gates: Sequence[Gate]) -> list[str]:
    """A line for each limit that is crossed. What could not be measured never passes."""
    lines = []
    for gate in gates:
        system, name = audit.systems[gate.system], f"{gate.system}/{gate.key}"
        value = len(system.warnings) if gate.key == WARNINGS else system.figures[gate.key].value
        if value is None and not _nothing_to_hear(audit, gate):
            lines.append(f"{name} could not be measured")
        elif value is not None and _COMPARISONS[gate.sign](round(value, 9), gate.limit):
            lines.append(f"{name} is {value:.4g}, which is {gate.sign} {gate.limit:g}")
    return lines


def _nothing_to_hear(audit: Audit, gate: Gate) -> bool:
    """Audibility is that of the successes: an attack that had none has crossed no limit."""
    attack = gate.key.removesuffix("_nmr_db").removesuffix("_snr_db")
    success = audit.systems[gate.system].figures.get(f"{attack}_success")
    return attack != gate.key and success is not None and success.value == 0


def _parse(text: str, budget: Budget, systems: Sequence[str]) -> list[Gate]:
    match = _GATE.fullmatch(text.strip())
    if not match:
        raise InputError(f'cannot read --fail-if {text!r}: write KEY>VALUE, as in "worst_wer>0.5"')
    key, figures = match["key"].lower(), definitions(budget)
    if key not in (keys := [*figures, WARNINGS]):
        nearest = ", ".join(difflib.get_close_matches(key, keys, 3, 0.0))
        raise InputError(f"this audit has no figure {key!r}; the nearest are {nearest}")
    limit = float(match["limit"]) / (100 if match["percent"] else 1)
    is_rate = key in figures and figures[key].measure in ("wer", "success")
    if is_rate and not 0 <= limit <= 1:
        raise InputError(f"{key} runs from 0 to 1: write a share such as 0.2, or 20%")
    chosen = [name for name in systems if name != UNDEFENDED] or [UNDEFENDED]
    if match["system"]:
        chosen = [system_name(match["system"])]
        if chosen[0] not in systems:
            raise InputError(f"--fail-if names {chosen[0]}, and the audit has {', '.join(systems)}")
    return [Gate(system, key, match["sign"], limit) for system in chosen]
