"""The query tree, compiled to the server's query language."""

import re
import time
from collections.abc import Callable, Iterable
from typing import Any

from broker.model import query as q
from broker.model.errors import UsageError
from broker.model.fields import Field
from broker.model.patterns import pieces, word_patterns
from broker.model.query import Query
from broker.model.record import Box
from broker.model.text import query_terms, soften
from broker.model.time import DAY, Period
from broker.registry.cluster.documents import FOREVER, LONGEST
from broker.registry.cluster.server import Json
from broker.registry.embedded.matching import wanted_texts
from broker.registry.embedded.segment import key_of, seconds

NOTHING: Json = {"match_none": {}}
_MOST_TERMS = 60_000  # in one clause
_OPERATORS = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
_LASTS = "Math.min(doc['end'].value, params.end) - Math.max(doc['start'].value, params.start) >= params.least"


def every(*parts: Json) -> Json:
    return {"bool": {"filter": parts}} if parts else {"match_all": {}}


def some(*parts: Json) -> Json:
    return {"bool": {"should": parts, "minimum_should_match": 1}} if parts else NOTHING


def without(*parts: Json) -> Json:
    return {"bool": {"must_not": parts}}


def among(field: str, values: Iterable[object]) -> Json:
    listed = list(values)
    return some(*({"terms": {field: listed[at : at + _MOST_TERMS]}} for at in range(0, len(listed), _MOST_TERMS)))


def between(field: str, **edges: object) -> Json:
    return {"range": {field: edges}}


def term(field: str, value: object) -> Json:
    return {"term": {field: value}}


class Compiler:
    """What the server cannot decide exactly, it narrows to a few candidates, and `decided` gives those that match."""

    def __init__(self, decided: Callable[[Query, Json], list[int]]) -> None:
        self._decided = decided

    def __call__(self, query: Query) -> Json:
        match query:
            case q.And(parts):
                return every(*map(self, parts))
            case q.Or(parts):
                return some(*map(self, parts))
            case q.Not(part):
                return without(self(part))
            case q.Text(words, literal=True):
                return _words(words, "words")
            case q.Is(field, values):
                return self._valued(query, _equal(field, values, not field.is_name), max(map(len, values), default=0))
            case q.Compare(field, "=", value, match_case):
                return self._valued(query, _equal(field, (value,), match_case), len(value))
            case q.Compare(field, operator, value):
                edge = field.span(value)[operator in ("<=", ">")]
                return self._valued(
                    query, between(f"sorted.{field}", **{_OPERATORS[operator]: edge[:LONGEST]}), len(edge)
                )
            case q.Like(field, "%"):
                return {"exists": {"field": f"label.{field}"}}
            case q.Like(field, pattern, match_case):
                exact = match_case or field.is_date
                fitting = _like(f"label.{field}", pattern) if exact else _like(f"sorted.{field}", soften(pattern))
                return self._valued(query, fitting, LONGEST)
            case q.WordsLike(pattern):
                found = [_like("words", word) for word in word_patterns(pattern)]
                return every(*found) if found or set(pattern) == {"%"} else NOTHING
            case q.Ids(values):
                return among("key", map(key_of, values))
            case q.StationIds(values):
                return among("station", map(key_of, values))
            case q.InBox(box, wholly):
                return _inside(box) if wholly else _touching(box)
            case q.AroundBox(box):
                return _around(box)
            case q.InPolygon():
                return self._in_polygon(query)
            case Period(start, end):
                first, last = seconds(start) if start else -FOREVER, seconds(end) if end else FOREVER
                return every(between("start", lte=last), between("end", gte=first))
            case q.Lasts(Period(start, end), days):
                edges = {
                    "start": seconds(start) if start else -FOREVER,
                    "end": min(seconds(end) if end else FOREVER, time.time()),
                }
                script = {"source": f"doc['start'].size() > 0 && {_LASTS}", "params": edges | {"least": days * DAY}}
                return {"script": {"script": script}}
        raise UsageError(f"the catalogue cannot apply {query!r}")

    def ranked(self, query: Query) -> list[Json]:
        """Each counts one, as in the embedded engine."""
        found = (_words(text.words, field) for text in wanted_texts(query) for field in ("words", "title_words"))
        return [{"constant_score": {"filter": each}} for each in found]

    def _valued(self, query: Query, usual: Json, length: int) -> Json:
        """Only the start of a long value is indexed."""
        if length < LONGEST // 2:
            return usual
        long = term("long", True)
        return some(every(usual, without(long)), among("key", self._decided(query, long)))

    def _in_polygon(self, query: q.InPolygon) -> Json:
        """The server rounds positions, so it is trusted only at some distance from the outline."""
        import shapely

        if (polygon := shapely.from_wkt(query.wkt)).is_empty:
            return NOTHING
        west, south, east, north = polygon.bounds
        margin = max(east - west, north - south, 0.1) / 4000
        rough = polygon.simplify(margin / 2)
        inner, outer = (_shape(rough.buffer(side * margin, 2)) for side in (-1, 1))
        areas = every(term("area", True), _touching(Box(west, south, east, north)))
        return some(inner, among("key", self._decided(query, some(areas, every(outer, without(inner))))))


def _shape(polygon: Any) -> Json:
    """In strips, as the server takes a wide polygon to go the other way round the globe."""
    import shapely

    bands = (shapely.box(west, -90, west + 90, 90) for west in range(-180, 180, 90))
    strips = (shapely.set_precision(polygon & band, 1e-6) for band in bands if band.intersects(polygon))
    parts = [each for strip in strips for each in shapely.get_parts(strip) if each.geom_type == "Polygon" and each.area]
    rings = [shapely.geometry.mapping(shapely.geometry.polygon.orient(each))["coordinates"] for each in parts]
    return {"geo_shape": {"point": {"shape": {"type": "multipolygon", "coordinates": rings}}}} if rings else NOTHING


def _words(words: str, field: str) -> Json:
    found = [
        {"prefix" if word.endswith("*") and number == len(terms) else "term": {field: each}}
        for word in words.split()
        for terms in [query_terms(word)]
        for number, each in enumerate(terms, 1)
    ]
    return every(*found) if found else NOTHING


def _equal(field: Field, values: tuple[str, ...], match_case: bool) -> Json:
    if field.is_date:
        return some(*(between(f"sorted.{field}", gte=low, lte=high) for low, high in map(field.span, values)))
    return among(f"label.{field}", values) if match_case else among(f"sorted.{field}", map(soften, values))


def _like(field: str, pattern: str) -> Json:
    parts = ({"%": "*", "_": "?"}.get(mark) or re.sub(r"[*?\\]", r"\\\g<0>", text) for mark, text in pieces(pattern))
    return {"wildcard": {field: "".join(parts)}}


_CROSSES = between("width", lt=0)


def _touching(box: Box) -> Json:
    left, right = between("west", lte=box.east), between("east", gte=box.west)
    along = (
        some(left, right, _CROSSES)
        if box.west > box.east
        else some(every(left, right), every(_CROSSES, some(left, right)))
    )
    return every(between("north", gte=box.south), between("south", lte=box.north), along)


def _inside(box: Box) -> Json:
    starts, ends, plain = between("west", gte=box.west), between("east", lte=box.east), without(_CROSSES)
    along = (
        some(every(starts, ends), every(plain, some(starts, ends)))
        if box.west > box.east
        else every(starts, ends, plain)
    )
    return every(
        between("south", gte=box.south), between("north", lte=box.north), *[along] * (box.east - box.west != 360)
    )


def _around(box: Box) -> Json:
    starts, ends = between("west", lte=box.west), between("east", gte=box.east)
    along = (
        every(starts, ends, _CROSSES)
        if box.west > box.east
        else some(every(starts, ends), every(_CROSSES, some(starts, ends)))
    )
    return every(between("south", lte=box.south), between("north", gte=box.north), some(along, term("width", 360)))
