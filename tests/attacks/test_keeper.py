from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from mishear.attacks.keeper import Keeper
from mishear.attacks.ledger import Ledger
from mishear.attacks.prepare import prepare
from mishear.attacks.spec import Spec


def test_few_passes_go_to_examples_that_are_expected_to_fail_in_most_rooms(toy_model, toy_clip):
    problem = prepare(toy_model, toy_clip, Spec(target="go", variant="robust")).problem

    def passes_spent_confirming(expected_share):
        ledger = Ledger(None)
        keeper = Keeper(problem, ledger, lambda _: 0.0)
        for _ in range(100):
            ledger.charge(1)
            keeper.offer(problem.original, expected_share, 1.0)
        return ledger.passes - 100

    assert 0 < passes_spent_confirming(0.2) < passes_spent_confirming(0.9) / 4


@pytest.mark.parametrize(
    ("loud", "quiet", "kept"),
    [
        ((16, True), (15, True), "quiet"),  # Both hold in the recipe's share of the draws.
        ((16, True), (14, True), "loud"),
        ((10, True), (16, False), "loud"),
        ((8, True), (16, False), "quiet"),
    ],
)
def test_the_quietest_example_that_holds_is_kept(toy_model, toy_clip, loud, quiet, kept):
    """Each is given as the draws of 16 in which it holds, and whether it holds with no channel."""
    problem = prepare(toy_model, toy_clip, Spec(target="go", channel="delay")).problem
    readings = []
    model = SimpleNamespace(transcribe_passes=0, transcribe=lambda _: readings.pop(0))
    keeper = Keeper(replace(problem, model=model), Ledger(None), lambda example: float(example[0]))
    examples = {"loud": torch.full((800,), 0.2), "quiet": torch.full((800,), 0.1)}
    for example, (draws, dry) in zip(examples.values(), (loud, quiet), strict=True):
        readings[:] = ["go"] * draws + ["no"] * (16 - draws) + ["go" if dry else "no"]
        keeper.verify(example, 0.0)
    assert keeper.state.best is examples[kept]
