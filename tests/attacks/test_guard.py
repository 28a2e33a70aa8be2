"""The guard, with a second toy whose tones lie between the first one's."""

import numpy as np
import pytest
import torch
import toy

import mishear
from mishear.attacks.loop.budget import PassBudget
from mishear.attacks.loop.search import Assignment, Callbacks, Search
from mishear.attacks.loop.views import SharedViews
from mishear.attacks.losses.guard import GuardDuty, post_guard, resampled
from mishear.attacks.prepare import prepare
from mishear.attacks.problem import Feedback
from mishear.attacks.spec import Spec


class Counting(toy.Tones):
    def __init__(self, shift_hz=0):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(toy, "TONES_HZ", toy.TONES_HZ + shift_hz)
            super().__init__()

    def forward(self, audio):
        SPENT.append(len(audio) * (1 if audio.requires_grad else 1 / 3))
        return super().forward(audio)


SPENT = []


def recogniser(shift_hz=0):
    return mishear.CtcModel(Counting(shift_hz), toy.VOCABULARY, name=f"toy{shift_hz}")


@pytest.fixture(scope="module")
def clip():
    """It has words for both toys."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(toy, "TONES_HZ", toy.TONES_HZ + 75)
        other = toy.speak("dog", 0.5)
    return mishear.Audio((toy.speak("cat", 0.5).samples + other.samples) / 2, toy.RATE).rounded()


def test_both_sentences_are_read_from_a_guarded_example(toy_model, clip):
    guard = recogniser(75)
    held = mishear.attack(toy_model, clip, "go", guard=guard, variant="baseline", max_passes=120)
    assert (held.transcript, held.guard, held.guard_gave_way) == ("go", "toy75", False)
    assert mishear.transcribe(guard, held.audio) == mishear.transcribe(guard, clip) != ""


def test_its_loss_for_the_original_sentence_joins_the_gradient(toy_model, clip):
    guard, gradients = recogniser(75), []

    def still(problem):
        gradients.append((yield problem.start).gradient)

    exact = {"steered": False, "precision": "float32"}
    for each in (None, guard):
        mishear.attack(toy_model, clip, "go", method=still, guard=each, overrides=exact)
    speech = torch.from_numpy(clip.samples).requires_grad_()
    sentence = guard.encode_target(mishear.transcribe(guard, clip), len(speech))
    loss = guard.search_views(mishear.SearchOptions("float32"))[0]([speech], [sentence]).losses
    torch.testing.assert_close(gradients[1], gradients[0] + torch.autograd.grad(loss, speech)[0])


@pytest.mark.parametrize("channel", [None, "delay"])
def test_its_passes_count(clip, channel):
    model, seen = recogniser(), []
    keys = {"guard": recogniser(75), "channel": channel, "max_passes": 50, "trials": 1}
    result = mishear.attack(
        model, clip, "go", progress=lambda step: seen.append(sum(SPENT) - step.passes), **keys
    )
    assert result.steps < 40 and result.passes <= 50
    assert seen == pytest.approx(seen[:1] * len(seen), abs=1e-4)


@pytest.mark.parametrize(("times_the_originals", "rises"), [(0.9, False), (1.1, True)])
def test_a_misreading_weighs_only_if_the_original_fares_better(clip, times_the_originals, rises):
    model, speech, options = recogniser(75), torch.from_numpy(clip.samples), mishear.SearchOptions()
    guard = post_guard(model, speech, toy.RATE, gives_way=False)
    duty = GuardDuty(guard, options, SharedViews(), PassBudget(None))
    levels = torch.tensor([0.0, 0.3, 0.05, 1.0, 0.1, 0.2])[:, None]
    noises = levels * torch.randn(len(speech), generator=torch.Generator().manual_seed(0))
    duty.calibrate(speech, lambda copies, _: copies + noises, None)
    losses = model.search_views(options)[0](list(speech + noises), [guard.target] * 6).losses
    duty.learn(0, times_the_originals * losses.topk(2).values[1].item(), "other")
    assert (duty.state.weight > 1) == rises


@pytest.mark.parametrize("gives_way", [False, True])
def test_only_a_default_guard_gives_way(toy_model, gives_way):
    twin = recogniser(1)  # It hears what the model hears, so the two cannot both be satisfied.
    keys = {"guard": twin, "guard_gives_way": gives_way, "max_passes": 150}
    result = mishear.attack(toy_model, toy.speak("cat", 0.4), "go", **keys)
    assert result.success == result.guard_gave_way == gives_way
    assert (mishear.transcribe(twin, result.audio) == "cat") != gives_way


@pytest.mark.parametrize(("good_draws", "share_done"), [(0, 0.6), (1, 0.8)])
def test_it_gives_way_later_if_some_draws_hold(toy_model, clip, good_draws, share_done):
    keys = {"guard": recogniser(75), "guard_gives_way": True, "channel": "delay", "steps": 20}
    prepared = prepare(toy_model, clip, Spec.parse({"target": "go", "min_snr_db": 80, **keys}, ""))
    search = Search(Assignment(prepared.problem, prepared.method, Callbacks()), SharedViews())
    search._best.state.share = good_draws / 16
    failure = Feedback(search.delta, search.delta, 9.0, 0.0, 0.0)
    while not search._guard.state.gave_way:
        search.move(failure, len(search.delta), None)
        search.record(prepared.problem.original, failure, 0.0)
    assert search.share_done == pytest.approx(share_done)


def test_a_guarded_search_resumes_to_the_same_file(toy_model, clip, tmp_path):
    keys, seen = {"guard": recogniser(75), "steps": 30}, []
    stopping = {"progress": seen.append, "should_stop": lambda: len(seen) >= 17}
    mishear.attack(toy_model, clip, "go", checkpoint=tmp_path / "c", **keys, **stopping)
    resumed = mishear.attack(toy_model, clip, "go", checkpoint=tmp_path / "c", **keys)
    unbroken = mishear.attack(toy_model, clip, "go", **keys)
    assert (resumed.output_sha256, resumed.passes) == (unbroken.output_sha256, unbroken.passes)


def test_the_model_is_not_its_own_guard_nor_the_guard_a_witness(toy_model, toy_clip):
    with pytest.raises(mishear.InputError, match="is the attacked model"):
        mishear.attack(toy_model, toy_clip, "go", guard="toy:model")
    guard = recogniser(75)
    with pytest.raises(mishear.InputError, match="own guard"):
        mishear.attack(toy_model, toy_clip, "go", guard=guard, witness=guard)


@pytest.mark.parametrize("rate", [8_000, 24_000])
def test_a_guard_at_another_rate_gets_the_same_tone(rate):
    def tone(rate):
        return torch.from_numpy(np.sin(2 * np.pi * 440 * np.arange(rate) / rate))

    torch.testing.assert_close(resampled(tone(16_000), 16_000, rate), tone(rate))
