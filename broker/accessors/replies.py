"""The two kinds of service: one answers with rows, and the other with documents that the broker's readers know."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple, get_args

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
    end: str = ""  # of a period that `time` starts
    stamp: Stamp = ""  # where only the values say which end of their period they name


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
        kinds = defaultdict(list)
        for row in parts:
            kinds[row.datum, row.unit, row.stamp].append(row)
        record = replace(record, warnings=())
        return [self._series(record, rows) for rows in kinds.values()] or [assemble(record, NO_POINTS, self.options)]

    def _series(self, record: Record, rows: list[Row]) -> TimeSeries:
        variable, access, points = record.variable, record.access, Points[Status]()
        times, values, statuses, _, _, ends, _ = zip(*rows, strict=True)
        points.stamps.append(parse_stamps(times))
        points.add([None if value is None else str(value) for value in values], statuses, statuses.__getitem__)
        ((_, columns),) = points.split(lambda status: (None, status))
        if rows[0].datum:
            variable = replace(variable, datum=rows[0].datum, augmentation=None)
        if rows[0].unit:
            variable = replace(variable, written_unit=rows[0].unit, unit="")
        zone = access.get("zone") or self.options.timezone or record.station.zone
        series = assemble(
            replace(record, variable=variable),
            columns,
            self.options,
            zone=zone,
            stamp=rows[0].stamp or next(each for each in get_args(Stamp) if each == access.get("stamp", "")),
            nodata=[float(access["nodata"])] if "nodata" in access else [],
        )
        if not all(ends):
            return series
        return with_edges(series, on_station_clock(columns.stamps, zone), on_station_clock(parse_stamps(ends), zone))


class DocumentAccessor(ServiceAccessor[Limited, TimeSeries]):
    def trimmed(self, parts: Iterable[TimeSeries], first: date, last: date) -> list[TimeSeries]:
        days = Period(datetime.combine(first, time.min), datetime.combine(last, time.max))
        return [each.take(np.asarray(within(each.time, days))) for each in parts]

    def assembled(self, record: Record, parts: list[TimeSeries]) -> list[TimeSeries]:
        return merged(filter(len, parts))
