"""Through the real PortAudio."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from mishear.errors import InputError
from mishear.inputs.audio import Audio, load_audio
from mishear.overair.card import SoundCard, _Transfer, list_devices
from mishear.overair.takes import record

pytestmark = pytest.mark.usefixtures("virtual_card")


@pytest.fixture
def word(speech):
    return Audio(speech.samples[2000:10_000], speech.rate)


@pytest.mark.parametrize(
    ("device", "rate", "least_latency_s"),
    [("loop44100", 44_100, -0.4), ("loop48000", 48_000, -0.4), ("far", 48_000, 0.1)],
)
def test_what_is_played_comes_back(word, device, rate, least_latency_s):
    take = record(SoundCard.choose(device, device, rate), word, tail_s=0.1)
    assert take.audio.rate == rate
    assert take.latency_s > least_latency_s
    heard = take.audio.resampled(word.rate).samples[: len(word.samples)]
    assert np.corrcoef(heard, word.samples)[0, 1] > 0.9
    assert heard.std() == pytest.approx(word.samples.std() / 2, rel=0.03)


def test_takes_in_a_row_are_played_whole(word):
    card = SoundCard.choose("loop44100", "loop44100")
    sound = Audio(np.tile(word.samples, 2), word.rate)
    captures = [card.play_and_record(sound) for _ in range(3)]
    assert np.median([each.audio.duration_s for each in captures]) > sound.duration_s - 0.2
    # A busy machine may spoil one take; too short an output buffer spoils all after the first.
    assert sum(each.interrupted for each in captures) < 2


def test_a_real_underrun_is_found_and_the_take_repeated(word, monkeypatch):
    play, pauses, faults = _Transfer.play, [2.0], []

    def stumbling(transfer, *arguments):
        if pauses and transfer._played > 48_000:
            time.sleep(pauses.pop())
        play(transfer, *arguments)

    monkeypatch.setattr(_Transfer, "play", stumbling)
    card = SoundCard.choose("loop48000", "loop48000", 48_000)
    take = record(card, word, tail_s=0.1, rejected=lambda audio, error: faults.append(error))
    assert "dropout" in str(faults[0])
    heard = take.audio.resampled(word.rate).samples[: len(word.samples)]
    assert np.corrcoef(heard, word.samples)[0, 1] > 0.9


def test_a_microphone_that_hears_nothing_is_named(word):
    with pytest.raises(InputError, match="is silent"):
        record(SoundCard.choose("loop48000", "loop44100"), word, tail_s=0.1)


def test_devices_are_chosen_by_number_or_name():
    far = next(device for device in list_devices() if device.name == "far")
    assert SoundCard.choose(str(far.index), " FAR") == SoundCard(far, far)
    assert SoundCard.choose("p441", "far").microphone.name == "loop44100"
    with pytest.raises(InputError, match=r"several sound inputs match 'loop'.*loop44100"):
        SoundCard.choose("loop", "far")
    with pytest.raises(InputError, match=r"no sound output matches '99'.*--sound-output.*\(far\)"):
        SoundCard.choose("far", "99")


NO_PORTAUDIO = "import ctypes.util; ctypes.util.find_library = lambda name: None"


@pytest.mark.parametrize(
    ("prelude", "message"),
    [
        ("pass", "there is no sound input"),
        (NO_PORTAUDIO, "apt install libportaudio2"),
        ("import sys; sys.modules['sounddevice'] = None", 'pip install ".[air]"'),
    ],
)
def test_a_machine_without_sound_gets_one_line(tmp_path, prelude, message):
    (tmp_path / "empty.conf").write_text("pcm.unusable { type empty }\n")
    program = f"{prelude}; from mishear.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "air", "measure", "-o", tmp_path / "room"],
        env={**os.environ, "ALSA_CONFIG_PATH": str(tmp_path / "empty.conf")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert message in done.stderr
    assert done.stderr.count("\n") == 1
    assert not (tmp_path / "room").exists()


def test_the_commands_work_on_the_card(cli, tmp_path, toy_clip):
    listed = json.loads(cli("air", "devices", "--json").out)["devices"]
    assert {"loop44100", "loop48000", "far"} <= {device["name"] for device in listed}
    card = ("--sound-input", "loop48000", "--sound-output", "loop48000", "--sound-rate", 48_000)

    room = json.loads(cli("air", "measure", "-o", tmp_path / "room", *card, "--json").out)
    assert room["t60_s"] < 0.1  # A wire has no echo and no colour.
    assert room["drr_db"] > 20
    assert np.abs(room["colouring_db"]).max() < 1

    (tmp_path / "adv.wav").write_bytes(toy_clip.wav_bytes())
    judging = ("--model", "toy:model", "--target", "the cat", "--plays", 1, "--json")
    (play,) = json.loads(cli("air", "play", tmp_path / "adv.wav", *card, *judging).out)["plays"]
    assert (play["transcript"], play["exact"]) == ("the cat", True)
    assert load_audio(tmp_path / "air" / play["recording"]).rate == 48_000
