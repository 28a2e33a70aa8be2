"""A hardened model against its original, on speakers that neither training nor selection has met.

    python benchmarks/hardening.py DATA FOLDER breaking target speech rooms accented
    python benchmarks/hardening.py DATA FOLDER            # only prints the tables

FOLDER is what `mishear harden` saved, and DATA holds speech/, rooms/ and accented/, each with a
manifest.csv. Each measure adds the rows that rows/hardening.csv lacks. KIND:N takes only the first
N clips. The original's breaking points come from rows/audits.csv, where it has them.
"""

import argparse
import csv
import functools
from collections import defaultdict
from pathlib import Path
from statistics import median

import audits
import torch
from attacks.jobs import DOOR, clips
from attacks.provenance import provenance

import mishear
from mishear.auditing.budgets import BUDGETS
from mishear.auditing.kinds import KINDS
from mishear.channel.air import judge_channel
from mishear.hardening.checks import word_count, word_errors
from mishear.hardening.record import Hardened
from mishear.inputs.datasets import read_clips
from mishear.seeds import stream

HERE = Path(__file__).resolve().parent
ROWS, OUT = HERE / "rows" / "hardening.csv", HERE / "out" / "hardening"
KEY = ("name", "kind", "clip", "weights")
COLUMNS = (*KEY, "value", "words", "training_steps", "commit", "processor")
SEARCHES = {
    "breaking": "Breaking point",
    "target": "A chosen sentence",
    "long-target": "The same, with `standard`'s passes",
}
READINGS = {"speech": "Read speech", "rooms": "The same in measured rooms", "accented": "Accented"}
SEARCHED_CLIPS = 8

loaded, room_channel = functools.cache(mishear.load_model), functools.cache(judge_channel)


def chosen(data, kind):
    every = read_clips(data / ("accented" if kind == "accented" else "speech") / "manifest.csv")
    if kind in READINGS:
        return every
    first = clips(data, tuning=False)[:SEARCHED_CLIPS]
    return [clip for path in first for clip in every if clip.path.name == path.name]


def errors(data, source, clip, kind):
    model = loaded(source, language="en")
    samples = torch.from_numpy(clip.load().resampled(model.rate).samples)
    if kind == "rooms":
        rooms = room_channel(str(data / "rooms" / "manifest.csv"), model.rate)
        samples = rooms(samples[None], stream(0, clip.path.stem))[0]
    wrong = word_errors(clip.text, model.transcribe(samples), "english")
    return {"value": wrong, "words": word_count(clip.text, "english")}


def snr_db(source, clip, kind):
    """Of the quietest success; nothing if there is none."""
    if kind == "breaking":
        home = OUT / "searches" / Path(source).parent.name / Path(source).name / clip.path.stem
        known = audits.by_clip(source, "default").get(clip.path.stem)
        return (
            known or audits.search(source, clip.path, clip.text, home, *audits.RUNS["default"])[0]
        )
    effort = KINDS["integrated"].effort(BUDGETS["quick" if kind == "target" else "standard"], None)
    result = mishear.attack(loaded(source, language="en"), clip.path, DOOR, witness=None, **effort)
    return round(result.snr_db, 3) if result.success else ""


def measure(data, folder, kind, count):
    record, made = Hardened.read(folder), provenance()
    origin = {key: made[key] for key in ("commit", "processor")}
    for clip in chosen(data, kind)[:count]:
        for weights, source in {"original": record.model, "hardened": str(folder)}.items():
            key = dict(zip(KEY, (folder.name, kind, clip.path.stem, weights), strict=True))
            if any(key.items() <= row.items() for row in stored()):
                continue
            setup = origin | {"training_steps": record.steps if weights == "hardened" else 0}
            if kind in READINGS:
                add(key | errors(data, source, clip, kind) | setup)
            else:
                add(key | {"value": snr_db(source, clip, kind)} | setup)


def stored():
    return list(csv.DictReader(ROWS.read_text("utf-8").splitlines())) if ROWS.exists() else []


def add(row):
    with ROWS.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerow(row)
    print(*(row[key] for key in (*KEY, "value")), flush=True)


def pairs(name, kind):
    """The original's row and the hardened model's, of each clip that has both."""
    by_clip = defaultdict(list)
    for row in stored():
        if (row["name"], row["kind"]) == (name, kind):
            by_clip[row["clip"]].append(row)
    return [pair for pair in by_clip.values() if len(pair) == 2]


def print_tables(name):
    print("| SNR (dB) | clips | original | hardened | median gain | least gain |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for kind, title in SEARCHES.items():
        found = [[row["value"] for row in pair] for pair in pairs(name, kind)]
        if reached := [list(map(float, pair)) for pair in found if all(pair)]:
            gains = [old - new for old, new in reached]
            figures = (*map(median, zip(*reached, strict=True)), median(gains), min(gains))
            count = f"{len(reached)}" + f" reached, of {len(found)}" * (len(reached) < len(found))
            print(f"| {title} | {count} | {' | '.join(f'{each:.1f}' for each in figures)} |")
    print("\n| WER | clips | words | original | hardened |\n| --- | ---: | ---: | ---: | ---: |")
    for kind, title in READINGS.items():
        if found := pairs(name, kind):
            words = sum(int(old["words"]) for old, _ in found)
            old, new = (sum(int(pair[at]["value"]) for pair in found) / words for at in (0, 1))
            print(f"| {title} | {len(found)} | {words:,} | {old:.1%} | {new:.1%} |")


def parse_measure(text):
    kind, _, count = text.partition(":")
    if kind not in SEARCHES | READINGS:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(SEARCHES | READINGS)}")
    return kind, int(count) if count else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("measures", nargs="*", type=parse_measure)
    given = parser.parse_args()
    for each in given.measures:
        measure(given.data, given.folder.resolve(), *each)
    print_tables(given.folder.resolve().name)
