"""From a provider's variable name to a concept. No concept is better than a wrong one.

A name matches a label when they have the same words, in any order, once statistics, periods, units and
small words are set aside. Any other word makes it something else: "sediment discharge" is not discharge.
"""

import re
from collections import defaultdict
from functools import cache, lru_cache
from typing import NamedTuple

from broker.model.text import fold
from broker.ontology.concepts import Concept, ontology
from broker.ontology.spelling import udunits
from broker.ontology.units import conversion

_NEUTRAL = frozenset(
    """
    of the in at de du des d l la le del dell della di da do el der
    mean average avg max maximum min minimum total sum median instantaneous cumulative accumulated incremental
    moyen moyenne maximal maximale minimal minimale instantane instantanee cumul
    medio media maximo maxima minimo minima instantaneo instantanea acumulada acumulado
    massimo massima istantanea istantaneo cumulata mittel mittlerer mittlere summe tagesmittel tagessumme
    hourly daily monthly annual hour hr day month minute minutes horaire journalier journaliere journalieres
    mensuel mensuelle horario horaria diario diaria mensual mensal oraria orario giornaliera giornaliero mensile
    observed measured raw value values rohdaten
    """.split()
)
_BRACKETED = re.compile(r"\(([^()]*)\)|\[([^\[\]]*)\]|, *([^,]*)$")
_NOT_A_MEDIUM = ("", "unknown", "other", "not relevant", "not applicable")


class Match(NamedTuple):
    concept: Concept
    hidden: bool
    downwards: bool


def _words(name: str) -> frozenset[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return frozenset(
        word for word in fold(spaced).split() if word not in _NEUTRAL and not re.fullmatch(r"\d+(min|h|hr|d)?", word)
    )


@cache
def _labels() -> dict[frozenset[str], list[Match]]:
    table = defaultdict(list)
    for concept in ontology().concepts.values():
        for labels, hidden, downwards in (
            ((*concept.labels, concept.standard_name), False, False),
            (concept.hidden_labels, True, False),
            (concept.depth_labels, False, True),
        ):
            for words in {_words(label) for label in labels if label and concept.unit}:
                table[words].append(Match(concept, hidden, downwards))
    return dict(table)


def unit_in_name(name: str) -> str:
    """The unit that a name ends in or has in brackets, as in "Discharge, cubic feet per second"."""
    parts = (part.strip() for match in _BRACKETED.findall(name) for part in match)
    return next((part for part in parts if _is_unit(part)), "")


def _is_unit(part: str) -> bool:
    # "(min)", "(day)" and "(A)" are a statistic, a period and a sensor more often than they are units.
    return bool(udunits(part)) and udunits(part) not in ("1", "min", "h", "d", "s") and (len(part) > 1 or part in "m%")


@lru_cache(maxsize=16384)
def match(name: str, unit: str = "", medium: str = "") -> Match | None:
    """`unit` is in UDUNITS spelling, or empty where it is unknown."""
    bare = _BRACKETED.sub(lambda found: "" if _is_unit("".join(found.groups("")).strip()) else found[0], name)
    bare = " ".join(word for word in bare.split() if not (unit and len(word) > 1 and udunits(word) == unit))
    medium = "" if fold(medium) in _NOT_A_MEDIUM else fold(medium)
    candidates = [
        each
        for each in _labels().get(_words(bare), ())
        if (not unit or conversion(unit, each.concept.unit))
        and (not medium or medium in each.concept.media)
        and (not each.hidden or unit or medium)
    ]
    candidates = [each for each in candidates if not each.hidden] or candidates
    return candidates[0] if len({each.concept.uri for each in candidates}) == 1 else None
