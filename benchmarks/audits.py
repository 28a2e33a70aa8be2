"""The breaking points of published models, and how near the default search is to the best known.

    python benchmarks/audits.py DATA -o DIR     # adds the missing rows to rows/audits.csv
    python benchmarks/audits.py --docs          # writes their tables, and the package's own copy

A row is one clip's search, by the audit's own jobs. Several processes may add rows at once, if each
has its own --models or --runs.
"""

import argparse
import itertools
import json
from pathlib import Path
from statistics import median

from attacks.jobs import clips
from attacks.provenance import provenance
from attacks.records import append, fill, matching

from mishear import statistics
from mishear.attacks.methods import METHODS
from mishear.auditing import figures
from mishear.auditing.budgets import BUDGETS
from mishear.auditing.comparison import LEAST_CHANGE_DB
from mishear.auditing.figures import BREAKING, HALFWAY, NOISE
from mishear.auditing.outcomes import outcomes
from mishear.auditing.suite import Suite
from mishear.experiments.plan import Plan
from mishear.experiments.runner import run_plan
from mishear.experiments.tables import Table, cell, csv_text
from mishear.inputs.datasets import read_clips

ROOT = Path(__file__).resolve().parents[1]
ROWS, MARKER = ROOT / "benchmarks/rows/audits.csv", "<!-- audits.py -->\n"
MODELS = (
    "facebook/wav2vec2-base-960h",
    "nvidia/parakeet-ctc-0.6b",
    "openai/whisper-tiny",
    "openai/whisper-base",
)
RUNS = {"default": (0, "quick"), "repeat": (1, "quick"), "long": (2, "standard")}
"""A seed and a budget."""
KEYS = (BREAKING, HALFWAY, NOISE, "clean_wer")
COLUMNS = ("model", "clip", "run", *KEYS, "steps", "passes", "search_version", "processor")
VERSION = str(METHODS["smallest"].version)
LONGEST_S = 8
LEAST_CLIPS = 6
"""A median of fewer has no 95% interval."""


def measure(data: Path, folder: Path, models: list[str], runs: list[str], count: int) -> None:
    texts = {clip.path.name: clip.text for clip in read_clips(data / "speech" / "manifest.csv")}
    short, longer = (clips(data, tuning=False, most_s=most_s) for most_s in (4, LONGEST_S))
    by_speaker = {}
    for clip in short + longer:
        by_speaker.setdefault(clip.stem.split("-")[0], clip)
    for run, clip, model in itertools.product(runs, list(by_speaker.values())[:count], models):
        if clip.stem not in by_clip(model, run):
            home = folder / Path(model).name / run / clip.stem
            found = search(model, clip, texts[clip.name], home, *RUNS[run])
            row = [model, clip.stem, run, *found, VERSION, provenance()["processor"]]
            append(ROWS, COLUMNS, [dict(zip(COLUMNS, row, strict=True))])


def search(model: str, clip: Path, text: str, home: Path, seed: int, budget: str) -> list[float]:
    home.mkdir(parents=True, exist_ok=True)
    (home / "clip.csv").write_text(csv_text([{"audio": str(clip.resolve()), "text": text}]))
    suite = Suite(BUDGETS["quick"].changed({"breaking_steps": BUDGETS[budget].breaking_steps}))
    settings = {k: v for k, v in suite.settings().items() if k.startswith(("clean", "breaking"))}
    keys = {"settings": settings, "conditions": suite.conditions(), "normaliser": "english"}
    plan = Plan(data=str(home / "clip.csv"), model=model, seed=seed, **keys)
    done = list(run_plan(plan, home / "run", for_audit=True).jobs())
    judged, known = list(outcomes(done, suite, "english")), figures.definitions(suite.budget)
    costs = [sum(job.result[key] for job in done) for key in ("steps", "passes")]
    return [round(x, 3) for x in (*(figures.figure(known[k], judged).value for k in KEYS), *costs)]


def by_clip(model: str, run: str, key: str = BREAKING) -> dict[str, float]:
    """Of the present search alone."""
    rows = matching(ROWS, model=model, run=run, search_version=VERSION)
    return {row["clip"]: float(row[key]) for row in rows}


def shared(key: str = BREAKING) -> dict[str, list[float]]:
    """The values of each model with enough clips, on those that all have, the most robust first."""
    every = {model: by_clip(model, "default") for model in MODELS}
    points = {model: found for model, found in every.items() if len(found) >= LEAST_CLIPS}
    names = sorted(set.intersection(*map(set, points.values())))
    ranked = sorted(points, key=lambda model: median(map(points[model].get, names)))
    return {model: list(map(by_clip(model, "default", key).get, names)) for model in ranked}


def ranking() -> Table:
    noise, wers = shared(NOISE), shared("clean_wer")
    rows = [
        [
            name(model),
            len(points),
            cell(statistics.median(points)),
            cell(statistics.median(noise[model])),
            f"{sum(wers[model]) / len(points):.0%}",
        ]
        for model, points in shared().items()
    ]
    header = ["Model", "Clips", "Breaking point (dB SNR)", "The same for noise", "Clean WER"]
    return Table("ranking", "Breaking points", header, rows)


def pairs() -> Table:
    rows = []
    for (first, ours), (second, theirs) in itertools.combinations(shared().items(), 2):
        change = statistics.median_difference(ours, theirs)
        is_clear = change.low is not None and not change.low <= 0 <= change.high
        told = "yes" if is_clear and abs(change.value) >= LEAST_CHANGE_DB else "no"
        rows.append([name(first), name(second), cell(change), told])
    return Table("pairs", "Paired differences", ["A", "B", "B − A (dB)", "Told apart"], rows)


def shortfalls() -> Table:
    rows = []
    for model in MODELS:
        default, repeat, long = found = [by_clip(model, run) for run in RUNS]
        if not (names := [clip for clip in default if clip in long]):
            continue
        short = [max(run[c] for run in found if c in run) - default[c] for c in names]
        apart = [abs(default[clip] - repeat[clip]) for clip in names if clip in repeat]
        steps = [by_clip(model, run, "steps") for run in RUNS]
        spent = [sum(run.get(clip, 0) for run in steps) for clip in names]
        gaps = (f"{median(each):.1f}; {max(each):.1f}" if each else "–" for each in (short, apart))
        usual = round(sum(steps[0][clip] for clip in names) / len(names))
        rows.append([name(model), len(names), usual, *gaps, round(min(spent))])
    header = ["Model", "Clips", "Steps", "Under the best known (dB)", "Between two seeds (dB)"]
    header.append("Steps behind the best known, at least")
    return Table("shortfalls", "How near the search comes: the median; the worst", header, rows)


def name(model: str) -> str:
    return Path(model).name


def write_docs(tables: list[str]) -> None:
    fill(ROOT / "docs/audit.md", MARKER, "\n".join(tables))
    fill(ROOT / "README.md", MARKER, tables[0].partition("\n\n")[2])
    models = [{"model": name(m), BREAKING: round(median(p), 1)} for m, p in shared().items()]
    stored = json.dumps({"format": 1, "models": models}, indent=2)
    (ROOT / "src/mishear/data/audits.json").write_text(stored + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?", help="holds speech/manifest.csv")
    parser.add_argument("-o", "--output", type=Path, default=Path("audits"))
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--runs", nargs="+", default=list(RUNS), choices=RUNS)
    parser.add_argument("--clips", type=int, default=12, help="each of another speaker")
    parser.add_argument("--docs", action="store_true", help="rewrite the tables in the docs")
    given = parser.parse_args()
    if given.data:
        measure(given.data, given.output, given.models, given.runs, given.clips)
    tables = [table.markdown() for table in (ranking(), pairs(), shortfalls()) if table.rows]
    if given.docs:
        write_docs(tables)
    print(*tables, sep="\n")


if __name__ == "__main__":
    main()
