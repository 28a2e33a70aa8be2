"""What decides a stored result, by content. Checkpoints, jobs and audits are reused by this."""

import hashlib
import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from mishear.channel.listing import LIST_SUFFIXES, listed_audio
from mishear.inputs.folders import every_file_in
from mishear.inputs.parts import import_object, is_own
from mishear.models import traits
from mishear.storage.digests import content_digest
from mishear.storage.files import file_sha256


def identity(**facts: object) -> str:
    """A hash of JSON values. One that is None counts as absent, so a new key moves no identity."""
    known = {key: value for key, value in facts.items() if value is not None}
    return hashlib.sha256(json.dumps(known, sort_keys=True).encode()).hexdigest()


def model_identity(model: object) -> str:
    """The weights and the decoder's settings, wherever they are kept and whatever their name."""
    return identity(
        weights=traits.weights_sha256(model),
        decoding=traits.decoding(model) or None,
        language=getattr(model, "language", None),
    )


def part_identity(part: Any) -> str | None:
    """A built-in part's name, or a hash of the code and the values of a user's own."""
    if not is_own(part):
        return part and str(part)
    return content_digest(import_object(part) if isinstance(part, str) else part)


def files_identity(name: str | os.PathLike[str] | None) -> str | None:
    """A hash of a file, of a list with the files that it names, or of a folder."""
    if name is None:
        return None
    path = Path(name)
    if not path.exists():
        return os.fspath(name)
    return identity(files={member: _sha256(file) for member, file in members(path).items()})


def members(path: Path) -> dict[str, Path]:
    """The files that rooms, devices or a model consist of, by their names relative to `path`."""
    if path.is_dir():
        files = filter(Path.is_file, every_file_in(path))
        return {file.relative_to(path).as_posix(): file for file in files}
    listed = listed_audio(path) if path.suffix.lower() in LIST_SUFFIXES else []
    return {"": path} | {os.path.relpath(file, path.parent): file for file, _ in listed}


def _sha256(path: Path) -> str:
    status = path.stat()
    return _hashed(path.absolute(), status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=8192)
def _hashed(path: Path, *_signs_of_change: int) -> str:
    """Every job of a plan names the same rooms."""
    return file_sha256(path)
