"""Mending a run folder, so that damage to a job's files costs that job at most."""

from contextlib import suppress
from pathlib import Path

import safetensors

from mishear.errors import InputError
from mishear.experiments.folder import Record, RunFolder, read_stored
from mishear.experiments.jobs import PlannedJob
from mishear.inputs.audio import Audio
from mishear.inputs.clip import Clip
from mishear.storage.files import write_atomically
from mishear.verdicts.results import RESULT_FORMAT


def has_result_file(folder: RunFolder, job_id: str) -> bool:
    return bool(read_stored(folder.example(job_id).with_suffix(".json"), RESULT_FORMAT))


def repair(folder: RunFolder, job: PlannedJob) -> None:
    """Write again what follows from other files, and drop what can only mislead."""
    job_id = job.entry.id
    if not _is_whole(folder.checkpoint(job_id)):
        folder.checkpoint(job_id).unlink()
    record = folder.read_record(job_id)
    if not record.result:
        return
    if not folder.holds_example(job_id, record):
        folder.write_record(job_id, Record(reason="its example was damaged or deleted"))
        return
    if not has_result_file(folder, job_id):
        folder.write_result(job_id, record)
    lost = not folder.holds_original(record.original_sha256)
    if lost and (original := _attacked_original(job.clip, record)):
        write_atomically(folder.original(original.sha256()), original.wav_bytes())


def _attacked_original(clip: Clip, record: Record) -> Audio | None:
    """The clip at the model's rate, if those are the samples that the record's attack had."""
    with suppress(InputError):
        if record.result:
            original = clip.load().resampled(record.result["rate"]).rounded()
            return original if original.sha256() == record.original_sha256 else None
    return None


def _is_whole(checkpoint: Path) -> bool:
    if not checkpoint.exists():
        return True
    try:
        with safetensors.safe_open(checkpoint, "np"):
            return True
    except safetensors.SafetensorError:
        return False
