"""USGS WaterServices, which the OGC API replaces. Its list of series has codes, but no names or units."""

from collections.abc import Iterable, Iterator
from datetime import date
from functools import partial
from pathlib import Path

from broker.accessors.client import Json, batches
from broker.accessors.replies import DocumentAccessor
from broker.accessors.service import ServiceOptions, check_own, moment, placed
from broker.accessors.transport import Absent
from broker.formats.usgs import waterservices
from broker.formats.usgs.codes import USGS_PARAMETERS, usgs_variable
from broker.formats.usgs.rdb import sections
from broker.model.errors import FormatError
from broker.model.record import Record, Station
from broker.model.series import TimeSeries

_REGIONS = [f"{number:02}" for number in range(1, 22)]  # a request needs one major filter
_SERVICES = {"dv": "dv", "uv": "iv", "iv": "iv"}
_LARGEST_BOX = 25  # square degrees


class Nwis(DocumentAccessor[ServiceOptions]):
    def stations(self) -> Iterator[tuple[str, Json]]:
        box, filters = self.options.box, [{"huc": each} for each in _REGIONS]
        if self.codes:
            filters = [{"sites": ",".join(codes)} for codes in batches(self.codes, 100)]
        elif box and (box.east - box.west) * (box.north - box.south) <= _LARGEST_BOX:
            filters = [{"bBox": ",".join(f"{side:.6f}" for side in box)}]
        common = {"format": "rdb", "seriesCatalogOutput": "true", "outputDataTypeCd": "iv,dv", "hasDataTypeCd": "iv,dv"}
        if all(map(str.isdecimal, self.variables)):
            common["parameterCd"] = ",".join(self.variables)
        for each in filters:
            try:
                yield from ((row["site_no"], row) for row in self.client.read("site/", common | each, _rows))
            except Absent:  # which is how it says that no site matches
                continue

    def records(self, station: Json) -> Iterable[Record]:
        if not (service := _SERVICES.get(station["data_type_cd"])):
            return []
        code, daily = station["parm_cd"], service == "dv"
        name, unit = USGS_PARAMETERS.get(code, (f"USGS parameter {code}", ""))
        own = Station(station["site_no"], station["station_nm"], "NWIS")
        record = Record(
            station=placed(own, station["dec_long_va"], station["dec_lat_va"]),
            variable=usgs_variable(code, name, station["stat_cd"] if daily else "", unit),
            start=moment(station["begin_date"]),
            end=moment(station["end_date"]),
            method=station["ts_id"],
            lineage=station["loc_web_ds"],
            access={"service": service} | ({"statCd": station["stat_cd"]} if daily else {"span": "730"}),
        )
        return [record]

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[TimeSeries]:
        asked = {
            "sites": record.station.code,
            "parameterCd": record.variable.code,
            "statCd": record.access.get("statCd"),
        }
        params = {"format": "json", **asked, "startDT": str(first), "endDT": str(last)}
        bundle = self.client.read(
            f"{record.access['service']}/", params, partial(waterservices.read, options=self.options)
        )
        for series in bundle.series:
            check_own("station", record.station.code, series.record.station.code)
            if series.record.method == record.method:  # a site may have several sensors
                yield series


def _rows(path: Path) -> list[dict[str, str]]:
    document = path.read_bytes()
    if b"No sites" in document[:2000]:
        return []
    if not (found := list(sections(document))):
        raise FormatError("it is not RDB")
    return [row for section in found for row in section.table.to_pylist()]
