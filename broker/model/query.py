"""The one query tree. Every interface parses into it, and each catalogue engine compiles it."""

from collections.abc import Callable, Iterator
from enum import StrEnum

from msgspec import Struct

from broker.model.record import Box, Kind, Record
from broker.model.text import fold
from broker.model.time import Period


class Field(StrEnum):
    KIND = "kind"
    SOURCE = "source"
    IDENTIFIER = "identifier"
    STATION = "station"  # the provider's code, bare or as source:code or network:code
    STATION_NAME = "station_name"
    VARIABLE = "variable"  # the provider's name
    VARIABLE_CODE = "variable_code"
    CONCEPT = "concept"  # a URI
    STATISTIC = "statistic"
    STEP = "step"
    INTERVAL = "interval"
    COUNTRY = "country"
    INSTITUTION = "institution"

    @property
    def reader(self) -> Callable[[Record], tuple[str, ...]]:
        """Gives a record's values. The first is the one that facets count."""
        return _VALUES[self]

    def comparable(self, value: str) -> str:
        """Names match whatever their case and accents; codes match exactly."""
        return fold(value) if self in (Field.STATION_NAME, Field.VARIABLE, Field.INSTITUTION) else value


def _station_codes(record: Record) -> tuple[str, ...]:
    code, network = record.station.code, record.station.network
    if not code:
        return ()
    qualifiers = (record.source, network, f"{record.source}:{network}") if network else (record.source,)
    return (code, *(f"{qualifier}:{code}" for qualifier in qualifiers))


_VALUES: dict[Field, Callable[[Record], tuple[str, ...]]] = {
    Field.KIND: lambda record: (record.kind.value,),
    Field.SOURCE: lambda record: (record.source,),
    Field.IDENTIFIER: lambda record: (record.identifier,),
    Field.STATION: _station_codes,
    Field.STATION_NAME: lambda record: (record.station.name,),
    Field.VARIABLE: lambda record: (record.variable.name,),
    Field.VARIABLE_CODE: lambda record: (record.variable.code,),
    Field.CONCEPT: lambda record: (record.variable.concept,),
    Field.STATISTIC: lambda record: (record.variable.statistic.value,),
    Field.STEP: lambda record: (record.variable.step,),
    Field.INTERVAL: lambda record: (record.variable.interval,),
    Field.COUNTRY: lambda record: (record.station.country,),
    Field.INSTITUTION: lambda record: tuple(party.organisation for party in record.parties),
}


class And(Struct, frozen=True, tag="and"):
    parts: tuple["Query", ...] = ()


class Or(Struct, frozen=True, tag="or"):
    parts: tuple["Query", ...] = ()


class Not(Struct, frozen=True, tag="not"):
    part: "Query"


class Text(Struct, frozen=True, tag="text"):
    """Every word occurs in the record. A word that ends in `*` is a prefix."""

    words: str
    literal: bool = True  # if not, the gate adds the concepts that the words name


class Is(Struct, frozen=True, tag="is"):
    """The field holds one of the values."""

    field: Field
    values: tuple[str, ...]


class Ids(Struct, frozen=True, tag="ids"):
    values: tuple[str, ...]


class StationIds(Struct, frozen=True, tag="station_ids"):
    values: tuple[str, ...]


class InBox(Struct, frozen=True, tag="box"):
    box: Box
    wholly: bool = False  # if not, touching the box is enough


class InPolygon(Struct, frozen=True, tag="polygon"):
    wkt: str


class Concept(Struct, frozen=True, tag="concept"):
    """A label in any language, a URI, or a provider's name or code for a variable. The gate expands it."""

    term: str


class InView(Struct, frozen=True, tag="view"):
    """The gate replaces it with that view's query."""

    view: str


Query = And | Or | Not | Text | Is | Ids | StationIds | InBox | InPolygon | Period | Concept | InView

EVERYTHING = And()
SERIES = Is(Field.KIND, (Kind.SERIES,))


def all_of(*parts: Query) -> Query:
    kept = tuple(part for part in parts if part != EVERYTHING)
    return kept[0] if len(kept) == 1 else And(kept)


def any_of(*parts: Query) -> Query:
    return parts[0] if len(parts) == 1 else Or(parts)


def leaves(query: Query) -> Iterator[Query]:
    match query:
        case And(parts) | Or(parts):
            for part in parts:
                yield from leaves(part)
        case Not(part):
            yield from leaves(part)
        case _:
            yield query


def single_terms(query: Query) -> Iterator[tuple[str, Query]]:
    """Each value that the query names, in words and as a query of its own."""
    for leaf in leaves(query):
        match leaf:
            case Is(field, values):
                yield from ((f"{field} {value!r}", Is(field, (value,))) for value in values)
            case Ids(values) | StationIds(values):
                yield from ((f"id {value!r}", type(leaf)((value,))) for value in values)
            case Text(words) | Concept(words) | InView(words):
                yield f"{leaf.__struct_config__.tag} {words!r}", leaf
            case InBox(box):
                yield f"the box {list(box)}", leaf
            case _:
                yield f"the period {leaf}" if isinstance(
                    leaf, Period
                ) else f"the outline at {str(leaf)[15:60]}...", leaf


def rewrite(query: Query, change: Callable[[Query], Query]) -> Query:
    """The same tree with each leaf changed."""
    match query:
        case And(parts) | Or(parts):
            return type(query)(tuple(rewrite(part, change) for part in parts))
        case Not(part):
            return Not(rewrite(part, change))
    return change(query)


def admits(query: Query, source: str) -> bool | None:
    """Whether the source's records match; None where that depends on more than their source."""
    match query:
        case And(parts) | Or(parts):
            decisive = isinstance(query, Or)
            answers = {admits(part, source) for part in parts}
            return decisive if decisive in answers else None if None in answers else not decisive
        case Not(part):
            answer = admits(part, source)
            return None if answer is None else not answer
        case Is(Field.SOURCE, values):
            return source in values
        case Ids(values) if not any(value.rpartition("-")[0] == source for value in values):
            return False
    return None
