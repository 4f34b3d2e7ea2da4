"""The query tree, compiled to masks over one segment."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from broker.model.errors import UsageError
from broker.model.query import And, Field, Ids, InBox, InPolygon, Is, Not, Or, Query, StationIds, Text
from broker.model.record import Box
from broker.model.text import query_terms
from broker.model.time import Period
from broker.registry.embedded.segment import ANYWHERE, IN_TITLE, Mask, Rows, Segment, field_term, key_of, seconds

_CELLS = 128


class Matcher:
    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._texts: dict[Query, Mask] = {}

    def match(self, query: Query) -> Mask:
        segment = self._segment
        match query:
            case And(parts):
                mask = np.ones(segment.size, bool)
                for part in parts:
                    mask &= self.match(part)
                    if not mask.any():
                        break
                return mask
            case Or(parts):
                mask = np.zeros(segment.size, bool)
                for part in parts:
                    mask |= self.match(part)
                return mask
            case Not(part):
                return ~self.match(part)
            case Text(words, literal=True):
                if query not in self._texts:
                    self._texts[query] = self._words(words, ANYWHERE)
                return self._texts[query]
            case Is(Field.SOURCE | Field.KIND as field, values):  # in every query, through the gate
                return segment.remembered(query, lambda: segment.holding(field_term(field, each) for each in values))
            case Is(field, values):
                return segment.holding(field_term(field, value) for value in values)
            case Ids(values):
                return _among(segment.column("key"), values)
            case StationIds(values):
                return _among(segment.column("station"), values)
            case InBox(box, wholly):
                return self._in_box(box, wholly)
            case InPolygon(wkt):
                return segment.remembered(query, lambda: self._in_polygon(wkt))
            case Period(start, end):
                return (segment.column("start") <= (seconds(end) if end else np.inf)) & (
                    segment.column("end") >= (seconds(start) if start else -np.inf)
                )
        raise UsageError(f"the catalogue cannot apply {query!r}")

    def ranks(self, query: Query, rows: Rows) -> NDArray[np.int16] | None:
        """Lower is better: each searched text counts once if a record has it, and again if its title does."""
        hits = [mask for text in _wanted_texts(query) for mask in (self.match(text), self._words(text.words, IN_TITLE))]
        return -np.sum(hits, axis=0, dtype=np.int16)[rows] if hits else None

    def _words(self, words: str, where: str) -> Mask:
        mask = np.full(self._segment.size, bool(query_terms(words)))
        for word in words.split():
            terms = query_terms(word)
            for number, term in enumerate(terms, 1):
                mask &= self._segment.holding([where + term], prefix=word.endswith("*") and number == len(terms))
        return mask

    def _in_box(self, box: Box, wholly: bool) -> Mask:
        sides: list[NDArray[np.float64]] = [self._segment.column(side) for side in Box._fields]
        west, south, east, north = sides
        if wholly:
            inside = (south >= box.south) & (north <= box.north)
            starts_in, ends_in, crosses = west >= box.west, east <= box.east, west > east
            if box.west > box.east:
                return inside & ((starts_in & ends_in) | (~crosses & (starts_in | ends_in)))
            return inside if box.east - box.west == 360 else inside & starts_in & ends_in & ~crosses
        inside = (north >= box.south) & (south <= box.north)
        left, right, crosses = west <= box.east, east >= box.west, west > east
        if box.west > box.east:
            return inside & (left | right | crosses)
        return inside & ((left & right) | (crosses & (left | right)))

    def _in_polygon(self, wkt: str) -> Mask:
        import shapely

        polygon = shapely.from_wkt(wkt)
        if polygon.is_empty:
            return np.zeros(self._segment.size, bool)
        shapely.prepare(polygon)
        rows = np.flatnonzero(self._in_box(Box(*polygon.bounds), False))
        west, south, east, north = (self._segment.column(side)[rows] for side in Box._fields)
        moved = np.append(True, (west[1:] != west[:-1]) | (south[1:] != south[:-1]))[: len(rows)]
        hit = _points_in(polygon, west[moved], south[moved])[moved.cumsum() - 1]  # a station's rows are neighbours
        areas = np.flatnonzero(~hit & ((west != east) | (south != north)))
        west, south, east, north = west[areas], south[areas], east[areas], north[areas]
        for left, right in ((west, np.where(west > east, 180, east)), (np.where(west > east, -180, west), east)):
            hit[areas] |= shapely.intersects(polygon, shapely.box(left, south, right, north))
        return self._segment.mask(rows[hit])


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


def _wanted_texts(query: Query) -> Iterator[Text]:
    if isinstance(query, Text):
        yield query
    elif isinstance(query, And | Or):
        for part in query.parts:
            yield from _wanted_texts(part)
