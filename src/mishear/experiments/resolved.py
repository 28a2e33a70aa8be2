"""All of a plan but its clips: each setting as a `Spec`, with its paths and its recipe resolved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from mishear.attacks.replay import check_replayed
from mishear.attacks.resolve import full_goal, full_recipe, own_parts
from mishear.attacks.spec import Spec, SpecKeys
from mishear.defences.catalogue import defence_name
from mishear.errors import InputError
from mishear.experiments.folder import OWN_VERDICT
from mishear.experiments.plan import Condition, ModelSpec, Plan, Setting
from mishear.experiments.seeding import condition_key, recipe_paths, setting_key, with_paths
from mishear.experiments.sources import Sources, digest
from mishear.inputs.audio import load_audio
from mishear.inputs.parts import is_own
from mishear.text import normalise_target
from mishear.verdicts.goals import make_goal


@dataclass(frozen=True)
class Identities:
    """What a worker learns of a setting by loading its models and its own parts."""

    model: str = ""
    attack: str = ""
    witness: str | None = None
    conditions: Mapping[str, str] = field(default_factory=dict)
    revision: str | None = None
    max_s: float | None = None
    """The longest clip that the model reads."""


@dataclass(frozen=True)
class PlannedSetting:
    """A setting for one model and variant."""

    name: str
    label: str
    """The model as the plan names it."""
    model: ModelSpec
    variant: str
    keys: Setting
    spec: Spec
    """Without a target or a seed."""
    key: str
    conditions: Mapping[str, Condition]
    """Those that take a verdict of their own, by id."""
    identities: Identities = Identities()

    @property
    def takes_target(self) -> bool:
        return self.spec.goal == "target" or is_own(self.spec.goal)


@dataclass(frozen=True)
class ResolvedPlan:
    plan: Plan
    sources: Sources
    settings: Sequence[PlannedSetting]
    condition_ids: Mapping[str, str]
    """By name."""

    def paths(self) -> list[str]:
        """The files and folders, other than models, that workers open."""
        names: list[str | None] = []
        for each in self.settings:
            names += [each.spec.rooms, *recipe_paths(each.spec.recipe).values()]
            names += [name for c in each.conditions.values() for name in (c.rooms, c.devices)]
        return sorted({name for name in names if name and self.sources.content(name) != name})

    def identified(self, found: Sequence[Identities], adopt: Callable[[str, str], str]) -> Self:
        """With each setting's identities. `adopt(key, id)` may keep a condition's former id."""
        verdicts = {key: value for each in found for key, value in each.conditions.items()}
        ids = {key: adopt(key, digest(key, value)) for key, value in verdicts.items()}
        settings = [
            replace(
                setting,
                identities=identities,
                conditions={ids[key]: each for key, each in setting.conditions.items()},
            )
            for setting, identities in zip(self.settings, found, strict=True)
        ]
        condition_ids = {name: ids.get(key, key) for name, key in self.condition_ids.items()}
        return replace(self, settings=settings, condition_ids=condition_ids)


def resolve_plan(plan: Plan, sources: Sources) -> ResolvedPlan:
    """Checks whatever can be checked without a model."""
    conditions = {name: _condition(each, sources) for name, each in plan.conditions.items()}
    ids = {name: condition_key(each, sources) for name, each in conditions.items()}
    models = {model.label: sources.model(model) for model in plan.full_models()}
    settings = []
    for label, model in models.items():
        for name, keys in plan.full_settings().items():
            judged = {ids[each]: conditions[each] for each in keys.conditions or conditions}
            for variant in dict.fromkeys(keys.variants):
                try:
                    aimed, spec = _spec(keys, _asked_variant(plan, name, variant), sources)
                except InputError as error:
                    where = f"settings.{name}: " if plan.settings else ""
                    raise InputError(f"{where}{error}") from error
                key = setting_key(spec, model, variant, plan.seed, sources)
                shown = spec.recipe.variant if keys.recipe.endswith(".json") else variant
                settings.append(PlannedSetting(name, label, model, shown, aimed, spec, key, judged))
    return ResolvedPlan(plan, sources, settings, ids or {OWN_VERDICT: OWN_VERDICT})


def _asked_variant(plan: Plan, setting: str, variant: str) -> str | None:
    """Where a plan names no variant, the recipe of a stored result keeps its own."""
    tables = (plan, plan.settings.get(setting, plan))
    return variant if any("variants" in each.model_fields_set for each in tables) else None


def _spec(keys: Setting, variant: str | None, sources: Sources) -> tuple[Setting, Spec]:
    keys = keys.changed({"targets": list(dict.fromkeys(map(normalise_target, keys.targets)))})
    built_in = keys.recipe in ("fast", "paper")
    resolved: dict[str, Any] = {
        "recipe": keys.recipe if built_in else str(sources.path(keys.recipe)),
        "rooms": sources.rooms(keys.rooms),
        "init": sources.existing(keys.init, "init"),
        "defences": [defence_name(each) for each in keys.defences],
        "guard": sources.companion(keys.guard),
        "witness": sources.companion(keys.witness),
        "target": next(iter(keys.targets), None),
        "variant": variant,
        "guard_gives_way": keys.guard_gives_way,
    }
    spec = Spec(**{key: getattr(keys, key) for key in SpecKeys.model_fields} | resolved)
    check_replayed(spec)
    own_parts(spec)
    if spec.init:
        load_audio(spec.init)
    goal = full_goal(spec)
    if goal != "target" and not is_own(goal):
        make_goal(goal, None, "")
    recipe = with_paths(full_recipe(spec), lambda path: sources.existing(path, "air"))
    settled = {"recipe": recipe, "overrides": {}, "variant": None, "goal": goal, "target": None}
    return keys, spec.model_copy(update=settled)


def _condition(condition: Condition, sources: Sources) -> Condition:
    resolved = {
        "rooms": sources.rooms(condition.rooms),
        "devices": sources.existing(condition.devices, "devices"),
        "defences": tuple(map(defence_name, condition.defences)),
        "model": condition.model and sources.model(condition.model),
        "witness": sources.companion(condition.witness),
    }
    return condition.model_copy(update=resolved)
