"""Trust, files and resuming: what `mishear attack` adds to the library's attack."""

import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

TOY = ("--model", "toy:model")
ATTACK = ("attack", "clip.wav", "--target", "go on", "-o", "a.wav")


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


@pytest.mark.parametrize(
    "flags",
    [
        ("--rooms", "room.wav", "-o", "room.wav"),
        ("--rooms", "rooms.csv", "-o", "room.wav"),
        ("--recipe", "noisy.toml", "--variant", "robust", "-o", "room.wav"),
        ("--witness", "others:twin", "--trace", "others.py"),
    ],
)
def test_no_input_is_replaced(cli, flags):
    sys.modules.pop("others", None)  # That of another test's folder.
    response = np.random.default_rng(0).normal(0, 0.2, 16_000) * np.exp(-np.arange(16_000) / 900)
    soundfile.write("room.wav", response, 16_000)
    Path("rooms.csv").write_text("audio\nroom.wav\n")
    Path("noisy.toml").write_text('air.background = "room.wav"')
    before = {path: path.read_bytes() for path in Path().iterdir()}
    refused = cli(*ATTACK, *TOY, "--steps", 1, "--force", *flags)
    assert (refused.status, "is an input" in refused.err) == (2, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_folder_with_the_name_of_a_recipe_is_no_input(cli):
    Path("fast").mkdir()
    for _ in range(2):
        assert cli(*ATTACK, *TOY, "--steps", 1, "--force", "-o", "fast/a.wav").status == 1


def test_a_second_attack_with_the_same_output_is_refused(cli, monkeypatch):
    command, second = (*ATTACK, *TOY, "--steps", 1), []
    intrude = lambda: lambda _: second.append(cli(*command, "--seed", 1, "--force"))  # noqa: E731
    monkeypatch.setattr("mishear.cli.watch._log", intrude)
    cli(*command)
    assert (second[0].status, "another command" in second[0].err) == (2, True)
    assert stored()["seed"] == 0
