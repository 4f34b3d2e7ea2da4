"""From a provider's variable name to a concept. No concept is better than a wrong one.

A name matches a concept if it holds all the words of one of its labels, in any order, and every other word is
accounted for: by another of its labels, as a statistic or a period, or as one of its context words or qualifiers.
Any other word makes it something else: "sediment discharge" is not discharge.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from broker.model.text import distinct, fold
from broker.ontology.concepts import ontology
from broker.ontology.model import Concept, Label, Ontology, Reach
from broker.ontology.names import Name, taken_apart
from broker.ontology.references import DEPTH, split
from broker.ontology.spelling import evidence, plain_text
from broker.ontology.units import dimension, same_dimension
from broker.ontology.words import is_equipment, is_neutral, label_words, name_words

Words = frozenset[str]

_NOT_A_MEDIUM = ("", "unknown", "other", "not relevant", "not applicable")
_WATERS = frozenset(("river", "reservoir", "sea", "groundwater"))
_ALWAYS_QUALIFIERS = ("forecast", "simulated")
_SPECIES = {"nitrogen": "as N", "phosphoru": "as P"}  # as words.py spells them


class Match(NamedTuple):
    concept: Concept
    datums: tuple[str, ...]  # what the name says that the values are measured from
    bases: tuple[str, ...]  # and what else sets them apart from the concept's other series
    implied_species: str = ""  # "as N" for "nitrate nitrogen", unless anything says otherwise


class _Entry(NamedTuple):
    words: Words
    label: Label
    concept: Concept


class _Index(NamedTuple):
    entries: dict[str, list[_Entry]]  # by their rarest words
    vocabulary: Words


@lru_cache(maxsize=8)
def _index(known: Ontology, imported: bool) -> _Index:
    concepts = [each for each in known.concepts.values() if each.measured]
    entries = [
        _Entry(words, label, concept)
        for concept in concepts
        for label in (*concept.labels, Label(concept.standard_name))
        if label.imported == imported and (words := label_words(label.text))
    ]
    counts = Counter(word for entry in entries for word in entry.words)
    table = defaultdict(list)
    for entry in entries:
        table[min(entry.words, key=counts.__getitem__)].append(entry)
    others = (word for each in concepts for word in _words(*each.context_words, *each.qualifiers))
    return _Index(dict(table), frozenset((*counts, *others)))


@lru_cache(maxsize=1024)
def _words(*texts: str) -> Words:
    return label_words(" ".join(texts))


def _with_water(words: Words) -> Words:
    return words | {"water"} if words & _WATERS else words


def fits(concept: Concept, unit: str) -> bool:
    """Whether the concept is ever given in the unit, which is as `evidence` spells it."""
    if concept.imported or unit in concept.other_units or same_dimension(unit, concept.unit):
        return True
    # Percent is not ppm, and millimetres a day are an amount where millimetres an hour are an intensity.
    others = (each for each in concept.other_units if dimension(each) and ("d-1" in unit or "d-1" not in each))
    return any(same_dimension(unit, each) for each in others)


@lru_cache(maxsize=16384)
def match(name: str, unit: str = "", medium: str = "", known: Ontology | None = None) -> Match | None:
    """`unit` may be spelled in any way. Imported labels count only for names that no shipped label explains."""
    parts = taken_apart(name, evidence(unit))
    if fold(medium) in _NOT_A_MEDIUM:
        medium = "groundwater" if parts.references.downwards or split(plain_text(unit)).downwards else ""
    readings = list(_readings(parts, _words(medium), _index(ontology(), False)))
    if not readings and known and known is not ontology():
        readings = list(_readings(parts, _words(medium), _index(known, True)))
    fitting = [each for each in readings if each.fits]
    best = [each.match for each in fitting if each.rank == max(other.rank for other in fitting)]
    return best[0] if len(best) == 1 else None


class _Reading(NamedTuple):
    match: Match
    fits: bool  # with the unit and the medium
    rank: tuple[int, int, bool]


def _readings(name: Name, medium: Words, index: _Index) -> Iterator[_Reading]:
    """One for each concept that accounts for the whole name."""
    words = name_words(name.text, index.vocabulary)
    # A label may lean on the medium ("Temperature" in air) or ask for a unit ("P" in mm).
    at_hand = _with_water(words | medium) | {word.rstrip("0123456789-").lower() for word in name.unit.split()}
    found = defaultdict(list)
    for entry in (entry for word in sorted(at_hand) for entry in index.entries.get(word, ())):
        if entry.words <= (words if entry.label.downwards else at_hand) and entry.words & words:
            found[entry.concept].append(entry)
    for concept, entries in found.items():
        covered = words & {word for entry in entries for word in entry.words}
        rest = {word for word in words - covered if not is_neutral(word)} - _words(*concept.context_words)
        if any(entry.label.reach and entry.words <= _with_water(words) for entry in entries):
            rest = {word for word in rest if not is_equipment(word)}
        if name.references.downwards:
            rest.discard("depth")
        if not rest <= _words(*concept.qualifiers, *_ALWAYS_QUALIFIERS):
            continue
        if any(phrase in fold(name.text) for phrase in concept.false_friends):
            continue
        # Two abbreviations or vague words that agree are evidence for each other.
        plain = any(entry.label.reach > Reach.WITH_EVIDENCE for entry in entries) or any(
            one.words.isdisjoint(other.words) for one, other in combinations(entries, 2)
        )
        in_medium = not medium or concept.imported or any(medium <= _with_water(_words(m)) for m in concept.media)
        in_unit = fits(concept, name.unit) if name.unit else plain or bool(medium)
        numbers = sorted(word for word in words - covered if word.isdigit())
        match = _match(concept, entries, name, rest, numbers)
        yield _Reading(match, in_medium and in_unit, (len(covered), -len(rest), plain))


def _match(concept: Concept, entries: list[_Entry], name: Name, qualifiers: set[str], numbers: list[str]) -> Match:
    bases = [part for entry in entries for part in entry.label.basis.split("; ")]
    bases += (_SPECIES.get(word, word) for word in qualifiers)
    bases += (text for qualifier, text in name.details.items() if qualifier in concept.qualifiers)
    if concept.media == ("soil",):
        bases += (f"at {number}" for number in numbers)  # a depth or a layer
    elif "incubation" in concept.qualifiers:
        bases += (f"{number} days" for number in numbers)
    species = next((each for each in bases if each in _SPECIES.values()), "")
    downwards = any(entry.label.downwards for entry in entries) and not name.references.downwards
    return Match(
        concept,
        distinct((*name.references.datums, DEPTH if downwards else "")),
        distinct((*name.references.bases, *sorted(each for each in bases if each != species))),
        species,
    )
