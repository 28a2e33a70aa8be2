"""The one way in: what a spec comes to for a model, whatever the clip and whoever asks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from mishear.attacks.companions import Load, choose_guard, choose_witness, load_companion
from mishear.attacks.losses.penalties import PenaltyName
from mishear.attacks.methods import FAST_VERSION, find_method
from mishear.attacks.problem import Method
from mishear.attacks.recipes import Recipe, load_recipe
from mishear.attacks.replay import decoding_as_replayed, replayed
from mishear.attacks.spec import AUTO, BUILT_IN_ROOMS, INTEGRATED, OWN_ROLES, Spec
from mishear.channel.air import JUDGE_VERSION
from mishear.defences.alarms import false_alarm_share
from mishear.defences.catalogue import defence_name
from mishear.errors import InputError
from mishear.inputs.audio import as_audio
from mishear.inputs.parts import is_own, part_name
from mishear.models.base import FORWARD_PASSES, Recogniser
from mishear.models.deployed import Deployed, check_searchable, deploy
from mishear.models.loading.load import load_model
from mishear.storage.identity import files_identity, identity, model_identity, part_identity
from mishear.verdicts.goals import make_goal
from mishear.verdicts.witness import Witness

_USUAL_ROUNDS = 3
_BUDGET_KEYS = ("steps", "max_passes", "min_snr_db", "min_peak_snr_db")


@dataclass(frozen=True)
class Resolved:
    """An attack that lacks only its clip."""

    spec: Spec
    """Settled, with the names of its guard and witness."""
    model: Recogniser
    guard: Recogniser | None
    witness: Witness | None

    @cached_property
    def identities(self) -> dict[str, str | None]:
        """Of the models, by role."""
        witness = self.witness.model if self.witness else None
        models = {"model": self.model, "guard": self.guard, "witness": witness}
        return {role: model_identity(each) for role, each in models.items() if each is not None}


def resolve(
    spec: Spec, model: Any, *, trust: bool = False, load: Load = load_companion
) -> Resolved:
    """Settle `spec`, and give it the guard and the witness that it names or leaves to us."""
    if spec.deployed is not None and not isinstance(model, Deployed):
        model = deploy(model, spec.deployed)
    elif not hasattr(model, "search_views"):
        model = deploy(None, model) if hasattr(model, "transcribe") else load_model(model)
    model, spec = decoding_as_replayed(model, spec.recipe), settle(spec, trust=trust)
    check_searchable(model, needs_views=find_method(spec.method).reads_views)
    gives_way = spec.guard == AUTO if spec.guard_gives_way is None else spec.guard_gives_way
    witness = None if spec.witness == AUTO else choose_witness(spec.witness, model, None, load)
    guard_name, guard = choose_guard(spec.guard, model, witness, load)
    if guard is not None or spec.witness == AUTO:  # A witness is known by its kin, too.
        witness = choose_witness(witness or spec.witness, model, guard, load)
    names = {"guard": guard_name, "witness": witness and witness.name, "guard_gives_way": gives_way}
    return Resolved(spec.changed(names), model, guard, witness)


def settle(spec: Spec, *, trust: bool = False) -> Spec:
    """All of `resolve` that needs no model, so that bad input is refused before one is loaded.

    What it returns has a method, a goal, its verdict's rooms and a whole `Recipe`, and settling
    it again changes nothing. `trust` allows code that a replayed result names.
    """
    spec = replayed(spec, trust=trust)
    recipe, goal, method = _recipe(spec), full_goal(spec), find_method(spec.method)
    is_unbounded = recipe.min_snr_db is None and recipe.min_peak_snr_db is None
    if is_unbounded and method.best != "quietest":
        raise InputError("this method fills a bound, and the recipe has none: give --min-snr")
    if not is_own(goal):
        make_goal(goal, spec.target, "")
    own_parts(spec)
    false_alarm_share(spec.false_alarms)
    rooms = spec.rooms or ("simulated" if recipe.through_air and spec.channel is None else None)
    watched = takes_target(goal) and recipe.base != "paper"
    guarded = watched and method.stepper and (recipe.through_air or spec.channel is not None)
    settled = {
        "method": spec.method or INTEGRATED,
        "goal": goal,
        "recipe": recipe,
        "overrides": {},
        "variant": None,
        "rooms": rooms,
        "guard": companion_named(spec.guard, due=bool(guarded)),
        "witness": companion_named(spec.witness, due=watched),
    }
    return spec.model_copy(update=settled)


def full_goal(spec: Spec) -> Any:
    """The goal's name, or the user's own goal."""
    default = find_method(spec.method).default_goal
    return spec.goal or (default if spec.target is None else "target")


def takes_target(goal: Any) -> bool:
    """Whether the goal aims for a sentence. A user's own may."""
    return goal not in ("untargeted", "silence", "breaking")


def companion_named(source: Any, *, due: bool = True) -> Any:
    """None for "none", and for an "auto" that is not `due`."""
    word = source.strip().lower() if isinstance(source, str) else None
    if word == AUTO:
        return AUTO if due else None
    return None if word == "none" else source


def _recipe(spec: Spec) -> Recipe:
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


def expected_passes(spec: Spec) -> float:
    """About what a settled spec will cost, for a model whose pass counts as one."""
    recipe, method = spec.recipe, find_method(spec.method)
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
    return method.version + FAST_VERSION * is_fast(spec.recipe, method)


def is_fast(recipe: Recipe, method: Method) -> bool:
    """Whether the fast recipe's rules choose the example."""
    return recipe.stepper == "spectral" and method.stepper is not None and method.best == "quietest"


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

    `spec` is settled, and `models` are `Resolved.identities`. A checkpoint is not `judged`: it
    outlasts other trials, witnesses and versions.
    """
    recipe = spec.recipe
    rooms = rooms_identity(spec.rooms)
    search = identity(
        samples=samples_sha256,
        model=models["model"],
        guard=models.get("guard") and [models["guard"], spec.guard_gives_way],
        target=spec.target and make_goal("target", spec.target, None).text,
        goal=part_identity(spec.goal),
        method=part_identity(spec.method),
        penalty=part_identity(spec.penalty) if is_own(spec.penalty) else None,
        channel=part_identity(spec.channel),
        defences=[defence_identity(each) for each in spec.defences],
        detector=spec.detector and [part_identity(spec.detector), *_alarm_keys(spec)],
        recipe=recipe.with_paths(files_identity).model_dump(mode="json", exclude_defaults=True),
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


def _alarm_keys(spec: Spec) -> tuple[float, float | None]:
    return false_alarm_share(spec.false_alarms), spec.detector_threshold


def rooms_identity(rooms: str | None) -> str | None:
    return rooms if rooms in BUILT_IN_ROOMS else files_identity(rooms)


def defence_identity(defence: Any) -> str | None:
    return part_identity(defence_name(defence) if isinstance(defence, str) else defence)
