"""Times as they are written, and the offsets of zones."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from broker.model.errors import FormatError, UsageError
from broker.model.series import Times
from broker.model.time import parse_zone

Offsets = NDArray[np.float32]  # minutes east of UTC; NaN where unknown

MINUTE = np.timedelta64(60_000_000, "us")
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


def parse_stamps(texts: Sequence[str | None] | pa.Array) -> Stamps:
    strings = pc.ascii_trim_whitespace(texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string()))
    if strings.null_count:
        raise FormatError("a value has no time")
    try:
        return _parse_regular(strings)
    except pa.ArrowInvalid:
        clocks, offsets, dates, ends = zip(*map(parse_stamp, strings.to_pylist()), strict=True)
        clock = pa.array(clocks, pa.timestamp("us")).to_numpy()
        return Stamps(clock, np.array(offsets, np.float32), all(dates), any(ends))


def _parse_regular(strings: pa.Array) -> Stamps:
    """Plain ISO 8601, all with an offset or all without. Arrow parses the whole batch at once."""

    def cast(texts: pa.Array, zone: str | None = None) -> Times:
        return np.asarray(texts.cast(pa.timestamp("us", zone)).view(pa.int64())).view("M8[us]")

    if not re.search("[Z+-]", strings[0].as_py()[10:]):
        date_only = pc.max(pc.binary_length(strings)).as_py() == 10
        return Stamps(cast(strings), np.full(len(strings), np.nan, np.float32), date_only)
    utc = cast(strings, "UTC")
    offset = cast(pc.utf8_slice_codeunits(strings, 0, 16)) - utc.astype("M8[m]")
    return Stamps(utc + offset, (offset / MINUTE).astype(np.float32))


def parse_stamp(text: str) -> tuple[datetime, float, bool, bool]:
    """The clock, the offset, whether it is only a date, and whether it is 24:00. For one time, Arrow is far slower."""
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

    _check_range(utc, zone)
    clock = pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).tz_localize(None)
    return np.asarray((clock.to_numpy("M8[us]") - utc) // MINUTE)


def zone_offsets(clock: Times, zone: str, *, dates: bool) -> Offsets:
    """The offsets of clock readings. Row order tells the two passes of a repeated hour apart."""
    if not np.isnan(fixed := offset_minutes(zone)):
        return np.full(len(clock), fixed, np.float32)
    import pandas as pd

    _check_range(clock, zone)

    def offsets(summer: bool) -> Offsets:
        # Where summer time starts at midnight, a date still has a beginning.
        gap = "shift_forward" if dates else "NaT"
        zoned = pd.DatetimeIndex(clock).tz_localize(zone, np.full(len(clock), summer), gap)
        return np.asarray((clock - zoned.tz_convert(None).to_numpy("M8[us]")) / MINUTE, np.float32)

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


def _check_range(time: Times, zone: str) -> None:
    if ((time < np.datetime64("1700")) | (time > np.datetime64("2200"))).any():
        raise FormatError(f"the rules of {zone} are known from 1700 to 2200; set timezone to a fixed offset")
