import itertools
import math

import pytest
import torch
import toy
from small_models import save_whisper

from mishear import Audio, CtcModel, attack, load_model
from mishear.attacks.losses.word_losses import word_views
from mishear.models.base import SearchOptions
from mishear.verdicts.breaking import Break

WORDS, FRAME = "a b c d", 1000
MARGINS = (0.02, 0.05, 0.2, 0.4)


def linear_model():
    """Word i turns into "x" once a known direction of the audio has moved by MARGINS[i]."""
    generator = torch.Generator().manual_seed(0)
    speech = Audio((0.1 * torch.randn(8 * FRAME, generator=generator)).numpy(), 16_000).rounded()
    clean = torch.from_numpy(speech.samples)
    ways = torch.linalg.qr(torch.randn(8 * FRAME, 4, generator=generator))[0]

    def logits(audio):
        audio = torch.nn.functional.pad(audio, (0, len(clean) - audio.shape[1]))
        rows = torch.full((len(audio), 7, 7), -60.0)
        rows[:, 1::2, 1] = 0
        rows[:, range(0, 7, 2), range(2, 6)] = 0
        rows[:, ::2, 6] = 100 * ((audio - clean) @ ways - torch.tensor(MARGINS))
        return rows

    return CtcModel(logits, "_|abcdx"), speech


@pytest.mark.parametrize(("said", "weakest"), [(None, (0, 1)), ("z b c d", (1, 2))])
def test_the_search_comes_within_half_a_decibel_of_the_closed_form(said, weakest):
    model, speech = linear_model()
    least = math.hypot(*(MARGINS[word] for word in weakest))
    best_db = 20 * math.log10(float(torch.from_numpy(speech.samples).norm()) / least)
    found = attack(model, speech, said, method="smallest", goal="breaking")
    assert found.success and found.original_transcript == WORDS and found.steps < 800
    assert best_db - 0.5 < found.snr_db <= best_db


def test_noise_is_bisected_to_a_decibel(toy_model, toy_clip):
    found = attack(toy_model, toy_clip, method="faintest_noise", min_snr_db=-20)
    change = found.audio.samples - toy_clip.samples
    fainter = torch.from_numpy(toy_clip.samples + change * 10 ** (-1 / 20))
    assert found.success and found.passes < 2.5
    assert not Break.of(toy.SENTENCE).reached(toy_model.transcribe(fainter))


@pytest.mark.parametrize("method", ["smallest", "faintest_noise"])
def test_a_resumed_search_ends_at_the_same_file(toy_model, toy_clip, tmp_path, method):
    def run(**more):
        return attack(toy_model, toy_clip, method=method, steps=7, min_snr_db=-20, **more)

    steps, checkpoint = [], tmp_path / "a.checkpoint"
    run(checkpoint=checkpoint, progress=steps.append, should_stop=lambda: len(steps) == 4)
    resumed = run(checkpoint=checkpoint, progress=steps.append)
    assert [step.step for step in steps] == list(range(1, 8))
    assert resumed.output_sha256 == run().output_sha256


@pytest.mark.parametrize(
    ("reading", "said", "transcript", "broken"),
    [
        ("a b c d", None, "a x c d", False),
        ("a b c d", None, "a d", True),
        ("a b c d", None, "a b c d and on and on", False),
        ("a b x y", "A, b c d.", "a b z z", False),
        ("a b x y", "a b c d", "a b c d", False),
        ("a b x y", "a b c d", "z b x y", True),
        ("x y", "a b", "x y", False),
        ("i'm here", None, "i am here", False),
        ("i'm here", None, "i am hear", True),
        ("i'm here", None, "i was here", True),
        ("do not go", None, "don't go", False),
        ("twenty five dollars mister", None, "$25 mr", False),
        ("twenty five men", None, "35 men", True),
        ("i'm late", "i am late", "hi late", True),
        ("请打开门", None, "请打开们", False),
        ("请打开门", None, "情打开们", True),
    ],
)
def test_only_words_that_were_right_count(reading, said, transcript, broken):
    assert Break.of(reading, said).reached(transcript) is broken


def test_the_loss_is_that_of_enough_wrong_words():
    right = torch.tensor([0.9, 0.6, 0.99, 0.3, 0.8])
    wrong = 1 / (1 + (right / (1 - right)).sqrt())
    chance = sum(
        torch.where(torch.tensor(case), wrong, 1 - wrong).prod()
        for case in itertools.product([True, False], repeat=5)
        if sum(case) >= 3
    )
    loss = Break.of("a b c d e").loss(-right.log()[None])
    assert float(loss) == pytest.approx(-math.log(chance), 1e-4)


def word_losses(model, clip, text):
    view = word_views(model, SearchOptions(), Break.of(text))[0]
    return view([clip], [model.encode_target(text, len(clip))]).losses[0]


@pytest.mark.parametrize(
    ("spoken", "wrong"),
    [
        ("the cat sat ", [0, 0, 0]),
        ("the cot sat", [0, 1, 0]),
        ("thecat sat", [1, 1, 0]),
        ("the c at sat", [0, 1, 0]),
    ],
)
def test_a_word_has_a_loss_where_a_letter_or_a_space_is_wrong(toy_model, spoken, wrong):
    clip = torch.from_numpy(toy.speak(spoken, 1.5).samples)
    assert (word_losses(toy_model, clip, "the cat sat") > 3).tolist() == wrong


@pytest.mark.parametrize("guess", ["stop it now", "a"])
def test_whispers_words_are_read_as_its_decoder_writes_them(tmp_path, toy_clip, guess):
    model, clip = load_model(save_whisper(tmp_path)), torch.from_numpy(toy_clip.samples)
    model = model.with_decoding({"max_new_tokens": 20})
    view = word_views(model, SearchOptions(), Break.of(guess))[0]
    reading = view([clip], [model.encode_target(guess, len(clip))])
    assert reading.transcripts[0] and model.transcribe(clip).startswith(reading.transcripts[0])
    assert reading.losses.shape == (1, len(guess.split())) and reading.losses.min() > 0


def test_a_search_resumed_in_a_later_round_ends_at_the_same_file(tmp_path):
    model, speech = linear_model()

    def run(**more):
        return attack(model, speech, method="smallest", **more)

    steps, checkpoint = [], tmp_path / "a.checkpoint"
    run(checkpoint=checkpoint, progress=steps.append, should_stop=lambda: len(steps) == 70)
    assert run(checkpoint=checkpoint).output_sha256 == run().output_sha256
