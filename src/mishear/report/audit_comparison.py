"""Audits side by side: as text, as a page and as JSON."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from mishear.auditing import comparison
from mishear.auditing.comparison import Comparison, difference, is_significant, unlike
from mishear.auditing.figures import BREAKING, NOISE, wer_key
from mishear.auditing.suite import UNDEFENDED
from mishear.auditing.summary import Audit
from mishear.experiments.tables import Cell, Table, cell
from mishear.report.audit import cautions, findings, lines, provenance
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

    system: str
    key: str
    title: str
    change: Estimate
    significant: bool


class SideBySide(Comparison):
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
                label(pair.system),
                pair.title,
                self._change_cell(pair),
                *(figure_cell(self.audits[side], pair.system, pair.key) for side in ("A", letter)),
            ]
            for pair in self._pairs(self.audits[letter])
        ]
        caption = (
            "The difference is taken over the clips that both audits have. A star marks one whose "
            f"interval leaves out zero, as chance alone does up to one time in twenty. {INTERVALS}"
        )
        header = ["Defence", "Figure", f"{letter} − A", "A", letter]
        return Table(f"comparison-{letter}", f"{letter} against A", header, rows, caption)

    def ranking_table(self) -> Table:
        audits = [(letter, self.audits[letter]) for letter in self.ranking()]
        rows = [
            [f"{letter}: {audit.model}", *figure_cells(audit, UNDEFENDED, list(HEADLINE))]
            for letter, audit in audits
        ]
        title = "By breaking point, the most robust first"
        return Table("ranking", title, ["Model", *HEADLINE.values()], rows, HEADLINE_CAPTION)

    def html(self) -> str:
        drawn = [lines(audit, f"{letter}, ") for letter, audit in self.audits.items()]
        if sum(map(len, drawn)) <= _MOST_LINES_A_CHART:
            drawn = [[line for own in drawn for line in own]]
        blocks: list[Block] = [
            *self._names(),
            *map(Caution, self._warnings()),
            *self.tables(),
            *map(overview, drawn),
        ]
        own = [Section(f"{k}: {audit.model}", findings(audit)) for k, audit in self.audits.items()]
        return render(f"{len(self.audits)} audits", [Section("Side by side", blocks), *own])

    def to_dict(self) -> dict[str, Any]:
        against = {letter: self._figures(audit) for letter, audit in self.later()}
        named = {"model", "model_revision", "weights_sha256", "seed"}
        return {
            "format": FORMAT,
            "first": self.first.model,
            "second": self.audits["B"].model,
            "notes": self.notes(),
            "figures": against["B"],
            "audits": {
                letter: {"folder": str(self.folders[letter]), **audit.model_dump(include=named)}
                for letter, audit in self.audits.items()
            },
            "ranking": self.ranking(),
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
                    f"Warning: {which} have different {' and '.join(different)}, "
                    "so no difference between them is called significant."
                )
        systems = {name for audit in self.audits.values() for name in audit.systems}
        if alone := sorted(systems - set(self.shared_systems)):
            some = "one of them has" if len(self.audits) == 2 else "some of them have"
            yield f"Only {some} {', '.join(alone)}."
        for letter, audit in self.audits.items():
            yield from (f"{letter}. {line}" for line in cautions(audit))

    def _pairs(self, second: Audit) -> Iterator[FigurePair]:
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
        for name in self.shared_systems:
            ours, theirs = first.systems[name].figures, second.systems[name].figures
            for key in (key for key in titles if key in ours and key in theirs):
                change = difference(first, second, name, key)
                significant = is_significant(change, first, second)
                yield FigurePair(name, key, titles[key], change, significant)

    def _figures(self, second: Audit) -> list[dict[str, Any]]:
        return [
            {
                "system": pair.system,
                "key": pair.key,
                "first": asdict(self.first.systems[pair.system].figures[pair.key].estimate),
                "second": asdict(second.systems[pair.system].figures[pair.key].estimate),
                "difference": asdict(pair.change),
                "significant": pair.significant,
            }
            for pair in self._pairs(second)
        ]

    @staticmethod
    def _change_cell(pair: FigurePair) -> Cell:
        shown = cell(pair.change, percent=not pair.key.endswith("_db"))
        return Cell(shown.value, shown.interval + " ★" * pair.significant)


def compare(
    first: str | os.PathLike[str], second: str | os.PathLike[str], *more: str | os.PathLike[str]
) -> SideBySide:
    """Compare the finished audits in two or more folders."""
    return SideBySide(**vars(comparison.compare(first, second, *more)))
