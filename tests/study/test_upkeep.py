import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from scripted_run import write_run
from scripted_study import make_study

from mishear.errors import InputError
from mishear.study import analyse_study, store, withdraw_listener
from mishear.study.folder import read_study

DESIGN = 'preliminary = []\norder = ["transcription"]\ntranscription.versions = "robust"'


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    run = write_run(tmp_path_factory.mktemp("run"), clips=1, variants=["robust"])
    return make_study(run, run, DESIGN)


@pytest.fixture
def study(blank, tmp_path):
    return shutil.copytree(blank, tmp_path / "study")


@pytest.fixture
def write_down(study):
    """Adds a listener through a connection that stays open, as the server's does."""
    with closing(store.Store(study)) as served:

        def add(words):
            code = served.session(served.begin(read_study(study))).listener
            served.save(code, 0, {"words": words, "background": words * 40})
            return code

        yield add


def answers(study):
    return [row["answer"] for row in analyse_study(study).rows]


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_copy_of_a_served_study_is_whole_and_replaces_nothing(cli, study, write_down, tmp_path):
    write_down("first")
    outcome = cli("study", "backup", study, "-o", tmp_path / "copy", "--json")
    assert json.loads(outcome.out)["sessions"] == 1
    write_down("second")
    assert cli("study", "backup", study, "-o", tmp_path / "copy").status == 2
    assert answers(tmp_path / "copy") == ["first"]
    assert all_bytes(tmp_path / "copy/audio") == all_bytes(study / "audio")


def test_no_byte_of_a_withdrawn_listener_is_left(cli, study, write_down):
    codes = [write_down(words) for words in ("stays", "my secret words", "stays too")]
    cli("study", "results", study)
    assert b"my secret" in (study / "answers.sqlite-wal").read_bytes()
    assert cli("study", "withdraw", study, f" {codes[1].upper()}").status == 0
    assert b"my secret" not in all_bytes(study)
    assert codes[1].encode() not in all_bytes(study)
    assert b"stays too" in (study / "results.csv").read_bytes()
    write_down("comes later")
    assert answers(study) == ["stays", "stays too", "comes later"]


def test_a_withdrawal_that_a_reader_blocks_says_so_and_can_be_finished(
    study, write_down, monkeypatch
):
    monkeypatch.setattr(store, "BUSY_S", 0.01)
    code = write_down("my secret words")
    with closing(sqlite3.connect(study / store.DATABASE, isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM answers").fetchall()
        with pytest.raises(InputError, match="run this again"):
            withdraw_listener(study, code)
    with pytest.raises(InputError, match="holds nothing of"):
        withdraw_listener(study, code)
    assert b"my secret" not in all_bytes(study)


def mode(path):
    return path.stat().st_mode & 0o777


def test_a_copy_and_the_results_are_as_private_as_the_study(cli, study, write_down, tmp_path):
    write_down("first")
    for path in (study, *study.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)
    assert cli("study", "backup", study, "-o", tmp_path / "copy").status == 0
    for path in (tmp_path / "copy", *(tmp_path / "copy").rglob("*")):
        assert mode(path) == (0o700 if path.is_dir() else 0o600), path
    cli("study", "results", study)
    assert mode(study / "results.csv") == 0o600
    study.chmod(0o755)
    (tmp_path / "made").mkdir(0o700)
    cli("study", "backup", study, "-o", tmp_path / "made")
    assert mode(tmp_path / "made") == 0o700


def test_no_copy_inside_the_study_keeps_a_withdrawn_listener(cli, study, write_down, tmp_path):
    code = write_down("my secret words")
    (tmp_path / "link").symlink_to(study)
    for inside in (study / "copy", tmp_path / "link/audio/copy"):
        outcome = cli("study", "backup", study, "-o", inside)
        assert (outcome.status, inside.exists()) == (2, False)
        assert "own folder" in outcome.err
    cli("study", "backup", study, "-o", tmp_path / "copy")
    (tmp_path / "copy").rename(study / "moved in")
    withdraw_listener(study, code)
    assert b"my secret" not in all_bytes(study)
