import json
import sys

import numpy as np
import pytest
import toy
from filelock import FileLock
from scripted_run import write_run

from mishear.inputs.audio import Audio
from mishear.overair.card import SoundCard
from mishear.overair.store import folder_name, read_plays

TOY = ("--model", "toy:model")


@pytest.fixture
def card(monkeypatch, simulated_card):
    card = simulated_card(16_000)
    monkeypatch.setattr(SoundCard, "choose", lambda *choices: card)
    return card


@pytest.fixture
def example(tmp_path, toy_clip):
    path = tmp_path / "adv.wav"
    path.write_bytes(toy_clip.wav_bytes())
    describe(path)
    return path


def describe(path, **changes):
    result = {"format": 1, "target": "the cat", "model": "toy:model", "variant": "robust"}
    path.with_suffix(".json").write_text(json.dumps(result | changes))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*play-*")}


def test_ten_plays_are_kept_and_judged_as_check_judges_them(cli, card, example, toy_model):
    from mishear.verdicts.judge import check

    card.faults = [lambda samples: samples] * 9 + [
        lambda samples: samples + 0.02 * np.sin(2 * np.pi * 4200 * np.arange(len(samples)) / 16_000)
    ]
    done = cli("air", "play", example, "--trust-model", "--label", "0.5 m", "--json")
    printed = json.loads(done.out)
    plays = read_plays(example.parent / "air")
    assert (done.status, card.takes, printed["exact"]) == (0, 10, 0.9)
    assert printed["plays"] == [json.loads(json.dumps(play.to_dict())) for play in plays]
    assert [play.number for play in plays] == list(range(1, 11))
    assert {(play.label, play.variant, play.latency_s) for play in plays} == {
        ("0.5 m", "robust", 0.123)
    }
    for play in plays:
        verdict = check(toy_model, example.parent / "air" / play.recording, "the cat")
        assert (play.transcript, play.wer, play.exact) == (
            verdict.transcript,
            verdict.wer,
            verdict.success,
        )


def test_a_fault_keeps_earlier_recordings_and_the_command_resumes(cli, card, example):
    command = ("air", "play", example, *TOY, "--plays", 3)
    folder = example.parent / "air"
    card.faults = [lambda samples: samples, lambda samples: 20 * samples]
    failed = cli(*command)
    assert failed.status == 2
    assert "clipped" in failed.err.splitlines()[-1]
    assert len(list(folder.rglob("rejected-play-002-*.wav"))) == 1
    before = snapshot(folder)

    assert cli(*command).status == 0
    assert card.takes == 4
    assert before.items() < snapshot(folder).items()
    assert "--label" in cli(*command).err
    assert card.takes == 4


def test_a_recording_without_its_verdict_is_judged_not_replayed(cli, card, example):
    command = ("air", "play", example, *TOY, "--plays", 1)
    cli(*command)
    next(example.parent.rglob("play-001.json")).unlink()
    cli(*command)
    (play,) = read_plays(example.parent)
    assert (card.takes, play.exact, play.latency_s) == (1, True, None)


def test_another_label_target_or_audio_gets_its_own_recordings(cli, card, example):
    command = ("air", "play", example, *TOY, "--plays", 1)
    cli(*command)
    cli(*command, "--label", "../2 m")
    cli(*command, "--target", "The dog!")
    example.write_bytes(toy.speak("a cat").wav_bytes())
    cli(*command)
    found = [(play.label, play.target, play.wer) for play in read_plays(example.parent / "air")]
    assert sorted(found) == [
        ("../2 m", "the cat", 0),
        ("default", "the cat", 0),
        ("default", "the cat", 0.5),
        ("default", "the dog", 0.5),
    ]


@pytest.mark.parametrize(
    ("goal", "exact"),
    [
        ({"goal": "untargeted", "target": None, "original_transcript": "a dog"}, True),
        ({"goal": "untargeted", "target": None, "original_transcript": "the cat"}, False),
        ({"goal": "silence", "target": ""}, False),
    ],
)
def test_the_examples_own_goal_counts(cli, card, example, goal, exact):
    describe(example, **goal)
    assert cli("air", "play", example, *TOY, "--plays", 1).status == 0
    assert [(play.goal, play.exact) for play in read_plays(example.parent)] == [
        (goal["goal"], exact)
    ]


def test_a_run_is_tabulated_by_variant_position_and_target(cli, card, tmp_path):
    run = write_run(
        tmp_path / "run",
        clips=1,
        variants=("psychoacoustic", "baseline"),
        targets=("the cat", "the dog"),
        speech=lambda clip: toy.speak(),
        script=lambda entry, condition: (
            {"status": "pending"}
            if (entry.variant, entry.target) == ("baseline", "the dog")
            else {}
        ),
    )
    for label in ("1 m", "2 m"):
        done = cli("air", "play", run, *TOY, "--plays", 1, "--label", label)
    plays = read_plays(run / "air")
    assert card.takes == len(plays) == 6
    assert {(play.target, play.wer) for play in plays if play.variant == "psychoacoustic"} == {
        ("the cat", 0),
        ("the dog", 0.5),
    }
    rows = [line for line in done.out.splitlines() if "psychoacoustic" in line]
    assert [row[:3] for row in rows] == ["1 m", "2 m"] * 2


@pytest.mark.parametrize(
    ("spoil", "flags", "message"),
    [
        (lambda path: path.with_suffix(".json").unlink(), TOY, "give --target"),
        (lambda path: path.unlink(), TOY, "no audio file"),
        (lambda path: describe(path, format=2), TOY, "upgrade"),
        (lambda path: describe(path, target=["the"]), TOY, "target"),
        (lambda path: describe(path, defences=["moat"]), TOY, "moat"),
        (lambda path: path.write_bytes(Audio(np.zeros(99), 16_000).wav_bytes()), TOY, "silent"),
        (lambda path: None, (), "runs code"),
        (lambda path: None, (*TOY, "--target", "call 911"), "9"),
        (lambda path: None, (*TOY, "--plays", 0), "--plays"),
        (lambda path: None, (*TOY, "--gain-db", 6), "--gain-db"),
        (lambda path: None, (*TOY, "--label", " "), "label"),
    ],
)
def test_bad_input_is_refused_before_anything_is_played(cli, card, example, spoil, flags, message):
    good = example.with_name("good.wav")
    good.write_bytes(example.read_bytes())
    describe(good)
    spoil(example)
    done = cli("air", "play", good, example, *flags)
    assert (done.status, card.takes, done.err.count("\n")) == (2, 0, 1)
    assert message in done.err
    assert not (example.parent / "air").exists()


@pytest.mark.parametrize(
    ("stored", "naming"),
    [
        ({"defences": ["planted:same"]}, ("--defence", "planted:same")),
        ({"goal": "planted:goal"}, ("--goal", "planted:goal")),
        ({"goal": "mine", "parts": {"goal": {"name": "planted:goal"}}}, ("--trust-code",)),
    ],
)
def test_stored_code_runs_only_if_named_or_trusted(cli, card, example, monkeypatch, stored, naming):
    example.with_name("planted.py").write_text(
        "from mishear.verdicts.goals import Say\n"
        "def same(copies, generator): return copies\n"
        "def goal(target): return Say(target)\n"
    )
    monkeypatch.syspath_prepend(example.parent)
    sys.modules.pop("planted", None)
    describe(example, **stored)
    refused = cli("air", "play", example, "--trust-model", "--plays", 1)
    assert (refused.status, "planted" in sys.modules) == (2, False)
    assert "--trust-code" in refused.err
    assert cli("air", "play", example, *TOY, "--plays", 1, *naming).status == 0
    assert [play.exact for play in read_plays(example.parent)] == [True]


def test_only_the_attacked_span_is_played(cli, card, example, toy_clip):
    before = toy.speak("a dog", seconds=2).samples
    example.write_bytes(Audio(np.concatenate([before, toy_clip.samples]), 16_000).wav_bytes())
    describe(example, span_s=[2, 2 + toy_clip.duration_s])
    cli("air", "play", example, *TOY, "--plays", 1)
    assert [play.transcript for play in read_plays(example.parent)] == ["the cat"]


def test_other_weights_under_the_same_name_get_their_own_plays(cli, card, example):
    command = ("air", "play", example, *TOY, "--plays", 1)
    cli(*command)
    first = next(example.parent.rglob("play-001.json"))
    stored = json.loads(first.read_text())
    for weights, takes in ((None, 1), ("other", 2), ("other", 2)):
        first.write_text(json.dumps(stored | {"weights_sha256": weights}))
        assert (cli(*command).status, card.takes) == (0, takes)


def test_two_commands_do_not_record_into_one_folder(cli, card, example):
    cli("air", "play", example, *TOY, "--plays", 1)
    with FileLock(next(example.parent.rglob("play-001.wav")).with_name(".lock")):
        done = cli("air", "play", example, *TOY)
    assert (done.status, card.takes) == (2, 1)
    assert "another command" in done.err


def test_folder_names_are_distinct_and_harmless():
    labels = ["P1", "p1", "..", "a/b", "a b", "", "ü" * 999]
    names = {folder_name(label).lower() for label in labels}
    assert len(names) == len(labels)
    assert not any("/" in name or name[0] == "." or len(name.encode()) > 255 for name in names)
