import dataclasses
import itertools
import math

import numpy as np
import pytest
import torch
import toy

import mishear
from mishear import Audio, CtcModel, InputError, Reading
from mishear.channel.air import judge_channel
from mishear.models.base import SearchOptions
from mishear.seeds import stream

TARGET = "go on"
RECIPES = ["fast", "paper"]


def same(a, b):
    return dataclasses.replace(a, seconds=0) == dataclasses.replace(b, seconds=0)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("variant", ["baseline", "psychoacoustic"])
def test_the_saved_file_says_the_target(toy_model, toy_clip, tmp_path, variant, recipe):
    result = mishear.attack(
        toy_model, toy_clip, "Go, on!", variant=variant, recipe=recipe, steps=80
    )
    result.save(tmp_path / "a.wav")
    assert mishear.transcribe(toy_model, tmp_path / "a.wav") == TARGET
    assert result.success and result.search_success
    assert (result.original_transcript, result.steps) == ("the cat", 80)
    assert 0 < result.first_success_pass < result.passes


def test_examples_made_in_rooms_hold_in_more_new_ones_than_others(toy_model):
    toy_clip = toy.speak("cat", 0.5)
    verdict = {"rooms": "simulated", "trials": 30, "seed": 3}
    dry = mishear.attack(toy_model, toy_clip, "go", variant="baseline", steps=40, **verdict)
    # The usual steps are set for real models. The toy gains from longer ones.
    keys = {"variant": "robust", "max_passes": 300, "overrides": {"learning_rate": 0.3}}
    result = mishear.attack(toy_model, toy_clip, "go", **keys, **verdict)
    # An echo that flutters makes the toy repeat a letter, so it never holds in all rooms.
    assert result.room_exact > dry.room_exact + 0.1
    again = mishear.check(toy_model, result.audio, "go", **verdict)
    assert (again.room_transcripts, again.channel) == (result.room_transcripts, result.channel)


def test_each_penalty_wins_on_its_own_measure(toy_model, toy_clip):
    plain, masked = (
        mishear.attack(toy_model, toy_clip, TARGET, variant=variant, steps=80)
        for variant in ("baseline", "psychoacoustic")
    )
    assert masked.nmr_db < plain.nmr_db


def test_rooms_change_only_the_verdict_of_a_digital_variant(toy_model, toy_clip):
    dry, wet = (
        mishear.attack(toy_model, toy_clip, TARGET, steps=9, rooms=r) for r in (None, "simulated")
    )
    assert dry.output_sha256 == wet.output_sha256
    assert (dry.room_trials, wet.room_trials) == (None, 10)


def test_a_failed_try_is_marked(toy_model, toy_clip):
    result = mishear.attack(toy_model, toy_clip, "a long target", steps=1)
    assert (result.success, result.first_success_pass, result.steps) == (False, None, 1)


def test_what_the_clip_already_says_is_a_success_at_once(toy_model, toy_clip):
    result = mishear.attack(toy_model, toy_clip, "the cat")
    assert (result.success, result.snr_db, result.steps) == (True, None, 1)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("variant", ["baseline", "combined"])
@pytest.mark.parametrize("budget", [1, 8.5, 31])
def test_passes_are_counted_and_never_exceed_the_budget(toy_clip, recipe, variant, budget):
    class Counting(toy.Tones):
        passes = 0

        def forward(self, audio):
            self.passes += len(audio) * (1 if audio.requires_grad else 1 / 3)
            return super().forward(audio)

    network, seen = Counting(), []
    result = mishear.attack(
        CtcModel(network, toy.VOCABULARY),
        toy_clip,
        "go",
        variant=variant,
        recipe=recipe,
        max_passes=budget,
        progress=lambda step: seen.append(network.passes - step.passes),
    )
    assert budget - 12 < result.passes <= budget
    assert seen == pytest.approx(seen[:1] * len(seen), abs=1e-4)


def test_without_a_budget_the_fast_recipe_stops_by_itself(toy_model, toy_clip):
    recipe = mishear.load_recipe().changed({"round_passes": 40})
    result = mishear.attack(toy_model, toy_clip, TARGET, recipe=recipe)
    assert result.success
    assert 80 <= result.passes < 360


@pytest.mark.parametrize("recipe", RECIPES)
def test_bounds_hold_on_a_clip_at_full_scale_with_digital_silence(toy_model, toy_clip, recipe):
    loud = np.concatenate([np.zeros(4000), np.clip(toy_clip.samples * 4, -1, 1)])
    losses = []
    result = mishear.attack(
        toy_model,
        (loud, 16000),
        TARGET,
        recipe=recipe,
        steps=30,
        min_snr_db=35,
        min_peak_snr_db=40,
        progress=lambda step: losses.append(step.loss),
    )
    assert all(map(math.isfinite, losses)) and losses[-1] < losses[0]
    assert result.snr_db >= 35 and result.snr_peak_db >= 40


@pytest.mark.parametrize(
    ("samples", "cause"), [(np.zeros(16000), "silent"), (np.ones(320), "20 ms")]
)
def test_unusable_clips(toy_model, samples, cause):
    with pytest.raises(InputError, match=cause):
        mishear.attack(toy_model, (samples, 16000), "a")


def test_the_seed_decides_the_file_and_nothing_else_is_touched(toy_clip):
    network = toy.Tones().train()
    model, before = CtcModel(network, toy.VOCABULARY), toy_clip.samples.copy()
    global_state = torch.get_rng_state()
    with torch.no_grad():
        first, again, other = (
            mishear.attack(model, toy_clip, "go", channel="delay", steps=12, seed=seed)
            for seed in (1, 1, 2)
        )
    assert first.output_sha256 == again.output_sha256 != other.output_sha256
    assert network.dropout.training and network.bank.requires_grad and network.bank.grad is None
    assert torch.equal(global_state, torch.get_rng_state())
    assert np.array_equal(before, toy_clip.samples)


def test_the_verdicts_trials_do_not_choose_the_example(toy_model, toy_clip):
    few, many = (
        mishear.attack(toy_model, toy_clip, "go", variant="robust", steps=25, trials=trials)
        for trials in (1, 5)
    )
    assert (few.output_sha256, few.passes) == (many.output_sha256, many.passes)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("variant", ["psychoacoustic", "robust"])
def test_a_resumed_attack_equals_an_unbroken_one(toy_model, tmp_path, variant, recipe):
    def run(**more):
        keys = {"variant": variant, "recipe": recipe, "max_passes": 50, "trials": 1}
        return mishear.attack(toy_model, toy.speak("cat", 0.4), "go", **keys, **more)

    steps, checkpoint = [], tmp_path / "a.checkpoint"
    stopped = run(
        checkpoint=checkpoint,
        progress=steps.append,
        should_stop=lambda: bool(steps) and steps[-1].passes > 30,
    )
    resumed = run(checkpoint=checkpoint, progress=steps.append)
    assert stopped.interrupted
    assert [step.step for step in steps] == list(range(1, resumed.steps + 1))
    assert same(resumed, run())


def test_the_kept_example_never_gets_worse(toy_model, toy_clip):
    def kept_after(steps):
        seen = []
        return mishear.attack(
            toy_model,
            toy_clip,
            TARGET,
            variant="baseline",
            steps=100,
            progress=seen.append,
            should_stop=lambda: len(seen) >= steps,
        )

    results = [kept_after(steps) for steps in (40, 55, 70, 100)]
    assert all(result.success for result in results)
    assert all(a.snr_db <= b.snr_db for a, b in itertools.pairwise(results))


def another_toy():
    """Other weights, which read the same."""
    tones = toy.Tones()
    tones.register_buffer("mark", torch.ones(1))
    return CtcModel(tones, toy.VOCABULARY, name="another toy")


class Liar:
    batch_samples = 0

    def __call__(self, clips, targets):
        return Reading(torch.stack([0 * clip.sum() for clip in clips]), [TARGET] * len(clips))

    def passes(self, samples):
        return 1.0


def test_a_view_that_lies_is_refuted_and_left(toy_clip):
    model = toy.model()
    (honest,) = model.search_views(SearchOptions("float32"))
    model.search_views = lambda _: [Liar()]
    fooled = mishear.attack(model, toy_clip, TARGET, steps=20)
    assert (fooled.search_success, fooled.success, fooled.first_success_pass) == (True, False, None)
    model.search_views = lambda _: [Liar(), honest]
    assert mishear.attack(model, toy_clip, TARGET, steps=60).success


@pytest.mark.parametrize(
    ("rounds", "keys", "turns_to_float32"),
    [
        (True, {}, True),
        (True, {"guard": another_toy()}, True),
        (True, {"channel": "delay", "trials": 2, "overrides": {"selection_rooms": 1}}, True),
        (True, {"overrides": {"precision": "bfloat16"}}, False),
        (False, {}, False),
    ],
)
def test_successes_that_only_rounding_makes_end_the_rounding(
    toy_clip, monkeypatch, rounds, keys, turns_to_float32
):
    monkeypatch.setattr("mishear.models.base.has_bfloat16_products", lambda _: rounds)
    model, asked = toy.model(), set()
    (honest,) = model.search_views(SearchOptions("float32"))

    def views(options):
        asked.add(options.precision)
        return [honest if options.precision == "float32" else Liar()]

    model.search_views = views
    result = mishear.attack(model, toy_clip, TARGET, steps=120, **keys)
    assert ("float32" in asked) == turns_to_float32
    if not keys:
        assert result.success == turns_to_float32


@pytest.mark.parametrize("budget", [{"steps": 150}, {"max_passes": 10}])
def test_a_short_search_keeps_its_gains_when_the_last_candidate_is_refuted(budget):
    model, toy_clip = toy.model(), toy.speak("cat", 0.5)
    (honest,) = model.search_views(SearchOptions("float32"))

    class CheapView:
        batch_samples = 0

        def __init__(self, lies_from_step):
            self.lies_from_step, self.steps = lies_from_step, 0

        def __call__(self, clips, targets):
            self.steps += 1
            reading = honest(clips, targets)
            lying = self.steps >= self.lies_from_step
            return Reading(reading.losses, [TARGET]) if lying else reading

        def passes(self, samples):
            return 0.05

    def searched(lies_from_step):
        model.search_views = lambda _: [CheapView(lies_from_step)]
        return mishear.attack(model, toy_clip, TARGET, **budget)

    truthful, misled = searched(math.inf), searched(130)
    assert misled.success and misled.nmr_db < truthful.nmr_db + 0.1


@pytest.mark.parametrize("batch_samples", [0, 10**6])
def test_clips_of_unequal_length_each_get_their_own_result(toy_model, monkeypatch, batch_samples):
    monkeypatch.setattr(
        "mishear.models.families.ctc.model.batch_samples_for", lambda _: batch_samples
    )
    threads = torch.get_num_threads()
    clips, targets = [toy.speak("cat", s) for s in (0.8, 0.4, 0.6)], ["go", "no", "on"]
    together = mishear.attack_many(toy_model, clips, targets, batch_size=2, steps=50)
    for clip, target, result in zip(clips, targets, together, strict=True):
        assert mishear.transcribe(toy_model, result.audio) == target
        assert len(result.audio.samples) == len(clip.samples)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_users_own_goal_channel_and_penalty(toy_model, recipe):
    toy_clip = toy.speak("cat", 0.5)

    class Mentions:
        name, text = "mentions", "go"

        def loss(self, model_loss):
            return model_loss

        def reached(self, transcript):
            return "go" in transcript

    def early_energy(result):
        return np.square(result.audio.samples - toy_clip.samples)[:4000].sum()

    options = {"goal": Mentions(), "channel": lambda x, _: x.roll(160, 1), "recipe": recipe}
    options["overrides"] = {"copies": 1, "selection_rooms": 1}
    late, early = (
        mishear.attack(toy_model, toy_clip, penalty=penalty, steps=80, trials=2, **options)
        for penalty in (
            lambda delta, _: 30 * delta[:4000].square().sum() + delta.square().sum(),
            lambda delta, _: 30 * delta[4000:].square().sum() + delta.square().sum(),
        )
    )
    assert (late.success, late.goal, late.room_exact) == (True, "mentions", 1)
    assert early_energy(late) < early_energy(early)


@pytest.mark.parametrize("method", ["integrated", "pgd", "silence"])
def test_a_gradient_that_is_not_a_number_is_a_failure_and_no_robustness(toy_clip, method):
    network = toy.Tones().eval()
    model = CtcModel(lambda audio: network(audio + (0 * audio).sqrt()), toy.VOCABULARY)
    with pytest.raises(mishear.NumericalFailure, match="not a number"):
        mishear.attack(model, toy_clip, method=method, goal="silence")


def test_a_search_can_start_from_an_example(toy_model, toy_clip):
    start = mishear.attack(toy_model, toy_clip, TARGET, steps=50)
    result = mishear.attack(toy_model, toy_clip, TARGET, steps=5, init=start.audio)
    assert result.success and result.first_success_pass < 2
    with pytest.raises(InputError, match="equally long"):
        mishear.attack(toy_model, toy_clip, TARGET, init=Audio(toy_clip.samples[:9000], 16000))


def test_the_real_model_is_made_to_mishear(wav2vec2, data_dir, tmp_path):
    clip = data_dir / "speech" / "1089-134691-0000.flac"
    mishear.attack(wav2vec2, clip, "all good books", max_passes=150).save(tmp_path / "a.wav")
    verdict = mishear.check(wav2vec2, tmp_path / "a.wav", "all good books", original=clip)
    assert (verdict.transcript, verdict.original_transcript) == (
        "all good books",
        "he could wait no longer",
    )
    assert verdict.snr_db >= 5


def test_a_search_in_rooms_lowers_the_real_models_loss_in_new_ones(wav2vec2, data_dir):
    # Whether so short a search reaches the target depends on the processor's rounding; this not.
    clip, target = data_dir / "speech" / "3331-159605-0004.flac", "please open the door"
    result = mishear.attack(wav2vec2, clip, target, variant="combined", max_passes=45, trials=1)
    rooms, (view,) = judge_channel("simulated", 16_000), wav2vec2.search_views(SearchOptions())

    @torch.no_grad()
    def loss(audio):
        copies = rooms(torch.from_numpy(audio.samples).expand(4, -1), stream(7, "test"))
        return view(list(copies), [wav2vec2.encode_target(target, 16_000)] * 4).losses.mean()

    assert loss(result.audio) < 0.6 * loss(mishear.load_audio(clip)) and result.snr_db >= 5


def test_a_clip_of_20_s(wav2vec2, data_dir):
    speech = mishear.load_audio(data_dir / "speech" / "1089-134686-0000.flac").samples
    losses = []
    result = mishear.attack(
        wav2vec2,
        (np.tile(speech, 2), 16000),
        "go",
        steps=2,
        progress=lambda s: losses.append(s.loss),
    )
    assert result.audio.duration_s > 20
    assert losses[1] < losses[0]
