"""What the single-file benchmarks share: their rows on disk, and their tables in the docs."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path


def matching(path: Path, **wanted: object) -> list[dict[str, str]]:
    """The rows that have these cells."""
    rows = csv.DictReader(path.read_text("utf-8").splitlines()) if path.exists() else ()
    return [row for row in rows if all(row[key] == str(cell) for key, cell in wanted.items())]


def append(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    with path.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerows(rows)


def fill(page: Path, marker: str, text: str) -> None:
    """Replace what stands between the page's two markers."""
    before, _, after = page.read_text("utf-8").split(marker)
    page.write_text(marker.join([before, text, after]), "utf-8")
