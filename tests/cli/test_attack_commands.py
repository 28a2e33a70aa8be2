import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

TOY = ("--model", "toy:model")
ATTACK = ("attack", "clip.wav", "--target", "go on", *TOY)
RESULT_KEYS = """format success target transcript original_transcript wer snr_db snr_peak_db
snr_segmental_db mask_excess_db nmr_db steps passes first_success_pass search_success seconds seed
recipe model model_revision input_sha256 output_sha256 versions"""


def test_attack_and_check_agree(cli):
    extras = ("--trace", "t.jsonl", "--plot", "p.png", "--json")
    made = cli(*ATTACK, "-o", "a.wav", "--steps", 60, *extras)
    result = json.loads(made.out)
    assert made.status == 0
    assert result == json.loads(Path("a.json").read_text())
    assert set(RESULT_KEYS.split()) <= set(result)
    info = soundfile.info("a.wav")
    assert (info.channels, info.subtype, info.frames) == (1, "PCM_16", 16000)
    assert len(Path("t.jsonl").read_text().splitlines()) == 60
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert not Path("a.checkpoint").exists()

    judged = cli("check", "a.wav", "--target", "go on", "--original", "clip.wav", *TOY, "--json")
    assert judged.status == 0
    assert json.loads(judged.out).items() <= result.items()
    assert cli("check", "clip.wav", "--target", "go on", *TOY).status == 1


def test_a_miss_is_saved_and_marked(cli):
    made = cli(*ATTACK, "-o", "a.wav", "--steps", 1)
    assert made.status == 1
    assert "NOT reached" in made.out
    assert "1 step, no change: " in made.err
    result = json.loads(Path("a.json").read_text())
    assert result["success"] is False
    assert f"{result['passes']:.1f} passes in" in made.out


def test_a_result_replays_to_the_same_file(cli):
    cli(*ATTACK, "-o", "a.wav", "--steps", 9, "--variant", "robust", "--seed", 5, "--trials", 2)
    cli("attack", "clip.wav", "--recipe", "a.json", "-o", "b.wav", *TOY)
    first, second = (
        json.loads(Path(name).read_text()) | {"seconds": 0} for name in ("a.json", "b.json")
    )
    assert first == second


def test_conversion_is_mentioned(cli, toy_clip):
    soundfile.write("wide.wav", np.stack([toy_clip.resampled(44100).samples] * 2, 1), 44100)
    read = cli("transcribe", "wide.wav", *TOY)
    assert read.out == "the cat\n"
    assert "mixed 2 channels to mono and resampled from 44100 Hz" in read.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("-o", "clip.wav", "--force"), "is an input"),
        (("-o", "link.wav", "--force"), "is an input"),
        (("-o", "old.wav"), "exists"),
        (("-o", "kept.wav"), "kept.json exists"),
        (("-o", "missing/a.wav"), "no folder"),
        (("-o", "a.mp3"), ".wav"),
        (("-o", "a.wav", "--trace", "a.json"), "different names"),
        (("-o", "a.wav", "--plot", "old.wav"), "exists"),
        (("-o", "a.wav", "--variant", "loud"), "unknown variant"),
        (("-o", "a.wav", "--method", "magic"), "unknown method"),
        (("-o", "a.wav", "--steps", 0), "steps"),
        (("-o", "a.wav", "--steps", "many"), "--steps"),
        (("-o", "a.wav", "--min-snr", "nan"), "min_snr_db"),
        (("-o", "a.wav", "--target", ""), "--goal silence"),
        (("-o", "a.wav", "--target", "call 911"), "'1', '9'"),
        (("-o", "a.wav", "--rooms", "nowhere"), "nowhere"),
        (("-o", "junk.wav"), "no checkpoint"),
        ((), "--output"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(cli, arguments, cause):
    for name in ("old.wav", "kept.json", "junk.checkpoint"):
        Path(name).write_text("mine")
    Path("link.wav").symlink_to("clip.wav")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    refused = cli(*ATTACK, *arguments)
    assert (refused.status, refused.out, refused.err.count("\n")) == (2, "", 1)
    assert cause in refused.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


STOPS_ITSELF = """
import signal, mishear.cli, mishear.cli.watch, mishear.attacks.loop.search
mishear.attacks.loop.search.CHECKPOINT_EVERY_S = 0
mishear.cli.watch._log = lambda: lambda now: "one kept" in now.detail and signal.raise_signal({})
mishear.cli.main()
"""


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_attack_resumes_to_the_same_file(cli, how):
    command = [*ATTACK, "--steps", "60", "--trace", "t.jsonl", "-o", "a.wav"]
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    script = [sys.executable, "-c", STOPS_ITSELF.format(int(how))]
    process = subprocess.run([*script, *command], env=environment, check=False)
    if how == signal.SIGTERM:
        saved = json.loads(Path("a.json").read_text())
        assert (process.returncode, saved["success"], saved["interrupted"]) == (130, True, True)
    assert "another attack" in cli(*command, "--seed", 1).err
    resumed = cli(*command)
    assert (resumed.status, "Resuming" in resumed.err) == (0, True)
    cli(*ATTACK, "--steps", 60, "-o", "unbroken.wav")
    assert Path("a.wav").read_bytes() == Path("unbroken.wav").read_bytes()


def test_the_demo_never_replaces_an_earlier_one(cli, monkeypatch):
    monkeypatch.setattr("mishear.cli.demo.MAX_PASSES", 3)
    for folder in ("mishear-demo", "mishear-demo-2"):
        assert f"{folder}/adversarial.wav" in cli("demo", *TOY).out
        assert len(list(Path(folder).iterdir())) == 4


def test_help_does_not_import_torch():
    script = "import sys, mishear.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
