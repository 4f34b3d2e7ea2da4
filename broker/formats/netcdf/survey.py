"""One pass over a file's series, for all that must be known before any of their values is written."""

from typing import NamedTuple

import numpy as np

from broker.formats.netcdf import own
from broker.formats.netcdf.layout import Layout, Slot
from broker.model.series import Times, TimeSeries, period_length, shifted
from broker.model.time import parse_duration


class Facts(NamedTuple):
    slot: Slot
    about: str
    provenance: dict[str, str]
    stale: bool
    flags: list[str]
    censored: bool
    bounded: bool
    labelled: bool  # its periods are not exactly the days that label them


class Survey:
    """`bounds` are the periods that every series agrees on, or the days that label them."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.clocks: set[str] = set()  # of "dates", "local" and "UTC"
        self.fractional = _is_fractional(layout.time)
        self.bounds: Times | None = np.full((len(layout.time), 2), np.datetime64("NaT", "us"))
        self.variables = {name: list(map(self._facts, slots)) for name, slots in layout.variables.items()}
        if not self.clocks:
            self.bounds = None

    def _facts(self, slot: Slot) -> Facts:
        series, at = self._layout.place(slot)
        bounds = series.bounds if len(series) else None
        if len(series):
            self.clocks.add("dates" if series.dated else "local" if series.local else "UTC")
            self.fractional |= bounds is not None and not series.dated and _is_fractional(bounds)
            bounds = _on_the_axis(series)
            shared = self.bounds
            if shared is None or bounds is None or not (np.isnat(shared[at]) | (shared[at] == bounds)).all():
                self.bounds = None
            else:
                shared[at] = bounds
        return Facts(
            *(slot, own.about(series), series.provenance(), series.stale, series.flags.unique().to_pylist()),
            censored=bool(series.censored.any()),
            bounded=bool(len(series)) and series.bounds is not None,
            labelled=bounds is not None and series.bounds is not None and not np.array_equal(bounds, series.bounds),
        )

    def covers(self, facts: Facts) -> bool:
        """Whether the time axis says all that there is to say about the series' periods."""
        return not facts.bounded or (self.bounds is not None and not facts.labelled)


def _on_the_axis(series: TimeSeries) -> Times | None:
    if (bounds := series.bounds) is None:
        return None
    if series.dated and (length := period_length(series)):
        bounds = np.column_stack([series.time, shifted(series.time, parse_duration(length))])
    return bounds if ((bounds[:, 0] <= series.time) & (series.time <= bounds[:, 1])).all() else None


def _is_fractional(time: Times) -> bool:
    return bool((time[~np.isnat(time)].view(np.int64) % 1_000_000).any())
