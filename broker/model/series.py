"""The one series model. Readers make it and writers take it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from broker.model.errors import FormatError, Problem, UsageError
from broker.model.options import Stamp
from broker.model.record import Record
from broker.model.time import DAY, Duration, Period, iso, naive_utc, parse_duration

Times = NDArray[np.datetime64]
Mask = NDArray[np.bool_]

# Providers use these without declaring them, and no gauge reads them.
UNDECLARED_NODATA = (-9999, -99999, -999999, -9999999, -9999.9, -9999.99, -32767, -32768)
STALE = "STALE: "  # starts a warning
# In the history of a series of no stated statistic, as only its concept will show whether it holds totals.
IF_TOTALS = {each: f"if its values are totals, each time names their {each}" for each in ("start", "end")}
REPEAT_RULE = "Of values with one time, the one of best quality was kept, and of equals the last."


class Quality(IntEnum):
    """WaterML 2.0's list, from best to worst, and UNKNOWN where the provider says nothing."""

    GOOD = 1
    UNKNOWN = 2
    UNCHECKED = 3
    ESTIMATE = 4
    SUSPECT = 5
    POOR = 6
    MISSING = 7

    @property
    def label(self) -> str:
        return "" if self is Quality.UNKNOWN else self.name.lower()


class Censored(IntEnum):
    """The value is a limit, and the truth lies below or above it."""

    NO = 0
    BELOW = 1
    ABOVE = 2

    @property
    def label(self) -> str:
        return self.name.lower() if self else ""


# By their labels.
QUALITIES = {each.label: each for each in Quality if each.label}
CENSORING = {each.label: each for each in Censored}


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """A record and its points, in the provider's order.

    `time` is a date label if the series is `dated`. Otherwise it is an instant: in UTC if the series is
    `zoned`, and else as the provider wrote it. `bounds` holds the instants at which each value's period
    starts and ends, in UTC under the same condition.
    """

    record: Record
    time: Times
    value: NDArray[np.float64]  # NaN where missing
    quality: NDArray[np.int8]
    censored: NDArray[np.int8]
    flags: pa.StringArray  # the provider's own codes, separated by spaces
    bounds: Times | None = None
    zoned: bool = True
    dated: bool = False
    retrieved: datetime | None = None
    history: tuple[str, ...] = ()

    @classmethod
    def of(cls, record: Record, time: Any = (), value: Any = (), **columns: Any) -> Self:
        """A series from times and values, with defaults for the other columns."""
        value = np.asarray(value, np.float64)
        quality = np.where(np.isnan(value), Quality.MISSING, columns.pop("quality", Quality.UNKNOWN))
        columns.setdefault("censored", np.zeros(len(value), np.int8))
        columns.setdefault("flags", pa.repeat("", len(value)))
        return cls(record, np.asarray(time, "M8[us]"), value, quality.astype(np.int8), **columns)

    def __len__(self) -> int:
        return len(self.time)

    @property
    def local(self) -> bool:
        """Its times are clock readings of an unknown zone."""
        return len(self) > 0 and not (self.zoned or self.dated)

    @property
    def stale(self) -> bool:
        """It came from the cache after its time, as the provider failed."""
        return any(warning.startswith(STALE) for warning in self.record.warnings)

    @cached_property
    def step(self) -> str:
        """As declared, or else as the times show; empty where they are irregular."""
        return self.record.variable.step or str(infer_step(self.time))

    @property
    def stamp(self) -> Stamp:
        """Which end of its period each time names; a date names its start."""
        if self.bounds is None:
            return ""
        return "end" if not self.dated and (self.bounds[:, 1] == self.time).all() else "start"

    def written(self, at: int) -> str:
        """One of its times, in ISO 8601."""
        return str(self.time[at].astype("M8[D]" if self.dated else "M8[s]")) + "Z" * (self.zoned and not self.dated)

    def take(self, which: Mask | NDArray[np.intp]) -> Self:
        return replace(
            self,
            time=self.time[which],
            value=self.value[which],
            quality=self.quality[which],
            censored=self.censored[which],
            flags=self.flags.filter(pa.array(which)) if which.dtype == bool else self.flags.take(which),
            bounds=None if self.bounds is None else self.bounds[which],
        )

    def in_order(self) -> Self:
        ordered = (self.time[1:] >= self.time[:-1]).all()
        return self if ordered else self.take(np.argsort(self.time, kind="stable"))

    def without_repeats(self) -> Self:
        """Of a series in order."""
        if not (self.time[1:] == self.time[:-1]).any():
            return self
        order = np.lexsort((-self.quality, self.time))
        kept = self.take(order[np.append(self.time[order][1:] != self.time[order][:-1], True)])
        return kept.changed(f"{len(self) - len(kept)} values with repeated times left out. {REPEAT_RULE}")

    def stamped_at_start(self) -> Self:
        if self.dated or self.bounds is None or np.isnat(self.bounds).any() or (self.bounds[:, 0] == self.time).all():
            return self
        return self.changed("times moved to the start of each period", time=self.bounds[:, 0])

    def changed(self, how: str, **fields: Any) -> Self:
        return replace(self, history=(*self.history, how), **fields)

    def flagged(self, where: Mask, flag: str) -> Self:
        if not where.any():
            return self
        import pyarrow.compute as pc

        marked = pc.utf8_ltrim(pc.binary_join_element_wise(self.flags, flag, " "), " ")
        return replace(self, flags=pc.if_else(where, marked, self.flags))

    def with_record(self, **fields: Any) -> Self:
        return replace(self, record=msgspec.structs.replace(self.record, **fields))

    def warned(self, *warnings: str) -> Self:
        return self.with_record(warnings=(*self.record.warnings, *warnings))

    def spanned(self) -> Self:
        """With its record's period set to that of its points."""
        if not len(self):
            return self
        zone = UTC if self.zoned and not self.dated else None
        start, end = (moment.item().replace(tzinfo=zone) for moment in (self.time.min(), self.time.max()))
        return self.with_record(start=start, end=end)

    def provenance(self) -> dict[str, str]:
        """What every output says about the series."""
        record = self.record
        facts = {
            "source": record.source,
            "licence": record.licence,
            "attribution": record.attribution,
            "retrieved": iso(self.retrieved),
            "history": "; ".join(self.history),
            "warnings": "; ".join(record.warnings),
        }
        return {name: text for name, text in facts.items() if text}


@dataclass(frozen=True)
class Bundle:
    """The series of one document or answer, and what it should hold but does not."""

    series: Sequence[TimeSeries] = ()  # each may be loaded from disk when it is asked for
    problems: Sequence[Problem] = ()
    passed_over: Sequence[Problem] = ()  # left out on purpose

    @property
    def partial_note(self) -> str:
        return "PARTIAL. Missing: " + "; ".join(map(str, self.problems)) if self.problems else ""


def within(time: Times, period: Period, *, dated: bool = False) -> Mask:
    """Which times fall in the period. Date labels are compared with its dates as they were written."""
    start, end = (
        np.datetime64(bound.date() if dated else naive_utc(bound), "us") if bound else None
        for bound in (period.start, period.end)
    )
    inside = np.ones(len(time), bool)
    if start is not None:
        inside &= time >= start
    if end is not None:
        inside &= time <= end
    return inside


def shifted(time: Times, by: Duration, count: int | NDArray[np.int_] = 1) -> Times:
    """`count` durations later. Months keep the day, or end on their last."""
    if by.months:
        day, month = time.astype("M8[D]"), time.astype("M8[M]")
        target = month + count * by.months
        time = np.minimum(target.astype("M8[D]") + (day - month), (target + 1).astype("M8[D]") - 1) + (time - day)
    return time + count * np.timedelta64(round(by.seconds * 1e6), "us")


def infer_step(time: Times) -> Duration:
    """The spacing that most neighbours have and every gap is a multiple of; none if there is no such."""
    gaps = np.diff(time).astype(np.int64)
    gaps = gaps[gaps > 0] if (gaps >= 0).all() else np.diff(np.unique(time)).astype(np.int64)
    if not len(gaps):
        return Duration()
    monthly = gaps.min() >= 27 * DAY * 1e6 and len(gaps) > 1
    if monthly:
        # A day's lead puts the first and the last day of a month, in any zone, near a month's start.
        nudged = np.unique(time) + np.timedelta64(2, "D")
        into_month = nudged - nudged.astype("M8[M]")
        monthly = into_month.max() - into_month.min() <= np.timedelta64(1, "D")
        gaps = np.diff(nudged.astype("M8[M]")).astype(np.int64) if monthly else gaps
    least = int(gaps.min())
    if not least or (gaps % least).any() or (gaps == least).mean() < 0.5:
        return Duration()
    return Duration(months=least) if monthly else Duration(seconds=least / 1e6)


def period_length(series: TimeSeries) -> str:
    """How long each value's period is, as declared or as its bounds show."""
    if series.record.variable.interval or series.bounds is None or not len(series):
        return series.record.variable.interval
    start, end = series.bounds.T
    for length in filter(any, (parse_duration(series.step), Duration(seconds=DAY))):
        slack = np.timedelta64(1 if series.dated else 0, "h")  # for a change of summer time
        if series.dated and length.months or (abs(shifted(start, length) - end) <= slack).all():
            return str(length)
    return ""


def join(pieces: Sequence[TimeSeries]) -> TimeSeries:
    """One series from its pieces, oldest first, in one unit. Each replaces the whole window that it spans."""
    pieces = [piece for piece in pieces if len(piece)] or pieces[-1:]
    newest = pieces[-1]
    if len(pieces) == 1:
        return newest
    if len({(piece.dated, piece.local) for piece in pieces}) > 1:
        raise FormatError(
            f"some pieces of {newest.record.title!r} state their time zone and others do not; set timezone"
        )
    starts, ends = np.array([(piece.time.min(), piece.time.max()) for piece in pieces]).T
    kept = []
    for index, piece in enumerate(pieces):
        overlapping = np.flatnonzero((starts <= ends[index]) & (ends >= starts[index]))
        for newer in overlapping[overlapping > index]:
            piece = piece.take((piece.time < starts[newer]) | (piece.time > ends[newer]))
        kept.append(piece)
    joined = concatenated(kept)
    return joined.changed(f"joined from {len(kept)} pieces, the newer replacing the older").in_order().spanned()


def concatenated(pieces: Sequence[TimeSeries]) -> TimeSeries:
    """Their points one after another, under the last one's record."""
    last = pieces[-1]
    if len(pieces) == 1:
        return last
    bounds = [piece.bounds for piece in pieces if piece.bounds is not None and piece.zoned == last.zoned]
    return replace(
        last,
        **{
            column: np.concatenate([getattr(piece, column) for piece in pieces])
            for column in ("time", "value", "quality", "censored")
        },
        flags=pa.concat_arrays([piece.flags for piece in pieces]),
        bounds=np.concatenate(bounds) if len(bounds) == len(pieces) else None,
        history=tuple(dict.fromkeys(line for piece in pieces for line in piece.history)),
    )


def require_zone(series: TimeSeries, why: str) -> None:
    if series.local:
        raise UsageError(
            f"{series.record.title or series.record.id!r} has local times of unknown zone, and {why}; "
            "set timezone (such as timezone=+01:00) for its source"
        )


def check_joinable(series: Iterable[TimeSeries]) -> None:
    """Instants and clock readings of unknown zone cannot share a time axis."""
    kinds = {each.local: each for each in series if len(each) and not each.dated}
    if len(kinds) > 1:
        require_zone(kinds[True], "cannot share a time axis with series in UTC")
