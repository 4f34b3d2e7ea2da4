"""Search terms, widened to the concepts that they name."""

from collections.abc import Iterator

from broker.model.fields import Field
from broker.model.query import Concept, Is, Query, Text, all_of, any_of, leaves
from broker.ontology import concepts

_LONGEST_LABEL = 8  # words


def expand(leaf: Query) -> Query:
    """A leaf that a catalogue engine can answer."""
    match leaf:
        case Concept(term):
            return any_of(*_concepts(term), Is(Field.VARIABLE, (term,)), Is(Field.VARIABLE_CODE, (term,)))
        case Text(words, literal=False):
            return all_of(*(any_of(*_concepts(phrase), Text(phrase)) for phrase in _phrases(words)))
    return leaf


def added_concepts(query: Query) -> list[concepts.Concept]:
    """What expansion adds to a query."""
    found = (each for leaf in leaves(query) for each in leaves(expand(leaf)) if each != leaf)
    uris = (uri for each in found if isinstance(each, Is) and each.field is Field.CONCEPT for uri in each.values)
    return [concept for uri in dict.fromkeys(uris) if (concept := concepts.ontology().concepts[uri]).unit]


def _concepts(term: str) -> list[Query]:
    named = [] if "*" in term else concepts.ontology().named(term)
    return [Is(Field.CONCEPT, tuple(concept.uri for concept in named))] if named else []


def _phrases(text: str) -> Iterator[str]:
    """The longest labels that the text holds, and its other words one by one."""
    words = text.split()
    while words:
        sizes = range(min(len(words), _LONGEST_LABEL), 1, -1)
        size = next((size for size in sizes if _concepts(" ".join(words[:size]))), 1)
        yield " ".join(words[:size])
        del words[:size]
