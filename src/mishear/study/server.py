"""The study's web application. It has no route to results, and keeps no listener's address."""

import hashlib
import logging
import sqlite3
from dataclasses import asdict, dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field, ValidationError
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mishear.errors import InputError
from mishear.inputs.audio import load_audio
from mishear.inputs.settings import Settings
from mishear.study.folder import Study, read_study
from mishear.study.forms import form
from mishear.study.schedule import Question, schedule
from mishear.study.sound import speech_wav, tones_wav
from mishear.study.store import NoRoomError, Session, Store

MAX_BODY_BYTES = 32_768
_PAGE = {"": "text/html", "study.js": "text/javascript", "study.css": "text/css"}
_HEADERS = {
    # no-transform: audio that a proxy compressed would differ in size from version to version.
    "Cache-Control": "no-store, no-transform",
    "Content-Security-Policy": "default-src 'self'; img-src data:; media-src blob:; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_Body = TypeVar("_Body", bound=Settings)
_router = APIRouter()
_log = logging.getLogger(__name__)


class _Consent(Settings):
    consent: Literal[True]
    token: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_-]{43,128}$")
    """Chosen by the browser, so that consenting again joins the same session."""


class _Submission(Settings):
    answer: dict[str, str]
    receipts: list[str]


@dataclass(frozen=True)
class ServedStudy:
    folder: Path
    study: Study
    store: Store

    @property
    def edition(self) -> str:
        """What a page that was loaded earlier must share with the study that is served now."""
        return hashlib.sha256(
            ascii((self.study.id, self.study.design.consent)).encode()
        ).hexdigest()


def open_site(folder: Path) -> ServedStudy:
    """Check, before any listener comes, that the study is whole."""
    study = read_study(folder)
    for clip in study.clips:
        for version in clip.versions.values():
            load_audio(folder / version.file)
    return ServedStudy(folder, study, Store(folder))


def make_app(site: ServedStudy) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.site = site
    app.include_router(_router, dependencies=[Depends(_same_edition)])
    app.add_middleware(_with_headers)
    app.add_exception_handler(sqlite3.Error, _not_saved)
    return app


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped


def _not_saved(request: Request, error: Exception) -> Response:
    """The page keeps the answer and sends it again."""
    _log.error("cannot use the study's database: %s", error)
    return JSONResponse({"detail": "The server cannot save just now."}, 503)


async def _site(request: Request) -> ServedStudy:
    return request.app.state.site


async def _same_edition(request: Request) -> None:
    """A tab may stay open while another study takes over its link."""
    edition = request.app.state.site.edition
    if request.headers.get("X-Edition", edition) != edition:
        raise HTTPException(412, "The study has changed. Please reload the page.")


async def _body(request: Request) -> bytes:
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"A request may hold {MAX_BODY_BYTES} bytes.")
    except ClientDisconnect as error:
        raise HTTPException(400, "The request was cut short.") from error
    return body


ThisStudy = Annotated[ServedStudy, Depends(_site)]
Body = Annotated[bytes, Depends(_body)]


def _session(request: Request) -> Session:
    """The token travels in a header, so that no address bar or proxy log holds it."""
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    session = request.app.state.site.store.session(token)
    if session is None:
        raise HTTPException(401, "This session is not known.")
    return session


def _parsed(model: type[_Body], body: bytes) -> _Body:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise HTTPException(422, "The request is not understood.") from error


def _state(study: Study, session: Session) -> dict[str, Any]:
    state = {
        "position": session.answered,
        "total": len(session.questions),
        "code": session.listener,
    }
    if session.finished:
        return {**state, "thanks": study.design.thanks}
    return {**state, "form": asdict(form(study.design, session.questions[session.answered]))}


@_router.get("/api/study")
def _introduction(site: ThisStudy) -> dict[str, Any]:
    shown = site.study.design.model_dump(include={"title", "consent"})
    shown |= {"pilot": site.study.pilot, "total": len(schedule(site.study, 0))}
    return {"id": site.study.id, "edition": site.edition, **shown}


@_router.post("/api/sessions", status_code=201)
def _begin(site: ThisStudy, body: Body) -> dict[str, str]:
    consent = _parsed(_Consent, body)
    try:
        return {"token": site.store.begin(site.study, consent.token)}
    except NoRoomError as error:
        raise HTTPException(429, str(error), {"Retry-After": "60"}) from error


@_router.get("/api/question")
def _question(request: Request, site: ThisStudy) -> dict[str, Any]:
    return _state(site.study, _session(request))


@_router.get("/api/audio/{position}/{index}")
def _audio(request: Request, site: ThisStudy, position: int, index: int) -> Response:
    question = _current_question(_session(request), position)
    if not 0 <= index < len(question.players):
        raise HTTPException(404, "There is no such recording.")
    player = question.players[index]
    if question.clip is None:
        wav = tones_wav(player.version.split(), player.lead_ms)
    else:
        clip = site.study.clips[question.clip]
        audio = load_audio(site.folder / clip.versions[player.version].file)
        wav = speech_wav(audio, clip.gain, player.lead_ms)
    return Response(wav, media_type="audio/wav", headers={"X-Receipt": player.receipt})


@_router.put("/api/answers/{position}")
def _answer(
    request: Request, response: Response, site: ThisStudy, position: int, body: Body
) -> dict[str, Any]:
    session, submission = _session(request), _parsed(_Submission, body)
    # For an earlier position, the acknowledgement was lost or another tab was first.
    if not 0 <= position < session.answered:
        _check_answer(site.study, session, position, submission)
        session = replace(session, answered=position + 1)
    if site.store.save(session.listener, position, submission.answer) != submission.answer:
        response.headers["X-Answered-Before"] = "1"
    return _state(site.study, session)


def _check_answer(study: Study, session: Session, position: int, submission: _Submission) -> None:
    question = _current_question(session, position)
    if submission.receipts != [player.receipt for player in question.players]:
        raise HTTPException(422, "Play every recording first.")
    try:
        form(study.design, question).check(submission.answer)
    except InputError as error:
        raise HTTPException(422, str(error)) from error


def _current_question(session: Session, position: int) -> Question:
    if position != session.answered or session.finished:
        raise HTTPException(409, "This is not your current question.")
    return session.questions[position]


@_router.get("/")
@_router.get("/{name}")
def _page(name: str = "") -> Response:
    if name not in _PAGE:
        raise HTTPException(404, "There is no such page.")
    content = files("mishear.study").joinpath("page", name or "index.html").read_bytes()
    return Response(content, media_type=_PAGE[name])
