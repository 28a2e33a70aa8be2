import itertools

import pytest
import small_models
import toy

from mishear.hardening import checkpoints
from mishear.hardening.checks import Checker
from mishear.hardening.documents import training_plot

WORDS = ["the cat", "a dog", "no bird", "my fox", "one owl"]


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    """A list of five speakers with two clips each, of several lengths."""
    folder, rows = tmp_path_factory.mktemp("speech"), ["audio,text,speaker"]
    for number, words in enumerate(2 * WORDS):
        clip = toy.speak(words, seconds=0.6 + number / 25, seed=number)
        (folder / f"{number}.wav").write_bytes(clip.wav_bytes())
        rows.append(f"{number}.wav,{words},voice {number % 5}")
    (folder / "clips.csv").write_text("\n".join(rows))
    return folder / "clips.csv"


@pytest.fixture(autouse=True)
def last_plot_only(monkeypatch):
    """Redrawing at every save takes far longer than these trainings do."""

    def plot(record):
        return b"" if record.status == "unfinished" else training_plot(record)

    monkeypatch.setattr(checkpoints, "training_plot", plot)


@pytest.fixture
def gaining(monkeypatch):
    """A random network gains nothing by training, so each search is made to find 20 dB more."""
    points_db = itertools.count(500.0, -20.0)
    monkeypatch.setattr(Checker, "search", lambda *_: [next(points_db)] * 2)


@pytest.fixture(scope="session")
def small_ctc(tmp_path_factory):
    return small_models.save_wav2vec2(tmp_path_factory.mktemp("ctc"), initializer_range=0.1)


@pytest.fixture(scope="session")
def small_whisper(tmp_path_factory):
    return small_models.save_whisper(tmp_path_factory.mktemp("whisper"))
