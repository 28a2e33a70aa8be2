"""audit.json: all that an audit found. Importing this does not import torch."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self, TypeAlias

from mishear.auditing.budgets import Budget
from mishear.auditing.suite import UNDEFENDED
from mishear.errors import InputError
from mishear.experiments.folder import RunFolder
from mishear.experiments.store import read_run
from mishear.inputs.settings import Settings
from mishear.statistics import Estimate
from mishear.storage.files import check_format, file_sha256, read_json
from mishear.text import Normaliser

FORMAT = 3
FILE_NAME = "audit.json"
UNFINISHED = "audit.unfinished"
"""Lies beside audit.json from the start of another audit in its folder until its end."""
_FORMAT_1_BUDGET = {"breaking_steps": 0, "curve_share": 1.0}

Verdict: TypeAlias = Literal["helps", "no clear difference", "harms"]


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
    """Whether each search for the breaking point stopped by itself, with steps to spare."""
    readings: dict[str, str] = {}  # noqa: RUF012
    """What it reads from each clean clip."""
    verdict: Verdict | None = None
    """Of a defence, against the model alone."""


class Detection(Settings):
    detector: str
    examples: str
    """Which successful examples it had to tell from clean and noisy clips."""
    auroc: Figure
    threshold: float | None = None
    detected: Figure | None = None
    """The share that it flags, at the audit's `false_alarms`."""


class Audit(Settings):
    """What an audit found. docs/audit.md lists the keys of each system's figures."""

    format: int = FORMAT
    model: str
    model_revision: str | None
    weights_sha256: str | None = None
    damped_gradient: bool | None = None
    deployed: str | None = None
    goal: str = "target"
    detector: str | None = None
    false_alarms: float | None = None
    evaded_by: Literal["gradient", "choice"] | None = None
    guard: str | None = None
    witness: str | None = None
    witness_shares_family: list[str] = []  # noqa: RUF012
    normaliser: Normaliser = "basic"
    budget: Budget
    search_version: int = 1
    seed: int
    rooms: str
    clips: list[str]
    clip_sha256: dict[str, str] = {}  # noqa: RUF012
    references: dict[str, str] = {}  # noqa: RUF012
    unusable: list[str] = []  # noqa: RUF012
    """Clips that were drawn, but are in no figure."""
    trained_on: int = 0
    """How many clips were never drawn, since the model was hardened on them."""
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
    if is_stale(Path(folder), audit.run_sha256):
        raise InputError(
            f"the audit in {folder} is unfinished, and its {FILE_NAME} is of an earlier one: "
            "run the same command again"
        )
    if audit.format < 3 and RunFolder(Path(folder)).index.exists():
        return audit.model_copy(update=_clips_of_the_run(Path(folder)))
    return audit


def is_stale(folder: Path, sha256: object) -> bool:
    """An audit.json that was copied away from its run stands as it is."""
    has_run = RunFolder(folder).index.exists()
    return (folder / UNFINISHED).exists() or (has_run and sha256 != run_sha256(folder))


def run_sha256(folder: Path) -> str:
    return file_sha256(RunFolder(folder).index)


def _clips_of_the_run(folder: Path) -> dict[str, object]:
    """What formats 1 and 2 leave to the run beside them."""
    clean = [job for job in read_run(folder).jobs() if job.setting == "clean"]
    return {
        "clip_sha256": {job.clip: job.result["input_sha256"] for job in clean if job.result},
        "unusable": [job.clip for job in clean if not job.result],
    }
