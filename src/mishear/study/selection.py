"""Choosing, from a run's examples, the clips for each type of question."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from mishear.errors import InputError
from mishear.experiments.store import Entry, Job, Run
from mishear.study.design import ORIGINAL, Kind, Part, StudyDesign
from mishear.text import normalise


@dataclass(frozen=True, eq=False)
class ExampleSet:
    """The examples of one clip and one target, by version."""

    clip: str
    jobs: dict[str, Job]


@dataclass(frozen=True)
class ClipChoice:
    design: StudyDesign
    pools: dict[Kind, list[ExampleSet]]
    notes: list[str]


def select(run: Run, design: StudyDesign, *, pilot: bool) -> ClipChoice:
    """Clips differ within a type and, as far as the run allows, between types."""
    wanted = list(dict.fromkeys(name for part in design.parts.values() for name in part.attacks))
    entries, notes = _entries(run, design, wanted)
    jobs = [(version, run.job(entry)) for version, entry in entries]
    usable = [(name, job) for name, job in jobs if job.result and (pilot or _works(job))]
    takes = _takes(usable, design.seed)
    if pilot:
        design = _within(design, takes)
        notes.append("This is a pilot: examples may have failed, be left out or repeat.")
    pools = _pools(design, takes)
    short = {
        kind: part for kind, part in design.parts.items() if len(pools[kind]) < part.clips_needed
    }
    if short and not pilot:
        raise InputError(_shortage(run, short, pools, wanted, usable))
    for kind, part in short.items():
        pools[kind] = list(islice(cycle(pools[kind] or _fitting(part, takes)), part.clips_needed))
    uses = Counter(take.clip for pool in pools.values() for take in pool)
    if not pilot and max(uses.values()) > 1:
        notes.append(
            f"Types of question share clips: the run gives {len(uses)}, "
            f"and {uses.total()} would let no listener hear one twice."
        )
    return ClipChoice(design, pools, notes)


def _works(job: Job) -> bool:
    """The goal is reached. A variant made without rooms need not also survive them."""
    result = job.result or {}
    return bool(result["success"] or (job.goal == "target" and result["wer"] == 0))


def _entries(
    run: Run, design: StudyDesign, wanted: Sequence[str]
) -> tuple[list[tuple[str, Entry]], list[str]]:
    """Each version's jobs. A variant named alone is that of the first setting that has it."""
    models = list(dict.fromkeys(entry.model for entry in run.entries))
    model = design.model or next(iter(models), None)
    if model not in models:
        raise InputError(f"{run.folder} has no model {model!r}, only: {', '.join(models)}")
    notes = [f"The examples are those for {model}."] if len(models) > 1 else []
    entries = [entry for entry in run.entries if entry.model == model]
    if design.target is not None:
        entries = [e for e in entries if normalise(e.target or "") == normalise(design.target)]
        if not entries:
            raise InputError(f"{run.folder} has no jobs with the target {design.target!r}")
    chosen = []
    for version in wanted:
        named = [e for e in entries if version in (e.variant, f"{e.setting}/{e.variant}")]
        named.sort(key=lambda e: e.method is not None)  # Other methods' variants say little.
        chosen += [(version, entry) for entry in named if entry.setting == named[0].setting]
        if len({entry.setting for entry in named}) > 1:
            notes.append(f"{version} stands for {named[0].setting}/{version}.")
    return chosen, notes


def _takes(jobs: Iterable[tuple[str, Job]], seed: int) -> list[ExampleSet]:
    groups: dict[tuple[object, ...], dict[str, Job]] = defaultdict(dict)
    for version, job in jobs:
        groups[job.clip, job.original, job.target][version] = job
    takes = [ExampleSet(str(clip), versions) for (clip, *_), versions in groups.items()]
    random.Random(seed).shuffle(takes)
    return takes


def _fitting(part: Part, takes: Sequence[ExampleSet]) -> list[ExampleSet]:
    """One take of each clip that has all of a part's versions."""
    complete = (take for take in takes if take.jobs.keys() >= set(part.attacks))
    return list({take.clip: take for take in complete}.values())


def _pools(design: StudyDesign, takes: Sequence[ExampleSet]) -> dict[Kind, list[ExampleSet]]:
    # A transcribed clip must be new to the listener, so it is set aside first. Then come the
    # types that have the fewest clips to choose from.
    fitting = {kind: _fitting(part, takes) for kind, part in design.parts.items()}
    uses: Counter[str] = Counter()
    pools: dict[Kind, list[ExampleSet]] = {}
    for kind in sorted(fitting, key=lambda kind: (kind != "transcription", len(fitting[kind]))):
        reserved = {take.clip for take in pools.get("transcription", ())}
        free = [take for take in fitting[kind] if take.clip not in reserved]
        free.sort(key=lambda take: uses[take.clip])
        pools[kind] = free[: design.parts[kind].clips_needed]
        uses.update(take.clip for take in pools[kind])
    return {kind: pools[kind] for kind in design.parts}


def _within(design: StudyDesign, takes: Sequence[ExampleSet]) -> StudyDesign:
    """The design, cut down to the versions of the clip that has most."""
    if not takes:
        raise InputError("the run has no finished example of a version that the design names")
    present = {ORIGINAL, *max((take.jobs for take in takes), key=len)}
    kept: dict[str, object] = {
        kind: {"versions": versions}
        for kind, part in design.parts.items()
        if len(versions := [name for name in part.versions if name in present])
        >= (2 if kind == "ranking" else 1)
    }
    return design.changed({**kept, "order": list(kept)}, "the pilot")


def _shortage(
    run: Run,
    short: dict[Kind, Part],
    pools: dict[Kind, list[ExampleSet]],
    wanted: Sequence[str],
    usable: Sequence[tuple[str, Job]],
) -> str:
    needs = "; ".join(
        f'"{kind}" has {len(pools[kind])} of {part.clips_needed} clips'
        for kind, part in short.items()
    )
    counts = ", ".join(
        f"{version} {len({job.clip for name, job in usable if name == version})}"
        for version in wanted
    )
    return (
        f"{run.folder} has too few successful examples: {needs}. A clip needs every version of its "
        f"question, with one target, and a transcribed clip is used nowhere else. Clips with a "
        f"success: {counts}. "
        "Run more clips, ask for less with --design, or try the page with --pilot"
    )
