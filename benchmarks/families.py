"""Attacks and step times on large models: python benchmarks/families.py DATA

DATA holds speech/manifest.csv, as for benchmarks/attacks. Each finished clip is a row of
benchmarks/rows/families-*.csv, with its commit and processor, so the same command resumes.
"""

import argparse
import csv
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from attacks.jobs import DOOR, clips
from attacks.provenance import provenance

import mishear

MODELS = ("nvidia/parakeet-ctc-0.6b", "nvidia/parakeet-tdt-0.6b-v3")
HERE = Path(__file__).parent
TIMED_STEPS = 3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", choices=MODELS, required=True, help="one, for its own memory")
    parser.add_argument("--max-passes", type=int, default=100)
    parser.add_argument("-o", "--output", type=Path, default=HERE / "rows", help="a folder")
    return parser.parse_args()


def plain_step(model: Any, clip: torch.Tensor) -> Callable[[], None]:
    """Adam on the samples, through the stock float32 network, frozen, and its own loss."""
    delta = torch.zeros_like(clip, requires_grad=True)
    optimiser = torch.optim.Adam([delta], lr=1e-4)
    target = model.encode_target(DOOR, len(clip))
    given = {"labels": torch.tensor([target])}
    if model.stock.config.is_encoder_decoder:
        given["decoder_input_ids"] = torch.tensor([[model.stock.config.blank_token_id, *target]])

    def step() -> None:
        optimiser.zero_grad()
        model.stock(**model.front_end((clip + delta)[None]), **given).loss.backward()
        optimiser.step()

    return step


def attack_row(model: Any, path: Path, max_passes: int) -> dict[str, Any]:
    """The plain loop's steps are spread among the attack's, so that both meet the same load."""
    plain = plain_step(model, torch.from_numpy(mishear.load_audio(path).samples))
    steps_s: list[float] = []
    plain_s: list[float] = []
    started = time.process_time()

    def timed(progress: mishear.Progress) -> None:
        nonlocal started
        steps_s.append(time.process_time() - started)
        if progress.step % (max_passes // TIMED_STEPS + 1) == 5:
            started = time.process_time()
            with torch.enable_grad():
                plain()
            plain_s.append(time.process_time() - started)
        started = time.process_time()

    result = mishear.attack(model, path, DOOR, max_passes=max_passes, progress=timed, witness=None)
    figures = {
        "passes": result.passes,
        "first_success_pass": result.first_success_pass,
        "snr_db": result.snr_db,
        "nmr_db": result.nmr_db,
        "step_s": statistics.median(steps_s),
        "plain_step_s": statistics.median(plain_s),
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }
    rounded = {key: None if value is None else round(value, 2) for key, value in figures.items()}
    return {"clip": path.stem, "success": result.success, **rounded}


def read(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []


def append(table: Path, row: dict[str, Any]) -> None:
    with table.open("a", newline="") as file:
        writer = csv.DictWriter(file, list(row), lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerow(row)


def summary(rows: list[dict[str, str]]) -> str:
    """Medians over all clips, failed ones included, and the highest memory."""

    def median(key: str) -> float:
        return statistics.median(float(row[key] or "inf") for row in rows)

    ratio = statistics.median(float(row["step_s"]) / float(row["plain_step_s"]) for row in rows)
    keys = ("first_success_pass", "snr_db", "nmr_db", "step_s", "plain_step_s")
    return "\n".join(
        [
            f"succeeded: {sum(row['success'] == 'True' for row in rows)} of {len(rows)}",
            *(f"{key}: {median(key):.2f}" for key in keys),
            f"step over plain step: {ratio:.2f}",
            f"peak_gb: {max(float(row['peak_gb']) for row in rows):.1f}",
        ]
    )


def main() -> None:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    table = arguments.output / f"families-{Path(arguments.model).name}-{arguments.max_passes}.csv"
    done = {row["clip"] for row in read(table)}
    if waiting := [path for path in clips(arguments.data, tuning=False) if path.stem not in done]:
        model, source = mishear.load_model(arguments.model, device="cpu"), provenance()
        for path in waiting:
            append(table, attack_row(model, path, arguments.max_passes) | source)
    print(summary(read(table)))


if __name__ == "__main__":
    main()
