import subprocess
import sys

import pytest

from mishear import InputError
from mishear.storage.files import file_sha256, locked, sole_writer, write_atomically


def test_a_file_is_written_from_pieces_and_hashed(tmp_path):
    write_atomically(tmp_path / "abc", iter([b"a", b"bc"]))
    assert file_sha256(tmp_path / "abc").startswith("ba7816bf8f01cfea")  # FIPS 180-2's example.


def test_a_lock_refuses_at_once_and_is_free_afterwards(tmp_path):
    with locked(tmp_path / "a", "first"), pytest.raises(InputError, match="second"):  # noqa: SIM117
        with locked(tmp_path / "a", "second"):
            pass
    with locked(tmp_path / "a", "third"):
        pass


def test_one_output_has_one_writer_and_no_lock_is_left(tmp_path):
    with sole_writer(tmp_path / "a.wav"), sole_writer(tmp_path / "b.wav"):
        for _ in range(2):
            with pytest.raises(InputError, match="another"), sole_writer(tmp_path / "a.WAV"):
                pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flag", ["--rooms", "--devices"])
@pytest.mark.parametrize("source", ["rooms/room.wav", "rooms", "rooms.csv"])
def test_every_input_is_refused_as_an_output(cli, toy_clip, tmp_path, monkeypatch, flag, source):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rooms").mkdir()
    for name in ("clip.wav", "rooms/room.wav"):
        (tmp_path / name).write_bytes(toy_clip.wav_bytes())
    (tmp_path / "rooms.csv").write_text("audio\nrooms/room.wav\n")
    given = ("--rooms", "simulated", flag, source)
    ended = cli("simulate", "clip.wav", *given, "-o", "rooms/room.wav", "--force")
    assert ended.status == 2 and "is an input" in ended.err
    assert (tmp_path / "rooms/room.wav").read_bytes() == toy_clip.wav_bytes()


def test_the_package_and_its_commands_import_without_torch():
    code = "import sys, mishear.cli; print('check' in dir(mishear), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True False\n"
