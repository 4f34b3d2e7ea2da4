"""The SKOS file, loaded once into look-up tables."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

from broker.model.text import fold

_SKOS = "http://www.w3.org/2004/02/skos/core#"
_TERMS = "urn:hydrobroker:term:"


@dataclass(frozen=True)
class Concept:
    uri: str
    name: str  # in English
    labels: tuple[str, ...]
    hidden_labels: tuple[str, ...]
    depth_labels: tuple[str, ...]
    everyday_labels: tuple[str, ...]
    broader: tuple[str, ...]
    matches: tuple[str, ...]  # its URIs in other vocabularies
    media: tuple[str, ...]
    unit: str  # empty for a concept that only groups others
    standard_name: str


@dataclass
class Ontology:
    concepts: dict[str, Concept]
    _named: defaultdict[str, list[Concept]] = field(default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        for concept in self.concepts.values():
            names = (*concept.labels, *concept.depth_labels, concept.uri, *concept.matches, concept.standard_name)
            for name in set(map(fold, filter(None, names))):
                self._named[name].append(concept)

    def meant_by(self, term: str) -> list[Concept]:
        """The concepts that a label in any language, or a URI, stands for."""
        return list(self._named.get(fold(term), ()))

    def named(self, term: str) -> list[Concept]:
        """Those, and all below them."""
        found = self.meant_by(term)
        for concept in found:
            found += [each for each in self.concepts.values() if concept.uri in each.broader and each not in found]
        return found


@cache
def ontology() -> Ontology:
    import rdflib

    graph = rdflib.Graph().parse(data=(files(__package__) / "concepts.ttl").read_bytes(), format="turtle")

    def concept(node: rdflib.term.Node) -> Concept:
        def values(*predicates: str) -> tuple[str, ...]:
            return tuple(sorted(str(each) for name in predicates for each in graph.objects(node, rdflib.URIRef(name))))

        preferred = graph.objects(node, rdflib.SKOS.prefLabel)
        return Concept(
            uri=str(node),
            name=next(str(label) for label in preferred if getattr(label, "language", None) == "en"),
            labels=values(_SKOS + "prefLabel", _SKOS + "altLabel"),
            hidden_labels=values(_SKOS + "hiddenLabel"),
            depth_labels=values(_TERMS + "depthLabel"),
            everyday_labels=values(_TERMS + "everydayLabel"),
            broader=values(_SKOS + "broader"),
            matches=values(_SKOS + "exactMatch", _SKOS + "closeMatch"),
            media=values(_TERMS + "medium"),
            unit="".join(values(_TERMS + "unit")),
            standard_name="".join(values(_TERMS + "standardName")),
        )

    return Ontology(
        {str(node): concept(node) for node in sorted(graph.subjects(rdflib.RDF.type, rdflib.SKOS.Concept), key=str)}
    )
