"""What a list's columns are called, whatever its format."""

import re
from collections.abc import Sequence

from mishear.errors import InputError

AUDIO_COLUMNS = (
    *("audio", "path", "file", "filename", "file_name", "wav", "wav_filename"),
    *("audio_path", "audio_filepath", "audio_filename", "audio_file", "file_path", "filepath"),
)
# For each role, groups of names: the first group that the list has decides.
_ROLES = {
    "audio": (("audio",), AUDIO_COLUMNS[1:]),
    "text": (("text",), ("transcript", "transcription", "sentence"), ("normalized_text",)),
    "speaker": (("speaker",), ("speaker_id",), ("client_id",)),
    **{role: ((role,),) for role in ("target", "example", "room", "audio_channel")},
}
KNOWN_COLUMNS = frozenset(name for groups in _ROLES.values() for group in groups for name in group)


def column_name(written: str) -> str:
    return re.sub(r"[\s-]+", "_", written.strip().lower())


def choose_columns(names: Sequence[str]) -> dict[str, int]:
    """The place of the column that plays each role."""
    chosen = {}
    for role, groups in _ROLES.items():
        for group in groups:
            places = [place for place, name in enumerate(names) if name in group]
            if len(places) > 1:
                first, second = (names[place] for place in places[:2])
                raise InputError(
                    f"there are two columns named {first}"
                    if first == second
                    else f"both {first} and {second} could hold the {role}: rename one to {role}"
                )
            if places:
                chosen[role] = places[0]
                break
    if "audio" not in chosen:
        raise InputError(f"there is no column named audio (or {', '.join(AUDIO_COLUMNS[1:])})")
    return chosen
