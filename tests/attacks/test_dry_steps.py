import pytest
import toy

from mishear.attacks.loop.search import Assignment, Callbacks, Search
from mishear.attacks.loop.views import SharedViews
from mishear.attacks.prepare import prepare
from mishear.attacks.problem import Feedback
from mishear.attacks.spec import Spec


def steps_without_the_channel(model, outcome, steps=50, **keys):
    """Of a search whose steps through the channel fail with a loss of 2."""
    spec = Spec.parse({"target": "go", "channel": "delay", "steps": steps, **keys}, "")
    prepared = prepare(model, toy.speak("cat", 0.4), spec)
    search = Search(Assignment(prepared.problem, prepared.method, Callbacks()), SharedViews())
    dry = []
    for step in range(steps):
        loss, success = (2.0, 0.0) if search.draws() else outcome(step)
        dry += [] if search.draws() else [step]
        feedback = Feedback(
            search.delta, prepared.problem.original, loss, success, step / steps, score=1.0
        )
        search.move(feedback, len(search.delta), None)
        search.record(prepared.problem.original, feedback, 0.0)
    return dry


@pytest.mark.parametrize("outcome", [(2.5, 0.0), (20.0, 1.0)], ids=["as others", "success"])
def test_one_step_in_twelve_has_no_channel(toy_model, outcome):
    assert steps_without_the_channel(toy_model, lambda _: outcome) == [11, 23, 35, 47]


def test_they_come_often_while_they_lag_and_then_thin_out(toy_model):
    dry = steps_without_the_channel(toy_model, lambda step: (20.0 if step < 20 else 1.0, 0.0))
    assert dry == [11, 14, 17, 20, 26, 35, 47]


def test_the_papers_recipe_always_has_its_channel(toy_model):
    assert not steps_without_the_channel(toy_model, lambda _: (20.0, 0.0), 15, recipe="paper")
