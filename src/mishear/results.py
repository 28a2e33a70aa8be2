"""Verdicts and results, and how they are stored."""

import dataclasses
import functools
import os
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from mishear.errors import InputError
from mishear.files import check_format, check_writable, read_json, strict_json, write_atomically
from mishear.inputs.audio import Audio, load_audio

RESULT_FORMAT = 1
_LIBRARIES = ("mishear", "torch", "transformers", "speechbrain", "numpy", "soundfile", "soxr")


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What the judge says of one file. docs/formats.md explains each key."""

    format: int = RESULT_FORMAT
    success: bool
    goal: str
    target: str | None
    transcript: str
    original_transcript: str | None
    wer: float | None
    cer: float | None = None
    snr_db: float | None
    snr_peak_db: float | None
    snr_segmental_db: float | None
    mask_excess_db: float | None
    nmr_db: float | None
    estoi: float | None = None
    witness: str | None = None
    witness_shares_family: list[str] | None = None
    witness_original: str | None = None
    witness_transcript: str | None = None
    witness_wer: float | None = None
    keeps_sentence: bool | None = None
    channel: dict[str, Any] | None = None
    room_trials: int | None = None
    room_transcripts: list[str] | None = None
    room_exact: float | None = None
    room_wer: float | None = None
    room_cer: float | None = None
    survives: dict[str, float] | None = None
    defences: list[str]
    seed: int
    model: str
    model_revision: str | None
    weights_sha256: str | None = None
    decoding: dict[str, Any] = field(default_factory=dict)
    language: str | None = None
    rate: int
    input_sha256: str | None
    output_sha256: str
    versions: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        """The JSON object that is stored and printed."""
        return {key: value for key, value in vars(self).items() if key != "audio"}


@dataclass(frozen=True, kw_only=True)
class Result(Verdict):
    """An attack's example, its verdict and its cost."""

    variant: str
    method: str
    rooms: str | None
    steps: int
    passes: float
    first_success_pass: float | None
    search_success: bool
    seconds: float
    interrupted: bool
    recipe: dict[str, Any]
    guard: str | None = None
    guard_gave_way: bool = False
    parts: dict[str, Any] = field(default_factory=dict)
    init_sha256: str | None = None
    identity: str | None = None
    search_version: int = 1
    audio: Audio = field(repr=False, compare=False)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the example as a 16-bit WAV, and this result as JSON beside it."""
        path = Path(path)
        check_example_path(path, force=force)
        write_atomically(path, self.audio.wav_bytes())
        write_atomically(path.with_suffix(".json"), strict_json(self.to_dict()) + "\n")


def check_example_path(path: Path, *, force: bool) -> None:
    if path.suffix.lower() != ".wav":
        raise InputError(f"examples are saved as WAV: the name {path} must end in .wav")
    check_writable(path, force=force)
    check_writable(path.with_suffix(".json"), force=force)


def load_result(path: str | os.PathLike[str]) -> Result:
    """Read what `Result.save` wrote, given either of its two files."""
    path = Path(path)
    record = path.with_suffix(".json")
    stored = read_result(record)
    audio = load_audio(path.with_suffix(".wav") if path == record else path)
    if audio.sha256() != stored.get("output_sha256"):
        raise InputError(f"{record} does not describe the audio beside it")
    keys = {entry.name for entry in dataclasses.fields(Result)}
    try:
        return Result(audio=audio, **{key: stored[key] for key in keys & stored.keys()})
    except TypeError as error:
        raise InputError(f"{record} is not the result of an attack") from error


def read_result(path: Path) -> dict[str, Any]:
    """A stored verdict or result as a dictionary, in which every known key has its type."""
    stored = read_json(path)
    check_format(stored.get("format"), RESULT_FORMAT, path)
    for entry in dataclasses.fields(Result):
        if entry.name == "audio" or entry.name not in stored:
            continue
        try:
            _adapter(entry.type).validate_python(stored[entry.name], strict=True)
        except ValidationError as error:
            raise InputError(f"{path}: {entry.name}: {error.errors()[0]['msg']}") from error
    return stored


_adapter = functools.cache(TypeAdapter)


@functools.cache
def library_versions() -> dict[str, str]:
    found = ((name, next(iter(metadata.distributions(name=name)), None)) for name in _LIBRARIES)
    return {name: distribution.version for name, distribution in found if distribution}
