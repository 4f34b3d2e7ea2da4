"""What a provider gave for some days of a series, and when each of its values was first seen as it is."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from broker.formats.compression import compressed, decompressed
from broker.formats.packed import pack, unpack
from broker.model.series import TimeSeries, concatenated
from broker.model.spans import SECOND, micros
from broker.model.time import DAY, Days, iso
from broker.registry.cache import Stored


class Change(IntEnum):
    NEW = 0
    REVISED = 1
    WITHDRAWN = 2


# One row for each distinct time, in order: the time, when its last change was noticed, and that change.
Ledger = NDArray[np.int64]
_NO_LEDGER: Ledger = np.empty((0, 3), np.int64)


class Window(NamedTuple):
    days: Days
    fetched: float
    pieces: Sequence[TimeSeries]
    ledger: Ledger = _NO_LEDGER

    @classmethod
    def load(cls, stored: Stored) -> Self:
        pieces, ledger = msgspec.msgpack.decode(stored.data)
        differences = np.frombuffer(decompressed(ledger), np.int64).reshape(-1, 3)
        return cls(stored.days, stored.fetched, unpack(pieces), differences.cumsum(axis=0))

    def stored(self) -> Stored:
        ledger = compressed(np.diff(self.ledger, axis=0, prepend=0).tobytes())
        return Stored(self.days, self.fetched, msgspec.msgpack.encode((pack(self.pieces), ledger)))

    def cut(self, days: Days) -> "Window":
        days = days.shared_with(self.days)

        def inside(time: NDArray[np.int64]) -> NDArray[np.bool_]:
            return (time >= days.start * DAY * SECOND) & (time < days.stop * DAY * SECOND)

        pieces = [each if (kept := inside(micros(each.time))).all() else each.take(kept) for each in self.pieces]
        return Window(days, self.fetched, pieces, self.ledger[inside(self.ledger[:, 0])])

    def in_parts(self, points: int) -> list["Window"]:
        """Of one piece that is in order: whole days with about that many points."""
        (piece,) = self.pieces
        day = micros(piece.time) // (DAY * SECOND)
        edges = [self.days.start, *np.unique(day[points::points]).tolist(), self.days.stop]
        return [
            self._replace(days=Days(*days), pieces=[piece.take(np.arange(*np.searchsorted(day, days)))])
            for days in pairwise(edges)
        ]

    def without(self, days: Days) -> list["Window"]:
        return [self.cut(rest) for rest in self.days.without([days])]

    def noting_changes_from(self, older: Sequence["Window"]) -> "Window":
        older = [each.cut(self.days) for each in older]
        known = ledger_of(older)
        times = np.union1d(known[:, 0], np.concatenate([known[:0, 0], *(micros(each.time) for each in self.pieces)]))
        before, after = digests([each for window in older for each in window.pieces], times), digests(
            self.pieces, times
        )
        change = np.where(after == 0, Change.WITHDRAWN, np.where(before == 0, Change.NEW, Change.REVISED))
        ledger = np.column_stack([times, np.full(len(times), int(self.fetched * SECOND)), change])
        places = np.searchsorted(times, known[:, 0])
        same = (before == after)[places]
        ledger[places[same]] = known[same]
        return self._replace(ledger=ledger)


def ledger_of(windows: Sequence[Window]) -> Ledger:
    return np.concatenate([_NO_LEDGER, *(window.ledger for window in windows)])


def changed_since(series: TimeSeries, ledger: Ledger, since: datetime) -> TimeSeries:
    recent = ledger[ledger[:, 1] >= since.timestamp() * SECOND]
    return changes_in(series, recent).changed(f"only what has changed since {iso(since)}")


def changes_in(series: TimeSeries, ledger: Ledger) -> TimeSeries:
    """The points that are new or revised, and a missing value for each that was withdrawn."""
    revised, gone = (ledger[ledger[:, 2] == change, 0] for change in (Change.REVISED, Change.WITHDRAWN))
    kept = series.take(np.isin(micros(series.time), ledger[:, 0]))
    time, bounds = gone.view("M8[us]"), series.bounds
    if bounds is not None and len(series):  # as long as its neighbour's
        bounds = time[:, None] + (bounds - series.time[:, None])[np.searchsorted(series.time[:-1], time)]
    elif len(gone):
        bounds = None
    withdrawn = TimeSeries.of(series.record, time, np.full(len(gone), np.nan), bounds=bounds, zoned=series.zoned)
    parts = [
        withdrawn.flagged(np.ones(len(gone), bool), "withdrawn"),
        kept.flagged(np.isin(micros(kept.time), revised), "revised"),
    ]
    return concatenated(parts).in_order()


def digests(pieces: Sequence[TimeSeries], times: NDArray[np.int64]) -> NDArray[np.uint64]:
    """Of all that is said at each time; 0 where nothing is."""
    found = np.zeros(len(times), np.uint64)
    for piece in pieces:
        flags, variable = piece.flags.dictionary_encode(), piece.record.variable
        about = [
            1 + zlib.crc32(repr((text, variable.written_unit, variable.datum)).encode())
            for text in flags.dictionary.to_pylist()
        ]
        mixed = np.array(about, np.int64).view(np.uint64)[flags.indices.to_numpy()]
        bits = np.where(np.isnan(piece.value), np.nan, piece.value).view(np.uint64)
        for column in (bits, piece.quality.astype(np.uint64), piece.censored.astype(np.uint64)):
            mixed = (mixed ^ column) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        np.add.at(found, np.searchsorted(times, micros(piece.time)), mixed)
    return found


def stitched(windows: Sequence[Window]) -> list[TimeSeries] | None:
    """The pieces that one request for all the days would give. None if the windows' times were read in unlike ways."""
    runs: defaultdict[tuple[object, ...], list[TimeSeries]] = defaultdict(list)
    for window in windows:
        seen = Counter[tuple[str, ...]]()
        for piece in window.pieces:
            seen[kind := (piece.record.id, piece.record.variable.written_unit)] += 1
            runs[*kind, seen[kind]].append(piece)
    filled = [[piece for piece in run if len(piece)] or run[-1:] for run in runs.values()]
    if any(len({(piece.dated, piece.zoned, piece.stamp) for piece in run}) > 1 for run in filled):
        return None
    return list(map(concatenated, filled))
