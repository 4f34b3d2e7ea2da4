"""The one text normaliser, shared by the catalogue, queries and the ontology."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

# Letters that Unicode does not decompose into a base and an accent.
_PLAIN = dict(zip("łøđðħıŧŋ", "loddhitn", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th", "ـ": "", "’": "'"}
_KANA_VOICING = "\u3099\u309a"
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where no space reliably ends a word.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f]+)"
)


class _Folding(dict[int, str]):
    def __init__(self, *, punctuation: bool) -> None:
        self._punctuation = punctuation

    def __missing__(self, code: int) -> str:
        char = chr(code)
        category = unicodedata.category(char)
        if category == "Cf" or (unicodedata.combining(char) and char not in _KANA_VOICING):
            folded = ""
        elif category == "Nd":
            folded = str(unicodedata.digit(char))
        else:
            folded = _PLAIN.get(char, char) if category[0] in "LMN" or self._punctuation else " "
        self[code] = folded
        return folded


_FOLDING, _SOFTENING = _Folding(punctuation=False), _Folding(punctuation=True)
_ASCII_FOLDING = bytes(range(128)).decode().lower().translate(_FOLDING).encode().ljust(256)


@lru_cache(maxsize=65536)
def fold(text: str) -> str:
    """Drop case, accents and punctuation, leaving words with single spaces between."""
    plain = unicodedata.normalize("NFKD", text).casefold().translate(_FOLDING)
    return unicodedata.normalize("NFC", " ".join(plain.split()))


def folded_words(text: str) -> list[str]:
    """Bytes translate several times quicker than text does."""
    return (text.encode().translate(_ASCII_FOLDING).decode() if text.isascii() else fold(text)).split()


def distinct(texts: Iterable[str]) -> tuple[str, ...]:
    """Those that are not empty, once each."""
    return tuple(dict.fromkeys(filter(None, texts)))


def soften(text: str) -> str:
    """Drop case and accents only."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).casefold().translate(_SOFTENING))


def query_terms(text: str) -> list[str]:
    """The terms that a record must hold to match `text`. Unspaced scripts match by pairs of characters."""
    terms: list[str] = []
    for word in _UNSPACED.sub(r" \1 ", fold(text)).split():
        if len(word) > 2 and _UNSPACED.match(word):
            terms += (word[i : i + 2] for i in range(len(word) - 1))
        else:
            terms.append(word)
    return terms


def index_terms(text: str) -> set[str]:
    """The terms under which `text` can be found."""
    if text.isascii():
        return set(folded_words(text))
    return {*query_terms(text), *"".join(_UNSPACED.findall(fold(text)))}


def comma_separated(text: str) -> list[str]:
    """Without empty items."""
    return [each.strip() for each in text.split(",") if each.strip()]
