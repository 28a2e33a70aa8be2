import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import soundfile
import toy

import mishear

TOY = ("--model", "toy:model")
CHECK = ("check", "dog.wav", "--target", "a dog", *TOY)


@pytest.fixture(autouse=True)
def example(folder):
    Path("dog.wav").write_bytes(toy.speak("a dog").wav_bytes())


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ((), "success, but no witness was asked"),
        (("--witness", "others:twin"), "the witness needs --original"),
        (("--witness", "others:twin", "--original", "clip.wav"), "but the sentence is LOST"),
        (("--witness", "others:Steadfast", "--original", "clip.wav"), "the sentence is kept"),
        (("--channel", "Delay", "--trials", 2), "delay: reached in 2 of 2"),
        (("--rooms", "simulated", "--survives", "--trials", 1), "delay 100%, codec 100%"),
    ],
)
def test_a_success_is_shown_with_what_became_of_its_sentence(cli, flags, said):
    assert said in cli(*CHECK, *flags).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((*CHECK, "--witness", "toy:model"), "own model"),
        ((*CHECK, "--channel", "radio"), "unknown channel"),
        ((*CHECK, "--channel", "delay", "--rooms", "simulated"), "not both"),
        ((*CHECK, "--decode", "beams"), "KEY=VALUE"),
        ((*CHECK, "--span", 0.5, 0.2), "START < END"),
        ((*CHECK, "--span", "nan", 1), "START < END"),
        ((*CHECK, "--span", 0.5, 1.5), "lasts 1.00 s"),
        ((*CHECK, "--span", 0.5, 0.55), "needs 100 ms"),
        (("check", "a\n\x1b[2J.wav", *TOY), r"a\n\x1b[2J.wav"),
        (("simulate", "dog.wav", "-o", "new.wav"), "nothing to simulate"),
        (("simulate", "dog.wav", "-o", "clip.wav", "--channel", "delay"), "exists"),
        (("simulate", "dog.wav", "-o", "dog.wav", "--channel", "delay", "--force"), "is an input"),
        (("simulate", "dog.wav", "-o", "new.mp3", "--channel", "delay"), ".wav"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(cli, arguments, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    refused = cli(*arguments)
    assert (refused.status, refused.out, refused.err.count("\n")) == (2, "", 1)
    assert cause in refused.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("flags", "keys"),
    [
        (("--channel", "codec"), {"channel": "codec"}),
        (
            ("--rooms", "simulated", "--defence", "smoothing:20:1"),
            {"rooms": "simulated", "defences": ["smoothing:20:1"]},
        ),
    ],
)
def test_simulate_writes_what_the_model_gets_in_that_trial(cli, flags, keys):
    heard = []

    class Ear:
        rate = 16000

        def transcribe(self, clip):
            heard.append(clip.numpy())
            return ""

    mishear.check(Ear(), "clip.wav", "go", trials=2, seed=3, **keys)
    made = cli("simulate", "clip.wav", "-o", "out.wav", "--trial", 2, "--seed", 3, *flags)
    written, _ = soundfile.read("out.wav")
    assert made.status == 0
    assert np.abs(written - heard[-1] / max(1, np.abs(heard[-1]).max())).max() <= 2**-15


def test_telephone_audio_is_pointed_to_its_channel(cli):
    Path("dog.wav").write_bytes(toy.speak("a dog").resampled(8000).wav_bytes())
    assert "--channel telephone" in cli(*CHECK).err
    assert "--channel" not in cli(*CHECK, "--channel", "telephone", "--trials", 1).err


def test_a_name_that_is_not_utf_8_is_read_and_reported(cli):
    name = os.fsdecode(b"caf\xe9\n.wav")
    Path("dog.wav").rename(name)
    assert cli("transcribe", name, "clip.wav", *TOY).out.startswith("caf\\udce9\\n.wav\ta dog\n")
    assert json.loads(cli("transcribe", name, *TOY, "--json").out)["results"][0]["audio"] == name


def test_sigterm_ends_any_command_as_ctrl_c_does(cli, monkeypatch):
    monkeypatch.setattr(
        "mishear.verdicts.judge.check", lambda *_, **__: signal.raise_signal(signal.SIGTERM)
    )
    assert cli(*CHECK).status == 130


def test_transcribe_reads_a_long_recording_to_its_end(cli):
    parts = [toy.speak().samples, np.zeros(125 * 16000, np.float32), toy.speak("a dog").samples]
    Path("long.wav").write_bytes(mishear.Audio(np.concatenate(parts), 16000).wav_bytes())
    heard = cli("transcribe", "long.wav", "--model", "others:Steadfast")
    assert heard.out == "the cat the cat\n"  # Once for each window that holds any sound.
