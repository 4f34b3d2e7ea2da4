"""MSC GeoMet: Canada. Daily means are dates, and readings are in UTC."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta

from msgspec.structs import replace

from broker.accessors.client import Json, feature_page
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, check_own, placed
from broker.formats.points import Status
from broker.formats.qualifiers import quality_of
from broker.model.record import Party, Record, Station, Statistic, Variable
from broker.model.series import Quality

# The replies state no units.
_MEASURED = {"DISCHARGE": ("Discharge", "m3/s"), "LEVEL": ("Water level", "m")}
_LOCAL_DATUMS = ("", "ASSUMED DATUM", "ARBITRAIRE")
_KEPT_DAYS = 30


class GeoMet(RowAccessor[ServiceOptions]):
    def _items(self, collection: str, **params: str | None) -> Iterator[Json]:
        return self.client.paged(
            f"hydrometric-{collection}/items", {"f": "json", "limit": "10000", **params}, feature_page
        )

    def stations(self) -> Iterator[tuple[str, Json]]:
        codes, box = self.codes, ",".join(map(str, self.options.box or ()))
        for code in codes if 0 < len(codes) <= 20 else [""]:
            yield from (
                (each["properties"]["STATION_NUMBER"], each)
                for each in self._items("stations", STATION_NUMBER=code, bbox=box)
            )

    def records(self, station: Json) -> Iterable[Record]:
        """The list does not say what a station measures, or when, so some of these have no values."""
        facts, position = station["properties"], (station["geometry"] or {}).get("coordinates", (None, None))
        own = placed(Station(facts["STATION_NUMBER"], facts["STATION_NAME"]), *position[:2])
        parties = (Party(facts["CONTRIBUTOR_EN"]),) if facts.get("CONTRIBUTOR_EN") else ()
        for code, (name, unit) in _MEASURED.items():
            datum = (facts.get("VERTICAL_DATUM") or "") if code == "LEVEL" else ""
            reading = Variable(code, name, "", "surface water", unit, statistic=Statistic.INSTANTANEOUS)
            reading = replace(reading, datum="" if datum in _LOCAL_DATUMS else datum)
            daily = replace(reading, statistic=Statistic.MEAN, step="P1D", interval="P1D")
            yield Record(station=own, variable=daily, parties=parties)
            if facts.get("REAL_TIME"):
                yield Record(
                    station=own, variable=reading, parties=parties, ongoing=True, access={"kept": str(_KEPT_DAYS)}
                )

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        code, daily = record.variable.code, record.variable.statistic is Statistic.MEAN
        first = first or date.today() - timedelta(days=2 * _KEPT_DAYS)
        window = f"{first}/{last}" if daily else f"{first}T00:00:00Z/{last}T00:00:00Z"
        collection, time = ("daily-mean", "DATE") if daily else ("realtime", "DATETIME")
        for item in self._items(collection, STATION_NUMBER=record.station.code, datetime=window, sortby=time):
            facts = item["properties"]
            check_own("station", record.station.code, facts["STATION_NUMBER"])
            flags: tuple[str, ...] = tuple(filter(None, [facts.get(f"{code}_SYMBOL_EN")]))
            # A row is there for either variable, so one with nothing to say of this one is none of its points.
            if facts[code] is not None or flags:
                quality = max(quality_of(flags, {}), Quality.UNKNOWN if daily else Quality.UNCHECKED)
                yield Row(facts[time], facts[code], Status(quality, flags=flags))
