import csv
import io

import pytest
from markdown_it import MarkdownIt

from mishear.experiments.tables import Cell, Table, cell, csv_text
from mishear.statistics import Estimate


def table_of(text):
    return Table("t", "Title", ["Text", "WER"], [[text, Cell("5%", "[1, 9]")]], "Caption")


def test_a_cell_shows_what_is_known():
    assert str(cell(Estimate(0.5, 0.25, 0.75, 4, 4), percent=True)) == "50.0% [25.0, 75.0]"
    assert str(cell(Estimate(-3.26, None, None, 1, 1))) == "−3.3"
    assert str(cell(Estimate(-0.01, None, None, 1, 1))) == "0.0"
    assert str(cell(Estimate(None, None, None, 0, 0))) == "–"


@pytest.mark.parametrize("text", ["<script>a</script>", "a | b", "*a* `b` [c](d) &amp;", "a\\|"])
def test_text_stays_text_in_markdown(text):
    tokens = MarkdownIt("commonmark").enable("table").parse(table_of(text).markdown())
    cells = [token.children for token in tokens if token.type == "inline"][3:5]
    assert [[(part.type, part.content) for part in parts] for parts in cells] == [
        [("text", text)],
        [("text", "5% [1, 9]")],
    ]


def test_text_stays_text_in_latex():
    row = r"{[}1{]} \textbackslash{}input\{a\_b\} \& 5\% & 5\% {\scriptsize {[}1, 9{]}} \\"
    assert row in table_of(r"[1] \input{a_b} & 5%").latex().splitlines()


def test_control_characters_do_not_reach_a_terminal():
    assert table_of("a\x1b[2J\nb").text().splitlines()[-1] == "a [2J b  5% [1, 9]"


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("a;=1+1", "a;'=1+1"),
        ("\t-1", "\t'-1"),
        ('say "a",\nthen b', 'say "a",\nthen b'),
        (-3.5, "-3.5"),
        (None, ""),
    ],
)
def test_csv_holds_no_formula_and_keeps_numbers(value, stored):
    text = csv_text([{"b": value}, {"c": 1}], first=["a"])
    assert list(csv.reader(io.StringIO(text))) == [["a", "b", "c"], ["", stored, ""], ["", "", "1"]]
