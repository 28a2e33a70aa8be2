"""Writing a page, and each of its tables as Markdown and LaTeX."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mishear.experiments.tables import Table
from mishear.report.page import Section, encodable, render
from mishear.report.paths import without_paths
from mishear.storage.files import write_atomically

PAGE = "report.html"
_MARK = "Written by mishear report"


def write_page(folder: Path, sections: Sequence[Section], title: str | None = None) -> Path:
    blocks = [block for section in sections for block in section.blocks]
    _write_tables(folder / "tables", [public(each) for each in blocks if isinstance(each, Table)])
    write_atomically(folder / PAGE, render(title or f"Report on {folder.resolve().name}", sections))
    return folder / PAGE


def public(table: Table) -> Table:
    """Without the folders of the user's machine."""
    header, *rows = (
        [without_paths(item) if isinstance(item, str) else item for item in row]
        for row in (table.header, *table.rows)
    )
    title, caption = without_paths(table.title), without_paths(table.caption)
    return replace(table, title=title, header=[*map(str, header)], rows=rows, caption=caption)


def _write_tables(folder: Path, tables: Sequence[Table]) -> None:
    folder.mkdir(exist_ok=True)
    texts = {f"{table.name}.md": f"<!-- {_MARK} -->\n\n{table.markdown()}" for table in tables}
    texts |= {f"{table.name}.tex": f"% {_MARK}\n{table.latex()}" for table in tables}
    for name, text in texts.items():
        write_atomically(folder / name, encodable(text))
    # A table of an earlier plan would pass for a current one. Users' own files bear no mark.
    for path in (*folder.glob("*.md"), *folder.glob("*.tex")):
        if path.name not in texts and _MARK.encode() in path.read_bytes().partition(b"\n")[0]:
            path.unlink()
