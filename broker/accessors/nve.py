"""NVE HydAPI: Norway. Readings are in UTC, and a day's value is stamped at 11:00Z of its date."""

from collections.abc import Iterable, Iterator
from datetime import date

from broker.accessors.client import Json
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, check_own, moment, placed
from broker.accessors.transport import TooLarge
from broker.formats.points import Status
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.series import Quality
from broker.model.time import Duration

_DAILY = 1440
_FILLED = (2, 3, 13, 14)  # by interpolation, or from a model, a neighbour or statistics
_QUALITIES = {1: Quality.UNCHECKED, 2: Quality.GOOD, 3: Quality.GOOD}


class Nve(RowAccessor[ServiceOptions]):
    key_header = "X-API-Key"

    def stations(self) -> Iterator[tuple[str, Json]]:
        for code in self.codes if 0 < len(self.codes) <= 20 else [""]:
            reply = self.client.json("Stations", {"Active": "All", "StationId": code})
            yield from ((item["stationId"], item) for item in reply["data"])

    def records(self, station: Json) -> Iterable[Record]:
        own = Station(station["stationId"], station["stationName"], elevation=station.get("masl"), zone="+01:00")
        own = placed(own, station["longitude"], station["latitude"])
        for series in station["seriesList"] or ():
            for kind in series["resolutionList"]:
                minutes, statistic = kind["resTime"], Statistic.named(kind["method"])
                step, code = str(Duration(seconds=60 * minutes)), str(series["parameter"])
                unit, interval = series["unit"], step * statistic.aggregates
                yield Record(
                    station=own,
                    variable=Variable(code, series["parameterName"], "", "", unit, (), statistic, step, interval),
                    start=moment(kind.get("dataFromTime"), dated=minutes == _DAILY),
                    end=moment(kind.get("dataToTime"), dated=minutes == _DAILY),
                    places=tuple(filter(None, [station.get("riverName")])),
                    variant=str(series["versionNo"]),
                    access={"minutes": str(minutes)} | ({} if minutes == _DAILY else {"span": "365"}),
                )

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        params = {
            "StationId": record.station.code,
            "Parameter": record.variable.code,
            "ResolutionTime": record.access["minutes"],
            "VersionNumber": record.variant,
            "ReferenceTime": f"{first}T00:00/{last}T00:00",
        }
        width = 10 if record.access["minutes"] == str(_DAILY) else None
        for series in self.client.json("Observations", params)["data"]:
            check_own("station", record.station.code, series["stationId"])
            check_own("parameter", record.variable.code, series["parameter"])
            if len(series["observations"]) < series["observationCount"]:
                raise TooLarge(f"{series['observationCount']:,} values were announced, but fewer came")
            yield from (
                Row(each["time"][:width], each["value"], _status(each), unit=series["unit"])
                for each in series["observations"]
            )


def _status(item: Json) -> Status:
    quality, correction = item.get("quality"), item.get("correction")
    flags = (f"quality_{quality}" * (quality is not None), f"correction_{correction}" * bool(correction))
    return Status(Quality.ESTIMATE if correction in _FILLED else _QUALITIES.get(quality, Quality.UNKNOWN), flags=flags)
