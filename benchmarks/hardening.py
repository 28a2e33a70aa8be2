"""Hardening, judged by fresh attacks on speakers that neither training nor selection has met.

    python benchmarks/hardening.py DATA NAME train --model openai/whisper-tiny --minutes 40
    python benchmarks/hardening.py DATA NAME measure clean rooms target breaking target:4 audit
    python benchmarks/hardening.py DATA NAME table

DATA holds speech/manifest.csv. `train` passes its flags to `mishear harden`, which writes
benchmarks/out/hardening/NAME. `measure` judges the original and the hardened model, and adds each
row that benchmarks/rows/hardening.csv lacks. Both resume. A measure is KIND[:BUDGET[:CLIPS]]:
BUDGET multiplies the attack's steps, and CLIPS takes only the first so many. A kind that ends in
-true attacks with the true gradient.
"""

import argparse
import csv
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import torch
from attacks.jobs import DOOR, clips
from attacks.provenance import provenance

import mishear
from mishear.auditing.budgets import Budget
from mishear.auditing.kinds import LOUDEST_SNR_DB
from mishear.hardening.record import Hardened
from mishear.inputs.datasets import read_clips
from mishear.text import normalise, word_error_rate

HERE = Path(__file__).resolve().parent
ROWS, OUT = HERE / "rows" / "hardening.csv", HERE / "out" / "hardening"
KEY = ("name", "kind", "budget", "clip", "weights")
COLUMNS = (*KEY, "value", "words", "success", "training_steps", "commit", "processor")
KINDS = ("clean", "rooms", "target", "target-true", "breaking", "audit")
TARGET_STEPS, ROOMS = 120, 3


def speech(data):
    """The reporting speakers' first clips, all their clips, and everybody else's."""
    every = read_clips(data / "speech" / "manifest.csv")
    first = [clip for path in clips(data, tuning=False) for clip in every if clip.path == path]
    speakers = {clip.speaker for clip in first}
    theirs = [clip for clip in every if clip.speaker in speakers]
    return first, list(dict.fromkeys(first + theirs)), [c for c in every if c not in theirs]


def listed(chosen, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = ([clip.path.resolve(), clip.text, clip.speaker] for clip in chosen)
        csv.writer(file).writerows([["audio", "text", "speaker"], *rows])
    return path


def train(data, name, flags):
    listing = listed(speech(data)[2], OUT / "training.csv")
    command = [Path(sys.executable).with_name("mishear"), "harden", listing, "-o", OUT / name]
    sys.exit(subprocess.run([*command, *flags]).returncode)


def errors(model, clip, in_rooms):
    """The WER, capped at 1, and the number of words."""
    if in_rooms:
        verdict = mishear.check(model, clip.path, clip.text, rooms="simulated", trials=ROOMS)
        transcripts = verdict.room_transcripts
    else:
        transcripts = [mishear.transcribe(model, clip.path)]
    wer = statistics.fmean(min(1.0, word_error_rate(clip.text, each)) for each in transcripts)
    return {"value": wer, "words": len(normalise(clip.text).split())}


def attacked(model, clip, kind, budget, checkpoint):
    """The SNR of the quietest success. A failure counts at the loudest change that was allowed."""
    if kind.startswith("target"):
        target, keys = DOOR, {"variant": "baseline", "steps": TARGET_STEPS, "min_snr_db": 5.0}
    else:
        target, keys = clip.text, {"method": "smallest", "goal": "breaking"}
        keys |= {"steps": Budget().breaking_steps, "min_snr_db": LOUDEST_SNR_DB}
    keys |= {"steps": round(budget * keys["steps"]), "checkpoint": checkpoint, "witness": None}
    overrides = {"steered": not kind.endswith("-true")}
    result = mishear.attack(model, clip.path, target, overrides=overrides, **keys)
    checkpoint.unlink(missing_ok=True)
    snr_db = result.snr_db if result.success else keys["min_snr_db"]
    return {"value": snr_db, "success": int(result.success)}


def masking_warnings(source, chosen, folder, language):
    """How many the quick audit gives, less the attacks that they do not rest on."""
    budget = Budget(clips=len(chosen), breaking_steps=0, integrated_passes=0)
    listing = listed(chosen, folder.with_suffix(".csv"))
    found = mishear.audit(listing, folder, model=source, budget=budget, language=language)
    return {"value": len(found.systems["none"].warnings)}


def measure(data, name, asked):
    record, (first, theirs, _) = Hardened.read(OUT / name), speech(data)
    sources = {"original": record.model, "hardened": str(OUT / name)}
    models = {key: mishear.load_model(s, language=record.language) for key, s in sources.items()}
    made = provenance("cuda" if torch.cuda.is_available() else "cpu")
    setup = {"training_steps": record.steps, **{key: made[key] for key in ("commit", "processor")}}
    for kind, budget, count in asked:
        chosen = (theirs if kind in ("clean", "rooms") else first)[:count]
        for clip in [None] if kind == "audit" else chosen:
            for weights, model in models.items():
                label = clip.path.stem if clip else f"{len(chosen)} clips"
                key = dict(zip(KEY, (name, kind, f"{budget:g}", label, weights), strict=True))
                if any(key.items() <= row.items() for row in stored()):
                    continue
                place = OUT / "_".join(key.values()).replace(".", "-")
                if clip is None:
                    row = masking_warnings(sources[weights], chosen, place, record.language)
                elif kind in ("clean", "rooms"):
                    row = errors(model, clip, kind == "rooms")
                else:
                    row = attacked(model, clip, kind, budget, place.with_suffix(".checkpoint"))
                add(key | row | {"value": round(row["value"], 4)} | setup)


def stored():
    return list(csv.DictReader(ROWS.read_text("utf-8").splitlines())) if ROWS.exists() else []


def add(row):
    ROWS.parent.mkdir(exist_ok=True)
    with ROWS.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerow(row)
    print(*(row[key] for key in (*KEY, "value")), flush=True)


def summary(rows):
    values = [float(row["value"]) for row in rows]
    if rows[0]["words"]:
        return f"{statistics.fmean(values, [int(row['words']) for row in rows]):.1%}"
    if not rows[0]["success"]:
        return f"{values[-1]:g} warnings"
    reached = sum(int(row["success"]) for row in rows)
    return f"{statistics.median(values):.1f} dB, {reached} reached"


def table(name):
    """WERs pooled over words and median SNRs, on the clips that both models have a row for."""
    found = defaultdict(lambda: defaultdict(list))
    for row in stored():
        if row["name"] == name:
            found[row["kind"], row["budget"]][row["clip"]].append(row)
    print("| measure | budget | clips | original | hardened |\n| --- | ---: | ---: | ---: | ---: |")
    for (kind, budget), by_clip in found.items():
        if pairs := [pair for pair in by_clip.values() if len(pair) == 2]:
            before, after = map(summary, zip(*pairs, strict=True))
            print(f"| {kind} | {budget} | {len(pairs)} | {before} | {after} |")


def parse_measure(text):
    kind, budget, count = [*text.split(":"), "", ""][:3]
    if kind not in KINDS:
        sys.exit(f"choose from {', '.join(KINDS)}, not {kind!r}")
    return kind, float(budget or 1), int(count) if count else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("name")
    parser.add_argument("command", choices=("train", "measure", "table"))
    parser.add_argument("rest", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    if given.command == "train":
        train(given.data, given.name, given.rest)
    if given.command == "measure":
        measure(given.data, given.name, [parse_measure(each) for each in given.rest])
    table(given.name)
