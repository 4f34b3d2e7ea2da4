"""SKOS documents, read into concepts. Only this module needs rdflib, which is slow to import."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import rdflib
from rdflib import RDF, RDFS, SKOS
from rdflib.term import Node

from broker.model.errors import FormatError
from broker.model.text import distinct
from broker.ontology.model import LANGUAGES, Concept, Label, Reach, base_language

_OURS = rdflib.Namespace("urn:hydrobroker:term:")
_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<([?!]|[\w:.-]+\s)|\xff\xfe|\xfe\xff")


def parse(documents: Iterable[bytes]) -> rdflib.Graph:
    """RDF/XML, or Turtle and its subset N-Triples: the syntaxes whose parsers fetch nothing."""
    graph = rdflib.Graph()
    for data in documents:
        try:
            if _XML.match(data):
                graph.parse(source=data, format="xml", publicID="file:///")
            else:
                graph.parse(data=data.decode("utf-8-sig"), format="turtle", publicID="file:///")
        except Exception as error:  # rdflib's parsers share no class of error
            raise FormatError(f"not Turtle, N-Triples or RDF/XML: {' '.join(str(error).split())[:200]}") from error
    return graph


def shipped_concepts(graph: rdflib.Graph) -> list[Concept]:
    def inherited(node: Node, predicate: Node) -> tuple[str, ...]:
        ancestors = graph.transitive_objects(node, SKOS.broader)
        return tuple(sorted({text for each in ancestors if each for text in _texts(graph, each, predicate)}))

    def concept(node: Node) -> Concept:
        preferred, aggregation = _preferred(graph, node), "".join(_texts(graph, node, _OURS.aggregation))
        return Concept(
            uri=str(node),
            name=preferred["en"],
            preferred=preferred,
            labels=tuple(_shipped_labels(graph, node)),
            broader=_texts(graph, node, SKOS.broader),
            exact_matches=_texts(graph, node, SKOS.exactMatch),
            close_matches=_texts(graph, node, SKOS.closeMatch),
            measured=bool(aggregation),
            unit="".join(_texts(graph, node, _OURS.unit)),
            other_units=_texts(graph, node, _OURS.otherUnit),
            aggregation=aggregation or "mean",
            media=_texts(graph, node, _OURS.medium),
            context_words=inherited(node, _OURS.contextWord),
            qualifiers=inherited(node, _OURS.qualifier),
            false_friends=_texts(graph, node, _OURS.falseFriend),
            standard_name="".join(_texts(graph, node, _OURS.standardName)),
            usgs_codes=_texts(graph, node, _OURS.usgsCode),
        )

    return [concept(node) for node in sorted(graph.subjects(RDF.type, SKOS.Concept), key=str)]


def imported_concepts(graph: rdflib.Graph) -> list[Concept]:
    """Only their labels, hierarchy and exact matches: a foreign file decides no conversion."""
    containers = {node for kind in (SKOS.ConceptScheme, SKOS.Collection) for node in graph.subjects(RDF.type, kind)}
    nodes = {*graph.subjects(RDF.type, SKOS.Concept), *graph.subjects(SKOS.prefLabel)} - containers
    inverse = defaultdict(list)
    for stated, implied in ((SKOS.narrower, SKOS.broader), (SKOS.exactMatch, SKOS.exactMatch)):
        for subject, target in graph.subject_objects(stated):
            inverse[target, implied].append(str(subject))

    def concept(node: Node) -> Concept:
        preferred = _preferred(graph, node)
        texts = distinct((*preferred.values(), *_texts(graph, node, SKOS.prefLabel, SKOS.altLabel, RDFS.label)))
        # Nobody has said which of its single words are everyday ones, so none tags prose.
        labels = [Label(text, _reach(text, everyday=" " not in text), imported=True) for text in texts]
        labels += [Label(text, Reach.WITH_EVIDENCE, imported=True) for text in _texts(graph, node, SKOS.hiddenLabel)]
        return Concept(
            uri=str(node),
            name=preferred.get("en") or preferred.get("") or (*texts, str(node))[0],
            preferred=preferred,
            labels=tuple(labels),
            broader=distinct((*_texts(graph, node, SKOS.broader), *inverse[node, SKOS.broader])),
            exact_matches=distinct((*_texts(graph, node, SKOS.exactMatch), *inverse[node, SKOS.exactMatch])),
            imported=True,
        )

    return [concept(node) for node in sorted(nodes, key=str) if isinstance(node, rdflib.URIRef)]


def _texts(graph: rdflib.Graph, node: Node, *predicates: Node) -> tuple[str, ...]:
    return distinct(sorted(" ".join(str(each).split()) for name in predicates for each in graph.objects(node, name)))


def _preferred(graph: rdflib.Graph, node: Node) -> dict[str, str]:
    labels = sorted(graph.objects(node, SKOS.prefLabel), key=str)
    found = {base_language(getattr(each, "language", "") or ""): " ".join(str(each).split()) for each in labels}
    return {language: found[language] for language in (*LANGUAGES, *found) if found.get(language)}


def _shipped_labels(graph: rdflib.Graph, node: Node) -> Iterator[Label]:
    everyday, ambiguous = _texts(graph, node, _OURS.everydayLabel), (node, _OURS.ambiguous, None) in graph

    def reach(text: str) -> Reach:
        return Reach.ALONE if ambiguous and " " not in text else _reach(text, everyday=text in everyday)

    yield from (Label(text, reach(text)) for text in distinct(_preferred(graph, node).values()))
    variants = {"".join(_texts(graph, each, _OURS.basis)): each for each in graph.objects(node, _OURS.variant)}
    for basis, holder in (("", node), *sorted(variants.items())):
        yield from (Label(text, reach(text), basis) for text in _texts(graph, holder, SKOS.altLabel))
        yield from (Label(text, Reach.WITH_EVIDENCE, basis) for text in _texts(graph, holder, SKOS.hiddenLabel))
    yield from (Label(text, reach(text), downwards=True) for text in _texts(graph, node, _OURS.depthLabel))


def _reach(text: str, *, everyday: bool) -> Reach:
    # Three letters mean something else in some language, and so does one Chinese character.
    if len(text) <= (1 if text >= "\u2e80" else 3):
        return Reach.ALONE
    return Reach.SEARCH if everyday else Reach.PROSE
