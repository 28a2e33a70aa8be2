import pytest
import tiny_families
import torch
import transformers

from mishear.models.decoding.forced import ForcedView
from mishear.models.decoding.phrasing import Phrasing, Style
from mishear.models.vocabulary import Vocabulary

TOKENIZER = tiny_families.subword_tokenizer(transformers.TokenizersBackend, eos_token="</s>")
VOCABULARY, END, OTHER_END = Vocabulary.of(TOKENIZER), 2, 3
SENTENCES = Phrasing(VOCABULARY, [END, OTHER_END], Style.of("A sentence."))


@pytest.mark.parametrize(
    ("sample", "written"),
    [(" The river.", " Then I go."), ("the river", "then i go"), ("", "then i go")],
)
def test_a_target_is_written_as_the_model_writes(sample, written):
    assert Style.of(sample).written("then i go") == written


def reading(sentence, end=END):
    """Of a decoder that writes `sentence`, whatever it is fed."""
    tokens = torch.tensor([*VOCABULARY.split(sentence), end, *[END] * 20])
    logits = 30.0 * torch.nn.functional.one_hot(tokens, len(TOKENIZER))

    def force(rows):
        return logits[None, : len(rows[0]) + 1]

    view = ForcedView(lambda _: force, SENTENCES, None, lambda _: 20, 0, torch.device("cpu"))
    found = view([torch.zeros(9)], [SENTENCES.spell("please open the door")])
    return found.losses.item(), found.transcripts[0]


@pytest.mark.parametrize("end", [END, OTHER_END])
@pytest.mark.parametrize(
    "sentence", ["Please open the door.", "please open the door", "please, open the door,"]
)
def test_the_models_own_case_punctuation_and_end_cost_nothing(sentence, end):
    assert reading(sentence, end) == (pytest.approx(0, abs=1e-6), "please open the door")


@pytest.mark.parametrize("sentence", ["Please open the", "Please open the doors.", "open the door"])
def test_other_words_are_not_followed(sentence):
    loss, transcript = reading(sentence)
    assert loss > 29
    assert transcript != "please open the door"
