"""What a series' stamps mean: instants or date labels, and the bounds of each value's period."""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.formats.clock import MINUTE, Stamps, offsets_at, zone_offsets
from broker.model.errors import FormatError
from broker.model.options import Stamp
from broker.model.record import Statistic, Variable
from broker.model.series import Times, TimeSeries, infer_step, shifted
from broker.model.time import DAY, Duration, offset_text, parse_duration

_HALF_DAY = np.timedelta64(12, "h")
Leads = NDArray[np.timedelta64]  # of a clock over UTC


class Timing(NamedTuple):
    time: Times
    bounds: Times | None
    dated: bool


class Reading(NamedTuple):
    """Stamps on the clock that decides their dates."""

    clock: Times
    lead: Leads
    zoned: bool
    zone: str


def on_station_clock(stamps: Stamps, zone: str) -> Reading:
    """`zone` serves the stamps that have no offset."""
    clock, offset = stamps.clock, stamps.offset.copy()
    if len(absurd := clock[(clock < np.datetime64("0100")) | (clock > np.datetime64("3800"))]):
        raise FormatError(f"the time {absurd[0].astype('M8[s]')} is not between the years 100 and 3800")
    unknown = np.isnan(offset)
    if unknown.any() and zone:
        offset[unknown] = zone_offsets(clock[unknown], zone, dates=_at_midnight(clock))
    elif unknown.any() and not unknown.all():
        raise FormatError("some times state their offset and others do not; set timezone")
    lead = np.nan_to_num(offset).astype(np.int64) * MINUTE
    if lead.any():
        return Reading(clock, lead, True, zone or offset_text(int(offset.min())))
    if zone and not _at_midnight(clock):
        lead = offsets_at(clock, zone) * MINUTE
    return Reading(clock + lead, lead, not np.isnan(offset).any(), zone)


def place(stamps: Stamps, reading: Reading, variable: Variable, stamp: Stamp, usual: Stamp) -> Timing:
    """`stamp` is the end of its period that each time is declared to name; `usual` is the format's habit."""
    if not len(reading.clock):
        return Timing(reading.clock, None, parse_duration(variable.interval).daily_or_longer)
    unsaid_days = variable.statistic is Statistic.UNKNOWN and _at_midnight(reading.clock)
    if stamps.end_of_day and (variable.statistic.aggregates or variable.interval or unsaid_days):
        stamp = "end"
    length, dated = _period(reading.clock, variable, stamp, stamps.date_only)
    if not dated:
        return _instants(reading, length, stamp or usual, variable.statistic)
    if stamps.date_only and not (length.months and stamp == "end"):
        return Timing(reading.clock, None, True)  # a date does not say when its day starts
    return _labels(reading, length, stamp)


def _instants(reading: Reading, length: Duration, stamp: Stamp, statistic: Statistic) -> Timing:
    time, bounds = reading.clock - reading.lead, None
    if stamp and any(length):
        bounds = np.sort(np.column_stack([time, shifted(time, length, -1 if stamp == "end" else 1)]))
    elif stamp and statistic.aggregates and len(time) > 1:
        bounds = _between(time, stamp)
    return Timing(time, bounds, False)


def _labels(reading: Reading, length: Duration, stamp: Stamp) -> Timing:
    clock, lead = reading.clock, reading.lead
    at_starts = _at_midnight(clock) and not (length.months and (clock != clock.astype("M8[M]")).any())
    if not stamp and not at_starts:
        if reading.zoned and not reading.zone and (clock - _dates(clock) > _HALF_DAY).any():
            return Timing(clock, None, False)  # an evening in UTC may start the next day
        return Timing(_dates(clock), None, True)
    if not any(length):
        return Timing(label_of(clock), None, True)
    if stamp == "end":
        clock = _period_ends(clock, length)
    other = periods_later(clock, length, -1 if stamp == "end" else 1)
    bounds = np.sort(np.column_stack([clock - lead, other - _neighbours_lead(other, clock, lead)]))
    return Timing(label_of(np.minimum(clock, other)), bounds, True)


def periods_later(clock: Times, length: Duration, count: int | NDArray[np.int_]) -> Times:
    """A month that starts east of the clock does so late on a last day: 30 April 23:00 follows 31 March 23:00."""
    next_month: Times = np.add(clock.astype("M8[M]"), 1)
    early = next_month - clock
    early[(early > _HALF_DAY) | (not length.months)] = 0
    return np.asarray(shifted(clock + early, length, count) - early)


def _period_ends(clock: Times, length: Duration) -> Times:
    """23:59 closes its day, and a month's last date closes the month."""
    next_day = _dates(clock) + np.timedelta64(1, "D")
    closes = next_day - clock <= MINUTE
    if length.months:
        closes |= (clock == _dates(clock)) & (next_day == next_day.astype("M8[M]"))
    return np.where(closes, next_day, clock)


def with_bounds(series: TimeSeries, clock: Times, edges: Times, lead: Leads) -> TimeSeries:
    """Stated bounds beat whatever the times alone suggested. `edges` are on the same clock as the stamps."""
    lengths = edges[:, 1] - edges[:, 0]
    if (lengths == np.timedelta64(0)).all():
        return series
    dated = bool((lengths >= np.timedelta64(23, "h")).all())
    time = label_of(edges[:, 0]) if dated else clock - lead
    return dataclasses.replace(series, time=time, dated=dated, bounds=edges - lead[:, None]).spanned()


def with_edges(series: TimeSeries, start: Reading, end: Reading) -> TimeSeries:
    """For values that each state their start and their end."""
    return with_bounds(
        series, start.clock, np.column_stack([start.clock, end.clock - end.lead + start.lead]), start.lead
    )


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
    if statistic.aggregates and stamp and any(step):
        return step, step.daily_or_longer
    if statistic.aggregates and not date_only and (stamp == "end" or not midnights):
        return step, len(clock) > 2 and (step.months > 0 or step.seconds == DAY)
    sub_daily = any(step) and not step.daily_or_longer
    dated = date_only or (midnights and not sub_daily and (statistic.aggregates or len(clock) > 1))
    if dated and stamp == "end" and not (date_only or statistic.aggregates):
        return step if step.months else Duration(seconds=DAY), True
    certain = statistic.aggregates and (step.months or step.seconds == DAY)
    return step if dated and certain else Duration(), dated


def _neighbours_lead(other: Times, clock: Times, lead: Leads) -> Leads:
    """A period that meets the next stamp takes that stamp's offset, so the day of a clock change is right."""
    order = np.argsort(clock, kind="stable")
    neighbour = order[np.searchsorted(clock[order], other).clip(max=len(clock) - 1)]
    return np.where(clock[neighbour] == other, lead[neighbour], lead)


def _between(time: Times, stamp: Stamp) -> Times:
    """Uneven periods run from one stamp to the next. The outermost bound is unknown."""
    edges = np.concatenate([[np.datetime64("NaT", "us")], distinct := np.unique(time), [np.datetime64("NaT", "us")]])
    index = np.searchsorted(distinct, time) + (stamp == "start")
    return np.column_stack([edges[index], edges[index + 1]])
