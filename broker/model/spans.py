"""The time that each of a series' values stands for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.model.series import TimeSeries, period_length, shifted
from broker.model.time import DAY, parse_duration

Micros = NDArray[np.int64]  # since 1970, on the series' own clock: among labels if it is dated

SECOND = 1_000_000
_LONGEST_HOLD = 35 * DAY * SECOND  # monthly visits


class Spans(NamedTuple):
    start: Micros
    end: Micros
    readings: bool  # each value was read at its start, and holds until the next
    usual: int  # length


def micros(time: NDArray[np.datetime64]) -> Micros:
    return time.astype("M8[us]", copy=False).view(np.int64)


def spacing(series: TimeSeries) -> int:
    """As declared, or else what nine in ten of its gaps do not exceed. A longer gap is a break in the record."""
    if declared := parse_duration(series.record.variable.step or series.record.variable.interval).longest:
        return round(declared * SECOND)
    if len(series) < 2:
        return DAY * SECOND if series.dated else 1
    return min(int(np.quantile(np.diff(micros(series.time)), 0.9, method="higher")), _LONGEST_HOLD)


def spans(series: TimeSeries) -> Spans:
    """Of a series in order, without repeated times. A period with no bounds is taken to start at its time."""
    time, usual, variable = series.time, spacing(series), series.record.variable
    if not variable.statistic.aggregates:
        start = micros(time)
        return Spans(start, np.minimum(start + usual, np.append(start[1:], start[-1] + usual)), True, usual)
    if series.bounds is not None and not series.dated:
        (start, end), (no_start, no_end) = micros(series.bounds).T, np.isnat(series.bounds).T
        start, end = np.where(no_start, micros(time) - usual * ~no_end, start), np.where(no_end, start + usual, end)
        return Spans(start, np.where(no_start & no_end, start + usual, end), False, int(np.median(end - start)))
    length = parse_duration(period_length(series) or variable.step)
    if series.dated and not length.daily_or_longer:
        step = parse_duration(series.step)  # two or three dates are too few to show one
        length = step if step.daily_or_longer and len(series) > 3 else parse_duration("P1D")
    if length.months:
        time = time.astype("M8[M]").astype("M8[us]") if series.dated else time
    if not any(length):
        return Spans(micros(time), np.minimum(micros(time) + usual, np.append(micros(time[1:]), 1 << 62)), False, usual)
    return Spans(micros(time), micros(shifted(time, length)), False, round(length.longest * SECOND))
