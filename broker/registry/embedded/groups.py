"""Matching rows taken together by station or by a field, without reading a record."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from broker.model.fields import Field
from broker.registry.catalogue import Groups
from broker.registry.embedded.ordering import Hits
from broker.registry.embedded.segment import key_of

# Of each column after the key.
_REDUCTIONS: tuple[np.ufunc, ...] = (np.minimum, np.add, np.fmin, np.fmin, np.fmax, np.fmax, np.fmin, np.fmax)


def grouped(hits: Sequence[Hits], by: Field | None) -> Groups:
    parts = [Groups._make([np.empty(0, np.int64)] * 3 + [np.empty(0)] * 6)]
    for segment, rows, _ in hits:
        if by:
            ranks = segment.values(by).ranks(rows)
            rows, (distinct, places) = rows[ranks >= 0], np.unique(ranks[ranks >= 0], return_inverse=True)
            key = np.array(list(map(key_of, segment.values(by).keys(distinct).to_pylist())), np.int64)[places]
        else:
            key = segment.column("station")[rows]
        measures = (segment.column(name)[rows] for name in Groups._fields[3:])
        parts.append(_merged(Groups._make([key, segment.column("key")[rows], np.ones(len(rows), np.int64), *measures])))
    return _merged(Groups._make(map(np.concatenate, zip(*parts, strict=True))))


def _merged(rows: Groups) -> Groups:
    if not len(rows.key):
        return rows
    if (rows.key[1:] < rows.key[:-1]).any():
        rows = rows.take(np.argsort(rows.key, kind="stable"))
    starts = _starts(rows.key)
    reduced = (each.reduceat(column, starts) for each, column in zip(_REDUCTIONS, rows[1:], strict=True))
    return Groups._make([rows.key[starts], *reduced])


def _starts(ordered: NDArray[Any]) -> NDArray[np.intp]:
    return np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)])


def shared_codes(hits: Sequence[Hits]) -> set[str]:
    import pyarrow as pa  # slow to import, and a plain search never needs it

    stations, codes = [np.empty(0, np.int64)], [pa.array([], pa.large_string())]
    for segment, rows, _ in hits:
        rows, values = rows[_starts(segment.column("station")[rows])], segment.values(Field.STATION)
        stations.append(segment.column("station")[rows])
        codes.append(values.keys(values.ranks(rows)))
    _, once = np.unique(np.concatenate(stations), return_index=True)
    counted = pa.concat_arrays(codes).take(once).drop_null().value_counts()
    return set(counted.field("values").filter(pa.array(counted.field("counts").to_numpy() > 1)).to_pylist())
