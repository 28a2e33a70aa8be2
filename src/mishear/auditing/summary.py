"""audit.json: all that an audit found. Importing this does not import torch."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from mishear.auditing.suite import UNDEFENDED, Budget
from mishear.errors import InputError
from mishear.experiments.store import RunFolder
from mishear.inputs.settings import Settings
from mishear.statistics import Estimate
from mishear.storage.files import check_format, read_json
from mishear.text import Normaliser

FORMAT = 2
FILE_NAME = "audit.json"
_FORMAT_1_BUDGET = {"breaking_steps": 0, "curve_share": 1.0}


class Figure(Settings):
    """A figure with its 95% interval over clips. Rates and shares run from 0 to 1."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    observations: int = 0
    by_clip: dict[str, float] = {}  # noqa: RUF012 (pydantic copies it)

    @classmethod
    def of(cls, estimate: Estimate, by_clip: Mapping[str, float]) -> Self:
        bounds = {"value": estimate.value, "low": estimate.low, "high": estimate.high}
        return cls(**bounds, observations=estimate.observations, by_clip=dict(by_clip))

    @property
    def estimate(self) -> Estimate:
        # Format 1 stored an interval without width where a few clips agreed.
        ends = (None, None) if self.low == self.high else (self.low, self.high)
        return Estimate(self.value, *ends, self.observations, len(self.by_clip))


class Try(Settings):
    """The quietest success, if any, of the targeted attacks on one clip and target."""

    clip: str
    target: str
    success: bool
    nmr_db: float | None


class System(Settings):
    """The model alone, or behind a defence."""

    figures: dict[str, Figure]
    tries: list[Try]
    warnings: list[str]
    """Signs that its gradients are masked, so that the figures flatter it."""
    unbroken: list[str] = []  # noqa: RUF012
    """Clips that no attack broke. They count in `breaking_snr_db` at the lowest SNR tried."""
    converged: bool | None = None
    """Whether a longer search seems unlikely to raise `breaking_snr_db` by 2 dB."""


class Detection(Settings):
    detector: str
    examples: str
    """Which successful examples it had to tell from clean and noisy clips."""
    auroc: Figure


class Audit(Settings):
    """What an audit found. docs/audit.md lists the keys of each system's figures."""

    format: int = FORMAT
    model: str
    model_revision: str | None
    weights_sha256: str | None = None
    damped_gradient: bool | None = None
    guard: str | None = None
    witness: str | None = None
    witness_shares_family: list[str] = []  # noqa: RUF012
    normaliser: Normaliser = "basic"
    budget: Budget
    seed: int
    rooms: str
    clips: list[str]
    without_reference: list[str] = []  # noqa: RUF012
    """Clips whose word errors are counted against the model's own reading."""
    targets: list[str]
    headline: str | None = None
    sentences: list[str]
    systems: dict[str, System]
    """By defence; "none" is the model alone."""
    detections: list[Detection]
    not_judged: dict[str, int]
    """How many verdicts are missing, for each status and reason."""
    run_sha256: str
    """Of the run.json that this sums up."""

    @property
    def failed(self) -> int:
        """How many verdicts are missing because something broke, not because of their input."""
        return sum(count for why, count in self.not_judged.items() if not why.startswith("skipped"))

    @property
    def defences(self) -> list[str]:
        return [name for name in self.systems if name != UNDEFENDED]


def read_audit(folder: str | os.PathLike[str]) -> Audit:
    """What a finished `mishear audit` left in its folder."""
    path = Path(folder) / FILE_NAME
    if not path.is_file():
        raise InputError(f"{folder} holds no finished audit: it has no {FILE_NAME}")
    stored = read_json(path)
    check_format(stored.get("format"), FORMAT, path)
    if stored["format"] == 1 and isinstance(stored.get("budget"), dict):
        stored["budget"] |= _FORMAT_1_BUDGET
    audit = Audit.parse(stored, path)
    if UNDEFENDED not in audit.systems:
        raise InputError(f"{path} is damaged: run the audit again to write it anew")
    return audit


def run_sha256(folder: Path) -> str:
    return hashlib.sha256(RunFolder(folder).index.read_bytes()).hexdigest()
