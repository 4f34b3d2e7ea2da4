"""Concepts, and the look-up tables that hold them."""

from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property

from msgspec import Struct

from broker.model.errors import UsageError
from broker.model.text import fold

LANGUAGES = ("en", "fr", "es", "ru", "zh", "ar", "pt", "it", "de", "nl", "pl", "no", "sv", "fi")
VOCABULARIES = ("hydrobroker", "whos", "cuahsi", "wmo", "cf", "usgs")
_WHOS = "http://hydro.geodab.eu/hydro-ontology/concept/"
_WMO = "http://codes.wmo.int/wmdr/"


def base_language(tag: str) -> str:
    language = tag.strip().lower().replace("_", "-").partition("-")[0]
    return "no" if language in ("nb", "nn") else language


class Reach(IntEnum):
    """Where a label names its concept. Each includes those before it."""

    WITH_EVIDENCE = 0  # in a variable's name, if the unit or the medium agrees
    ALONE = 1  # in a variable's name, or as a whole search or keyword
    SEARCH = 2  # among the other words of a search
    PROSE = 3


class Label(Struct, frozen=True, array_like=True):
    text: str
    reach: Reach = Reach.PROSE
    basis: str = ""  # what sets a series of this name apart from the concept's others
    downwards: bool = False
    imported: bool = False


class Concept(Struct, frozen=True, omit_defaults=True):
    uri: str
    name: str  # in English
    preferred: dict[str, str]  # by language
    labels: tuple[Label, ...]
    broader: tuple[str, ...] = ()
    exact_matches: tuple[str, ...] = ()  # its URIs in other vocabularies
    close_matches: tuple[str, ...] = ()
    measured: bool = True  # if not, it only groups others
    imported: bool = False
    unit: str = ""  # canonical; without one, values are never converted unasked
    other_units: tuple[str, ...] = ()  # that it is also given in
    aggregation: str = "mean"  # or sum, or circular; for values that convert to its unit
    media: tuple[str, ...] = ()
    context_words: tuple[str, ...] = ()  # that add nothing in its names
    qualifiers: tuple[str, ...] = ()  # words that make a basis
    false_friends: tuple[str, ...] = ()  # phrases that make a name something else
    standard_name: str = ""
    usgs_codes: tuple[str, ...] = ()

    def __hash__(self) -> int:
        return hash(self.uri)

    @property
    def matches(self) -> tuple[str, ...]:
        return self.exact_matches + self.close_matches

    def label(self, language: str) -> str:
        return self.preferred.get(base_language(language), self.name)

    def code(self, vocabulary: str) -> str:
        """Empty where the vocabulary has none."""
        whos = next((uri for uri in (self.uri, *self.matches) if uri.startswith(_WHOS)), "")
        number = whos.removeprefix(_WHOS)
        codes = {
            "hydrobroker": self.uri,
            "whos": whos,
            "cuahsi": number if number.isdigit() and not self.imported else "",  # WHOS has numbers of its own too
            "wmo": next((uri for uri in (self.uri, *self.matches) if uri.startswith(_WMO)), ""),
            "cf": self.standard_name,
            "usgs": next(iter(self.usgs_codes), ""),
        }
        if vocabulary not in codes:
            raise UsageError(f"{vocabulary!r} is not a vocabulary; there are {', '.join(VOCABULARIES)}")
        return codes[vocabulary]


class Ontology:
    """Never changed once made, so that tables can be cached by its identity."""

    def __init__(self, concepts: Iterable[Concept]) -> None:
        self.concepts = {concept.uri: concept for concept in concepts}

    @cached_property
    def _named(self) -> dict[str, list[tuple[Concept, Label]]]:
        table = defaultdict(list)
        for concept in self.concepts.values():
            identifiers = filter(None, (concept.uri, *concept.matches, concept.standard_name))
            for label in (*concept.labels, *(Label(each, Reach.SEARCH) for each in identifiers)):
                if label.reach:
                    table[fold(label.text)].append((concept, label))
        table.pop("", None)
        return dict(table)

    @cached_property
    def _narrower(self) -> dict[str, list[Concept]]:
        table = defaultdict(list)
        for concept in self.concepts.values():
            for uri in concept.broader:
                table[uri].append(concept)
        return dict(table)

    def meant_by(self, term: str, reach: Reach = Reach.ALONE) -> list[Concept]:
        """The concepts that a label in any language, or a URI, stands for."""
        capitals = term[1:] != term[1:].lower()  # written so, "pH" and "SWE" are no ordinary words
        found = self._named.get(fold(term), ())
        return list({each: 0 for each, label in found if label.reach >= reach or (capitals and label.text == term)})

    def named(self, term: str) -> list[Concept]:
        """Those, and all below them."""
        return list({each: 0 for concept in self.meant_by(term) for each in self._with_narrower(concept)})

    def _with_narrower(self, top: Concept) -> list[Concept]:
        found, seen = [top], {top.uri}
        for parent in found:
            for child in self._narrower.get(parent.uri, ()):
                # An imported tree does not put one shipped concept under another.
                if child.uri not in seen and (top.imported or child.imported or not parent.imported):
                    seen.add(child.uri)
                    found.append(child)
        return found
