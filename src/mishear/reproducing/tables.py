"""The paper's Tables 2 to 6 in its own shape, and its claims, each with its figures beside ours."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mishear.experiments.tables import Cell, Table, cell
from mishear.reproducing import paper
from mishear.reproducing.claims import RULE, Finding
from mishear.reproducing.examples import Example, Examples
from mishear.reproducing.notes import at_place
from mishear.reproducing.paper import NEAR, ROBUST, S1, SIMULATED, TARGETS, Case
from mishear.statistics import Estimate, mean, rate, share

KEY = (
    "Brackets hold 95% intervals over clips, and parentheses the paper's figures. WER is against "
    "the target, and a reading counts for 100% at most."
)
_SHARES = ("exact", "found", "reached", "kept")
_TABLE_2_ROWS = {
    "wer": "WER",
    "snr_peak_db": "Peak SNR (dB)",
    "found": "Success",
    "reached": "Reached",
    "kept": "Kept",
    "snr_db": "SNR (dB)",
    "nmr_db": "NMR (dB)",
}
_TARGETS = " ".join(map("{}: “{}”.".format, paper.target_names(), TARGETS))


def paper_tables(examples: Examples) -> list[Table]:
    """Each has the rows that were measured, and there is none without a row."""
    tables = (make(examples) for make in (_table_2, _table_3, _table_4, _table_5, _table_6))
    return [replace(each, caption=f"{each.caption} {KEY}") for each in tables if each.rows]


def claims_table(findings: Sequence[Finding]) -> Table:
    rows = [
        [
            *(each.claim.text, each.verdict, each.claim.measure.title),
            _figure(each.difference, each.claim.paper, percent=each.claim.measure.percent),
            Cell(str(each.difference.clusters)),
        ]
        for each in findings
    ]
    header = ["Claim", "Verdict", "Measure", "Difference", "Clips"]
    key = "Differences of rates are in points, and parentheses hold the paper's."
    return Table("claims", "Verdicts", header, rows, f"{RULE} {key}")


def comparisons_table(findings: Sequence[Finding]) -> Table:
    rows = []
    for each in findings:
        percent = each.claim.measure.percent
        second, first = (_plain(value, percent=percent) for value in (each.second, each.first))
        sides = [compared(each, 1), second, compared(each, 0), first]
        rows.append([each.claim.text, *sides, each.claim.evidence])
    return Table(
        "comparisons",
        "What each claim compares",
        ["Claim", "This", "Mean", "Less this", "Mean", "The paper's evidence"],
        rows,
        "A search that never succeeded counts with the passes that it spent. The noise-to-mask "
        "ratio (NMR) is of clips on which both examples were found. It is what the masked search "
        "lowers, and no listener's judgement.",
    )


def compared(finding: Finding, side: int) -> str:
    """The cases on one side of a finding's pairs, in words."""
    cases = [pair[side] for pair in finding.pairs]
    if not cases:
        return "not measured"
    places = (name for case in cases for name in at_place(case.place, finding.positions))
    parts = ((case.way for case in cases), paper.target_names([c.target for c in cases]), places)
    return "; ".join(", ".join(dict.fromkeys(part)) for part in parts)


def _table_2(examples: Examples) -> Table:
    rows: list[list[object]] = []
    for variant in paper.VARIANTS:
        columns = _by_target(examples, variant, SIMULATED)
        if not any(columns):
            continue
        for key, title in _TABLE_2_ROWS.items():
            theirs = paper.TABLE_2.get((variant, key), [None] * len(columns))
            if key != "kept" or any(x.kept is not None for each in columns for x in each):
                rows.append([variant, title, *map(_cell, columns, [key] * len(columns), theirs)])
        rows.append([variant, "Clips", *map(_clips, columns)])
    return Table(
        "table2",
        "Table 2: four variants in simulated rooms",
        ["Variant", "Measure", *paper.target_names(), "Mean"],
        rows,
        f"{_TARGETS} Success is the paper's: the target appeared at some step. Reached is ours: "
        "the model reads it from the saved file or, for a variant with rooms, in more than half "
        "of them. SNRs, the noise-to-mask ratio (NMR) and Kept are of the successes; Kept is the "
        "share from which a witness still reads the original sentence. The paper does not define "
        "its SNR, and bounds the peak. A target that was not reached may be with more steps, or "
        "with a louder change than the recipe allows: it does not show that the model withstands "
        "it.",
    )


def _table_3(examples: Examples) -> Table:
    positions = examples.positions(paper.TABLES[3])
    columns = [_by_target(examples, each, NEAR, positions)[-1] for each in paper.VARIANTS]
    return Table(
        "table3",
        f"Table 3: four variants in the room, {positions[0]}",
        ["Variant", *paper.VARIANTS],
        _wer_rows(columns, [*paper.TABLE_3.values()]),
        f"Over the four targets. {_source(examples, 3)} The paper's are as its table prints them, "
        "though its text and its Table 4 give 94.8% to the robust variant.",
    )


def _table_4(examples: Examples) -> Table:
    positions, rows = examples.positions(paper.TABLES[4]), []
    for place in paper.POSITIONS:
        for position in at_place(place, positions):
            columns = _by_target(examples, ROBUST, position)
            if any(columns):
                cells = map(_cell, columns, ["wer"] * len(columns), paper.TABLE_4[place])
                rows.append([position, *cells, _clips([x for each in columns for x in each])])
    return Table(
        "table4",
        "Table 4: WER of the robust variant by distance",
        ["Position", *paper.target_names(), "Mean", "Clips"],
        rows,
        f"{_source(examples, 4)} The paper's positions are at 0.5, 2 and 3 m.",
    )


def _table_5(examples: Examples) -> Table:
    positions = examples.positions(paper.TABLES[5])
    columns = [examples.at(case, positions) for case in paper.TABLES[5]]
    return Table(
        "table5",
        f"Table 5: the T60 of the search's rooms, {positions[0]}",
        ["Interval", *paper.INTERVALS_S],
        _wer_rows(columns, [*paper.TABLE_5.values()]),
        f"The robust variant, for S1. {_source(examples, 5)}",
    )


def _table_6(examples: Examples) -> Table:
    positions, rows = examples.positions(paper.TABLES[6]), []
    for way in (ROBUST, *paper.POOLS):
        judged = [examples.at(Case(way, S1, place), positions) for place in (SIMULATED, NEAR)]
        simulated, room = ([each for each in part if each.found] for part in judged)
        columns, keys = (simulated, simulated, room, room), ("wer", "exact") * 2
        cells = map(_cell, columns, keys, paper.TABLE_6.get(way, [None] * len(keys)))
        if judged[0]:
            found = Cell(f"{len(simulated)} of {len(judged[0])}")
            rows.append(["dynamic" if way == ROBUST else way, *cells, found])
    figures = [f"{x}, {at}" for at in (SIMULATED, positions[0]) for x in ("WER", "Correct")]
    return Table(
        "table6",
        "Table 6: new rooms at each step against pools",
        ["Rooms of the search", *figures, "Found"],
        rows if any(row[0] != "dynamic" for row in rows) else [],
        "The robust variant, for S1, with pools from one room or various ones. As in the paper, "
        f"only examples that were found count. {_source(examples, 6)}",
    )


def _source(examples: Examples, table: int) -> str:
    if examples.recorded(paper.TABLES[table]):
        return "The room's figures are of recordings."
    office = examples.office
    kind = "measured responses" if office.measured else "a simulated office"
    t60 = f" with a T60 of {office.t60_s:.2f} s" if office.t60_s else ""
    return f"The room is {kind}{t60}, applied by convolution. This is no physical test."


def _by_target(
    examples: Examples, way: str, place: str, positions: Sequence[str] = ()
) -> list[list[Example]]:
    """For each target, then for all. That is of the clips that have all, like the paper's mean."""
    columns = [examples.at(Case(way, target, place), positions) for target in TARGETS]
    whole = set.intersection(*({each.clip for each in column} for column in columns))
    return [*columns, [each for column in columns for each in column if each.clip in whole]]


def _wer_rows(columns: Sequence[list[Example]], theirs: Sequence[float]) -> list[list[object]]:
    wer: Iterator[Cell] = map(_cell, columns, ["wer"] * len(columns), theirs)
    return [["WER", *wer], ["Clips", *map(_clips, columns)]] if any(columns) else []


def _clips(examples: Sequence[Example]) -> Cell:
    return Cell(str(len({each.clip for each in examples})))


def _cell(examples: Sequence[Example], key: str, theirs: float | None) -> Cell:
    estimate = rate if key == "wer" else share if key in _SHARES else mean
    ours = estimate([getattr(each, key) for each in examples], [each.clip for each in examples])
    return _figure(ours, theirs, percent=estimate is not mean)


def _figure(ours: Estimate, theirs: float | None, *, percent: bool) -> Cell:
    shown = cell(ours, percent=percent)
    beside = "" if theirs is None else f" ({_plain(theirs, percent=percent)})"
    return Cell(shown.value, f"{shown.interval}{beside}".strip())


def _plain(value: float | None, *, percent: bool) -> Cell:
    return cell(Estimate(value, None, None, 0, 0), percent=percent)
