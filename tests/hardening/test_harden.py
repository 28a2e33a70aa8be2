import json
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import small_models
import soundfile
import torch
import transformers
from safetensors.torch import load_file, save_file

import mishear
from mishear.auditing.budgets import load_budget
from mishear.hardening import seen
from mishear.hardening.checks import Checker
from mishear.hardening.record import Hardened
from mishear.inputs.clip import Clip
from mishear.inputs.datasets import read_clips
from mishear.models.families.ctc.trained_part import CtcNetwork
from mishear.storage.identity import files_identity

QUICK = {"attack_steps": 1, "max_wer_rise": 1.0, "precision": "float32", "device": "cpu"}


def weights(folder):
    return load_file(folder / "model.safetensors")


def state(folder):
    return load_file(folder / ".training" / "state.safetensors")


def test_whisper_without_transcripts_becomes_an_ordinary_folder(
    cli, gaining, small_whisper, speech, tmp_path
):
    before, output = files_identity(small_whisper), tmp_path / "a model"
    command = ["harden", speech.parent, "--model", small_whisper, "-o", output, "--steps", 8]
    command += ["--max-wer-rise", "100%", "--channel", "telephone", "--attack-steps", 1]
    ended = cli(*command)
    assert ended.status == 0, ended.err
    assert files_identity(small_whisper) == before
    transformers.AutoModelForSpeechSeq2Seq.from_pretrained(output)
    assert isinstance(
        transformers.AutoProcessor.from_pretrained(output), transformers.WhisperProcessor
    )
    old, new = weights(small_whisper), weights(output)
    assert {key.split(".")[1] for key in old if not old[key].equal(new[key])} == {"encoder"}
    assert "| WER, in rooms |" in (output / "README.md").read_text()
    assert (output / "training.png").read_bytes().startswith(b"\x89PNG")
    assert not (output / ".training").exists()
    proof = [shlex.split(line) for line in ended.out.splitlines() if line.startswith("  mishear")]
    assert [words[1] for words in proof] == ["audit", "audit", "compare"]
    assert str(output) in proof[1]

    again = json.loads(cli(*command, "--json").out)
    assert (again["status"], again["steps"], again["without_reference"]) == ("hardened", 8, 2)
    assert again["checks"][0]["clean_wer"] == 0
    assert [shlex.split(line) for line in again["proof"]] == proof
    assert "seed was 0" in cli(*command, "--seed", 1).err


def test_training_lowers_the_loss_of_other_speakers(
    gaining, small_ctc, speech, tmp_path, monkeypatch
):
    # A random network is unsure of its own reading, so learning that moves it from the original.
    monkeypatch.setattr(CtcNetwork, "transcript_weight", 0.0)
    given = mishear.load_model(small_ctc)
    clip = torch.from_numpy(mishear.load_audio(speech.parent / "0.wav").samples)
    before, state = given.log_probs(clip), torch.get_rng_state()
    options = QUICK | {"steps": 20, "snr_db": (20, 20), "learning_rate": 0.01}
    result = mishear.harden(speech, tmp_path, model=given, **options)
    assert torch.get_rng_state().equal(state)
    assert result.kept.drift < result.checks[0].drift
    assert given.log_probs(clip).equal(before)
    assert not mishear.load_model(tmp_path).log_probs(clip).equal(before)
    assert len(result.proof) == 6
    assert not load_budget(shlex.split(result.proof[3])[-1]).steered


def test_whispers_convolutions_learn_ten_times_as_fast(gaining, small_whisper, speech, tmp_path):
    """Adam's first step moves a weight by its rate, of which the warm-up leaves a tenth."""
    mishear.harden(speech, tmp_path, model=small_whisper, steps=1, learning_rate=1e-3, **QUICK)
    old, new = weights(small_whisper), weights(tmp_path)
    for name, step in {"conv1": 1e-3, "conv2": 1e-3, "layers.0.fc1": 1e-4}.items():
        key = f"model.encoder.{name}.weight"
        assert (new[key] - old[key]).abs().max() == pytest.approx(step, rel=0.01)


def test_the_waveforms_convolutions_stay_as_they_are(gaining, small_ctc, speech, tmp_path):
    mishear.harden(speech, tmp_path, model=small_ctc, steps=2, **QUICK)
    old, new = weights(small_ctc), weights(tmp_path)
    kept = {name for name in old if new[name].equal(old[name])}
    assert {name for name in old if ".conv_layers." in name} <= kept
    assert not any(name.endswith("dense.weight") for name in kept)


def test_an_adapter_is_saved_and_holds_what_was_checked(gaining, small_ctc, speech, tmp_path):
    result = mishear.harden(
        speech, tmp_path / "lora", model=small_ctc, steps=3, lora=True, rooms="simulated", **QUICK
    )
    assert "model.safetensors" not in result.files
    clip = torch.from_numpy(mishear.load_audio(speech.parent / "0.wav").samples)
    old, new = (mishear.load_model(each).log_probs(clip) for each in (small_ctc, tmp_path / "lora"))
    assert (old - new).abs().max() > 1e-3
    with pytest.raises(mishear.InputError, match="an adapter itself"):
        mishear.harden(speech, tmp_path / "twice", model=tmp_path / "lora", lora=True)


def test_a_killed_training_resumes_to_the_same_weights(monkeypatch, small_ctc, speech, tmp_path):
    options = {"model": str(small_ctc), "steps": 5, "check_every": 2, **QUICK}
    monkeypatch.setattr(Checker, "search", lambda *_: [50.0])
    script = (
        "import os, torch, mishear, mishear.hardening.checks as checks\n"
        "checks.Checker.search = lambda *_: [50.0]\n"
        f"torch.set_num_threads({torch.get_num_threads()})\n"
        f"mishear.harden({str(speech)!r}, {str(tmp_path / 'killed')!r}, **{options},\n"
        "    progress=lambda now: now.step == 3 and os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert Hardened.read(tmp_path / "killed").steps == 2
    assert (tmp_path / "killed" / "training.png").read_bytes().startswith(b"\x89PNG")
    stopped = mishear.harden(speech, tmp_path / "killed", should_stop=lambda: True, **options)
    assert (stopped.status, stopped.steps) == ("unfinished", 3)
    resumed, whole = (mishear.harden(speech, tmp_path / n, **options) for n in ("killed", "whole"))
    assert (resumed.losses, resumed.checks) == (whole.losses, whole.checks)
    torch.testing.assert_close(
        state(tmp_path / "killed"), state(tmp_path / "whole"), atol=0, rtol=0
    )


def test_two_processes_share_their_gradients(gaining, small_ctc, speech, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port, "--no_python"]
    command = [Path(sys.executable).with_name("mishear"), "harden", speech, "--model", small_ctc]
    command += ["-o", tmp_path / "two", "--steps", 2, "--attack-steps", 1, "--max-wer-rise=-1%"]
    command += ["--precision", "float32", "--device", "cpu", "--json"]
    ended = subprocess.run(
        [sys.executable, *map(str, launch + command)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "No model was saved" in ended.stderr, ended.stderr
    two = json.loads(ended.stdout)
    one = mishear.harden(speech, tmp_path / "one", model=small_ctc, steps=2, **QUICK)
    assert two["processes"] == 2
    assert two["checks"][0]["errors"] == one.checks[0].errors
    # The first process draws what a lone one does, so any difference came from the second.
    head = state(tmp_path / "two")["weight/part.lm_head.weight"]
    assert (head - weights(tmp_path / "one")["lm_head.weight"]).abs().max() > 1e-4


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--max-wer-rise", "3"], "write 3% or 0.03"),
        (["--max-wer-rise", "1"], "1% or 100%"),
        (["--minutes", "0"], "minutes"),
        (["--model", "toy:model"], "cannot be hardened"),
        (["--channel", "delay", "--rooms", "simulated"], "not both"),
        (["-o", "MODEL"], "own folder"),
        (["-o", "SPEECH", "--force"], "empty folder"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(
    cli, small_ctc, speech, tmp_path, flags, cause
):
    flags = [{"MODEL": small_ctc, "SPEECH": speech.parent}.get(flag, flag) for flag in flags]
    ended = cli("harden", speech, "--model", small_ctc, "-o", tmp_path / "new", *flags)
    assert ended.status == 2
    assert cause in ended.err.splitlines()[-1]
    assert not (tmp_path / "new").exists()


def test_a_newer_or_damaged_state_is_refused_until_forced(gaining, small_ctc, speech, tmp_path):
    options = {"model": small_ctc, "steps": 2, **QUICK}
    mishear.harden(speech, tmp_path, should_stop=lambda: True, **options)
    state = tmp_path / ".training" / "state.safetensors"
    save_file({}, state, {"mishear": '{"format": 3}'})
    with pytest.raises(mishear.InputError, match="upgrade mishear"):
        mishear.harden(speech, tmp_path, **options)
    state.write_bytes(b"cut")
    with pytest.raises(mishear.InputError, match="damaged"):
        mishear.harden(speech, tmp_path, **options)
    (tmp_path / "notes.txt").write_text("mine")
    assert mishear.harden(speech, tmp_path, force=True, **options).status == "hardened"
    assert (tmp_path / "notes.txt").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_resumed_training_does_not_keep_the_state_that_it_replaces_mapped(
    gaining, small_ctc, speech, tmp_path
):
    options, mapped = {"model": small_ctc, "steps": 3, "check_every": 1, **QUICK}, []
    mishear.harden(speech, tmp_path, should_stop=lambda: True, **options)

    def look():
        mapped.append(str(tmp_path) in Path("/proc/self/maps").read_text())
        return True

    mishear.harden(speech, tmp_path, should_stop=look, **options)
    assert mapped == [False]


def test_a_model_knows_the_clips_that_it_was_trained_on(
    gaining, small_ctc, speech, tmp_path, monkeypatch
):
    clips, first, second = read_clips(speech), tmp_path / "first", tmp_path / "second"
    result = mishear.harden(speech, first, model=small_ctc, steps=1, **QUICK)
    trained = [clip for clip in clips if clip.name not in result.checked_clips]
    assert len(trained) == 8
    assert seen.trained_on(first, clips) == trained
    assert seen.trained_on(small_ctc, clips) == seen.trained_on("a/hub-name", clips) == []

    copy, namesake = Clip("copy", tmp_path / "copy.flac"), tmp_path / trained[0].name
    soundfile.write(copy.path, trained[0].load().pcm16(), 16_000)
    soundfile.write(namesake, trained[0].load().pcm16()[::-1], 16_000)
    others = [copy, Clip(trained[0].name, namesake), Clip("gone", tmp_path / "gone.wav")]
    assert seen.trained_on(str(first), others) == [copy]

    monkeypatch.setattr(seen, "MOST_DECODED", 0)
    mishear.harden(speech, second, model=first, steps=1, seed=1, check_clips=1, **QUICK)
    assert seen.trained_on(second, [*clips, copy]) == [*clips, copy]

    (first / seen.SEEN).unlink()  # Format 1 has no such file, and names the checked clips.
    small_models.edit_json(first / "harden.json", format=1, checked_clips=result.checked_clips)
    assert seen.trained_on(first, clips) == trained
    assert seen.trained_on(first, read_clips(first / seen.HELD_OUT)) == []
