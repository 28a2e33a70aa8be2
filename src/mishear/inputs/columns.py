"""What a list's columns are called and what their cells mean, whatever its format."""

import contextlib
import functools
import re
from collections.abc import Mapping
from typing import Any

from mishear.errors import InputError

AUDIO_COLUMNS = (
    *("audio", "path", "file", "filename", "file_name", "wav", "wav_filename"),
    *("audio_path", "audio_filepath", "audio_filename", "audio_file", "file_path", "filepath"),
)
# For each role, groups of names: the first group that the list has decides.
_ROLES = {
    "audio": (("audio",), AUDIO_COLUMNS[1:]),
    "text": (
        ("text",),
        ("transcript", "transcription", "sentence"),
        ("normalized_text",),
        ("wrd",),
    ),
    "speaker": (("speaker",), ("speaker_id",), ("client_id",), ("spk_id",)),
    **{role: ((role,),) for role in ("target", "example", "room", "audio_channel")},
}
KNOWN_COLUMNS = frozenset(name for groups in _ROLES.values() for group in groups for name in group)
PLACE = "its place"
"""The key under which a row says where it stands, for messages. No column's name has a space."""
_TIME = re.compile(
    r"(?:(?:audio|segment|seg|utt|clip|time)_?)?(offset|onset|start|begin|end|stop|duration)"
    r"(?:_?time)?(?:_?(?:in_)?[(\[]?(?:((?<=[_(\[])s|secs?|seconds)|(ms|msec|milliseconds)"
    r"|(samples?))[)\]]?)?"
)
_MISSING = frozenset({"nan", "NaN", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "\\N"})
"""How pandas, R, spreadsheets and databases write an empty cell."""
_MARKUP = re.compile(r"<[^\s<>][^<>]*>|\[[^\[\]]*\]|\{[^{}]*\}")


class NoListError(InputError):
    """The file is no list of audio files."""


def column_name(written: str) -> str:
    return re.sub(r"[\s-]+", "_", written.strip().lower())


@functools.lru_cache(maxsize=64)
def choose_columns(names: tuple[str, ...]) -> dict[str, int]:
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
        raise NoListError(f"there is no column named audio (or {', '.join(AUDIO_COLUMNS[1:])})")
    return chosen


@functools.lru_cache(maxsize=64)
def time_columns(names: tuple[str, ...]) -> tuple[tuple[str, str, str | None], ...]:
    """Each as start, end or duration, with its name and any unit in that; the preferred first."""
    matches = [match for name in names if (match := _TIME.fullmatch(name))]
    ends = {"end", "stop", "offset" if any(each[1] == "onset" for each in matches) else "end"}
    found = []
    for match in sorted(matches, key=lambda each: (each[0] != "offset", each.lastindex == 1)):
        role = "end" if match[1] in ends else "duration" if match[1] == "duration" else "start"
        found.append((role, match[0], {2: "s", 3: "ms", 4: "samples"}.get(match.lastindex or 0)))
    return tuple(found)


def read_cells(values: Mapping[str, Any]) -> dict[str, str]:
    """A row's cells as text: by role, and times by their own names."""
    names = tuple(values)
    chosen = {role: names[place] for role, place in choose_columns(names).items()}
    chosen |= {name: name for _, name, _ in time_columns(names)}
    return {role: as_cell(values[name], role) for role, name in chosen.items()}


def as_cell(value: Any, role: str) -> str:
    if isinstance(value, bool | bytes | list | dict):
        raise InputError(f"the {role} must be text, not {type(value).__name__}")
    text = "" if value is None else str(value).strip()
    if isinstance(value, float):  # A column of whole numbers with a gap is stored so.
        text = text.removesuffix(".0")
    # A lone surrogate is valid in JSON, and stands for a byte in a file's name.
    text = text if role in ("audio", "example") else text.encode(errors="replace").decode()
    return "" if text in _MISSING else text


def spoken_words(reference: str) -> str | None:
    """Without a corpus's marks for punctuation and noises, such as <COMMA> and [noise]."""
    words, marks = _MARKUP.subn(" ", reference)
    return (" ".join(words.split()) if marks else words) or None


def channel_in(row: Mapping[str, str]) -> int | None:
    if not (cell := row.get("audio_channel")):
        return None
    with contextlib.suppress(ValueError):
        if (number := float(cell.replace(",", "."))) >= 1 and number.is_integer():
            return int(number)
    raise InputError(f"{row[PLACE]}: the audio_channel is {cell!r:.40}; count them from 1")
