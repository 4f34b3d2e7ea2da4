"""The concepts that a metadata record is about: those that its keywords, title or abstract name."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache

from broker.model.record import Record
from broker.model.text import folded_words
from broker.ontology.concepts import Concept, ontology


def _telling(concept: Concept) -> list[str]:
    """The labels that name it even in a sentence."""
    labels = (*concept.labels, *concept.depth_labels) if concept.unit else ()
    return [label for label in labels if label not in concept.everyday_labels]


@cache
def _phrases() -> dict[str, list[tuple[list[str], str]]]:
    """By their first words, the longest first."""
    table = defaultdict(list)
    for concept in ontology().concepts.values():
        for label in _telling(concept):
            words = folded_words(label)
            table[words[0]].append((words, concept.uri))
    return {word: sorted(found, key=lambda each: -len(each[0])) for word, found in table.items()}


def _in_text(text: str) -> list[str]:
    words, phrases, found, taken = folded_words(text), _phrases(), [], 0
    for at in [at for at, word in enumerate(words) if word in phrases]:
        for phrase, uri in phrases[words[at]] if at >= taken else ():
            if words[at : at + len(phrase)] == phrase:
                found.append(uri)
                taken = at + len(phrase)
                break
    return found


@lru_cache(maxsize=65536)
def _in_keyword(keyword: str) -> list[str]:
    """A keyword is chosen with care, so an everyday word counts too, if it stands alone."""
    return [concept.uri for concept in ontology().meant_by(keyword)] or _in_text(keyword)


def subjects(record: Record) -> tuple[str, ...]:
    texts = (
        record.title,
        record.abstract,
        *(text for each in record.translations for text in (each.title, each.abstract)),
    )
    found = [
        concept.uri for _, uri in record.anchors for concept in ontology().meant_by(uri.replace("https:", "http:"))
    ]
    found += (uri for keyword in record.keywords for uri in _in_keyword(keyword))
    found += (uri for text in texts for uri in _in_text(text))
    return tuple(dict.fromkeys(found))


def words_for(uris: Iterable[str]) -> list[str]:
    """What to ask a catalogue that has no concepts. A label that holds another adds nothing."""
    known = ontology().concepts
    labels = list(dict.fromkeys(label.lower() for uri in uris if uri in known for label in _telling(known[uri])))
    return [label for label in labels if not any(other != label and f" {other} " in f" {label} " for other in labels)]
