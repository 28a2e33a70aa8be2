"""A run's successful examples and their originals, as a Hugging Face audiofolder."""

import hashlib
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from mishear.errors import InputError
from mishear.experiments.folder import RunFolder
from mishear.experiments.store import Job, Run, read_run
from mishear.experiments.tables import csv_text
from mishear.inputs.datasets import read_clips
from mishear.report.flatten import INTEGRATED, NO_ATTACK, ROOM_VARIANTS, Row
from mishear.report.page import encodable
from mishear.report.paths import last_name, without_paths
from mishear.reproducing.notes import RUN, earlier_notes
from mishear.storage.files import write_atomically

FORMAT = 1
TEST_SHARE = 0.2
COLUMNS = (
    *("file_name", "label", "text", "target", "transcript", "speaker", "attack", "variant"),
    *("setting", "goal", "defences", "model", "snr_db", "nmr_db", "original", "clip", "split"),
)
_CONTROLS = (NO_ATTACK, "noise", "faintest_noise")
_AUDITS_CONTROL = "unbounded"
_LIBRISPEECH = re.compile(r"(\d+)-\d+-\d{4}\.\w+")
_CARD = """\
---
task_categories:
- audio-classification
mishear_format: {format}
---

# Clean and adversarial speech

Written by `mishear export`. The `label` of each file is `adversarial` if an attack made the `model`
misread it, and `clean` if it is the `original` of such a file. The splits share no speaker. The
speech keeps the licence of the data set that it came from.
"""


@dataclass(frozen=True)
class Exported:
    splits: dict[str, dict[str, int]]
    """The number of files of each label."""
    left_out: dict[str, int]
    """The number of jobs, by the reason."""
    without_speaker: int
    """Clips. One could be of any speaker, so with any such clip there is a single split."""


def export_run(source: Path, folder: Path, *, data: Path | None = None, seed: int = 0) -> Exported:
    """`data` gives the speakers in place of the run. `folder` is written whole or not at all."""
    run = read_run(source / RUN if earlier_notes(source) else source)
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder: choose another")
    jobs, left_out = _successes(run)
    if not jobs:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        raise InputError(f"{source} has no successful example to export: {reasons}")
    named = _speakers(run, data)
    # By the original's samples: one recording under two names must not lie in both splits.
    speakers: dict[Path | None, str | None] = {}
    for job in jobs:
        speakers[job.original] = speakers.get(job.original) or named.get(job.clip)
    tested = _test_speakers(set(speakers.values()), seed)
    files: dict[Path, Row] = {}
    for job in jobs:
        speaker = speakers[job.original]
        shared = {"speaker": speaker, "split": "test" if speaker in tested else "train"}
        for path, row in _rows(job).items():
            files.setdefault(path, row | shared)
    splits = _write(folder, files)
    return Exported(splits, dict(left_out), [*speakers.values()].count(None))


def _successes(run: Run) -> tuple[list[Job], Counter[str]]:
    jobs: dict[str, Job] = {}
    left_out: Counter[str] = Counter()
    for job in run.jobs():
        digest = (job.result or {}).get("output_sha256", "")
        if reason := _obstacle(run, job) or ("repeated" if digest in jobs else None):
            left_out[reason] += 1
        else:
            jobs[digest] = job
    return [*jobs.values()], left_out


def _obstacle(run: Run, job: Job) -> str | None:
    result = job.result
    if job.status != "done" or not result:
        return job.status
    is_audit = run.plan.get("audit") or (run.folder / "audit.json").exists()
    if job.method in _CONTROLS or (is_audit and job.setting.startswith(_AUDITS_CONTROL)):
        return "controls"
    if not result["success"]:
        return "not reached"
    said = job.goal == "target" and result.get("original_transcript") == job.target
    if said or result.get("unchanged") or result["output_sha256"] == result["input_sha256"]:
        return "unchanged"
    if result.get("keeps_sentence") is False:
        return "lost their sentence"
    return None if RunFolder(run.folder).has_example(job.id) else "damaged"


def _speakers(run: Run, data: Path | None) -> Mapping[str, str | None]:
    """By the clip's name. A run that stored none has them in its data set, or its clips' names."""
    if data:
        return {clip.name: clip.speaker for clip in read_clips(data)}
    matches = ((e.clip, _LIBRISPEECH.fullmatch(_file_name(e.clip))) for e in run.entries)
    speakers = {name: match[1] for name, match in matches if match}
    if run.speakers is not None:
        return speakers | run.speakers
    for base in (run.folder.absolute().parent, Path()):
        with suppress(InputError, KeyError):
            clips = read_clips(base / run.plan["data"])
            return speakers | {clip.name: clip.speaker for clip in clips if clip.speaker}
    return speakers


def _test_speakers(speakers: Collection[str | None], seed: int) -> list[str | None]:
    if None in speakers or len(speakers) < 2:
        return []
    drawn = sorted(speakers, key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest())
    return drawn[: max(1, round(TEST_SHARE * len(drawn)))]


def _rows(job: Job) -> dict[Path, Row]:
    """Of the job's original and its example, by their files."""
    assert job.result and job.original and job.example
    result, method = job.result, job.method or INTEGRATED
    shared = {
        "text": job.text,
        "model": last_name(result.get("model") or job.model),
        "original": job.original.name,
        "clip": _file_name(job.clip),
    }
    clean = {"label": "clean", "transcript": result["original_transcript"], "attack": NO_ATTACK}
    adversarial = {
        "label": "adversarial",
        "target": result["target"],
        "attack": method,
        "variant": job.variant if method == INTEGRATED or job.variant in ROOM_VARIANTS else None,
        "setting": without_paths(job.setting),
        "defences": " + ".join(result.get("defences") or ()),
        **{key: result.get(key) for key in ("transcript", "goal", "snr_db", "nmr_db")},
    }
    return {job.original: shared | clean, job.example: shared | adversarial}


def _file_name(clip: str) -> str:
    return PureWindowsPath(clip).name  # It splits at either kind of slash.


def _write(folder: Path, files: Mapping[Path, Row]) -> dict[str, dict[str, int]]:
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    splits = {}
    texts = {key for row in files.values() for key, value in row.items() if _is_text(value)}
    with TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        whole = Path(scratch) / "whole"
        for split in sorted({row["split"] for row in files.values()}, reverse=True):
            own = {path: row for path, row in files.items() if row["split"] == split}
            _write_split(whole / split, own, texts)
            splits[split] = dict(Counter(row["label"] for row in own.values()))
        write_atomically(whole / "README.md", _CARD.format(format=FORMAT))
        folder.mkdir(exist_ok=True)
        for each in whole.iterdir():
            each.rename(folder / each.name)
    return splits


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _write_split(folder: Path, files: Mapping[Path, Row], texts: Iterable[str]) -> None:
    folder.mkdir(parents=True)
    for path in files:
        shutil.copyfile(path, folder / path.name)
    rows = [row | {"file_name": path.name} for path, row in files.items()]
    # `datasets` reads an empty column as numbers, and refuses splits whose types differ.
    rows[0] |= {key: " " for key in texts if not any(row.get(key) for row in rows)}
    write_atomically(folder / "metadata.csv", encodable(csv_text(rows, COLUMNS)))
