"""Search terms, widened to the concepts that they name."""

import re
from collections.abc import Iterator

from broker.model.fields import Field
from broker.model.query import Concept, Is, Query, Text, all_of, any_of, leaves
from broker.ontology import concepts
from broker.ontology.model import Ontology, Reach

_LONGEST_LABEL = 10  # words, or Chinese characters
_CHINESE = re.compile("[\u3400-\u9fff]")


def expand(leaf: Query, known: Ontology | None = None) -> Query:
    """A leaf that a catalogue engine can answer."""
    match leaf:
        case Concept(term):
            return any_of(*_concepts(term, known), Is(Field.VARIABLE, (term,)), Is(Field.VARIABLE_CODE, (term,)))
        case Text(words, literal=False):
            phrases = _phrases(words, known or concepts.ontology())
            return all_of(*(any_of(*(_concepts(each, known) if named else ()), Text(each)) for each, named in phrases))
    return leaf


def added_concepts(query: Query, known: Ontology | None = None) -> list[concepts.Concept]:
    """What expansion adds to a query."""
    found = (each for leaf in leaves(query) for each in leaves(expand(leaf, known)) if each != leaf)
    uris = (uri for each in found if isinstance(each, Is) and each.field is Field.CONCEPT for uri in each.values)
    return [each for uri in dict.fromkeys(uris) if (each := (known or concepts.ontology()).concepts[uri]).measured]


def _concepts(term: str, known: Ontology | None) -> list[Query]:
    named = [] if "*" in term else (known or concepts.ontology()).named(term)
    return [Is(Field.CONCEPT, tuple(concept.uri for concept in named))] if named else []


def _phrases(text: str, known: Ontology) -> Iterator[tuple[str, bool]]:
    """The longest labels that the text holds and its other words, each with whether it is a label."""
    if known.meant_by(text) and "*" not in text:
        yield " ".join(text.split()), True
        return
    words = text.split()
    while words:
        size = _longest_label(words, " ", known)
        if size or "*" in words[0] or not _CHINESE.search(words[0]):
            yield " ".join(words[: size or 1]), bool(size)
        else:
            yield from _unspaced_phrases(words[0], known)
        del words[: size or 1]


def _unspaced_phrases(text: str, known: Ontology) -> Iterator[tuple[str, bool]]:
    start = at = 0
    while at < len(text):
        if size := _CHINESE.match(text[at]) and _longest_label(list(text[at : at + _LONGEST_LABEL]), "", known):
            if between := text[start:at].strip("的,，、"):
                yield between, False
            yield text[at : at + size], True
            start = at + size
        at += size or 1
    if start < len(text):
        yield text[start:], False


def _longest_label(parts: list[str], space: str, known: Ontology) -> int:
    """How many of the first parts make a label."""
    phrases = ((size, space.join(parts[:size])) for size in range(min(len(parts), _LONGEST_LABEL), 0, -1))
    return next((size for size, each in phrases if "*" not in each and known.meant_by(each, Reach.SEARCH)), 0)
