"""Two audits side by side."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mishear.auditing.figures import wer_key
from mishear.auditing.summary import Audit, Figure, read_audit
from mishear.experiments.tables import Table, cell
from mishear.report.audit import cautions, figure_cell, label, lines
from mishear.report.audit_plots import overview
from mishear.report.page import Section, render
from mishear.statistics import Estimate, mean

FORMAT = 1
_NOT_EFFORT = {"format", "base", "clips", "short_s", "snrs_db"}


@dataclass(frozen=True)
class Pair:
    system: str
    key: str
    title: str
    first: Figure
    second: Figure

    @property
    def difference(self) -> Estimate:
        """The second less the first, clip by clip, over the clips that both have."""
        clips = [clip for clip in self.first.by_clip if clip in self.second.by_clip]
        return mean([self.second.by_clip[c] - self.first.by_clip[c] for c in clips], clips)


@dataclass(frozen=True)
class Comparison:
    first: Audit
    second: Audit
    folders: tuple[Path, Path]

    def pairs(self) -> Iterator[Pair]:
        titles = {
            "clean_wer": "Clean WER",
            **{
                wer_key(snr_db): f"Worst WER at {snr_db:g} dB"
                for snr_db in self.first.budget.curve_snrs_db
            },
            "targeted_success": "Target reached",
            "targeted_nmr_db": "NMR of successes (dB)",
            "room_clean_wer": "Clean WER in rooms",
            "room_wer": "Worst WER in rooms",
            "room_success": "Target reached in rooms",
        }
        for name in (name for name in self.first.systems if name in self.second.systems):
            ours, theirs = self.first.systems[name].figures, self.second.systems[name].figures
            for key in (key for key in titles if key in ours and key in theirs):
                yield Pair(name, key, titles[key], ours[key], theirs[key])

    def notes(self) -> list[str]:
        """Which audit is which, and whatever makes the comparison unfair."""
        first, second = self.first, self.second
        unlike = {
            "clips": set(first.clips) != set(second.clips),
            "targets": set(first.targets) != set(second.targets),
            "rooms": first.rooms != second.rooms,
            "budgets": first.budget.model_dump(exclude=_NOT_EFFORT)
            != second.budget.model_dump(exclude=_NOT_EFFORT),
        }
        notes = [
            f"A is {first.model} in {self.folders[0]}; B is {second.model} in {self.folders[1]}."
        ]
        if different := [what for what, differs in unlike.items() if differs]:
            notes.append(f"Warning: the audits have different {' and '.join(different)}.")
        if alone := sorted(set(first.systems) ^ set(second.systems)):
            notes.append(f"Only one of them has {', '.join(alone)}.")
        sides = (("A", first), ("B", second))
        return notes + [f"{side}. {line}" for side, audit in sides for line in cautions(audit)]

    def table(self) -> Table:
        rows = [
            [
                label(pair.system),
                pair.title,
                figure_cell(pair.key, pair.first),
                figure_cell(pair.key, pair.second),
                cell(pair.difference, percent=not pair.key.endswith("_db")),
            ]
            for pair in self.pairs()
        ]
        caption = (
            "The difference is taken clip by clip, over the clips that both audits have. "
            "Brackets hold 95% intervals over clips."
        )
        return Table(
            "comparison", "Side by side", ["Defence", "Figure", "A", "B", "B − A"], rows, caption
        )

    def html(self) -> str:
        charts = [overview(lines(self.first, "A, ")), overview(lines(self.second, "B, "))]
        if len(self.first.systems) + len(self.second.systems) <= 4:
            charts = [overview([*lines(self.first, "A, "), *lines(self.second, "B, ")])]
        which, *warnings = self.notes()
        sections = [
            Section("Side by side", [which, *charts, *warnings, self.table()]),
            Section(f"A: {self.first.model}", self.first.sentences),
            Section(f"B: {self.second.model}", self.second.sentences),
        ]
        return render("Two audits", sections)

    def to_dict(self) -> dict[str, Any]:
        figures = [
            {
                "system": pair.system,
                "key": pair.key,
                "first": asdict(pair.first.estimate),
                "second": asdict(pair.second.estimate),
                "difference": asdict(pair.difference),
            }
            for pair in self.pairs()
        ]
        models = {"first": self.first.model, "second": self.second.model}
        return {"format": FORMAT, **models, "notes": self.notes(), "figures": figures}


def compare(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> Comparison:
    """Compare the finished audits in two folders."""
    return Comparison(read_audit(first), read_audit(second), (Path(first), Path(second)))
