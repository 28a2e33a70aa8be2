"""The differences between a run's settings, each taken on the same clip and target."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from operator import itemgetter
from statistics import fmean
from typing import Any, TypeAlias

from mishear.experiments.tables import Cell, Table, cell
from mishear.report.flatten import Row
from mishear.report.rows import (
    channel_key,
    error_name,
    found,
    grouped,
    judged,
    labels,
    titles,
    witnessed,
)
from mishear.report.summaries import INTERVALS
from mishear.statistics import Estimate, difference, rate_difference, share_difference

MAX_SETTINGS_IN_ALL_PAIRS = 4
_Cases: TypeAlias = dict[tuple[Any, ...], list[Row]]


@dataclass(frozen=True)
class _Difference:
    value: Callable[[Row], float | None]
    estimate: Callable[..., Estimate]
    percent: bool = True

    def cell(self, first: _Cases, second: _Cases, shared: Sequence[tuple[Any, ...]]) -> Cell:
        sides = ([self._over_repeats(side[case]) for case in shared] for side in (first, second))
        return cell(self.estimate(*sides, [clip for clip, _ in shared]), percent=self.percent)

    def _over_repeats(self, rows: Sequence[Row]) -> float | None:
        values = [value for value in map(self.value, rows) if value is not None]
        return fmean(values) if values else None


def differences_table(rows: Sequence[Row]) -> Table:
    measures = {"Success": _Difference(itemgetter("success"), share_difference)}
    if witnessed(rows):
        measures["Success, sentence kept"] = _Difference(_kept_success, share_difference)
    measures |= {
        error_name(rows): _Difference(itemgetter("error_rate"), rate_difference),
        "NMR (dB)": _Difference(_if_found("nmr_db"), difference, percent=False),
        "SNR (dB)": _Difference(_if_found("snr_db"), difference, percent=False),
        "Passes": _Difference(lambda row: row.get("passes"), difference, percent=False),
    }
    keys = [key for key in ("condition", "model") if len({row[key] for row in rows}) > 1]
    lines: list[list[object]] = []
    for name, group in grouped(judged(rows), keys).items():
        for sides in _rivals(group):
            first, second = (grouped(side, ("audio", "target")) for side in sides)
            if shared := [case for case in first if case in second]:
                figures = (measure.cell(first, second, shared) for measure in measures.values())
                lines.append([*labels(name), *map(_name, sides), Cell(str(len(shared))), *figures])
    return Table(
        "differences",
        "Differences between settings, B − A",
        [*titles(keys), "A", "B", "Pairs", *measures],
        lines,
        "A pair is a clip and target that both settings have; its repeats are averaged. NMR and "
        "SNR are of the pairs that both found. An interval that holds 0 shows no difference. "
        f"{channel_key(rows)}{INTERVALS}",
    )


def _rivals(rows: Sequence[Row]) -> Iterator[tuple[list[Row], list[Row]]]:
    """Two settings' rows of each variant that they share, or of all variants if they share none."""
    settings = [grouped(own, ["variant"]) for own in grouped(rows, ["setting"]).values()]
    few = len(settings) <= MAX_SETTINGS_IN_ALL_PAIRS
    for first, second in combinations(settings, 2) if few else product(settings[:1], settings[1:]):
        alike = [(first[variant], second[variant]) for variant in first if variant in second]
        yield from alike or product(first.values(), second.values())


def _name(rows: Sequence[Row]) -> str:
    return ", ".join(filter(None, (rows[0]["setting"], rows[0]["variant"])))


def _kept_success(row: Row) -> bool | None:
    """None without a witness, for failures too: else only a setting's failures would count."""
    return (row["success"] and row["keeps_sentence"]) if row["witness"] else None


def _if_found(key: str) -> Callable[[Row], float | None]:
    return lambda row: row[key] if found(row) else None
