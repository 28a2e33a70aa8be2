"""What the answers show. Only finished sessions count, and the listener is the unit."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, TypeAlias

from mishear.statistics import Estimate, correlation, holm, mean, p_against, rate, share
from mishear.study.answers import COUNTED, NO_HEADPHONES, UNFINISHED, Row, read_answers
from mishear.study.design import ORIGINAL, Part
from mishear.study.folder import MEASURES, Study, read_study

FORMAT = 1
_Estimator: TypeAlias = Callable[[list[Any], list[Any]], Estimate]
# Signs that make a score, or a measure, grow as a change is more audible.
_NOTICED = {"clean": -1, "identical": -1, "original": 1, "abx": 1, "ranking": 1}
_AUDIBLE = {key: -1 if key.startswith("snr") else 1 for key in MEASURES}


@dataclass(frozen=True)
class ChanceTest:
    kind: str
    version: str
    chance: float
    """For "clean" and "identical", which have no fixed chance, the originals' rate."""
    p: float
    p_holm: float


@dataclass(frozen=True)
class Findings:
    study: Study
    sessions: dict[str, int]
    listeners: dict[str, dict[str, int]]
    """For each preliminary question, how many listeners gave each answer."""
    scores: dict[str, dict[str, Estimate]]
    """By type and version: a share of answers, a mean rank, or a transcription's WER."""
    tests: list[ChanceTest]
    background: dict[str, Estimate]
    """By version, the share of transcriptions that note words in the background."""
    target_heard: dict[str, Estimate]
    target_words: dict[str, dict[str, int]]
    predictions: dict[str, dict[str, Estimate]]
    """By measure and type: the rank correlation of more audible with more noticed."""
    rows: list[Row] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        figures = asdict(replace(self, rows=[]))
        del figures["study"], figures["rows"]
        return {"format": FORMAT, "pilot": self.study.pilot, **figures}


def analyse_study(folder: str | os.PathLike[str]) -> Findings:
    """Read a study's answers, also while it is being served."""
    study = read_study(Path(folder))
    standings, rows = read_answers(Path(folder), study)
    counted = _by("kind", [row for row in rows if row["session"] == COUNTED])
    parts = study.design.parts
    versions = {
        kind: {name: _by("version", counted[kind])[name] for name in part.versions}
        for kind, part in parts.items()
    }
    written = versions.get("transcription", {})
    mean_rank = partial(mean, within=(1, len(study.design.ranking.versions)))
    estimates: dict[str, _Estimator] = {"ranking": mean_rank, "transcription": rate}
    standing = Counter(standings.values())
    apart = [UNFINISHED, *([NO_HEADPHONES] if study.design.headphone_check else [])]
    return Findings(
        study=study,
        sessions={name: standing[name] for name in (COUNTED, *apart)},
        listeners=_breakdown(study, counted["preliminary"]),
        scores={
            kind: _each(groups, estimates.get(kind, share), "score")
            for kind, groups in versions.items()
        },
        tests=_corrected(
            [test for kind in parts for test in _tests(kind, parts[kind], counted[kind])]
        ),
        background=_each(written, _share_with_text, "background"),
        target_heard=_each(written, _share_with_text, "target_words"),
        target_words={
            name: dict(Counter(word for row in group for word in row["target_words"].split()))
            for name, group in written.items()
        },
        predictions={
            key: {kind: _prediction(kind, key, counted[kind]) for kind in parts if kind in _NOTICED}
            for key in MEASURES
        },
        rows=rows,
    )


def _by(key: str, rows: Sequence[Row]) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def _column(key: str, rows: Sequence[Row]) -> list[Any]:
    return [row[key] for row in rows]


def _each(groups: dict[str, list[Row]], estimate: _Estimator, key: str) -> dict[str, Estimate]:
    return {
        name: estimate(_column(key, rows), _column("listener", rows))
        for name, rows in groups.items()
    }


def _share_with_text(texts: list[str], listeners: list[str]) -> Estimate:
    return share(map(bool, texts), listeners)


def _breakdown(study: Study, rows: Sequence[Row]) -> dict[str, dict[str, int]]:
    counts = Counter((row["question"], row["answer"]) for row in rows)
    return {
        asked.name: {choice: counts[asked.name, choice] for choice in asked.choices}
        for asked in study.design.preliminary
    }


def _tests(kind: str, part: Part, rows: Sequence[Row]) -> Iterator[ChanceTest]:
    """Each version's scores against what a listener who hears no change would give."""
    versions = _by("version", rows)
    if kind in ("clean", "identical"):
        controls = _by("listener", versions[ORIGINAL])
        chances = {listener: fmean(_column("score", own)) for listener, own in controls.items()}
    else:
        chance = (len(part.versions) + 1) / 2 if kind == "ranking" else 0.5
        chances = dict.fromkeys(_column("listener", rows), chance)
    if kind == "transcription" or not chances:
        return
    for version in part.versions if kind == "ranking" else part.attacks:
        excess = [row["score"] - chances[row["listener"]] for row in versions[version]]
        p = p_against(0.0, excess, _column("listener", versions[version]))
        if p is not None:
            yield ChanceTest(kind, version, fmean(chances.values()), p, p)


def _corrected(tests: Sequence[ChanceTest]) -> list[ChanceTest]:
    corrected = holm([test.p for test in tests])
    return [replace(test, p_holm=p) for test, p in zip(tests, corrected, strict=True)]


def _prediction(kind: str, measure: str, rows: Sequence[Row]) -> Estimate:
    rows = [row for row in rows if row.get(measure) is not None]
    levels = [_AUDIBLE[measure] * row[measure] for row in rows]
    if kind == "ranking":  # A rank compares the versions of one clip, so the measure must too.
        rivals = defaultdict(list)
        for row, level in zip(rows, levels, strict=True):
            rivals[row["listener"], row["position"]].append(level)
        levels = [
            sum(other < level for other in rivals[row["listener"], row["position"]])
            for row, level in zip(rows, levels, strict=True)
        ]
    noticed = [_NOTICED[kind] * row["score"] for row in rows]
    return correlation(levels, noticed, _column("listener", rows))
