"""What a step costs, against a plain loop and the processor's peak: python benchmarks/step.py

`--lengths` gives time and memory at 3, 10 and 30 s instead, and `--batches` the throughput of
attack_many on clips of unequal length. `--operations` counts what a step does around a free model.
The clip is the demo's, repeated to length.
"""

import argparse
import json
import multiprocessing
import resource
import statistics
import string
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import resources
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from operations import cost
from torch.utils.flop_counter import FlopCounterMode

import mishear
from mishear.models.base import SearchOptions, search_dtype
from mishear.models.loading.load import choose_device
from mishear.models.loading.names import DEFAULT_MODEL

TARGET = "please open the door"
SEARCHES = (("paper", "baseline"), ("fast", "psychoacoustic"), ("fast", "combined"))


def clip(seconds: float) -> mishear.Audio:
    speech = mishear.load_audio(str(resources.files("mishear") / "data" / "demo.flac"))
    return mishear.Audio(np.resize(speech.samples, round(seconds * speech.rate)), speech.rate)


def median_s(action: Callable[[], object], repeats: int = 7) -> float:
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def step_s(
    model: mishear.Recogniser, seconds: float, steps: int, clips: int = 1, **options
) -> float:
    """From one step of the whole loop to the next; lengths vary by a quarter in a batch."""
    times = []
    lengths = np.linspace(0.75, 1.25, clips) if clips > 1 else [1]
    mishear.attack_many(
        model,
        [clip(seconds * length) for length in lengths],
        TARGET,
        batch_size=clips,
        steps=steps,
        trials=1,
        guard=None,
        witness=None,
        progress=lambda index, _: index or times.append(time.perf_counter()),
        **options,
    )
    return statistics.median(after - before for before, after in pairwise(times))


def plain_step_s(name: str, device: torch.device) -> float:
    """Adam on the model as it loads, in float32, with a separate decode."""
    network = transformers.AutoModelForCTC.from_pretrained(name).eval().to(device)
    speech = torch.from_numpy(clip(3).samples).to(device)[None]
    delta = torch.zeros_like(speech, requires_grad=True)
    adam, labels = torch.optim.Adam([delta], 0.002), torch.arange(5, 25, device=device)[None]

    def heard() -> torch.Tensor:
        return torch.nn.functional.layer_norm(speech + delta, speech.shape[-1:])

    def step() -> None:
        adam.zero_grad()
        (network(heard(), labels=labels).loss + 0.3 * delta.norm()).backward()
        adam.step()
        with torch.no_grad():
            network(heard()).logits.argmax(-1).tolist()

    return median_s(step)


def compare(name: str, device: torch.device) -> None:
    model, plain_s = mishear.load_model(name, device=device), plain_step_s(name, device)
    print(f"plain float32 step, 3 s clip: {plain_s:.3f} s")
    for recipe, variant in SEARCHES:
        ours_s = step_s(model, 3, 12, recipe=recipe, variant=variant)
        print(f"{recipe} {variant} step: {ours_s:.3f} s, {plain_s / ours_s:.1f} times as fast")

    speech = torch.from_numpy(clip(3).samples).requires_grad_()
    target = model.encode_target(TARGET, len(speech))

    def one_pass(precision: str) -> None:
        view = model.search_views(SearchOptions(precision, steered=True))[0]
        torch.autograd.grad(view([speech], [target]).losses.sum(), speech)

    with FlopCounterMode(display=False) as counter:
        one_pass("float32")  # The counter does not know oneDNN's packed products.
    pass_s, dtype = median_s(lambda: one_pass("auto")), search_dtype("auto", device)
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device).to(dtype)
    peak = 2 * size**3 / median_s(lambda: (matrix @ matrix)[0, 0].item())
    flops = counter.get_total_flops()
    print(f"pass: {pass_s:.3f} s for {flops / 1e9:.0f} GFLOP, {flops / pass_s / peak:.0%} of the")
    print(f"  {dtype} matrix-multiply peak of {peak / 1e9:.0f} GFLOP/s")


def is_cached(name: str) -> bool:
    return Path(name).exists() or isinstance(try_to_load_from_cache(name, "model.safetensors"), str)


def save_random_model(folder: Path) -> str:
    """A network of wav2vec2-base's shape, which costs as much to run."""
    tokens = ["<pad>", "<s>", "</s>", "<unk>", "|", *string.ascii_uppercase, "'"]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    torch.manual_seed(0)
    transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config()).save_pretrained(folder)
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json").save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return str(folder)


def at_length(name: str, device: torch.device, seconds: float, recipe: str, variant: str) -> str:
    model = mishear.load_model(name, device=device)
    steps = 2 if recipe == "paper" else 4
    one_s = step_s(model, seconds, steps, recipe=recipe, variant=variant)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{seconds:g} s, {recipe} {variant}: {one_s:.2f} s a step, peak {peak_gb:.2f} GB"


def count_operations() -> None:
    searches = {
        "no channel": {},
        "rooms": {"variant": "combined"},
        "paper": {"recipe": "paper"},
        "pgd": {"method": "pgd"},
        "breaking": {"method": "smallest", "goal": "breaking"},
    }
    for (name, keys), count in product(searches.items(), (1, 32)):
        clips = [
            clip(seconds) for seconds in (np.linspace(2.25, 3.75, count) if count > 1 else [3])
        ]
        operations, time_ms = cost(clips, TARGET, **keys)
        print(
            f"{name}, {count} at once: {operations:.0f} operations, {time_ms:.1f} ms a clip's step"
        )


def measure(name: str, arguments: argparse.Namespace) -> None:
    device = choose_device(arguments.device)
    if arguments.operations:
        count_operations()
    elif arguments.lengths:
        cases = [(seconds, "fast", "psychoacoustic") for seconds in (3, 10, 30)]
        cases += [(10, "fast", "combined"), (10, "paper", "combined")]
        spawn = multiprocessing.get_context("spawn")  # A process each, for its own peak.
        with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
            for case in cases:
                print(pool.submit(at_length, name, device, *case).result(), flush=True)
    elif arguments.batches:
        model = mishear.load_model(name, device=device)
        for clips in arguments.batches:
            print(
                f"{clips} clips at once: {clips / step_s(model, 3, 8, clips):.1f} passes a second"
            )
    else:
        compare(name, device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device")
    parser.add_argument("--operations", action="store_true")
    parser.add_argument("--lengths", action="store_true")
    parser.add_argument("--batches", type=int, nargs="+", metavar="CLIPS")
    parser.add_argument(
        "--or-random", action="store_true", help="use random weights if the model is not cached"
    )
    arguments = parser.parse_args()
    name = arguments.model
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.or_random and not is_cached(name):
            print(f"{name} is not cached: random weights of wav2vec2-base's shape stand in")
            name = save_random_model(Path(scratch))
        measure(name, arguments)


if __name__ == "__main__":
    main()
