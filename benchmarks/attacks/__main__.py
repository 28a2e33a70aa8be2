"""mishear's recipes beside asr-attacks 0.3.0, on the default model.

    python benchmarks/attacks DATA -o DIR fast:300 paper:1000:2 peer-cw:500

DATA holds speech/, rooms/ and devices/, each with a manifest.csv. A suite is NAME:PASSES, or
NAME:PASSES:CLIPS for its first clips only. The same command resumes, several may share DIR, and
with no suite it only reads the examples with Whisper and prints the tables.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from itertools import islice
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from jobs import SUITES, Job, suite
from mishear.attacks.request import AttackRequest
from peer import Peer
from summary import summarise

import mishear
from mishear.attacks.api import run_requests
from mishear.files import read_json, strict_json, write_atomically
from mishear.models.load import choose_device
from mishear.models.names import DEFAULT_MODEL


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("suites", nargs="*", help=", ".join(SUITES))
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="the default model, or its folder")
    parser.add_argument("--listener", default="openai/whisper-base", help="never attacked")
    parser.add_argument("--device")
    parser.add_argument("--batch", type=int, default=1, help="attacks at once")
    parser.add_argument("--trials", type=int, default=30, help="rooms in each verdict")
    return parser.parse_intermixed_args()


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments, self._folder = arguments, arguments.output
        self._device = choose_device(arguments.device)
        self._model = mishear.load_model(arguments.model, device=self._device)
        self._peer = cache(lambda: Peer(arguments.model, self._device, self._folder))

    def run(self, jobs: Sequence[Job]) -> None:
        while True:
            with ExitStack() as locks:
                mine = list(islice(self._claimed(jobs, locks), self._arguments.batch))
                if not mine:
                    return
                self._run_ours([job for job in mine if not job.method.startswith("peer")])
                for job in mine:
                    if job.method.startswith("peer"):
                        self._record(job, *self._peer().attack(job))

    def _claimed(self, jobs: Sequence[Job], locks: ExitStack) -> Iterator[Job]:
        for job in jobs:
            with suppress(Timeout):
                locks.enter_context(FileLock(self._path(job, ".lock"), timeout=0))
                if not self._path(job, ".json").exists():
                    yield job

    def _run_ours(self, jobs: Sequence[Job]) -> None:
        started, found_s = time.monotonic(), {}

        def request(job: Job) -> AttackRequest:
            def watch(step: mishear.Progress) -> None:
                # After resuming, the time to the first success is not known.
                if step.step == 1:
                    found_s[job.name] = None
                if step.found and found_s.get(job.name, 0) is None:
                    found_s[job.name] = time.monotonic() - started

            return AttackRequest(
                job.clip,
                job.target,
                job.variant,
                mishear.load_recipe(job.method, job.variant).changed(job.changes),
                max_passes=job.passes,
                rooms=job.rooms,
                trials=1,
                checkpoint=self._path(job, ".checkpoint"),
                progress=watch,
            )

        requests = [request(job) for job in jobs]
        for index, result in run_requests(self._model, requests, batch_size=len(jobs) or 1):
            cost = {
                key: getattr(result, key) for key in ("passes", "first_success_pass", "seconds")
            }
            job = jobs[index]
            self._record(job, result.audio, cost | {"first_success_s": found_s.get(job.name)})
            self._path(job, ".checkpoint").unlink()

    def _record(self, job: Job, example: mishear.Audio, cost: dict) -> None:
        """Every method's file is judged alike, from disk, as `mishear check` does."""
        path, trials = self._path(job, ".wav"), self._arguments.trials
        write_atomically(path, example.wav_bytes())
        rooms = "simulated" if job.variant in ("robust", "combined") else None
        verdict = mishear.check(
            self._model, path, job.target, original=job.clip, rooms=rooms, trials=trials
        )
        exact = {
            name: mishear.check(self._model, path, job.target, trials=trials, **keys).room_exact
            for name, keys in job.conditions.items()
        }
        on_gpu = self._device.type == "cuda"
        record = {
            **verdict.to_dict(),
            **cost,
            **{key: getattr(job, key) for key in ("method", "variant", "setting")},
            "budget": job.passes,
            "clip": job.clip.name,
            "exact": {"simulated": verdict.room_exact, **exact} if rooms else {},
            "hardware": torch.cuda.get_device_name()
            if on_gpu
            else f"{torch.get_num_threads()} CPU",
        }
        write_atomically(self._path(job, ".json"), strict_json(record))
        print(
            job.name, verdict.success, verdict.snr_db, verdict.nmr_db, record["exact"], flush=True
        )

    def _path(self, job: Job, suffix: str) -> Path:
        return self._folder / f"{job.name}{suffix}"


def listen(arguments: argparse.Namespace) -> list[dict]:
    """All records, with what an independent recogniser reads from the example and the original."""
    listener = cache(lambda: mishear.load_model(arguments.listener, device=arguments.device))
    read = cache(lambda path: mishear.transcribe(listener(), path))
    records = []
    for path in sorted(arguments.output.glob("*.json")):
        record = read_json(path)
        if "heard" not in record:
            record["heard"] = read(path.with_suffix(".wav"))
            record["heard_original"] = read(arguments.data / "speech" / record["clip"])
            write_atomically(path, strict_json(record))
        records.append(record)
    return records


def chosen_jobs(arguments: argparse.Namespace) -> Iterator[Job]:
    for wanted in arguments.suites:
        name, passes, *count = wanted.split(":")
        if name not in SUITES:
            raise SystemExit(f"unknown suite {name!r}: choose from {', '.join(SUITES)}")
        jobs = list(suite(name, int(passes), arguments.data, arguments.output))
        clips = list(dict.fromkeys(job.clip for job in jobs))[: int(count[0]) if count else None]
        yield from (job for job in jobs if job.clip in clips)


def main() -> None:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    with FileLock(arguments.output / "planning.lock"):
        jobs = list(chosen_jobs(arguments))
    if jobs:
        Bench(arguments).run(jobs)
    else:
        print(summarise(listen(arguments), arguments.output / "audibility.png"))


if __name__ == "__main__":
    main()
