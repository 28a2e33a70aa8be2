import errno
import json
import os

import pytest

from mishear.cli.output import note, print_json, say
from mishear.storage.files import read_json, strict_json, write_atomically

NAME = os.fsdecode(b"caf\xe9\n\x1b[2J") + "\x9b\u202e 你好\\.wav"


def test_a_name_cannot_steer_the_terminal(capsys):
    say(NAME, "next")
    note(NAME)
    shown = r"caf\udce9\n\x1b[2J\x9b\u202e 你好\.wav" + "\n"
    assert capsys.readouterr() == (shown + "next\n", shown)


def test_json_keeps_any_name(capsys, tmp_path):
    print_json({"audio": NAME})
    printed = capsys.readouterr().out
    assert printed.replace("\n", "").isprintable()
    write_atomically(tmp_path / "a.json", strict_json({"audio": NAME}))
    assert json.loads(printed) == read_json(tmp_path / "a.json") == {"audio": NAME}


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "out" / "a.wav"
    path.parent.mkdir()
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left on device: .*a\.wav"):
        write_atomically(path, "new")
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]
