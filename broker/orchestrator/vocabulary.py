"""The ontology as callers and operators meet it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from broker.model.errors import UsageError
from broker.model.fields import Field
from broker.model.options import ReadOptions
from broker.model.query import SERIES, Is, Not, Text, all_of, having
from broker.model.record import Record, Variable
from broker.ontology.concepts import VOCABULARIES, Concept, Ontology
from broker.ontology.expansion import added_concepts
from broker.orchestrator.gate import MAX_TEXT, Gate
from broker.registry.catalogue import Catalogue, with_originals


@dataclass(frozen=True)
class Wording:
    """How a caller wants concepts shown. English and our own URI stand in where the other has no word."""

    language: str = ""
    vocabulary: str = ""

    def __post_init__(self) -> None:
        if self.vocabulary and self.vocabulary.lower() not in VOCABULARIES:
            raise UsageError(f"{self.vocabulary[:60]!r} is not a vocabulary; there are {', '.join(VOCABULARIES)}")

    def code(self, concept: Concept) -> str:
        return concept.code(self.vocabulary.lower() or "hydrobroker") or concept.uri

    def applied(self, record: Record, known: Ontology) -> Record:
        """To show, and for nothing else."""
        if not (self.language or self.vocabulary) or not (concept := known.concepts.get(record.variable.concept)):
            return record
        shown = replace(record.variable, concept=self.code(concept), concept_name=concept.label(self.language))
        return replace(record, variable=shown)


def _checked(*texts: str) -> None:
    if any(len(text) > MAX_TEXT for text in texts):
        raise UsageError(f"a name, a unit or a term has at most {MAX_TEXT:,} characters")


def matched(known: Ontology, name: str, unit: str, medium: str, wording: Wording) -> dict[str, Any]:
    """What a harvest would make of a provider's variable."""
    from broker.ontology.augment import augment_variable

    _checked(name, unit, medium)
    variable = augment_variable(Variable(name=name, written_unit=unit, medium=medium), ReadOptions(), known)
    concept = known.concepts.get(variable.concept)
    return {
        "concept": concept and wording.code(concept),
        "label": concept and concept.label(wording.language),
        "unit": variable.unit or None,
        "canonical_unit": (concept and concept.unit) or None,
        "datum": variable.datum or None,
        "basis": variable.basis or None,
    }


def expanded(known: Ontology, term: str, wording: Wording) -> dict[str, Any]:
    """What a search for the term would add."""
    _checked(term)
    concepts = [
        {
            "concept": wording.code(each),
            "label": each.label(wording.language),
            "unit": each.unit or None,
            "aggregation": each.aggregation,
            "labels": each.preferred,
            "synonyms": sorted({label.text for label in each.labels if label.reach} - set(each.preferred.values())),
            "codes": {vocabulary: code for vocabulary in VOCABULARIES if (code := each.code(vocabulary))},
        }
        for each in added_concepts(Text(term, literal=False), known)
    ]
    return {"term": term, "concepts": concepts}


class Unmatched(NamedTuple):
    source: str
    code: str
    name: str
    unit: str
    series: int


def unmatched(gate: Gate) -> list[Unmatched]:
    """The variables that have no concept, the commonest first."""
    records = gate.records(all_of(SERIES, Not(having(Field.CONCEPT))))
    counts = Counter(
        (each.source, each.variable.code, each.variable.name, each.variable.written_unit) for each in records
    )
    return sorted((Unmatched(*key, count) for key, count in counts.items()), key=lambda each: (-each.series, each))


def reaugment(catalogue: Catalogue, gate: Gate, source: str, options: ReadOptions) -> int:
    """Match a source's stored records anew, without its provider. Gives how many changed."""
    from broker.ontology.augment import augment

    stored = (replace(each, changed=None) for each in gate.records(Is(Field.SOURCE, (source,))))
    changed = (new for old in stored if (new := augment(old, options, gate.ontology)) != old)
    with catalogue.draft(source) as draft:
        draft.add(with_originals(catalogue, changed))
        return draft.publish().changed
