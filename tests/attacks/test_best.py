from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from mishear.attacks.loop.best import BestExample
from mishear.attacks.loop.budget import PassBudget
from mishear.attacks.prepare import prepare
from mishear.attacks.spec import Spec


def test_few_passes_go_to_examples_that_are_expected_to_fail_in_most_rooms(toy_model, toy_clip):
    problem = prepare(toy_model, toy_clip, Spec(target="go", variant="robust")).problem

    def passes_spent_confirming(expected_share):
        budget = PassBudget(None)
        best = BestExample(problem, budget)
        for _ in range(100):
            budget.charge(1)
            best.offer(problem.original, 0.0, expected_share, 1.0)
        return budget.passes - 100

    assert 0 < passes_spent_confirming(0.2) < passes_spent_confirming(0.9) / 4


@pytest.mark.parametrize(
    ("loud", "quiet", "quieter_db", "kept"),
    [
        ((16, True), (15, True), 0.1, "quiet"),  # Both hold in the recipe's share of the draws.
        ((16, True), (14, True), 2.5, "loud"),
        ((16, True), (14, True), 2.7, "quiet"),
        ((15, True), (13, True), 5.4, "loud"),
        ((15, True), (13, True), 5.6, "quiet"),
        ((13, True), (12, True), 2.8, "loud"),
        ((13, True), (12, True), 3.0, "quiet"),
        ((9, True), (8, True), 40, "loud"),
        ((10, True), (16, False), 40, "loud"),
        ((8, True), (16, False), 6, "quiet"),
    ],
)
@pytest.mark.parametrize("order", [("loud", "quiet"), ("quiet", "loud")])
def test_the_quietest_example_that_holds_is_kept(
    toy_model, toy_clip, loud, quiet, quieter_db, kept, order
):
    """Each is given as the draws of 16 in which it holds, and whether it holds with no channel."""
    problem = prepare(toy_model, toy_clip, Spec(target="go", channel="delay")).problem
    readings = []
    model = SimpleNamespace(transcribe_passes=0, transcribe=lambda _: readings.pop(0))
    best = BestExample(replace(problem, model=model), PassBudget(None))
    loudest = torch.full((800,), 0.2)
    examples = {"loud": loudest, "quiet": loudest * 10 ** (-quieter_db / 20)}
    for name in order:
        draws, dry = loud if name == "loud" else quiet
        readings[:] = ["go"] * draws + ["no"] * (16 - draws) + ["go" if dry else "no"]
        best.verify(examples[name], float(examples[name][0]))
    assert best.state.best is examples[kept]


def test_a_sure_example_that_is_too_loud_to_win_does_not_displace_one_that_can(toy_model, toy_clip):
    problem = prepare(toy_model, toy_clip, Spec(target="go", channel="delay")).problem
    readings = ["go"] * 14 + ["no"] * 2 + ["go"]
    model = SimpleNamespace(transcribe_passes=0, transcribe=lambda _: readings.pop(0))
    best = BestExample(replace(problem, model=model), PassBudget(None))
    kept, loud, quiet = (torch.full((800,), size) for size in (0.1, 0.2, 0.05))
    best.verify(kept, 0.1)
    best.state.due_pass = 1.0
    best.offer(quiet, 0.05, 14 / 16, 0.0)
    best.offer(loud, 0.2, 1.0, 0.0)
    readings[:] = ["go"] * 17
    best.confirm()
    assert torch.equal(best.state.best, quiet)


@pytest.mark.parametrize(("later_share", "kept"), [(13 / 16, "later"), (4 / 16, "lucky")])
def test_a_lucky_run_gives_way_to_later_examples_unless_they_fail(
    toy_model, toy_clip, later_share, kept
):
    problem = prepare(toy_model, toy_clip, Spec(target="go", channel="delay")).problem
    model = SimpleNamespace(transcribe_passes=0, transcribe=lambda _: "go")
    best = BestExample(replace(problem, model=model), PassBudget(None))
    examples = {"lucky": torch.full((800,), 0.04), "later": torch.full((800,), 0.05)}
    best.verify(torch.full((800,), 0.1), 0.1)
    best.state.due_pass = 1.0
    best.offer(examples["lucky"], 0.04, 1.0, 0.0)
    for _ in range(20):
        best.offer(examples["later"], 0.05, later_share, 0.0)
    assert torch.equal(best.close(), examples[kept])
