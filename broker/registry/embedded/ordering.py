"""The first of the matching rows, across segments. Each is given as a cursor: rank, station and key."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.model.fields import Sort
from broker.registry.catalogue import Cursor
from broker.registry.embedded.segment import Rows, Segment


class Hits(NamedTuple):
    segment: Segment
    rows: Rows
    ranks: NDArray[np.int16] | None = None  # lower is better


def by_rank(hits: Sequence[Hits], after: Cursor | None, wanted: int) -> Rows:
    found: Rows = np.concatenate([_best(each, after, wanted) for each in hits])
    if len(hits) > 1:
        found = found[np.lexsort(found.T[::-1])]
    return found


def _best(hits: Hits, after: Cursor | None, wanted: int) -> Rows:
    """A segment's rows are already in the order of their stations and keys."""
    segment, rows, ranks = hits
    if ranks is None:
        ranks = np.zeros(len(rows), np.int16)
    if after:
        station, key = segment.column("station"), segment.column("key")
        low, high = np.searchsorted(station, after.station), np.searchsorted(station, after.station, "right")
        passed = np.searchsorted(rows, low + np.searchsorted(key[low:high], after.record, "right"))
        follows = ranks >= after.rank
        follows[:passed] = ranks[:passed] > after.rank
        rows, ranks = rows[follows], ranks[follows]
    chosen: Rows | slice = np.argsort(ranks, kind="stable")[:wanted] if ranks.any() else slice(wanted)
    return _cursors(segment, rows[chosen], ranks[chosen])


def by_fields(hits: Sequence[Hits], order: Sequence[Sort], wanted: int) -> Rows:
    firsts = [(segment, _first(segment, rows, order, wanted)) for segment, rows, _ in hits]
    found: Rows = np.concatenate([_cursors(segment, rows, np.zeros(len(rows), np.int16)) for segment, rows in firsts])
    if len(hits) == 1:
        return found
    import pyarrow as pa
    import pyarrow.compute as pc

    # Ranks hold only within a segment, so the few rows that are left are compared by their texts.
    columns = [
        pa.chunked_array([segment.values(field).keys(segment.values(field).ranks(rows)) for segment, rows in firsts])
        for field, _ in order
    ]
    directions = ["descending" if descending else "ascending" for _, descending in order] + ["ascending"] * 2
    names = list(map(str, range(len(directions))))
    table = pa.table([*columns, found[:, 1].copy(), found[:, 2].copy()], names)
    places: Rows = pc.sort_indices(table, list(zip(names, directions, strict=True))).to_numpy()
    return found[places]


def _first(segment: Segment, rows: Rows, order: Sequence[Sort], wanted: int) -> Rows:
    def keys(sort: Sort) -> NDArray[np.int64]:
        ranks = segment.values(sort.field).ranks(rows)
        return -ranks if sort.descending else ranks.view(np.uint32)  # either way, -1 comes last

    if wanted < len(rows):
        primary = keys(order[0])
        rows = rows[primary <= np.partition(primary, wanted)[wanted]]
    return rows[np.lexsort([keys(sort) for sort in reversed(order)])[:wanted]]  # type: ignore[no-any-return]


def _cursors(segment: Segment, rows: Rows, ranks: NDArray[np.int16]) -> Rows:
    return np.array([ranks, segment.column("station").take(rows), segment.column("key").take(rows)]).T
