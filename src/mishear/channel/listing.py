"""Which recordings a folder or a list names."""

from collections.abc import Set
from pathlib import Path

from mishear.errors import InputError
from mishear.inputs.folders import AUDIO_SUFFIXES, files_in
from mishear.inputs.manifests import Row, read_rows
from mishear.inputs.notices import shown

LIST_SUFFIXES = (".csv", ".tsv")


def listed_audio(source: Path, suffixes: Set[str] = AUDIO_SUFFIXES) -> list[Row]:
    """Each file with its row of the list. In a folder, its sub-folder is its `room`."""
    if source.is_dir():
        files = files_in(source)
        listed = [(x, {"room": str(x.parent)}) for x in files if x.suffix.lower() in suffixes]
    elif not source.is_file():
        raise InputError(f"there is no folder or file {shown(source)}")
    elif source.suffix.lower() in LIST_SUFFIXES:
        listed = list(read_rows(source))
    elif source.suffix.lower() in suffixes:
        listed = [(source, {})]
    else:
        raise InputError(f"{shown(source)} is neither audio, a folder of it nor a CSV or TSV list")
    if not listed:
        raise InputError(f"there are no audio files in {shown(source)}")
    return listed
