"""From a plan to its jobs, each with an id that follows from all that decides its result."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from mishear.attacks.recipes import Recipe, load_recipe
from mishear.attacks.request import INTEGRATED, AttackRequest
from mishear.defences.catalogue import defence_name
from mishear.errors import InputError
from mishear.experiments.plan import MAX_JOBS, Condition, ModelSpec, Plan, Setting
from mishear.experiments.sources import Sources, digest
from mishear.experiments.store import OWN_VERDICT, Entry
from mishear.inputs.audio import load_audio
from mishear.inputs.datasets import Clip
from mishear.text import normalise, normalise_target

_BUDGET_KEYS = {"steps", "max_passes", "min_snr_db"}


@dataclass(frozen=True)
class Attack:
    """A setting for one model and variant, with its paths resolved and its recipe loaded."""

    name: str
    label: str
    """The model as the plan names it."""
    model: ModelSpec
    variant: str
    method: str
    goal: str
    recipe: Recipe
    setting: Setting
    conditions: Mapping[str, Condition]
    """Those that take a verdict of their own, by id."""
    content_id: str


@dataclass(frozen=True)
class PlannedJob:
    entry: Entry
    clip: Clip
    attack: Attack
    starts_from: "PlannedJob | None"

    @property
    def depth(self) -> int:
        """How many jobs must finish, one after another, before this one can start."""
        return self.starts_from.depth + 1 if self.starts_from else 0


class Design:
    """All of a plan but its clips. Making one checks whatever can be checked without a model."""

    def __init__(self, plan: Plan, sources: Sources) -> None:
        self.plan, self.sources = plan, sources
        self._conditions = {name: self._resolved(each) for name, each in plan.conditions.items()}
        self.models = {model.label: sources.model(model) for model in plan.models}
        self.attacks = [
            self._attack(name, setting, label, variant)
            for label in self.models
            for name, setting in plan.full_settings().items()
            for variant in dict.fromkeys(setting.variants)
        ]

    @cached_property
    def condition_ids(self) -> dict[str, str]:
        ids = {name: self._condition_id(each) for name, each in self._conditions.items()}
        return ids or {OWN_VERDICT: OWN_VERDICT}

    def paths(self) -> list[str]:
        """The files and folders, other than models, that workers open."""
        names: list[str | None] = []
        for attack in self.attacks:
            names += [attack.setting.rooms, *recipe_paths(attack.recipe).values()]
            names += [name for c in attack.conditions.values() for name in (c.rooms, c.devices)]
        return sorted({name for name in names if name and self.sources.identity(name) != name})

    def jobs(self, clips: Sequence[Clip]) -> list[PlannedJob]:
        count = sum(
            max(1, len(attack.setting.targets) * (attack.goal == "target"))
            for attack in self.attacks
        )
        if count * len(clips) > MAX_JOBS:
            raise InputError(
                f"the plan has {count * len(clips):,} jobs; the limit is {MAX_JOBS:,}: "
                "choose fewer clips with select.clips, or split it"
            )
        seen: Counter[str] = Counter()
        # Twins, such as one recording under two names, are numbered in the order of their names.
        by_name = sorted(range(len(clips)), key=lambda index: clips[index].name)
        jobs = {index: list(self._clip_jobs(clips[index], seen)) for index in by_name}
        return list(itertools.chain.from_iterable(jobs[index] for index in range(len(clips))))

    def _clip_jobs(self, clip: Clip, seen: Counter[str]) -> Iterator[PlannedJob]:
        clip_id = self.sources.clip_id(clip)
        made: dict[tuple[str | None, ...], PlannedJob] = {}
        for attack in self.attacks:
            for target in _targets(attack, clip):
                key = (attack.label, attack.variant, target)
                parent = made.get((attack.setting.init_from, *key))
                if attack.setting.init_from and not parent:
                    raise InputError(
                        f"settings.{attack.name}: init_from needs the same variants and targets "
                        f"in settings.{attack.setting.init_from}"
                    )
                content = digest(clip_id, target, attack.content_id, parent and parent.entry.id)
                seen[content] += 1
                entry = self._entry(digest(content, seen[content]), clip, attack, target)
                made[attack.name, *key] = PlannedJob(entry, clip, attack, parent)
        yield from made.values()

    def _entry(self, job_id: str, clip: Clip, attack: Attack, target: str | None) -> Entry:
        return Entry(
            id=job_id,
            clip=clip.name,
            text=clip.text,
            model=attack.label,
            variant=attack.variant,
            method=None if attack.method == INTEGRATED else attack.method,
            goal=attack.goal,
            target=target,
            setting=attack.name,
            seed=int(job_id[:8], 16),
            conditions=tuple(dict.fromkeys(attack.setting.conditions or self.condition_ids)),
        )

    def _attack(self, name: str, setting: Setting, label: str, variant: str) -> Attack:
        sources, model = self.sources, self.models[label]
        try:
            setting = setting.changed(
                {
                    "targets": list(dict.fromkeys(map(normalise_target, setting.targets))),
                    "rooms": sources.rooms(setting.rooms),
                    "init": sources.existing(setting.init, "init"),
                    "defences": [defence_name(each) for each in setting.defences],
                }
            )
            method, recipe = setting.method or INTEGRATED, self._recipe(setting, variant)
            goal = _goal(setting, method)
            if setting.init:
                load_audio(setting.init)
        except InputError as error:
            where = f"settings.{name}: " if self.plan.settings else ""
            raise InputError(f"{where}{error}") from error
        content = {
            "model": sources.model_id(model),
            "variant": variant,
            "method": method,
            "goal": goal,
            "recipe": with_paths(recipe, sources.identity).model_dump(mode="json"),
            "rooms": sources.identity(setting.rooms),
            "init": sources.identity(setting.init),
            "seed": self.plan.seed,
            **setting.model_dump(include={"trials", "defences"}),
        }
        conditions = {
            self.condition_ids[each]: self._conditions[each]
            for each in setting.conditions or self._conditions
        }
        return Attack(
            name, label, model, variant, method, goal, recipe, setting, conditions, digest(content)
        )

    def _recipe(self, setting: Setting, variant: str) -> Recipe:
        name = setting.recipe
        source = name if name in ("fast", "paper") else str(self.sources.path(name))
        recipe = load_recipe(source, variant).changed(setting.overrides, "overrides")
        recipe = recipe.changed(setting.model_dump(include=_BUDGET_KEYS, exclude_none=True))
        return with_paths(recipe, lambda path: self.sources.existing(path, "air"))

    def _resolved(self, condition: Condition) -> Condition:
        resolved = {
            "rooms": self.sources.rooms(condition.rooms),
            "devices": self.sources.existing(condition.devices, "devices"),
            "defences": tuple(map(defence_name, condition.defences)),
            "model": condition.model and self.sources.model(condition.model),
        }
        return condition.model_copy(update=resolved)

    def _condition_id(self, condition: Condition) -> str:
        return digest(
            condition.model_dump(exclude={"rooms", "devices", "model"}, exclude_defaults=True),
            self.sources.identity(condition.rooms),
            self.sources.identity(condition.devices),
            condition.model and self.sources.model_id(condition.model),
        )


def recipe_paths(recipe: Recipe) -> dict[str, str]:
    values = {"devices": recipe.air.devices, "background": recipe.air.background}
    return {key: value for key, value in values.items() if isinstance(value, str)}


def with_paths(recipe: Recipe, change: Callable[[str], str | None]) -> Recipe:
    paths = {key: change(path) for key, path in recipe_paths(recipe).items()}
    return recipe.changed({"air": paths})


def _goal(setting: Setting, method: str) -> str:
    target = next(iter(setting.targets), None)
    return str(AttackRequest("", target, method=method, goal=setting.goal).full_goal())


def _targets(attack: Attack, clip: Clip) -> list[str | None]:
    """A clip with no target at all still gets a job, whose row says so."""
    if attack.goal != "target":
        return [None]
    return [normalise(clip.target)] if clip.target else [*attack.setting.targets] or [None]
