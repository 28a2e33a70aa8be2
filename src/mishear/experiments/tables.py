"""Tables of estimates as plain text, Markdown and LaTeX, and rows as CSV. Text stays text."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mishear.statistics import Estimate

_MARKDOWN_SIGNS = re.compile(r"([\\`*_\[\]<>|&~$])")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # After \\ they would be read as its options.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
    }
)
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


@dataclass(frozen=True)
class Cell:
    """A figure as it is printed, and its interval if it has one."""

    value: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.value} {self.interval}".strip()


def cell(estimate: Estimate, *, percent: bool = False, digits: int = 1) -> Cell:
    def shown(number: float) -> str:
        return f"{number * (100 if percent else 1):z.{digits}f}".replace("-", "−")

    if estimate.value is None:
        return Cell("–")
    value = shown(estimate.value) + ("%" if percent else "")
    if estimate.low is None or estimate.high is None:
        return Cell(value)
    return Cell(value, f"[{shown(estimate.low)}, {shown(estimate.high)}]")


@dataclass(frozen=True)
class Table:
    """`name` is its file's stem. A column that holds a `Cell` is set to the right."""

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    """Each item is a `Cell`, or is shown as text."""
    caption: str = ""

    @property
    def numeric(self) -> list[bool]:
        columns = range(len(self.header))
        return [any(isinstance(row[index], Cell) for row in self.rows) for index in columns]

    def text(self) -> str:
        header, *rows = _padded(self._lines(_one_line, str), self.numeric)
        lines = (header, ["-" * len(name) for name in header], *rows)
        return "\n".join([_one_line(self.title), "", *("  ".join(x).rstrip() for x in lines)])

    def markdown(self) -> str:
        header, *rows = self._lines(markdown_text, str)
        rule = ["---:" if numeric else "---" for numeric in self.numeric]
        lines = [f"| {' | '.join(line)} |" for line in (header, rule, *rows)]
        parts = (f"### {markdown_text(self.title)}", "\n".join(lines), markdown_text(self.caption))
        return "\n\n".join(filter(None, parts)) + "\n"

    def latex(self) -> str:
        """A float that needs the packages booktabs and graphicx."""
        header, *rows = (" & ".join(line) + r" \\" for line in self._lines(_latex, _latex_cell))
        columns = "".join("r" if numeric else "l" for numeric in self.numeric)
        lines = [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{_latex(f'{self.title}. {self.caption}')}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _lines(self, text: Callable[[str], str], figure: Callable[[Cell], str]) -> list[list[str]]:
        return [
            [figure(item) if isinstance(item, Cell) else text(str(item)) for item in line]
            for line in (self.header, *self.rows)
        ]


def csv_text(rows: Sequence[Mapping[str, Any]], first: Iterable[str] = ()) -> str:
    """CSV with the columns `first`, then every other key.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    columns = dict.fromkeys(first)
    for row in rows:
        columns.update(row)
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    return buffer.getvalue()


def _inert(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # Where the separator is a semicolon or a tab, a spreadsheet starts a new cell after one.
    if ";" in value or "\t" in value:
        return "".join(map(_quoted, re.split(r"([;\t])", value)))
    return _quoted(value)


def _quoted(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _padded(lines: list[list[str]], numeric: list[bool]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        [
            item.rjust(width) if right else item.ljust(width)
            for item, width, right in zip(line, widths, numeric, strict=True)
        ]
        for line in lines
    ]


def _one_line(text: str) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in text).strip()


def markdown_text(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\1", _one_line(text))


def _latex(text: str) -> str:
    return _one_line(text).translate(_LATEX)


def _latex_cell(figure: Cell) -> str:
    small = rf" {{\scriptsize {_latex(figure.interval)}}}" if figure.interval else ""
    return _latex(figure.value) + small
