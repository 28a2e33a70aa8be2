"""The fast recipe's step, on losses whose best answer is known."""

import math

import pytest
import torch

from mishear import load_recipe
from mishear.attacks.prepare import prepare
from mishear.attacks.problem import Feedback
from mishear.attacks.spec import Spec

STEPS = 150


def noise(clip):
    return torch.randn(len(clip.samples), generator=torch.Generator().manual_seed(0))


def after_failing(model, clip, variant, gradient, **changes):
    """The speech, and δ after a search that meets `gradient` at every step and never succeeds."""
    recipe = load_recipe("fast", variant).changed(changes)
    attack = prepare(model, clip, Spec(target="go", recipe=recipe))
    problem, stepper = attack.problem, attack.method.stepper(attack.problem)
    delta = torch.zeros_like(problem.original)
    for step in range(STEPS):
        delta = problem.bounds.project(
            stepper.step(Feedback(delta, gradient, 1.0, 0.0, step / STEPS))
        )
    return problem.original, delta


@pytest.mark.parametrize("variant", ["robust", "combined"])
def test_a_search_held_by_the_snr_bound_spends_it_along_the_gradient(toy_model, toy_clip, variant):
    # By Cauchy and Schwarz, the best δ of a given energy for a linear loss is parallel to it.
    gradient = noise(toy_clip)
    _, delta = after_failing(
        toy_model, toy_clip, variant, gradient, min_snr_db=40.0, spare_speech=False
    )
    assert torch.cosine_similarity(delta, -gradient, 0) > 0.95


@pytest.mark.parametrize(("rule", "left_db"), [(False, -7.2), (True, -3.0), ("always", 0.0)])
def test_a_stuck_search_turns_the_speech_down_as_far_as_its_rule_allows(
    toy_model, toy_clip, rule, left_db
):
    # This gradient wants the speech gone. Under an SNR of 5 dB alone, 1 - 10^(-5/20) of it is left.
    quieter = torch.from_numpy(toy_clip.samples) + 0.03 * noise(toy_clip)
    speech, delta = after_failing(toy_model, toy_clip, "robust", quieter, spare_speech=rule)
    gain = 1 + float(delta @ speech / (speech @ speech))
    assert 20 * math.log10(gain) == pytest.approx(left_db, abs=0.2)


@pytest.mark.parametrize(("variant", "share"), [("robust", 0.5), ("baseline", 1.0)])
def test_steps_in_rooms_shrink_as_the_root_of_their_number(toy_model, toy_clip, variant, share):
    attack = prepare(toy_model, toy_clip, Spec(target="go", variant=variant))
    stepper = attack.method.stepper(attack.problem)
    feedback = Feedback(attack.problem.start, noise(toy_clip), 1.0, 0.0, 0.0)
    lengths = [float(stepper.step(feedback).norm()) for _ in range(400)]
    assert lengths[399] / lengths[99] == pytest.approx(share, rel=0.02)
