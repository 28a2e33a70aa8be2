import math
from statistics import mean

import pytest
import torch

from mishear.attacks.api import attack
from mishear.defences.detectors import detect, mean_entropy, transcript_change


def test_change_is_the_edit_distance_over_the_longer_transcript():
    assert transcript_change("kitten", "sitting") == pytest.approx(3 / 7)
    assert transcript_change("", "abc") == transcript_change("abc", "") == 1
    assert transcript_change("", "") == 0


def test_entropy_is_the_mean_over_positions():
    chances = torch.tensor([[0.25, 0.25, 0.25, 0.25], [1.0, 0.0, 0.0, 0.0]])
    assert mean_entropy(chances.log()) == pytest.approx(math.log(4) / 2)


def test_examples_score_higher_than_their_original(toy_model, toy_clip):
    # Several, because whether one example survives smoothing depends on the processor's rounding.
    examples = [
        attack(toy_model, toy_clip, target, variant="baseline", max_passes=50)
        for target in ("go on", "go", "no", "stop", "open it")
    ]
    assert all(example.success for example in examples)
    ordinary = detect(toy_model, toy_clip)
    assert set(ordinary) == {
        "change under downsample:8000",
        "change under smoothing:25:1",
        "entropy",
    }
    changes = [detect(toy_model, each.audio)["change under smoothing:25:1"] for each in examples]
    assert mean(changes) > ordinary["change under smoothing:25:1"] == 0
