"""Which guard and witness an audit's attacks get."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from mishear.attacks.companions import default_companions, load_guard
from mishear.auditing.kinds import aimed_kinds
from mishear.auditing.suite import Suite
from mishear.errors import InputError
from mishear.experiments.plan import ModelSpec
from mishear.experiments.store import Run
from mishear.inputs.parts import is_reference
from mishear.models.base import Recogniser
from mishear.verdicts.witness import call_witness


def with_companions(
    suite: Suite,
    model: Recogniser,
    spec: ModelSpec,
    given: Mapping[str, str | None],
    earlier: Run | None,
    trust: bool,
    warn: Callable[[str], None],
) -> Suite:
    """Those that are `given`, by role, and the defaults for searches through a channel."""
    named = {role: name for role, name in given.items() if name and name.strip().lower() != "none"}
    loading: dict[str, Any] = {"device": "cpu", "trust": trust}
    guard = load_guard(named.get("guard"), model, **loading)
    witness = call_witness(named.get("witness"), model, guard, **loading)
    defaults: dict[str, Any] = {}
    for role, name in _defaults(suite, model, spec, earlier).items():
        if given[role] is None:
            try:
                if role == "guard":
                    default = load_guard(name, model, **loading)
                    call_witness(witness and witness.model, model, default)
                    guard, defaults = default, {"guard_gives_way": True}
                else:
                    call_witness(name, model, guard, **loading)
                defaults[role] = name
            except (InputError, OSError) as error:
                warn(f"Warning: the audit goes on without its default {role}, {name}: {error}")
    return replace(suite, companions=named, channel_companions=defaults)


def _defaults(
    suite: Suite, model: Recogniser, spec: ModelSpec, earlier: Run | None
) -> dict[str, str]:
    """An audit that began its searches through a channel without one goes on without it."""
    if any(map(is_reference, spec.name)) or not any(k.channel for k in aimed_kinds(suite.budget)):
        return {}
    settings = earlier.plan["settings"] if earlier else {}
    begun = [
        settings[k.name] for k in aimed_kinds(suite.budget) if k.channel and k.name in settings
    ]
    return {
        role: name
        for role, name in asdict(default_companions(model)).items()
        if name and all(setting.get(role) for setting in begun)
    }
