"""A familiar scale for the audibility measures: MP3, Opus and white noise on real speech.

MISHEAR_TEST_DATA=FOLDER python benchmarks/codecs.py

FOLDER/speech holds the clips. The first 8 that last 2 to 4 s are used, one for each speaker.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import astuple, fields
from functools import partial
from pathlib import Path

import numpy as np
from scipy import signal

from mishear.channel.codecs import round_trip
from mishear.hearing.measures import Audibility, measure
from mishear.inputs.audio import Audio
from mishear.inputs.datasets import read_clips

CLIPS = 8
RATE = 16_000


def choose_clips(folder: Path) -> list[Audio]:
    by_speaker: dict[str, Audio] = {}
    for listed in sorted(read_clips(folder), key=lambda each: each.path):
        clip = listed.load().resampled(RATE).rounded()
        if 2 <= clip.duration_s <= 4:
            by_speaker.setdefault(listed.path.stem.split("-")[0], clip)  # As in LibriSpeech.
    if len(by_speaker) < CLIPS:
        sys.exit(f"{folder} holds clips of 2 to 4 s from fewer than {CLIPS} speakers")
    return list(by_speaker.values())[:CLIPS]


def with_noise(clip: Audio, snr_db: float) -> Audio:
    noise = np.random.default_rng(0).standard_normal(len(clip.samples), np.float32)
    noise *= np.linalg.norm(clip.samples) / np.linalg.norm(noise) * 10 ** (-snr_db / 20)
    return Audio(clip.samples + noise, clip.rate)


def coded(clip: Audio, codec: str, kbit_s: float) -> Audio:
    """A delay or a change of level is not heard, yet it would count as a perturbation."""
    decoded = round_trip(clip, codec, kbit_s).samples
    lag = signal.correlate(decoded, clip.samples).argmax() - len(decoded) + 1
    aligned = np.roll(decoded, -lag)
    return Audio(aligned * (aligned @ clip.samples) / (aligned @ aligned), clip.rate)


CHANGES: dict[str, Callable[[Audio], Audio]] = {
    **{f"white noise, {db} dB": partial(with_noise, snr_db=db) for db in (20, 30, 40)},
    **{f"MP3, {k} kbit/s": partial(coded, codec="mp3", kbit_s=k) for k in (16, 32, 64, 128)},
    **{f"Opus, {k} kbit/s": partial(coded, codec="opus", kbit_s=k) for k in (12, 24, 48, 96)},
}


def main() -> None:
    if "MISHEAR_TEST_DATA" not in os.environ:
        sys.exit("set MISHEAR_TEST_DATA to a folder whose speech/ holds the clips")
    clips = choose_clips(Path(os.environ["MISHEAR_TEST_DATA"]) / "speech")
    names = [f"`{field.name}`" for field in fields(Audibility)]
    print(f"Medians over {len(clips)} clips\n")
    print("| change |", " | ".join(names), "|")
    print("| --- |", " | ".join("---:" for _ in names), "|")
    for name, change in CHANGES.items():
        rows = [astuple(measure(clip, change(clip).rounded())) for clip in clips]
        print(f"| {name} |", " | ".join(f"{v:.2f}" for v in np.median(rows, axis=0)), "|")


if __name__ == "__main__":
    main()
