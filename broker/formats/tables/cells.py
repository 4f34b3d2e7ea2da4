"""Columns of text made into a series' columns. The readers of agencies' own layouts use these too."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from broker.formats.clock import Stamps
from broker.formats.points import Columns, Status, with_word
from broker.formats.tables.numbers import Numbers
from broker.model.series import TimeSeries, concatenated


def combined(codes: Sequence[NDArray[Any]], count: int) -> NDArray[Any]:
    """A number from 0 for each distinct combination, in the order of their first rows."""
    found = np.zeros(count, np.int64)
    for each in codes:
        encoded = pa.array(found * (int(each.max(initial=0)) + 1) + each).dictionary_encode()
        found = encoded.indices.to_numpy().astype(np.int64)
    return found


def statuses(
    numbers: Numbers, flags: Sequence[pa.Array], interpret: Callable[..., Status]
) -> tuple[list[Status], NDArray[np.int32]]:
    """`interpret` takes a row's cell of each column of flags, and is called once for each combination."""
    count, words = len(numbers.value), [] if numbers.words is None else [numbers.words]
    codes = [each.dictionary_encode().indices.to_numpy() for each in (*flags, *words)]
    code = codes[0] if len(codes) == 1 else combined(codes, count)
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(code), prepend=-1))
    texts = [each.take(firsts).to_pylist() for each in (*flags, *words)]
    rows = ([each[at] for each in texts] for at in range(len(firsts)))
    found = [with_word(interpret(*row[: len(flags)]), "".join(row[len(flags) :])) for row in rows]
    return found or [Status()], code.astype(np.int32)


def points(stamps: Stamps, numbers: Numbers, flags: Sequence[pa.Array], interpret: Callable[..., Status]) -> Columns:
    return Columns(stamps, numbers.value, *statuses(numbers, flags, interpret))


def merged(pieces: Iterable[TimeSeries]) -> list[TimeSeries]:
    """A file may go on with a series under a second header."""
    runs: defaultdict[object, list[TimeSeries]] = defaultdict(list)
    for each in pieces:
        runs[each.record.identified().id, each.record.variable.written_unit, each.dated, each.zoned].append(each)
    return [concatenated(run).spanned() for run in runs.values()]


def uncertain_zone(series: TimeSeries, stated: str) -> list[str]:
    warning = f"the zone {stated[:40]!r} does not name one offset for certain, so the times stay local; set timezone"
    return [warning] * bool(stated and series.local)
