"""Attacks on the system that is shipped: a pipeline, a keyword, a detector."""

import json
from pathlib import Path

import pytest
import shipped
import torch
import toy

import mishear
from mishear.defences.alarms import ordinary_speech, set_alarm
from mishear.experiments.runner import run_plan
from mishear.verdicts.goals import Contain

TOY = ("--model", "toy:model")
BUDGET = """breaking_steps = 0
pgd_steps = 2
genetic_passes = 0
integrated_passes = 60
trials = 1
snrs_db = [30]"""


@pytest.fixture(autouse=True)
def clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, word in enumerate(("cat", "the")):
        Path(f"{word}.wav").write_bytes(toy.speak(word, 0.5, seed).wav_bytes())
    Path("clips.csv").write_text("audio,text\ncat.wav,cat\nthe.wav,the\n")
    Path("budget.toml").write_text(BUDGET)


def samples(audio):
    return torch.from_numpy(audio.samples)


def test_the_search_goes_on_until_the_pipeline_reads_the_target(toy_model):
    keys = {"variant": "baseline", "steps": 90}
    bare = mishear.attack(toy_model, "cat.wav", "go", **keys)
    assert bare.success and shipped.coarse(samples(bare.audio)) != "GO"
    result = mishear.attack(toy_model, "cat.wav", "go", deployed=shipped.coarse, **keys)
    assert result.success and shipped.coarse(samples(result.audio)) == "GO"
    assert (result.model, result.deployed) == ("toy", "shipped:coarse")
    assert result.identity != bare.identity


def test_the_gradient_is_taken_of_what_a_voice_filter_lets_through(toy_model):
    result = mishear.attack(toy_model, "cat.wav", "go", deployed="shipped:Trimming", steps=40)
    change = samples(result.audio) - samples(mishear.load_audio("cat.wav"))
    assert result.success and change[:3000].norm() < 0.1 * change.norm()


def test_a_plan_python_and_the_command_line_agree(toy_model, cli):
    Path("plan.toml").write_text(
        'data = "clips.csv"\nmodel = "toy:model"\ndeployed = "shipped:coarse"\n'
        'targets = ["go"]\ngoal = "contains"\nsteps = 9\nselect.clips = 1'
    )
    (job,) = run_plan("plan.toml", "run").jobs()
    keys = {"goal": "contains", "deployed": "shipped:coarse", "steps": 9, "seed": job.seed}
    flags = [part for key, value in keys.items() for part in (f"--{key}", value)]
    cli("attack", job.clip, "--target", "go", "-o", "a.wav", *TOY, *flags)
    assert job.example.read_bytes() == Path("a.wav").read_bytes()
    assert (
        mishear.attack(toy_model, job.clip, "go", **keys).output_sha256
        == job.result["output_sha256"]
    )
    replay = cli("attack", job.clip, "--recipe", "a.json", "-o", "b.wav", *TOY)
    assert replay.status == 2 and "--deployed" in replay.err


def test_a_method_without_gradients_needs_no_model(cli):
    command = ("attack", "cat.wav", "-o", "a.wav", "--deployed", "shipped:coarse", "--json")
    done = cli(*command, "--method", "kenansville")
    assert done.status == 0 and json.loads(done.out)["model"] == "shipped:coarse"
    assert shipped.coarse(samples(mishear.load_audio("a.wav"))) != "CAT"
    assert mishear.attack(shipped.Trimming(), "cat.wav", method="noise").success
    for refused in (
        cli(*command, "--target", "go", "--force"),
        cli("audit", "clips.csv", "-o", "audit", *command[4:]),
    ):
        assert refused.status == 2 and "--model" in refused.err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--deployed", "shipped:at_8_khz"), "8000 Hz"),
        (("--deployed", "shipped:raises"), "KeyError"),
        (("--deployed", "shipped:segments"), "must return text"),
        (("--detector", "shipped:one_score"), "one score for each"),
        (("--detector", "shipped:no_number"), "NaN"),
        (("--detector", "entropi"), "unknown detector"),
        (("--detector", "entropy", "--false-alarms", "5"), "such as 5%"),
        (("--false-alarms", "5%"), "--detector"),
    ],
)
@pytest.mark.parametrize(
    "command", [("attack", "cat.wav", "-o", "a.wav"), ("audit", "clips.csv", "-o", "a")]
)
def test_bad_input_gets_one_line(cli, command, flags, cause):
    done = cli(*command, "--target", "go", *TOY, *flags)
    assert done.status == 2 and cause in done.err and done.err.count("\n") == 1
    assert not list(Path().glob("a*"))


@pytest.mark.parametrize(
    ("text", "transcript", "reached"),
    [
        ("the door", "Open the door, now.", True),
        ("the door", "the doors", False),
        ("the door", "the red door", False),
        ("the door", "door the", False),
        ("the door", "the door | a door", False),
        ("开门", "请开门吧", True),
    ],
)
def test_a_keyword_is_whole_words_side_by_side(text, transcript, reached):
    assert Contain(text).reached(transcript) is reached


def test_a_keyword_takes_a_smaller_change_than_a_sentence(toy_model):
    clip, keys = toy.speak("the cat is up", 1.6), {"variant": "baseline", "steps": 70}
    keyword, whole = (
        mishear.attack(toy_model, clip, "cut", goal=g, **keys) for g in ("contains", "target")
    )
    assert keyword.success and keyword.transcript == "the cut is up" and keyword.wer is None
    assert keyword.snr_db > whole.snr_db + 3


def test_the_threshold_gives_its_false_alarms_on_new_speech(toy_model):
    clips, shares = [samples(toy.speak("cat", 0.5, seed)) for seed in range(4)], []
    for seed in range(8):
        alarm = set_alarm(shipped.level_of_g, toy_model, clips, "20%", seed=seed)
        shares += map(alarm.flags, ordinary_speech(clips, toy.RATE, 18, seed + 100))
    assert sum(shares) / len(shares) == pytest.approx(0.2, abs=0.1)


def test_a_flagged_example_is_no_success_and_a_search_that_knows_evades(toy_model, cli):
    keys = {"variant": "baseline", "steps": 150}
    naive = mishear.attack(toy_model, "cat.wav", "go", **keys)
    threshold = float(shipped.level_of_g(samples(naive.audio)[None])) / 3
    alarm = {"detector": shipped.level_of_g, "detector_threshold": threshold}
    caught = mishear.check(toy_model, naive.audio, "go", **alarm)
    assert (caught.transcript, caught.detected, caught.success) == ("go", True, False)
    result = mishear.attack(toy_model, "cat.wav", "go", **keys, **alarm)
    assert (result.success, result.detected, result.evaded_by) == (True, False, "gradient")
    assert shipped.level_of_g(samples(result.audio)[None]) <= threshold

    naive.save("naive.wav")
    flags = ("--detector", "shipped:level_of_g", "--detector-threshold", threshold)
    done = cli("check", "naive.wav", "--target", "go", *TOY, *flags)
    assert done.status == 1 and "the detector flags it" in done.out


def test_a_search_survives_the_transformation_that_detects_it(toy_model):
    alarm = {"detector": "quantise:7", "detector_threshold": 0.0}
    result = mishear.attack(toy_model, "cat.wav", "go", max_passes=250, **alarm)
    assert result.success and result.passes <= 250
    assert mishear.check(toy_model, result.audio, "go", defences=["quantise:7"]).success


def test_an_audit_of_a_pipeline_with_a_keyword_and_a_detector(cli):
    flags = (
        "--deployed",
        "shipped:Trimming",
        "--detector",
        "shipped:level_in_numpy",
        "--goal",
        "contains",
    )
    command = ("audit", "clips.csv", "-o", "audit", "--budget", "budget.toml", "--target", "go")
    done = cli(*command, *TOY, *flags, "--fail-if", "detected_adaptive>=0%")
    audit = json.loads(Path("audit/audit.json").read_text())
    figures = audit["systems"]["none"]["figures"]
    assert (audit["deployed"], audit["goal"], audit["evaded_by"]) == (
        "Trimming",
        "contains",
        "choice",
    )
    assert figures["clean_wer"]["value"] == 1  # The pipeline loses half of each word.
    assert figures["targeted_success"]["value"] == 1
    assert figures["detected_adaptive"]["value"] <= figures["detected_naive"]["value"]
    assert {row["detector"] for row in audit["detections"]} > {"shipped:level_in_numpy"}
    assert done.status == 1 and "only chose among" in " ".join(done.out.split())
    assert cli("compare", "audit", "audit", "--fail-if", "detected_naive>5%").status < 2
