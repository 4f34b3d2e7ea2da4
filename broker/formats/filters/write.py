"""Writing a query as OGC Filter 1.1, for a catalogue that we do not control.

Catalogues get deep filters wrong without saying so: pycsw 2.6 mixes up two groups side by side, and loses records
under a Not. So only the plainest form is sent: conditions that must all hold, and at most one list of alternatives.
Whatever does not fit is left out, which only widens the filter.
"""

import re
from itertools import product
from math import prod
from xml.sax.saxutils import escape

from broker.formats.filters.fes import COMPARISONS
from broker.model import query as q
from broker.model.errors import UsageError
from broker.model.fields import Field
from broker.model.patterns import escaped, pieces
from broker.model.query import EVERYTHING, NOTHING, Query
from broker.model.record import Box
from broker.model.time import Period, naive_utc

# What every CSW must know, and what its ISO profile adds.
CORE_PROPERTIES = {
    Field.IDENTIFIER: "dc:identifier",
    Field.TITLE: "dc:title",
    Field.ABSTRACT: "dct:abstract",
    Field.KEYWORD: "dc:subject",
    Field.TYPE: "dc:type",
    Field.FORMAT: "dc:format",
    Field.RELATION: "dc:relation",
    Field.MODIFIED: "dct:modified",
}
PROPERTIES = CORE_PROPERTIES | {
    Field.START: "apiso:TempExtent_begin",
    Field.END: "apiso:TempExtent_end",
    Field.PARENT: "apiso:ParentIdentifier",
    Field.CREATED: "apiso:CreationDate",
    Field.PUBLISHED: "apiso:PublicationDate",
    Field.REVISED: "apiso:RevisionDate",
}
_LISTS = (Field.KEYWORD, Field.FORMAT, Field.RELATION)  # which some catalogues hold joined, as one text
_OPERATORS = {operator: name for name, operator in COMPARISONS.items()}
_MAX_CLAUSES = 64
_Clause = tuple[Query, ...]  # alternatives


def sendable(query: Query, properties: dict[Field, str]) -> tuple[Query, bool]:
    """A query for `write_filter` that matches at least as much, and whether it matches no more."""
    wider = q.loosen(query, lambda leaf: _bounds(leaf, properties))
    clauses, whole = _clauses(wider)
    if () in clauses:
        return NOTHING, True
    lists = sorted((clause for clause in clauses if len(clause) > 1), key=_is_period)
    sent = q.all_of(*(clause[0] for clause in clauses if len(clause) == 1), *map(q.Or, lists[:1]))
    return sent, whole and len(lists) < 2 and wider == q.loosen(query, lambda leaf: _bounds(leaf, properties)[::-1])


def phrase(words: str) -> Query:
    """The words together, anywhere in a record. An escaped space keeps them together."""
    return q.WordsLike(f"%{escaped(words)}%".replace(" ", "\\ "))


def _is_period(clause: _Clause) -> bool:
    return isinstance(clause[0], q.Compare) and clause[0].field is Field.START


def _clauses(query: Query) -> tuple[list[_Clause], bool]:
    """Clauses that must all hold, and whether none is left out."""
    if not isinstance(query, q.And | q.Or):
        return ([], False) if isinstance(query, q.Not) else ([(query,)], True)
    parts = list(map(_clauses, query.parts))
    whole, groups = all(each for _, each in parts), [clauses for clauses, _ in parts]
    if isinstance(query, q.And):
        found = [clause for group in groups for clause in group]
    else:
        if prod(map(len, groups)) > _MAX_CLAUSES:
            whole, groups = False, [group[:1] for group in groups]
        found = [tuple(dict.fromkeys(leaf for clause in choice for leaf in clause)) for choice in product(*groups)]
    sets = {frozenset(clause): clause for clause in found}
    return [clause for members, clause in sets.items() if not any(other < members for other in sets)], whole


def _bounds(leaf: Query, properties: dict[Field, str]) -> tuple[Query, Query]:
    sent: Query
    match leaf:
        case q.Text(words):
            return _bounds(q.WordsLike(escaped(words).replace("*", "%")), properties)
        case q.WordsLike(pattern):
            each_word = re.findall(r"(?:\\.|\S)+", pattern.lower())
            sent = q.all_of(*(q.WordsLike(f"%{_unescaped(word).strip('%')}%") for word in each_word))
        case q.Is(field, values):
            each = [_bounds(q.Compare(field, "=", value, not field.is_name), properties) for value in values]
            return q.any_of(*(low for low, _ in each)), q.any_of(*(high for _, high in each))
        case q.Compare(field) | q.Like(field) if field not in properties:
            return NOTHING, EVERYTHING
        case q.Compare(field, "=", value) if field in _LISTS:
            return NOTHING, q.Like(field, _unescaped(f"%{escaped(value)}%"))
        case q.Like(field, pattern) if field in _LISTS or "\\" in pattern:
            return NOTHING, q.Like(field, _unescaped(f"%{pattern}%"))
        case q.Compare(field, operator, value) if field.is_date:
            since, until = _since(field, field.span(value)[0]), _until(field, field.span(value)[1])
            return NOTHING, q.And((since, until)) if operator == "=" else until if operator[0] == "<" else since
        case q.Compare(_, "=") | q.Like():
            sent = leaf
        case q.InBox(box, wholly):
            halves = q.Or((q.InBox(box._replace(east=180)), q.InBox(box._replace(west=-180))))
            sent = leaf if box.west <= box.east else halves  # few understand a box across 180 degrees
            return NOTHING if wholly and sent != leaf else sent, sent
        case q.AroundBox(box):
            return NOTHING, _bounds(q.InBox(box), properties)[1]
        case q.InPolygon(wkt):
            import shapely

            return NOTHING, q.InBox(Box(*shapely.from_wkt(wkt).bounds))
        case Period(start, end) if Field.START in properties:
            # Either is enough, as a record may have only a start or only an end.
            began = _until(Field.START, naive_utc(end).isoformat() if end else "9999-12-31")
            return NOTHING, q.Or((began, _since(Field.END, naive_utc(start).isoformat() if start else "0001-01-01")))
        case _:
            return NOTHING, EVERYTHING
    return sent, sent


def _unescaped(pattern: str) -> str:
    """Few catalogues honour escapes, so an escaped character becomes any character."""
    return "".join(mark or text.translate(str.maketrans("%\\", "__")) for mark, text in pieces(pattern))


# Whole days, which are wide enough even where dates are compared as text.
def _since(field: Field, moment: str) -> Query:
    return q.Compare(field, ">=", moment[:10])


def _until(field: Field, moment: str) -> Query:
    return q.Compare(field, "<=", f"{moment[:10]}T23:59:59Z")


def write_filter(query: Query, *, latitude_first: bool = True) -> str:
    """Its prefixes are for the enclosing document to declare."""

    def condition(node: Query) -> str:
        match node:
            case q.And(parts) | q.Or(parts):
                return _element(type(node).__name__, "".join(map(condition, parts)))
            case q.WordsLike(pattern):
                return _like("csw:AnyText", pattern, False)
            case q.Like(field, pattern, match_case):
                return _like(PROPERTIES[field], pattern, match_case)
            case q.Compare(field, operator, value, match_case):
                case = ' matchCase="false"' * (operator == "=" and not match_case)
                return _element(_OPERATORS[operator], _operands(PROPERTIES[field], value), case)
            case q.InBox(box, wholly):
                step = -1 if latitude_first else 1
                lower, upper = (" ".join(map(str, corner[::step])) for corner in (box[:2], box[2:]))
                corners = f"<gml:lowerCorner>{lower}</gml:lowerCorner><gml:upperCorner>{upper}</gml:upperCorner>"
                envelope = f'<gml:Envelope srsName="urn:ogc:def:crs:EPSG::4326">{corners}</gml:Envelope>'
                return _element("Within" if wholly else "BBOX", _element("PropertyName", "ows:BoundingBox") + envelope)
        raise UsageError(f"a filter cannot hold {node!r}")

    return _element("Filter", condition(query))


def _element(name: str, content: str, attributes: str = "") -> str:
    return f"<ogc:{name}{attributes}>{content}</ogc:{name}>"


def _operands(name: str, value: str) -> str:
    return _element("PropertyName", name) + _element("Literal", escape(value))


def _like(name: str, pattern: str, match_case: bool) -> str:
    attributes = f' wildCard="%" singleChar="_" escapeChar="\\" matchCase="{str(match_case).lower()}"'
    return _element("PropertyIsLike", _operands(name, pattern), attributes)
