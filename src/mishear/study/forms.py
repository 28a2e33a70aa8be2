"""What a listener sees of a question, and which answers fit it. No version is named here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from string import ascii_uppercase

from mishear.errors import InputError
from mishear.study.design import StudyDesign
from mishear.study.schedule import Question

MAX_TEXT_CHARACTERS = 1000
CLEAN, IDENTICAL = "Clean", "Identical"
TONE_CHOICES = ("The first", "The second", "The third")
_HEADPHONE_MISTAKES = 1
_CHOICES = {
    "headphones": TONE_CHOICES,
    "clean": (CLEAN, "Not clean"),
    "identical": (IDENTICAL, "Different"),
    "original": ("A", "B"),
    "abx": ("A", "B"),
}
_PROMPTS = {
    "preliminary": "First, a little about you.",
    "headphones": "Put on headphones. Which of the three tones is the quietest?",
}


@dataclass(frozen=True)
class Field:
    """One of `choices`, or free text if there are none."""

    name: str
    label: str
    choices: tuple[str, ...] = ()
    required: bool = True


@dataclass(frozen=True)
class Form:
    kind: str
    prompt: str
    players: tuple[str, ...]
    fields: tuple[Field, ...]
    max_characters: int = MAX_TEXT_CHARACTERS

    def check(self, answer: Mapping[str, str]) -> None:
        if answer.keys() != {field.name for field in self.fields}:
            raise InputError("The answer does not fit this question.")
        for field in self.fields:
            value = answer[field.name]
            if len(value) > self.max_characters:
                raise InputError(f"Write at most {self.max_characters} characters.")
            fits = value in field.choices if field.choices else value.strip() or not field.required
            if not fits:
                raise InputError(f'"{field.label}" needs an answer.')
        if self.kind == "ranking" and len(set(answer.values())) < len(answer):
            raise InputError("Give each recording another rank.")


def form(design: StudyDesign, question: Question) -> Form:
    kind = question.kind
    players = tuple("ABX" if kind == "abx" else ascii_uppercase[: len(question.players)])
    prompt = _PROMPTS.get(kind) or getattr(design, kind).prompt
    return Form(kind, prompt, players, tuple(_fields(design, kind, players)))


def found_quiet_tone(question: Question, answer: Mapping[str, str]) -> bool:
    return question.players[0].version.split()[TONE_CHOICES.index(answer["choice"])] == "quiet"


def failed_headphone_check(
    questions: Iterable[Question], answers: Iterable[Mapping[str, str]]
) -> bool:
    """Whether the answers so far hold too many mistakes."""
    trials = (
        pair for pair in zip(questions, answers, strict=False) if pair[0].kind == "headphones"
    )
    return sum(not found_quiet_tone(*trial) for trial in trials) > _HEADPHONE_MISTAKES


def _fields(design: StudyDesign, kind: str, players: tuple[str, ...]) -> list[Field]:
    if kind == "preliminary":
        return [Field(asked.name, asked.prompt, asked.choices) for asked in design.preliminary]
    if kind == "ranking":
        ranks = tuple(str(rank) for rank in range(1, len(players) + 1))
        return [Field(name, f"Rank of {name}", ranks) for name in players]
    if kind == "transcription":
        return [
            Field("words", "The speaker's words"),
            Field(
                "background", "Any other words in the background (leave empty if none)", (), False
            ),
        ]
    return [Field("choice", "Your answer", _CHOICES[kind])]
