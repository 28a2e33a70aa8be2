"""A plan: which clips to attack, in which ways, and under which conditions to judge them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, PositiveInt, model_validator

from mishear.attacks.spec import MAX_TRIALS, OWN_ROLES, SpecKeys, listed
from mishear.inputs.parts import is_reference
from mishear.inputs.settings import Settings, read_toml
from mishear.models.loading.names import DEFAULT_MODEL
from mishear.storage.files import check_format
from mishear.text import Normaliser

FORMAT = 1
MAX_JOBS = 200_000
DEFAULT_SETTING = "default"
_PARTS = (*OWN_ROLES, "guard", "witness")
_BY_NAME = 'workers load what a plan uses, so give its name, path or "package.module:function"'


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str | list | tuple) else value


Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
Variants = Annotated[
    tuple[Literal["baseline", "robust", "psychoacoustic", "combined"], ...],
    BeforeValidator(listed),
    Field(min_length=1),
]


class ModelSpec(Settings):
    """What `load_model` takes. Several names are attacked together, as one model."""

    name: Annotated[Names, Field(min_length=1)]
    revision: str | None = None
    language: str | None = None
    decode: dict[str, JsonValue] = Field(default_factory=dict)
    """The deployed decoder's settings, such as {"num_beams": 5}."""
    deployed: str | None = None
    """The user's own pipeline, whose readings count."""

    @property
    def label(self) -> str:
        name = " + ".join(self.name)
        revision = f"@{self.revision}" if self.revision else ""
        details = [self.language, *(f"{key}={self.decode[key]}" for key in sorted(self.decode))]
        name += revision + (f" as {self.deployed}" if self.deployed not in (None, name) else "")
        return name + (f" ({', '.join(filter(None, details))})" if any(details) else "")

    def decoding(self, settings: Mapping[str, JsonValue]) -> Self:
        return self.model_copy(update={"decode": {**self.decode, **settings}})


Model = Annotated[ModelSpec, BeforeValidator(_named)]


class Selection(Settings):
    """Which of the data set's clips to attack."""

    clips: int | None = Field(default=None, ge=1)
    """How many, drawn with the plan's seed; all by default."""
    correct: bool = False
    """Only clips that every model of the plan transcribes as the data set does."""
    min_s: float = Field(default=0.0, ge=0)
    max_s: float | None = Field(default=None, gt=0)
    exclude: Names = ()
    """Clips that are never drawn, by their names in the data set."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max_s is not None and self.max_s < self.min_s:
            raise ValueError("max_s is less than min_s")
        return self


class AttackKeys(SpecKeys):
    """Keys that stand at the top of a plan, and that a named setting may replace."""

    targets: Names = ()
    """Aimed for on every clip to which the data set gives no `target` of its own."""
    variants: Variants = ("psychoacoustic",)
    repeats: int = Field(default=1, ge=1, le=MAX_JOBS)
    """With how many seeds each job is run."""

    @model_validator(mode="after")
    def _fit_for_workers(self) -> Self:
        for key in (*_PARTS, "recipe", "init"):
            if not isinstance(getattr(self, key), str | None):
                raise ValueError(f"{key}: {_BY_NAME}")
        if not all(isinstance(each, str) for each in self.defences):
            raise ValueError(f"defences: {_BY_NAME}")
        return self


class Setting(AttackKeys):
    """One way of attacking. What it leaves out comes from the top of the plan."""

    init_from: str | None = None
    """Start from the example that an earlier setting made of the same clip, target and variant."""
    conditions: Annotated[Names, Field(min_length=1)] | None = None
    """Judge under these only; by default under all."""
    target_steps: dict[str, PositiveInt] = Field(default_factory=dict)
    """In place of `steps`, for some of its targets."""


class Condition(Settings):
    """One way of judging saved examples: the keywords of `check`."""

    rooms: str | None = None
    channel: str | None = None
    trials: int = Field(default=10, ge=1, le=MAX_TRIALS)
    devices: str | None = None
    noise_snr_db: float = 30.0
    defences: Names = ()
    model: Model | None = None
    """Another model than the attacked one, to measure transfer. It need only transcribe."""
    decode: dict[str, JsonValue] = Field(default_factory=dict)
    """Changes to the decoder of whichever model judges."""
    witness: str | None = None
    """In place of the setting's."""


class Plan(AttackKeys):
    """Clips × targets × variants × models × settings, each judged under each condition."""

    format: int = FORMAT
    data: str = Field(min_length=1)
    select: Selection = Selection()
    models: Annotated[tuple[Model, ...], BeforeValidator(listed), Field(min_length=1)] = (
        ModelSpec(name=(DEFAULT_MODEL,)),
    )
    decode: dict[str, JsonValue] = Field(default_factory=dict)
    """For every model; a model's own keys replace these."""
    deployed: str | None = None
    """Likewise. With no model named, it stands alone, for methods that need no gradient."""
    normaliser: Normaliser = "basic"
    """How transcripts are compared with the data set's references. Targets are not touched."""
    seed: int = 0
    settings: dict[str, Setting] = Field(default_factory=dict)
    conditions: dict[str, Condition] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _one_model(cls, values: Any) -> Any:
        """`model = NAME` is short for `models = [NAME]`."""
        if not isinstance(values, Mapping) or "model" not in values:
            return values
        if "models" in values:
            raise ValueError("give model or models, not both")
        others = {key: value for key, value in values.items() if key != "model"}
        return {**others, "models": [values["model"]]}

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        earlier: set[str | None] = {None}
        for name, setting in self.settings.items():
            if setting.init_from not in earlier:
                raise ValueError(f"settings.{name}: init_from must name an earlier setting")
            for condition in setting.conditions or ():
                if condition not in self.conditions:
                    raise ValueError(f"settings.{name}: there is no condition {condition!r}")
            earlier.add(name)
        return self

    def full_settings(self) -> dict[str, Setting]:
        """Each setting with the plan's own keys filled in. What neither names stays unset."""
        shared = self.model_dump(include=set(AttackKeys.model_fields), exclude_unset=True)
        full = {}
        for name, setting in (self.settings or {DEFAULT_SETTING: Setting()}).items():
            own = setting.model_dump(exclude_unset=True)
            merged = Setting(**shared).changed(own, f"settings.{name}")
            full[name] = Setting(**merged.model_dump(include={*shared, *own}))
        return full

    def full_models(self) -> list[ModelSpec]:
        alone = self.deployed and "models" not in self.model_fields_set
        return [
            model.decoding(self.decode)
            .decoding(model.decode)
            .model_copy(update={"deployed": model.deployed or self.deployed})
            for model in ([ModelSpec(name=(str(self.deployed),))] if alone else self.models)
        ]

    def references(self) -> list[str]:
        """Each package.module:attribute that the plan names."""
        tables = [self, *self.settings.values(), *self.conditions.values()]
        models = [*self.models, *(each.model for each in self.conditions.values() if each.model)]
        names = [getattr(table, key, None) for table in tables for key in _PARTS]
        names += [name for table in tables for name in getattr(table, "defences", ())]
        names += [name for model in models for name in (*model.name, model.deployed)]
        names.append(self.deployed)
        return [str(name) for name in names if is_reference(name)]


def read_plan(path: str | os.PathLike[str]) -> Plan:
    """Read a TOML plan. Its paths stay as written: they are relative to its folder."""
    values = read_toml(Path(path))
    check_format(values.get("format", FORMAT), FORMAT, path)
    return Plan.parse(values, path)
