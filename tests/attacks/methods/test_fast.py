"""The fast recipe's step, on losses whose best answer is known."""

import math
import random
from dataclasses import replace
from statistics import NormalDist

import pytest
import torch
import toy

from mishear import attack, load_recipe
from mishear.attacks.methods.fast import SpectralStepper
from mishear.attacks.methods.radius import RadiusState, steer
from mishear.attacks.methods.tuning import DRY, through_a_channel
from mishear.attacks.prepare import prepare
from mishear.attacks.problem import Closely, Feedback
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
        move = stepper.step(Feedback(delta, gradient, 1.0, 0.0, step / STEPS))
        delta = problem.bounds.project(move.delta if isinstance(move, Closely) else move)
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


def test_sparing_the_speech_moves_nothing_once_the_steps_have_ended(toy_model, toy_clip):
    recipe = load_recipe("fast", "robust").changed({"spare_speech": "always"})
    prepared = prepare(toy_model, toy_clip, Spec(target="go", recipe=recipe))
    stepper = SpectralStepper(prepared.problem, replace(DRY, last_step_size=0.0))
    delta = 0.01 * (prepared.problem.original * noise(toy_clip)) - 0.01 * prepared.problem.original
    moved = stepper.step(Feedback(delta, noise(toy_clip), 1.0, 0.0, 1.0 - 1e-4))
    assert (moved - delta).norm() < 0.01 * delta.norm()


def radius_after(tuning, needed_db, steps, budget=math.inf):
    """Radius and step size, where a step succeeds more often the more it is over a need."""
    state, draws = RadiusState(tuning.start_db), random.Random(0)
    for step in range(steps):
        success = draws.gauss(state.radius_db, 1.0) > needed_db
        feedback = Feedback(None, None, 1 / (1 + step), float(success), step / budget)
        step_size = steer(state, tuning, feedback, -math.inf)
    return state.radius_db, step_size


@pytest.mark.parametrize("needed_db", [-35, -20, -8])
@pytest.mark.parametrize(
    ("tuning", "share"), [(DRY, 0.35), (through_a_channel(load_recipe("fast", "robust")), 0.9)]
)
def test_the_radius_settles_at_its_share_of_successes_whatever_the_need(tuning, share, needed_db):
    radius_db, step_size = radius_after(tuning, needed_db, 800, budget=800)
    assert radius_db == pytest.approx(NormalDist(needed_db, 1.0).inv_cdf(share), abs=0.7)
    assert step_size < 0.2


def test_through_a_channel_a_late_run_of_successes_still_shrinks_the_radius():
    tuning = through_a_channel(load_recipe("fast", "psychoacoustic"))
    state = RadiusState(0.0, count=600, share_done=0.6, opening_steps=300, succeeded=True)
    for step in range(601, 1000):
        steer(state, tuning, Feedback(None, None, 0.1, 1.0, step / 1000), -math.inf)
    assert state.radius_db < -15


def test_hastening_long_runs_leaves_the_radius_at_rest_at_its_share_of_successes():
    tuning = replace(through_a_channel(load_recipe("fast", "robust")), success_shares=(0.93, 0.93))
    tuning = replace(tuning, last_step_size=1.0, cooling_failures=math.inf, regress_db=math.inf)
    state, draws, successes = RadiusState(0.0, succeeded=True), random.Random(0), 0
    for _ in range(5000):
        success = draws.gauss(state.radius_db, 5.0) > -7.4
        steer(state, tuning, Feedback(None, None, 1.0, float(success), 0.0), -math.inf)
        successes += success
    assert successes / 5000 == pytest.approx(0.93, abs=0.01)


def test_after_a_loud_success_steps_are_as_long_as_after_a_quieter_one():
    def length_db(radius_db):
        state = RadiusState(radius_db, count=40)
        step_size = steer(state, DRY, Feedback(None, None, 1.0, 1.0, 0.0), -math.inf)
        return state.radius_db + 20 * math.log10(step_size)

    assert length_db(-8) == pytest.approx(length_db(-20))
    assert length_db(-30) == pytest.approx(length_db(-40) + 10)


@pytest.mark.parametrize(("budget", "rough_steps"), [(2000, 100), (125, 50)])
def test_a_search_in_rooms_begins_its_finish_before_it_succeeds(budget, rough_steps):
    tuning = replace(through_a_channel(load_recipe("fast", "robust")), last_step_size=1.0)
    state, step_sizes = RadiusState(tuning.start_db), []
    while not state.closely:
        failure = Feedback(None, None, 30.0, 0.0, len(step_sizes) / budget)
        step_sizes.append(steer(state, tuning, failure, -math.inf))
    assert len(step_sizes) == pytest.approx(rough_steps, abs=2) and not state.succeeded
    assert min(step_sizes[:-2]) > 0.8 and step_sizes[-1] < 0.5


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


@pytest.mark.parametrize(("variant", "stuck"), [("baseline", True), ("robust", False)])
def test_a_search_whose_loss_keeps_rising_is_damped_less_except_in_rooms(
    toy_model, toy_clip, variant, stuck
):
    prepared = prepare(toy_model, toy_clip, Spec(target="go", recipe=load_recipe("fast", variant)))
    stepper, delta = prepared.method.stepper(prepared.problem), prepared.problem.start
    moves = [stepper.step(Feedback(delta, noise(toy_clip), loss, 0.0, 0.0)) for loss in range(8)]
    # After six rises, 0.8 ** 6 is under the least trust.
    assert [isinstance(move, Closely) for move in moves] == [False] * 6 + [stuck] * 2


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
