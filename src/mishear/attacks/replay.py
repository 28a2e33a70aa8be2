"""A stored result as a spec, so that its attack can be made again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mishear.attacks.spec import OWN_ROLES, Spec
from mishear.channel.named import NAMED_CHANNELS
from mishear.errors import InputError
from mishear.inputs.parts import is_reference
from mishear.storage.identity import part_identity
from mishear.storage.trust import require_trust
from mishear.verdicts.results import read_result


def is_replay(recipe: object) -> bool:
    return isinstance(recipe, str) and Path(recipe).suffix.lower() == ".json"


def spec_from(given: Mapping[str, Any], *, trust: bool = False) -> Spec:
    """The spec for `given`. If its recipe names a result, the rest is as it was there.

    Code that the result names is imported only with `trust`, or if `given` names it too.
    """
    if not is_replay(source := given.get("recipe")):
        return Spec.parse(given, "the attack")
    result = read_result(Path(str(source)))
    stored = {key: value for key, value in _keys(result).items() if value is not None}
    replaced = set(given)
    for together in ({"target", "goal"}, {"rooms", "channel"}, {"guard", "guard_gives_way"}):
        replaced |= together if together & replaced else set()
    if is_reference(given.get("goal")):  # A goal that is made from the target still needs it.
        replaced.discard("target")
    kept = {key: value for key, value in stored.items() if key not in replaced}
    for role in kept.keys() & OWN_ROLES:
        if role in _parts(result) and not _importable(kept[role]):
            raise _needs(source, role, kept[role])
    require_trust(kept, source, named=given.values(), trust=trust)
    for role, part in _parts(result).items():
        used = "defences" in kept if role.startswith("defence") else role in kept
        if used and part.get("sha256") not in (None, part_identity(_same_name(part, kept))):
            raise InputError(
                f"{part['name']} is not what it was when {source} was made: to use it as it is "
                f"now, name it with --{role.split()[0]}"
            )
    return Spec.parse(kept | dict(given), source)


def check_replayed(spec: Spec) -> None:
    """A result's recipe without the parts that it was searched with would be another attack."""
    if not is_replay(spec.recipe):
        return
    result = read_result(Path(spec.recipe))
    parts = _parts(result)
    if "penalty" in parts and spec.penalty is None:
        raise _needs(spec.recipe, "penalty", parts["penalty"]["name"])
    if "channel" in parts and spec.channel is None and spec.rooms is None:
        raise _needs(spec.recipe, "channel", parts["channel"]["name"])
    if result.get("init_sha256") and spec.init is None:
        raise InputError(
            f"{spec.recipe} began from an earlier example: give that with --init, or the clip "
            "itself to begin afresh"
        )


def _keys(result: Mapping[str, Any]) -> dict[str, Any]:
    channel = (result.get("channel") or {}).get("name")
    keys = {key: result.get(key) for key in ("method", "goal", "rooms", "seed", "defences")}
    keys |= {key: result.get(key) for key in ("guard", "witness")}
    keys |= {"target": result.get("target") or None, "trials": result.get("room_trials")}
    keys["guard_gives_way"] = result.get("guard_gave_way")
    keys["channel"] = channel if channel in NAMED_CHANNELS else None
    return keys | {role: part["name"] for role, part in _parts(result).items() if role in OWN_ROLES}


def _parts(result: Mapping[str, Any]) -> dict[str, Any]:
    parts = dict(result.get("parts") or {})
    if (result.get("channel") or {}).get("name") == "custom":  # All that format 1 first kept of it.
        parts.setdefault("channel", {"name": "custom"})
    if not all(isinstance(p, dict) and isinstance(p.get("name"), str) for p in parts.values()):
        raise InputError("the replayed result's parts each need a name")
    return parts


def _same_name(part: Mapping[str, Any], kept: Mapping[str, Any]) -> str | None:
    """The part's name, if it is among those that have passed the gate."""
    names = [*(kept.get(role) for role in OWN_ROLES), *kept.get("defences", ())]
    return part["name"] if part["name"] in names else None


def _importable(name: str) -> bool:
    return is_reference(name) and name.partition(":")[0].split(".")[0] not in (
        "__main__",
        "mishear",
    )


def _needs(source: object, role: str, name: str) -> InputError:
    return InputError(
        f"{source} was made with a {role} of its maker's own, {name}: give it with --{role} "
        f"module:function, or as the keyword {role}"
    )
