"""Sessions and answers in SQLite. A method that writes returns only once it is on disk."""

import hashlib
import json
import secrets
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

from mishear.errors import InputError
from mishear.storage.files import check_format
from mishear.study.folder import Study
from mishear.study.forms import failed_headphone_check
from mishear.study.schedule import HEADPHONE_TRIALS, Player, Question, schedule

FORMAT = 1
DATABASE = "answers.sqlite"
BUSY_S = 30.0
ABANDONED_S = 3600.0
"""After so long without an answer, a session's slot in the rotation goes to a new listener."""

_SESSIONS = "SELECT listener, started, answered, questions FROM sessions"
_BY_TOKEN = f"{_SESSIONS} WHERE token_sha256 = ?"
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS sessions (
    listener TEXT PRIMARY KEY,
    token_sha256 TEXT NOT NULL UNIQUE,
    slot INTEGER NOT NULL,
    started REAL NOT NULL,
    active REAL NOT NULL,
    answered INTEGER NOT NULL,
    total INTEGER NOT NULL,
    questions TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS sessions_by_start ON sessions (started);
CREATE TABLE IF NOT EXISTS answers (
    listener TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    answer TEXT NOT NULL,
    time REAL NOT NULL,
    PRIMARY KEY (listener, position)
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class NoRoomError(Exception):
    """A limit on new sessions is reached. The message is for the listener."""


@dataclass(frozen=True)
class Session:
    listener: str
    """A random code that names the listener in results. It grants no access."""
    started: float
    answered: int
    questions: tuple[Question, ...]

    @property
    def finished(self) -> bool:
        return self.answered == len(self.questions)


@dataclass(frozen=True)
class Answer:
    values: dict[str, str]
    time: float


class Store:
    """Safe to share between threads, and to open while another process serves."""

    def __init__(self, folder: Path) -> None:
        path = folder / DATABASE
        self._lock = threading.Lock()
        try:
            self._db = sqlite3.connect(path, BUSY_S, isolation_level=None, check_same_thread=False)
            [version] = self._db.execute("PRAGMA user_version").fetchone()
            if version:
                check_format(version, FORMAT, path)
            else:
                self._db.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")
            self._db.execute("PRAGMA synchronous = FULL")
        except sqlite3.Error as error:
            raise InputError(f"cannot open {path}: {error}") from error

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def begin(self, study: Study, token: str | None = None) -> str:
        """Start a session unless `token` has one, and return the token. Only its hash is kept."""
        token, now = token or secrets.token_urlsafe(32), time.time()
        with self._transaction("IMMEDIATE") as db:
            if db.execute(_BY_TOKEN, [_hashed(token)]).fetchone():
                return token
            [sessions] = db.execute("SELECT count(*) FROM sessions").fetchone()
            if sessions >= study.design.max_sessions:
                raise NoRoomError("This study is full. Thank you for your interest.")
            recent = db.execute("SELECT count(*) FROM sessions WHERE started > ?", [now - 60])
            if recent.fetchone()[0] >= study.design.sessions_per_minute:
                raise NoRoomError(
                    "Many people are starting just now. Please try again in a minute."
                )
            held = "SELECT slot FROM sessions WHERE answered = total OR active > ?"
            taken = {slot for [slot] in db.execute(held, [now - ABANDONED_S])}
            slot = next(slot for slot in count() if slot not in taken)
            questions = [asdict(question) for question in schedule(study, slot)]
            identity = (secrets.token_hex(6), _hashed(token), slot)
            db.execute(
                "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, 0, ?, ?)",
                [*identity, now, now, len(questions), json.dumps(questions)],
            )
        return token

    def session(self, token: str) -> Session | None:
        with self._lock:
            row = self._db.execute(_BY_TOKEN, [_hashed(token)]).fetchone()
        return _session(*row) if row else None

    def save(self, listener: str, position: int, answer: Mapping[str, str]) -> object:
        """Keep the answer if it is the listener's next, and return the one that stands."""
        now = time.time()
        with self._transaction("IMMEDIATE") as db:
            advanced = db.execute(
                "UPDATE sessions SET answered = answered + 1, active = ? "
                "WHERE listener = ? AND answered = ?",
                [now, listener, position],
            )
            if advanced.rowcount:
                row = [listener, position, json.dumps(answer), now]
                db.execute("INSERT INTO answers VALUES (?, ?, ?, ?)", row)
                if position <= HEADPHONE_TRIALS:
                    _free_slot_if_failed(db, listener)
            stored = db.execute(
                "SELECT answer FROM answers WHERE listener = ? AND position = ?",
                [listener, position],
            ).fetchone()
        return stored and json.loads(stored[0])

    def everything(self) -> list[tuple[Session, list[Answer]]]:
        """All sessions with their answers, as they stood at one moment."""
        answers = defaultdict(list)
        with self._transaction("DEFERRED") as db:
            stored = db.execute("SELECT listener, answer, time FROM answers ORDER BY position")
            for listener, answer, at in stored:
                answers[listener].append(Answer(json.loads(answer), at))
            rows = db.execute(f"{_SESSIONS} ORDER BY started")
            return [(_session(*row), answers[row[0]]) for row in rows]

    def copy_to(self, folder: Path) -> None:
        """Write all that is stored at one moment as one file, with no log beside it."""
        with self._lock:
            self._db.execute("VACUUM INTO CAST(? AS TEXT)", [bytes(folder / DATABASE)])

    def delete(self, listener: str) -> bool:
        """Whether there was such a listener. Their bytes stay in the files until `purge`."""
        with self._transaction("IMMEDIATE") as db:
            db.execute("DELETE FROM answers WHERE listener = ?", [listener])
            return bool(db.execute("DELETE FROM sessions WHERE listener = ?", [listener]).rowcount)

    def purge(self) -> None:
        """Rebuild the file without free pages, and empty the log of the pages' older states."""
        with self._lock:
            self._db.execute("VACUUM")
            blocked, *_ = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if blocked:
            raise sqlite3.OperationalError("another program is reading it")

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db:
            self._db.execute(f"BEGIN {mode}")
            yield self._db


def _free_slot_if_failed(db: sqlite3.Connection, listener: str) -> None:
    """Answers that will not count must leave no gap in the rotation."""
    session = _session(*db.execute(f"{_SESSIONS} WHERE listener = ?", [listener]).fetchone())
    given = db.execute(
        "SELECT answer FROM answers WHERE listener = ? ORDER BY position", [listener]
    )
    if failed_headphone_check(session.questions, [json.loads(answer) for [answer] in given]):
        db.execute("UPDATE sessions SET slot = -1 WHERE listener = ?", [listener])


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _session(listener: str, started: float, answered: int, stored: str) -> Session:
    questions = tuple(
        Question(item["kind"], item["clip"], tuple(Player(**one) for one in item["players"]))
        for item in json.loads(stored)
    )
    return Session(listener, started, answered, questions)
