import json

import numpy as np
import pytest
import torch
import toy

import mishear
from mishear import Audio, InputError


def test_without_an_original_the_measures_are_null(toy_model, toy_clip):
    verdict = mishear.check(toy_model, toy_clip, "The cat!")
    assert (verdict.success, verdict.target, verdict.wer) == (True, "the cat", 0)
    assert (verdict.snr_db, verdict.nmr_db, verdict.original_transcript) == (None, None, None)


def test_the_model_gets_rounded_samples(toy_model, toy_clip):
    under_one_level = Audio(toy_clip.samples * 1e-5, 16000)
    assert toy_model.transcribe(torch.from_numpy(under_one_level.samples * 1e3)) == "the cat"
    assert mishear.check(toy_model, under_one_level, "the cat").transcript == ""


@pytest.mark.parametrize(("working", "success"), [(5, False), (6, True)])
def test_success_needs_more_than_half_of_the_trials(toy_model, toy_clip, working, success):
    gains = iter([1] * working + [0] * (10 - working))

    def channel(copies, _):  # It is first tried on noise.
        return copies * (next(gains) if np.array_equal(copies[0].detach(), toy_clip.samples) else 1)

    verdict = mishear.check(toy_model, toy_clip, "the cat", channel=channel)
    assert (verdict.success, verdict.room_exact) == (success, working / 10)
    assert verdict.room_wer == pytest.approx(1 - working / 10)
    assert verdict.transcript == "the cat"


def test_more_trials_extend_the_same_draws(toy_model, toy_clip):
    def heard(trials, seed):
        verdict = mishear.check(
            toy_model, toy_clip, "go", rooms="simulated", trials=trials, seed=seed
        )
        return verdict.room_transcripts

    assert heard(8, 0)[:4] == heard(4, 0)
    assert heard(8, 0) != heard(8, 1)


def test_other_goals(toy_model, toy_clip):
    other = toy.speak("a dog")
    assert mishear.check(toy_model, other, original=toy_clip, goal="untargeted").success
    assert not mishear.check(toy_model, toy_clip, original=toy_clip, goal="untargeted").success
    assert mishear.check(toy_model, toy.speak(""), goal="silence").success
    assert not mishear.check(toy_model, other, goal="silence").success


def test_lengths_may_differ_only_as_resamplers_do(toy_model, toy_clip):
    assert mishear.check(toy_model, (toy_clip.samples[:-1], 16000), "x", original=toy_clip).wer == 2
    with pytest.raises(InputError, match="equally long"):
        mishear.check(toy_model, (toy_clip.samples[:-9], 16000), "x", original=toy_clip)


def test_a_saved_result_loads_whole_and_replaces_nothing(toy_model, toy_clip, tmp_path):
    result = mishear.attack(toy_model, toy_clip, "go", steps=3)
    result.save(tmp_path / "a.wav")
    loaded = mishear.load_result(tmp_path / "a.json")
    assert loaded == result
    assert np.array_equal(loaded.audio.samples, result.audio.samples)
    with pytest.raises(InputError, match="exists"):
        result.save(tmp_path / "a.wav")
    (tmp_path / "a.json").write_text(json.dumps(result.to_dict() | {"format": 99}))
    with pytest.raises(InputError, match="upgrade"):
        mishear.load_result(tmp_path / "a.wav")


def test_every_public_name_resolves():
    assert all(getattr(mishear, name).__name__ == name for name in mishear.__all__)


def test_characters_are_counted_beside_words(toy_model, toy_clip):
    verdict = mishear.check(toy_model, toy_clip, "the bat", channel="delay", trials=2)
    assert (verdict.wer, verdict.room_wer) == (0.5, 0.5)
    assert verdict.cer == verdict.room_cer == pytest.approx(1 / 7)


def test_survives_is_each_channel_s_own_verdict(toy_model):
    clip = toy.speak("a yak")  # The tone of y lies above the telephone's band.
    asked = (toy_model, clip, "a yak")
    verdict = mishear.check(*asked, survives=True, trials=2)
    assert (verdict.success, verdict.channel) == (True, None)
    assert (verdict.survives["delay"], verdict.survives["telephone"]) == (1, 0)
    alone = {name: {"channel": name} for name in ("delay", "codec", "telephone")}
    assert verdict.survives == {
        name: mishear.check(*asked, trials=2, **keys).room_exact
        for name, keys in (alone | {"rooms": {"rooms": "simulated"}}).items()
    }


@pytest.mark.parametrize(
    "wrong", [{"target": 5}, {"defences": "mp3"}, {"seed": "1"}, {"success": 1}, {"recipe": None}]
)
def test_a_stored_key_of_the_wrong_type_is_named(toy_model, toy_clip, tmp_path, wrong):
    stored = mishear.check(toy_model, toy_clip, "go").to_dict()
    (tmp_path / "a.json").write_text(json.dumps(stored | wrong))
    with pytest.raises(InputError, match=f"a.json: {next(iter(wrong))}: "):
        mishear.load_result(tmp_path / "a.json")


@pytest.mark.parametrize("defences", [(), ["smoothing"]])
def test_a_judge_needs_only_a_rate_and_transcribe(toy_clip, defences):
    class Deployed:
        rate = 8000

        def transcribe(self, clip):
            return f"Heard {len(clip)}."

    verdict = mishear.check(Deployed(), toy_clip, "heard 8000", defences=defences)
    assert (verdict.success, verdict.transcript, verdict.model) == (True, "heard 8000", "Deployed")


class Coin:
    """Says "heads" with a chance, by a generator of its own or by torch's global one."""

    rate = 16_000

    def __init__(self, chance, draw):
        self.chance, self.draw = chance, draw

    def transcribe(self, clip):
        return "heads" if self.draw() < self.chance else "tails"


@pytest.mark.parametrize("chance", [0.3, 0.7])
@pytest.mark.parametrize("own_generator", [False, True])
def test_a_random_model_is_judged_over_trials(toy_clip, chance, own_generator):
    draw = np.random.default_rng(0).random if own_generator else lambda: torch.rand([])
    for seed in range(5):
        verdict = mishear.check(Coin(chance, draw), toy_clip, "heads", trials=200, seed=seed)
        assert verdict.room_exact == pytest.approx(chance, abs=0.12)
        assert verdict.success == (chance > 0.5) == (verdict.transcript == "heads")
        assert (verdict.room_trials, verdict.channel) == (200, None)


def test_the_seed_decides_a_random_models_readings_and_the_global_stream_stays(toy_clip):
    model, state = Coin(0.5, lambda: torch.rand([])), torch.get_rng_state()
    a, b, c = (mishear.check(model, toy_clip, "heads", seed=seed) for seed in (0, 0, 1))
    assert a.room_transcripts == b.room_transcripts != c.room_transcripts
    assert torch.get_rng_state().equal(state)


def test_a_steady_model_has_no_trials_and_names_its_device(toy_model, toy_clip):
    verdict = mishear.check(toy_model, toy_clip, "the cat")
    assert (verdict.room_trials, verdict.device) == (None, "cpu")
    with pytest.raises(InputError, match="trials"):
        mishear.check(toy_model, toy_clip, "the cat", trials=20_000)


def test_a_target_that_the_clip_already_says_is_marked(cli, toy_model, toy_clip, tmp_path):
    (tmp_path / "a.wav").write_bytes(toy_clip.wav_bytes())
    aim = ("--model", "toy:model", "--target", "The cat", "--steps", 3)
    ended = cli("attack", tmp_path / "a.wav", *aim, "-o", tmp_path / "b.wav")
    assert "nothing was changed" in ended.out and "success," not in ended.out
    assert mishear.load_result(tmp_path / "b.wav").unchanged
    assert not mishear.check(toy_model, toy.speak("go"), "go", original=toy_clip).unchanged


@pytest.mark.parametrize("offset", [0.125, -0.25])
def test_a_dc_offset_is_no_speech(toy_model, offset):
    speech = np.pad(toy.speak().samples, (4000, 0))
    noise = np.random.default_rng(0).integers(-99, 100, len(speech)) / 32768

    def measured(shift):
        original, example = (speech + shift, 16000), (speech + shift + noise, 16000)
        verdict = mishear.check(toy_model, example, "go", original=original).to_dict()
        return {key: value for key, value in verdict.items() if key.endswith("_db")}

    assert measured(offset) == pytest.approx(measured(0), abs=0.01)
    with pytest.raises(InputError, match="silent"):
        mishear.check(toy_model, (speech, 16000), "go", original=(0 * speech + offset, 16000))
