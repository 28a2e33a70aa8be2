"""The methods, by the name that `--method` takes."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from mishear.attacks.loop.views import truest_view
from mishear.attacks.losses.penalties import Penalty
from mishear.attacks.losses.word_losses import word_views
from mishear.attacks.methods import breaking, genetic, kenansville, noise, pgd, qin, stages
from mishear.attacks.methods.own import own_method
from mishear.attacks.methods.paper import AdamStepper
from mishear.attacks.problem import Method, Problem, Stepper
from mishear.attacks.spec import INTEGRATED
from mishear.errors import InputError
from mishear.inputs.parts import is_own
from mishear.models.base import FORWARD_PASSES

FAST_VERSION = 2
"""Added to a method's version where the fast recipe's rules apply."""


def _integrated(problem: Problem) -> Stepper:
    return (AdamStepper if problem.recipe.stepper == "adam" else stages.ReachAndRefine)(problem)


def _l2(problem: Problem) -> Penalty:
    return Penalty(problem.original, problem.masking)


_bounded = partial(Method, default_goal="untargeted", views=truest_view, version=2)
_smallest = partial(Method, default_goal="breaking", penalty=_l2)
_rounds = partial(_smallest, steps=breaking.USUAL_LIMIT_STEPS, views=word_views, version=2)

METHODS: Mapping[str, Method] = {
    INTEGRATED: Method(_integrated),
    "silence": Method(_integrated, "silence"),
    "qin": Method(qin.TwoStages, steps=5000, penalty=qin.penalty),
    "fgsm": _bounded(pgd.Fgsm, steps=1, most_steps=1, best="latest"),
    "pgd": _bounded(pgd.Pgd, steps=100, best="lowest loss"),
    "kenansville": _bounded(
        kenansville.Kenansville, steps=12, most_steps=16, pass_share=0.0, best="latest"
    ),
    "genetic": _bounded(genetic.Genetic, steps=600, pass_share=FORWARD_PASSES, best="lowest loss"),
    "noise": _bounded(noise.Noise, most_steps=0, pass_share=0.0, best="latest"),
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
