"""Audits side by side: as text, as a page and as JSON."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from mishear.auditing import comparison
from mishear.auditing.answer import Finding, attackers, change_in_words
from mishear.auditing.comparison import Comparison, Pair, unlike
from mishear.auditing.doubts import listed
from mishear.auditing.figures import BREAKING, NOISE, wer_key
from mishear.auditing.suite import UNDEFENDED
from mishear.experiments.tables import Cell, Table, cell
from mishear.report.audit import cautions, lines, paragraph, provenance
from mishear.report.audit_plots import overview
from mishear.report.audit_tables import (
    HEADLINE,
    HEADLINE_CAPTION,
    INTERVALS,
    figure_cell,
    figure_cells,
    label,
    ladder,
)
from mishear.report.page import Block, Caution, Section, render
from mishear.statistics import Estimate

FORMAT = 1
_MOST_LINES_A_CHART = 6


@dataclass(frozen=True)
class FigurePair:
    """One figure of A and of a later audit."""

    pair: Pair
    key: str
    title: str
    change: Estimate
    significant: bool


class SideBySide(Comparison):
    def findings(self) -> list[Finding]:
        """Which is the more robust: each later audit's systems against A's."""
        return [
            Finding(_title(letter, pair), f"{_in_words(letter, pair)} {change_in_words(pair)}")
            for letter, _ in self.later()
            for pair in self.pairs(letter).values()
        ]

    def answer(self) -> list[str]:
        return list(map(str, self.findings()))

    def notes(self) -> list[str]:
        """Which audit is which, and whatever makes the comparison unfair."""
        return [" ".join(self._names()), *self._warnings()]

    def tables(self) -> list[Table]:
        """The ranking, if there are more than two audits, then each against A."""
        pairs = [self.table(letter) for letter, _ in self.later()]
        return [self.ranking_table(), *pairs] if len(pairs) > 1 else pairs

    def table(self, letter: str = "B") -> Table:
        rows = [
            [
                _label(each.pair),
                each.title,
                self._change_cell(each),
                *_cells(each.pair, each.key),
            ]
            for each in self._pairs(letter)
        ]
        caption = (
            "The difference is taken over the clips that both audits have. A star marks one whose "
            f"interval leaves out zero, as chance alone does up to one time in twenty. {INTERVALS}"
        )
        header = ["Defence", "Figure", f"{letter} − A", "A", letter]
        return Table(f"comparison-{letter}", f"{letter} against A", header, rows, caption)

    def ranking_table(self) -> Table:
        ranks, rows = self.ranks(), []
        for letter in self.ranking():
            audit = self.audits[letter]
            figures = figure_cells(audit, UNDEFENDED, list(HEADLINE))
            rows.append([f"{letter}: {audit.model}", Cell(str(ranks[letter])), *figures])
        title = "By breaking point, the most robust first"
        caption = f"A rank counts only the models that are clearly more robust. {HEADLINE_CAPTION}"
        return Table("ranking", title, ["Model", "Rank", *HEADLINE.values()], rows, caption)

    def html(self) -> str:
        drawn = [lines(audit, f"{letter}, ") for letter, audit in self.audits.items()]
        if sum(map(len, drawn)) <= _MOST_LINES_A_CHART:
            drawn = [[line for own in drawn for line in own]]
        blocks: list[Block] = [
            *map(paragraph, self.findings()),
            *self._names(),
            *map(Caution, self._warnings()),
            *self.tables(),
            *map(overview, drawn),
        ]
        own = [
            Section(f"{letter}: {audit.model}", [*map(paragraph, attackers(audit))])
            for letter, audit in self.audits.items()
        ]
        return render(f"{len(self.audits)} audits", [Section("Side by side", blocks), *own])

    def to_dict(self) -> dict[str, Any]:
        against = {letter: self._figures(letter) for letter, _ in self.later()}
        named = {"model", "model_revision", "weights_sha256", "seed"}
        return {
            "format": FORMAT,
            "first": self.first.model,
            "second": self.audits["B"].model,
            "answer": self.answer(),
            "notes": self.notes(),
            "figures": against["B"],
            "audits": {
                letter: {"folder": str(self.folders[letter]), **audit.model_dump(include=named)}
                for letter, audit in self.audits.items()
            },
            "ranking": self.ranking(),
            "ranks": self.ranks(),
            "against_first": against,
        }

    def _names(self) -> list[str]:
        return [
            f"{letter} is {audit.model} in {self.folders[letter]}. {provenance(audit)}"
            for letter, audit in self.audits.items()
        ]

    def _warnings(self) -> Iterator[str]:
        for letter, audit in self.later():
            if different := unlike(self.first, audit):
                which = "the audits" if len(self.audits) == 2 else f"A and {letter}"
                yield (
                    f"Warning: {which} have different {listed(different)}, "
                    "so no difference that they may cause is called significant."
                )
            if lacking := [name for name in self.first.systems if name not in audit.systems]:
                yield f"{letter} was not audited behind {listed(lacking)}."
        for letter, audit in self.audits.items():
            yield from (f"{letter}. {line}" for line in cautions(audit))

    def _pairs(self, letter: str) -> Iterator[FigurePair]:
        first = self.first
        rungs = [name for name in ladder(first) if name not in ("targeted", "room")]
        titles = {
            BREAKING: HEADLINE[BREAKING],
            NOISE: "Breaking point for noise (dB SNR)",
            "clean_wer": "Clean WER",
            **{wer_key(snr): f"Worst WER at {snr:g} dB" for snr in first.budget.curve_snrs_db},
            "targeted_success": "Target reached",
            "targeted_nmr_db": "NMR of successes (dB)",
            **{f"{name}_success": f"Target reached through {name}" for name in rungs},
            "room_clean_wer": "Clean WER in rooms",
            "room_wer": "Worst WER in rooms",
            "room_success": "Target reached in rooms",
        }
        for pair in self.pairs(letter).values():
            ours, theirs = first.systems[pair.base], pair.second.systems[pair.system]
            for key in (key for key in titles if key in ours.figures and key in theirs.figures):
                change, significant = pair.difference(key), pair.is_significant(key)
                yield FigurePair(pair, key, titles[key], change, significant)

    def _figures(self, letter: str) -> list[dict[str, Any]]:
        return [
            {
                "system": each.pair.system,
                "against": each.pair.base,
                "key": each.key,
                "first": asdict(each.pair.figures(each.key)[0].estimate),
                "second": asdict(each.pair.figures(each.key)[1].estimate),
                "difference": asdict(each.change),
                "significant": each.significant,
            }
            for each in self._pairs(letter)
        ]

    @staticmethod
    def _change_cell(pair: FigurePair) -> Cell:
        shown = cell(pair.change, percent=not pair.key.endswith("_db"))
        return Cell(shown.value, shown.interval + " ★" * pair.significant)


def _cells(pair: Pair, key: str) -> list[Cell]:
    if pair.holds_to_readings(key):
        return [cell(figure.estimate, percent=True, digits=0) for figure in pair.figures(key)]
    return [figure_cell(pair.first, pair.base, key), figure_cell(pair.second, pair.system, key)]


def _label(pair: Pair) -> str:
    return label(pair.system) + ", against A alone" * (pair.system != pair.base)


def _title(letter: str, pair: Pair) -> str:
    behind = f" behind {pair.system}" * (pair.system != UNDEFENDED)
    return f"{letter}{behind} against A{' alone' * (pair.system != pair.base)}"


def _in_words(letter: str, pair: Pair) -> str:
    if different := unlike(pair.first, pair.second, pair.key):
        return f"With different {listed(different)}, neither is called the more robust."
    names = {"first": "A is", "second": f"{letter} is", None: "Neither is clearly"}
    words = f"{names[pair.more_robust()]} the more robust"
    return words + f", and {letter} reads clean speech worse" * pair.costs_accuracy + "."


def compare(
    first: str | os.PathLike[str], second: str | os.PathLike[str], *more: str | os.PathLike[str]
) -> SideBySide:
    """Compare the finished audits in two or more folders."""
    return SideBySide(**vars(comparison.compare(first, second, *more)))
