"""An audit's part of the report, and its summary as Markdown."""

import os
from collections.abc import Sequence
from pathlib import Path

from mishear.auditing.figures import wer_key
from mishear.auditing.suite import UNBOUNDED_SNR_DB, UNDEFENDED, condition_name
from mishear.auditing.summary import FILE_NAME, Audit, Figure, read_audit, run_sha256
from mishear.experiments.tables import Cell, Table, cell, markdown_text
from mishear.files import write_atomically
from mishear.report.audit_plots import Line, overview
from mishear.report.page import Block, Section

_INTERVALS = "Brackets hold 95% intervals over clips."
_KINDS = {
    "integrated": "Integrated, psychoacoustic",
    "qin": "Qin et al., two stages",
    "robust": "Integrated, made for rooms",
    "silence": "Integrated, aiming for silence",
}


def sections(folder: Path) -> list[Section]:
    """Nothing, unless the folder's run is a finished audit."""
    if not (folder / FILE_NAME).exists():
        return []
    audit = read_audit(folder)
    if audit.run_sha256 != run_sha256(folder):
        return []
    headline, *details = tables(audit)
    first_screen: list[Block] = [
        *audit.sentences,
        overview(lines(audit)),
        *cautions(audit),
        headline,
    ]
    return [
        Section(f"Audit of {audit.model}", first_screen),
        Section("Attack by attack", [scope(audit), *details]),
    ]


def write_summary(folder: str | os.PathLike[str]) -> Path:
    """Write a finished audit's sentences, warnings and tables as audit.md."""
    audit, path = read_audit(folder), Path(folder) / "audit.md"
    texts = [f"Audit of {audit.model}", scope(audit), *audit.sentences, *cautions(audit)]
    parts = [
        *(f"{markdown_text(text)}\n" for text in texts),
        *(t.markdown() for t in tables(audit)),
    ]
    write_atomically(path, "## " + "\n".join(parts))
    return path


def scope(audit: Audit) -> str:
    budget = audit.budget
    revision = f"Model revision: {audit.model_revision[:12]}. " if audit.model_revision else ""
    targets = ", ".join(f"“{target}”" for target in audit.targets[:4])
    more = f" and {len(audit.targets) - 4} more" if len(audit.targets) > 4 else ""
    return (
        f"{revision}Clips: {len(audit.clips)}. Seed: {audit.seed}. PGD steps: {budget.pgd_steps}. "
        f"Rooms: {audit.rooms}, {budget.trials} for each verdict. Targets: {targets}{more}. "
        "The figures are lower bounds: a longer search may find more."
    )


def cautions(audit: Audit) -> list[str]:
    masked = [
        f"Warning: with {label(name)}, gradients look masked or the budget is too small, so the "
        f"figures may flatter it. {' '.join(system.warnings)}"
        for name, system in audit.systems.items()
        if system.warnings
    ]
    missing = [f"{count} × {why}" for why, count in list(audit.not_judged.items())[:3]]
    if missing:
        total = sum(audit.not_judged.values())
        masked.append(
            f"Warning: {total} verdicts are missing from the figures: {'; '.join(missing)}."
        )
    return masked


def label(system: str) -> str:
    return condition_name(system, in_rooms=False)


def lines(audit: Audit, prefix: str = "") -> list[Line]:
    return [Line(prefix + label(name), each, audit.budget) for name, each in audit.systems.items()]


def figure_cell(key: str, figure: Figure) -> Cell:
    in_db = key.endswith("_db")
    return cell(figure.estimate, percent=not in_db, digits=int(in_db))


def tables(audit: Audit) -> list[Table]:
    """The headline table first."""
    made = [
        _headline(audit),
        _untargeted(audit),
        _targeted(audit),
        _rooms(audit),
        _detectors(audit),
    ]
    return [table for table in made if table.rows]


def _cells(audit: Audit, system: str, keys: Sequence[str]) -> list[Cell]:
    figures = audit.systems[system].figures
    return [figure_cell(key, figures.get(key, Figure())) for key in keys]


def _by_system(audit: Audit, name: str, title: str, columns: dict[str, str], caption: str) -> Table:
    rows = [[label(each), *_cells(audit, each, list(columns))] for each in audit.systems]
    return Table(f"audit-{name}", title, ["Defence", *columns.values()], rows, caption)


def _headline(audit: Audit) -> Table:
    snr_db = audit.budget.headline_snr_db
    columns = {
        "clean_wer": "Clean WER",
        wer_key(snr_db, "naive"): "WER, naive",
        wer_key(snr_db, "adaptive"): "WER, adaptive",
        "worst_wer": "WER, worst",
        "naive_targeted_success": "Target, naive",
        "adaptive_targeted_success": "Target, adaptive",
        "targeted_success": "Target, worst",
    }
    attackers = "A naive attack ignores the defence; an adaptive one is made through it. "
    if not audit.defences:
        columns = {k: v for k, v in columns.items() if "naive" not in k and "adaptive" not in k}
    caption = (
        f"{attackers if audit.defences else ''}The worst case takes, for each clip, the strongest "
        f"of all attacks. A transcript's WER is capped at 100%. {_INTERVALS}"
    )
    title = f"Word errors at {snr_db:g} dB SNR, and chosen sentences reached"
    return _by_system(audit, "headline", title, columns, caption)


def _untargeted(audit: Audit) -> Table:
    snrs_db = audit.budget.curve_snrs_db
    attacks = {
        "noise": "White noise",
        "kenansville": "Kenansville",
        "genetic": "Genetic search",
        "fgsm": "FGSM",
        "naive": "PGD, naive",
        "adaptive": "PGD",
        None: "Worst case",
    }
    rows = [
        [
            label(system),
            name,
            *_cells(audit, system, [wer_key(snr_db, attack) for snr_db in snrs_db]),
            *_cells(audit, system, ["unbounded_wer" if attack == "adaptive" else ""]),
        ]
        for system in audit.systems
        for attack, name in attacks.items()
        if (system, attack) != (UNDEFENDED, "naive")
    ]
    header = ["Defence", "Attack", *(f"{snr_db:g} dB" for snr_db in snrs_db), "Unbounded"]
    caption = (
        "The genetic search, FGSM and PGD are made through the defence. “Unbounded” allows an SNR "
        f"of {UNBOUNDED_SNR_DB:g} dB. {_INTERVALS}"
    )
    return Table("audit-untargeted", "WER at each lowest SNR", header, rows, caption)


def _targeted(audit: Audit) -> Table:
    rows = [
        [
            label(system),
            name,
            Cell(f"{passes:,}"),
            *_cells(audit, system, [f"{kind}_success", f"{kind}_snr_db", f"{kind}_nmr_db"]),
        ]
        for system in audit.systems
        for kind, name in _KINDS.items()
        if (passes := getattr(audit.budget, f"{kind}_passes"))
        and (kind != "qin" or system == UNDEFENDED)
    ]
    header = ["Defence", "Attack", "Passes", "Success", "SNR (dB)", "NMR (dB)"]
    caption = f"Judged without rooms. Audibility is that of the successes. {_INTERVALS}"
    return Table("audit-targeted", "Targeted attacks", header, rows, caption)


def _rooms(audit: Audit) -> Table:
    columns = {
        "room_clean_wer": "Clean WER",
        "room_wer": f"WER at {audit.budget.room_snr_db:g} dB",
        "room_success": "Target reached",
    }
    caption = f"A target is reached if it is exact in more than half of the rooms. {_INTERVALS}"
    return _by_system(audit, "rooms", "Worst cases in rooms", columns, caption)


def _detectors(audit: Audit) -> Table:
    rows = [
        [
            each.detector,
            each.examples,
            Cell(str(each.auroc.observations)),
            cell(each.auroc.estimate, digits=2),
        ]
        for each in audit.detections
    ]
    caption = (
        "Successful examples on the undefended model against clean and noisy clips; 0.5 is chance. "
        "The attacks did not know of the detectors: one that does may evade them."
    )
    header = ["Detector", "Examples", "Count", "AUROC"]
    return Table("audit-detectors", "Detectors", header, rows, caption)
