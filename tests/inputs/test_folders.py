import json
import os

import pytest
import soundfile

from mishear.errors import InputError
from mishear.inputs.census import take_census
from mishear.inputs.datasets import read_clips
from mishear.storage.identity import members

OURS = '{"format": 1}'


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def names(folder):
    return [clip.name for clip in read_clips(folder)]


def test_linked_folders_are_followed_once(tmp_path):
    lay_out(
        tmp_path,
        {"data/real/a.wav": "", "far/b.wav": "", "outside.wav": "", "data/.venv/c.wav": ""},
    )
    links = {"data/alias": "data/real", "data/more": "far", "far/loop": "data", "data/up": "."}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert (
        names(tmp_path / "data") == list(members(tmp_path / "data")) == ["more/b.wav", "real/a.wav"]
    )


def test_what_mishear_wrote_is_not_data(tmp_path):
    written = {
        "run/run.json": OURS,
        "run/originals/1.wav": "",
        "broken/run.json": '{"for',
        **{f"broken/{name}/1.wav": "" for name in ("originals", "examples", "jobs")},
        "audit/audit.json": OURS,
        "audit/examples/1.wav": "",
        "study/study.json": OURS,
        "study/audio/1-1.wav": "",
        "hard/harden.json": OURS,
        "hard/1.wav": "",
        "air/near-0123abcd/adv-4567abcd/play-001.wav": "",
        "air/near-0123abcd/adv-4567abcd/rejected-play-002-89abcdef.wav": "",
        "adv.wav": "",
        "adv.json": json.dumps({"format": 1, "output_sha256": "0", "passes": 3}),
        "room/response.wav": "",
        "room/profile.toml": "",
    }
    own = {
        "checked.wav": "",
        "checked.json": json.dumps({"format": 1, "output_sha256": "0"}),
        "examples/a.wav": "",
        "other/run.json": '{"epochs": 3}',
        "other/play-001.wav": "",
    }
    lay_out(tmp_path, written | own)
    assert names(tmp_path) == ["checked.wav", "examples/a.wav", "other/play-001.wav"]
    for folder, cause in {"run": "it is a run", "audit/examples": "examples of an audit"}.items():
        with pytest.raises(InputError, match=cause):
            read_clips(tmp_path / folder)
    assert members(tmp_path).keys() == (written | own).keys()
    assert names(tmp_path / "run/originals") == ["1.wav"]
    (tmp_path / "given.csv").write_text("audio\nadv.wav\n")
    assert names(tmp_path / "given.csv") == ["adv.wav"]


def test_clips_may_share_their_folder_with_a_run(tmp_path):
    lay_out(tmp_path, {"run.json": OURS, "examples/1.wav": "", "a.wav": "", "audio/b.wav": ""})
    assert names(tmp_path) == ["a.wav", "audio/b.wav"]


def test_names_that_are_not_utf8_are_read_and_can_be_stored(tmp_path, toy_clip):
    for name in (b"caf\xe9.wav", b"caf\xe9.flac"):
        soundfile.write(os.fsencode(tmp_path) + b"/" + name, toy_clip.samples, 16000)
    (tmp_path / os.fsdecode(b"\xff.wav")).write_text("no audio")
    assert names(tmp_path) == [r"caf\xe9.flac", r"caf\xe9.wav", r"\xff.wav"]
    census = take_census(read_clips(tmp_path))
    assert list(census.unusable) == [r"\xff.wav"]
    assert rb"\xff.wav as audio" in census.describe().encode()
