"""A study's folder. It stands alone: a server needs neither the run nor a model.

study.json       the design, the clips, and the clips that each type of question uses
audio/           each version of each clip, as the run saved it
answers.sqlite   sessions and answers
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from mishear.errors import InputError
from mishear.inputs.settings import Settings
from mishear.storage.files import check_format, read_json
from mishear.study.design import Kind, StudyDesign

FORMAT = 1
INDEX = "study.json"
MEASURES = ("nmr_db", "mask_excess_db", "snr_db", "snr_peak_db", "snr_segmental_db")


class Version(Settings):
    file: str = Field(pattern=r"^audio/[0-9-]+\.wav$")
    job: str | None = None
    measures: dict[str, float | None] = Field(default_factory=dict)


class StudyClip(Settings):
    name: str
    text: str
    target: str | None
    gain: int = Field(ge=1)
    """What every version's 16-bit samples are multiplied by, to make 24-bit ones."""
    versions: dict[str, Version]


class Study(Settings):
    format: int = FORMAT
    id: str
    pilot: bool
    design: StudyDesign
    clips: tuple[StudyClip, ...]
    pools: dict[Kind, tuple[int, ...]]
    """Indices into `clips`."""
    notes: tuple[str, ...]
    """Where the run made the study depart from its design."""

    @model_validator(mode="after")
    def _has_its_clips(self) -> Self:
        held = {number: clip.versions.keys() for number, clip in enumerate(self.clips)}
        for kind, part in self.design.parts.items():
            pool = self.pools.get(kind, ())
            whole = all(set(part.versions).issubset(held.get(number, ())) for number in pool)
            if len(pool) != part.clips_needed or not whole:
                raise ValueError(f"{kind} does not fit the study's clips: create a new study")
        return self


@contextmanager
def new_study_folder(folder: Path) -> Iterator[Path]:
    """Yields a draft, which becomes `folder` once it is whole."""
    folder = folder.resolve()
    if not folder.parent.is_dir():
        raise InputError(f"cannot make {folder}: there is no folder {folder.parent}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists: a study is never replaced, as it may hold answers")
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".study-") as scratch:
        draft = Path(scratch, "study")
        (draft / "audio").mkdir(parents=True)
        yield draft
        if folder.exists():  # An empty folder that was made private stays so.
            draft.chmod(draft.stat().st_mode & (folder.stat().st_mode | ~0o077))
            folder.rmdir()
        draft.replace(folder)


def read_study(folder: Path) -> Study:
    path = folder / INDEX
    if not path.is_file():
        raise InputError(f"{folder} is not a study: make one with mishear study create")
    stored = read_json(path)
    check_format(stored.get("format"), FORMAT, path)
    return Study.parse(stored, path)
