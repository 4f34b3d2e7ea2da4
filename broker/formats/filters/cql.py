"""Reading CQL text: the language of CSW 2.0.2, with the spellings of ECQL and CQL2 for the same predicates."""

from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from broker.formats.axes import latitude_first
from broker.formats.filters import terms
from broker.model import query as q
from broker.model.errors import UsageError
from broker.model.query import Query
from broker.model.record import Box

MAX_LENGTH = 100_000
_GRAMMAR = r"""
    ?any: all (_OR all)*
    ?all: factor (_AND factor)*
    ?factor: predicate | "(" any ")" | NOT factor -> negation
    ?predicate: name OPERATOR value -> comparison
        | name [NOT] _LIKE value -> like
        | name [NOT] _BETWEEN value _AND value -> between
        | name [NOT] _IN "(" value ("," value)* ")" -> among
        | name _IS [NOT] _NULL -> null
        | name TEMPORAL value ["/" value] -> temporal
        | RELATION "(" name "," shape ")" -> spatial
        | _BBOX "(" name "," sides ["," value] ")" -> bbox
    ?shape: WKT -> wkt | _ENVELOPE "(" sides ")" -> envelope | _BBOX "(" sides ")" -> box
    sides: BARE "," BARE "," BARE "," BARE
    name: NAME | /"[^"]+"/
    value: QUOTED | BARE | _TYPED "(" QUOTED ")"

    _OR.2: /or\b/i
    _AND.2: /and\b/i
    NOT.2: /not\b/i
    _LIKE: /i?like\b/i
    _BETWEEN: /between\b/i
    _IN: /in\b/i
    _IS: /is\b/i
    _NULL: /null\b/i
    _ENVELOPE: /envelope\b/i
    _BBOX.2: /bbox(?=\s*\()/i
    _TYPED: /(date|timestamp)(?=\s*\()/i
    TEMPORAL: /(before|after|during)\b/i
    RELATION.1: /\w+(?=\s*\()/
    OPERATOR: /<>|!=|<=|>=|[=<>]/
    NAME: /[A-Za-z_\/][\w:.\/]*/
    QUOTED: /'(?:[^']|'')*'/ | /"[^"]*"/
    BARE: /[+-]?\.?\d[\w:.+-]*/
    WKT: /(multi)?(point|polygon)\s*(\([^()]*\)|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))/i
    %ignore /\s+/
"""


def _negated(negation: Token | None, query: Query) -> Query:
    return q.Not(query) if negation else query


@v_args(inline=True)
class _Queries(Transformer[Token, Query]):
    def any(self, *parts: Query) -> Query:
        return q.Or(parts)

    def all(self, *parts: Query) -> Query:
        return q.And(parts)

    def negation(self, negation: Token, part: Query) -> Query:
        return q.Not(part)

    def name(self, token: Token) -> str:
        return token.strip('"')

    def value(self, token: Token) -> str:
        return token[1:-1].replace("''", "'") if token.type == "QUOTED" else str(token)

    def comparison(self, name: str, operator: Any, value: str) -> Query:
        return terms.comparison(name, operator.replace("!=", "<>"), value)

    def like(self, name: str, negation: Token | None, pattern: str) -> Query:
        return _negated(negation, terms.like(name, pattern))

    def between(self, name: str, negation: Token | None, low: str, high: str) -> Query:
        return _negated(negation, q.And((terms.comparison(name, ">=", low), terms.comparison(name, "<=", high))))

    def among(self, name: str, negation: Token | None, *values: str) -> Query:
        return _negated(negation, q.Or(tuple(terms.comparison(name, "=", value) for value in values)))

    def null(self, name: str, negation: Token | None) -> Query:
        return _negated(negation, terms.is_null(name))

    def temporal(self, name: str, relation: Token, start: str, end: str | None) -> Query:
        after, before = terms.comparison(name, ">", end or start), terms.comparison(name, "<", start)
        if relation.lower() != "during":
            return after if relation.lower() == "after" else before
        if not end:
            raise UsageError("DURING takes a period, such as 2020-01-01/2020-12-31")
        return q.And((terms.comparison(name, ">", start), terms.comparison(name, "<", end)))

    def spatial(self, relation: Token, name: str, shape: Any) -> Query:
        return terms.spatial(name, relation.lower().removeprefix("s_"), shape)

    def bbox(self, name: str, sides: list[str], crs: str | None) -> Query:
        # The sides are x before y, unless a URN or a URL gives the axes their official order.
        if crs and latitude_first(crs) and crs.lower().startswith(("urn:", "http")):
            sides = [sides[index] for index in (1, 0, 3, 2)]
        return terms.spatial(name, "bbox", Box.parse(sides))

    def sides(self, *numbers: Token) -> list[str]:
        return list(map(str, numbers))

    def box(self, sides: list[str]) -> Box:
        return Box.parse(sides)

    def envelope(self, sides: list[str]) -> Box:
        west, east, north, south = sides
        return Box.parse([west, south, east, north])

    def wkt(self, text: Token) -> Any:
        return terms.from_wkt(str(text))


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="any", parser="lalr", transformer=_Queries())


def read_cql(text: str) -> Query:
    if len(text) > MAX_LENGTH:
        raise UsageError(f"CQL has at most {MAX_LENGTH:,} characters")
    try:
        query: Any = _parser().parse(text)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        where = "its end" if ended else repr(text[error.pos_in_stream or 0 :][:40])
        raise UsageError(f"the CQL cannot be read at {where}") from None
    level = [query]
    for _ in range(terms.MAX_DEPTH):
        level = [part for each in level for part in q.parts_of(each)]
    if level:
        raise UsageError(f"a filter is nested at most {terms.MAX_DEPTH} deep")
    return query  # type: ignore[no-any-return]
