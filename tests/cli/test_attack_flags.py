"""Spans, companions, trust and resuming: what `mishear attack` adds to the library's attack."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import toy

import mishear
from mishear.attacks.companions import Companions

TOY = ("--model", "toy:model")
ATTACK = ("attack", "clip.wav", "--target", "go on", "-o", "a.wav")
DELAYED = (*ATTACK, "--channel", "delay", "--trials", 1, "--steps", 3)


def stored(name="a.json"):
    return json.loads(Path(name).read_text())


@pytest.fixture
def stopped(cli, monkeypatch):
    """Runs a command, and presses Ctrl-C at its first step."""

    def run(*arguments):
        with monkeypatch.context() as patch:
            interrupt = lambda: lambda _: signal.raise_signal(signal.SIGINT)  # noqa: E731
            patch.setattr("mishear.cli.watch._log", interrupt)
            assert cli(*arguments).status == 130

    return run


@pytest.fixture
def defaults(monkeypatch, toy_model):
    """The default model is the toy, and has companions."""
    monkeypatch.setattr("mishear.models.loading.load.load_model", lambda *_, **__: toy_model)
    usual = {"guard": "others:twin", "witness": "others:cousin"}
    monkeypatch.setattr("mishear.cli.companions.default_companions", lambda _: Companions(**usual))
    return usual


@pytest.mark.parametrize("rate", [16000, 22050])
def test_a_span_alone_is_changed_and_judged(cli, toy_model, rate):
    hum = np.tile(toy.speak("").samples, 61)
    long = mishear.Audio(np.concatenate([hum, toy.speak().samples, hum]), 16000).resampled(rate)
    Path("clip.wav").write_bytes(long.wav_bytes())
    assert "--span START END" in cli(*ATTACK, *TOY).err
    assert cli(*ATTACK, *TOY, "--span", 61, 62, "--steps", 60).status == 0

    result, (saved, _) = mishear.load_result("a.wav"), soundfile.read("a.wav", dtype="float32")
    span = slice(61 * 16000, 62 * 16000)
    assert (result.span_s, result.original_transcript) == ([61, 62], "the cat")
    assert toy_model.transcribe(torch.from_numpy(saved[span])) == result.transcript == "go on"
    change = saved - mishear.load_audio("clip.wav", max_s=200).resampled(16000).rounded().samples
    assert np.abs(np.delete(change, span)).max() <= (rate != 16000) * 2**-15

    check = ("check", "a.wav", "--target", "go on", "--original", "clip.wav", "--span", 61, 62)
    assert json.loads(cli(*check, *TOY, "--json").out).items() <= stored().items()
    cli("attack", "clip.wav", "--recipe", "a.json", "-o", "b.wav", *TOY)
    assert Path("b.wav").read_bytes() == Path("a.wav").read_bytes()


@pytest.mark.parametrize(
    ("flags", "guard", "witness"),
    [
        ((), "others:twin", "others:cousin"),
        (("--guard", "none"), None, "others:cousin"),
        (("--witness", "none"), "others:twin", None),
        (("--method", "pgd", "--min-snr", 20), None, "others:cousin"),
        (("--recipe", "paper"), None, None),
        (TOY, None, None),
    ],
)
def test_a_search_through_a_channel_has_companions(cli, defaults, flags, guard, witness):
    assert cli(*DELAYED, *flags).status in (0, 1)
    assert (stored()["guard"], stored()["witness"]) == (guard, witness)


def test_other_searches_have_none(cli, defaults, stopped):
    cli(*ATTACK, "--steps", 2)
    assert (stored()["guard"], stored()["witness"]) == (None, None)
    stopped(*DELAYED, "--guard", "none", "--force")
    assert "Resuming" in cli(*DELAYED).err
    cli("attack", "clip.wav", "--recipe", "a.json", "-o", "b.wav")
    assert [stored(n)[r] for n in ("a.json", "b.json") for r in defaults] == [None] * 4


def test_a_default_that_cannot_be_loaded_warns_and_a_named_one_refuses(cli, defaults):
    defaults["guard"] = "others:absent"
    assert "without a guard" in cli(*DELAYED).err
    assert (stored()["guard"], stored()["witness"]) == (None, "others:cousin")
    assert cli(*DELAYED, "--force", "--guard", "others:absent").status == 2


@pytest.mark.parametrize("role", ["defences", "witness", "guard", "method", "goal"])
def test_a_replay_imports_nothing_unasked(cli, role):
    Path(f"foreign_{role}.py").write_text("open('ran', 'w').close()")
    name = f"foreign_{role}:part"
    cli(*ATTACK, *TOY, "--steps", 1)
    Path("a.json").write_text(json.dumps(stored() | {role: [name] if role[0] == "d" else name}))
    replay = ("attack", "clip.wav", "--recipe", "a.json", "-o", "b.wav", *TOY)
    assert "--trust-code" in cli(*replay, "--trust-model").err
    assert not Path("ran").exists()
    cli(*replay, "--trust-code")
    assert Path("ran").exists()


def test_resuming_takes_over_no_other_file(cli, stopped):
    command = (*ATTACK, *TOY, "--steps", 4)
    cli(*command, "--seed", 1, "--trace", "other.jsonl")
    Path("mine.png").write_text("mine")
    Path("mine.jsonl").write_text('{"step": 1}')
    stopped(*command, "--trace", "t.jsonl", "--plot", "p.png", "--force")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for flags in (("--plot", "mine.png"), ("--trace", "mine.jsonl"), ("--trace", "other.jsonl")):
        assert f"{flags[1]} exists" in cli(*command, *flags).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before

    assert "Resuming" in cli(*command, "--trace", "t.jsonl", "--plot", "p.png").err
    steps = [json.loads(line)["step"] for line in Path("t.jsonl").read_text().splitlines()]
    assert (steps, Path("p.png").exists()) == ([1, 2, 3, 4], True)


def test_a_truncated_checkpoint_says_what_to_do(cli, stopped):
    command = (*ATTACK, *TOY, "--steps", 4)
    stopped(*command)
    Path("a.checkpoint").write_bytes(Path("a.checkpoint").read_bytes()[:-9])
    assert "a.checkpoint is damaged" in cli(*command).err
    assert cli(*command, "--force").status == 1
    assert stored()["steps"] == 4


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_names_the_trace(cli):
    Path("t.jsonl").symlink_to("/dev/full")
    refused = cli(*ATTACK, *TOY, "--steps", 2, "--trace", "t.jsonl", "--force")
    assert (refused.status, "t.jsonl" in refused.err.splitlines()[-1]) == (2, True)
