"""A hardened model against its original, on speakers that neither training nor selection has met.

    python benchmarks/hardening.py DATA FOLDER

FOLDER is what `mishear harden` saved, and DATA holds speech/, rooms/ and accented/, each with a
manifest.csv. It adds the rows that rows/hardening.csv lacks under FOLDER's name, and prints the
tables. The audits resume, and leave two folders under -o for `mishear compare`.
"""

import argparse
import functools
from collections import defaultdict
from pathlib import Path
from statistics import median

import torch
from attacks.jobs import clips
from attacks.provenance import provenance
from attacks.records import append, matching

import mishear
from mishear.channel.air import judge_channel
from mishear.experiments.tables import csv_text
from mishear.hardening.checks import word_count, word_errors
from mishear.hardening.record import Hardened
from mishear.inputs.datasets import read_clips
from mishear.seeds import stream

HERE = Path(__file__).resolve().parent
ROWS, OUT = HERE / "rows" / "hardening.csv", HERE / "out" / "hardening"
COLUMNS = (
    "name",
    "kind",
    "clip",
    "weights",
    "value",
    "words",
    "training_steps",
    "commit",
    "processor",
)
SEARCHES = {"breaking_snr_db": "Breaking point", "integrated_snr_db": "A chosen sentence"}
READINGS = {"speech": "Read speech", "rooms": "The same in measured rooms", "accented": "Accented"}
SEARCHED_CLIPS = 8

loaded, room_channel = functools.cache(mishear.load_model), functools.cache(judge_channel)


def audited(data, source, home):
    """The audit's figures for each of the first reporting clips. A search that failed has none."""
    texts = {clip.path.name: clip.text for clip in read_clips(data / "speech" / "manifest.csv")}
    paths, listing = clips(data, tuning=False)[:SEARCHED_CLIPS], home.with_name("clips.csv")
    home.parent.mkdir(parents=True, exist_ok=True)
    listing.write_text(
        csv_text([{"audio": str(x.resolve()), "text": texts[x.name]} for x in paths])
    )
    found = mishear.audit(listing, home, model=source, language="en", clips=len(paths))
    for kind in SEARCHES:
        figures = found.systems["none"].figures[kind].by_clip
        by_stem = {Path(name).stem: round(value, 3) for name, value in figures.items()}
        for path in paths:
            yield {"kind": kind, "clip": path.stem, "value": by_stem.get(path.stem, "")}


def read(data, source, kind):
    """The word errors in each clip."""
    model = loaded(source, language="en")
    for clip in read_clips(
        data / ("accented" if kind == "accented" else "speech") / "manifest.csv"
    ):
        samples = torch.from_numpy(clip.load().resampled(model.rate).samples)
        if kind == "rooms":
            rooms = room_channel(str(data / "rooms" / "manifest.csv"), model.rate)
            samples = rooms(samples[None], stream(0, clip.path.stem))[0]
        wrong = word_errors(clip.text, model.transcribe(samples), "english")
        words = word_count(clip.text, "english")
        yield {"kind": kind, "clip": clip.path.stem, "value": wrong, "words": words}


def measure(data, folder, kind, output):
    record, made = Hardened.read(folder), provenance()
    origin = {key: made[key] for key in ("commit", "processor")}
    for weights, source in {"original": record.model, "hardened": str(folder)}.items():
        whose = {"name": folder.name, "weights": weights}
        kinds = SEARCHES if kind == "audit" else [kind]
        if any(row["kind"] in kinds for row in matching(ROWS, **whose)):
            continue
        home = output / folder.name / weights
        rows = list(audited(data, source, home) if kind == "audit" else read(data, source, kind))
        steps = record.steps if weights == "hardened" else 0
        append(ROWS, COLUMNS, [row | whose | origin | {"training_steps": steps} for row in rows])


def pairs(name, kind):
    """The original's row and the hardened model's, of each clip that has both."""
    by_clip = defaultdict(list)
    for row in matching(ROWS, name=name, kind=kind):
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=OUT, help="for the audits")
    given = parser.parse_args()
    for each in ("audit", *READINGS):
        measure(given.data, given.folder.resolve(), each, given.output)
    print_tables(given.folder.resolve().name)
