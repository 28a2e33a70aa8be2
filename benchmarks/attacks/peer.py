"""The Carlini and Wagner attack of asr-attacks, with its defaults, counted as we count ours."""

import importlib
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from jobs import Job

from mishear import Audio, load_audio
from mishear.text import normalise

REQUIREMENT = "asr-attacks==0.3.0"


class Peer:
    def __init__(self, model: str, device: torch.device, folder: Path) -> None:
        library = _installed(folder / "asr-attacks")
        self._backend = library.HuggingFaceCTCBackend(model, device)
        self._attacker = library.ASRAttacker(self._backend, verbose=False)

    def attack(self, job: Job) -> tuple[Audio, dict]:
        """`job.budget` counts its steps alone, so its decodes come free."""
        backend, started, cost = self._backend, time.process_time(), {"passes": 0.0}
        logits, decode = type(backend).logits, type(backend).decode

        def counted(audio: torch.Tensor) -> torch.Tensor:
            cost["passes"] += 1 if torch.is_grad_enabled() else 1 / 3
            return logits(backend, audio)

        def watched(audio: torch.Tensor) -> str:
            transcript = decode(backend, audio)
            if normalise(transcript) == job.case.target:
                cost.setdefault("first_success_pass", cost["passes"])
                cost.setdefault("first_success_cpu_s", time.process_time() - started)
            return transcript

        backend.logits, backend.decode = counted, watched
        speech = load_audio(job.clip)
        arguments = {"audio": speech.samples, "target": job.case.target.upper(), "targeted": True}
        samples = self._attacker.cw(**arguments, num_iter=job.budget)
        example = Audio(np.asarray(samples, np.float32).ravel(), speech.rate)
        return example, cost | {"cpu_s": time.process_time() - started}


def _installed(folder: Path):
    """Installed beside the results, never into the environment."""
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--target", folder, REQUIREMENT], check=True)
    sys.path.append(str(folder))
    return importlib.import_module("asr_attacks")
