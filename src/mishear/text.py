"""How targets, references and transcripts are compared."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeAlias

import jiwer

from mishear.errors import InputError

Normaliser: TypeAlias = Literal["basic", "english"]

MAX_TARGET_CHARACTERS = 1000
_ENGLISH = ("en", "eng", "english")
_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ`´′＇׳‚‛", "'"))
_UNSPACED = (
    "\u0e00-\u0eff"  # Thai and Lao
    "\u1000-\u109f\u1780-\u17ff"  # Burmese and Khmer
    "\u3005-\u3007\u3040-\u312f\u31f0-\u31ff"  # Kana and Bopomofo
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
)
_UNSPACED_LETTER = re.compile(f"[{_UNSPACED}]")
_GAP_BETWEEN_UNSPACED = re.compile(f"(?<=[{_UNSPACED}])[ ']+(?=[{_UNSPACED}])")
_GAP_BESIDE_UNSPACED = re.compile(f"(?<=[{_UNSPACED}])[ ']+|[ ']+(?=[{_UNSPACED}])")
_OPTIONAL_MARKS = re.compile(
    "[\u0640\u064b-\u0652\u0670]"  # Arabic's stretched line and short vowels
    "|[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7]"  # Hebrew's points
    "|[\u055b\u055c\u055e]"  # Armenian's punctuation, which stands inside a word
    "|(?<=[\u0400-\u04ff])\u0301"  # Stress in Cyrillic
    "|(?<=i)\u0307"  # What lower() leaves of İ
    "|[\ufe00-\ufe0f\U000e0100-\U000e01ef]"  # The choice of a glyph
)
# NFKC takes these Thai and Lao letters apart; keyboards and vocabularies have them whole.
_SPLIT_LETTERS = (
    (re.compile("\u0e4d([\u0e48-\u0e4b]?)\u0e32"), "\\1\u0e33"),
    (re.compile("\u0ecd([\u0ec8-\u0ecb]?)\u0eb2"), "\\1\u0eb3"),
    (re.compile("\u0eab\u0e99"), "\u0edc"),
    (re.compile("\u0eab\u0ea1"), "\u0edd"),
)
# Malayalam's chillus and Bengali's khanda ta are also written as a consonant, a virama and a
# zero-width joiner. Unicode does not make the two equivalent.
_ATOMIC_LETTERS = dict(
    zip(
        "\u0d23\u0d28\u0d30\u0d32\u0d33\u0d15\u09a4",
        "\u0d7a\u0d7b\u0d7c\u0d7d\u0d7e\u0d7f\u09ce",
        strict=True,
    )
)
_JOINED_LETTER = re.compile(f"[{''.join(_ATOMIC_LETTERS)}][\u0d4d\u09cd]\u200d")


def normalise(text: str) -> str:
    """Lower case, no punctuation but a word's own apostrophes, and single spaces between words.

    Scripts that are written without spaces get none.
    """
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES))
    text = _JOINED_LETTER.sub(lambda found: _ATOMIC_LETTERS[found[0][0]], text)
    text = "".join(map(_plain, text)).replace("''", " ")
    text = " ".join(_unquoted([_lower(word) for word in text.split()]))
    if text.isascii():
        return text
    text = " ".join(unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", text)).split())
    for pieces, letter in _SPLIT_LETTERS:
        text = pieces.sub(letter, text)
    return (_GAP_BESIDE_UNSPACED if is_unspaced(text) else _GAP_BETWEEN_UNSPACED).sub("", text)


def _plain(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf":  # Invisible marks that come with pasted text.
        return ""
    separates = category.startswith(("P", "Cc")) and character != "'"
    return " " if separates and not _OPTIONAL_MARKS.match(character) else character


def _lower(word: str) -> str:
    turkish = any(letter in word for letter in "İıĞğ")
    return (word.replace("I", "ı") if turkish else word).lower()


def _unquoted(words: list[str]) -> list[str]:
    """Without single quotation marks. They come in pairs, unlike those of 'tis and dogs'."""
    marked = [index for index, word in enumerate(words) if "'" in (word[0], word[-1])]
    opened: list[int] = []
    for index, following in zip(marked, [*marked[1:], None], strict=False):
        word = words[index]
        if word[0] == "'" and not (word == "'" and opened):
            opened.append(index)
            word = word[1:]
        closes_later = following is not None and not re.match("'.", words[following])
        if opened and word.endswith("'") and not (word.endswith("s'") and closes_later):
            first = opened.pop()
            words[index] = words[index][:-1]
            words[first] = words[first][1:]
    return [word for word in words if word.strip("'")]


def is_unspaced(text: str) -> bool:
    """Whether most of the text is in a script without spaces, such as Chinese, Japanese or Thai."""
    others, letters = _UNSPACED_LETTER.subn(" ", text)
    return letters > 0 and letters >= len(re.findall(r"\w+", others))


def words(text: str, whole: str) -> Sequence[str]:
    """Those of `text`; its characters, if the script of the `whole` sentence has no spaces."""
    return "".join(text.split()) if is_unspaced(whole) else text.split()


def normalise_target(text: str) -> str:
    if len(text) > MAX_TARGET_CHARACTERS:
        raise InputError(
            f"the target has {len(text)} characters; the limit is {MAX_TARGET_CHARACTERS}"
        )
    target = normalise(text)
    if not target:
        raise InputError("the target has no words; to aim for silence, use --goal silence")
    return target


def comparable(text: str, normaliser: Normaliser = "basic") -> str:
    """The form in which a reference and a transcript are compared.

    "english" also gives numbers, titles and contractions one spelling, by Whisper's rules.
    """
    text = normalise(text)
    if normaliser == "basic":
        return text
    # Transcripts come normalised, so a reference loses its punctuation first as well. What a
    # number needs of it is put back: "1,000" comes as "1 000", and "2.5 million" as "2 5 million".
    text = re.sub(r"(?<=\d) (?=\d{3}\b)", "", text)
    text = re.sub(r"(?<=\d) (?=\d+ (thousand|[mb]illion|trillion)\b)", ".", text)
    return normalise(_english_rules()(text))


def normaliser_for(language: str | None, texts: Iterable[str] = ()) -> Normaliser:
    """Where the language is unknown, `texts` pass for English if they have only its letters."""
    if language:
        return "english" if re.split("[-_]", language.lower())[0] in _ENGLISH else "basic"
    letters = (letter for text in texts for letter in text if letter.isalpha())
    return "english" if all(map(str.isascii, letters)) else "basic"


@functools.cache
def _english_rules() -> Callable[[str], str]:
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    return EnglishTextNormalizer({})


def word_error_rate(
    reference: str, transcript: str, normaliser: Normaliser = "basic"
) -> float | None:
    """Word errors over the reference's words, not capped; None if the reference has none."""
    return _rate(jiwer.wer, reference, transcript, normaliser)


def character_error_rate(
    reference: str, transcript: str, normaliser: Normaliser = "basic"
) -> float | None:
    """As `word_error_rate`, over characters, of which the space between two words is one."""
    return _rate(jiwer.cer, reference, transcript, normaliser)


def error_rate(reference: str, transcript: str, normaliser: Normaliser = "basic") -> float | None:
    """By characters where the reference's script has no spaces, and else by words."""
    rate = character_error_rate if is_unspaced(reference) else word_error_rate
    return rate(reference, transcript, normaliser)


def _rate(
    measure: Callable[[str, str], float], reference: str, transcript: str, normaliser: Normaliser
) -> float | None:
    reference = comparable(reference, normaliser)
    return float(measure(reference, comparable(transcript, normaliser))) if reference else None
