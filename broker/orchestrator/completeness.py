"""What the broker learns of a series as its values pass through: how full each day is, and when it last reported."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from broker.formats.compression import compressed, decompressed
from broker.model.record import Record
from broker.model.time import DAY, Days, Period
from broker.registry.cache import Cache

if TYPE_CHECKING:
    from broker.model.series import TimeSeries

_FULL, _UNKNOWN = 240, 255  # 240 is a whole number of hours and of quarters
_EARLIEST = -100_000  # days; in 1696
_GRACE = 6 * 3600  # after three missed steps, as providers publish late


class Lesson(msgspec.Struct):
    first: int = 0  # the day at which `fullness` starts
    fullness: bytes = b""
    nothing_before: bool = False
    own: Days | None = None  # the series' whole record
    last_value: float | None = None  # when its period ended
    patience: float = 0  # how old that may be; none for a series that has ended
    checked: float = 0  # when the provider was last asked up to the present

    @classmethod
    def load(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(decompressed(data), type=cls) if data else cls()

    def over(self, days: Days) -> NDArray[np.uint8]:
        found = np.full(days.size, _UNKNOWN, np.uint8)
        found[: max(self.first - days.start, 0) * self.nothing_before] = 0
        if known := days.shared_with(Days(self.first, self.first + len(self.fullness))):
            found[known.places_in(days.start)] = np.frombuffer(self.fullness, np.uint8)[known.places_in(self.first)]
        return found

    def completeness(self, period: Period) -> tuple[float, float]:
        """At least and at most, as a day that was never fetched may be empty or full."""
        own, days = self.own or Days(0, 0), judged_days(period)
        days = Days(days.start if period.start else own.start, days.stop if period != Period() else own.stop)
        if not (days := days.shared_with(Days(_EARLIEST, _today()))):
            return 0, 1
        fullness = self.over(days)
        unknown = np.count_nonzero(fullness == _UNKNOWN)
        least = (int(fullness.sum(dtype=np.int64)) - _UNKNOWN * unknown) / _FULL / days.size
        return least, least + unknown / days.size

    def lacks(self, period: Period, share: float) -> bool:
        return self.completeness(period)[1] < share - 1e-9

    @property
    def silence(self) -> timedelta | None:
        """The age of its last value when it was last checked, if it should have reported since."""
        if self.last_value is None or not 0 < self.patience < self.checked - self.last_value:
            return None
        return timedelta(seconds=self.checked - self.last_value)

    @property
    def last_moment(self) -> datetime | None:
        return (
            None if self.last_value is None else datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=self.last_value)
        )


def judged_days(period: Period) -> Days:
    """The future cannot be incomplete."""
    return Days.of(period).shared_with(Days(_EARLIEST, _today()))


def in_words(age: timedelta) -> str:
    return f"{age.days} days" if age.days > 1 else f"{age // timedelta(hours=1)} hours"


def _today() -> int:
    return int(time.time() // DAY)


def learn(cache: Cache, record: Record, asked: Days, pieces: Sequence["TimeSeries"]) -> None:
    from broker.model.spans import SECOND, spans  # a search only reads lessons, and must start quickly
    from broker.orchestrator.nodata import without_nodata

    held, patience = [], 0.0
    for piece in filter(len, pieces):
        variable = msgspec.structs.replace(piece.record.variable, step=record.variable.step)
        piece = without_nodata(piece.with_record(variable=variable)).in_order().without_repeats()
        starts, ends, readings, usual = spans(piece)
        if (valid := ~np.isnan(piece.value)).any():
            start, end = starts[valid] / SECOND, ends[valid] / SECOND
            held.append((start, end, (start if readings else end)[-1]))
            patience = 3 * usual / SECOND + _GRACE + 14 * 3600 * piece.local
    stated = Days.of(Period(record.start, record.end))
    edges = [int(day) for start, end, _ in held for day in (start[0] // DAY, -(-end.max() // DAY))]

    def changed(data: bytes) -> bytes:
        old = Lesson.load(data)
        own = [*edges, *(old.own or ()), *stated.bounded_edges]
        reach = [*own, *asked.bounded_edges, *((old.first, old.first + len(old.fullness)) if data else ())]
        days = Days(min(reach, default=_today()), _today()).shared_with(Days(_EARLIEST, _today()))
        fullness, seen = old.over(days), asked.shared_with(days)
        midnights = np.arange(seen.start, seen.start + seen.size + 1) * float(DAY)
        shares = [np.zeros(seen.size), *(_covered(start, end, midnights) for start, end, _ in held)]
        fullness[seen.places_in(days.start)] = np.round(np.max(shares, axis=0) * _FULL)
        lesson = Lesson(
            days.start,
            fullness.tobytes(),
            old.nothing_before or asked.start < _EARLIEST,
            Days(min(own), max(own)) if own else None,
            max([last for *_, last in held] + ([] if old.last_value is None else [old.last_value]), default=None),
            (patience or old.patience) * record.ongoing,
            time.time() if asked.start <= _today() < asked.stop else old.checked,
        )
        return compressed(msgspec.msgpack.encode(lesson, enc_hook=float))

    cache.learn(record.source, record.id, changed)


def _covered(
    start: NDArray[np.float64], end: NDArray[np.float64], midnights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The share of each day that the spans cover."""
    end = np.minimum(end, np.append(start[1:], np.inf))
    so_far = np.cumsum(end - start)
    moments, totals = np.column_stack([start, end]), np.column_stack([so_far - (end - start), so_far])
    return np.diff(np.interp(midnights, moments.ravel(), totals.ravel())).clip(0, DAY) / DAY
