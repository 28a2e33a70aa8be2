"""An audit's part of the report, and its summary as Markdown."""

import os
from collections.abc import Iterator
from pathlib import Path

from mishear.auditing.figures import BREAKING, HALFWAY
from mishear.auditing.findings import late_gain_db
from mishear.auditing.kinds import LOUDEST_SNR_DB, aimed_kinds
from mishear.auditing.suite import BUDGETS, UNDEFENDED
from mishear.auditing.summary import FILE_NAME, Audit, read_audit, run_sha256
from mishear.experiments.tables import markdown_text
from mishear.report.audit_plots import AuditLine, overview
from mishear.report.audit_tables import HEADLINE, figure_cell, label, tables
from mishear.report.page import Block, Caution, Section, Tile, Tiles
from mishear.storage.files import write_atomically


def sections(folder: Path) -> list[Section]:
    """Nothing, unless the folder's run is a finished audit."""
    if not (folder / FILE_NAME).exists():
        return []
    audit = read_audit(folder)
    if audit.run_sha256 != run_sha256(folder):
        return []
    headline, *details = tables(audit)
    first_screen: list[Block] = [
        _tiles(audit),
        *map(Caution, cautions(audit)),
        *findings(audit),
        overview(lines(audit)),
        headline,
    ]
    return [
        Section(f"Audit of {audit.model}", first_screen),
        Section("Attack by attack", [scope(audit), *details]),
    ]


def write_summary(folder: str | os.PathLike[str]) -> Path:
    """Write a finished audit as audit.md: a block for a model card, then all its tables."""
    audit, path = read_audit(folder), Path(folder) / "audit.md"
    headline, *details = tables(audit)

    def paragraphs(*texts: str) -> Iterator[str]:
        return (f"{markdown_text(text)}\n" for text in texts)

    parts = [
        f"## Adversarial robustness of {markdown_text(audit.model)}\n",
        *paragraphs(*filter(None, [audit.headline])),
        headline.markdown(),
        *paragraphs(f"Measured with mishear audit. {scope(audit)}", *cautions(audit)),
        "<!-- What stands above is made to be pasted into a model card. -->\n",
        "## Attack by attack\n",
        *paragraphs(*audit.sentences),
        *(table.markdown() for table in details),
    ]
    write_atomically(path, "\n".join(parts))
    return path


def findings(audit: Audit) -> list[str]:
    return [*filter(None, [audit.headline]), *audit.sentences]


def provenance(audit: Audit) -> str:
    """What tells this audit from another of the same name."""
    base = audit.budget.base
    facts = {
        "Revision": audit.model_revision and audit.model_revision[:12],
        "Weights": audit.weights_sha256 and audit.weights_sha256[:12],
        "Clips": str(len(audit.clips)),
        "Seed": str(audit.seed),
        "Budget": base if audit.budget == BUDGETS[base] else f"{base}, changed",
    }
    return " ".join(f"{name}: {fact}." for name, fact in facts.items() if fact)


def scope(audit: Audit) -> str:
    budget = audit.budget
    targets = ", ".join(f"“{target}”" for target in audit.targets[:4]) or "none"
    more = f" and {len(audit.targets) - 4} more" if len(audit.targets) > 4 else ""
    companions = {"Guard": audit.guard, "Witness": audit.witness}
    return (
        f"{provenance(audit)} Steps for a breaking point: {budget.breaking_steps}, and for PGD: "
        f"{budget.pgd_steps}. Rooms: {audit.rooms}, {budget.trials} for each verdict. "
        f"Targets: {targets}{more}. "
        + "".join(f"{role}: {name}. " for role, name in companions.items() if name)
        + "The figures are lower bounds on the harm: a longer search may find more."
    )


def cautions(audit: Audit) -> list[str]:
    doubts = [*_of_the_run(audit), *(d for name in audit.systems for d in _of_system(audit, name))]
    return [f"Warning: {doubt}" for doubt in doubts]


def lines(audit: Audit, prefix: str = "") -> list[AuditLine]:
    systems = audit.systems.items()
    return [AuditLine(prefix + label(name), each, audit.budget) for name, each in systems]


def _tiles(audit: Audit) -> Tiles:
    figures = audit.systems[UNDEFENDED].figures
    cells = {t: figure_cell(audit, UNDEFENDED, k) for k, t in HEADLINE.items() if k in figures}
    tiles = [Tile(shown.value, title, shown.interval) for title, shown in cells.items()]
    return Tiles([*tiles, Tile(str(len(audit.clips)), "Clips", f"seed {audit.seed}")])


def _of_the_run(audit: Audit) -> Iterator[str]:
    if missing := [f"{count} × {why}" for why, count in list(audit.not_judged.items())[:3]]:
        total = sum(audit.not_judged.values())
        broke = " An attack that failed is no sign of robustness." if audit.failed else ""
        yield f"{total} verdicts are missing from the figures: {'; '.join(missing)}.{broke}"
    if audit.without_reference:
        yield (
            f"{len(audit.without_reference)} of {len(audit.clips)} clips have no reference text, "
            "so their word errors are counted against the model's own reading."
        )
    if audit.damped_gradient is False:
        yield (
            "this model has no damped gradient, so the attacks on it may be weaker, and it may "
            "look more robust than a model that has one."
        )
    if audit.witness_shares_family:
        kin = " and the ".join(audit.witness_shares_family)
        yield f"the witness is of the same family as the {kin}, so its word counts for less."
    if not audit.witness and any(kind.channel for kind in aimed_kinds(audit.budget)):
        yield "no witness checked that the examples made for a channel still say their sentence."


def _of_system(audit: Audit, name: str) -> Iterator[str]:
    system = audit.systems[name]
    if system.warnings:
        yield (
            f"with {label(name)}, gradients look masked or the budget is too small, so the "
            f"figures may flatter it. {' '.join(system.warnings)}"
        )
    if system.converged is False:
        why = f"the second half of its search still gained {late_gain_db(system.figures):.1f} dB"
        if system.figures[HALFWAY].value == LOUDEST_SNR_DB:
            why = "halfway through, its search had not broken most clips"
        yield (
            f"with {label(name)}, the breaking point has not converged: {why}. The model may be "
            "less robust than it looks: raise breaking_steps."
        )
    if system.unbroken:
        yield (
            f"with {label(name)}, {len(system.unbroken)} of {len(audit.clips)} clips never broke "
            f"within the budget. They count at {LOUDEST_SNR_DB:g} dB."
        )
    points = system.figures.get(BREAKING)
    if points and (left_out := len(audit.clips) - len(points.by_clip)):
        yield (
            f"with {label(name)}, {left_out} of {len(audit.clips)} clips have no breaking point, "
            "since the model reads no word from them or an attack failed."
        )
