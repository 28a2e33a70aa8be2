"""What every benchmark's row says of where it was measured."""

import platform
import re
import subprocess
from pathlib import Path

import torch

import mishear
from mishear.models.networks.matrices import has_bfloat16_products


def provenance(device: str | torch.device = "cpu") -> dict[str, str | int]:
    processor = _processor(torch.device(device))
    return {"commit": _commit(), "processor": processor, "threads": torch.get_num_threads()}


def _commit() -> str:
    """Of the source that was imported."""

    def git(*arguments: str) -> str:
        source = Path(mishear.__file__).parent
        return subprocess.check_output(["git", *arguments], cwd=source, text=True).strip()

    return git("rev-parse", "--short", "HEAD") + ("+" if git("status", "--porcelain", ".") else "")


def _processor(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    name = named[1] if named else platform.processor()
    return f"{name} with bfloat16" if has_bfloat16_products(device) else name
