"""The concepts that an operator gives to a source's variables."""

from functools import lru_cache

from broker.model.errors import UsageError
from broker.model.options import ReadOptions
from broker.ontology.concepts import ontology
from broker.ontology.model import Concept, Ontology

_NONE = "none"


def check_overrides(options: ReadOptions, known: Ontology | None = None) -> None:
    for term in options.concepts_by_variable().values():
        if term.lower() != _NONE and not chosen_concept(term, known or ontology()):
            names = [each.name for each in (known or ontology()).named(term) if each.measured]
            advice = f"choose among {', '.join(names[:12])}" if names else "give its name or its URI, or none"
            raise UsageError(f"{term!r} does not name one concept; {advice}")


@lru_cache(maxsize=1024)
def chosen_concept(term: str, known: Ontology) -> Concept | None:
    """None for `none`, and for a concept whose import has been removed."""
    found = [] if term.lower() == _NONE else known.meant_by(term)
    # What a term means among the shipped concepts, no import changes.
    found = [known.concepts[each.uri] for each in ontology().meant_by(term)] or found
    return found[0] if len(found) == 1 and found[0].measured else None
