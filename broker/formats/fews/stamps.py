"""FEWS stamps a period at its end. Our own files also note how to get back from there to each time and date."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from broker.formats.clock import MINUTE, Stamps
from broker.formats.periods import Leads, label_of, on_station_clock
from broker.formats.points import number
from broker.model.errors import FormatError, UsageError
from broker.model.record import Statistic
from broker.model.series import Times, TimeSeries, period_length, shifted
from broker.model.time import DAY, Duration, parse_duration


class Stamped(NamedTuple):
    """On the document's clock."""

    time: Times
    ranges: Times | None  # each period, where one length does not give them all
    notes: dict[str, str]


def in_utc(series: TimeSeries) -> bool:
    """A date alone is in no zone."""
    return series.zoned and not (series.dated and series.bounds is None)


def at_period_ends(series: TimeSeries) -> TimeSeries:
    """Dates stay as they are."""
    if series.bounds is None:
        return series
    if np.isnat(series.bounds[:, 1]).any():
        raise FormatError(
            f"FEWS stamps a period at its end, and that of the last value of {series.record.title!r} is unknown"
        )
    if series.dated or series.stamp == "end":
        return series
    return series.changed("times moved to the end of each period", time=series.bounds[:, 1])


def stamped(series: TimeSeries, offset: int) -> Stamped:
    """`offset` is that of the document's clock, in minutes."""
    lead = offset * in_utc(series) * MINUTE
    notes = {"time.zone": "" if in_utc(series) else "unknown"}
    if series.bounds is None:
        length = _labelled_length(series) if series.dated else Duration()
        notes |= {"time.stamp": "date" if series.dated else "as given", "time.period": str(length)}
        return Stamped(shifted(series.time, length) + lead, None, notes)
    bounds, length = series.bounds + lead, parse_duration(period_length(series))
    even = (shifted(bounds[:, 1], length, -1) == bounds[:, 0]).all()
    notes |= {"time.stamp": "end", "time.period": str(length) if even else ""}
    if series.dated and len(series):
        notes["time.date_lead"] = str((series.time[0] - series.bounds[0, 0]) // MINUTE)
    return Stamped(bounds[:, 1], None if even else bounds, notes)


def _labelled_length(series: TimeSeries) -> Duration:
    """From a date to the end of what it labels."""
    variable = series.record.variable
    if variable.statistic in (Statistic.INSTANTANEOUS, Statistic.CUMULATIVE):
        return Duration()
    length = parse_duration(variable.interval or variable.step)
    if not any(length) and parse_duration(series.step).months:
        length = parse_duration(series.step)
    # A date within a month, such as its last, is not where the period starts.
    starts = not length.months or (series.time == series.time.astype("M8[M]")).all()
    return length if length.daily_or_longer and starts else Duration(seconds=DAY)


def unstamped(
    series: TimeSeries, stamps: Stamps, ranges: Leads | None, notes: Mapping[str, str], zone: str
) -> TimeSeries:
    """The inverse of `stamped`. `ranges` count from each stamp, and `zone` serves stamps that have no offset."""
    clock, reading = stamps.clock, on_station_clock(stamps, zone)
    lead = clock - (reading.clock - reading.lead)
    bounds = None if ranges is None else (clock - lead)[:, None] + ranges
    try:
        start = shifted(clock, parse_duration(notes.get("time.period", "")), -1)
    except UsageError as error:
        raise FormatError(f"the property time.period is damaged: {error}") from error
    if notes.get("time.stamp") == "date":
        return dataclasses.replace(series, time=label_of(start), bounds=None, dated=True).spanned()
    if notes.get("time.stamp") == "end" and bounds is None:
        bounds = np.column_stack([start - lead, clock - lead])
    date_lead = number(notes.get("time.date_lead", ""))
    if date_lead is None or bounds is None:
        return dataclasses.replace(series, time=clock - lead, bounds=bounds, dated=False).spanned()
    as_written = bounds[:, 0] + lead if notes.get("time.zone") == "unknown" else bounds[:, 0]
    time = label_of(as_written + round(date_lead) * MINUTE)
    return dataclasses.replace(series, time=time, bounds=bounds, dated=True).spanned()
