"""The docs' tables, made from the rows.

A page marks each with two lines, `<!-- table: KIND SUITE... -->` and `<!-- /table -->`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, median

from rows import Row, Rows
from suites import CHANNELS, SUITES

Line = dict[str, str]
_MARKED = re.compile(r"^(<!-- table: (.+?) -->\n)(?:(?!<!-- table:).*\n)*?(<!-- /table -->)", re.M)
_PLACES = {
    "simulated": "in simulated rooms",
    "measured": "in measured rooms",
    "with_devices": "and with devices",
}


def with_tables(page: str, rows: Rows) -> str:
    def filled(marked: re.Match) -> str:
        kind, *suites = marked[2].split()
        if kind not in KINDS or not set(suites) <= set(SUITES):
            raise SystemExit(f"{marked[2]!r}: the kinds are {[*KINDS]}, the suites {[*SUITES]}")
        return f"{marked[1]}{_markdown(KINDS[kind](rows, suites))}\n{marked[3]}"

    new, count = _MARKED.subn(filled, page)
    if count != page.count("<!-- table:"):
        raise SystemExit("a table's marker has no <!-- /table --> after it")
    return new


def targets(rows: Rows, suites: Sequence[str]) -> Iterable[Line]:
    """A line for each channel."""
    for suite in suites or CHANNELS:
        for group in _grouped(rows.of(suite), "case", "budget"):
            line, first = _summary(group), group[0]
            yield {
                "model": _family(first),
                "channel": "none" if suite == "none" else first["case"],
                "clips": str(len(group)),
                **{key: line[key] for key in ("passes", "exact", "in measured rooms", "`nmr_db`")},
                **{key: line[key] for key in ("ESTOI", "kept", "succeeded and kept")},
                "holds with no channel": _count(group, "dry"),
            }


def clips(rows: Rows, suites: Sequence[str]) -> Iterable[Line]:
    for row in rows.of(*(suites or CHANNELS)):
        line = {"model": _family(row), "clip": row["clip"], **_summary([row])}
        yield {key: cell for key, cell in line.items() if not key.startswith("succeeded")}


def snr_db(rows: Rows, suites: Sequence[str]) -> Iterable[Line]:
    """A line for each clip, and a column for each search."""
    for group in _grouped(rows.of(*suites), "clip"):
        line = {"clip": group[0]["clip"]}
        for row in sorted(group, key=lambda row: row["budget"]):
            figure = _number(row["snr_db"]) if row["success"] else "failed"
            line[f"{row['case']}: {row['budget']:,} passes"] = figure
        yield line


KINDS = {kind.__name__: kind for kind in (targets, clips, snr_db)}


def _summary(group: Sequence[Row]) -> Line:
    """Medians over all clips, failed ones included; shares are means."""
    both = [{"both": row["success"] and row["keeps_sentence"]} for row in group]
    guarded = any(row["guard"] for row in group)
    return {
        "search": group[0]["case"],
        "passes": f"{group[0]['budget']:,}",
        "succeeded": _count(group, "success"),
        "exact": _share(group, "exact"),
        **{heading: _share(group, key) for key, heading in _PLACES.items()},
        "`snr_db`": _median(group, "snr_db"),
        "`nmr_db`": _median(group, "nmr_db"),
        "ESTOI": _median(group, "estoi", 2),
        "kept": _count(group, "keeps_sentence"),
        "succeeded and kept": _count(both, "both"),
        "guard gave way": _count(group, "guard_gave_way") if guarded else "",
        "first success at pass": _median(group, "first_success_pass", 0),
        "processor seconds": _median(group, "cpu_s", 0),
    }


def _family(row: Row) -> str:
    return row["model"].split("/")[-1].split("-")[0]


def _grouped(rows: Iterable[Row], *keys: str) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return list(groups.values())


def _count(group: Sequence[Row], key: str) -> str:
    count = sum(bool(row[key]) for row in group)
    return f"{count} of {len(group)}" if len(group) > 1 else ("no", "yes")[count]


def _share(group: Sequence[Row], key: str) -> str:
    known = [row[key] for row in group if row[key] is not None]
    return f"{fmean(known):.0%}" if known else ""


def _median(group: Sequence[Row], key: str, digits: int = 1) -> str:
    known = [row[key] for row in group if row[key] is not None]
    return _number(median(known) if known else None, digits)


def _number(value: float | None, digits: int = 1) -> str:
    return "" if value is None else f"{value:z,.{digits}f}".replace("-", "−")


def _markdown(table: Iterable[Line]) -> str:
    """Columns that are empty throughout are left out."""
    lines = list(table)
    headings = dict.fromkeys(heading for line in lines for heading in line)
    header = [heading for heading in headings if any(line.get(heading) for line in lines)]
    if not header:
        return "Not measured."
    words = ("model", "channel", "clip", "search")
    rule = ["---" if heading in words else "---:" for heading in header]
    cells = [header, rule, *([line.get(heading, "") for heading in header] for line in lines)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)
