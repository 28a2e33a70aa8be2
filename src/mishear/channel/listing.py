"""Which recordings a folder or a manifest names."""

from pathlib import Path

from mishear.errors import InputError
from mishear.inputs.audio import audio_files
from mishear.inputs.manifests import read_rows


def listed_audio(source: Path) -> list[tuple[Path, str]]:
    """Each file with its room: its sub-folder, or its entry in a manifest's `room` column."""
    if source.is_dir():
        listed = [(path, str(path.parent)) for path in audio_files(source)]
    elif source.suffix.lower() == ".csv" and source.is_file():
        listed = [(path, row.get("room", "")) for path, row in read_rows(source)]
    else:
        raise InputError(f"{source} is neither a folder of audio files nor a CSV file")
    if not listed:
        raise InputError(f"there are no audio files in {source}")
    return listed
