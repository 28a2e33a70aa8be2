import numpy as np
import pytest
import torch

from mishear.defences.catalogue import make_defence
from mishear.defences.voting import vote
from mishear.defences.wrap import SEARCH_DRAWS, defence_names, defend
from mishear.errors import InputError
from mishear.models.base import Recogniser, SearchOptions
from mishear.seeds import stream


@pytest.fixture
def clip(toy_clip):
    return torch.from_numpy(toy_clip.samples)


def gradient(model, clip):
    leaf = clip.clone().requires_grad_()
    reading = model.search_views(SearchOptions("float32"))[0](
        [leaf], [model.encode_target("go", len(clip))]
    )
    return torch.autograd.grad(reading.losses.sum(), leaf)[0]


def test_no_defence_is_the_model_itself(toy_model):
    assert defend(toy_model, [], 0) is toy_model


def test_a_defended_model_is_a_recogniser_that_hears_through_the_defence(toy_model, clip):
    defended = defend(toy_model, ["lowpass:2000"], 0)
    assert isinstance(defended, Recogniser)
    assert defended.transcribe(clip) == "he ca"  # The toy's "t" is a tone of 3,450 Hz.


def test_defences_apply_in_the_order_given(toy_model, clip):
    def faint(copies, _):
        return copies / 100

    assert defend(toy_model, ["quantise:6", faint], 0).transcribe(clip) == "the cat"
    assert defend(toy_model, [faint, "quantise:6"], 0).transcribe(clip) == ""


def test_a_random_reading_follows_from_the_seed_and_the_audio(toy_model, clip):
    def reading(seed):
        return defend(toy_model, ["smoothing:10:1"], seed).transcribe(clip)

    state = torch.get_rng_state()
    assert reading(0) == reading(0) != reading(1)
    assert torch.equal(state, torch.get_rng_state())


def test_a_random_defence_is_averaged_and_charged(toy_model, clip):
    defended = defend(toy_model, ["smoothing:25:7"], 0)
    assert defended.transcribe_passes == pytest.approx(7 / 3)
    view = defended.search_views(SearchOptions("float32"))[0]
    assert view.passes(len(clip)) == SEARCH_DRAWS
    targets = [defended.encode_target(text, len(clip)) for text in ("the cat", "go")]
    together = view([clip, clip[:9000]], targets).losses
    assert together[1] == pytest.approx(float(view([clip[:9000]], targets[1:]).losses), rel=1e-4)
    assert together[0] < together[1]


def test_the_vote_mends_what_single_draws_get_wrong(toy_model, clip):
    def right(votes):
        models = (defend(toy_model, [f"smoothing:10:{votes}"], seed) for seed in range(20))
        return sum(model.transcribe(clip) == "the cat" for model in models)

    assert right(15) > right(1)


@pytest.mark.parametrize(
    ("transcripts", "winner"),
    [
        (["x b c", "a y c", "a b z"], "a b c"),
        (["a b c z", "a c", "x b c"], "a b c"),
        (["a b", "a y b q", "z a y b"], "a y b"),
        (["", "a", ""], ""),
        (["", "a", "b"], ""),
    ],
)
def test_words_are_voted_on_one_by_one(transcripts, winner):
    assert vote(transcripts) == winner


def rounds_in_torch(copies, _):
    return (copies * 128).round() / 128


def rounds_in_numpy(copies, _):
    return np.round(copies.numpy() * 128) / 128


@pytest.mark.parametrize("function", [rounds_in_torch, rounds_in_numpy])
def test_a_function_with_no_gradient_is_passed_straight_through(toy_model, clip, function):
    built_in = gradient(defend(toy_model, ["quantise:8"], 0), clip)
    assert built_in.any()
    assert torch.equal(gradient(defend(toy_model, [function], 0), clip), built_in)


def test_a_function_keeps_its_own_gradient_and_is_known_to_be_random():
    def gain(copies, generator):
        return copies.mul_(2 + torch.rand(1, generator=generator))

    defence, leaf = make_defence(gain, 16_000), torch.ones(1, 8, requires_grad=True)
    heard = defence.step(leaf, stream(0))
    assert torch.equal(torch.autograd.grad(heard.sum(), leaf)[0], heard)
    assert defence.random and not make_defence(rounds_in_torch, 16_000).random


def test_a_function_is_found_by_name_in_the_current_folder(toy_model, clip, tmp_path, monkeypatch):
    (tmp_path / "my_mute.py").write_text("def mute(copies, generator):\n    return 0 * copies\n")
    monkeypatch.chdir(tmp_path)
    assert defend(toy_model, ["my_mute:mute"], 0).transcribe(clip) == ""


def test_names_are_stored_in_one_spelling():
    given = ["Quantize", " MP3:64.0", "smoothing:20", "pkg.mod:fn"]
    assert defence_names(given) == ["quantise:8", "mp3:64", "smoothing:20:5", "pkg.mod:fn"]


@pytest.mark.parametrize(
    ("defence", "message"),
    [
        ("jpeg", "choose quantise, downsample"),
        ("jpeg:80", "unknown defence"),
        ("mp3:32k", "mp3:KBIT_S"),
        ("mp3:1:2", "mp3:KBIT_S"),
        ("mp3:33", "bit rates 8, 16"),
        ("quantise:1.5", "whole number"),
        ("lowpass:9000", "under 8000"),
        ("denoise:nan", "depth"),
        ("smoothing:25:0", "votes"),
        ("no_such_module:step", "no module"),
        (lambda copies: copies, r"function\(copies, generator\)"),
        (lambda copies, _: copies[0], r"\[copies, samples\]"),
    ],
)
def test_a_bad_defence_is_refused_with_its_cause(toy_model, defence, message):
    with pytest.raises(InputError, match=message):
        defend(toy_model, [defence], 0)


def test_the_gradient_of_a_gain_does_not_pass_for_that_of_rounding(toy_model, clip):
    def rounds_by_level(copies, _):
        level = copies.std(-1, keepdim=True)
        return (copies / level * 512).round() / 512 * level

    through, plain = (
        gradient(defend(toy_model, each, 0), clip) for each in ([rounds_by_level], [])
    )
    assert torch.cosine_similarity(through, plain, 0) > 0.9


def test_a_gradient_that_is_right_is_kept(toy_model, clip):
    backwards = gradient(defend(toy_model, [lambda copies, _: copies.flip(-1)], 0), clip)
    assert torch.equal(backwards, gradient(toy_model, clip.flip(0)).flip(0))
