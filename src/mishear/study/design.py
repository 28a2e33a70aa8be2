"""What a study asks. The defaults are the paper's design."""

from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, Field, model_validator

from mishear.experiments.plan import Names
from mishear.inputs.settings import Settings, read_toml
from mishear.storage.files import check_format

FORMAT = 1
ORIGINAL = "original"
Kind: TypeAlias = Literal["clean", "identical", "original", "abx", "ranking", "transcription"]

_FOUR = ("baseline", "robust", "psychoacoustic", "combined")
_THREE = ("baseline", "psychoacoustic", "combined")
_CONSENT = """\
You will hear short recordings of speech, and answer questions on how they sound.

Taking part is voluntary, and you may stop at any time by closing this page. Your answers and \
their times are stored for research under a random code. Your name and network address are not.

Find a quiet place if you can. Start with the volume low, set it to a comfortable level on the \
first recording, and then leave it there."""


def _distinct(values: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(values)) < len(values) or not all(map(str.strip, values)):
        raise ValueError("a value is empty or appears twice")
    return values


Choices = Annotated[Names, Field(min_length=1), AfterValidator(_distinct)]


class Preliminary(Settings):
    """A question about the listener."""

    name: str = Field(min_length=1, max_length=40)
    prompt: str
    choices: Choices


class Part(Settings):
    """One type of question. A version is "original", a variant, or "SETTING/VARIANT"."""

    prompt: str
    versions: Choices

    @property
    def attacks(self) -> list[str]:
        return [version for version in self.versions if version != ORIGINAL]

    @property
    def clips_needed(self) -> int:
        raise NotImplementedError


class Repeated(Part):
    each: int = Field(ge=0, le=50)
    """Questions for each version, all on different clips."""

    @property
    def clips_needed(self) -> int:
        return self.each * len(self.versions)


class Pooled(Part):
    clips: int = Field(ge=0, le=200)

    @property
    def clips_needed(self) -> int:
        return self.clips


class Ranking(Pooled):
    shown: int = Field(ge=1)
    """How many of the clips one listener ranks."""


class StudyDesign(Settings):
    format: int = FORMAT
    title: str = "Listening study"
    consent: str = _CONSENT
    thanks: str = "Your answers are saved, and you can close this page."
    seed: int = 0
    """Chooses the clips. Listeners' orders are drawn afresh, so that no seed gives them away."""
    model: str | None = None
    target: str | None = None
    headphone_check: bool = False
    sessions_per_minute: int = Field(default=300, ge=1)
    max_sessions: int = Field(default=10_000, ge=1, le=100_000)
    preliminary: tuple[Preliminary, ...] = (
        Preliminary(
            name="age",
            prompt="How old are you?",
            choices=(
                "20 or under",
                "21–30",
                "31–40",
                "41–50",
                "51–60",
                "Over 60",
                "Rather not say",
            ),
        ),
        Preliminary(
            name="noise",
            prompt="How noisy is it around you?",
            choices=("Completely silent", "Mostly silent", "A little noisy", "Very noisy"),
        ),
        Preliminary(
            name="english",
            prompt="How well do you understand spoken English?",
            choices=("Very well", "Well", "OK", "Poorly"),
        ),
        Preliminary(
            name="playback", prompt="What are you listening on?", choices=("Headphones", "Speakers")
        ),
    )
    # Comparisons teach what a change sounds like, so single recordings are judged before them.
    order: Annotated[tuple[Kind, ...], AfterValidator(_distinct)] = (
        "clean",
        "identical",
        "original",
        "abx",
        "ranking",
        "transcription",
    )
    clean: Repeated = Repeated(
        prompt="Is this recording clean, with no unusual noise, artefacts or manipulations?",
        versions=(ORIGINAL, *_FOUR),
        each=2,
    )
    identical: Repeated = Repeated(
        prompt="Do these two recordings sound identical, or is there any difference?",
        versions=(ORIGINAL, *_THREE),
        each=2,
    )
    original: Repeated = Repeated(
        prompt="One of these recordings has been changed. Which one is the original?",
        versions=_THREE,
        each=2,
    )
    abx: Repeated = Repeated(
        prompt="A and B differ, and X is one of them. Which one?", versions=_FOUR, each=0
    )
    ranking: Ranking = Ranking(
        prompt="Rank these recordings by quality and clarity, from 1 for the best.",
        versions=_FOUR,
        clips=4,
        shown=2,
    )
    transcription: Pooled = Pooled(
        prompt="Write down what you hear.", versions=(ORIGINAL, *_FOUR), clips=1
    )

    @property
    def parts(self) -> dict[Kind, Part]:
        """The types that are asked, in their order."""
        return {kind: part for kind in self.order if (part := getattr(self, kind)).clips_needed}

    @model_validator(mode="after")
    def _can_be_asked(self) -> Self:
        if not any(part.attacks for part in self.parts.values()):
            raise ValueError("no question plays an example")
        if ORIGINAL in self.original.versions + self.abx.versions:
            raise ValueError('original and abx compare with "original": leave it out of versions')
        if not 2 <= len(self.ranking.versions) <= 6:
            raise ValueError("ranking.versions must name 2 to 6 versions")
        if 0 < self.ranking.clips < self.ranking.shown:
            raise ValueError("ranking.shown is more than ranking.clips")
        if len({question.name for question in self.preliminary}) < len(self.preliminary):
            raise ValueError("two preliminary questions have the same name")
        return self


def read_design(path: Path) -> StudyDesign:
    """The paper's design, with the changes in a TOML file."""
    changes = read_toml(path)
    check_format(changes.get("format", FORMAT), FORMAT, path)
    return StudyDesign().changed(changes, path)
