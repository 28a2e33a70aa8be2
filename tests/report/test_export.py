import csv
import json
import shutil
from pathlib import Path

import pytest
import toy
from pyarrow import csv as arrow
from scripted_run import write_run

from mishear.experiments import Plan, read_run, run_plan
from mishear.inputs.datasets import read_clips
from mishear.storage.files import file_sha256

RELEASED = Path(__file__).parents[1] / "released"


def rows_of(folder):
    return [
        row | {"path": path.parent / row["file_name"]}
        for path in folder.glob("*/metadata.csv")
        for row in csv.DictReader(path.read_text("utf-8").splitlines())
    ]


def listing(tmp_path, speakers):
    rows = "".join(f"clip{number}.wav,{name}\n" for number, name in enumerate(speakers))
    (tmp_path / "clips.csv").write_text(f"audio,speaker\n{rows}")
    return tmp_path / "clips.csv"


def test_only_successes_are_exported_with_their_originals(cli, tmp_path):
    scripts = {
        "clip0.wav": {"success": False},
        "clip1.wav": {"keeps_sentence": False},
        "clip2.wav": {"unchanged": True},
        "clip3.wav": {"status": "failed"},
    }
    run = write_run(
        tmp_path / "run", clips=6, variants=["robust"], script=lambda e, _: scripts.get(e.clip, {})
    )
    *_, damaged, whole = read_run(run).jobs()
    damaged.example.write_bytes(b"")
    printed = json.loads(cli("export", run, "-o", tmp_path / "set", "--json").out)
    reasons = ("not reached", "lost their sentence", "unchanged", "failed", "damaged")
    assert printed["left_out"] == dict.fromkeys(reasons, 1)
    held = {row["label"]: row["path"].read_bytes() for row in rows_of(tmp_path / "set")}
    assert held == {"clean": whole.original.read_bytes(), "adversarial": whole.example.read_bytes()}
    assert len(read_clips(tmp_path / "set")) == 2


@pytest.mark.parametrize(
    ("speakers", "tested"), [("aabbccddeeffgghhiijj", 2), ("ab", 1), ("aa", 0), (["a", "b", ""], 0)]
)
def test_splits_share_no_speaker(cli, tmp_path, speakers, tested):
    run = write_run(tmp_path / "run", clips=len(speakers), variants=["baseline", "robust"])
    cli("export", run, "-o", tmp_path / "set", "--data", listing(tmp_path, speakers))
    rows = rows_of(tmp_path / "set")
    train, test = (
        {row["speaker"] for row in rows if row["path"].parent.name == split}
        for split in ("train", "test")
    )
    assert (len(rows), len(test), train & test) == (3 * len(speakers), tested, set())
    assert all(row["path"].with_name(row["original"]).exists() for row in rows)


def test_a_column_is_text_in_both_splits_or_in_neither(cli, tmp_path):
    run = write_run(
        tmp_path / "run", clips=2, script=lambda e, _: {"defences": ["mp3"] * ("0" in e.clip)}
    )
    cli("export", run, "-o", tmp_path / "set", "--data", listing(tmp_path, "ab"))
    train, test = (arrow.read_csv(path).schema for path in tmp_path.glob("set/*/metadata.csv"))
    assert train == test and train.field("defences").type == "string"


def test_a_run_knows_its_speakers_and_gives_away_no_path_or_formula(cli, tmp_path):
    rows = ["audio,text,speaker"]
    for name, text in (("ann", "the cat"), ("@bob", "a dog")):
        (tmp_path / f"{text}.wav").write_bytes(toy.speak(text, 0.7).wav_bytes())
        rows.append(f"{tmp_path / text}.wav,={text},{name}")
    (tmp_path / "clips.csv").write_text("\n".join(rows))
    keys = {"model": "toy:model", "targets": ["go"], "variants": ["baseline"], "steps": 20}
    run_plan(Plan(data=str(tmp_path / "clips.csv"), **keys), tmp_path / "run")
    (tmp_path / "clips.csv").unlink()
    assert cli("export", tmp_path / "run", "-o", tmp_path / "set").status == 0
    found = {(row["speaker"], row["text"], row["split"]) for row in rows_of(tmp_path / "set")}
    assert {each[:2] for each in found} == {("ann", "'=the cat"), ("'@bob", "'=a dog")}
    assert {each[2] for each in found} == {"train", "test"}
    files = [path for path in (tmp_path / "set").rglob("*") if path.is_file()]
    assert not any(tmp_path.name.encode() in path.read_bytes() for path in files)


def test_a_models_folder_is_named_without_its_path(cli, tmp_path):
    keys = {"model": r"C:\Users\Ann Lee\net + /home/ann lee/my net + org/hub"}
    run = write_run(tmp_path / "run", clips=1, script=lambda *_: keys)
    cli("export", run, "-o", tmp_path / "set")
    assert {row["model"] for row in rows_of(tmp_path / "set")} == {"net + my net + org/hub"}


@pytest.mark.parametrize("name", ["1/run", "1/audit", "2/run", "2/audit"])
def test_what_a_release_stored_is_exported(cli, tmp_path, name):
    run = shutil.copytree(RELEASED / f"version_{name}", tmp_path / "run")
    assert cli("export", run, "-o", tmp_path / "set").status == 0
    results = [json.loads(path.read_text()) for path in run.glob("examples/*.json")]
    reached = {each["output_sha256"] for each in results if each["success"]}
    examples = [row for row in rows_of(tmp_path / "set") if row["label"] == "adversarial"]
    assert examples and {file_sha256(row["path"]) for row in examples} <= reached
    assert not any("noise" in row["attack"] or "unbounded" in row["setting"] for row in examples)


def test_nothing_is_replaced_and_an_empty_set_is_not_written(cli, tmp_path):
    run = write_run(tmp_path / "run", clips=1)
    assert "not an empty folder" in cli("export", run, "-o", run).err
    failed = write_run(tmp_path / "failed", clips=1, script=lambda *_: {"success": False})
    done = cli("export", failed, "-o", tmp_path / "set")
    assert (done.status, (tmp_path / "set").exists()) == (2, False) and "4 not reached" in done.err
