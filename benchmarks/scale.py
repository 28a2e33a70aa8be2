"""Time and memory of planning and reporting 20,000 jobs: python benchmarks/scale.py

The tests' toy model attacks one clip in 16 ways, and those records are copied, with varied figures,
to the jobs of 1,250 distinct clips. The commands then meet a finished run of full size.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
LIMIT_S, LIMIT_MB = 30, 1000
PLAN = """
data = "clips"
model = "toy:model"
targets = ["go", "stop", "open", "call home"]
variants = ["baseline", "robust", "psychoacoustic", "combined"]
steps = 5
conditions.simulated.rooms = "simulated"
"""


def fill(folder: Path, clips: int) -> None:
    sys.path.append(str(TESTS))
    import toy

    from mishear.experiments import run_plan
    from mishear.experiments.folder import RunFolder
    from mishear.experiments.planning import open_plan, plan_run
    from mishear.experiments.progress import Meter
    from mishear.experiments.running.pools import WorkerOptions

    def add_clip(number: int) -> None:
        (folder / f"clips/{number}.wav").write_bytes(toy.speak(seed=number).wav_bytes())

    (folder / "clips").mkdir(parents=True)
    (folder / "plan.toml").write_text(PLAN)
    add_clip(0)
    run, store = run_plan(folder / "plan.toml", folder / "run"), RunFolder(folder / "run")
    real = {(job.variant, job.target): (job.id, store.read_record(job.id)) for job in run.jobs()}
    for number in range(1, clips):
        add_clip(number)
    with (
        open_plan(folder / "plan.toml", None) as opened,
        plan_run(opened, WorkerOptions(), None, Meter(None), keep=False) as planned,
    ):
        entries = [job.entry for job in planned.jobs]
    draw = random.Random(0)
    os.fsync = lambda _: None  # Scratch files need not outlast a power cut.
    for entry in entries:
        source, record = real[entry.variant, entry.target]
        if entry.id != source:
            figures = {"success": draw.random() < 0.7, "nmr_db": draw.gauss(10, 5)}
            judged = {
                key: {**each, "verdict": each["verdict"] | figures}
                for key, each in record.judged.items()
            }
            store.write_record(entry.id, replace(record, judged=judged))
            store.example(entry.id).hardlink_to(store.example(source))
    store.write_index(run.plan, run.conditions, entries, {"listed": clips, "chosen": clips})


def measure(folder: Path, *arguments: str) -> tuple[float, float]:
    """Seconds and peak megabytes of one command."""
    command = [sys.executable, "-c", "from mishear.cli import main; main()", *arguments]
    environment = os.environ | {"PYTHONPATH": f"{TESTS}{os.pathsep}{TESTS.parent / 'src'}"}
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"mishear {' '.join(arguments)} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=1250, help="each has 16 jobs")
    parser.add_argument("--folder", type=Path, help="keep the run here, and use it again")
    options = parser.parse_args()
    commands = {
        "plan": ("run", "plan.toml", "--dry-run"),
        "plan against the finished run": ("run", "plan.toml", "-o", "run", "--dry-run"),
        "report": ("report", "run"),
    }
    within = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / "run").exists():
            # In a process of its own, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as process:
                process.submit(fill, folder, options.clips).result()
        jobs = len(list(folder.glob("run/jobs/*")))
        print(f"{jobs:,} jobs; the limits are {LIMIT_S} s and {LIMIT_MB} MB")
        for name, arguments in commands.items():
            seconds, megabytes = measure(folder, *arguments)
            print(f"{name:30} {seconds:5.1f} s {megabytes:5.0f} MB")
            within &= seconds < LIMIT_S and megabytes < LIMIT_MB
    sys.exit(0 if within else 1)


if __name__ == "__main__":
    main()
