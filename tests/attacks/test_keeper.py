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
