"""From times as they are written to instants, date labels and period bounds."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from broker.model.errors import FormatError, UsageError
from broker.model.options import Stamp
from broker.model.record import Statistic, Variable
from broker.model.series import Times, infer_step, shifted
from broker.model.time import DAY, Duration, offset_text, parse_duration, parse_zone

Offsets = NDArray[np.float32]  # minutes east of UTC; NaN where unknown

_MINUTE = np.timedelta64(60_000_000, "us")
_HALF_DAY = np.timedelta64(12, "h")
_STAMP = re.compile(
    r"(\d{4})(?:[-/](\d\d?)(?:[-/](\d\d?)(?:[T ]+(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)?)?)?"
    r" ?(Z|UTC|GMT|[+-]\d\d?(?::?\d\d)?)?"
)


class Stamps(NamedTuple):
    clock: Times  # as written, without the offset
    offset: Offsets
    date_only: bool = False
    end_of_day: bool = False  # some time was written as 24:00

    def take(self, which: NDArray[np.intp]) -> "Stamps":
        return self._replace(clock=self.clock[which], offset=self.offset[which])


class Timing(NamedTuple):
    time: Times
    bounds: Times | None
    zoned: bool
    dated: bool
    zone: str


def parse_stamps(texts: Sequence[str | None]) -> Stamps:
    strings = pc.ascii_trim_whitespace(pa.array(texts, pa.string()))
    if strings.null_count:
        raise FormatError("a value has no time")
    try:
        return _parse_regular(strings)
    except pa.ArrowInvalid:
        clocks, offsets, dates, ends = zip(*map(_parse_stamp, strings.to_pylist()), strict=True)
        clock = pa.array(clocks, pa.timestamp("us")).to_numpy()
        return Stamps(clock, np.array(offsets, np.float32), all(dates), any(ends))


def _parse_regular(strings: pa.Array) -> Stamps:
    """Plain ISO 8601, all with an offset or all without. It is twenty times quicker than going one by one."""

    def cast(texts: pa.Array, zone: str | None = None) -> Times:
        return np.asarray(texts.cast(pa.timestamp("us", zone)).view(pa.int64())).view("M8[us]")

    if not re.search("[Z+-]", strings[0].as_py()[10:]):
        date_only = pc.max(pc.binary_length(strings)).as_py() == 10
        return Stamps(cast(strings), np.full(len(strings), np.nan, np.float32), date_only)
    utc = cast(strings, "UTC")
    offset = cast(pc.utf8_slice_codeunits(strings, 0, 16)) - utc.astype("M8[m]")
    return Stamps(utc + offset, (offset / _MINUTE).astype(np.float32))


def _parse_stamp(text: str) -> tuple[datetime, float, bool, bool]:
    try:
        if not (match := _STAMP.fullmatch(text.upper())):
            raise ValueError(text)
        year, month, day, hour, minute, second, fraction, zone = match.groups("")
        past = timedelta(hours=int(hour or 0), minutes=int(minute or 0), seconds=float(f"0{second}.{fraction}"))
        if past > timedelta(days=1) or int(minute or 0) > 59 or int(second or 0) > 60:
            raise ValueError(text)
        if zone and np.isnan(offset_minutes(zone)):
            raise ValueError(text)
        clock = datetime(int(year), int(month or 1), int(day or 1)) + past
        return clock, offset_minutes(zone), not hour, hour == "24"
    except (ValueError, OverflowError):
        raise FormatError(f"{text[:40]!r} is not an ISO 8601 time such as 2021-03-05T12:00:00+01:00") from None


def concat_stamps(batches: list[Stamps]) -> Stamps:
    if not batches:
        return Stamps(np.array([], "M8[us]"), np.array([], np.float32))
    clocks, offsets, dates, ends = zip(*batches, strict=True)
    return Stamps(np.concatenate(clocks), np.concatenate(offsets), all(dates), any(ends))


def offset_minutes(zone: str) -> float:
    """NaN unless the text is a fixed offset."""
    try:
        offset = parse_zone(zone).utcoffset(None) if zone else None
    except UsageError:
        offset = None
    return np.nan if offset is None else offset.total_seconds() / 60


def offsets_at(utc: Times, zone: str) -> NDArray[np.int64]:
    """The zone's offset in minutes at each instant; 0 without a zone."""
    if not zone or not np.isnan(offset_minutes(zone)):
        return np.full(len(utc), np.nan_to_num(offset_minutes(zone)), np.int64)
    import pandas as pd

    clock = pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).tz_localize(None)
    return np.asarray((clock.to_numpy("M8[us]") - utc) // _MINUTE)


def _zone_offsets(clock: Times, zone: str, *, dates: bool) -> Offsets:
    """The offsets of clock readings. Row order tells the two passes of a repeated hour apart."""
    if not np.isnan(fixed := offset_minutes(zone)):
        return np.full(len(clock), fixed, np.float32)
    import pandas as pd

    def offsets(summer: bool) -> Offsets:
        # Where summer time starts at midnight, a date still has a beginning.
        gap = "shift_forward" if dates else "NaT"
        zoned = pd.DatetimeIndex(clock).tz_localize(zone, np.full(len(clock), summer), gap)
        return np.asarray((clock - zoned.tz_convert(None).to_numpy("M8[us]")) / _MINUTE, np.float32)

    one, other = offsets(True), offsets(False)
    if len(skipped := clock[np.isnan(one)]):
        raise FormatError(
            f"{skipped[0].astype('M8[m]')} never happened in {zone}; "
            "if the logger ignores summer time, set timezone to a fixed offset"
        )
    offset, second_pass = np.maximum(one, other), np.minimum(one, other)
    rows = np.flatnonzero(one != other)[:: -1 if clock[0] > clock[-1] else 1]
    for hour in np.split(rows, np.flatnonzero(np.diff(clock[rows].astype("M8[D]"))) + 1):
        again = hour[1:][np.cumsum(np.diff(clock[hour]) <= np.timedelta64(0)) > 0]
        offset[again] = second_pass[again]
    return offset


def place(stamps: Stamps, variable: Variable, zone: str, stamp: Stamp, *, usual: Stamp = "") -> Timing:
    """Settle what the stamps mean.

    `zone` serves the stamps that have no offset. `stamp` is the end of its period that each one is declared
    to name, and `usual` is the format's habit where nothing is declared.
    """
    clock, offset = stamps.clock, stamps.offset.copy()
    if not len(clock):
        return Timing(clock, None, True, parse_duration(variable.interval).daily_or_longer, zone)
    if len(absurd := clock[(clock < np.datetime64("0100")) | (clock > np.datetime64("9000"))]):
        raise FormatError(f"the time {absurd[0].astype('M8[s]')} is not between the years 100 and 9000")
    if stamps.end_of_day and (variable.statistic.aggregates or variable.interval):
        stamp = "end"
    unknown = np.isnan(offset)
    if unknown.any() and zone:
        offset[unknown] = _zone_offsets(clock[unknown], zone, dates=stamps.date_only or _at_midnight(clock))
    elif unknown.any() and not unknown.all():
        raise FormatError("some times state their offset and others do not; set timezone")
    zoned = not np.isnan(offset[0])
    east = np.nan_to_num(offset).astype(np.int64) * _MINUTE
    in_utc = zoned and not east.any()
    if in_utc and zone and not _at_midnight(clock):
        east = offsets_at(clock, zone) * _MINUTE  # the station's day decides the date
        clock = clock + east
    elif zoned and not in_utc and not zone:
        zone = offset_text(int(offset.min()))

    length, dated = _period(clock, variable, stamp, stamps.date_only)
    if not dated:
        stamp, bounds = stamp or usual, None
        if stamp and any(length):
            bounds = np.sort(
                np.column_stack([clock, shifted(clock, length, -1 if stamp == "end" else 1)]) - east[:, None]
            )
        elif stamp and variable.statistic.aggregates and len(clock) > 1:
            bounds = _between(clock - east, stamp)
        return Timing(clock - east, bounds, zoned, False, zone)

    if stamps.date_only and not (length.months and stamp == "end"):
        return Timing(clock, None, zoned, True, zone)  # a date does not say when its day starts
    if not stamp and (not _at_midnight(clock) or (length.months and (clock != clock.astype("M8[M]")).any())):
        if in_utc and not zone and (clock - _dates(clock) > _HALF_DAY).any():
            return Timing(clock, None, zoned, False, zone)  # an evening in UTC may start the next day
        return Timing(_dates(clock), None, zoned, True, zone)
    if not any(length):
        return Timing(label_of(clock), None, zoned, True, zone)
    if stamp == "end":
        clock = _period_ends(clock, length)
    other = shifted(clock, length, -1 if stamp == "end" else 1)
    bounds = np.sort(np.column_stack([clock - east, other - _neighbours_offset(other, clock, east)]))
    return Timing(label_of(np.minimum(clock, other)), bounds, zoned, True, zone)


def _period_ends(clock: Times, length: Duration) -> Times:
    """23:59 closes its day, and a month's last date closes the month."""
    next_day = _dates(clock) + np.timedelta64(1, "D")
    closes = next_day - clock <= _MINUTE
    if length.months:
        closes |= (clock == _dates(clock)) & (next_day == next_day.astype("M8[M]"))
    return np.where(closes, next_day, clock)


def label_of(start: Times) -> Times:
    """The date that holds most of a period's first day."""
    return _dates(start + _HALF_DAY - np.timedelta64(1, "us"))


def _dates(clock: Times) -> Times:
    return clock.astype("M8[D]").astype("M8[us]")


def _at_midnight(clock: Times) -> bool:
    return not (clock.astype(np.int64) % (DAY * 1_000_000)).any()


def _period(clock: Times, variable: Variable, stamp: Stamp, date_only: bool) -> tuple[Duration, bool]:
    """The length of each value's period, where it can be known, and whether dates label the values."""
    statistic, declared = variable.statistic, parse_duration(variable.interval)
    midnights = _at_midnight(clock)
    if statistic in (Statistic.INSTANTANEOUS, Statistic.CUMULATIVE) and not date_only:
        dated = midnights and declared.daily_or_longer
        return declared if dated else Duration(), dated
    if any(declared):
        return declared, declared.daily_or_longer
    step = parse_duration(variable.step) if variable.step else infer_step(clock)
    if statistic.aggregates and (stamp or not midnights):
        if midnights and not any(step):
            return Duration(seconds=DAY) if stamp == "end" else Duration(), True
        return step, step.daily_or_longer
    sub_daily = any(step) and not step.daily_or_longer
    dated = date_only or (midnights and not sub_daily and (statistic.aggregates or len(clock) > 1))
    certain = statistic.aggregates and (step.months or step.seconds == DAY)
    return step if dated and certain else Duration(), dated


def _neighbours_offset(other: Times, clock: Times, east: NDArray[np.timedelta64]) -> NDArray[np.timedelta64]:
    """A period that meets the next stamp takes that stamp's offset, so the day of a clock change is right."""
    order = np.argsort(clock, kind="stable")
    neighbour = order[np.searchsorted(clock[order], other).clip(max=len(clock) - 1)]
    return np.where(clock[neighbour] == other, east[neighbour], east)


def _between(time: Times, stamp: Stamp) -> Times:
    """Uneven periods run from one stamp to the next. The outermost bound is unknown."""
    edges = np.concatenate([[np.datetime64("NaT", "us")], distinct := np.unique(time), [np.datetime64("NaT", "us")]])
    index = np.searchsorted(distinct, time) + (stamp == "start")
    return np.column_stack([edges[index], edges[index + 1]])
