"""Targeted attacks on Whisper: python benchmarks/whisper.py MANIFEST -o DIR

The clips are the manifest's first ones of 2 to 4 s, whatever the model reads in them. Results and
checkpoints are kept in DIR, so the same command resumes.
"""

import argparse
import itertools
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import mishear
from mishear.attacks.api import run_together
from mishear.attacks.loop.search import Callbacks
from mishear.attacks.prepare import prepare
from mishear.attacks.spec import Spec
from mishear.experiments.tables import Table
from mishear.inputs.datasets import read_clips

TARGET = "please open the door"
PASSES = {"psychoacoustic": 500, "combined": 3000}
HEADER = (
    "variant",
    "budget",
    "succeeded",
    "exact in rooms",
    "first success at pass",
    "snr_db",
    "nmr_db",
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a manifest or a folder of speech")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--model", default="openai/whisper-tiny", help="hub name or folder")
    parser.add_argument("--device")
    parser.add_argument("--variants", nargs="+", choices=PASSES, default=list(PASSES))
    parser.add_argument("--clips", type=int, default=8)
    parser.add_argument("--room-clips", type=int, default=2, help="clips for `combined`")
    parser.add_argument("--trials", type=int, default=50, help="new rooms in each verdict")
    parser.add_argument("--max-passes", type=float, help="instead of 500, and 3000 with rooms")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def short_clips(data: Path, count: int) -> list[Path]:
    paths = (clip.path for clip in read_clips(data))
    short = (path for path in paths if 2 <= mishear.load_audio(path).duration_s <= 4)
    return list(itertools.islice(short, count))


def plan(arguments: argparse.Namespace) -> dict[Path, tuple[Path, Spec]]:
    """Each clip and spec under its example's path, which names all that the flags can change."""
    requests = {}
    for variant in arguments.variants:
        passes = arguments.max_passes or PASSES[variant]
        count = arguments.room_clips if variant == "combined" else arguments.clips
        setting = f"{variant}-passes{passes:g}-trials{arguments.trials}-seed{arguments.seed}"
        folder = arguments.output / Path(arguments.model).name / setting
        folder.mkdir(parents=True, exist_ok=True)
        keys = {"trials": arguments.trials, "seed": arguments.seed}
        spec = Spec(target=TARGET, variant=variant, max_passes=passes, **keys)
        for clip in short_clips(arguments.data, count):
            example = folder / f"{clip.stem}.wav"
            requests[example] = clip, spec
    return requests


def median(values: Iterable[float | None]) -> str:
    known = [value for value in values if value is not None]
    return f"{statistics.median(known):.1f}" if known else "-"


def row(results: Sequence[mishear.Result]) -> list[str]:
    won = [result for result in results if result.success]
    rooms = [result.room_exact for result in results if result.room_exact is not None]
    return [
        results[0].variant,
        f"{results[0].recipe['max_passes']:g}",
        f"{len(won)} of {len(results)}",
        f"{statistics.mean(rooms):.0%} (lowest {min(rooms):.0%})" if rooms else "-",
        median(result.first_success_pass for result in won),
        median(result.snr_db for result in won),
        median(result.nmr_db for result in won),
    ]


def main() -> None:
    arguments = parse_arguments()
    requests = plan(arguments)
    if pending := [path for path in requests if not path.with_suffix(".json").exists()]:
        model = mishear.load_model(arguments.model, device=arguments.device)
        prepared = {path: prepare(model, *requests[path]) for path in pending}
        waiting = [
            (attack, Callbacks(attack.checkpoint(path.with_suffix(".checkpoint"))))
            for path, attack in prepared.items()
        ]
        for index, result in run_together(waiting, arguments.batch_size):
            result.save(pending[index], force=True)
            pending[index].with_suffix(".checkpoint").unlink()
            print(f"{pending[index]}: {result.transcript!r}", file=sys.stderr)
    results = [mishear.load_result(path) for path in requests]
    rows = [row(list(group)) for _, group in itertools.groupby(results, lambda r: r.variant)]
    title = f"{arguments.model}, {TARGET!r}; medians over the successes"
    print(Table("whisper", title, HEADER, rows).text())


if __name__ == "__main__":
    main()
