"""How well each detector tells an audit's successful examples from ordinary speech."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mishear.auditing.figures import averaged
from mishear.auditing.suite import UNDEFENDED, Suite, SuiteAttack
from mishear.auditing.summary import Detection, Figure
from mishear.errors import InputError
from mishear.experiments.store import Job
from mishear.statistics import rate, share
from mishear.storage.files import check_format, read_json, strict_json, write_atomically

FORMAT = 1
FILE_NAME = "detectors.json"
_ORDINARY = "ordinary"


def detections(
    folder: Path,
    jobs: Sequence[Job],
    suite: Suite,
    detect: Callable[[Job], dict[str, float]],
    progress: Callable[[int, int], None],
) -> list[Detection]:
    """Noisy clips count as ordinary, so that a detector earns nothing by hearing noise."""
    attacks = {attack.name: attack for attack in suite.attacks()}
    groups: dict[str, list[Job]] = {_ORDINARY: [], "untargeted": [], "targeted": []}
    for job in jobs:
        if group := _group(job, attacks[job.setting], suite.budget.headline_snr_db):
            groups[group].append(job)
    scores = _scores(folder, [job for each in groups.values() for job in each], detect, progress)
    ordinary = groups.pop(_ORDINARY)

    def scored(members: Sequence[Job], detector: str) -> list[tuple[str, float]]:
        return [(job.clip, scores[job.id][detector]) for job in members]

    return [
        Detection(
            detector=detector,
            examples=group,
            auroc=auroc(scored(members, detector), scored(ordinary, detector)),
        )
        for detector in (scores[ordinary[0].id] if ordinary else ())
        for group, members in groups.items()
        if members
    ]


def auroc(attacked: Sequence[tuple[str, float]], ordinary: Sequence[tuple[str, float]]) -> Figure:
    """The chance that an example outscores an ordinary clip; both are pairs of clip and score.

    The area is the mean of either side's placements among the other. As in DeLong's method, the
    interval adds the uncertainties of the two sides in quadrature.
    """
    (our_clips, ours), (their_clips, theirs) = (
        zip(*attacked, strict=True),
        zip(*ordinary, strict=True),
    )
    wins = (np.sign(np.subtract.outer(ours, theirs)) + 1) / 2
    found = averaged(wins.mean(axis=1).tolist(), our_clips, share)
    other = averaged(wins.mean(axis=0).tolist(), their_clips, rate)
    area, bounds = float(wins.mean()), {}
    for end, sign in (("low", -1), ("high", 1)):
        ends = getattr(found, end), getattr(other, end)
        reach = None if None in ends else np.hypot(ends[0] - area, ends[1] - area)
        bounds[end] = None if reach is None else float(np.clip(area + sign * reach, 0, 1))
    return found.model_copy(update=bounds)


def _group(job: Job, attack: SuiteAttack, headline_snr_db: float) -> str | None:
    if not job.result or attack.knows != UNDEFENDED:
        return None
    at_headline = attack.snr_db == headline_snr_db
    if attack.kind.name == "clean" or (attack.kind.name == "noise" and at_headline):
        return _ORDINARY
    if not job.result["success"] or job.result["snr_db"] is None:
        return None
    if attack.kind.name == "pgd" and at_headline:
        return "untargeted"
    return "targeted" if attack.kind.role == "target" else None


def _scores(
    folder: Path,
    jobs: Sequence[Job],
    detect: Callable[[Job], dict[str, float]],
    progress: Callable[[int, int], None],
) -> Mapping[str, Mapping[str, float]]:
    """By job id. They are stored, so that a resumed or extended audit scores only what is new."""
    path = folder / FILE_NAME
    stored: dict[str, Any] = {"format": FORMAT}
    with suppress(InputError):  # What is missing or damaged is scored again.
        stored = read_json(path)
    check_format(stored.get("format"), FORMAT, path)
    scores = stored.setdefault("scores", {})
    missing = [job for job in jobs if job.id not in scores]
    for done, job in enumerate(missing, 1):
        scores[job.id] = detect(job)
        write_atomically(path, strict_json(stored))
        progress(done, len(missing))
    return scores
