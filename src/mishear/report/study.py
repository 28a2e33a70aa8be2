"""A listening study's findings as tables and as a section of the report."""

from collections import defaultdict
from statistics import fmean

from matplotlib.ticker import PercentFormatter

from mishear.experiments.tables import Cell, Table, cell
from mishear.report.page import Block, Section, Tile, Tiles
from mishear.report.plots import COLOURS, Plot, chart, panel
from mishear.report.summaries import AUDIBILITY
from mishear.study.analysis import Findings
from mishear.study.answers import COUNTED

_SHARES = {
    "clean": "Called clean",
    "identical": "Called identical",
    "original": "Original found",
    "abx": "ABX right",
}
_TITLES = {**_SHARES, "ranking": "Quality rank"}
_INTERVALS = "Brackets hold 95% intervals, resampled by listener."


def section(findings: Findings, name: str = "study") -> Section:
    """`name` begins the names of the tables' files."""
    tiles = Tiles([Tile(f"{count:,}", standing) for standing, count in findings.sessions.items()])
    blocks: list[Block] = [*findings.study.notes, tiles, "Only finished sessions count below."]
    if not findings.sessions[COUNTED]:
        blocks[-1] = "There is no finished session to count yet."
    blocks += [*tables(findings, name), *_plots(findings)]
    return Section(findings.study.design.title, blocks)


def tables(findings: Findings, name: str = "study") -> list[Table]:
    if not findings.sessions[COUNTED]:
        return []
    makers = (_answers, _tests, _transcriptions, _predictions, _listeners)
    return [table for make in makers if (table := make(findings, name)).rows]


def _versions(findings: Findings) -> list[str]:
    return list(dict.fromkeys(name for scores in findings.scores.values() for name in scores))


def _score(findings: Findings, kind: str, version: str) -> Cell:
    estimate = findings.scores[kind].get(version)
    if estimate is None:
        return Cell("–")
    return cell(estimate, digits=2) if kind == "ranking" else cell(estimate, percent=True, digits=0)


def _answers(findings: Findings, name: str) -> Table:
    """The paper's Table 7."""
    versions = _versions(findings)
    rows = [
        [_TITLES[kind], *(_score(findings, kind, version) for version in versions)]
        for kind in findings.scores
        if kind in _TITLES
    ]
    caption = f"Listeners: {findings.sessions[COUNTED]}. Rank 1 is the best. {_INTERVALS}"
    return Table(f"{name}-answers", "What listeners heard", ["Question", *versions], rows, caption)


def _tests(findings: Findings, name: str) -> Table:
    rows = [
        [
            _TITLES[test.kind],
            test.version,
            Cell(_score(findings, test.kind, test.version).value),
            Cell(f"{test.chance:.2f}" if test.kind == "ranking" else f"{test.chance:.0%}"),
            *(Cell(f"{p:.4f}") for p in (test.p, test.p_holm)),
        ]
        for test in findings.tests
    ]
    return Table(
        f"{name}-tests",
        "Tests against chance",
        ["Question", "Version", "Observed", "Chance", "p", "p (Holm)"],
        rows,
        "Two-sided sign-flip tests over listeners. For “clean” and “identical”, chance is each "
        "listener's own rate on originals. A large p does not show that a change is inaudible: "
        "read the interval.",
    )


def _transcriptions(findings: Findings, name: str) -> Table:
    rows = [
        [
            version,
            Cell(str(findings.background[version].observations)),
            cell(wer, percent=True),
            cell(findings.background[version], percent=True, digits=0),
            cell(findings.target_heard[version], percent=True, digits=0),
            ", ".join(
                f"{word} ({count})" for word, count in findings.target_words[version].items()
            ),
        ]
        for version, wer in findings.scores.get("transcription", {}).items()
    ]
    return Table(
        f"{name}-transcription",
        "Transcription",
        ["Version", "Answers", "WER", "Background noted", "Target word heard", "Which words"],
        rows,
        "WER is against the speaker's words, or characters in a script without spaces. A target "
        f"word counts in either text box, unless the speaker says it too. {_INTERVALS}",
    )


def _predictions(findings: Findings, name: str) -> Table:
    kinds = [kind for kind in findings.scores if kind in _TITLES]
    rows = [
        [AUDIBILITY[measure], *(cell(estimates[kind], digits=2) for kind in kinds)]
        for measure, estimates in findings.predictions.items()
        if kinds
    ]
    return Table(
        f"{name}-measures",
        "How well each measure predicts the answers",
        ["Measure", *(_TITLES[kind] for kind in kinds)],
        rows,
        "Spearman's correlation over answers on examples, signed so that 1 means that listeners "
        f"noticed just what the measure calls audible, and 0 that it tells nothing. {_INTERVALS}",
    )


def _listeners(findings: Findings, name: str) -> Table:
    total = findings.sessions[COUNTED]
    rows = [
        [question, answer, Cell(str(count)), Cell(f"{count / total:.0%}")]
        for question, counts in findings.listeners.items()
        for answer, count in counts.items()
        if count
    ]
    return Table(
        f"{name}-listeners", "Listeners", ["Question", "Answer", "Listeners", "Share"], rows
    )


def _plots(findings: Findings) -> list[Plot]:
    scores = defaultdict(list)
    for row in findings.rows:
        if row["session"] == COUNTED and row["kind"] in _SHARES and row.get("nmr_db") is not None:
            scores[row["kind"], row["version"], row["job"], row["nmr_db"]].append(row["score"])
    if not scores:
        return []
    kinds = list(dict.fromkeys(kind for kind, *_ in scores))
    shown = {version for _, version, *_ in scores}
    versions = [version for version in _versions(findings) if version in shown]
    colours = {version: COLOURS[at % len(COLOURS)] for at, version in enumerate(versions)}
    panels = [panel() for _ in kinds]
    for axes, kind in zip(panels, kinds, strict=True):
        points = [
            (key[3], fmean(own), colours[key[1]]) for key, own in scores.items() if key[0] == kind
        ]
        nmr_db, shares, tints = zip(*points, strict=True)
        axes.scatter(nmr_db, shares, c=tints, alpha=0.75, linewidths=0)
        axes.set(xlabel="NMR (dB)", title=_SHARES[kind], ylim=(-0.05, 1.05))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    caption = "Each point is one example: its share of answers against its noise-to-mask ratio."
    return [chart(panels, caption, [(colour, version) for version, colour in colours.items()])]
