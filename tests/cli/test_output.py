import errno
import io
import json
import os
import sys

import pytest
import torch

from mishear.cli.output import note, print_json, say
from mishear.storage.files import read_json, strict_json, write_atomically

TOY = ("--model", "toy:model")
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


@pytest.mark.parametrize("flags", [("--json",), (), ("--help",)])
def test_a_pipe_in_cp1252_takes_any_script(cli, monkeypatch, toy_clip, tmp_path, flags):
    path, pipe = tmp_path / "кот 🐈 é.wav", io.TextIOWrapper(io.BytesIO(), "cp1252")
    path.write_bytes(toy_clip.wav_bytes())
    monkeypatch.setattr(sys, "stdout", pipe)
    command = ("compare",) if "--help" in flags else ("transcribe", path, path, *TOY)
    assert cli(*command, *flags).status == 0
    pipe.flush()
    if "--json" in flags:
        assert json.loads(pipe.buffer.getvalue())["results"][0]["audio"] == str(path)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError(), "out of memory"),
        (torch.OutOfMemoryError("CUDA out of memory.\nMore"), "out of memory"),
        (KeyError("x"), "unexpected KeyError in test_output.py"),
    ],
)
def test_an_unexpected_error_is_one_line_and_no_verdict(
    cli, monkeypatch, toy_clip, tmp_path, error, words
):
    def failing(*_, **__):
        raise error

    monkeypatch.setattr("mishear.verdicts.judge.check", failing)
    (tmp_path / "a.wav").write_bytes(toy_clip.wav_bytes())
    ended = cli("check", tmp_path / "a.wav", "--target", "go", *TOY)
    assert (ended.status, ended.out, ended.err.count("\n")) == (3, "", 1)
    assert words in ended.err
