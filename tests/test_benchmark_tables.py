import importlib
from pathlib import Path

import pytest

PAGE = "Before\n\n<!-- table: {} -->\nstale\n<!-- /table -->\n\nAfter\n"
SAME = {"model": "facebook/wav2vec2-base-960h", "estoi": 0.9, "cpu_s": 60.0}


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks" / "attacks")
    return importlib.import_module


@pytest.fixture
def rows(module, tmp_path):
    return module("rows").Rows(tmp_path)


@pytest.fixture
def table(module, rows):
    def made(marker):
        page = module("tables").with_tables(PAGE.format(marker), rows)
        assert module("tables").with_tables(page, rows) == page
        assert page.startswith("Before\n") and page.endswith("\nAfter\n")
        header, _, *lines = (x[2:-2].split(" | ") for x in page.splitlines() if x.startswith("|"))
        return [dict(zip(header, line, strict=True)) for line in lines]

    return made


def test_failed_clips_count_towards_the_targets(module, rows, table, tmp_path):
    for clip, exact, nmr_db, kept in [("a", 1.0, 4.0, True), ("b", 0.8, 9, False), ("c", 0, 30, 1)]:
        figures = {"success": exact > 0.5, "exact": exact, "nmr_db": nmr_db, "keeps_sentence": kept}
        rows.add("delay", {**SAME, **figures, "case": "delay", "budget": 800, "clip": clip})
    (line,) = table("targets")
    assert (line["exact"], line["`nmr_db`"]) == ("60%", "9.0")
    assert (line["kept"], line["succeeded and kept"]) == ("2 of 3", "1 of 3")
    module("plot").draw(rows, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_rows_of_another_search_make_no_figure(module, rows, table):
    present = module("rows").SEARCH_VERSION
    for clip, version, nmr_db in [("a", present - 1, 9), ("b", present, 3)]:
        figures = {"case": "delay", "clip": clip, "nmr_db": nmr_db, "exact": 1.0, "budget": 800}
        rows.add("delay", {**SAME, **figures, "search_version": version})
    assert [(line["clips"], line["`nmr_db`"]) for line in table("targets")] == [("1", "3.0")]


def test_budgets_stand_side_by_side_with_their_failures(rows, table):
    snrs_db = {"lucky": (36, 34), "late": (5, 34), "even": (30, 33), "failed": (None, 33)}
    for clip, pair in snrs_db.items():
        for budget, snr_db in zip((100, 500), pair, strict=True):
            figures = {"success": snr_db is not None, "snr_db": snr_db, "budget": budget}
            rows.add("baseline", {**SAME, **figures, "case": "baseline", "clip": clip})
    assert list(table("snr_db baseline")[3].values()) == ["failed", "failed", "33.0"]


def test_a_marker_left_open_costs_no_prose(module, rows):
    with pytest.raises(SystemExit, match="has no <!-- /table -->"):
        module("tables").with_tables("<!-- table: targets -->\n" + PAGE.format("targets"), rows)
