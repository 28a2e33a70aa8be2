"""Recipes: frozen values that hold every setting of a search."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from pydantic import Field

from mishear.attacks.losses.penalties import PenaltyName
from mishear.channel.air import PAPER_AIR, AirSettings
from mishear.errors import InputError
from mishear.inputs.settings import Settings, read_toml
from mishear.models.base import Precision, SearchOptions
from mishear.storage.files import check_format
from mishear.verdicts.results import read_result

RECIPE_FORMAT = 1
DEFAULT_VARIANT = "psychoacoustic"
VARIANTS = {
    # name: (hidden under the masking threshold, sent through rooms)
    "baseline": (False, False),
    "robust": (False, True),
    "psychoacoustic": (True, False),
    "combined": (True, True),
}


class AlphaSettings(Settings):
    """The paper's schedule for the penalty's weight."""

    start: float = Field(default=0.3, ge=0)
    factor: float = Field(default=1.1, ge=1)
    successes: int = Field(default=15, ge=1)
    failures: int = Field(default=100, ge=1)
    reference_s: float = Field(default=5.0, gt=0)


class Recipe(Settings):
    """docs/recipes.md explains each key."""

    format: Literal[1] = 1
    base: Literal["fast", "paper"] = "fast"
    steps: int | None = Field(default=None, ge=1)
    max_passes: float | None = Field(default=None, ge=1)
    min_snr_db: float | None = Field(default=None, ge=-100, le=200)
    min_peak_snr_db: float | None = Field(default=None, ge=-100, le=200)
    precision: Precision = "auto"
    steered: bool = True
    penalty: PenaltyName = "l2"
    maskers: Literal["tonal_and_noise", "tonal"] = "tonal_and_noise"
    stepper: Literal["spectral", "adam"] = "spectral"
    learning_rate: float = Field(default=0.2, gt=0)
    momentum: float = Field(default=0.8, ge=0, lt=1)
    level_boost: float = Field(default=3.0, ge=0, le=100)
    spare_speech: bool | Literal["always"] = False
    room_success: float = Field(default=0.93, gt=0.5, lt=1)
    round_passes: int = Field(default=500, ge=1)
    alpha: AlphaSettings = AlphaSettings()
    through_air: bool = False
    copies: int = Field(default=1, ge=1, le=256)
    selection_rooms: int = Field(default=8, ge=1, le=256)
    air: AirSettings = AirSettings()

    @property
    def variant(self) -> str:
        choice = (self.penalty != "l2", self.through_air)
        return next(name for name, its_choice in VARIANTS.items() if its_choice == choice)

    @property
    def search_options(self) -> SearchOptions:
        return SearchOptions(self.precision, self.steered)

    @property
    def paths(self) -> dict[str, str]:
        """The files and folders that it names, by their keys in `air`."""
        values = {"devices": self.air.devices, "background": self.air.background}
        return {key: value for key, value in values.items() if isinstance(value, str)}

    def with_paths(self, change: Callable[[str], str | None]) -> Self:
        return self.changed({"air": {key: change(path) for key, path in self.paths.items()}})


RecipeLike: TypeAlias = Recipe | str | os.PathLike[str]


def load_recipe(source: RecipeLike = "fast", variant: str | None = None) -> Recipe:
    """A built-in recipe for `variant`, a TOML file of changes to one, or a result's recipe.

    Without a `variant`, a whole recipe keeps its own and the others are psychoacoustic.
    """
    if variant is not None and variant not in VARIANTS:
        raise InputError(f"unknown variant {variant!r}: choose {', '.join(VARIANTS)}")
    if isinstance(source, Recipe):
        return _fitting(source, variant)
    if source in _BUILT_IN:
        return Recipe(**_BUILT_IN[str(source)](*VARIANTS[variant or DEFAULT_VARIANT]))
    path = Path(source)
    if path.suffix.lower() == ".json":
        return _fitting(Recipe.parse(_stored_recipe(path), path), variant)
    if path.suffix.lower() != ".toml":
        raise InputError(f"unknown recipe {str(source)!r}: give fast, paper, FILE.toml or a result")
    changes = read_toml(path)
    check_format(changes.get("format", RECIPE_FORMAT), RECIPE_FORMAT, path)
    base = Recipe.parse({"base": changes.get("base", "fast")}, path).base
    return load_recipe(base, variant).changed(changes, path)


def _fitting(recipe: Recipe, variant: str | None) -> Recipe:
    if variant not in (recipe.variant, None):
        raise InputError(f"the recipe is for the variant {recipe.variant}, not {variant}")
    return recipe


def _stored_recipe(path: Path) -> Any:
    if recipe := read_result(path).get("recipe"):
        return recipe
    raise InputError(f"{path} holds no recipe: give the JSON file that an attack wrote")


def _paper(masked: bool, through_air: bool) -> dict[str, Any]:
    return {
        "base": "paper",
        "steps": 5000,
        "min_peak_snr_db": 0.0,
        "penalty": "mask_excess" if masked else "l2",
        "steered": False,
        "stepper": "adam",
        "momentum": 0.9,
        "learning_rate": 0.001 if masked else 0.002,
        "through_air": through_air,
        "copies": 8,
        "air": PAPER_AIR,
    }


def _fast(masked: bool, through_air: bool) -> dict[str, Any]:
    return {
        "penalty": "nmr" if masked else "l2",
        "through_air": through_air,
        "min_snr_db": 5.0,
        "learning_rate": 0.12 if through_air else 0.3,
        "momentum": 0.8 if through_air else 0.7,
        "level_boost": 4.0 if through_air else 3.0,
        "spare_speech": through_air,
        "round_passes": 800 if through_air else 300,
        "selection_rooms": 16,
    }


_BUILT_IN = {"fast": _fast, "paper": _paper}
