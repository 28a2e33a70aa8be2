"""Making a study's folder from a run's."""

import os
import secrets
from pathlib import Path

from mishear.errors import InputError
from mishear.experiments.store import read_run
from mishear.inputs.audio import load_audio
from mishear.storage.files import strict_json, write_atomically
from mishear.study.design import ORIGINAL, StudyDesign, read_design
from mishear.study.folder import INDEX, MEASURES, Study, StudyClip, Version, new_study_folder
from mishear.study.selection import ExampleSet, select
from mishear.study.sound import common_gain


def create_study(
    run: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    design: str | os.PathLike[str] | None = None,
    pilot: bool = False,
) -> Study:
    """Make a study in a new folder. `design` is a TOML file of changes to the paper's design."""
    with new_study_folder(Path(folder)) as draft:
        asked = read_design(Path(design)) if design else StudyDesign()
        selection = select(read_run(run), asked, pilot=pilot)
        takes = list(dict.fromkeys(take for pool in selection.pools.values() for take in pool))
        study = Study(
            id=secrets.token_hex(8),
            pilot=pilot,
            design=selection.design,
            clips=tuple(_copied(take, number, draft) for number, take in enumerate(takes)),
            pools={kind: tuple(map(takes.index, pool)) for kind, pool in selection.pools.items()},
            notes=tuple(selection.notes),
        )
        write_atomically(draft / INDEX, strict_json(study.model_dump()))
    return study


def _copied(take: ExampleSet, number: int, folder: Path) -> StudyClip:
    first = next(iter(take.jobs.values()))
    original = load_audio(str(first.original))
    sounds = [original]
    versions = {ORIGINAL: Version(file=f"audio/{number}-0.wav")}
    for name, job in take.jobs.items():
        example = load_audio(str(job.example))
        if (example.rate, len(example.samples)) != (original.rate, len(original.samples)):
            raise InputError(f"{job.example} differs from its original in length or rate")
        measures = {key: (job.result or {})[key] for key in MEASURES}
        file = f"audio/{number}-{len(sounds)}.wav"
        versions[name] = Version(file=file, job=job.id, measures=measures)
        sounds.append(example)
    for version, sound in zip(versions.values(), sounds, strict=True):
        write_atomically(folder / version.file, sound.wav_bytes())
    return StudyClip(
        name=take.clip,
        text=first.text or (first.result or {}).get("original_transcript") or "",
        target=first.target,
        gain=common_gain(original, sounds),
        versions=versions,
    )
