"""The concepts that a metadata record is about: those that its keywords, title or abstract name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from broker.model.errors import UsageError
from broker.model.record import Record
from broker.model.text import distinct, folded_words
from broker.ontology.concepts import ontology
from broker.ontology.model import Concept, Ontology, Reach

MOST_WORDS = 900  # SQLite, under pycsw, refuses an expression of 1,000 alternatives
_CHINESE = re.compile("[\u3400-\u9fff]+")


class _Phrases(NamedTuple):
    spaced: dict[str, list[tuple[list[str], str]]]  # by their first words, the longest first
    unspaced: dict[str, str]
    any_unspaced: re.Pattern[str]


def _telling(concept: Concept) -> list[str]:
    """The labels that name it even in a sentence."""
    return [label.text for label in concept.labels if concept.measured and label.reach is Reach.PROSE]


@lru_cache(maxsize=4)
def _phrases(known: Ontology) -> _Phrases:
    spaced, unspaced = defaultdict(list), dict[str, str]()
    for concept in known.concepts.values():  # the shipped ones come first, and so win a tie
        for label in _telling(concept):
            if _CHINESE.fullmatch(label):
                unspaced.setdefault(label, concept.uri)
            elif words := folded_words(label):
                spaced[words[0]].append((words, concept.uri))
    return _Phrases(
        {word: sorted(found, key=lambda each: -len(each[0])) for word, found in spaced.items()},
        unspaced,
        re.compile("|".join(sorted(unspaced, key=len, reverse=True))),
    )


def _in_text(text: str, phrases: _Phrases) -> list[str]:
    words, spaced, found, taken = folded_words(text), phrases.spaced, [], 0
    for at in [at for at, word in enumerate(words) if word in spaced]:
        for phrase, uri in spaced[words[at]] if at >= taken else ():
            if words[at : at + len(phrase)] == phrase:
                found.append(uri)
                taken = at + len(phrase)
                break
    if not text.isascii() and _CHINESE.search(text):
        found += (phrases.unspaced[label] for label in phrases.any_unspaced.findall(text))
    return found


@lru_cache(maxsize=65536)
def _in_keyword(keyword: str, known: Ontology) -> list[str]:
    """A keyword is chosen with care, so an everyday word counts too, if it stands alone."""
    return [concept.uri for concept in known.meant_by(keyword)] or _in_text(keyword, _phrases(known))


def subjects(record: Record, known: Ontology | None = None) -> tuple[str, ...]:
    known = known or ontology()
    texts = (
        record.title,
        record.abstract,
        *(text for each in record.translations for text in (each.title, each.abstract)),
    )
    found = [
        concept.uri
        for _, uri in record.anchors
        for concept in known.meant_by(uri) or known.meant_by(uri.replace("https:", "http:"))
    ]
    found += (uri for keyword in record.keywords for uri in _in_keyword(keyword, known))
    phrases = _phrases(known)
    found += (uri for text in texts for uri in _in_text(text, phrases))
    return tuple(dict.fromkeys(found))


def words_for(uris: Iterable[str], known: Ontology | None = None) -> list[str]:
    """What to ask a catalogue that has no concepts."""
    concepts = (known or ontology()).concepts
    labels = distinct(label.lower() for uri in uris if uri in concepts for label in _telling(concepts[uri]))
    offered = set(labels)

    def shortest_within(label: str) -> str:
        """A label that holds another adds nothing."""
        words = label.split()
        runs = (words[at : at + size] for size in range(1, len(words) + 1) for at in range(len(words) - size + 1))
        return next(phrase for phrase in map(" ".join, runs) if phrase in offered)

    words = distinct(map(shortest_within, labels))
    if len(words) > MOST_WORDS:  # leaving some out would lose records without saying so
        raise UsageError(f"the concept has {len(words):,} names, too many to ask a catalogue for; take a narrower one")
    return list(words)
