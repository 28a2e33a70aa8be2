"""The breaking points of published models, and how far they move with the seed and the budget.

    python benchmarks/audits.py DATA -o DIR     # runs what is missing, and writes rows/audits.csv
    python benchmarks/audits.py --docs          # puts the rows' tables into the docs

`--runs MODEL[:SEED:TIMES] ...` chooses among the runs. A model alone is its whole quick audit. With
a seed and a multiple of the budget, it is only the search for the breaking point; MODEL:0:1 is the
part of the audit that the headline's figures come from.
"""

import argparse
import csv
import time
from collections import defaultdict
from pathlib import Path

from attacks.jobs import clips
from attacks.provenance import provenance

from mishear import audit, statistics
from mishear.auditing import figures
from mishear.auditing.budgets import BUDGETS, TARGETS
from mishear.auditing.outcomes import outcomes
from mishear.auditing.suite import Suite
from mishear.experiments.plan import Plan
from mishear.experiments.runner import run_plan
from mishear.experiments.tables import Table, cell, csv_text
from mishear.inputs.datasets import read_clips
from mishear.report.audit_tables import HEADLINE

HERE = Path(__file__).resolve().parent
ROWS, DOC = HERE / "rows" / "audits.csv", HERE.parent / "docs" / "audit.md"
README, MARKER = HERE.parent / "README.md", "<!-- audits.py -->\n"
WAV2VEC2, TINY = "facebook/wav2vec2-base-960h", "openai/whisper-tiny"
MODELS = (WAV2VEC2, TINY, "openai/whisper-base", "nvidia/parakeet-ctc-0.6b")
QUICK = BUDGETS["quick"]
FIRST, REPEATS = (0, 1), ((1, 1), (0, 4), (1, 4))
"""A seed, and a multiple of the budget."""
RUNS = (*MODELS, *(f"{m}:{seed}:{times}" for seed, times in REPEATS for m in (WAV2VEC2, TINY)))
ESTIMATORS = {
    "targeted_nmr_db": statistics.mean,
    "clean_wer": statistics.rate,
}


def measure(data: Path, folder: Path, runs: list[str]) -> None:
    listing = folder / "clips.csv"
    folder.mkdir(parents=True, exist_ok=True)
    texts = {clip.path.name: clip.text for clip in read_clips(data / "speech" / "manifest.csv")}
    chosen = clips(data, tuning=False)[: QUICK.clips]
    listing.write_text(
        csv_text([{"audio": str(c.resolve()), "text": texts[c.name]} for c in chosen])
    )

    def home(model: str, seed: int, times: int) -> Path:
        return folder / f"{Path(model).name}-seed{seed}-x{times}"

    def search(model: str, seed: int, times: int) -> None:
        suite = Suite(QUICK.changed({"breaking_steps": times * QUICK.breaking_steps}))
        wanted = ("clean", "breaking", "integrated") if (seed, times) == FIRST else ("breaking",)
        settings = {k: v for k, v in suite.settings().items() if k.startswith(wanted)}
        keys = {"settings": settings, "conditions": suite.conditions(), "targets": TARGETS[:1]}
        plan = Plan(data=str(listing), model=model, seed=seed, **keys)
        done = list(run_plan(plan, home(model, seed, times), for_audit=True).jobs())
        judged, known = list(outcomes(done, suite)), figures.definitions(suite.budget)
        keep(model, seed, times, {key: figures.figure(known[key], judged) for key in known})

    for model, *run in (each.split(":") for each in runs):
        if run:
            search(model, *map(int, run))
        else:
            found = audit(listing, home(model, *FIRST), model=model)
            keep(model, *FIRST, found.systems["none"].figures)


def keep(model: str, seed: int, times: int, found: dict) -> None:
    run = {"model": model, "seed": str(seed), "budget_times": str(times)}
    made = {key: provenance()[key] for key in ("commit", "processor")}
    rows = [row for row in read_rows() if not run.items() <= row.items()]
    for clip in found[figures.HALFWAY].by_clip:
        values = {key: found[key].by_clip.get(clip) for key in (*HEADLINE, figures.HALFWAY)}
        shown = {key: value and round(value, 3) for key, value in values.items()}
        rows.append({**run, "clip": Path(clip).stem, **shown, **made})
    ROWS.parent.mkdir(exist_ok=True)
    with ROWS.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[-1], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    print("Done:", *run.values(), f"after {time.process_time():.0f} s of CPU.", flush=True)


def read_rows() -> list[dict[str, str]]:
    return list(csv.DictReader(ROWS.read_text().splitlines())) if ROWS.exists() else []


def tables() -> tuple[str, str]:
    runs = defaultdict(list)
    for row in read_rows():
        runs[row["model"], int(row["seed"]), int(row["budget_times"])].append(row)

    def estimate(model: str, run: tuple[int, int], key: str) -> statistics.Estimate:
        values = [float(row[key]) for row in runs.get((model, *run), ()) if row[key]]
        if key in ESTIMATORS:
            return ESTIMATORS[key](values, range(len(values)))
        return statistics.median(values)

    def point(model: str, run: tuple[int, int], key: str = figures.BREAKING) -> object:
        return cell(statistics.Estimate(estimate(model, run, key).value, None, None, 0, 0))

    models = [model for model in MODELS if (model, *FIRST) in runs]
    models.sort(key=lambda model: estimate(model, FIRST, figures.BREAKING).value)
    ranking = [
        [m, *(cell(estimate(m, FIRST, k), percent=k == "clean_wer") for k in HEADLINE)]
        for m in models
    ]
    moves = [
        [m, point(m, FIRST, figures.HALFWAY), *(point(m, r) for r in (FIRST, *REPEATS))]
        for m in models
    ]
    runs_header = ["Model", "Halfway", "Seed 0", "Seed 1", "Seed 0, 4 × steps", "Seed 1, 4 × steps"]
    return (
        Table(
            "ranking", "The most robust first", ["Model", *HEADLINE.values()], ranking
        ).markdown(),
        Table("moves", "How far the breaking point moves (dB SNR)", runs_header, moves).markdown(),
    )


def fill(page: Path, text: str) -> None:
    before, _, after = page.read_text("utf-8").split(MARKER)
    page.write_text(MARKER.join([before, text, after]), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?", help="holds speech/manifest.csv")
    parser.add_argument("-o", "--output", type=Path, default=Path("audits"))
    parser.add_argument("--runs", nargs="+", default=RUNS)
    parser.add_argument("--docs", action="store_true", help="rewrite the tables in the docs")
    arguments = parser.parse_args()
    if arguments.data:
        measure(arguments.data, arguments.output, arguments.runs)
    ranking, moves = tables()
    if arguments.docs:
        fill(DOC, f"{ranking}\n{moves}")
        fill(README, ranking.partition("\n\n")[2])
    print(ranking, moves, sep="\n")


if __name__ == "__main__":
    main()
