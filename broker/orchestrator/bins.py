"""The periods into which a series is resampled."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.formats.clock import MINUTE, offset_minutes, zone_offsets
from broker.formats.periods import label_of
from broker.model.errors import UsageError
from broker.model.series import Times, TimeSeries, require_zone
from broker.model.spans import SECOND, Micros, micros
from broker.model.time import DAY, offset_text, parse_zone
from broker.orchestrator.wanted import Resampling

MAX_PERIODS = 50_000_000
_MONDAY = np.datetime64("1970-01-05", "us")


class Bins(NamedTuple):
    edges: Micros  # on the series' own clock
    labels: Times  # of the period that each edge starts
    clock: str  # in words

    def holding(self, moments: Micros) -> NDArray[np.intp]:
        return np.searchsorted(self.edges, moments, "right") - 1


def bins_over(first: int, last: int, series: TimeSeries, how: Resampling) -> Bins:
    """They reach beyond both moments."""
    months, seconds = every = how.every
    low, high = (np.datetime64(moment, "us") for moment in (first - 2 * DAY * SECOND, last + 2 * DAY * SECOND))
    clock: Times
    if months:
        # Counted from the year 0, so that decades start with 1990.
        low_month, high_month = ((int(each.astype("M8[M]").astype(int)) + 1970 * 12) // months for each in (low, high))
        clock = (np.arange(low_month, high_month + 2) * months - 1970 * 12).astype("M8[M]").astype("M8[us]")
    else:
        length = np.timedelta64(int(seconds), "s")
        if (count := (high - low) // length) > MAX_PERIODS:
            raise UsageError(f"every {every} makes {count:,} periods, over {MAX_PERIODS:,}; ask for a shorter time")
        clock = low - (low - _MONDAY) % length + np.arange(count + 3) * length
    if series.dated:
        return Bins(micros(clock), clock, "")

    day_start = how.day_start or timedelta()
    clock = clock + np.timedelta64(day_start)
    if how.zone:
        require_zone(series, f"so it cannot be resampled in {how.zone}")
    zone = how.zone or ("" if series.local else series.record.station.zone or "UTC")
    # No hour is longer or shorter for summer time, so hours keep to one offset.
    if zone and not (how.zone and every.longest > 3600):
        zone = _standard_time(zone, series.time[-1].item().year)
    edges = clock - zone_offsets(clock, zone, dates=True).astype(np.int64) * MINUTE if zone else clock
    distinct = np.append(True, edges[1:] > edges[:-1])
    labels = label_of(clock) if every.daily_or_longer else edges
    hour = f"{datetime.min + day_start:%H:%M}"
    return Bins(micros(edges[distinct]), labels[distinct], f"days from {hour} {zone or 'local time'}")


def _standard_time(zone: str, year: int) -> str:
    if not np.isnan(offset_minutes(zone)):
        return zone
    winter = min(parse_zone(zone).utcoffset(datetime(year, month, 15)) or timedelta() for month in (1, 7))
    return offset_text(winter // timedelta(minutes=1))
