"""The fast recipe's step, on losses whose best answer is known."""

import pytest
import torch

from mishear import load_recipe
from mishear.attacks.bounds import Bounds
from mishear.attacks.request import AttackRequest, prepare
from mishear.attacks.spectral import SpectralStepper
from mishear.attacks.stepper import Feedback

STEPS = 150


def noise(clip):
    return torch.randn(len(clip.samples), generator=torch.Generator().manual_seed(0))


def after_failing(model, clip, variant, gradient, **changes):
    """The speech, and δ after a search that meets `gradient` at every step and never succeeds."""
    recipe = load_recipe("fast", variant).changed(changes)
    problem = prepare(model, AttackRequest(clip, "go", variant, recipe)).problem
    stepper, bounds = SpectralStepper(problem), Bounds(problem.original, recipe.min_snr_db, None)
    delta = torch.zeros_like(problem.original)
    for step in range(STEPS):
        delta = bounds.project(stepper.step(delta, Feedback(gradient, 1.0, 0.0, step / STEPS)))
    return problem.original, delta


@pytest.mark.parametrize("variant", ["robust", "combined"])
def test_a_search_held_by_the_snr_bound_spends_it_along_the_gradient(toy_model, toy_clip, variant):
    # By Cauchy and Schwarz, the best δ of a given energy for a linear loss is parallel to it.
    gradient = noise(toy_clip)
    _, delta = after_failing(
        toy_model, toy_clip, variant, gradient, min_snr_db=40.0, spare_speech=False
    )
    assert torch.cosine_similarity(delta, -gradient, 0) > 0.95


@pytest.mark.parametrize(("rule", "spared"), [(False, False), (True, False), ("always", True)])
def test_only_always_spares_the_speech_in_a_stuck_search(toy_model, toy_clip, rule, spared):
    # The gradient of a loss that wants the speech gone, and some noise in its place.
    quieter = torch.from_numpy(toy_clip.samples) + 0.1 * noise(toy_clip)
    speech, delta = after_failing(toy_model, toy_clip, "robust", quieter, spare_speech=rule)
    gain = 1 + float(delta @ speech / (speech @ speech))
    assert (gain > 0.95) == spared
