"""Make words that look the same be the same, in any script."""

import re
import unicodedata
from typing import Final

_MAX_CACHED_CHARACTERS: Final = 30_000
# From a character outside ASCII up to the next Latin letter, so a Russian paragraph is one match.
_FOREIGN_RUN: Final = re.compile(r"([^\0-\x7f][^A-Za-z]*+)")
# Patterns that are left as text take milliseconds to compile, and most mail needs none of them.
# Accents, Hebrew and Arabic vowel points, and variation selectors. Other marks spell words.
_OPTIONAL_MARK: Final = (
    "[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u0670\u20d0-\u20ff\ufe00-\ufe0f\u115f\u1160]"
)
# Thai, Lao, Burmese, Khmer, kana and Han. Each character is a word, so word pairs are bigrams.
_WITHOUT_SPACES: Final = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003134f]"
)
_CYRILLIC_AND_GREEK: Final = "аеорсухіјѕԁԛԝһкАВЕКМНОРСТУХІЈЅαοικνρυτεΑΒΕΖΗΙΚΜΝΟΡΤΥΧ"
_AS_LATIN: Final = str.maketrans(
    _CYRILLIC_AND_GREEK, "aeopcyxijsdqwhkABEKMHOPCTYXIJSaoikvputeABEZHIKMNOPTYX"
)
_LOOKALIKES: Final = re.compile(f"[{_CYRILLIC_AND_GREEK}]+")
_LOOKALIKES_IN_LATIN_WORD: Final = (
    f"[{_CYRILLIC_AND_GREEK}](?:(?<=[A-Za-z].)[{_CYRILLIC_AND_GREEK}]*"
    f"|[{_CYRILLIC_AND_GREEK}]{{0,20}}+(?=[A-Za-z]))"
)


class _Folds(dict[int, str]):
    """A `str.translate` table that works out each character when it first meets it."""

    def __missing__(self, code: int) -> str:
        if len(self) > _MAX_CACHED_CHARACTERS:
            self.clear()
        folded = self[code] = _fold_character(chr(code))
        return folded


_FOLDS: Final = _Folds()


def fold(text: str) -> str:
    """Undo accents, styled, look-alike and invisible characters, and case outside ASCII."""
    if text.isascii():
        return text
    pieces = _FOREIGN_RUN.split(text)
    if _LOOKALIKES.search("".join(pieces[1::2])):
        text = re.sub(_LOOKALIKES_IN_LATIN_WORD, lambda run: run[0].translate(_AS_LATIN), text)
        pieces = _FOREIGN_RUN.split(text)
    pieces[1::2] = [run.translate(_FOLDS) for run in pieces[1::2]]
    return "".join(pieces)


def _fold_character(character: str) -> str:
    if character.isascii():
        return character
    category = unicodedata.category(character)
    if category == "Cf":
        return ""
    if category[0] in "ZP" or category == "Cc":
        return "'" if character == "\u2019" else " "
    bare = re.sub(_OPTIONAL_MARK, "", unicodedata.normalize("NFKD", character))
    if bare.isascii():
        return bare
    bare = unicodedata.normalize("NFC", bare.casefold().replace("\u0131", "i"))
    return f" {bare} " if category[0] == "S" or re.match(_WITHOUT_SPACES, bare) else bare
