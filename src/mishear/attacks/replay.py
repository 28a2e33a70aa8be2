"""A stored result as a spec, so that its attack can be made again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mishear.attacks.spec import OWN_ROLES, Spec
from mishear.channel.named import NAMED_CHANNELS
from mishear.errors import InputError
from mishear.inputs.parts import is_own, is_reference
from mishear.models import traits
from mishear.models.base import Recogniser
from mishear.models.decoding.settings import with_decoding
from mishear.storage.identity import part_identity
from mishear.storage.trust import require_trust
from mishear.verdicts.goals import AIMED
from mishear.verdicts.results import read_result

_COMPANIONS = ("guard", "witness")
_ALARM = {"false_alarms", "detector_threshold"}
_TOGETHER = ({"target", "goal"}, {"rooms", "channel"}, _ALARM)
_FOLLOWING = {"guard": {"guard_gives_way"}, "detector": _ALARM}


def is_replay(recipe: object) -> bool:
    return isinstance(recipe, str) and Path(recipe).suffix.lower() == ".json"


def replayed(spec: Spec, *, trust: bool = False) -> Spec:
    """If the recipe names a result, all that `spec` leaves unsaid is as it was there.

    Code that the result names is imported only with `trust`, or if `spec` names it too.
    """
    if not is_replay(source := spec.recipe):
        return spec
    result = read_result(Path(source))
    given = {key: getattr(spec, key) for key in spec.model_fields_set}
    given = {key: value for key, value in given.items() if value is not None or key in _COMPANIONS}
    replaced = _replaced_by(given)
    kept = {k: v for k, v in _keys(result).items() if v is not None and k not in replaced}
    for role in kept.keys() & OWN_ROLES:
        if role in _parts(result) and not _importable(kept[role]):
            raise InputError(
                f"{source} was made with a {role} of its maker's own, {kept[role]}: give it with "
                f"--{role} module:function, or as the keyword {role}"
            )
    require_trust(kept, source, named=given.values(), trust=trust)
    for role, part in _parts(result).items():
        used = "defences" in kept if role.startswith("defence") else role in kept
        if used and part.get("sha256") not in (None, part_identity(_same_name(part, kept))):
            raise InputError(
                f"{part['name']} is not what it was when {source} was made: to use it as it is "
                f"now, name it with --{role.split()[0]}"
            )
    if result.get("init_sha256") and spec.init is None:
        raise InputError(
            f"{source} began from an earlier example: give that with --init, or the clip "
            "itself to begin afresh"
        )
    return Spec.parse(dict.fromkeys(_COMPANIONS) | kept | given, source)


def _replaced_by(given: Mapping[str, Any]) -> set[str]:
    """The keys that are given, and those that would make no sense beside them."""
    replaced = set(given)
    for together in _TOGETHER:
        replaced |= together if together & replaced else set()
    replaced.update(key for leader, keys in _FOLLOWING.items() if leader in given for key in keys)
    # A goal that is made from the target still needs it.
    needs_target = is_own(given.get("goal")) or given.get("goal") in AIMED
    return replaced - {"target"} if needs_target and "target" not in given else replaced


def decoding_as_replayed(model: Recogniser, recipe: Any) -> Recogniser:
    """With the replayed result's decoder, if that is of this model. Its own settings go first.

    Like the model, a pipeline is never taken from the file.
    """
    result = read_result(Path(recipe)) if is_replay(recipe) else {}
    if (pipeline := result.get("deployed")) and not traits.deployed(model):
        raise InputError(f"{recipe} was made for the pipeline {pipeline}: give it with --deployed")
    if result.get("model") != model.name:
        return model
    own = traits.decoding(model)
    return with_decoding(
        model, {k: v for k, v in result.get("decoding", {}).items() if k not in own}
    )


def _keys(result: Mapping[str, Any]) -> dict[str, Any]:
    channel = (result.get("channel") or {}).get("name")
    keys = {key: result.get(key) for key in ("method", "goal", "rooms", "seed", "defences")}
    keys |= {key: result.get(key) for key in (*_COMPANIONS, "span_s", "detector", "false_alarms")}
    keys["detector_threshold"] = None if keys["false_alarms"] else result.get("detector_threshold")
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
