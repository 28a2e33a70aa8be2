import pytest
import toy

import mishear
from mishear import InputError
from mishear.models.ensemble import Ensemble
from mishear.verdicts.witness import call_witness


class Listener:
    """Reads the given sentences in turn, and notes how many samples it was given."""

    name = "other"

    def __init__(self, *readings, rate=16000):
        self.rate, self.readings, self.lengths = rate, list(readings), []

    def transcribe(self, clip):
        self.lengths.append(len(clip))
        return self.readings.pop(0)


@pytest.mark.parametrize(
    ("before", "after", "errors", "kept"),
    [
        ("The cat!", "the cats", 0.5, True),
        ("the cat", "a dog", 1, False),
        ("the cat", "the cat go", 0.5, False),
        ("a dog", "a dog", 0, None),
        ("", "one", None, None),
    ],
)
def test_the_witness_is_held_to_what_the_model_read_too(
    toy_model, toy_clip, before, after, errors, kept
):
    example, witness = toy.speak("go"), Listener(before, after)
    verdict = mishear.check(toy_model, example, "go", original=toy_clip, witness=witness)
    assert (verdict.witness, verdict.witness_transcript) == ("other", after)
    assert (verdict.witness_wer, verdict.keeps_sentence, verdict.success) == (errors, kept, True)


def test_a_witness_reads_a_clip_that_is_too_long_for_it_in_windows(toy_model, toy_clip):
    witness = Listener(*"abcd")
    witness.max_samples = 12000
    assert mishear.check(toy_model, toy_clip, "go", witness=witness).witness_transcript == "a b"


def test_the_witness_gets_the_file_at_its_own_rate_without_the_channel(toy_model, toy_clip):
    witness = Listener("a", rate=8000)
    verdict = mishear.check(toy_model, toy_clip, "go", channel="delay", witness=witness)
    assert witness.lengths == [8000]
    assert (verdict.witness_transcript, verdict.keeps_sentence) == ("a", None)


def test_neither_the_model_nor_the_guard_is_a_witness(toy_model):
    for model in (toy_model, Ensemble([toy_model, toy_model])):
        with pytest.raises(InputError, match="own model"):
            call_witness("toy:model", model)
    with pytest.raises(InputError, match="own guard"):
        call_witness(toy.model(), Listener(), toy_model)
    assert call_witness("None", toy_model) is None


def test_a_shared_family_is_named():
    model, guard, witness = (Listener() for _ in range(3))
    for each, family in zip((model, guard, witness), "abb", strict=True):
        vars(each).update(family=family, weights_sha256=str(id(each)))
    assert call_witness(witness, model, guard).shares_family == ("guard",)
    assert call_witness(witness, model).shares_family == ()
