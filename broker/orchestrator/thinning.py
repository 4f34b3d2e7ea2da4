"""Fewer points, for a plot."""

import numpy as np
from msgspec.structs import replace

from broker.model.series import TimeSeries
from broker.model.spans import micros


def thin(series: TimeSeries, most: int) -> TimeSeries:
    """Real points: the highest and lowest of each stretch of time, and one that shows a gap in it."""
    if len(series) <= most:
        return series
    missing, time = np.isnan(series.value), micros(series.time)
    stretches = most // (2 + missing.any())
    stretch = ((time - time[0]) / max(time[-1] - time[0], 1) * stretches).astype(np.int64).clip(max=stretches - 1)
    starts = np.flatnonzero(np.diff(stretch, prepend=-1))
    sizes = np.diff(starts, append=len(series))
    peaks, troughs = np.fmax.reduceat(series.value, starts), np.fmin.reduceat(series.value, starts)
    extremes = (series.value == np.repeat(each, sizes) for each in (peaks, troughs))
    rows = [np.flatnonzero(each) for each in (*extremes, missing)]
    kept = np.unique(np.concatenate([each[np.diff(stretch[each], prepend=-1) > 0] for each in rows]))
    record = replace(series.record, variable=replace(series.record.variable, step=series.step))
    return series.take(kept).changed(f"thinned from {len(series):,} points, keeping peaks", record=record)
