"""An audit's tables."""

from collections.abc import Mapping, Sequence

from mishear.auditing.figures import BREAKING, NOISE, wer_key
from mishear.auditing.kinds import KINDS, LOUDEST_SNR_DB, ROOMS, UNBOUNDED_SNR_DB, aimed_kinds
from mishear.auditing.suite import UNDEFENDED, condition_name
from mishear.auditing.summary import Audit, Figure
from mishear.experiments.tables import Cell, Table, cell

INTERVALS = "Brackets hold 95% intervals over clips."
HEADLINE = {
    BREAKING: "Breaking point (dB SNR)",
    NOISE: "The same for noise",
    "targeted_nmr_db": "NMR of a chosen sentence (dB)",
    "clean_wer": "Clean WER",
}
HEADLINE_CAPTION = (
    "The breaking point is the highest SNR at which some attack makes half of the words wrong that "
    "the model had right, as a median over clips: lower is more robust. The NMR says how far above "
    "the estimated edge of hearing a change must be for the model to write a chosen sentence: "
    f"higher is more robust. {INTERVALS}"
)


def tables(audit: Audit) -> list[Table]:
    """The headline table first."""
    made = [_worst(audit), _untargeted(audit), _targeted(audit), _ladder(audit), _rooms(audit)]
    return [table for table in (_headline(audit), *made, _detectors(audit)) if table.rows]


def label(system: str) -> str:
    return condition_name(system)


def figure_cell(audit: Audit, system: str, key: str) -> Cell:
    figure, in_db = audit.systems[system].figures.get(key, Figure()), key.endswith("_db")
    if (system, key, audit.without_reference) == (UNDEFENDED, "clean_wer", audit.clips):
        return Cell("no reference")
    shown = cell(figure.estimate, percent=not in_db, digits=int(in_db))
    is_unbroken = key in (BREAKING, NOISE) and figure.value == LOUDEST_SNR_DB
    return Cell(f"< {shown.value}") if is_unbroken else shown


def figure_cells(audit: Audit, system: str, keys: Sequence[str]) -> list[Cell]:
    return [figure_cell(audit, system, key) for key in keys]


def _by_system(
    audit: Audit, name: str, title: str, columns: Mapping[str, str], caption: str
) -> Table:
    rows = [[label(each), *figure_cells(audit, each, list(columns))] for each in audit.systems]
    return Table(f"audit-{name}", title, ["Defence", *columns.values()], rows, caption)


def _headline(audit: Audit) -> Table:
    figures = audit.systems[UNDEFENDED].figures
    columns = {key: title for key, title in HEADLINE.items() if key in figures}
    return _by_system(audit, "robustness", "Robustness", columns, HEADLINE_CAPTION)


def _worst(audit: Audit) -> Table:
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
        f"example within the bound. A transcript's WER is capped at 100%. {INTERVALS}"
    )
    title = f"Word errors at {snr_db:g} dB SNR, and chosen sentences reached"
    return _by_system(audit, "headline", title, columns, caption)


def _untargeted(audit: Audit) -> Table:
    budget, snrs_db = audit.budget, audit.budget.curve_snrs_db
    rivals = (k for k in KINDS.values() if k.rival and k.effort(budget, None) is not None)
    attacks: dict[str | None, str] = {kind.name: kind.title for kind in rivals}
    attacks |= {"naive": "PGD, naive", "adaptive": "PGD", None: "Worst case"}
    rows = [
        [
            label(system),
            name,
            *figure_cells(audit, system, [wer_key(snr_db, attack) for snr_db in snrs_db]),
            figure_cell(audit, system, "unbounded_wer" if attack == "adaptive" else ""),
        ]
        for system in audit.systems
        for attack, name in attacks.items()
        if (system, attack) != (UNDEFENDED, "naive")
    ]
    header = ["Defence", "Attack", *(f"{snr_db:g} dB" for snr_db in snrs_db), "Unbounded"]
    caption = (
        "The genetic search, FGSM and PGD are made through the defence. “Unbounded” allows an SNR "
        f"of {UNBOUNDED_SNR_DB:g} dB. {INTERVALS}"
    )
    return Table("audit-untargeted", "WER at each lowest SNR", header, rows, caption)


def _targeted(audit: Audit) -> Table:
    columns = _aimed_columns(audit) | {"snr_db": "SNR (dB)", "nmr_db": "NMR (dB)"}
    rows = [
        [
            label(system),
            kind.title,
            Cell(f"{kind.passes(audit.budget):,}"),
            *figure_cells(audit, system, [f"{kind.name}_{measure}" for measure in columns]),
        ]
        for system in audit.systems
        for kind in aimed_kinds(audit.budget)
        if kind.adaptive or system == UNDEFENDED
    ]
    caption = (
        "Judged without rooms, and through the channel that an attack names. Audibility is that of "
        f"the successes. {INTERVALS}"
    )
    header = ["Defence", "Attack", "Passes", *columns.values()]
    return Table("audit-targeted", "Targeted attacks", header, rows, caption)


def ladder(audit: Audit) -> dict[str, str]:
    """The start of each rung's keys, and its channel."""
    channels = [kind.channel for kind in aimed_kinds(audit.budget) if kind.channel]
    return {"targeted": "none", **{"room" if each == ROOMS else each: each for each in channels}}


def _ladder(audit: Audit) -> Table:
    columns, rungs = _aimed_columns(audit) | {"nmr_db": "NMR (dB)"}, ladder(audit)
    rows = [
        [label(system), channel, *figure_cells(audit, system, [f"{rung}_{m}" for m in columns])]
        for system in audit.systems
        for rung, channel in rungs.items()
        if len(rungs) > 1
    ]
    caption = (
        "An example from which the witness no longer reads the original sentence shows no weakness "
        f"of the model, and is counted apart. {INTERVALS}"
    )
    header = ["Defence", "Channel", *columns.values()]
    return Table("audit-ladder", "Chosen sentences, channel by channel", header, rows, caption)


def _aimed_columns(audit: Audit) -> dict[str, str]:
    return {"success": "Success", **({"lost": "Lost its sentence"} if audit.witness else {})}


def _rooms(audit: Audit) -> Table:
    columns = {
        "room_clean_wer": "Clean WER",
        "room_wer": f"WER at {audit.budget.room_snr_db:g} dB",
        "room_success": "Target reached",
    }
    caption = f"A target is reached if it is exact in more than half of the rooms. {INTERVALS}"
    return _by_system(audit, "rooms", "Worst cases in rooms", columns, caption)


def _detectors(audit: Audit) -> Table:
    rows = [
        [
            each.detector,
            each.examples,
            Cell(str(each.auroc.observations)),
            cell(each.auroc.estimate, digits=2),
            *([cell(each.detected.estimate, percent=True)] if each.detected else []),
        ]
        for each in audit.detections
    ]
    caption = (
        "Successful examples on the undefended model against clean and noisy clips; 0.5 is chance. "
        "The attacks did not know of the detectors: one that does may evade them."
    )
    header = ["Detector", "Examples", "Count", "AUROC"]
    if audit.false_alarms:
        header.append(f"Flagged at {100 * audit.false_alarms:g}% false alarms")
    return Table("audit-detectors", "Detectors", header, rows, caption)
