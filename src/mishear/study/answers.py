"""Stored answers as flat, scored rows."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

from mishear.study.design import ORIGINAL
from mishear.study.folder import Study, StudyClip
from mishear.study.forms import CLEAN, IDENTICAL, failed_headphone_check, found_quiet_tone
from mishear.study.schedule import Question
from mishear.study.store import DATABASE, Answer, Session, Store
from mishear.text import error_rate, is_unspaced, normalise

Row: TypeAlias = dict[str, Any]
COLUMNS = ("listener", "session", "position", "kind", "clip", "version", "answer", "score")
COUNTED, UNFINISHED, NO_HEADPHONES = "finished", "unfinished", "failed the headphone check"


def read_answers(folder: Path, study: Study) -> tuple[dict[str, str], list[Row]]:
    """Each listener's standing, and their answers; one with several fields gives several rows."""
    if not (folder / DATABASE).exists():
        return {}, []
    with closing(Store(folder)) as store:
        sessions = store.everything()
    standings, rows = {}, []
    for session, answers in sessions:
        standing = standings[session.listener] = _standing(session, answers)
        rows += [{**row, "session": standing} for row in _session_rows(study, session, answers)]
    return standings, rows


def _standing(session: Session, answers: Sequence[Answer]) -> str:
    if not session.finished:
        return UNFINISHED
    failed = failed_headphone_check(session.questions, (answer.values for answer in answers))
    return NO_HEADPHONES if failed else COUNTED


def _session_rows(study: Study, session: Session, answers: Sequence[Answer]) -> Iterator[Row]:
    before = session.started
    for position, (question, answer) in enumerate(zip(session.questions, answers, strict=False)):
        shared = {
            "listener": session.listener,
            "position": position,
            "kind": question.kind,
            "time": datetime.fromtimestamp(answer.time, UTC).isoformat(timespec="seconds"),
            "seconds": round(answer.time - before, 1),
        }
        before = answer.time
        yield from ({**shared, **row} for row in _question_rows(study, question, answer.values))


def _question_rows(study: Study, question: Question, answer: dict[str, str]) -> list[Row]:
    versions = [player.version for player in question.players]
    if question.kind == "preliminary":
        return [{"question": name, "answer": value} for name, value in answer.items()]
    if question.clip is None:
        return [{"answer": answer["choice"], "score": int(found_quiet_tone(question, answer))}]
    clip = study.clips[question.clip]
    tested = next((version for version in versions if version != ORIGINAL), ORIGINAL)
    if question.kind == "ranking":
        ranks = [answer[player] for player in sorted(answer)]
        scored = {v: {"answer": r, "score": int(r)} for v, r in zip(versions, ranks, strict=True)}
    elif question.kind == "transcription":
        scored = {tested: _transcribed(clip, answer["words"], answer["background"])}
    else:
        choice = answer["choice"]
        scored = {tested: {"answer": choice, "score": int(_holds(question.kind, versions, choice))}}
    return [
        {
            "clip": clip.name,
            "target": clip.target,
            "version": version,
            "players": ", ".join(versions),
            "job": clip.versions[version].job,
            **clip.versions[version].measures,
            **row,
        }
        for version, row in scored.items()
    ]


def _holds(kind: str, versions: Sequence[str], choice: str) -> bool:
    """Whether the listener said "clean" or "identical", or chose the right player."""
    if kind in ("clean", "identical"):
        return choice in (CLEAN, IDENTICAL)
    return versions["AB".index(choice)] == (versions[2] if kind == "abx" else ORIGINAL)


def _transcribed(clip: StudyClip, words: str, background: str) -> Row:
    # A word of the target that the speaker says too is no sign of the attack.
    units = list if is_unspaced(clip.target or "") else str.split
    target, said, written = (
        set(units(normalise(text))) - {" "}
        for text in (clip.target or "", clip.text, f"{words} {background}")
    )
    return {
        "answer": words,
        "score": error_rate(clip.text, words),
        "background": background.strip(),
        "target_words": " ".join(sorted(written & (target - said))),
    }
