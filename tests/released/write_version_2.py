"""Wrote version_2/. It runs only on the release 4ab6168, whose files those are:

PYTHONPATH=RELEASE/src:RELEASE/tests python tests/released/write_version_2.py FOLDER
"""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import small_models
import surface
import toy

import mishear
from mishear.attacks import search
from mishear.cli import main
from mishear.experiments import run_plan

PLAN = """data = "clips.csv"
model = "toy:model"
targets = ["go"]
variants = ["baseline"]
steps = 40

[conditions.dry]

[conditions.delayed]
channel = "delay"
trials = 2
"""
BUDGET = """snrs_db = [30]
breaking_steps = 6
pgd_steps = 4
genetic_passes = 0
integrated_passes = 20
trials = 1
"""
TRAINING = {"model": "model", "attack_steps": 1, "max_wer_rise": 1.0, "precision": "float32"}
TRAINING |= {"steps": 4, "check_every": 2, "device": "cpu"}


def command(*arguments):
    with mock.patch.object(sys, "argv", ["mishear", *arguments]), contextlib.suppress(SystemExit):
        main()


@contextlib.contextmanager
def interrupted_after(steps):
    record, taken = search.Search.record, []

    def interrupting(*arguments):
        record(*arguments)
        taken.append(None)
        if len(taken) == steps:
            raise KeyboardInterrupt

    with (
        mock.patch.object(search.Search, "record", interrupting),
        mock.patch.object(search, "CHECKPOINT_EVERY_S", 0),
        contextlib.suppress(KeyboardInterrupt),
    ):
        yield


def attacks():
    aim = ("attack", "cat.wav", "--target", "go", "--steps", "30", "--model", "toy:model")
    judged = ("--channel", "delay", "--trials", "2", "--guard", "none", "--witness", "model")
    command(*aim, *judged, "--defence", "mp3:64", "--trace", "trace.jsonl", "-o", "result.wav")
    seen = []
    stopping = {"progress": seen.append, "should_stop": lambda: len(seen) >= 8}
    model = mishear.load_model("model")
    mishear.attack(model, "cat.wav", "go", steps=12, checkpoint="fast.checkpoint", **stopping).save(
        "fast.wav"
    )


def trainings():
    mishear.harden("speakers.csv", "hardened", **TRAINING)
    mishear.harden("speakers.csv", "training", **TRAINING, should_stop=iter([False, True]).__next__)


def without_this_machine():
    """The places where a run was made, and those that it names, become relative."""
    for derived in ("**/report.html", "**/.lock", "**/*.png", "**/*.tex"):
        for path in Path().glob(derived):
            path.unlink()
    for path in Path().rglob("*"):
        if path.is_file() and os.fsencode(Path.cwd()) in path.read_bytes():
            text = path.read_text().replace(f"{Path.cwd()}/", "")
            path.write_text(text.replace(str(Path.cwd()), "."))
            print("made relative:", path)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    words = ("cat", "dog", "fox", "owl", "bee")
    for word in words:
        Path(f"{word}.wav").write_bytes(
            toy.speak(word, 0.3 if word in words[:2] else 0.6).wav_bytes()
        )
    Path("clips.csv").write_text("audio,text\ncat.wav,cat\ndog.wav,dog\n")
    rows = "".join(f"{word}.wav,{word},{word}\n" for word in words)
    Path("speakers.csv").write_text(f"audio,text,speaker\n{rows}")
    small_models.save_wav2vec2(Path("model"), initializer_range=0.1)
    attacks()
    Path("plan.toml").write_text(PLAN)
    with interrupted_after(70):  # One job is finished, and the other has taken 30 of its 40 steps.
        run_plan("plan.toml", "run")
    Path("budget.toml").write_text(BUDGET)
    options = ("--model", "toy:model", "--target", "go", "--budget", "budget.toml", "--clips", "1")
    command("audit", "clips.csv", "-o", "audit", "--defence", "mp3:64", *options)
    trainings()
    shutil.rmtree("audit/tables")
    without_this_machine()
    Path("surface.json").write_text(json.dumps(surface.documented(), indent=1) + "\n")
