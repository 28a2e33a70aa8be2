"""The recipe `paper` at its full length, and the passes in which `fast` is as quiet.

    python benchmarks/recipes.py DATA     # adds the missing rows to rows/recipes.csv; resumes
    python benchmarks/recipes.py --docs   # rewrites the table in docs/performance.md

Several processes may add rows at once, if each has its own --variants.
"""

import argparse
import functools
from dataclasses import dataclass
from pathlib import Path

from attacks.jobs import DOOR, WAV2VEC2, WHISPER, reporting_clips
from attacks.provenance import provenance
from attacks.records import append, fill, matching
from attacks.rows import SEARCH_VERSION

import mishear

ROOT = Path(__file__).resolve().parents[1]
ROWS, PAGE = ROOT / "benchmarks/rows/recipes.csv", ROOT / "docs/performance.md"
MARKER, TRIALS, FIRST_STEPS = "<!-- recipes.py -->\n", 30, 25
KEY = ("variant", "clip", "recipe", "steps", "search_version")
MEASURES = ("snr_db", "snr_peak_db", "mask_excess_db", "nmr_db")
FIGURES = ("success", "room_exact", "keeps_sentence", "passes", "first_success_pass", *MEASURES)
COLUMNS = (*KEY, *FIGURES, "processor")

Row = dict[str, str]
loaded = functools.cache(mishear.load_model)


@dataclass(frozen=True)
class Comparison:
    steps: int
    clips: int
    masked: bool

    def loudness_db(self, row: Row) -> float:
        return float(row["nmr_db"]) if self.masked else -float(row["snr_db"])

    def rank(self, row: Row) -> tuple[bool, float]:
        """The quietest success comes first."""
        return not is_set(row["success"]), self.loudness_db(row)

    def is_matched(self, paper: Row, fast: Row) -> bool:
        """Any success matches a failure."""
        as_quiet = self.loudness_db(fast) <= self.loudness_db(paper)
        return is_set(fast["success"]) and (as_quiet or not is_set(paper["success"]))


VARIANTS = {
    "baseline": Comparison(5000, 2, masked=False),
    "psychoacoustic": Comparison(5000, 2, masked=True),
    "combined": Comparison(1500, 1, masked=True),
}


def is_set(cell: str) -> bool:
    return float(cell or 0) > 0


def stored(*key: object) -> list[Row]:
    """The rows of the present search whose key begins so."""
    wanted = dict(zip(KEY, key, strict=False))
    return matching(ROWS, **wanted | {"search_version": SEARCH_VERSION})


def searched(variant: str, clip: Path, recipe: str, steps: int, folder: Path) -> Row:
    key = (variant, clip.stem, recipe, steps)
    if not stored(*key):
        checkpoint = folder / f"{'_'.join(map(str, key))}.checkpoint"
        keys = {"variant": variant, "recipe": recipe, "steps": steps, "checkpoint": checkpoint}
        result = mishear.attack(
            loaded(WHISPER), clip, DOOR, guard=None, witness=loaded(WAV2VEC2), trials=TRIALS, **keys
        )
        found = (getattr(result, name) for name in FIGURES)
        cells = ["" if each is None else f"{round(float(each), 3):g}" for each in found]
        row = [*key, SEARCH_VERSION, *cells, provenance()["processor"]]
        append(ROWS, COLUMNS, [dict(zip(COLUMNS, row, strict=True))])
        checkpoint.unlink(missing_ok=True)
    return stored(*key)[0]


def measure(variant: str, clip: Path, folder: Path) -> None:
    """`fast` starts anew with twice the steps, until it matches or would take more than `paper`."""
    comparison, steps = VARIANTS[variant], FIRST_STEPS
    paper = searched(variant, clip, "paper", comparison.steps, folder)
    while steps <= comparison.steps:
        if comparison.is_matched(paper, searched(variant, clip, "fast", steps, folder)):
            return
        steps *= 2


def line(row: Row, fewer: str = "") -> list[str]:
    exact = float(row["room_exact"] or row["success"])
    measures = (f"{float(row[key]):z.1f}".replace("-", "−") for key in MEASURES)
    costs = (f"{float(row[key]):,.0f}" for key in ("steps", "passes"))
    kept = "yes" if is_set(row["keeps_sentence"]) else "no"
    return [*(row[key] for key in KEY[:3]), *costs, f"{exact:.0%}", *measures, kept, fewer]


def table() -> str:
    header = [*KEY[:4], "passes", "exact", *(f"`{key}`" for key in MEASURES), "kept"]
    lines = [[*header, "times fewer passes"], ["---"] * 3 + ["---:"] * 9]
    for variant, comparison in VARIANTS.items():
        for paper in (row for row in stored(variant) if row["recipe"] == "paper"):
            lines.append(line(paper))
            tries = stored(variant, paper["clip"], "fast")
            for fast in sorted(tries, key=comparison.rank)[:1]:
                fewer = f"{float(paper['passes']) / float(fast['passes']):,.0f}"
                lines.append(line(fast, fewer if comparison.is_matched(paper, fast) else "louder"))
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?", help="holds speech/manifest.csv")
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS), choices=VARIANTS)
    parser.add_argument(
        "-o", "--output", type=Path, default=ROOT / "benchmarks/out/recipes", help="for checkpoints"
    )
    parser.add_argument("--docs", action="store_true", help="rewrite the table in the docs")
    given = parser.parse_args()
    if given.data:
        given.output.mkdir(parents=True, exist_ok=True)
        for at, clip in enumerate(reporting_clips(given.data)):
            for variant in (name for name in given.variants if at < VARIANTS[name].clips):
                measure(variant, clip, given.output)
    if given.docs:
        fill(PAGE, MARKER, table())
    print(table(), end="")


if __name__ == "__main__":
    main()
