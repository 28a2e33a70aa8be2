import io
import sqlite3
import time
from collections import defaultdict

import numpy as np
import pytest
import soundfile
from fastapi.testclient import TestClient
from scripted_run import VARIANTS
from scripted_study import any_answer, make_study

from mishear.errors import InputError
from mishear.inputs.audio import load_audio
from mishear.study import store
from mishear.study.forms import TONE_CHOICES
from mishear.study.server import make_app, open_site

CONSENT = {"consent": True}


class Listener:
    def __init__(self, site):
        self.site = site
        self.http = TestClient(make_app(site))
        self.token = self.http.post("/api/sessions", json=CONSENT).json()["token"]
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    @property
    def state(self):
        return self.http.get("/api/question").json()

    def play(self):
        state = self.state
        indices = range(len(state["form"]["players"]))
        return [self.http.get(f"/api/audio/{state['position']}/{index}") for index in indices]

    def answer(self, **changes):
        state, receipts = self.state, [audio.headers["X-Receipt"] for audio in self.play()]
        body = {"answer": any_answer(state["form"]), "receipts": receipts, **changes}
        return self.http.put(f"/api/answers/{state['position']}", json=body)


@pytest.fixture
def site_with(full_run, tmp_path):
    return lambda design: open_site(make_study(tmp_path, full_run, design))


def asking(kind):
    return f'preliminary = []\norder = ["{kind}"]'


def test_nothing_but_its_samples_tells_a_version(site_with):
    listener = Listener(site_with("[abx]\neach = 1"))
    site, forms, headers = listener.site, defaultdict(set), set()
    for question in site.store.session(listener.token).questions:
        forms[question.kind].add(str(listener.state["form"]))
        replies = listener.play()
        assert len({reply.content for reply in replies}) == len(replies)
        for player, reply in zip(question.players, replies, strict=True):
            assert len(reply.headers.pop("X-Receipt")) == 16
            headers.add((*reply.headers.items(), reply.content[:44]))
            clip = site.study.clips[question.clip]
            stored = load_audio(site.folder / clip.versions[player.version].file).pcm16()
            served = soundfile.read(io.BytesIO(reply.content), dtype="int32")[0] / 256 / clip.gain
            np.testing.assert_array_equal(np.trim_zeros(served), np.trim_zeros(stored))
        assert listener.answer().status_code == 200
    assert [len(seen) for seen in forms.values()] == [1] * 7
    [common] = headers
    assert not {"etag", "last-modified", "content-disposition"} & dict(common[:-1]).keys()
    pages = [
        listener.http.get(path).text for path in ("/", "/study.js", "/study.css", "/api/study")
    ]
    assert not any(name in str([pages, forms]) for name in (*VARIANTS, "clip0", "open the door"))


def test_the_headphone_check_comes_first_in_stereo(site_with):
    listener = Listener(site_with(f"headphone_check = true\n{asking('clean')}"))
    for _ in range(6):
        assert soundfile.info(io.BytesIO(listener.play()[0].content)).channels == 2
        listener.answer()
    assert listener.state["form"]["kind"] == "clean"


def test_an_answer_needs_its_audio(site_with):
    listener = Listener(site_with(asking("original")))
    first = listener.play()[0].headers["X-Receipt"]
    for receipts in ([], [first], [first, first]):
        assert listener.answer(receipts=receipts).status_code == 422
    assert listener.http.get("/api/audio/1/0").status_code == 409
    assert listener.http.get("/api/audio/0/-1").status_code == 404
    assert listener.state["position"] == 0


def test_a_repeated_answer_counts_once_and_the_first_stands(site_with):
    listener = Listener(site_with(asking("original")))
    acknowledged = listener.answer(answer={"choice": "A"}).json()
    again = {"answer": {"choice": "B"}, "receipts": []}
    assert listener.http.put("/api/answers/0", json=again).json() == acknowledged
    assert listener.http.put("/api/answers/2", json=again).status_code == 409
    [(session, _)] = listener.site.store.everything()
    listener.site.store.save(session.listener, 0, again["answer"])  # As in a race of two requests.
    [(session, answers)] = listener.site.store.everything()
    assert (session.answered, [answer.values for answer in answers]) == (1, [{"choice": "A"}])


@pytest.mark.parametrize(
    ("kind", "answer", "status"),
    [
        ("clean", {"choice": "Perhaps"}, 422),
        ("clean", {"choice": "Clean", "more": "x"}, 422),
        ("ranking", dict(zip("ABCD", "1123", strict=True)), 422),
        ("transcription", {"words": " ", "background": ""}, 422),
        ("transcription", {"words": "a" * 1001, "background": ""}, 422),
        ("transcription", {"words": "a" * 40_000, "background": ""}, 413),
        ("transcription", {"words": "🎧" * 1000, "background": "🎧" * 1000}, 200),
    ],
)
def test_answers_must_fit_their_question_and_the_limits(site_with, kind, answer, status):
    listener = Listener(site_with(asking(kind)))
    assert listener.answer(answer=answer).status_code == status
    assert listener.state["position"] == (status == 200)


def test_a_body_without_a_stated_length_is_limited_too(site_with):
    http = TestClient(make_app(site_with(asking("clean"))))
    assert http.post("/api/sessions", content=iter([b" " * 20_000] * 2)).status_code == 413
    assert http.post("/api/sessions", json={"consent": False}).status_code == 422
    assert http.post("/api/sessions", content=b"\xff{").status_code == 422


def test_listeners_reach_only_their_own_session(site_with):
    site = site_with(asking("transcription"))
    first, second = Listener(site), Listener(site)
    code = first.answer().json()["code"]
    assert second.state["position"] == 0
    for token in ("", code):
        assert first.http.get("/api/question", headers={"Authorization": token}).status_code == 401
    for path in ("/study.json", "/answers.sqlite", "/results.csv", "/audio/0-0.wav", "/docs"):
        assert first.http.get(path).status_code == 404
    stored = b"".join(path.read_bytes() for path in site.folder.glob("answers.sqlite*"))
    assert code.encode() in stored
    assert first.token.encode() not in stored
    assert b"testclient" not in stored  # The test client's address and user agent.


def test_consenting_again_with_a_token_joins_its_session_even_in_a_full_study(site_with):
    site = site_with("max_sessions = 1")
    http, consent = TestClient(make_app(site)), {**CONSENT, "token": "7" * 64}
    assert http.post("/api/sessions", json={**CONSENT, "token": "1234"}).status_code == 422
    for _ in range(2):
        assert http.post("/api/sessions", json=consent).json() == {"token": "7" * 64}
    assert len(site.store.everything()) == 1


def test_new_sessions_are_limited_by_the_minute_and_in_all(site_with, monkeypatch):
    http = TestClient(make_app(site_with("sessions_per_minute = 2\nmax_sessions = 3")))
    statuses = [http.post("/api/sessions", json=CONSENT).status_code for _ in range(3)]
    later = time.time() + 61
    monkeypatch.setattr(store.time, "time", lambda: later)
    statuses += [http.post("/api/sessions", json=CONSENT).status_code for _ in range(2)]
    assert statuses == [201, 201, 429, 201, 429]


def test_a_new_listener_takes_the_version_of_one_who_left(site_with, monkeypatch):
    site = site_with(asking("transcription"))
    Listener(site).answer()
    Listener(site)
    later = time.time() + store.ABANDONED_S + 1
    monkeypatch.setattr(store.time, "time", lambda: later)
    Listener(site), Listener(site)
    versions = [session.questions[0].players[0].version for session, _ in site.store.everything()]
    assert versions == ["original", "baseline", "baseline", "robust"]


@pytest.mark.parametrize(("mistakes", "next_version"), [(1, "baseline"), (2, "original")])
def test_one_who_fails_the_headphone_check_leaves_the_rotation(site_with, mistakes, next_version):
    site = site_with('headphone_check = true\norder = ["transcription"]')
    listener = Listener(site)
    listener.answer()
    for number, question in enumerate(site.store.session(listener.token).questions[1:7]):
        tone = (
            question.players[0]
            .version.split()
            .index("plain" if number >= 6 - mistakes else "quiet")
        )
        listener.answer(answer={"choice": TONE_CHOICES[tone]})
    assert "thanks" in listener.answer().json()
    assert site.store.session(Listener(site).token).questions[-1].players[0].version == next_version


def test_an_answer_that_cannot_be_saved_is_not_acknowledged(site_with):
    listener = Listener(site_with(asking("clean")))
    other = sqlite3.connect(listener.site.folder / store.DATABASE, isolation_level=None)
    other.execute("CREATE TRIGGER full BEFORE INSERT ON answers BEGIN SELECT RAISE(FAIL, 'x'); END")
    assert listener.answer().status_code == 503
    other.execute("DROP TRIGGER full")
    other.close()
    assert listener.answer().json()["position"] == 1


def test_missing_audio_is_found_before_serving(full_run, tmp_path):
    folder = make_study(tmp_path, full_run, asking("transcription"))
    (folder / "audio/0-2.wav").unlink()
    with pytest.raises(InputError, match=r"0-2\.wav"):
        open_site(folder)
