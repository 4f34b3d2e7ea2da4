"""What the profilers of values share."""

import dataclasses
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from broker.model.errors import ProviderError, UsageError, summarise
from broker.model.query import EVERYTHING, Query
from broker.model.record import Record
from broker.model.series import Bundle, TimeSeries
from broker.model.time import Period, naive_utc
from broker.orchestrator.gate import Gate
from broker.orchestrator.wanted import ORIGINAL, Wanted
from broker.profilers.base import Response

if TYPE_CHECKING:
    import xarray

MAX_SERIES = 100  # with values, in one reply
EARLIEST = datetime(1800, 1, 1)  # where a protocol demands a start, and none is known


def few(records: Iterable[Record]) -> list[Record]:
    if len(found := list(islice(records, MAX_SERIES + 1))) > MAX_SERIES:
        raise UsageError(f"a reply holds the values of at most {MAX_SERIES} series; narrow the request")
    return found


def whole(gate: Gate, records: Sequence[Record], period: Period, unit: str = ORIGINAL) -> list[TimeSeries]:
    """Clients of these protocols would take a part for the whole, so any failure fails the request."""
    bundle = gate.fetch([each.id for each in records], Wanted(period, unit)) if records else Bundle()
    if bundle.problems:
        raise ProviderError(summarise(bundle.problems))
    return list(bundle.series)


def outermost(gate: Gate, records: Sequence[Record], *, latest: bool, unit: str = ORIGINAL) -> list[TimeSeries]:
    """The first or the latest value of each. It is looked for first where the catalogue says that it is."""
    found: list[TimeSeries] = []
    for record in records:
        start, end = span(record)
        near = Period(end - timedelta(days=32), None) if latest else Period(None, start + timedelta(days=32))
        series = whole(gate, [record], near, unit)
        if all(np.isnan(each.value).all() for each in series):
            series = whole(gate, [record], Period(), unit)
        found += (
            each.take(np.flatnonzero(~np.isnan(each.value))[slice(-1, None) if latest else slice(1)]) for each in series
        )
    return found


def nearest_grid(gate: Gate, record: Record, moment: datetime) -> "xarray.Dataset":
    """With the one time that is nearest, or with none. A long record is read whole only if nothing is near."""
    from broker.formats.netcdf.grid import moments

    start, end = span(record)
    centre = min(max(naive_utc(moment), start), naive_utc(record.end or end))
    for days in (1, 16, None):
        around = Period(centre - timedelta(days), centre + timedelta(days)) if days else Period()
        axis, times = moments(grid := gate.fetch_grid(record.id, Wanted(around, ORIGINAL)), record.variable.code)
        if len(times):
            break
    return grid.isel({axis: np.argsort(abs(times - np.datetime64(naive_utc(moment), "us")), kind="stable")[:1]})


def span(record: Record) -> tuple[datetime, datetime]:
    """In UTC. That of a series that is still reporting runs to now, as clients ask for no more than is announced."""
    start, now = naive_utc(record.start or EARLIEST), naive_utc(datetime.now(UTC)).replace(microsecond=0)
    end = naive_utc(record.end) if record.end else now
    return start, max(end, start, now) if record.ongoing else max(end, start)


def noting_gaps(response: Response, gate: Gate, query: Query = EVERYTHING) -> Response:
    """A source that was never harvested is missing from every list."""
    return (
        dataclasses.replace(response, headers={**response.headers, "X-Partial": "true"})
        if gate.gaps(query)
        else response
    )
