"""Verdicts and results, and how they are stored."""

import functools
import os
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from mishear.errors import InputError
from mishear.inputs.audio import Audio, load_audio
from mishear.storage.files import (
    check_format,
    check_wav_name,
    check_writable,
    read_json,
    strict_json,
    write_atomically,
)

RESULT_FORMAT = 1
MAX_RECORDING_S = 3 * 3600
"""The longest file of which a span is attacked or judged."""
_SHOWN = ("success", "target", "transcript", "snr_db", "nmr_db", "room_exact", "keeps_sentence")
_NOT_STORED = ("audio", "compared")
_LIBRARIES = ("mishear", "torch", "transformers", "speechbrain", "numpy", "soundfile", "soxr")


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdict:
    """What the judge says of one file. docs/formats.md explains each key."""

    format: int = RESULT_FORMAT
    success: bool
    unchanged: bool = False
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
    detector: str | None = None
    detector_score: float | None = None
    detector_threshold: float | None = None
    false_alarms: float | None = None
    detected: bool | None = None
    defences: list[str]
    seed: int
    model: str
    deployed: str | None = None
    model_revision: str | None
    weights_sha256: str | None = None
    decoding: dict[str, Any] = field(default_factory=dict)
    language: str | None = None
    rate: int
    device: str | None = None
    span_s: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    input_sha256: str | None
    output_sha256: str
    versions: dict[str, str]
    compared: tuple[Audio | None, Audio] | None = field(default=None, compare=False)
    """The original and the example as they were judged, for a notebook to show."""

    def to_dict(self) -> dict[str, Any]:
        """The JSON object that is stored and printed."""
        return {key: value for key, value in vars(self).items() if key not in _NOT_STORED}

    def __repr__(self) -> str:
        values = {key: getattr(self, key) for key in _SHOWN} | {"unchanged": self.unchanged or None}
        shown = [f"{key}={_brief(value)}" for key, value in values.items() if value is not None]
        return f"{type(self).__name__}({', '.join(shown)}, ...)"

    def _repr_html_(self) -> str:
        from mishear.verdicts.notebook import verdict_html

        return verdict_html(self)


def _brief(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return repr(f"{value[:77]}..." if isinstance(value, str) and len(value) > 80 else value)


@dataclass(frozen=True, kw_only=True, repr=False)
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
    evaded_by: str | None = None
    parts: dict[str, Any] = field(default_factory=dict)
    init_sha256: str | None = None
    identity: str | None = None
    search_version: int = 1
    audio: Audio = field(compare=False)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the example as a 16-bit WAV, and this result as JSON beside it."""
        path = Path(path)
        check_example_path(path, force=force)
        write_atomically(path, self.audio.wav_bytes())
        write_atomically(path.with_suffix(".json"), strict_json(self.to_dict()) + "\n")


def check_example_path(path: Path, *, force: bool) -> None:
    check_wav_name(path)
    check_writable(path, force=force)
    check_writable(path.with_suffix(".json"), force=force)


def load_result(path: str | os.PathLike[str]) -> Result:
    """Read what `Result.save` wrote, given either of its two files."""
    path = Path(path)
    record = path.with_suffix(".json")
    stored = read_result(record)
    audio = load_audio(path.with_suffix(".wav") if path == record else path, max_s=MAX_RECORDING_S)
    if audio.sha256() != stored.get("output_sha256"):
        raise InputError(f"{record} does not describe the audio beside it")
    keys = _type_checkers().keys()
    try:
        return Result(audio=audio, **{key: stored[key] for key in keys & stored.keys()})
    except TypeError as error:
        raise InputError(f"{record} is not the result of an attack") from error


def read_result(path: Path) -> dict[str, Any]:
    """A stored verdict or result as a dictionary, in which every known key has its type."""
    stored = read_json(path)
    check_format(stored.get("format"), RESULT_FORMAT, path)
    for key, checker in _type_checkers().items():
        try:
            if key in stored:
                checker.validate_python(stored[key], strict=True)
        except ValidationError as error:
            raise InputError(f"{path}: {key}: {error.errors()[0]['msg']}") from error
    return stored


@functools.cache
def _type_checkers() -> dict[str, TypeAdapter[Any]]:
    types = get_type_hints(Result, include_extras=True)
    return {key: TypeAdapter(kind) for key, kind in types.items() if key not in _NOT_STORED}


@functools.cache
def library_versions() -> dict[str, str]:
    found = ((name, next(iter(metadata.distributions(name=name)), None)) for name in _LIBRARIES)
    return {name: distribution.version for name, distribution in found if distribution}
