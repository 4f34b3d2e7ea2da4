"""The two kinds of service: one answers with rows, and the other with documents that the broker's readers know."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from broker.accessors.service import Limited, ServiceAccessor
from broker.formats.clock import parse_stamps
from broker.formats.periods import on_station_clock, with_edges
from broker.formats.points import NO_POINTS, Points, Status, assemble
from broker.formats.tables.cells import merged
from broker.model.errors import ProviderError
from broker.model.options import Stamp
from broker.model.record import Record
from broker.model.series import TimeSeries, within
from broker.model.time import Period


class Row(NamedTuple):
    time: str  # ISO 8601
    value: float | str | None
    status: Status = Status()
    datum: str = ""  # rows with different ones are different series
    unit: str = ""  # where the values state it
    end: str = ""  # of a period that `time` or `start` starts
    stamp: Stamp = ""  # where only the values say which end of their period they name
    start: str = ""  # where `time` is only the period's name


def from_milliseconds(count: float, later: timedelta = timedelta()) -> str:
    """Since 1970."""
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=count) + later).isoformat()


class RowAccessor(ServiceAccessor[Limited, Row]):
    """A record's `access` may also hold its `stamp`, its `nodata` code, and the `zone` of times without an offset."""

    def trimmed(self, parts: Iterable[Row], first: date, last: date) -> list[Row]:
        start, end, kept = str(first), str(last), []
        for row in parts:
            if row.time[4:5] != "-":
                raise ProviderError(f"{row.time[:40]!r} is not an ISO 8601 time")
            if start <= row.time[:10] <= end:
                kept.append(row)
        return kept

    def assembled(self, record: Record, parts: list[Row]) -> list[TimeSeries]:
        by_datum = defaultdict(list)
        for row in parts:
            by_datum[row.datum].append(row)
        record = replace(record, warnings=())
        found = [self._series(record, run) for rows in by_datum.values() for run in _runs(rows)]
        return found or [assemble(record, NO_POINTS, self.options)]

    def _series(self, record: Record, rows: list[Row]) -> TimeSeries:
        variable, access, points = record.variable, record.access, Points[Status]()
        times, values, statuses, _, _, ends, stamps, starts = zip(*rows, strict=True)
        if len(stated := set(stamps) - {""}) > 1:
            raise ProviderError("some values name the start of their period, and others the end")
        stamp = stated.pop() if stated else access.get("stamp", "")
        points.stamps.append(parse_stamps(times))
        points.add([None if value is None else str(value) for value in values], statuses, statuses.__getitem__)
        ((_, columns),) = points.split(lambda status: (None, status))
        if rows[0].datum:
            variable = replace(variable, datum=rows[0].datum, augmentation=None)
        if unit := next((row.unit for row in rows if row.unit), ""):
            variable = replace(variable, written_unit=unit, unit="")
        zone = access.get("zone") or self.options.timezone or record.station.zone
        series = assemble(
            replace(record, variable=variable),
            columns,
            self.options,
            zone=zone,
            stamp=cast(Stamp, stamp),
            nodata=[float(access["nodata"])] if "nodata" in access else [],
        )
        if not all(ends):
            return series
        if all(starts):
            first, last = (on_station_clock(parse_stamps(each), zone) for each in (starts, ends))
            bounds = np.column_stack([first.clock - first.lead, last.clock - last.lead])
            return dataclasses.replace(series, bounds=bounds, zoned=first.zoned)
        return with_edges(series, on_station_clock(columns.stamps, zone), on_station_clock(parse_stamps(ends), zone))


def _runs(rows: list[Row]) -> list[list[Row]]:
    """Each in one unit. They follow one another in time, as a piece replaces whatever it overlaps."""
    if len({row.unit for row in rows} - {""}) < 2:
        return [rows]
    return [list(run) for _, run in groupby(sorted(rows, key=attrgetter("time")), attrgetter("unit"))]


class DocumentAccessor(ServiceAccessor[Limited, TimeSeries]):
    def trimmed(self, parts: Iterable[TimeSeries], first: date, last: date) -> list[TimeSeries]:
        days = Period(datetime.combine(first, time.min), datetime.combine(last, time.max))
        return [each.take(np.asarray(within(each.time, days))) for each in parts]

    def assembled(self, record: Record, parts: list[TimeSeries]) -> list[TimeSeries]:
        return merged(filter(len, parts))
