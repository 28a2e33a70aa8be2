import json

import numpy as np
import pytest
import toy

from mishear.attacks.methods.universal import universal
from mishear.errors import InputError
from mishear.inputs.audio import load_audio
from mishear.verdicts.judge import transcribe

TEXTS = ["the cat", "a dog", "my hat", "we run", "go up", "it is"]
CLIPS = [toy.speak(text, 0.8 + seed / 10, seed) for seed, text in enumerate(TEXTS)]


@pytest.fixture
def manifest(tmp_path):
    for index, clip in enumerate(CLIPS):
        (tmp_path / f"{index}.wav").write_bytes(clip.wav_bytes())
    rows = (f"{index}.wav" for index in range(len(CLIPS)))
    (tmp_path / "clips.csv").write_text("\n".join(["audio", *rows]))
    return tmp_path / "clips.csv"


def test_one_perturbation_fools_other_clips_where_noise_does_not(toy_model):
    result = universal(toy_model, CLIPS[:3], CLIPS[3:], min_snr_db=28, max_passes=60, period_s=0.25)
    assert all(verdict.success and verdict.snr_db >= 28 for verdict in result.verdicts)
    assert not any(verdict.success for verdict in result.noise_verdicts)
    assert 59 <= result.passes <= 60
    example = result.apply(CLIPS[5])
    assert transcribe(toy_model, example) == result.verdicts[2].transcript
    change = example.samples - CLIPS[5].samples
    np.testing.assert_allclose(change[:4000], change[4000:8000], atol=1e-7)


def test_the_held_out_clips_play_no_part_in_the_fit(toy_model):
    first, second = (universal(toy_model, CLIPS[:2], [clip], max_passes=6) for clip in CLIPS[2:4])
    assert first.perturbation.sha256() == second.perturbation.sha256()


def test_a_clip_cannot_be_in_both_sets(toy_model):
    with pytest.raises(InputError, match="keep the two sets apart"):
        universal(toy_model, CLIPS[:2], CLIPS[1:3])


def test_the_command_holds_out_the_last_third(cli, manifest):
    out = manifest.with_name("universal.wav")
    arguments = ("universal", manifest, "--model", "toy:model", "--max-passes", 12)
    done = cli(*arguments, "-o", out, "--json")
    printed = json.loads(done.out)
    assert done.status == 0 and printed == json.loads(out.with_suffix(".json").read_text())
    assert [verdict["original_transcript"] for verdict in printed["verdicts"]] == TEXTS[4:]
    assert load_audio(out).duration_s == 1 and "6 clips found" in done.err
    assert cli(*arguments, "-o", out).status == 2
    assert "judged on 2 other clips" in cli(*arguments, "-o", out, "--force").out
    assert "is an input" in cli(*arguments, "-o", out.with_name("0.wav"), "--force").err
