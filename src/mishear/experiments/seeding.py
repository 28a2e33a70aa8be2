"""The keys from which jobs' seeds follow. They were the ids of format 1, and must never move.

A key holds a plan's words and files. Unlike an id it leaves out weights, code and versions, so
that a job that runs again after one of those has changed meets the same draws.
"""

from collections.abc import Callable, Mapping
from typing import Any

from mishear.attacks.recipes import VARIANTS, Recipe, load_recipe
from mishear.attacks.resolve import method_name
from mishear.attacks.spec import Spec
from mishear.experiments.plan import Condition, ModelSpec
from mishear.experiments.sources import Sources, digest
from mishear.inputs.parts import is_own

_AIR = {
    **{"length_m": [2.0, 10.0], "width_m": [1.8, 8.0], "height_m": [2.1, 3.5]},
    **{"distance_m": [0.5, 3.0], "t60_s": [0.05, 0.85], "bass_ratio": [0.6, 1.5]},
    **{"treble_ratio": [0.3, 1.1], "direct_gain_db": [-2.0, 5.0], "tilt_db": [-1.5, 0.5]},
    **{"colouring_db": 2.0, "noise_snr_db": [26.0, 36.0], "noise_before_rooms": False},
    **{"offset_s": [0.0, 0.05], "pool_size": 0, "pool_one_room": False, "devices": True},
    **{"clip_drive": [0.0, 0.8], "drift_ppm": [-100.0, 100.0], "gain_db": [-6.0, 3.0]},
    **{"background": None, "background_snr_db": [20.0, 40.0]},
}
_PAPER_AIR = _AIR | {
    **{"length_m": [2.5, 10.0], "width_m": [2.5, 8.0], "height_m": [2.4, 3.5]},
    **{"t60_s": [0.2, 0.8], "bass_ratio": [0.9, 1.2], "treble_ratio": [0.75, 1.0]},
    **{"direct_gain_db": [0.0, 0.0], "tilt_db": [0.0, 0.0], "colouring_db": 0.0},
    **{"noise_snr_db": [30.0, 30.0], "noise_before_rooms": True, "devices": False},
}
_SHARED = {
    **{"format": 1, "max_passes": None, "precision": "auto", "maskers": "tonal_and_noise"},
    "room_success": 0.93,
    "alpha": {"start": 0.3, "factor": 1.1, "successes": 15, "failures": 100, "reference_s": 5.0},
}


def setting_key(spec: Spec, model: ModelSpec, variant: str, seed: int, sources: Sources) -> str:
    """`spec` has its paths resolved and its whole recipe. A witness changes no example."""
    later = {
        "penalty": spec.penalty if is_own(spec.penalty) else None,
        "channel": spec.channel,
        "guard": sources.content(spec.guard),
    }
    return digest(
        {
            "model": sources.model_key(model),
            "variant": variant,
            "method": method_name(spec),
            "goal": spec.goal,
            "recipe": _as_format_1(with_paths(spec.recipe, sources.content)),
            "rooms": sources.content(spec.rooms),
            "init": sources.content(spec.init),
            "seed": seed,
            "trials": spec.trials,
            "defences": spec.defences,
            **{key: value for key, value in later.items() if value},
        }
    )


def condition_key(condition: Condition, sources: Sources) -> str:
    named = condition.model_copy(update={"witness": sources.content(condition.witness)})
    return digest(
        named.model_dump(exclude={"rooms", "devices", "model"}, exclude_defaults=True),
        sources.content(condition.rooms),
        sources.content(condition.devices),
        condition.model and sources.model_key(condition.model),
    )


def recipe_paths(recipe: Recipe) -> dict[str, str]:
    values = {"devices": recipe.air.devices, "background": recipe.air.background}
    return {key: value for key, value in values.items() if isinstance(value, str)}


def with_paths(recipe: Recipe, change: Callable[[str], str | None]) -> Recipe:
    paths = {key: change(path) for key, path in recipe_paths(recipe).items()}
    return recipe.changed({"air": paths})


def _as_format_1(recipe: Recipe) -> dict[str, Any]:
    """The user's changes on top of the built-in recipe of that time, so tuning moves no seed."""
    built_in = load_recipe(recipe.base, recipe.variant).model_dump(mode="json")
    then = (_fast if recipe.base == "fast" else _paper)(*VARIANTS[recipe.variant])
    return _carried(recipe.model_dump(mode="json"), built_in, then)


def _carried(
    values: Mapping[str, Any], built_in: Mapping[str, Any], then: Mapping[str, Any]
) -> dict[str, Any]:
    changes = {
        key: _carried(value, built_in[key], then.get(key, {})) if isinstance(value, dict) else value
        for key, value in values.items()
        if value != built_in[key]
    }
    return {**then, **changes}


def _fast(masked: bool, through_air: bool) -> dict[str, Any]:
    dry = {"learning_rate": 0.3, "momentum": 0.7, "level_boost": 3.0, "round_passes": 300}
    in_air = {"learning_rate": 0.12, "momentum": 0.8, "level_boost": 4.0, "round_passes": 800}
    return _SHARED | {
        **{"base": "fast", "steps": None, "min_snr_db": 5.0, "min_peak_snr_db": None},
        **{"steered": True, "stepper": "spectral", "penalty": "nmr" if masked else "l2"},
        **{"through_air": through_air, "spare_speech": through_air, "air": _AIR},
        **{"copies": 1, "selection_rooms": 16},
        **(in_air if through_air else dry),
    }


def _paper(masked: bool, through_air: bool) -> dict[str, Any]:
    return _SHARED | {
        **{"base": "paper", "steps": 5000, "min_snr_db": None, "min_peak_snr_db": 0.0},
        **{"steered": False, "stepper": "adam", "penalty": "mask_excess" if masked else "l2"},
        **{"through_air": through_air, "spare_speech": False, "air": _PAPER_AIR},
        **{"copies": 8, "selection_rooms": 8, "round_passes": 500, "level_boost": 3.0},
        **{"learning_rate": 0.001 if masked else 0.002, "momentum": 0.9},
    }
