"""The one query tree. Every interface parses into it, and each catalogue engine compiles it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from broker.model.fields import Field
from broker.model.record import Box, Kind
from broker.model.time import Period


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


class Compare(Struct, frozen=True, tag="compare"):
    """One of the field's values stands so to this one. A date stands for the whole of its day, month or year."""

    field: Field
    operator: Literal["=", "<", "<=", ">", ">="]
    value: str
    match_case: bool = False  # and accents; only `=` heeds it


class Like(Struct, frozen=True, tag="like"):
    """One of the field's values fits the pattern: `%` is any text, `_` one character, and `\\` escapes."""

    field: Field
    pattern: str
    match_case: bool = False


class WordsLike(Struct, frozen=True, tag="words_like"):
    """Each word of such a pattern fits a word anywhere in the record."""

    pattern: str


class Ids(Struct, frozen=True, tag="ids"):
    values: tuple[str, ...]


class StationIds(Struct, frozen=True, tag="station_ids"):
    values: tuple[str, ...]


class InBox(Struct, frozen=True, tag="box"):
    box: Box
    wholly: bool = False  # if not, touching the box is enough


class InPolygon(Struct, frozen=True, tag="polygon"):
    wkt: str
    wholly: bool = False


class AroundBox(Struct, frozen=True, tag="around_box"):
    """The record's box holds all of this one."""

    box: Box


class Lasts(Struct, frozen=True, tag="lasts"):
    """The record's period holds at least so many days of this one."""

    period: Period
    days: float


class Complete(Struct, frozen=True, tag="complete"):
    """Nothing shows that the series has values for less than that share of the period. The gate resolves it."""

    period: Period
    share: float


class Concept(Struct, frozen=True, tag="concept"):
    """A label in any language, a URI, or a provider's name or code for a variable. The gate expands it."""

    term: str


class InView(Struct, frozen=True, tag="view"):
    """The gate replaces it with that view's query."""

    view: str


Query = (
    (And | Or | Not)
    | (Text | WordsLike | Is | Compare | Like | Ids | StationIds)
    | (InBox | InPolygon | AroundBox | Period | Lasts)
    | (Complete | Concept | InView)
)

EVERYTHING: Query = And()
NOTHING: Query = Or()
PLACED = InBox(Box(-180, -90, 180, 90))
SERIES = Is(Field.KIND, (Kind.SERIES,))
GRIDS = Is(Field.KIND, (Kind.GRID,))


def having(field: Field) -> Query:
    return Like(field, "%")


def lasting(period: Period, days: float) -> Query:
    """With a month to spare, as a catalogue dates a monthly series' end by the start of its last month."""
    return Lasts(period, days - 31)


def all_of(*parts: Query) -> Query:
    kept = tuple(part for part in parts if part != EVERYTHING)
    return kept[0] if len(kept) == 1 else And(kept)


def any_of(*parts: Query) -> Query:
    return parts[0] if len(parts) == 1 else Or(parts)


def identified_as(identifiers: Sequence[str]) -> Query:
    """By the broker's ids, or by the identifiers that providers gave their metadata records."""
    return Or((Ids(tuple(identifiers)), Is(Field.IDENTIFIER, tuple(identifiers))))


def parts_of(query: Query) -> tuple[Query, ...]:
    return query.parts if isinstance(query, And | Or) else (query.part,) if isinstance(query, Not) else ()


def leaves(query: Query) -> Iterator[Query]:
    if not isinstance(query, And | Or | Not):
        yield query
    for part in parts_of(query):
        yield from leaves(part)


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


def loosen(query: Query, bounds: Callable[[Query], tuple[Query, Query]]) -> Query:
    """A query that matches at least as much. `bounds` gives a narrower and a wider stand-in for each leaf."""

    def visit(node: Query, wider: bool) -> Query:
        match node:
            case And(parts) | Or(parts):
                # An empty And or Or dissolves into one of its own kind, and decides one of the other kind.
                visited = (visit(part, wider) for part in parts)
                flat = (each for part in visited for each in (parts_of(part) if type(part) is type(node) else (part,)))
                kept = tuple(dict.fromkeys(flat))
                if isinstance(node, And):
                    return NOTHING if NOTHING in kept else all_of(*kept)
                return EVERYTHING if EVERYTHING in kept else any_of(*kept)
            case Not(part):
                inner = visit(part, not wider)
                return NOTHING if inner == EVERYTHING else EVERYTHING if inner == NOTHING else Not(inner)
        return bounds(node)[wider]

    return visit(query, True)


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
