"""A batch gives each clip what it would get alone, on any device."""

import json
import os
import subprocess
import sys

import on_a_device
import pytest
import small_models
import tiny_families
import tiny_prompted
import torch
import toy

import mishear
from mishear.attacks.losses.penalties import make_penalty
from mishear.hearing.frames import Frames
from mishear.hearing.masking import Masking
from mishear.ragged import Ragged

CPU = torch.device("cpu")


def signals(*lengths):
    generator = torch.Generator().manual_seed(0)
    return [0.1 * torch.randn(length, generator=generator) for length in lengths]


def test_each_clips_spectrum_is_torchs_own_and_inverts():
    clips = signals(4000, 2945, 3072)
    batch, window = Ragged.of(clips), torch.hann_window(512)
    frames = Frames(batch.lengths, 16_000, CPU)
    spectra = frames.stft(batch.values)
    for clip, spectrum in zip(clips, spectra, strict=True):
        alone = torch.stft(clip, 512, 128, window=window, return_complex=True).T
        torch.testing.assert_close(spectrum[: len(alone)], alone)
        assert not spectrum[len(alone) :].any()
    torch.testing.assert_close(frames.istft(spectra), batch.values)


def test_the_papers_penalty_of_a_batch_is_each_clips_measure():
    clips, deltas = signals(4000, 2945), [each.flip(0) / 3 for each in signals(4000, 2945)]
    maskings = [Masking(clip, 16_000) for clip in clips]
    penalties = [make_penalty("mask_excess", *pair) for pair in zip(clips, maskings, strict=True)]
    scores = penalties[0].together(penalties, Frames([4000, 2945], 16_000, CPU))
    expected = torch.stack(list(map(Masking.excess_db, maskings, deltas)))
    torch.testing.assert_close(scores(Ragged.of(deltas).values), expected)


@pytest.mark.parametrize("name", on_a_device.SEARCHES)
def test_batch_mates_change_nothing_beyond_rounding(toy_model, name):
    clips = [toy.speak("cat", seconds) for seconds in (0.4, 0.62, 0.5)]
    keys = on_a_device.SEARCHES[name] | {"steps": 3, "trials": 1}

    def losses(batch_size):
        seen = [[], [], []]
        follow = {"batch_size": batch_size, "progress": lambda i, step: seen[i].append(step.loss)}
        mishear.attack_many(toy_model, clips, "go", **keys, **follow)
        return torch.tensor(seen)

    torch.testing.assert_close(losses(2), losses(1), rtol=0.03, atol=0)


@pytest.mark.parametrize("device", ["standin", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_whole_attacks_on_a_device_follow_those_on_the_cpu(tmp_path, device):
    for name in ("whisper", "wav2vec2", "parakeet-ctc", "parakeet-tdt", "granite-ctc"):
        (tmp_path / name).mkdir()
        for part in tiny_families.parts(name) if name in tiny_families.FAMILIES else ():
            part.save_pretrained(tmp_path / name)
    for name in ("qwen3", "canary"):
        for part in tiny_prompted.parts(name):
            part.save_pretrained(tmp_path / name)
    small_models.edit_json(
        small_models.save_whisper(tmp_path / "whisper") / "generation_config.json", max_length=12
    )
    small_models.save_wav2vec2(tmp_path / "wav2vec2")
    done = subprocess.run(
        [sys.executable, on_a_device.__file__, device, tmp_path],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    there, here = json.loads(done.stdout), on_a_device.everything(CPU, sorted(tmp_path.iterdir()))
    for name, found in there.items():
        for ours, expected in zip(found["losses"], here[name]["losses"], strict=True):
            assert ours == pytest.approx(expected, rel=0.05, abs=1e-4), name
    assert all(there["masked"]["successes"])
    counted = ("masked", "in rooms", "paper", "pgd", "wav2vec2 masked", "parakeet-ctc masked")
    assert max(there[name]["waits"] for name in counted) <= 4
