import dataclasses

import pytest
import torch
from stepping import Stepping

import mishear
from mishear.attacks.api import run_alone
from mishear.attacks.loop.search import Callbacks
from mishear.attacks.methods.paper import AdamStepper, next_alpha
from mishear.attacks.prepare import prepare
from mishear.attacks.problem import Feedback
from mishear.attacks.recipes import AlphaSettings
from mishear.attacks.spec import Spec


def alpha_after(outcomes):
    alpha, streak = 0.3, 0
    for success in outcomes:
        alpha, streak = next_alpha(alpha, streak, success, AlphaSettings())
    return alpha


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ([True] * 14, 0.3),
        ([True] * 15, 0.33),
        ([True] * 29, 0.33),
        ([True] * 30, 0.363),
        ([True] * 14 + [False] + [True] * 14, 0.3),
        ([True] * 30 + [False] * 99, 0.363),
        ([True] * 30 + [False] * 100, 0.33),
        ([True] * 15 + [False] * 500, 0.3),
    ],
)
def test_alpha_schedule(outcomes, expected):
    assert alpha_after(outcomes) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("variant", "penalty", "air", "rate"),
    [
        ("baseline", "l2", False, 0.002),
        ("robust", "l2", True, 0.002),
        ("psychoacoustic", "mask_excess", False, 0.001),
        ("combined", "mask_excess", True, 0.001),
    ],
)
def test_the_papers_settings(variant, penalty, air, rate):
    recipe = mishear.load_recipe("paper", variant)
    assert (recipe.penalty, recipe.through_air, recipe.learning_rate) == (penalty, air, rate)
    assert (recipe.steps, recipe.copies, recipe.min_peak_snr_db) == (5000, 8, 0)


def test_the_step_is_torchs_adam_on_the_papers_loss(toy_model, toy_clip):
    problem = prepare(
        toy_model, toy_clip, Spec(target="go", variant="baseline", recipe="paper")
    ).problem
    stepper, ours = Stepping(problem, AdamStepper(problem)), torch.zeros(16000)
    theirs = torch.zeros(16000, requires_grad=True)
    adam = torch.optim.Adam([theirs], lr=0.002)
    for gradient in torch.randn(5, 16000, generator=torch.Generator().manual_seed(0)) / 100:
        ours = stepper.step(Feedback(ours, gradient, 1.0, 0.0, 0.0))
        adam.zero_grad()
        (gradient @ theirs + 0.3 * 5**0.5 * theirs.norm()).backward()  # β of a 1 s clip
        adam.step()
    # The mean, because Adam magnifies rounding in the odd sample whose gradient cancels.
    assert (ours - theirs).abs().mean() < 1e-7


def test_each_copy_meets_a_new_room_at_every_step(toy_model, toy_clip):
    attack = prepare(
        toy_model, toy_clip, Spec(target="go", variant="robust", recipe="paper", steps=2)
    )
    problem, sent = attack.problem, []

    def spy(copies, _):
        sent.extend(copies.detach()[:, 1000:1010].tolist())
        return copies

    channel = dataclasses.replace(problem.channel, steps=(*problem.channel.steps, spy))
    spied = dataclasses.replace(problem, channel=channel)
    run_alone(dataclasses.replace(attack, problem=spied), Callbacks())
    assert len(set(map(tuple, sent))) == len(sent) == 16
