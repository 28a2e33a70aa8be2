"""All of a plan but its clips: each setting as a settled `Spec`, with its paths resolved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from mishear.attacks.replay import is_replay, replayed
from mishear.attacks.resolve import companion_named, full_goal, settle, takes_target
from mishear.attacks.spec import BUILT_IN_ROOMS, Spec, SpecKeys
from mishear.defences.catalogue import defence_name
from mishear.errors import InputError
from mishear.experiments.folder import OWN_VERDICT
from mishear.experiments.plan import Condition, ModelSpec, Plan, Setting
from mishear.experiments.sources import Sources, short_id
from mishear.inputs.audio import load_audio
from mishear.text import normalise_target

_ANY_TARGET = "a"
"""Stands in a setting's spec for the target that each job has."""


@dataclass(frozen=True)
class Identities:
    """What a worker learns of a setting by loading its models and its own parts."""

    model: str = ""
    attack: str = ""
    witness: str | None = None
    conditions: Mapping[str, str] = field(default_factory=dict)
    """Their ids, by name."""
    companions: Mapping[str, object] = field(default_factory=dict)
    """The spec's keys for the guard and the witness, once "auto" has chosen."""
    max_s: float | None = None
    """The longest clip that the model reads."""


@dataclass(frozen=True)
class PlannedSetting:
    """A setting for one model and variant, and for its targets that have the same budget."""

    name: str
    label: str
    """The model as the plan names it."""
    model: ModelSpec
    variant: str
    keys: Setting
    spec: Spec
    """Each job puts in its own target and seed."""
    conditions: Mapping[str, Condition]
    """Those that take a verdict of their own: by name, and once they are identified by id."""
    identities: Identities = Identities()

    def identified(self, found: Identities) -> Self:
        """Every worker then takes the companions that the first one chose."""
        by_id = {found.conditions[name]: each for name, each in self.conditions.items()}
        spec = self.spec.changed(found.companions)
        return replace(self, spec=spec, conditions=by_id, identities=found)


@dataclass(frozen=True)
class ResolvedPlan:
    plan: Plan
    sources: Sources
    settings: Sequence[PlannedSetting]

    @property
    def condition_ids(self) -> dict[str, str]:
        """By name. One that no setting uses is known by its name alone."""
        ids = {k: v for each in self.settings for k, v in each.identities.conditions.items()}
        named = {name: ids.get(name) or short_id(name=name) for name in self.plan.conditions}
        return named or {OWN_VERDICT: OWN_VERDICT}

    def paths(self) -> list[str]:
        """The files and folders, other than models, that workers open."""
        names: list[str | None] = []
        for each in self.settings:
            names += [each.spec.rooms, *each.spec.recipe.paths.values()]
            names += [name for c in each.conditions.values() for name in (c.rooms, c.devices)]
        return sorted({name for name in names if name and name not in BUILT_IN_ROOMS})

    def identified(self, found: Sequence[Identities]) -> Self:
        pairs = zip(self.settings, found, strict=True)
        return replace(self, settings=[setting.identified(each) for setting, each in pairs])


def resolve_plan(plan: Plan, sources: Sources) -> ResolvedPlan:
    """Checks whatever can be checked without a model."""
    conditions = {name: _condition(each, sources) for name, each in plan.conditions.items()}
    models = {model.label: sources.model(model) for model in plan.full_models()}
    settings = []
    for label, model in models.items():
        for name, keys in plan.full_settings().items():
            judged = {each: conditions[each] for each in keys.conditions or conditions}
            for variant in dict.fromkeys(keys.variants):
                try:
                    parts = [_spec(part, variant, sources) for part in _by_steps(keys)]
                except InputError as error:
                    where = f"settings.{name}: " if plan.settings else ""
                    raise InputError(f"{where}{error}") from error
                for aimed, spec in parts:
                    shown = spec.recipe.variant if is_replay(keys.recipe) else variant
                    settings.append(PlannedSetting(name, label, model, shown, aimed, spec, judged))
    _check_targets_are_used(plan, settings)
    return ResolvedPlan(plan, sources, settings)


def _by_steps(keys: Setting) -> list[Setting]:
    """The setting, split so that each part's targets have one budget."""
    if not keys.target_steps:
        return [keys]
    own = {normalise_target(target): steps for target, steps in keys.target_steps.items()}
    targets = dict.fromkeys(map(normalise_target, keys.targets))
    for target in own.keys() - targets.keys():
        raise InputError(f"target_steps names {target!r}, which is not among the targets")
    parts: dict[int | None, list[str]] = {}
    for target in targets:
        parts.setdefault(own.get(target), []).append(target)
    return [
        keys.model_copy(update={"targets": tuple(alike), **({"steps": steps} if steps else {})})
        for steps, alike in parts.items()
    ]


def _spec(keys: Setting, variant: str, sources: Sources) -> tuple[Setting, Spec]:
    given = keys.model_dump(include=set(SpecKeys.model_fields), exclude_unset=True)
    if keys.recipe not in ("fast", "paper"):
        given["recipe"] = str(sources.path(keys.recipe))
    if "variants" in keys.model_fields_set:
        given["variant"] = variant
    spec = replayed(Spec(**given, target=next(iter(keys.targets), None)))
    goal, targets = full_goal(spec), keys.targets or filter(None, [spec.target])
    located = {
        "rooms": sources.rooms(spec.rooms),
        "init": sources.existing(spec.init, "init"),
        "defences": [defence_name(each) for each in spec.defences],
        "guard": sources.companion(spec.guard),
        "witness": sources.companion(spec.witness),
    }
    by_job = {"target": _ANY_TARGET if takes_target(goal) else None, "seed": 0, "span_s": None}
    spec = settle(spec.changed({**located, **by_job, "goal": goal}))
    if spec.init:
        load_audio(spec.init)
    recipe = spec.recipe.with_paths(lambda path: sources.existing(path, "air"))
    aimed = keys.model_copy(
        update={"targets": tuple(dict.fromkeys(map(normalise_target, targets)))}
    )
    return aimed, spec.changed({"recipe": recipe})


def _check_targets_are_used(plan: Plan, settings: Sequence[PlannedSetting]) -> None:
    """The plan's targets need not serve every setting, but none stands beside a goal in vain."""
    unused = plan.goal and plan.targets and not any(each.spec.target for each in settings)
    for each in settings:
        own = plan.settings.get(each.name, Setting()).targets
        if (own or unused) and not each.spec.target:
            where = f"settings.{each.name}: " if own else ""
            raise InputError(f"{where}the goal {each.spec.goal!r} takes no target: remove targets")


def _condition(condition: Condition, sources: Sources) -> Condition:
    resolved = {
        "rooms": sources.rooms(condition.rooms),
        "devices": sources.existing(condition.devices, "devices"),
        "defences": tuple(map(defence_name, condition.defences)),
        "model": condition.model and sources.model(condition.model),
        "witness": companion_named(sources.companion(condition.witness), due=False),
    }
    return condition.model_copy(update=resolved)
