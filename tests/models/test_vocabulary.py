import json

import pytest
import tiny_families
import torch
import transformers

import mishear
from mishear.models.base import SearchOptions
from mishear.models.families.table import adapt
from mishear.models.loading.pretrained import Pretrained
from mishear.models.vocabulary import Vocabulary

CLIP = torch.linspace(-0.1, 0.1, 8000)


def letter_tokenizer(folder, tokens, **options):
    (folder / "vocab.json").write_text(json.dumps({t: i for i, t in enumerate(tokens)}))
    return transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", **options)


def writing(path, size):
    return lambda audio: 20 * torch.eye(size)[None, path]


@pytest.mark.parametrize("tokens", ["|openOPEN", "|OPENopen", "|OPEN"])
def test_lower_case_is_aimed_at_where_there_is_any(tokens):
    spelled = "".join(tokens[each] for each in Vocabulary.of(list(tokens)).spell("open no"))
    assert spelled == ("open|no" if "o" in tokens else "OPEN|NO")


@pytest.mark.parametrize("capitals", [False, True])
def test_both_cases_are_spelled_as_the_tokenizer_does(tmp_path, capitals):
    tokenizer = letter_tokenizer(tmp_path, ["<pad>", *"|openOPEN"], do_lower_case=capitals)
    assert list(Vocabulary.of(tokenizer).spell("open no")) == tokenizer.encode("open no")


@pytest.mark.parametrize("letters", ["|acht", "|at", "|ACHT"])
def test_a_token_of_several_letters_is_spelled_as_the_tokenizer_does(tmp_path, letters):
    capitals = letters.isupper()
    tokens = ["<pad>", *letters, *(["CH", "SCH"] if capitals else ["ch", "sch"])]
    tokenizer = letter_tokenizer(tmp_path, tokens)
    text = "tacha aschat"
    expected = tokenizer.encode(text.upper() if capitals else text)
    assert len(expected) == 9
    for source in (tokenizer, tokens):
        vocabulary = Vocabulary.of(source)
        assert list(vocabulary.spell(text)) == expected
        assert vocabulary.read(vocabulary.spell("ach cha")) == "ach cha"


def test_a_list_of_subwords_is_read_and_spelled_in_subwords():
    tokens = ["▁", "▁please", "▁op", "en", *"aelnops"]
    model = mishear.CtcModel(writing([1, 1, 11, 2, 3, 11], 12), tokens, blank=len(tokens))
    assert model.transcribe(CLIP) == "please open"
    assert model.encode_target("please open a", len(CLIP)) == (1, 2, 3, 0, 4)


@pytest.mark.parametrize("bare", [False, True])
def test_a_ctc_model_takes_a_subword_tokenizer(bare):
    tokenizer = tiny_families.subword_tokenizer()
    ids = tokenizer.encode("all good books")
    assert len(ids) < len("all good books")
    path = [each for token in ids for each in (token, token, tokenizer.pad_token_id)]
    given = tokenizer.backend_tokenizer if bare else tokenizer
    model = mishear.CtcModel(writing(path, len(tokenizer)), given, blank=tokenizer.pad_token_id)
    assert model.transcribe(CLIP) == "all good books"
    assert list(model.encode_target("all good books", len(CLIP))) == ids


def test_a_letter_is_spelled_in_its_pieces_if_need_be():
    assert Vocabulary.of(["e", "\u0301", "\u0e19", "\u0e4d", "\u0e32"]).spell("é") == (0, 1)
    assert Vocabulary.of(["\u0e19", "\u0e4d", "\u0e32"]).spell("\u0e19\u0e33") == (0, 1, 2)


@pytest.mark.parametrize("blank", ["<s>", "<pad>"])
def test_the_blank_in_fairseqs_order_is_the_one_that_the_model_writes(tmp_path, blank):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *"|AL"]
    config = transformers.WavLMConfig(
        **tiny_families.CONFORMER, conv_dim=(8,) * 7, num_conv_pos_embeddings=16, vocab_size=7
    )
    network = transformers.WavLMForCTC(config)

    def write_all(_, __, logits):
        path = [blank, "A", "A", "L", blank, "L", *[blank] * (logits.shape[1] - 6)]
        return 20 * torch.eye(7)[None, [tokens.index(each) for each in path]]

    network.lm_head.register_forward_hook(write_all)
    extractor = transformers.Wav2Vec2FeatureExtractor()
    model = adapt(Pretrained(network, extractor, letter_tokenizer(tmp_path, tokens), "converted"))
    assert model.transcribe(CLIP) == "all"
    view = model.search_views(SearchOptions("float32"))[0]
    assert view([CLIP], [model.encode_target("all", len(CLIP))]).losses.item() < 0.01
