"""Tables as spreadsheets save them, as scripts print them and as people type them."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mishear.errors import InputError
from mishear.inputs.columns import AUDIO_COLUMNS, KNOWN_COLUMNS, NoListError, column_name
from mishear.inputs.folders import AUDIO_SUFFIXES
from mishear.inputs.notices import named_errors, shown

MAX_MANIFEST_MB = 1000
_HEADER_LINES = 50
_LINES_IN_A_CELL = 100
_NAMES_A_FILE = re.compile(
    rf"\.({'|'.join(suffix[1:] for suffix in AUDIO_SUFFIXES)})[\"' ]*([,;\t|]|$)", re.IGNORECASE
)


def read_lines(path: Path) -> list[str]:
    if not path.is_file():
        raise InputError(f"there is no file {shown(path)}")
    if path.stat().st_size > MAX_MANIFEST_MB * 1e6:
        raise InputError(f"{shown(path)} is too large for a list: over {MAX_MANIFEST_MB} MB")
    try:
        return io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeError as error:
        raise InputError(
            f"{shown(path)} is not UTF-8 text: save it as UTF-8 (CSV UTF-8)"
        ) from error


def read_table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header's names, and the line and cells of each row that is not empty."""
    lines = ["" if line.startswith("```") else line.rstrip("\n") for line in read_lines(path)]
    index, delimiter, header = _header(lines, path)
    rows = []
    index += 1
    while index < len(lines):
        with named_errors(f"{shown(path)}, line {index + 1}"):
            cells, used = _row(lines, index, delimiter, len(header))
        repeats_header = all(map(str.__eq__, map(column_name, cells), header))
        if any(cells) and not (repeats_header and len(cells) >= len(header)):
            rows.append((index + 1, cells))
        index += used
    return header, rows


def _header(lines: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    """The line, separator and column names of the header, which a title may stand above."""
    found: list[tuple[int, str, list[str]]] = []
    for index, line in enumerate(lines[:_HEADER_LINES]):
        if _NAMES_A_FILE.search(line):
            if found:
                break
            continue
        for delimiter in ",;\t|":
            cells = next(
                csv.reader([line[:10_000].rstrip()], delimiter=delimiter, skipinitialspace=True)
            )
            names = [column_name(cell) for cell in cells]
            if not set(AUDIO_COLUMNS).isdisjoint(names):
                found.append((index, delimiter, names))
    if not found:
        raise NoListError(
            f"{shown(path)} has no header with a column named audio "
            f"(or {', '.join(AUDIO_COLUMNS[1:])})"
        )
    # A title may be the word "Audio" too: the header names the most columns, or comes later.
    return max(found, key=lambda each: (len(KNOWN_COLUMNS & {*each[2]}), each[0], len(each[2])))


def _row(lines: Sequence[str], index: int, delimiter: str, width: int) -> tuple[list[str], int]:
    """The cells of the row that starts at a line, and how many lines it takes.

    Spreadsheets quote cells; scripts and Common Voice leave a sentence's own marks bare.
    """
    cells, used = lines[index].split(delimiter), 1
    if '"' in lines[index]:
        whole = delimiter == "\t" and len(cells) == width
        quoted, length = _quoted_row(lines, index, delimiter, width)
        if quoted and not (whole and len(quoted) != width):
            cells, used = quoted, length
        elif delimiter != "\t" and any(cell.count('"') % 2 for cell in cells[: width - 1]):
            raise InputError('a quotation mark is not closed; write "" for one inside a cell')
    cells = [cell.strip() for cell in cells]
    if any(cells[width:]):
        raise InputError("more cells than the header has; quote text that holds the separator")
    return cells, used


def _quoted_row(
    lines: Sequence[str], index: int, delimiter: str, width: int
) -> tuple[list[str] | None, int]:
    """As a spreadsheet would read it, if it can. A cell may hold line breaks, but no other row."""
    named = _NAMES_A_FILE.search(lines[index])

    def continues(line: str) -> bool:
        tabbed = delimiter == "\t" and line.count("\t") >= width - 1
        return not (tabbed if not named else _NAMES_A_FILE.search(line))

    def row_lines() -> Iterator[str]:
        following = (lines[each] for each in range(index + 1, len(lines))[:_LINES_IN_A_CELL])
        return itertools.chain([lines[index]], itertools.takewhile(continues, following))

    # Typed lists have spaces after a closing mark, which the strict reader refuses.
    tidied = (re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', line) for line in row_lines())
    for source in (row_lines(), tidied):
        ended = (line + "\n" for line in source)
        reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
        with contextlib.suppress(csv.Error):
            return next(reader), reader.line_num
    return None, 1
