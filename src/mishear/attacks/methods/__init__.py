"""The methods, by the name that `--method` takes."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch

from mishear.attacks.loop.views import truest_view
from mishear.attacks.losses.word_losses import word_views
from mishear.attacks.methods import breaking, genetic, kenansville, noise, pgd, qin, tuning
from mishear.attacks.methods.fast import SpectralStepper
from mishear.attacks.methods.own import own_method
from mishear.attacks.methods.paper import AdamStepper
from mishear.attacks.problem import Method, Problem, Stepper
from mishear.attacks.spec import INTEGRATED
from mishear.errors import InputError
from mishear.inputs.parts import is_own
from mishear.models.base import FORWARD_PASSES


def _integrated(problem: Problem) -> Stepper:
    if problem.recipe.stepper == "adam":
        return AdamStepper(problem)
    numbers = tuning.through_a_channel(problem.recipe) if problem.channel else tuning.DRY
    return SpectralStepper(problem, numbers)


_bounded = partial(Method, default_goal="untargeted", fills_bound=True, views=truest_view)
_smallest = partial(Method, default_goal="breaking", penalty=lambda _: torch.linalg.vector_norm)
_rounds = partial(_smallest, steps=breaking.USUAL_LIMIT_STEPS, views=word_views, version=2)

METHODS: Mapping[str, Method] = {
    INTEGRATED: Method(_integrated),
    "silence": Method(_integrated, "silence"),
    "qin": Method(qin.TwoStages, steps=5000, penalty=qin.penalty),
    "fgsm": _bounded(pgd.Fgsm, steps=1, most_steps=1),
    "pgd": _bounded(pgd.Pgd, steps=100),
    "kenansville": _bounded(kenansville.Kenansville, steps=12, most_steps=16, pass_share=0.0),
    "genetic": _bounded(genetic.Genetic, steps=600, pass_share=FORWARD_PASSES),
    "noise": _bounded(noise.Noise, most_steps=0),
    "smallest": _rounds(breaking.SmallestChange, most_steps=200),
    "smallest_start": _rounds(partial(breaking.SmallestChange, cycle=()), most_steps=150),
    "faintest_noise": _smallest(
        noise.FaintestNoise, steps=8, most_steps=7, pass_share=0.0, version=2
    ),
    "none": Method(None, "untargeted"),
    "given": Method(None),
}


def find_method(method: Any) -> Method:
    """A built-in method by its name, or a user's own."""
    if is_own(method):
        return own_method(method)
    if method == "universal":
        raise InputError(
            "a universal perturbation is fitted on several clips and judged on others: "
            "run mishear universal MANIFEST -o OUT.wav"
        )
    if method is not None and method not in METHODS:
        raise InputError(
            f"unknown method {method!r}: choose {', '.join(METHODS)}, or package.module:function"
        )
    return METHODS[method or INTEGRATED]
