"""Trust, files and resuming: what `mishear attack` adds to the library's attack."""

import json
import signal
from pathlib import Path

import pytest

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
