"""What each part of the fast recipe gains: the search without it, on tuning clips.

    python benchmarks/ablation.py DATA     # adds the missing rows to rows/ablation.csv
    python benchmarks/ablation.py --docs   # rewrites the tables in docs/method.md

Several processes may add rows at once, if each has its own --suites.
"""

import argparse
import functools
import itertools
import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any
from unittest.mock import patch

from attacks.jobs import DOOR, WAV2VEC2, WHISPER, clips
from attacks.provenance import provenance
from attacks.records import append, fill, matching
from attacks.rows import SEARCH_VERSION

import mishear
from mishear.attacks.loop.dry_steps import DrySteps
from mishear.attacks.methods import fast, stages
from mishear.models.families.ctc import hugging_face

ROOT = Path(__file__).resolve().parents[1]
ROWS, PAGE = ROOT / "benchmarks/rows/ablation.csv", ROOT / "docs/method.md"
MARKER, WHOLE, TRIALS = "<!-- ablation.py -->\n", "Nothing", 20
KEY = ("suite", "without", "clip", "search_version")
COLUMNS = (*KEY, "exact", "dry", "nmr_db", "snr_db", "witness_wer", "kept", "processor")

loaded = functools.cache(mishear.load_model)


@dataclass(frozen=True)
class Omission:
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Of the recipe."""
    patched: Callable[[], AbstractContextManager] = nullcontext
    """For a part that no recipe can turn off."""


@dataclass(frozen=True)
class Suite:
    model: str
    witness: str
    variant: str
    steps: int
    omissions: Mapping[str, Omission]


def tuned(**changes: float) -> Omission:
    usual = stages.tuning_for

    def changed(*arguments: Any, **keys: Any) -> stages.Tuning:
        return replace(usual(*arguments, **keys), **changes)

    return Omission(patched=lambda: patch.object(stages, "tuning_for", changed))


def replaced(owner: object, **values: object) -> Omission:
    return Omission(patched=lambda: patch.multiple(owner, **values))


SUITES = {
    "No channel": Suite(
        WAV2VEC2,
        WHISPER,
        "psychoacoustic",
        150,
        {
            WHOLE: Omission(),
            "A damped gradient": Omission({"steered": False}),
            "Less damping to finish": replaced(hugging_face, CLOSE=hugging_face.STEERING),
            "Cooling by failures": tuned(cooling_failures=math.inf),
            "A norm by band": Omission({"penalty": "l2"}),
            "Adam in the STFT": replaced(fast, _WEIGHT_EXPONENT=0, _LOUDNESS_EXPONENT=0),
            "A level boost": Omission({"level_boost": 0}),
        },
    ),
    "Rooms": Suite(
        WHISPER,
        WAV2VEC2,
        "combined",
        250,
        {
            WHOLE: Omission(),
            "A level boost": Omission({"level_boost": 0}),
            "Dry steps": replaced(DrySteps, due=lambda *_: False),
            "Short steps in rooms": Omission({"learning_rate": 0.3}),
            "Sparing the speech": Omission({"spare_speech": False}),
        },
    ),
}


def search(suite: Suite, omission: Omission, clip: Path) -> list[float]:
    keys = {"variant": suite.variant, "steps": suite.steps, "overrides": dict(omission.overrides)}
    with omission.patched():
        result = mishear.attack(
            loaded(suite.model),
            clip,
            DOOR,
            guard=None,
            witness=loaded(suite.witness),
            trials=TRIALS,
            **keys,
        )
    dry = result.transcript == DOOR
    exact = dry if result.room_exact is None else result.room_exact
    found = exact, dry, result.nmr_db, result.snr_db, result.witness_wer, result.keeps_sentence
    return [round(float(each or 0), 3) for each in found]


def stored(*key: str) -> list[dict[str, str]]:
    """The rows of the present search whose key begins so."""
    wanted = dict(zip(KEY, key, strict=False))
    return matching(ROWS, **wanted | {"search_version": SEARCH_VERSION})


def measure(data: Path, names: list[str], count: int) -> None:
    for clip, name in itertools.product(clips(data, tuning=True)[:count], names):
        for part, omission in SUITES[name].omissions.items():
            if not stored(name, part, clip.stem):
                found = search(SUITES[name], omission, clip)
                row = [name, part, clip.stem, SEARCH_VERSION, *found, provenance()["processor"]]
                append(ROWS, COLUMNS, [dict(zip(COLUMNS, row, strict=True))])


def line(name: str, part: str) -> list[str]:
    rows, whole = stored(name, part), {row["clip"]: row for row in stored(name, WHOLE)}
    louder = [float(row["nmr_db"]) - float(whole[row["clip"]]["nmr_db"]) for row in rows]
    return [
        name,
        part,
        f"{fmean(float(row['exact']) for row in rows):.0%}",
        *(f"{sum(float(row[key]) for row in rows):.0f} of {len(rows)}" for key in ("dry", "kept")),
        f"{median(float(row['nmr_db']) for row in rows):z.1f}".replace("-", "−"),
        "" if part == WHOLE else ", ".join(f"{each:+z.1f}" for each in louder).replace("-", "−"),
    ]


def table() -> str:
    header = ["Search", "Left out", "Exact", "With no channel", "Kept", "`nmr_db`"]
    lines = [[*header, "Each clip's change (dB)"], ["---"] * 2 + ["---:"] * 5]
    for name, suite in SUITES.items():
        lines += [line(name, part) for part in suite.omissions if stored(name, part)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="?", help="holds speech/manifest.csv")
    parser.add_argument("--suites", nargs="+", default=list(SUITES), choices=SUITES)
    parser.add_argument("--clips", type=int, default=3)
    parser.add_argument("--docs", action="store_true", help="rewrite the table in the docs")
    given = parser.parse_args()
    if given.data:
        measure(given.data, given.suites, given.clips)
    if given.docs:
        fill(PAGE, MARKER, table())
    print(table(), end="")


if __name__ == "__main__":
    main()
