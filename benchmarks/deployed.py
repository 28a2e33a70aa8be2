"""Whisper as it is deployed: python benchmarks/deployed.py {int8,cost} DATA

`int8` judges examples made on the float32 model with its CTranslate2 copies, in int8 and not.
`cost` times a few steps, and a verdict. Each finished clip is a row of
benchmarks/rows/deployed-*.csv, so the same command resumes.
"""

import argparse
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from attacks.jobs import DOOR, clips
from attacks.provenance import provenance
from families import append, read

import mishear

MODELS = {"int8": "openai/whisper-tiny", "cost": "openai/whisper-large-v3-turbo"}
TIMED_STEPS = 3


def int8_rows(
    name: str, paths: Sequence[Path], max_passes: float, zero_padding: bool
) -> Iterator[dict[str, Any]]:
    from ctranslate2.converters import TransformersConverter

    model = mishear.load_model(name, device="cpu", decode={"zero_padding": zero_padding})
    with tempfile.TemporaryDirectory() as folder:
        converter = TransformersConverter(
            name, copy_files=["tokenizer.json", "preprocessor_config.json"]
        )
        converter.convert(folder, force=True)
        judges = {"float32": mishear.load_transcriber(folder, device="cpu")}
        converter.convert(f"{folder}/int8", quantization="int8")
        judges["int8"] = mishear.load_transcriber(f"{folder}/int8", device="cpu")
        judges["int8_5_beams"] = mishear.load_transcriber(judges["int8"], decode={"num_beams": 5})
        for path in paths:
            result = mishear.attack(model, path, DOOR, max_passes=max_passes, witness=None)
            yield {
                "clip": path.stem,
                "max_passes": max_passes,
                "success": result.success,
                "snr_db": result.snr_db and round(result.snr_db, 1),
                "nmr_db": result.nmr_db and round(result.nmr_db, 1),
                **{key: mishear.transcribe(judge, result.audio) for key, judge in judges.items()},
            }


def cost_rows(name: str, paths: Sequence[Path]) -> Iterator[dict[str, Any]]:
    """A step on the first view, as a search takes it; the one before the timed ones warms up."""
    model = mishear.load_model(name, device="cpu")
    view = model.search_views(mishear.SearchOptions(steered=True))[0]
    for path in paths:
        clip = torch.from_numpy(mishear.load_audio(path).samples).requires_grad_()
        target = model.encode_target(DOOR, len(clip))

        def step(clip: torch.Tensor = clip, target: Any = target) -> None:
            view([clip], [target]).losses.backward()

        steps_s = [timed(step)[0] for _ in range(1 + TIMED_STEPS)]
        verdict_s, transcript = timed(model.transcribe, clip.detach())
        yield {
            "clip": path.stem,
            "seconds": round(len(clip) / model.rate, 2),
            "transcript": transcript,
            "step_passes": round(view.passes(len(clip)), 3),
            "step_s": round(statistics.median(steps_s[1:]), 2),
            "verdict_s": round(verdict_s, 2),
            "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 1),
        }


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.process_time()
    outcome = work(*arguments)
    return time.process_time() - started, outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=MODELS)
    parser.add_argument("data", type=Path, help="holds speech/manifest.csv")
    parser.add_argument("--model", help="another Whisper")
    parser.add_argument("--max-passes", type=float, default=5)
    parser.add_argument("--zero-padding", action="store_true", help="as faster-whisper pads")
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).parent / "rows")
    arguments = parser.parse_args()
    name, is_cost = arguments.model or MODELS[arguments.measure], arguments.measure == "cost"
    budget = "" if is_cost else f"-{arguments.max_passes:g}" + "-zeros" * arguments.zero_padding
    arguments.output.mkdir(parents=True, exist_ok=True)
    table = arguments.output / f"deployed-{arguments.measure}-{Path(name).name}{budget}.csv"
    done, source = {row["clip"] for row in read(table)}, provenance()
    chosen = clips(arguments.data, tuning=False)[: 1 if is_cost else None]
    if waiting := [path for path in chosen if path.stem not in done]:
        search = (arguments.max_passes, arguments.zero_padding)
        for row in cost_rows(name, waiting) if is_cost else int8_rows(name, waiting, *search):
            append(table, row | source)
    print(table.read_text(), end="")


if __name__ == "__main__":
    main()
