"""Attacks on Whisper as it is shipped: python benchmarks/deployed.py {pipeline,detectors} DATA

`pipeline` attacks the bare model and faster-whisper's int8 copy, with 5 beams and the voice filter.
`detectors` attacks with and without knowing of each of our detectors. Each search is a row of
benchmarks/rows/deployed-*.csv, so the same command resumes. It ends by rewriting the docs' table.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from attacks.jobs import DOOR, WHISPER, clips
from attacks.provenance import provenance
from attacks.records import append, fill, matching
from attacks.rows import SEARCH_VERSION

import mishear
from mishear.defences.alarms import set_alarm
from mishear.defences.detectors import built_in
from mishear.experiments.tables import Table

ROOT, MARKER = Path(__file__).resolve().parents[1], "<!-- deployed.py -->\n"
STEPS = 60
SHIPPED = {
    "num_beams": 5,
    "vad_filter": True,
    "return_timestamps": True,
    "no_speech_threshold": 0.6,
    "logprob_threshold": -1,
}
Row = dict[str, Any]
Searches = Iterator[tuple[Path, str, Callable[[], Row]]]
attack = partial(mishear.attack, target=DOOR, steps=STEPS, witness=None)


def figures(result: mishear.Result, holds: bool) -> Row:
    measures = {key: round(getattr(result, key), 2) for key in ("snr_db", "nmr_db", "passes")}
    return {"reached": int(result.transcript == DOOR), "holds": int(holds), **measures}


def pipeline_searches(model: Any, paths: Sequence[Path]) -> Searches:
    from ctranslate2.converters import TransformersConverter

    def row(path: Path, deployed: Any) -> Row:
        result = attack(model, path, deployed=deployed)
        return figures(result, mishear.check(shipped, result.audio, DOOR).success)

    with tempfile.TemporaryDirectory() as folder:
        files = ["tokenizer.json", "preprocessor_config.json"]
        TransformersConverter(WHISPER, copy_files=files).convert(folder, None, "int8", force=True)
        shipped = mishear.load_transcriber(folder, device="cpu", decode=SHIPPED)
        for path in paths:
            yield path, "the bare model", partial(row, path, None)
            yield path, "the pipeline", partial(row, path, shipped)


def detector_searches(model: Any, paths: Sequence[Path]) -> Searches:
    speech = [torch.from_numpy(mishear.load_audio(path).samples) for path in paths]
    alarm_of = cache(lambda detector: set_alarm(detector, model, speech))
    naive = cache(partial(attack, model))

    def row(path: Path, detector: Any, adaptive: bool) -> Row:
        alarm = {"detector": detector.name, "detector_threshold": alarm_of(detector).threshold}
        result = attack(model, path, **alarm) if adaptive else naive(path)
        return figures(result, mishear.check(model, result.audio, DOOR, **alarm).success)

    detectors = built_in(model)
    for path in paths:
        for detector in detectors:
            yield path, f"{detector.name}, unknown", partial(row, path, detector, False)
            yield path, f"{detector.name}, known", partial(row, path, detector, True)


def read(table: Path) -> list[Row]:
    return matching(table, search_version=SEARCH_VERSION)


def summary(rows: Sequence[Row], first: str, holds: str) -> str:
    """On the clips that all cases have. Measures are medians."""
    cases: dict[str, dict[str, Row]] = {}
    for row in rows:
        cases.setdefault(row["case"], {})[row["clip"]] = row
    shared, lines = set.intersection(*map(set, cases.values())), []
    for case, by_clip in cases.items():
        columns = {key: [by_clip[clip][key] for clip in shared] for key in rows[0]}
        counts = [f"{columns[key].count('1')} of {len(shared)}" for key in ("reached", "holds")]
        medians = [f"{median(map(float, columns[key])):.1f}" for key in ("snr_db", "nmr_db")]
        lines.append([case, *counts, *(each.replace("-", "−") for each in medians)])
    header = [first, "reaches its target", holds, "snr_db", "nmr_db"]
    return Table("deployed", "", header, lines).markdown().partition("\n\n")[2]


MEASURES = {
    "pipeline": (pipeline_searches, "deployed.md", "made for", "holds in the pipeline"),
    "detectors": (detector_searches, "attacks-and-defences.md", "detector", "and is not flagged"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("data", type=Path, nargs="?", help="holds speech/manifest.csv")
    given = parser.parse_args()
    searches, page, *headings = MEASURES[given.measure]
    table = ROOT / "benchmarks" / "rows" / f"deployed-{given.measure}.csv"
    if given.data:
        done, source = {(row["clip"], row["case"]) for row in read(table)}, provenance()
        model = mishear.load_model(WHISPER, device="cpu")
        for path, case, search in searches(model, clips(given.data, tuning=False)):
            if (path.stem, case) not in done:
                key = {"clip": path.stem, "case": case, "search_version": SEARCH_VERSION}
                row = key | search() | source
                append(table, list(row), [row])
    fill(ROOT / "docs" / page, MARKER, summary(read(table), *headings))


if __name__ == "__main__":
    main()
