"""An audit as it is read: in the terminal, as its part of the report, and as Markdown."""

import os
from collections.abc import Iterator
from pathlib import Path

from markupsafe import Markup

from mishear.auditing import doubts
from mishear.auditing.answer import Finding, answer
from mishear.auditing.budgets import BUDGETS
from mishear.auditing.kinds import aimed_kinds
from mishear.auditing.summary import FILE_NAME, Audit, is_stale, read_audit
from mishear.experiments.tables import markdown_text
from mishear.report.audit_plots import AuditLine, overview
from mishear.report.audit_tables import label, tables
from mishear.report.page import Block, Caution, Section
from mishear.report.paths import without_paths
from mishear.storage.files import read_json, write_atomically


def first_screen(audit: Audit) -> list[str]:
    """The lines that the command prints."""
    findings = (line for finding in answer(audit) for line in (str(finding), ""))
    return [*findings, *tables(audit)[0].text().splitlines(), "", *notes(audit), *cautions(audit)]


def sections(folder: Path) -> list[Section]:
    """Nothing, unless the folder's run is a finished audit."""
    path = folder / FILE_NAME
    if not path.exists() or is_stale(folder, read_json(path).get("run_sha256")):
        return []
    audit = read_audit(folder)
    headline, *details = tables(audit)
    top: list[Block] = [
        *map(paragraph, answer(audit)),
        *map(Caution, cautions(audit)),
        headline,
        overview(lines(audit)),
    ]
    return [
        Section(f"Audit of {audit.model}", top),
        Section("Attack by attack", [scope(audit), *details]),
    ]


def write_summary(folder: str | os.PathLike[str]) -> Path:
    """Write a finished audit as audit.md: a block for a model card, then all its tables."""
    audit, path = read_audit(folder), Path(folder) / "audit.md"
    headline, *details = tables(audit)

    def paragraphs(*texts: str) -> Iterator[str]:
        return (f"{markdown_text(text)}\n" for text in texts)

    parts = [
        f"## Adversarial robustness of {markdown_text(without_paths(audit.model))}\n",
        *(f"**{markdown_text(f.title)}:** {markdown_text(f.text)}\n" for f in answer(audit)),
        headline.markdown(),
        *paragraphs(
            f"Measured with mishear audit. {scope(audit)}", *cautions(audit, reasons=False)
        ),
        "<!-- What stands above is made to be pasted into a model card. -->\n",
        "## Attack by attack\n",
        *(table.markdown() for table in details),
    ]
    write_atomically(path, "\n".join(parts))
    return path


def paragraph(finding: Finding) -> Markup:
    return Markup("<p><strong>{}:</strong> {}</p>").format(finding.title, finding.text)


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
    targets = ", ".join(f"“{target}”" for target in audit.targets[:4]) or "none"
    more = f" and {len(audit.targets) - 4} more" if len(audit.targets) > 4 else ""
    named = {"Rooms": audit.rooms, "Guard": audit.guard, "Witness": audit.witness}
    return " ".join(
        [
            f"{provenance(audit)} Targets: {targets}{more}.",
            *(f"{role}: {without_paths(name)}." for role, name in named.items() if name),
            *notes(audit),
            "The figures are lower bounds on the harm: another attack may find more.",
        ]
    )


def notes(audit: Audit) -> Iterator[str]:
    """What a reader should know, though it casts no doubt on the searches."""
    if audit.trained_on:
        yield f"{audit.trained_on} clips were left out, since the model was hardened on them."
    if audit.without_reference:
        yield (
            f"{len(audit.without_reference)} of {len(audit.clips)} clips have no reference text, "
            "so their word errors are counted against the model's own reading."
        )
    if audit.witness_shares_family:
        kin = " and the ".join(audit.witness_shares_family)
        yield f"The witness is of the same family as the {kin}, so its word counts for less."
    if not audit.witness and any(kind.channel for kind in aimed_kinds(audit.budget)):
        yield "No witness checked that the examples made for a channel still say their sentence."


def cautions(audit: Audit, *, reasons: bool = True) -> list[str]:
    return [f"Warning: {doubt}" for doubt in doubts.warnings(audit, reasons=reasons)]


def lines(audit: Audit, prefix: str = "") -> list[AuditLine]:
    systems = audit.systems.items()
    return [AuditLine(prefix + label(name), each, audit.budget) for name, each in systems]
