"""Labels and names as sets of words, in which the same word of any language is one word."""

import re
from collections.abc import Container
from functools import cache, lru_cache
from importlib.resources import files
from string import ascii_lowercase

from broker.model.text import fold

_SMALL, _NEUTRAL, _EQUIPMENT = _CLASSES = "(small)", "(neutral)", "(equipment)"
_LONGEST_ENDING, _LONGEST_COMPOUND = 3, 40  # letters
_PERIOD = re.compile(r"\d+(min|mn|m|h|hr|d|hour|day)?|pt?\d+[mhd]|\d+(z|am|pm)")
_CAMEL_CASE = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?:(?<=[a-z]{3})|(?<=[A-Z]{3}))(?=\d)|(?<=\d)(?=[A-Y])"
)
_SCRIPT_CHANGE = re.compile(r"(?<=[\u3400-\u9fff])(?=[0-9A-Z])|(?<=[0-9A-Za-z])(?=[\u3400-\u9fff])")
_TWO_WORDS = re.compile(r"\b(ground) (?=water)|\b(water) (?=course)|\b(long|short) (?=wave)")
# Umlauts and å as ASCII writes them, the Arabic article, and a plural.
_SPELLING = re.compile(r"(?<=[aou])e|(?<=a)a|\bال(?=\w{3})|(?<=\w{3}[^\Ws])s\b")


def _spelled(text: str) -> list[str]:
    return _SPELLING.sub("", _TWO_WORDS.sub(r"\1\2\3", fold(text))).split()


@cache
def _meanings() -> dict[str, tuple[str, ...]]:
    """By word, or by stem with a star."""
    table: dict[str, tuple[str, ...]] = {}
    for line in (files(__package__) / "words.txt").read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            head, _, words = line.partition(": ")
            meaning = (head,) if head in _CLASSES else tuple(_spelled(head))
            table |= {each: (each,) for each in meaning}
            table |= {"".join(_spelled(word)) + "*" * word.endswith("*"): meaning for word in words.split()}
    return table


@lru_cache(maxsize=65536)
def _meaning(word: str) -> tuple[str, ...]:
    """Empty for a word that words.txt does not list."""
    table = _meanings()
    keys = (word, *(word[: len(word) - cut] + "*" for cut in range(min(_LONGEST_ENDING + 1, len(word)))))
    return next((table[key] for key in keys if key in table), ())


def _canonical(word: str) -> tuple[str, ...]:
    meaning = _meaning(word)
    return meaning if meaning and meaning[0] not in _CLASSES else (word,)


def is_neutral(word: str) -> bool:
    """Whether a name means the same concept without it."""
    return word == "total" or _meaning(word) in ((_SMALL,), (_NEUTRAL,)) or bool(_PERIOD.fullmatch(word))


def is_equipment(word: str) -> bool:
    return _meaning(word) == (_EQUIPMENT,)


def label_words(label: str) -> frozenset[str]:
    # In capitals, a small word is an abbreviation: DO, PAR, ET.
    kept = (word for word in _spelled(label) if _meaning(word) != (_SMALL,) or word.upper() in label.split())
    return frozenset(each for word in kept for each in _canonical(word))


def name_words(name: str, vocabulary: Container[str]) -> frozenset[str]:
    """Camel case and compounds are taken apart, unless they are among the labels' words."""

    def known(word: str) -> bool:
        return word in vocabulary or bool(_meaning(word))

    @cache
    def parts(word: str) -> tuple[str, ...]:
        """The fewest known words that make it up; none if there are none."""
        unspaced = word >= "\u2e80"
        if known(word) and (unspaced or len(word) > 2) and (unspaced or _meaning(word) != (_SMALL,)):
            return (word,)
        cuts = range(1, len(word)) if len(word) <= _LONGEST_COMPOUND else ()
        heads = ((cut, head) for cut in cuts for head in {word[:cut], word[:cut].removesuffix("s")} if known(head))
        ways = [(head, *rest) for cut, head in heads if parts(head) == (head,) and (rest := parts(word[cut:]))]
        return min(ways, key=lambda way: (len(way), way), default=())

    def mended(word: str) -> tuple[str]:
        """A long word with one more letter at its end, or a very long one that lacks a letter."""
        lengthened = (word[:at] + letter + word[at:] for at in range(1, len(word) + 1) for letter in ascii_lowercase)
        guesses = (word[:-1], *lengthened) if 10 <= len(word) <= 20 else (word[:-1],) if len(word) > 6 else ()
        return (next((each for each in guesses if each in vocabulary), word),) if word.isalpha() else (word,)

    tokens = re.findall(r"[^\W_]+", _SCRIPT_CHANGE.sub(" ", re.sub("pH(?![a-z])", " ph ", name)))
    spaced = " ".join(each if all(map(known, _spelled(each))) else _CAMEL_CASE.sub(" ", each) for each in tokens)
    words = (part for word in _spelled(spaced) for part in ((word,) if known(word) else parts(word) or mended(word)))
    return frozenset(each for word in words for each in _canonical(word))
