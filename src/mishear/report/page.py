"""One HTML file that needs no network, made of sections of blocks."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TypeAlias

import jinja2
import numpy as np

from mishear.experiments.tables import Table
from mishear.report.paths import without_paths
from mishear.report.plots import Plot

MAX_FIGURE_COLUMNS = 9  # As many as fit across a sheet of A4.

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("mishear.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: without_paths(value) if type(value) is str else value,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.tests["kind"] = lambda block, name: type(block).__name__ == name
templates.tests["unbroken"] = lambda text: re.search(r"\S{16}", str(text)) is not None


@dataclass(frozen=True)
class Tile:
    """One large figure."""

    value: str
    label: str
    detail: str = ""


@dataclass(frozen=True)
class Tiles:
    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Caution:
    """A warning that must not be overlooked."""

    text: str


@dataclass(frozen=True)
class Listing:
    """Preformatted text, which is folded away under its title and is not printed."""

    title: str
    text: str


Block: TypeAlias = str | Table | Tiles | Caution | Plot | Listing
"""A `str` is a paragraph of text; a `markupsafe.Markup` is taken as HTML."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def render(title: str, sections: Sequence[Section]) -> str:
    page = templates.get_template("page.html")
    return encodable(page.render(title=title, sections=sections, parts=_parts))


def encodable(text: str) -> str:
    """`text` with the bytes of file names that are not UTF-8 spelled out."""
    return text.encode(errors="backslashreplace").decode()


def _parts(table: Table) -> list[Table]:
    """A wide table as several of about equal width, each with all the labels."""
    numeric = table.numeric
    figures = [column for column, is_figure in enumerate(numeric) if is_figure]
    parts = []
    for own in np.array_split(figures, math.ceil(len(figures) / MAX_FIGURE_COLUMNS) or 1):
        kept = [not is_figure or column in own for column, is_figure in enumerate(numeric)]
        rows = [[*compress(row, kept)] for row in table.rows]
        parts.append(replace(table, header=[*compress(table.header, kept)], rows=rows))
    return parts
