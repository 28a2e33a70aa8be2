"""Users' own methods, penalties, goals and channels, and what a result keeps of them."""

import json
import sys
from pathlib import Path

import pytest
import torch
import toy

import mishear
from mishear import InputError

PARTS = """
import torch

def descend(problem):
    delta = torch.zeros_like(problem.original)
    while True:
        feedback = yield delta
        delta = feedback.delta - 0.001 * feedback.gradient.sign()

def late(delta, original):
    return 30 * delta[:8000].square().sum() + delta.square().sum()

def shifted(copies, generator):
    return copies.roll(160, 1)

class Mentions:
    name = "mentions"

    def __init__(self, target):
        self.text = target

    def loss(self, model_loss):
        return model_loss

    def reached(self, transcript):
        return self.text in transcript
"""
OWN = {
    "method": "mine:descend",
    "penalty": "mine:late",
    "channel": "mine:shifted",
    "goal": "mine:Mentions",
}
FLAGS = [word for role, name in OWN.items() for word in (f"--{role}", name)]


@pytest.fixture
def mine(tmp_path, monkeypatch, toy_clip):
    """Writes mine.py into the current folder, as a new process would find it."""

    def write(source=PARTS):
        Path("mine.py").write_text(source)
        sys.modules.pop("mine", None)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("clip.wav").write_bytes(toy_clip.wav_bytes())
    write()
    yield write
    sys.modules.pop("mine", None)


def attack(cli, *flags):
    return cli("attack", "clip.wav", "--model", "toy:model", "--json", *flags)


def test_the_example_attack_succeeds_within_the_budget(toy_model, toy_clip, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2] / "examples")
    result = mishear.attack(toy_model, toy_clip, "go", method="own_attack:shrinking", max_passes=60)
    assert result.success and 55 < result.passes <= 60
    assert result.method == result.parts["method"]["name"] == "own_attack:shrinking"


def test_a_method_is_sent_its_bounded_change_and_the_models_gradient(toy_model, toy_clip):
    sent = []

    def loud(problem):
        problem.original.zero_()  # It has a copy, so the verdict's original is safe.
        sent.append((yield torch.ones_like(problem.original)))

    keys = {"min_snr_db": 30, "overrides": {"steered": False, "precision": "float32"}}
    result = mishear.attack(toy_model, toy_clip, "go", method=loud, **keys)
    speech, (feedback,) = torch.from_numpy(toy_clip.samples), sent
    assert float(speech.norm() / feedback.delta.norm()) == pytest.approx(10**1.5, rel=1e-4)
    example = torch.from_numpy(result.audio.samples).requires_grad_()
    (view,) = toy_model.search_views(mishear.SearchOptions("float32"))
    loss = view([example], [toy_model.encode_target("go", len(example))]).losses.sum()
    torch.testing.assert_close(feedback.gradient, torch.autograd.grad(loss, example)[0])
    assert (result.steps, result.input_sha256) == (1, toy_clip.sha256())


def test_what_a_method_returns_is_put_to_the_exact_model(toy_model, toy_clip):
    other = torch.from_numpy(toy.speak("go").samples)

    def knows(problem):
        yield problem.start
        return other - problem.original

    assert mishear.attack(toy_model, toy_clip, "go", method=knows).success


@pytest.mark.parametrize(
    ("move", "cause"),
    [
        (lambda x: x[1:], r"the shape \[15999\], not a δ of \[16000\]"),
        (lambda x: None, "gave NoneType"),
        (lambda x: x * torch.nan, "NaN"),
        (lambda x: 1 / 0, r"ZeroDivisionError: division by zero \(test_own_parts.py, line \d+"),
    ],
)
def test_a_faulty_method_is_named_with_its_fault(toy_model, toy_clip, move, cause):
    def faulty(problem):
        yield problem.start
        yield move(problem.start)

    with pytest.raises(InputError, match=f"the method .*faulty.*{cause}"):
        mishear.attack(toy_model, toy_clip, "go", method=faulty)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"method": lambda problem: problem.start}, "must be a generator"),
        ({"method": "fast"}, "unknown method"),
        ({"method": 5}, "method: give a name or a function"),
        ({"penalty": lambda delta, _: delta}, "one number"),
        ({"penalty": "l1"}, "unknown penalty"),
        ({"goal": "os:getcwd"}, "lacks name, text, loss, reached"),
        ({"method": "given"}, "--init"),
        ({"stepz": 3}, "stepz: unknown key"),
    ],
)
def test_what_is_no_part_is_refused(toy_model, toy_clip, keys, cause):
    with pytest.raises(InputError, match=cause):
        mishear.attack(toy_model, toy_clip, "go", **keys)


@pytest.mark.parametrize("method", ["pgd", "genetic", "kenansville", "qin", "mine:descend"])
def test_each_method_gives_in_a_batch_what_it_gives_alone(toy_model, mine, method):
    clips, keys = [toy.speak(seconds=s) for s in (0.7, 0.5)], {"method": method, "steps": 8}
    together = mishear.attack_many(toy_model, clips, "go", **keys)
    alone = [mishear.attack(toy_model, clip, "go", **keys) for clip in clips]
    assert [r.output_sha256 for r in together] == [r.output_sha256 for r in alone]


def test_a_given_example_is_judged_as_it_is_whatever_the_bounds(toy_model, toy_clip):
    other = toy.speak("go")
    result = mishear.attack(toy_model, toy_clip, "go", method="given", init=other, min_snr_db=60)
    assert (result.success, result.passes, result.output_sha256) == (True, 0, other.sha256())


def test_a_replay_uses_the_stored_parts_only_with_trust_and_only_unchanged(cli, mine):
    first = json.loads(attack(cli, *FLAGS, "--target", "go", "--steps", 9, "-o", "a.wav").out)
    assert {role: part["name"] for role, part in first["parts"].items()} == OWN
    mine()
    replay = ("--recipe", "a.json", "-o", "b.wav", "--force")
    assert "--trust-code" in attack(cli, *replay).err and "mine" not in sys.modules
    for consent in (["--trust-code"], FLAGS):
        again = json.loads(attack(cli, *replay, *consent).out)
        assert again | {"seconds": 0} == first | {"seconds": 0}
    mine(PARTS.replace("30 *", "3 *"))
    assert "mine:descend is not what it was" in attack(cli, *replay, "--trust-code").err


@pytest.mark.parametrize(
    ("keys", "needs"),
    [
        ({"penalty": lambda delta, _: delta.square().sum()}, "--penalty"),
        ({"channel": lambda copies, _: copies / 2}, "--channel"),
        ({"init": toy.speak("go")}, "--init"),
    ],
)
def test_a_replay_says_what_it_lacks(cli, mine, toy_model, toy_clip, keys, needs):
    made = mishear.attack(toy_model, toy_clip, "go", steps=3, trials=1, **keys)
    made.save("a.wav")
    refused = attack(cli, "--recipe", "a.json", "-o", "b.wav", "--trust-code")
    assert refused.status == 2 and needs in refused.err
    with pytest.raises(InputError, match=needs):
        mishear.attack(toy_model, toy_clip, "go", recipe="a.json")
    again = mishear.attack(toy_model, toy_clip, "go", recipe="a.json", trials=1, **keys)
    assert (again.output_sha256, again.identity) == (made.output_sha256, made.identity)
