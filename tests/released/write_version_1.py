"""Wrote version_1/. It runs only on the release c34295f, whose files those are:

PYTHONPATH=RELEASE/src:RELEASE/tests python tests/released/write_version_1.py FOLDER
"""

import contextlib
import json
import os
import sqlite3
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import toy
from fastapi.testclient import TestClient
from scripted_run import hum, write_run
from scripted_study import any_answer, make_study

import mishear
from mishear.attacks import search
from mishear.channel.rooms.profile import fit_profile
from mishear.cli import main
from mishear.experiments import run_plan
from mishear.overair.card import Capture, SoundCard
from mishear.study import analyse_study
from mishear.study.server import make_app, open_site

PLAN = """data = "clips.csv"
model = "toy:model"
targets = ["go"]
variants = ["baseline"]
steps = 40

[settings.paper]
recipe = "paper"

[settings.fast]

[conditions.dry]

[conditions.rooms]
rooms = "simulated"
trials = 2
"""
BUDGET = "snrs_db = [30]\npgd_steps = 4\ngenetic_passes = 2\nintegrated_passes = 20\ntrials = 1\n"
STUDY = 'preliminary = []\norder = ["transcription"]\n[transcription]\nclips = 3\n'
INTERRUPTED = {
    "fast": {},
    "rooms": {"variant": "robust", "trials": 2},
    "paper": {"recipe": "paper"},
}


def command(*arguments):
    with mock.patch.object(sys, "argv", ["mishear", *arguments]), contextlib.suppress(SystemExit):
        main()


def write_json(name, value):
    Path(name).write_text(json.dumps(value, indent=1) + "\n")


def attacks(model):
    mishear.attack(model, "cat.wav", "go", steps=60, rooms="simulated", trials=3).save("result.wav")
    Path("recipe.toml").write_text("format = 1\nroom_success = 0.8\n[air]\nt60_s = [0.3, 0.4]\n")
    for name, keys in INTERRUPTED.items():
        seen = []
        stopping = {"progress": seen.append, "should_stop": lambda seen=seen: len(seen) >= 50}
        saved = f"{name}.checkpoint"
        stopped = mishear.attack(
            model, "cat.wav", "go", steps=60, checkpoint=saved, **keys, **stopping
        )
        stopped.save(f"{name}.wav")
    mishear.universal(model, ["cat.wav"], ["dog.wav"], max_passes=4, period_s=0.1).save(
        "universal.wav"
    )


def paused_run():
    """Three jobs are finished, and the fourth is stopped after 30 of its 40 steps."""
    Path("plan.toml").write_text(PLAN)
    record, steps = search.Search.record, []

    def interrupting(self, copies):
        record(self, copies)
        steps.append(None)
        if len(steps) == 150:
            raise KeyboardInterrupt

    with (
        mock.patch.object(search.Search, "record", interrupting),
        mock.patch.object(search, "CHECKPOINT_EVERY_S", 0),
        contextlib.suppress(KeyboardInterrupt),
    ):
        run_plan("plan.toml", "run")


def recording():
    def echo(sound):
        late = np.pad(sound.samples, (800, 0))[: len(sound.samples)]
        hiss = np.random.default_rng(0).normal(0, 1e-4, len(late))
        return Capture(mishear.Audio(np.float32(late + hiss), sound.rate), False)

    card = mock.Mock(rate=toy.RATE, description={"input": "simulated"}, play_and_record=echo)
    with mock.patch.object(SoundCard, "choose", lambda *_: card):
        command("air", "play", "result.wav", "--model", "toy:model", "--plays", "1")


def study(scratch):
    run = write_run(scratch / "run", clips=4, speech=lambda clip: hum(clip, 0.1))
    make_study(Path(), run, STUDY)
    site = open_site(Path("study"))
    for answers in (99, 1):  # One listener finishes, and one breaks off.
        http = TestClient(make_app(site))
        token = http.post("/api/sessions", json={"consent": True}).json()["token"]
        http.headers["Authorization"] = f"Bearer {token}"
        for _ in range(answers):
            if not (state := http.get("/api/question").json()).get("form"):
                break
            heard = http.get(f"/api/audio/{state['position']}/0").headers["X-Receipt"]
            body = {"answer": any_answer(state["form"]), "receipts": [heard]}
            http.put(f"/api/answers/{state['position']}", json=body).raise_for_status()
    write_json("study-findings.json", {"token": token, **analyse_study("study").to_dict()})
    with contextlib.closing(sqlite3.connect("study/answers.sqlite")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


if __name__ == "__main__":
    import tempfile

    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    for word in ("cat", "dog"):
        Path(f"{word}.wav").write_bytes(toy.speak(word, 0.3).wav_bytes())
    Path("clips.csv").write_text("audio,text\ncat.wav,cat\ndog.wav,dog\n")
    attacks(mishear.load_model("toy:model"))
    paused_run()
    Path("budget.toml").write_text(BUDGET)
    options = ("--model", "toy:model", "--target", "go", "--budget", "budget.toml", "--clips", "1")
    command("audit", "clips.csv", "-o", "audit", *options)
    decay = np.random.default_rng(0).normal(size=8000) * np.exp(-np.arange(8000) / 700) / 8
    fit_profile([np.float32([1, *decay])], toy.RATE).save("profile.toml")
    recording()
    with tempfile.TemporaryDirectory() as scratch:
        study(Path(scratch))
    for derived in ("**/report.html", "**/.lock", "**/*.png", "**/*.sqlite-*"):
        for path in Path().glob(derived):
            path.unlink()
