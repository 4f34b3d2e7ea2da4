"""One value for each period, by the series' own statistic or else by its concept's rule, weighted by time."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from broker.model.errors import UsageError
from broker.model.record import Statistic
from broker.model.series import IF_TOTALS, Censored, Mask, Quality, TimeSeries, period_length, shifted
from broker.model.spans import SECOND, Spans, micros, spacing, spans
from broker.model.time import DAY, parse_duration
from broker.ontology.concepts import Concept
from broker.ontology.names import periods_in_name
from broker.ontology.units import conversion
from broker.orchestrator.bins import Bins, bins_over
from broker.orchestrator.harmonise import tidy
from broker.orchestrator.wanted import Resampling, resulting_statistic

Values = NDArray[np.float64]
_EXTREMES: dict[Statistic, np.ufunc] = {Statistic.MAXIMUM: np.fmax, Statistic.MINIMUM: np.fmin}
_JITTER = 0.1  # of a value's period: loggers do not stamp exactly on time
_NOISE = 0.05  # a running total that falls by more than this share has been reset


def resample(series: TimeSeries, how: Resampling, concept: Concept | None) -> TimeSeries:
    own = series.record.variable
    statistic = resulting_statistic(own, concept)
    _check_dates(series, how)
    if series.dated and how.sets_the_day:
        series = series.warned("its days are its provider's own, whatever day_start and zone say")
    series = series.in_order().without_repeats()
    if own.statistic is Statistic.CUMULATIVE:
        series = _increments(series)
    elif statistic is Statistic.TOTAL:
        _check_named_period(series)
        series = _as_totals(series) if own.statistic is Statistic.UNKNOWN else series
    if not len(series):
        result = dataclasses.replace(series, dated=how.every.daily_or_longer, bounds=None)
    elif own.statistic.aggregates and _is_published(series, how):
        starts = spans(series).start.view("M8[us]")
        result = dataclasses.replace(series, time=starts) if series.dated else series.stamped_at_start()
    elif statistic in (Statistic.MEAN, Statistic.TOTAL, *_EXTREMES):
        circular = statistic is Statistic.MEAN and bool(concept and concept.aggregation == "circular")
        result = _Resampler(series, how, statistic, circular).result()
    else:
        raise UsageError(f"a {statistic} cannot be resampled")
    if own.statistic is Statistic.UNKNOWN and not concept and parse_duration(own.step) == how.every:
        statistic = own.statistic  # nothing was averaged, and nothing says that these are means
    variable = replace(result.record.variable, statistic=statistic, step=str(how.every), interval=str(how.every))
    return dataclasses.replace(result, record=replace(result.record, variable=variable))


def _check_dates(series: TimeSeries, how: Resampling) -> None:
    own = series.record.variable
    step, length = parse_duration(own.step), parse_duration(own.interval or own.step)
    if series.dated and 0 < step.longest < min(length.longest, DAY):
        raise UsageError("its periods of a day or longer overlap, so it cannot be resampled")
    if series.dated and not how.every.daily_or_longer:
        raise UsageError(f"its values stand for days or longer, so it cannot be resampled to {how.every}")
    if len(series) and not series.dated and own.statistic.aggregates and length.daily_or_longer:
        raise UsageError("nothing says which dates its values are of; set timezone or stamp for its source")


def _check_named_period(series: TimeSeries) -> None:
    """The last 24 hours' rain, given every hour, must not be added up."""
    own = series.record.variable
    if own.interval or not (named := periods_in_name(own.name)) or not (step := parse_duration(series.step).longest):
        return
    # Beside daily values, "9h" is when the gauge is read.
    if not any(each.longest == step or each.longest < DAY <= step for each in named):
        raise UsageError(
            f"its name says that a value is of {named[0]}, but there is one every {series.step}, so they cannot be"
            " added up; if they are a running total, set statistic to cumulative"
        )


def _is_published(series: TimeSeries, how: Resampling) -> bool:
    """Whether its values already stand for periods of that length."""
    held = spans(series)
    exact = series.dated or parse_duration(period_length(series) or series.step) == how.every
    return exact and held.usual == how.every.longest * SECOND and not _overlaps(held)


def _overlaps(held: Spans) -> bool:
    return bool((held.end[:-1] - held.start[1:] > _JITTER * (held.end - held.start)[:-1]).any())


def _as_totals(series: TimeSeries) -> TimeSeries:
    """With their periods, if it is known which end their times name. Uneven ones are moments, as a bucket's tips."""
    changes = np.diff(series.value[~np.isnan(series.value)])
    rising = (changes < 0).sum() < (changes > 0).sum() / 4 or (not changes.any() and np.nansum(series.value) > 0)
    if rising and len(changes) and re.search("[ck]umul", series.record.variable.name.lower()):
        raise UsageError("its name and its values suggest a running total; set statistic to cumulative or total")
    said = [stamp for stamp, line in IF_TOTALS.items() if line in series.history]
    if series.dated or not (said and series.step):
        return series
    other = shifted(series.time, parse_duration(series.step), -1 if "end" in said else 1)
    variable = replace(series.record.variable, statistic=Statistic.TOTAL)
    history = tuple(each for each in series.history if each not in IF_TOTALS.values())
    bounds = np.sort(np.column_stack([series.time, other]))
    return dataclasses.replace(series.with_record(variable=variable), bounds=bounds, history=history)


def _increments(series: TimeSeries) -> TimeSeries:
    """A running total as the totals between its readings."""
    series = series.take(~np.isnan(series.value) & (series.censored == Censored.NO))
    step = parse_duration(series.record.variable.step or f"{spacing(series) / SECOND:f} s")
    before, after = series.value[:-1], series.take(np.arange(1, len(series)))
    rise = after.value - before
    reset = rise < -_NOISE * np.abs(before)
    # A gauge may be emptied to any level, so a reading after a reset counts only if it could be one step's rise.
    rise[reset] = np.where(after.value[reset] <= rise.max(initial=0), after.value[reset], np.nan)
    if series.dated:  # a date's total includes that date, and cannot be spread over a gap
        rise[np.diff(micros(series.time)) > step.longest * SECOND] = np.nan
    variable = replace(series.record.variable, statistic=Statistic.TOTAL, step=str(step), interval="")
    return after.flagged(reset, "reset").changed(
        "running total differenced",
        record=replace(series.record, variable=variable),
        value=rise,
        quality=np.where(np.isnan(rise), Quality.MISSING, np.maximum(series.quality[:-1], after.quality)).astype("i1"),
        bounds=None if series.dated else np.column_stack([series.time[:-1], after.time]),
    )


class _Shares(NamedTuple):
    """Each part of a value that falls in a period, in the order of the periods."""

    row: NDArray[np.intp]
    bin: NDArray[np.intp]
    weight: Values  # microseconds; none for a missing value


class _Resampler:
    def __init__(self, series: TimeSeries, how: Resampling, statistic: Statistic, circular: bool) -> None:
        self._series, self._how, self._statistic, self._circular = series, how, statistic, circular
        self._spans = held = spans(series)
        longest = how.every.longest * SECOND
        amounts = not held.readings or statistic is Statistic.TOTAL
        variable = series.record.variable
        # A monthly value that does not say that it is a reading may be the month's.
        unsaid = series.dated and variable.statistic is Statistic.UNKNOWN
        declared = parse_duration(variable.interval or variable.step * unsaid).longest * SECOND
        if max(declared, held.usual * amounts) > longest:
            raise UsageError(f"its values stand for longer periods than {how.every}, and cannot be divided")
        self._bins: Bins = bins_over(int(held.start.min()), int(held.end.max()), series, how)
        self._size = len(self._bins.edges) - 1
        # Readings that are as far apart as the periods are long say nothing of the periods beside them.
        self._sparse = held.readings and held.usual >= longest * (28 / 31 if how.every.months else 1)
        self._straddling = np.zeros(self._size, bool)
        self._shares = self._share()

    def _share(self) -> _Shares:
        (start, end, readings, usual), edges = self._spans, self._bins.edges
        first, last = self._bins.holding(start), self._bins.holding(np.maximum(end - 1, start))
        if self._sparse:
            end, last = np.minimum(end, edges[first + 1]), first
        length = np.maximum(end - start, 1)
        # Nothing says in which of the periods that it crosses a long span's water came.
        usable = ~np.isnan(self._series.value) & ((last == first) | ((last == first + 1) & (length <= 1.5 * usual)))
        if _overlaps(self._spans):  # such as totals of the last three hours, given every hour
            usable &= (start - edges[first]) % length == 0
            if _overlaps(Spans(start[usable], end[usable], readings, usual)):
                raise UsageError("its periods overlap, so it cannot be resampled")
        head = np.minimum(end, edges[first + 1]) - start
        if self._statistic is Statistic.MEAN:
            row = np.repeat(np.arange(len(start)), 1 + (usable & (last > first)))
            tail = np.append(False, row[1:] == row[:-1])
            bin, weight = first[row] + tail, np.where(tail, length[row] - head[row], np.maximum(head[row], 1))
        else:  # a total or an extreme cannot be divided, so it goes where most of its time is
            row, weight = np.arange(len(start)), length
            bin = first if readings else np.where(usable & (2 * head < length), last, first)
            self._straddling[bin[usable & (np.minimum(head, length - head) > _JITTER * length)]] = not readings
        order = np.argsort(bin, kind="stable")
        return _Shares(row[order], bin[order], (weight * usable[row]).astype(np.float64)[order])

    def _each(self, combine: np.ufunc, shares: NDArray[Any], empty: Any = 0) -> NDArray[Any]:
        """For each period, its shares combined."""
        bin = self._shares.bin
        starts, combined = np.flatnonzero(np.diff(bin, prepend=-1)), np.full(self._size, empty, shares.dtype)
        combined[bin[starts]] = combine.reduceat(shares, starts)
        return combined

    def _values(self, covered: Values) -> Values:
        row, _, weight = self._shares
        value, variable = np.where(weight > 0, self._series.value[row], 0), self._series.record.variable
        if extreme := _EXTREMES.get(self._statistic):
            return self._each(extreme, np.where(weight > 0, value, np.nan), np.nan)
        if self._statistic is Statistic.TOTAL:
            total = self._each(np.add, value)
            # Only a running total's noise is below zero where that is differenced.
            return np.maximum(total, 0) if "running total differenced" in self._series.history else total
        weight = weight / np.maximum(covered, 1)[self._shares.bin]
        if not self._circular:
            return self._each(np.add, value * weight)
        turn = 360 * (factor.scale if variable.unit and (factor := conversion("degree", variable.unit)) else 1)
        vector = self._each(np.add, weight * np.exp(2j * np.pi * value / turn))
        return np.where(np.abs(vector) > 1e-9, np.round(np.angle(vector) * turn / (2 * np.pi), 9) % turn, np.nan)

    def _censoring(self, value: Values) -> Iterator[Mask]:
        """Which periods' values are limits from above, and from below."""
        row, bin, weight = self._shares
        for side, harmless in ((Censored.BELOW, Statistic.MAXIMUM), (Censored.ABOVE, Statistic.MINIMUM)):
            limit = (self._series.censored[row] == side) & (weight > 0)
            if self._statistic is harmless:  # "<0.02" does not change a maximum of 5
                limit &= self._series.value[row] == value[bin]
            yield self._each(np.logical_or, limit)

    def _flags(self) -> pa.Array:
        """All that a period's values have."""
        encoded = self._series.flags.dictionary_encode()
        sets = [text.split() for text in encoded.dictionary.to_pylist()]
        bits = {flag: 1 << place for place, flag in enumerate(sorted({flag for each in sets for flag in each}))}
        masks = np.array([sum({bits[flag] for flag in each}) for each in sets], np.int64 if len(bits) < 63 else object)
        shares = masks[encoded.indices.to_numpy()[self._shares.row]]
        unions, places = np.unique(self._each(np.bitwise_or, shares), return_inverse=True)
        return pa.array([" ".join(flag for flag in bits if bits[flag] & union) for union in unions]).take(places)

    def result(self) -> TimeSeries:
        series, how, (row, bin, weight) = self._series, self._how, self._shares
        lengths, covered = np.diff(self._bins.edges), self._each(np.add, weight)
        # A reading holds into the next period, but makes no value there on its own.
        own = np.ones(len(row), bool) if not self._spans.readings else self._spans.start[row] >= self._bins.edges[bin]
        filled = self._each(np.logical_or, own & (weight > 0))
        lacking = np.where(self._sparse, 0, lengths - covered)
        enough = filled & (lacking <= (1 - how.min_coverage + 1e-9) * lengths)
        value = np.where(enough, tidy(raw := self._values(covered), 0), np.nan)
        below, above = self._censoring(raw)
        value[below & above] = np.nan
        worst = self._each(np.maximum, np.where(weight > 0, series.quality[row], 0))
        method = (
            "circular mean" if self._circular else "time-weighted mean" if self._statistic is Statistic.MEAN else ""
        )
        facts = (method or self._statistic, self._bins.clock, f"at least {how.min_coverage:.0%} covered")
        whole = TimeSeries.of(
            series.record,
            self._bins.labels[:-1],
            value,
            quality=np.maximum(worst, np.where(self._straddling, Quality.ESTIMATE, 0)),
            censored=np.where(np.isnan(value), 0, below * Censored.BELOW + above * Censored.ABOVE).astype(np.int8),
            flags=self._flags(),
            bounds=self._bounds(),
            zoned=series.zoned,
            dated=how.every.daily_or_longer,
            retrieved=series.retrieved,
            history=(*series.history, f"resampled to {how.every} ({', '.join(filter(None, facts))})"),
        )
        # A value for each date, of no stated statistic, is more likely the day's than one reading's.
        dated_alike = series.dated and self._spans.usual == how.every.longest * SECOND
        spot = self._sparse and not (dated_alike and series.record.variable.statistic is Statistic.UNKNOWN)
        marks = {
            "incomplete": filled & ~enough,
            "partial": enough & (lacking > self._spans.usual / 2),
            "spot": enough & spot,
            "straddling": enough & self._straddling,
        }
        for flag, where in marks.items():
            whole = whole.flagged(where, flag)
        if any(how.interpolate) and self._statistic is Statistic.MEAN and not self._circular:
            whole = _interpolated(whole, how.interpolate.longest * SECOND)
        return self._with_warnings(whole.take(np.arange(bin[own].min(), bin[own].max() + 1)))

    def _bounds(self) -> NDArray[np.datetime64] | None:
        series, edges = self._series, self._bins.edges.view("M8[us]")
        if series.dated:
            if series.bounds is None:
                return None
            nearest = np.searchsorted(series.time, edges).clip(max=len(series) - 1)
            edges = edges + (series.bounds[:, 0] - series.time)[nearest]
        return np.column_stack([edges[:-1], edges[1:]])

    def _with_warnings(self, result: TimeSeries) -> TimeSeries:
        series = self._series
        if series.dated:
            return result
        if series.zoned and not (self._how.zone or series.record.station.zone) and self._how.every.longest > 3600:
            result = result.warned(
                "the station's zone is not known, so its days are those of UTC; set timezone or zone"
            )
        if (
            series.bounds is None
            and IF_TOTALS["start"] not in series.history
            and (self._statistic is Statistic.TOTAL or not self._spans.readings)
        ):
            result = result.warned("each time is taken to start its value's period; if it ends it, set stamp=end")
        return result


def _interpolated(series: TimeSeries, longest: float) -> TimeSeries:
    """Straight lines across the gaps between values that are no further apart than that."""
    time, known = micros(series.time), np.flatnonzero(~np.isnan(series.value))
    if len(known) < 2:
        return series
    following = np.searchsorted(known, np.arange(len(series))).clip(1, len(known) - 1)
    left, right = known[following - 1], known[following]
    gap = np.isnan(series.value) & (time[left] < time) & (time < time[right]) & (time[right] - time[left] <= longest)
    gap &= (series.censored[left] == Censored.NO) & (series.censored[right] == Censored.NO)
    worst = np.maximum(np.maximum(series.quality[left], series.quality[right]), Quality.ESTIMATE)
    return series.flagged(gap, "interpolated").changed(
        "gaps interpolated linearly",
        value=np.where(gap, tidy(np.interp(time, time[known], series.value[known]), 0), series.value),
        quality=np.where(gap, worst, series.quality).astype(np.int8),
    )
