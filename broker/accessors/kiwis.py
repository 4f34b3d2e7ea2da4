"""KISTERS KiWIS. Times have their offsets, and an interpolation type says which end of a period they name."""

import re
from collections.abc import Iterable, Iterator
from datetime import date

from broker.accessors.client import Json, batches, refusal
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, check_own, moment, placed
from broker.accessors.transport import TooLarge, without_parameters
from broker.formats.points import Status
from broker.formats.qualifiers import quality_of
from broker.formats.waterml2.metadata import duration
from broker.model.errors import UsageError
from broker.model.options import Stamp, by_variable
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.series import QUALITIES
from broker.model.time import parse_duration

_LISTED = "station_no,station_name,station_latitude,station_longitude,ts_id,ts_name,ts_shortname,ts_spacing"
_LISTED += ",ts_unitsymbol,parametertype_name,coverage"
_STAMPS: dict[int, Stamp] = {3: "start", 4: "end", 5: "start", 6: "end"}  # by the last digit of an interpolation type
_PERIODS = {"hour": "PT1H", "daily": "P1D", "day": "P1D", "month": "P1M", "year": "P1Y"}


class KiwisOptions(ServiceOptions, frozen=True, kw_only=True):
    datasource: str = "0"
    series: str = ""  # names of series, which may hold *
    group: str = ""  # a timeseriesgroup_id
    qualities: str = ""  # CODE:QUALITY pairs, as each site has its own codes

    def check(self) -> None:
        super().check()
        if unknown := set(by_variable(self.qualities).values()) - QUALITIES.keys():
            raise UsageError(f"{min(unknown)!r} is not a quality; there are {', '.join(QUALITIES)}")


class Kiwis(RowAccessor[KiwisOptions]):
    options_type = KiwisOptions

    @classmethod
    def locate(cls, url: str) -> str:
        return without_parameters(super().locate(url), "service", "type", "request", "format")

    def _ask(self, request: str, **params: str | None) -> Json:
        common = {"service": "kisters", "type": "queryServices", "datasource": self.options.datasource}
        reply = self.client.json("", {**common, "request": request, "format": "json", **params})
        if isinstance(reply, dict):
            raise refusal(f"the service reports an error: {reply['code']} {reply['message']}")
        return reply

    def _table(self, request: str, **params: str | None) -> list[dict[str, str]]:
        header, *rows = self._ask(request, **params)
        return [dict(zip(header, row, strict=True)) for row in rows]

    def stations(self) -> Iterator[tuple[str, Json]]:
        """Servers refuse to list all of their series at once."""
        codes = self.codes
        if not (codes or self.options.group):
            found = self._table("getStationList", returnfields="station_no,station_latitude,station_longitude")
            places = (
                (
                    placed(Station(each["station_no"]), each["station_longitude"], each["station_latitude"])
                    for each in found
                )
                if self.options.bbox
                else (Station(each["station_no"]) for each in found)
            )
            codes = list(dict.fromkeys(each.code for each in places if self.reaches(each)))
        narrowed = {"parametertype_name": ",".join(self.variables), "ts_name": self.options.series}
        for batch in batches(codes, 50) if codes or self.options.group else ():
            asked = {"station_no": ",".join(batch), "timeseriesgroup_id": self.options.group, **narrowed}
            yield from (
                (each["station_no"], each) for each in self._table("getTimeseriesList", returnfields=_LISTED, **asked)
            )

    def records(self, station: Json) -> Iterable[Record]:
        if not station.get("from", True):  # it has never had a value
            return []
        names, name = f"{station.get('ts_shortname', '')} {station['ts_name']}", station["parametertype_name"]
        words = [word.lower() for word in re.findall("[A-Z]?[a-z]+", names)]
        statistic = next(filter(None, map(Statistic.named, words)), Statistic.UNKNOWN)
        step = duration(station.get("ts_spacing", ""))
        if statistic.aggregates and not step:
            step = next((length for word in words for start, length in _PERIODS.items() if word.startswith(start)), "")
        unit, dated = station.get("ts_unitsymbol", ""), parse_duration(step).daily_or_longer
        own = Station(station["station_no"], station["station_name"])
        record = Record(
            station=placed(own, station.get("station_longitude"), station.get("station_latitude")),
            variable=Variable(
                name, name, station["ts_name"], "", unit, (), statistic, step, step * statistic.aggregates
            ),
            start=moment(station.get("from"), dated=dated),
            end=moment(station.get("to"), dated=dated),
            lineage=station["ts_name"],
            variant=station["ts_id"],
        )
        return [record]

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        window = {"from": str(first), "to": str(last)}
        fields = "Timestamp,Value,Quality Code,Interpolation Type"
        qualities = {code: QUALITIES[label] for code, label in by_variable(self.options.qualities).items()}
        for series in self._ask("getTimeseriesValues", ts_id=record.variant, returnfields=fields, **window):
            check_own("series", record.variant, series["ts_id"])
            if len(series["data"]) < int(series["rows"]):
                raise TooLarge(f"{series['rows']} values were announced, but fewer came")
            names = series["columns"].split(",")
            for item in (dict(zip(names, each, strict=True)) for each in series["data"]):
                code = str(item.get("Quality Code", ""))
                quality = qualities.get(code) or quality_of([code], {code: item.get("Quality Code Description", "")})
                stamp = _STAMPS.get(int(item.get("Interpolation Type") or 0) % 100, "")
                yield Row(item["Timestamp"], item["Value"], Status(quality, flags=(code,)), stamp=stamp)
