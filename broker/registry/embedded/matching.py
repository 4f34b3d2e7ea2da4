"""The query tree, compiled to masks over one segment."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from broker.model import query as q
from broker.model.errors import UsageError
from broker.model.fields import Field
from broker.model.patterns import word_patterns
from broker.model.query import Query
from broker.model.record import Box, Record
from broker.model.text import query_terms
from broker.model.time import DAY, Period
from broker.registry.embedded.segment import (
    ANYWHERE,
    IN_TITLE,
    TABLES,
    Row,
    Rows,
    Segment,
    key_of,
    open_segments,
    seconds,
    write_segment,
)
from broker.registry.embedded.values import Mask

_CELLS = 128


def matches(records: Sequence[Record], *queries: Query) -> list[list[bool]]:
    """For each query, which of the records it would find if they were in the catalogue."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(TABLES)
        write_segment(
            database, (Row(key_of(each.station_id or each.id), key_of(each.id), 0, 0, each) for each in records)
        )
        segments = open_segments(database, {})
        return [[hit for each in segments for hit in Matcher(each).match(query).tolist()] for query in queries]


class Matcher:
    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._texts: dict[Query, Mask] = {}

    def match(self, query: Query) -> Mask:
        segment = self._segment
        match query:
            case q.And(parts):
                mask = np.ones(segment.size, bool)
                for part in parts:
                    mask &= self.match(part)
                    if not mask.any():
                        break
                return mask
            case q.Or(parts):
                mask = np.zeros(segment.size, bool)
                for part in parts:
                    mask |= self.match(part)
                return mask
            case q.Not(part):
                return ~self.match(part)
            case q.Text(words, literal=True):
                if query not in self._texts:
                    self._texts[query] = self._words(words, ANYWHERE)
                return self._texts[query]
            case q.Is(Field.SOURCE | Field.KIND as field, values):  # in every query, through the gate
                return segment.remembered(query, lambda: segment.values(field).among(values, True))
            case q.Is(field, values):
                return segment.values(field).among(values, not field.is_name)
            case q.Compare(field, "=", value, match_case):
                return segment.values(field).among([value], match_case)
            case q.Compare(field, operator, value):
                return segment.values(field).beyond(operator, value)
            case q.Like(field, pattern, match_case):
                return segment.values(field).like(pattern, match_case)
            case q.WordsLike(pattern):
                mask = np.full(segment.size, bool(word_patterns(pattern)) or set(pattern) == {"%"})
                for word in word_patterns(pattern):
                    wild = "%" in word or "_" in word
                    mask &= segment.holding_like(word) if wild else segment.holding(ANYWHERE + word)
                return mask
            case q.Ids(values):
                return _among(segment.column("key"), values)
            case q.StationIds(values):
                return _among(segment.column("station"), values)
            case q.InBox(box, wholly):
                return _inside(self._boxes(), box) if wholly else _touching(self._boxes(), box)
            case q.AroundBox(box):
                return _inside(box, self._boxes())
            case q.InPolygon(wkt, wholly):
                return segment.remembered(query, lambda: self._in_polygon(wkt, wholly))
            case Period(start, end):
                return (segment.column("start") <= (seconds(end) if end else np.inf)) & (
                    segment.column("end") >= (seconds(start) if start else -np.inf)
                )
            case q.Lasts(Period(start, end), days):
                first = np.maximum(segment.column("start"), seconds(start) if start else -np.inf)
                last = np.minimum(segment.column("end"), min(seconds(end) if end else np.inf, time.time()))
                return last - first >= days * DAY  # type: ignore[no-any-return]
        raise UsageError(f"the catalogue cannot apply {query!r}")

    def ranks(self, query: Query, rows: Rows) -> NDArray[np.int16] | None:
        """Lower is better: each searched text counts once if a record has it, and again if its title does."""
        hits = [mask for text in wanted_texts(query) for mask in (self.match(text), self._words(text.words, IN_TITLE))]
        return -np.sum(hits, axis=0, dtype=np.int16)[rows] if hits else None

    def _words(self, words: str, where: str) -> Mask:
        mask = np.full(self._segment.size, bool(query_terms(words)))
        for word in words.split():
            terms = query_terms(word)
            for number, term in enumerate(terms, 1):
                mask &= self._segment.holding(where + term, prefix=word.endswith("*") and number == len(terms))
        return mask

    def _boxes(self) -> list[NDArray[np.float64]]:
        return [self._segment.column(side) for side in Box._fields]

    def _in_polygon(self, wkt: str, wholly: bool) -> Mask:
        import shapely

        polygon = shapely.from_wkt(wkt)
        if polygon.is_empty:
            return np.zeros(self._segment.size, bool)
        shapely.prepare(polygon)
        rows = np.flatnonzero(_touching(self._boxes(), Box(*polygon.bounds)))
        west, south, east, north = (side[rows] for side in self._boxes())
        moved = np.append(True, (west[1:] != west[:-1]) | (south[1:] != south[:-1]))[: len(rows)]
        hit = _points_in(polygon, west[moved], south[moved])[moved.cumsum() - 1]  # a station's rows are neighbours
        # One corner settles the rest.
        areas = np.flatnonzero((hit == wholly) & ((west != east) | (south != north)))
        west, south, east, north = west[areas], south[areas], east[areas], north[areas]
        halves = (west, np.where(west > east, 180, east)), (np.where(west > east, -180, west), east)
        test, combine = (shapely.covers, np.all) if wholly else (shapely.intersects, np.any)
        hit[areas] = combine([test(polygon, shapely.box(left, south, right, north)) for left, right in halves], axis=0)
        return self._segment.mask(rows[hit])


def _touching(boxes: Sequence[NDArray[np.float64]], box: Box) -> Mask:
    west, south, east, north = boxes
    level = (north >= box.south) & (south <= box.north)
    left, right, crosses = west <= box.east, east >= box.west, west > east
    if box.west > box.east:
        return level & (left | right | crosses)
    return level & ((left & right) | (crosses & (left | right)))


def _inside(inner: Sequence[Any], outer: Sequence[Any]) -> Mask:
    """Either may be one box, or columns of sides."""
    (west, south, east, north), (left, bottom, right, top) = inner, outer
    starts_in, ends_in = west >= left, east <= right
    crosses, around = np.greater(west, east), np.greater(left, right)
    along = (starts_in & ends_in & (around | ~crosses)) | (around & ~crosses & (starts_in | ends_in))
    return (south >= bottom) & (north <= top) & (along | (right - left == 360))  # type: ignore[no-any-return]


def _among(keys: Rows, ids: tuple[str, ...]) -> Mask:
    wanted = np.sort(np.array([key_of(id) for id in ids], np.int64))
    if len(wanted) < 20:
        return np.isin(keys, wanted)
    # A table of the low bits rules out most rows, far quicker than sorting them.
    table = np.zeros(1 << 20, bool)
    table[wanted & 0xFFFFF] = True
    mask = table[keys & 0xFFFFF]
    mask[mask] = np.isin(keys[mask], wanted)
    return mask  # type: ignore[no-any-return]


def _points_in(polygon: Any, x: NDArray[np.float64], y: NDArray[np.float64]) -> Mask:
    """Exact. Among many points, only those in a grid cell near the outline are tested one by one."""
    import shapely

    west, south, east, north = polygon.bounds
    size = max(east - west, north - south) / _CELLS
    if len(x) < _CELLS**2 or not size or polygon.boundary is None or polygon.length > 1e6 * size:
        return np.asarray(shapely.intersects_xy(polygon, x, y))

    def cells(x: NDArray[np.float64], y: NDArray[np.float64]) -> tuple[Rows, Rows]:
        column, row = (
            ((along - edge) / size + 1).astype(np.int64).clip(0, _CELLS + 2) for along, edge in ((x, west), (y, south))
        )
        return column, row

    near = np.zeros((_CELLS + 3, _CELLS + 3), bool)
    near[cells(*shapely.get_coordinates(shapely.segmentize(polygon.boundary, size)).T)] = True
    for axis in (0, 1):
        near |= np.roll(near, 1, axis) | np.roll(near, -1, axis)
    middles = (np.arange(_CELLS + 3) - 0.5) * size
    cell = cells(x, y)
    inside, unsure = shapely.intersects_xy(polygon, west + middles[:, None], south + middles)[cell], near[cell]
    inside[unsure] = shapely.intersects_xy(polygon, x[unsure], y[unsure])
    return np.asarray(inside)


def wanted_texts(query: Query) -> Iterator[q.Text]:
    if isinstance(query, q.Text):
        yield query
    elif isinstance(query, q.And | q.Or):
        for part in query.parts:
            yield from wanted_texts(part)
