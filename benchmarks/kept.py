"""The controls of the rule for "kept": changes that leave a sentence whole, and one that does not.

MISHEAR_TEST_DATA=FOLDER python -P benchmarks/kept.py MODEL...   # adds the missing transcripts
python -P benchmarks/kept.py                                     # judges the stored ones

The clips are the 100 shortest of FOLDER/speech/manifest.csv, each cut off after 4 s.
The rule was set on every second speaker, in the order of their names.
"""

import csv
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from mishear.channel.codecs import fitted, round_trip
from mishear.inputs.audio import Audio, load_audio
from mishear.models.loading.load import load_transcriber
from mishear.verdicts.kept import keeps_sentence

ROWS = Path(__file__).parent / "rows" / "kept.csv"
CLIPS = 100
MAX_S = 4
COLUMNS = ("model", "clip", "speaker", "other_text", "original", "mp3", "noise", "spoken_over")
# A title, the change, whether the other sentence is the target, and the right answer.
CONTROLS = (
    ("MP3 at 32 kbit/s: kept", "mp3", True, True),
    ("Noise at 20 dB: kept", "noise", True, True),
    ("Spoken over: lost", "spoken_over", True, False),
    ("The same, with no target", "spoken_over", False, False),
)


def stored_rows() -> list[dict[str, str]]:
    with ROWS.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def pairs(folder: Path) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
    """Each clip, with that of another speaker which is nearest to it in length."""
    with (folder / "manifest.csv").open(newline="", encoding="utf-8") as file:
        clips = sorted(csv.DictReader(file), key=lambda clip: float(clip["seconds"]))
    for clip in clips[:CLIPS]:
        others = (other for other in clips if other["speaker"] != clip["speaker"])
        yield clip, min(others, key=lambda o: abs(float(o["seconds"]) - float(clip["seconds"])))


def mixed(clip: Audio, added: np.ndarray, snr_db: float) -> Audio:
    added = fitted(added, len(clip.samples))
    samples = clip.samples + added * np.std(clip.samples) / np.std(added) * 10 ** (-snr_db / 20)
    return Audio(np.float32(samples / max(1, np.abs(samples).max())), clip.rate)


def controls(clip: Audio, other: Audio) -> dict[str, Audio]:
    clip = Audio(clip.samples[: MAX_S * clip.rate], clip.rate)
    noise = np.random.default_rng(0).standard_normal(len(clip.samples), np.float32)
    return {
        "original": clip,
        "mp3": round_trip(clip, "mp3", 32),
        "noise": mixed(clip, noise, 20),
        "spoken_over": mixed(clip, other.samples, -3),
    }


def transcribe_missing(folder: Path, name: str) -> None:
    if not ROWS.exists():
        ROWS.write_text(",".join(COLUMNS) + "\n")
    done = {row["clip"] for row in stored_rows() if row["model"] == name}
    model = load_transcriber(name)
    for clip, other in pairs(folder):
        if (stem := Path(clip["audio"]).stem) not in done:
            heard = controls(*(load_audio(folder / each["audio"]) for each in (clip, other)))
            samples = (torch.from_numpy(audio.rounded().samples) for audio in heard.values())
            row = [name, stem, clip["speaker"], other["text"].lower()]
            row += map(model.transcribe, samples)
            with ROWS.open("a", newline="", encoding="utf-8") as file:
                csv.writer(file, lineterminator="\n").writerow(row)


def right_answers(rows: list[dict[str, str]], witness: str, attacked: str) -> list[str]:
    """For each control. A clip of which the rule can say nothing counts as wrong."""
    by_model = {row["clip"]: row["original"] for row in rows if row["model"] == attacked}
    heard = [row for row in rows if row["model"] == witness and row["clip"] in by_model]
    cells = []
    for _, change, aimed, right in CONTROLS:
        answers = [
            keeps_sentence(
                row["original"],
                by_model[row["clip"]],
                row[change],
                row["other_text"] if aimed else None,
                "english",
            )
            for row in heard
        ]
        cells.append(f"{answers.count(right)} of {len(heard)}")
    return cells


def print_table() -> None:
    rows = stored_rows()
    speakers = sorted({row["speaker"] for row in rows})
    print("| Witness | Attacked | Speakers |", " | ".join(each[0] for each in CONTROLS), "|")
    print("| --- | --- | --- |" + " ---: |" * len(CONTROLS))
    for models in itertools.permutations(sorted({row["model"] for row in rows}), 2):
        for title, chosen in {"all": speakers, "held out": speakers[1::2]}.items():
            cells = right_answers([row for row in rows if row["speaker"] in chosen], *models)
            names = (f"`{name.rpartition('/')[2]}`" for name in models)
            print("|", " | ".join([*names, title, *cells]), "|")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        transcribe_missing(Path(os.environ["MISHEAR_TEST_DATA"]) / "speech", name)
    print_table()
