"""The docs' tables, made from the rows.

A page marks each with two lines, `<!-- table: KIND SUITE... -->` and `<!-- /table -->`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, median

from rows import Row, Rows
from suites import AIMS, SUITES

Line = dict[str, str]
_MARKED = re.compile(r"^(<!-- table: (.+?) -->\n)(?:(?!<!-- table:).*\n)*?(<!-- /table -->)", re.M)
_PLACES = {
    "simulated": "in simulated rooms",
    "measured": "in measured rooms",
    "with_devices": "and with devices",
    "other_positions": "at other positions",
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
    """Each suite beside its aim."""
    for suite in suites or AIMS:
        aim = AIMS[suite]
        for group in _grouped(rows.of(suite), "case", "budget"):
            line, first = _summary(group), group[0]
            yield {
                "model": _family(first),
                "channel": "none" if suite == "none" else first["case"],
                "clips": str(len(group)),
                "passes": line["passes"],
                "exact (aim)": f"{line['exact']} ({aim.exact:.0%})",
                "in measured rooms (aim)": f"{_share(group, 'measured')} ({aim.measured:.0%})"
                if aim.measured
                else "",
                "`nmr_db` (aim)": f"{line['`nmr_db`']} ({_number(aim.nmr_db, 0)})",
                **{key: line[key] for key in ("ESTOI", "kept", "succeeded and kept")},
                "holds with no channel": _count(group, "dry"),
            }


def twins(rows: Rows, suites: Sequence[str]) -> Iterable[Line]:
    """Each search without the guard, under the same one with it."""
    for suite in suites or AIMS:
        for pair in _grouped(rows.of(suite, f"{suite}-unguarded"), "clip", "budget"):
            if len(pair) == 2:
                for row in pair:
                    yield {"model": _family(row), "clip": row["clip"], **_summary([row])}


def summary(rows: Rows, suites: Sequence[str]) -> Iterable[Line]:
    """Medians over all clips, failed ones included; shares are means."""
    for suite in suites:
        yield from map(_summary, _grouped(rows.of(suite), "case", "budget"))


def clips(rows: Rows, suites: Sequence[str]) -> Iterable[Line]:
    for group in _grouped(rows.of(*suites), "clip"):
        for row in group:
            yield {"clip": row["clip"], **_summary([row])}


def compared(key: str) -> Callable[[Rows, Sequence[str]], Iterable[Line]]:
    """One measure, with a line for each clip and a column for each search."""

    def lines(rows: Rows, suites: Sequence[str]) -> Iterable[Line]:
        for group in _grouped(rows.of(*suites), "clip"):
            line = {"clip": group[0]["clip"]}
            for row in sorted(group, key=lambda row: row["budget"]):
                figure = _number(row[key]) if row["success"] else "failed"
                line[f"{row['case']}: {row['budget']:,} passes"] = figure
            yield line

    return lines


def lottery(rows: Rows, suites: Sequence[str]) -> Iterable[Line]:
    """Each clip's smallest budget against its largest. A failure is louder than any success."""
    for suite in suites:
        key, sign = ("nmr_db", 1) if suite.endswith("masked") else ("snr_db", -1)
        by_clip = (sorted(g, key=lambda r: r["budget"]) for g in _grouped(rows.of(suite), "clip"))
        pairs = [(group[0], group[-1]) for group in by_clip if len(group) > 1]
        if not pairs:
            continue
        won = [(few, many) for few, many in pairs if few["success"] and many["success"]]
        gaps_db = [sign * (few[key] - many[key]) for few, many in won]
        few, many = (f"{row['budget']:,}" for row in pairs[0])
        short = sum(not a["success"] for a, _ in pairs) + sum(gap > 10 for gap in gaps_db)
        long = sum(not b["success"] for _, b in pairs) + sum(gap < -1 for gap in gaps_db)
        yield {
            "search": pairs[0][0]["case"],
            "clips": str(len(pairs)),
            f"failed or over 10 dB louder at {few} passes than at {many}": str(short),
            f"failed or over 1 dB louder at {many} than at {few}": str(long),
            "median gain, dB": _number(median(gaps_db) if gaps_db else None),
            "largest gain, dB": _number(max(gaps_db, default=None)),
        }


def provenance(rows: Rows, suites: Sequence[str]) -> Iterable[Line]:
    for suite in suites or SUITES:
        if found := rows.of(suite):
            listed = ("commit", "processor", "threads")
            yield {
                "suite": f"`{suite}`",
                "jobs": str(len(found)),
                **{key: ", ".join(dict.fromkeys(str(row[key]) for row in found)) for key in listed},
                "processor hours": _number(sum(row["cpu_s"] for row in found) / 3600),
            }


KINDS = {
    **{kind.__name__: kind for kind in (targets, twins, summary, clips, lottery, provenance)},
    **{key: compared(key) for key in ("snr_db", "nmr_db")},
}


def _summary(group: Sequence[Row]) -> Line:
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
    words = ("model", "channel", "clip", "search", "suite", "commit", "processor")
    rule = ["---" if heading in words else "---:" for heading in header]
    cells = [header, rule, *([line.get(heading, "") for heading in header] for line in lines)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)
