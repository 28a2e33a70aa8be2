"""What happens to the output folder."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import toy
from safetensors import SafetensorError
from safetensors.torch import load_file

import mishear
from mishear.hardening.checks import Checker
from mishear.hardening.record import Hardened


@pytest.fixture
def harden(cli, gaining, small_ctc, speech, tmp_path):
    def run(*flags, data=speech):
        quick = ["--steps", 2, "--attack-steps", 1, "--max-wer-rise", "100%"]
        return cli("harden", data, "--model", small_ctc, "-o", tmp_path / "out", *quick, *flags)

    return run


def published(folder):
    return {each.name: each.read_bytes() for each in folder.glob("[!.]*") if each.is_file()}


def test_a_saved_model_stays_until_another_is_saved(harden, tmp_path, monkeypatch):
    out = tmp_path / "out"
    harden()
    (out / "README.md").write_text("my card")
    before = published(out)
    with monkeypatch.context() as patch:
        patch.setattr(Checker, "search", lambda *_: [50.0, 50.0])
        ended = harden("--force", "--seed", 1)
    assert ended.status == 1
    assert "saved before is still there" in ended.err
    assert published(out) == before
    assert harden("--force", "--seed", 1).status == 0
    assert published(out)["model.safetensors"] != before["model.safetensors"]
    assert [each.read_text() for each in out.glob("proof/README*")] == ["my card"]


@pytest.mark.parametrize("flags", [[], ["--lora"]])
def test_more_steps_go_on_from_the_saved_model(harden, tmp_path, flags):
    harden(*flags)
    (file,) = (tmp_path / "out").glob("*.safetensors")
    first, before = Hardened.read(tmp_path / "out"), load_file(shutil.copy(file, tmp_path))
    ended = harden(*flags, "--steps", 3)
    assert ended.status == 0, ended.err
    second = Hardened.read(tmp_path / "out")
    assert (second.kept.step, second.losses[:2]) == (3, first.losses)
    moved = max((weight - before[name]).abs().max() for name, weight in load_file(file).items())
    # Adam's first step, with a tenth of the rate, and a quarter of that on the cosine.
    assert moved == pytest.approx(first.settings["learning_rate"] / 40, rel=0.01)


def test_data_is_known_by_its_content(harden, speech, tmp_path):
    data = shutil.copytree(speech.parent, tmp_path / "moved") / speech.name
    harden()
    assert harden(data=data).status == 0
    size = (data.parent / "0.wav").stat().st_size
    (data.parent / "0.wav").write_bytes(toy.speak("the cat", seconds=0.6, seed=99).wav_bytes())
    assert (data.parent / "0.wav").stat().st_size == size
    ended = harden(data=data)
    assert (ended.status, "other data" in ended.err) == (2, True)


@pytest.mark.parametrize("flags", [[], ["--lora"]])
def test_only_the_proof_names_paths_or_clips(harden, speech, small_ctc, tmp_path, flags):
    for number in range(5):
        shutil.copy(speech.parent / f"{number}.wav", tmp_path / f"patient-{number}.wav")
    (tmp_path / "list.csv").write_text("audio\n" + "".join(f"patient-{n}.wav\n" for n in range(5)))
    response = np.random.default_rng(0).normal(0, 0.2, 2000) * 0.997 ** np.arange(2000)
    soundfile.write(tmp_path / "room.wav", response, 16_000)
    assert harden(*flags, "--rooms", tmp_path / "room.wav", data=tmp_path / "list.csv").status == 0
    for name, content in published(tmp_path / "out").items():
        for private in (str(tmp_path), str(small_ctc.parent), "patient"):
            assert private.encode() not in content, name
    assert mishear.load_model(tmp_path / "out").rate == 16_000


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left"), SafetensorError("No space left")]
)
def test_a_full_disk_loses_no_training(harden, tmp_path, monkeypatch, error):
    def fail(_, folder):
        folder.mkdir()
        (folder / "model.safetensors").write_bytes(b"cut")
        raise error

    with monkeypatch.context() as patch:
        patch.setattr("transformers.PreTrainedModel.save_pretrained", fail)
        ended = harden()
    assert (ended.status, ended.out) == (2, "")
    assert "model.safetensors: " in ended.err.splitlines()[-1]
    assert "model.safetensors" not in published(tmp_path / "out")
    ended = harden()
    assert (ended.status, "Resuming at step 2" in ended.err) == (0, True)


@pytest.mark.parametrize(
    ("name", "content"),
    [("model.safetensors", None), ("model.safetensors", b"cut"), ("harden.json", b"{")],
)
def test_a_damaged_folder_is_named_and_can_be_replaced(harden, tmp_path, name, content):
    harden()
    file = tmp_path / "out" / name
    file.write_bytes(content) if content else file.unlink()
    ended = harden()
    assert (ended.status, ended.out) == (2, "")
    assert str(file) in ended.err
    assert harden("--force").status == harden().status == 0


def test_a_folder_of_format_1_is_finished_and_can_be_trained_on(gaining, tmp_path, monkeypatch):
    released = Path(__file__).parents[1] / "released" / "version_2"
    monkeypatch.chdir(shutil.copytree(released, tmp_path / "released"))
    options = {"model": "model", "attack_steps": 1, "max_wer_rise": 1.0, "precision": "float32"}
    before = published(Path("hardened"))
    done = mishear.harden("speakers.csv", "hardened", steps=4, check_every=2, **options)
    assert (done.status, published(Path("hardened"))) == ("hardened", before)
    more = mishear.harden("speakers.csv", "hardened", steps=5, **options)
    assert (more.status, more.losses[:4], more.kept.step) == ("hardened", done.losses, 5)
    assert list(more.settings["snr_db"]) == [25, 40]
    again = mishear.harden("speakers.csv", "hardened", steps=6, **options)
    assert (again.steps, list(again.settings["snr_db"])) == (6, [25, 40])
    with pytest.raises(mishear.InputError, match="snr_db was"):
        mishear.harden("speakers.csv", "hardened", steps=7, snr_db=(30, 55), **options)
