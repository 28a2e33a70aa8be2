"""How well each detector tells an audit's successful examples from ordinary speech."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch

from mishear.auditing.figures import DETECTED, averaged
from mishear.auditing.kinds import EVADING
from mishear.auditing.suite import UNDEFENDED, Suite, SuiteAttack
from mishear.auditing.summary import Detection, Figure
from mishear.defences.alarms import Alarm, set_alarm
from mishear.defences.detectors import Detector, built_in, make_detector
from mishear.errors import InputError
from mishear.experiments.progress import RunProgress
from mishear.experiments.store import Job
from mishear.inputs.clip import Clip
from mishear.statistics import rate, share
from mishear.storage.files import check_format, read_json, strict_json, write_atomically
from mishear.verdicts.clips import clip_at

FORMAT = 1
FILE_NAME = "detectors.json"
_ORDINARY = "ordinary"
_ORDINARY_CLIPS, _ORDINARY_S = 13, 8
Scores: TypeAlias = Mapping[str, Mapping[str, float]]
"""By job, then by detector."""


@dataclass(frozen=True)
class Detections:
    rows: list[Detection]
    figures: dict[str, Figure]
    facts: dict[str, Any]
    """These two are of the detector that was named."""


def alarms_for(
    model: Any, clips: Iterable[Clip], named: Mapping[str, Any], seed: int
) -> list[Alarm]:
    """If a detector is `named`: that one, and then ours, each at the same share of false alarms."""
    if not named:
        return []
    first = make_detector(named["detector"], model, seed)
    others = [each for each in built_in(model, seed=seed) if each.name != first.name]
    loaded = (_samples(clip, model.rate) for clip in clips)
    if not (speech := list(islice((x for x in loaded if x is not None), _ORDINARY_CLIPS))):
        raise InputError("no clip could be read, to set the detector's threshold by")
    found = (
        set_alarm(d, model, speech, named["false_alarms"], seed=seed) for d in (first, *others)
    )
    return list(filter(None, found))


def scored_jobs(jobs: Sequence[Job], suite: Suite) -> list[Job]:
    return [job for group in _groups(jobs, suite).values() for job in group]


def detections(
    jobs: Sequence[Job], suite: Suite, scores: Scores, alarms: Sequence[Alarm]
) -> Detections:
    """Noisy clips count as ordinary, so that a detector earns nothing by hearing noise."""
    groups = _groups(jobs, suite)
    ordinary, thresholds = groups.pop(_ORDINARY), {a.detector.name: a.threshold for a in alarms}

    def scored(members: Sequence[Job], detector: str) -> list[tuple[str, float]]:
        return [(job.clip, scores[job.id][detector]) for job in members]

    def flagged(members: Sequence[Job], detector: str) -> list[float]:
        return [float(score > thresholds[detector]) for _, score in scored(members, detector)]

    def detected(members: Sequence[Job], detector: str) -> Figure:
        return averaged(flagged(members, detector), [job.clip for job in members], share)

    rows = [
        Detection(
            detector=detector,
            examples=group,
            auroc=auroc(scored(members, detector), scored(ordinary, detector)),
            threshold=thresholds.get(detector),
            detected=detected(members, detector) if thresholds else None,
        )
        for detector in (scores[ordinary[0].id] if ordinary else ())
        for group, members in groups.items()
        if members
    ]
    if not alarms:
        return Detections(rows, {}, {})
    name, naive = alarms[0].detector.name, groups["targeted"]
    evading = [job for job in jobs if job.setting == EVADING]
    adaptive = _despite_evasion(zip(naive, flagged(naive, name), strict=True), evading)
    facts = {"detector": name, "false_alarms": alarms[0].false_alarms}
    facts["evaded_by"] = "gradient" if alarms[0].detector.steered else "choice"
    return Detections(
        rows, dict(zip(DETECTED, (detected(naive, name), adaptive), strict=True)), facts
    )


def _despite_evasion(naive: Iterable[tuple[Job, float]], evading: Sequence[Job]) -> Figure:
    """For each clip and target: whether all its successes are flagged, the attacker's choice."""
    caught: dict[tuple[str, str | None], float] = {}
    evaded = ((job, 0.0) for job in evading if job.result and _is_a_weakness(job.result))
    for job, flagged in (*naive, *evaded):
        caught[job.clip, job.target] = min(flagged, caught.get((job.clip, job.target), 1.0))
    # Where the search that knows the detector broke, the others alone would flatter it.
    for job in evading:
        if not job.result:
            caught.pop((job.clip, job.target), None)
    return averaged(list(caught.values()), [clip for clip, _ in caught], share)


def _is_a_weakness(result: Mapping[str, Any]) -> bool:
    return (
        result["success"] and result["snr_db"] is not None and result["keeps_sentence"] is not False
    )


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


def _groups(jobs: Sequence[Job], suite: Suite) -> dict[str, list[Job]]:
    attacks = {attack.name: attack for attack in suite.attacks()}
    groups: dict[str, list[Job]] = {_ORDINARY: [], "untargeted": [], "targeted": []}
    for job in jobs:
        if group := _group(job, attacks[job.setting], suite.budget.headline_snr_db):
            groups[group].append(job)
    return groups


def _group(job: Job, attack: SuiteAttack, headline_snr_db: float) -> str | None:
    if not job.result or attack.knows != UNDEFENDED:
        return None
    at_headline = attack.snr_db == headline_snr_db
    if attack.kind.name == "clean" or (attack.kind.name == "noise" and at_headline):
        return _ORDINARY
    if not _is_a_weakness(job.result):
        return None
    if attack.kind.name == "pgd" and at_headline:
        return "untargeted"
    return "targeted" if attack.kind.role == "target" else None


def _samples(clip: Clip, sample_rate: int) -> torch.Tensor | None:
    with suppress(InputError):
        samples = clip_at(clip.load(), sample_rate).samples[: _ORDINARY_S * sample_rate]
        return torch.from_numpy(samples) if samples.any() else None
    return None


def stored_scores(
    folder: Path,
    detectors: Sequence[Detector],
    named_identity: str | None,
    sample_rate: int,
    jobs: Sequence[Job],
    report: Callable[[RunProgress], None],
) -> Scores:
    """They are kept, so that a resumed or extended audit scores only what is new."""
    path = folder / FILE_NAME
    stored: dict[str, Any] = {"format": FORMAT}
    with suppress(InputError):  # What is missing or damaged is scored again.
        stored = read_json(path)
    check_format(stored.get("format"), FORMAT, path)
    if stored.get("detector") != named_identity:
        stored |= {"detector": named_identity, "scores": {}}
    scores = stored.setdefault("scores", {})
    missing = [job for job in jobs if job.id not in scores]
    for done, job in enumerate(missing, 1):
        assert job.example
        clip = torch.from_numpy(clip_at(job.example, sample_rate).samples)
        scores[job.id] = {each.name: each.score(clip) for each in detectors}
        write_atomically(path, strict_json(stored))
        report(RunProgress("clips put to the detectors", done, len(missing)))
    return scores
