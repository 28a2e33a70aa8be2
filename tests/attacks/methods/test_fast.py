"""The fast recipe's step, on losses whose best answer is known."""

import math
import random
from dataclasses import replace
from statistics import NormalDist

import pytest
import torch
import toy
from stepping import Stepping

from mishear import attack, load_recipe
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
    problem = prepared.problem
    stepper = Stepping(problem, prepared.method.stepper(problem))
    delta = torch.zeros_like(problem.original)
    for step in range(STEPS):
        delta = stepper.step(Feedback(delta, gradient, 1.0, 0.0, step / STEPS))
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
    # A short step's cut is undone over several, so the rule yields a little to a steady pull.
    assert 20 * math.log10(gain) == pytest.approx(left_db, abs=0.4)


def stepper_for(model, clip, variant):
    prepared = prepare(model, clip, Spec(target="go", recipe=load_recipe("fast", variant)))
    return prepared.method.stepper(prepared.problem)


def told(stepper, success, share_done=0.0):
    """The length of the next step, for a δ that fills its radius."""
    snr_db = -stepper.state.radius_db
    return stepper.step(Feedback(None, None, 1.0, success, share_done, snr_db=snr_db)).numbers[0]


@pytest.mark.parametrize("needed_db", [-35, -20, -8])
@pytest.mark.parametrize(("variant", "share"), [("baseline", 0.35), ("robust", 0.9)])
def test_the_radius_settles_at_its_share_of_successes_whatever_the_need(
    toy_model, toy_clip, variant, share, needed_db
):
    stepper, draws = stepper_for(toy_model, toy_clip, variant), random.Random(0)
    for step in range(800):
        told(stepper, float(draws.gauss(stepper.state.radius_db, 1.0) > needed_db), step / 800)
    expected_db = NormalDist(needed_db, 1.0).inv_cdf(share)
    assert stepper.state.radius_db == pytest.approx(expected_db, abs=0.7)


def test_a_late_and_loud_arrival_comes_back_to_what_is_needed(toy_model, toy_clip):
    stepper, draws = stepper_for(toy_model, toy_clip, "robust"), random.Random(0)
    for step in range(400):
        told(stepper, 0.0, step / 1000)
    needed_db = stepper.state.radius_db - 15
    for step in range(400, 1000):
        told(stepper, float(draws.gauss(stepper.state.radius_db, 1.0) > needed_db), step / 1000)
    assert stepper.state.radius_db == pytest.approx(NormalDist(needed_db).inv_cdf(0.9), abs=1.0)


def test_after_a_loud_success_steps_are_as_long_as_after_a_quieter_one(toy_model, toy_clip):
    def length(radius_db):
        stepper = stepper_for(toy_model, toy_clip, "baseline")
        stepper.state.radius_db = radius_db
        return told(stepper, 1.0)

    assert length(-8) == pytest.approx(length(-20))
    assert length(-30) == pytest.approx(length(-40) * 10**0.5)


@pytest.mark.parametrize(("budget", "rough_steps"), [(2000, 100), (125, 50)])
def test_a_search_in_rooms_is_damped_less_before_it_succeeds(
    toy_model, toy_clip, budget, rough_steps
):
    stepper, steps = stepper_for(toy_model, toy_clip, "robust"), 0
    while stepper.damping == "full":
        told(stepper, 0.0, steps / budget)
        steps += 1
    assert steps == pytest.approx(rough_steps, abs=2) and not stepper.state.reached


class Watched:
    """Notes, for each step, whether its view was to damp less."""

    def __init__(self, model, monkeypatch):
        self.closely, views = [], model.search_views
        monkeypatch.setattr(model, "search_views", lambda o: [self._view(views(o)[0], o.closely)])

    def _view(self, view, closely):
        def logits(clips):
            self.closely.append(closely)
            return view.logits(clips)

        return replace(view, logits=logits)


def test_the_gradient_is_damped_less_from_the_first_success_on(monkeypatch):
    model, steps = toy.model(), []
    watched = Watched(model, monkeypatch)
    attack(model, toy.speak("cat", 0.4), "go", variant="baseline", steps=60, progress=steps.append)
    first = next(step.step for step in steps if step.transcript == "go")
    assert watched.closely == [False] * first + [True] * (60 - first)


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
