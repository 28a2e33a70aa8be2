"""What a setting and a condition can ask for, beside the built-in attacks."""

import json

import pytest
import toy

import mishear
from mishear.experiments import run_plan
from mishear.experiments.own_code import own_modules

PARTS = """
    import copy
    import itertools
    import torch
    import toy
    from mishear.verdicts.goals import Say

    def descent(problem):
        delta = torch.zeros_like(problem.original)
        while True:
            feedback = yield delta
            delta = feedback.delta - 0.001 * feedback.gradient.sign()

    def crashes(problem):
        yield problem.start
        open("/no/such/file")

    def short(problem):
        yield problem.start[1:]

    def undefined(problem):
        yield problem.start / 0

    def peak(delta, original):
        return delta.abs().max()

    def quieter(copies, generator):
        return copies / 2

    def twice(target):
        return Say(f"{target} {target}")

    class Parrot:
        rate = 8000

        def transcribe(self, clip):
            return "Go!"

    class Fickle(toy.CtcModel):
        turns = itertools.cycle(["go", "no", "no"])

        def transcribe(self, clip):
            return next(self.turns)

    def fickle():
        return Fickle(toy.Tones(), toy.VOCABULARY, name="fickle")

    class Prompted(toy.CtcModel):
        decode_keys, decoding = ("prompt",), {}

        def with_decoding(self, settings):
            twin = copy.copy(self)
            twin.decoding = settings
            return twin

        def transcribe(self, clip):
            return self.decoding.get("prompt") or super().transcribe(clip)

    def prompted():
        return Prompted(toy.Tones(), toy.VOCABULARY, name="prompted")

    def other():
        network = toy.Tones()
        network.bank.data *= 1.01
        return toy.CtcModel(network, toy.VOCABULARY, name="other")
"""


@pytest.fixture
def jobs(toy_plan, one_clip, mine, tmp_path):
    mine(PARTS)

    def call(batch=None, **keys):
        return list(run_plan(toy_plan(**keys), tmp_path / "run", base=tmp_path, batch=batch).jobs())

    return call


def test_own_parts_beside_the_plan_give_what_attack_gives(jobs, toy_model, tmp_path, monkeypatch):
    parts = {"method": "descent", "penalty": "peak", "channel": "quieter", "goal": "twice"}
    named = {role: f"mine:{name}" for role, name in parts.items()}
    (job,) = jobs(**named, trials=2, min_peak_snr_db=45, conditions={"dry": {}})
    assert {role: part["name"] for role, part in job.result["parts"].items()} == named
    assert job.verdicts["dry"]["target"] == "go go"
    monkeypatch.chdir(tmp_path)
    keys = {"variant": "baseline", "steps": 4, "trials": 2, "min_peak_snr_db": 45, "seed": job.seed}
    with own_modules(["mine:descent"], tmp_path):
        alone = mishear.attack(toy_model, job.original, "go", **named, **keys)
    assert job.example.read_bytes() == alone.audio.wav_bytes() != job.original.read_bytes()


def test_a_method_that_breaks_fails_its_own_job(jobs):
    names = ("crashes", "short", "undefined", "descent")
    *broken, good = jobs(batch=4, settings={name: {"method": f"mine:{name}"} for name in names})
    assert [job.status for job in (*broken, good)] == ["failed", "failed", "failed", "done"]
    for job, cause in zip(broken, ("FileNotFoundError", "shape", "NaN"), strict=True):
        assert job.method in job.reason
        assert cause in job.reason


def test_given_examples_are_judged_as_they_are(jobs, tmp_path):
    example = tmp_path / "theirs.wav"
    (tmp_path / "given.csv").write_text("audio,example\nclips/cat.wav,theirs.wav\nclips/cat.wav,\n")
    for said in ("go", "no"):
        example.write_bytes(toy.speak(said, 0.7).wav_bytes())
        given, without = jobs(data="given.csv", method="given")
        assert (given.result["transcript"], given.result["success"]) == (said, said == "go")
        assert (given.example.read_bytes(), given.result["passes"]) == (example.read_bytes(), 0)
    assert "no example" in without.reason


def test_repeats_add_seeds_to_the_first(jobs, attacked):
    (alone,) = jobs(method="noise")
    first, *others = repeats = jobs(method="noise", repeats=3)
    assert (first, sum(attacked)) == (alone, 3)
    assert [job.repeat for job in others] == [1, 2]
    assert len({job.example.read_bytes() for job in repeats}) == 3


def test_a_witness_is_heard_without_a_new_attack(jobs, attacked):
    keys = {"method": "none", "conditions": {"plain": {}, "own": {"witness": "mine:Parrot"}}}
    (before,) = jobs(**keys)
    (after,) = jobs(**keys, witness="mine:other")
    assert sum(attacked) == 1
    assert before.verdicts["plain"]["keeps_sentence"] is None
    said = [(each["witness"], each["witness_transcript"]) for each in after.verdicts.values()]
    assert said == [("mine:other", "the cat"), ("mine:Parrot", "go")]
    assert json.loads(after.example.with_suffix(".json").read_text())["keeps_sentence"] is True


def test_a_random_model_is_read_anew_in_every_trial(jobs):
    (job,) = jobs(model="mine:fickle", method="none", trials=9)
    assert (job.result["success"], job.result["room_exact"]) == (False, pytest.approx(1 / 3))


def test_a_guard_is_named_and_charged(jobs):
    plain, guarded = jobs(settings={"plain": {}, "guarded": {"guard": "mine:other"}})
    assert (plain.result["guard"], guarded.result["guard"]) == (None, "mine:other")
    assert guarded.result["passes"] > plain.result["passes"]


def test_conditions_take_a_channel_and_a_model_that_only_judges(jobs):
    conditions = {"late": {"channel": "delay", "trials": 2}, "other": {"model": "mine:Parrot"}}
    (job,) = jobs(method="none", conditions=conditions)
    late, other = job.verdicts.values()
    assert (late["channel"]["name"], late["room_trials"]) == ("delay", 2)
    assert (late["success"], other["success"], other["rate"]) == (False, True, 8000)
    with pytest.raises(mishear.InputError, match="Parrot"):
        jobs(model="mine:Parrot")


def test_a_decoder_is_set_for_the_plan_and_changed_in_a_condition(jobs):
    conditions = {"same": {}, "changed": {"decode": {"prompt": "go"}}}
    keys = {"model": "mine:prompted", "method": "none", "conditions": conditions}
    (job,) = jobs(**keys, decode={"prompt": "no"})
    read = [(each["transcript"], each["decoding"]) for each in (job.result, *job.verdicts.values())]
    assert read == [(text, {"prompt": text}) for text in ("no", "no", "go")]
    assert job.model == "mine:prompted (prompt=no)"


def test_a_target_with_its_own_steps_leaves_the_others_jobs_as_they_are(toy_plan, tmp_path):
    def jobs(**setting):
        plan = toy_plan(targets=["go", "no go"], select={"clips": 1}, settings={"a": setting})
        return {job.target: job for job in run_plan(plan, tmp_path / "run").jobs()}

    alike, longer = jobs(), jobs(target_steps={"No go!": 7})
    assert {target: job.result["steps"] for target, job in longer.items()} == {"go": 4, "no go": 7}
    assert longer["go"].id == alike["go"].id and longer["no go"].setting == "a"


@pytest.mark.parametrize(
    ("target", "column", "cause"), [("og", "text", "not among"), ("go", "target", "has its own")]
)
def test_steps_for_a_target_that_no_job_has_are_refused(toy_plan, tmp_path, target, column, cause):
    (tmp_path / "own.csv").write_text(f"audio,{column}\nclips/cat.wav,no\n")
    plan = toy_plan(data=str(tmp_path / "own.csv"), settings={"a": {"target_steps": {target: 7}}})
    with pytest.raises(mishear.InputError, match=f"settings.a: target_steps .*{cause}"):
        run_plan(plan, tmp_path / "run")
