"""What a spec comes to, whatever the clip: its recipe, its method, its goal and its identity."""

import math
from collections.abc import Mapping
from typing import Any, get_args

from mishear.attacks.losses.penalties import PenaltyName
from mishear.attacks.methods import find_method
from mishear.attacks.problem import Method
from mishear.attacks.recipes import Recipe, load_recipe
from mishear.attacks.spec import INTEGRATED, OWN_ROLES, Spec
from mishear.channel.air import JUDGE_VERSION
from mishear.defences.catalogue import defence_name
from mishear.errors import InputError
from mishear.inputs.audio import as_audio
from mishear.inputs.parts import is_own, part_name
from mishear.models.base import FORWARD_PASSES
from mishear.storage.identity import files_identity, identity, part_identity
from mishear.verdicts.goals import make_goal

_USUAL_ROUNDS = 3
_BUDGET_KEYS = ("steps", "max_passes", "min_snr_db", "min_peak_snr_db")


def check_spec(spec: Spec) -> None:
    """Refuse what is wrong whatever the model, before one is loaded."""
    full_recipe(spec)
    make_goal(full_goal(spec), spec.target, "")
    own_parts(spec)


def full_recipe(spec: Spec) -> Recipe:
    """The recipe with the spec's changes, budget and bounds."""
    changes = {key: getattr(spec, key) for key in _BUDGET_KEYS if getattr(spec, key) is not None}
    if spec.penalty is not None and not is_own(spec.penalty):
        if spec.penalty not in get_args(PenaltyName):
            choices = ", ".join(get_args(PenaltyName))
            raise InputError(
                f"unknown penalty {spec.penalty!r}: choose {choices}, or package.module:function"
            )
        changes["penalty"] = spec.penalty
    recipe = load_recipe(spec.recipe, spec.variant).changed(spec.overrides, "overrides")
    return recipe.changed(changes, "the attack")


def method_name(spec: Spec) -> str:
    return part_name(spec.method or INTEGRATED)


def full_goal(spec: Spec) -> Any:
    """The goal's name, or the user's own goal."""
    default = find_method(spec.method).default_goal
    return spec.goal or (default if spec.target is None else "target")


def verdict_rooms(spec: Spec, recipe: Recipe) -> str | None:
    return spec.rooms or ("simulated" if recipe.through_air and spec.channel is None else None)


def expected_passes(spec: Spec) -> float:
    """About what the search will cost, for a model whose pass counts as one."""
    recipe, method = full_recipe(spec), find_method(spec.method)
    if method.stepper is None:
        return 0.0
    through_channel = recipe.through_air or spec.channel is not None
    confirmation = FORWARD_PASSES * (recipe.selection_rooms if through_channel else 1)
    step = method.pass_share * (method.copies(recipe) if through_channel else 1) or confirmation
    usual_steps = None if recipe.max_passes else method.steps
    steps = min(recipe.steps or usual_steps or math.inf, method.most_steps)
    passes = min(steps * step + confirmation, recipe.max_passes or math.inf)
    return _USUAL_ROUNDS * recipe.round_passes if passes == math.inf else passes


def search_version(spec: Spec) -> int:
    """Moves when the same spec would lead the search elsewhere."""
    method = find_method(spec.method)
    return method.version + is_fast(full_recipe(spec), method)


def is_fast(recipe: Recipe, method: Method) -> bool:
    """Whether the fast recipe's rules choose the example."""
    return recipe.stepper == "spectral" and method.stepper is not None and not method.fills_bound


def own_parts(spec: Spec) -> dict[str, dict[str, Any]]:
    """The name and the hash of each part that is the user's own, as a result stores them."""
    parts = {role: getattr(spec, role) for role in OWN_ROLES}
    parts |= {f"defence {number}": each for number, each in enumerate(spec.defences, 1)}
    return {
        role: {"name": part_name(part), "sha256": part_identity(part)}
        for role, part in parts.items()
        if is_own(part)
    }


def spec_identity(
    spec: Spec, models: Mapping[str, str | None], samples_sha256: str | None, *, judged: bool = True
) -> str:
    """A hash of all that could change an attack's result, by content: no path or name counts.

    `models` holds the `model_identity` of the "model", and of the "guard" and the "witness" if
    there are any. A checkpoint is not `judged`: it outlasts other trials, witnesses and versions.
    """
    recipe = full_recipe(spec)
    files = {key: getattr(recipe.air, key) for key in ("devices", "background")}
    air = {key: files_identity(name) for key, name in files.items() if isinstance(name, str)}
    rooms = verdict_rooms(spec, recipe)
    rooms = rooms if rooms in ("simulated", "neural") else files_identity(rooms)
    search = identity(
        samples=samples_sha256,
        model=models["model"],
        guard=models.get("guard") and [models["guard"], spec.guard_gives_way],
        target=spec.target and make_goal("target", spec.target, None).text,
        goal=part_identity(full_goal(spec)),
        method=part_identity(spec.method or INTEGRATED),
        penalty=part_identity(spec.penalty) if is_own(spec.penalty) else None,
        channel=part_identity(spec.channel),
        defences=[_defence_identity(each) for each in spec.defences],
        recipe=recipe.changed({"air": air}).model_dump(mode="json", exclude_defaults=True),
        rooms=rooms if recipe.through_air else None,
        init=None if spec.init is None else as_audio(spec.init).sha256(),
        seed=spec.seed,
    )
    if not judged:
        return search
    return identity(
        search=search,
        rooms=rooms,
        trials=spec.trials if rooms or spec.channel else None,
        witness=models.get("witness"),
        versions=[search_version(spec), JUDGE_VERSION],
    )


def _defence_identity(defence: Any) -> str | None:
    return part_identity(defence_name(defence) if isinstance(defence, str) else defence)
