"""Patterns as queries hold them: `%` is any text, `_` is one character, and `\\` escapes."""

import re

from broker.model.errors import UsageError
from broker.model.text import query_terms

_PIECE = re.compile(r"(%+|_)|((?:\\.|[^%_])+)", re.DOTALL)


def escaped(text: str) -> str:
    return re.sub(r"[%_\\]", r"\\\g<0>", text)


def respelled(pattern: str, wild: str, single: str, escape: str) -> str:
    """From a pattern with other special characters."""
    marks = {wild: "%", single: "_"}
    if not wild or len({wild, single, escape}) < 3 or max(map(len, (wild, single, escape))) > 1:
        raise UsageError("wildCard, singleChar and escapeChar are three different characters")
    pieces = re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern, re.DOTALL)
    return "".join(marks.get(piece) or escaped(piece[-1]) for piece in pieces)


def pieces(pattern: str) -> list[tuple[str, str]]:
    """Each wildcard as (itself, ""), and each run of text as ("", the text)."""
    return [(mark[:1], re.sub(r"(?s)\\(.)", r"\1", text)) for mark, text in _PIECE.findall(pattern)]


def word_patterns(pattern: str) -> list[str]:
    """The patterns that a record's indexed terms must fit, one for each word."""
    spaced = ""
    for mark, text in pieces(pattern):
        # Punctuation ends a word, as it does in the index.
        edges = [" " * (not query_terms(char) and char.isascii()) for char in (text[:1], text[-1:])]
        spaced += mark or edges[0] + " ".join(query_terms(text)) + edges[1]
    return [word for word in spaced.split() if word.strip("%")]
