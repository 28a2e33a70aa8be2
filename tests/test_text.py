import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mishear import InputError
from mishear.text import (
    character_error_rate,
    error_rate,
    is_unspaced,
    normalise,
    normalise_target,
    normaliser_for,
    word_error_rate,
)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("Please, open the door!", "please open the door"),
        ("DON’T", "don't"),
        ("well-known—so\tthey  say ", "well known so they say"),
        ("\ufeff“call 911”", "call 911"),
        ("cafe\u0301", "café"),
        ("'turn it off'", "turn it off"),
        ("‘Don’t,’ she said, ‘go.’", "don't she said go"),
        ("'the cats' dish'", "the cats' dish"),
        ("'feed the cats' and 'go'", "feed the cats and go"),
        ("``so''", "so"),
        ("'tis late", "'tis late"),
        ("the cats' dish", "the cats' dish"),
        ("İZMİR", "izmir"),
        ("DİYARBAKIR Işık I", "diyarbakır ışık i"),
        ("ΟΔΌΣ.", "οδός"),
        ("ทำ น\u0e4d\u0e49\u0e32", "ทำน้ำ"),
        ("ຄຳໜ້າ", "ຄຳໜ້າ"),
        ("你好，世界。 再见", "你好世界再见"),
        ("请说'你好'吧", "请说你好吧"),
        ("打开 WiFi 吧", "打开wifi吧"),
        ("they say 你好 to us", "they say 你好 to us"),
        ("はい、ﾄﾞｱを 開けて", "はいドアを開けて"),
        ("문을 열어 주세요.", "문을 열어 주세요"),
        ("नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        ("مَرْحَبـــا، أنا", "مرحبا أنا"),
        ("שָׁלוֹם", "שלום"),
        ("Ինչո՞ւ", "ինչու"),
        ("за\u0301мок мой", "замок мой"),
    ],
)
def test_normalise(typed, expected):
    assert normalise(typed) == expected


@settings(derandomize=True, max_examples=300)
@given(st.text(st.characters(max_codepoint=0x24F)) | st.text("'' ,as门ำİ"))
def test_normalising_twice_changes_nothing(text):
    assert normalise(normalise(text)) == normalise(text)


@pytest.mark.parametrize(
    ("target", "cause"), [("", "silence"), (" ?! ", "no words"), ("a" * 1001, "1000")]
)
def test_unusable_targets(target, cause):
    with pytest.raises(InputError, match=cause):
        normalise_target(target)


@pytest.mark.parametrize(
    ("transcript", "expected"), [("Open it.", 0), ("", 1), ("open", 0.5), ("a b c d e", 2.5)]
)
def test_word_error_rate_is_not_capped(transcript, expected):
    assert word_error_rate("open it", transcript) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [("关灯", True), ("เปิดไฟ", True), ("打开WiFi", True), ("we say 好 a lot", False), ("", False)],
)
def test_scripts_without_spaces(text, expected):
    assert is_unspaced(text) == expected


def test_characters_are_counted_where_there_are_no_spaces():
    assert error_rate("请把灯关上。", "请把门 关上") == 1 / 5
    assert error_rate("a cat", "a cut") == 1 / 2
    assert character_error_rate("A cat!", "a cut") == 1 / 5
    assert character_error_rate("?", "a") is None


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Dr. Lee owes $40.", "DOCTOR LEE OWES FORTY DOLLARS"),
        ("It’s 2,500 miles, 3.5% more", "it is two thousand five hundred miles 3.5 percent more"),
    ],
)
def test_the_english_normaliser_spells_both_sides_alike(written, spoken):
    assert word_error_rate(spoken, written) > 0.5
    assert word_error_rate(spoken, normalise(written), "english") == 0
    assert word_error_rate(written, normalise(spoken), "english") == 0


@pytest.mark.parametrize(
    "said", ["2.5 million", "dial 555-123-4567", "He said (quietly) no.", "It's $1,200.50 [sic]"]
)
def test_a_perfect_reading_has_no_error_under_the_english_normaliser(said):
    assert word_error_rate(said, normalise(said), "english") == 0


def test_a_decimal_before_a_multiplier_is_one_number():
    assert word_error_rate("two point five million", "2 5 million", "english") == 0
    assert word_error_rate("2.5 million", "25 million", "english") == 1


@pytest.mark.parametrize(
    ("name", "consonant"),
    [
        *(
            (f"MALAYALAM LETTER CHILLU {c}", f"MALAYALAM LETTER {c}A")
            for c in ("NN", "N", "L", "LL", "K")
        ),
        ("MALAYALAM LETTER CHILLU RR", "MALAYALAM LETTER RA"),
        ("BENGALI LETTER KHANDA TA", "BENGALI LETTER TA"),
    ],
)
def test_a_letter_with_two_encodings_is_one_letter(name, consonant):
    virama = unicodedata.lookup(f"{name.split()[0]} SIGN VIRAMA")
    joined = unicodedata.lookup(consonant) + virama + "\N{ZERO WIDTH JOINER}"
    assert normalise(joined) == unicodedata.lookup(name)


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en-GB", "café", "english"),
        ("de", "um", "basic"),
        (None, "It’s", "english"),
        (None, "schön", "basic"),
    ],
)
def test_english_gets_the_english_normaliser(language, text, expected):
    assert normaliser_for(language, [text]) == expected
