"""The fast recipe's step, on losses whose best answer is known."""

import math
import random
from statistics import NormalDist

import pytest
import torch
import toy

from mishear import attack, load_recipe
from mishear.attacks.methods.radius import RadiusState, steer
from mishear.attacks.methods.tuning import DRY, through_a_channel
from mishear.attacks.prepare import prepare
from mishear.attacks.problem import Feedback
from mishear.attacks.spec import Spec

STEPS = 100


def noise(clip):
    return torch.randn(len(clip.samples), generator=torch.Generator().manual_seed(0))


def after_failing(model, clip, variant, gradient, **changes):
    """The speech, and δ after a search that meets `gradient` at every step and never succeeds."""
    recipe = load_recipe("fast", variant).changed(changes)
    prepared = prepare(model, clip, Spec(target="go", recipe=recipe))
    problem, stepper = prepared.problem, prepared.method.stepper(prepared.problem)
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


def radius_after(tuning, needed_db, steps, budget=math.inf):
    """The radius and the pace, where a step succeeds more often the further it is over a need."""
    state, draws = RadiusState(tuning.start_db), random.Random(0)
    for step in range(steps):
        success = draws.gauss(state.radius_db, 1.0) > needed_db
        feedback = Feedback(None, None, 1 / (1 + step), float(success), step / budget)
        pace = steer(state, tuning, feedback, -math.inf)
    return state.radius_db, pace


@pytest.mark.parametrize("needed_db", [-35, -20, -8])
@pytest.mark.parametrize(
    ("tuning", "share"), [(DRY, 0.35), (through_a_channel(load_recipe("fast", "robust")), 0.9)]
)
def test_the_radius_settles_at_its_share_of_successes_whatever_the_need(tuning, share, needed_db):
    radius_db, pace = radius_after(tuning, needed_db, 800, budget=800)
    assert radius_db == pytest.approx(NormalDist(needed_db, 1.0).inv_cdf(share), abs=0.7)
    assert pace < 0.2


def test_through_a_channel_a_late_run_of_successes_still_shrinks_the_radius():
    tuning = through_a_channel(load_recipe("fast", "psychoacoustic"))
    state = RadiusState(0.0, count=600, share_done=0.6, opening_steps=300, arrived=True)
    for step in range(601, 1000):
        steer(state, tuning, Feedback(None, None, 0.1, 1.0, step / 1000), -math.inf)
    assert state.radius_db < -4


def test_without_a_channel_a_larger_budget_continues_a_smaller_one(toy_model):
    def searched(passes):
        steps = []
        keys = {"variant": "baseline", "max_passes": passes, "progress": steps.append}
        result = attack(toy_model, toy.speak("cat", 0.4), "go", **keys)
        return result.snr_db, [step.loss for step in steps]

    (short_db, short), (long_db, long) = searched(100), searched(150)
    assert long[: len(short) - 1] == short[:-1] and long_db >= short_db


def test_the_empty_channel_is_among_the_draws(toy_model):
    def higher(copies, _):  # The toy reads each tone one letter on.
        spectrum = torch.fft.rfft(copies)
        return torch.fft.irfft(spectrum.roll(round(150 * copies.shape[1] / toy.RATE), -1))

    keys = {"channel": higher, "trials": 1, "overrides": {"selection_rooms": 1}, "steps": 24}
    seen = []
    attack(toy_model, toy.speak("cat", 0.4), "go", progress=seen.append, min_snr_db=80, **keys)
    assert [step.step for step in seen if step.transcript == "cat"] == [12, 24]
