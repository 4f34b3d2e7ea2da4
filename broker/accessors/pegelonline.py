"""PEGELONLINE: Germany's federal waterways. It keeps a month of raw readings, in legal time with their offsets."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from urllib.parse import quote

from broker.accessors.client import Json, batches
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, placed
from broker.formats.points import Status
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.series import Quality
from broker.model.time import parse_duration

_KEPT_DAYS = 31


class PegelOnline(RowAccessor[ServiceOptions]):
    def stations(self) -> Iterator[tuple[str, Json]]:
        for codes in batches(self.codes, 100):
            found = self.client.json("stations.json", {"includeTimeseries": "true", "ids": ",".join(codes)})
            yield from ((item["number"], item) for item in found)

    def records(self, station: Json) -> Iterable[Record]:
        own = Station(station["number"], station["longname"], zone="Europe/Berlin")
        own = placed(own, station.get("longitude"), station.get("latitude"))
        for series in station.get("timeseries", ()):
            name, minutes = series["longname"], series.get("equidistance")
            variable = Variable(
                series["shortname"],
                name,
                written_unit=series["unit"],
                # Nothing says which time a depth of rain stands for.
                statistic=Statistic.UNKNOWN if name.upper().startswith("NIEDERSCHLAG") else Statistic.INSTANTANEOUS,
                step=str(parse_duration(f"{minutes} min")) if minutes else "",
            )
            access = {"uuid": station["uuid"], "kept": str(_KEPT_DAYS)}
            yield Record(
                station=own, variable=variable, places=(station["water"]["longname"],), ongoing=True, access=access
            )

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        path = "/".join(quote(each, safe="") for each in (record.access["uuid"], record.variable.code))
        start = first or date.today() - timedelta(days=_KEPT_DAYS + 1)  # without one, it sends only the last days
        window = {"start": f"{start}T00:00:00Z", "end": f"{last}T00:00:00Z"}
        for item in self.client.json(f"stations/{path}/measurements.json", window):
            yield Row(item["timestamp"], item["value"], Status(Quality.UNCHECKED))
