"""The USGS Water Data OGC API. Daily values are dates, and readings are in UTC."""

from collections.abc import Iterable, Iterator
from datetime import date
from functools import cached_property
from itertools import islice

from broker.accessors.client import Json, batches, feature_page
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, check_own, moment, placed
from broker.formats.points import Status
from broker.formats.qualifiers import quality_of
from broker.formats.usgs.codes import UNSTATED, US_ZONES, usgs_variable
from broker.model.record import Party, Record, Station
from broker.model.series import Censored
from broker.model.text import comma_separated

_FOOT = 0.3048
_READINGS = ("Instantaneous", "Decumulated")
_LIMITS = {"LESSTHAN": Censored.BELOW, "GREATERTHAN": Censored.ABOVE}


class Usgs(RowAccessor[ServiceOptions]):
    key_header = "X-Api-Key"
    key_is_optional = True  # it raises the quota

    @cached_property
    def codes(self) -> list[str]:
        return [code if "-" in code else f"USGS-{code}" for code in comma_separated(self.options.stations)]

    def _items(self, collection: str, **params: str | None) -> Iterator[Json]:
        return self.client.paged(f"{collection}/items", {"f": "json", "limit": "10000", **params}, feature_page)

    def stations(self) -> Iterator[tuple[str, Json]]:
        """Of some two million locations, only those with series are asked for."""
        box, locations = self.options.box, dict[str, Json]()
        narrowed = {
            "parameter_code": ",".join(self.variables) if all(map(str.isdecimal, self.variables)) else None,
            "bbox": ",".join(map(str, box or ())),
        }
        for codes in batches(self.codes, 200):
            listing = self._items("time-series-metadata", monitoring_location_id=",".join(codes), **narrowed)
            while page := list(islice(listing, 10_000)):
                ids = [each["properties"]["monitoring_location_id"] for each in page]
                for new in filter(None, batches(sorted(set(ids) - locations.keys()), 200)):
                    found = self._items("monitoring-locations", id=",".join(new))
                    locations |= dict.fromkeys(new, {}) | {each["id"]: _brief(each["properties"]) for each in found}
                yield from ((id, each | {"location": locations[id]}) for id, each in zip(ids, page, strict=True))

    def records(self, station: Json) -> Iterable[Record]:
        facts, location = station["properties"], station["location"]
        if (period := facts["computation_period_identifier"]) not in ("Daily", "Points"):
            return []  # such as yearly peaks, which other collections hold
        daily, height = period == "Daily", location.get("altitude")
        own = Station(
            facts["monitoring_location_id"],
            location.get("monitoring_location_name") or "",
            elevation=None if height is None else round(height * _FOOT, 3),
            datum=location.get("vertical_datum") or "",
            zone=US_ZONES.get(location.get("time_zone_abbreviation"), ""),
            country=location.get("country_code") or "",
        )
        name = facts.get("parameter_description") or facts["parameter_name"]
        statistic = (
            (facts["statistic_id"] or "none")
            if daily
            else ""
            if facts.get("computation_identifier") in _READINGS
            else UNSTATED
        )
        suffix = "" if daily or not facts.get("begin_utc") else "_utc"
        record = Record(
            station=placed(own, *(station["geometry"] or {}).get("coordinates", (None, None))[:2]),
            variable=usgs_variable(facts["parameter_code"], name, statistic, facts["unit_of_measure"] or ""),
            start=moment(facts.get(f"begin{suffix}"), dated=daily),
            end=moment(facts.get(f"end{suffix}"), dated=daily),
            method=station["id"],
            lineage=", ".join(filter(None, map(facts.get, ("sublocation_identifier", "web_description")))),
            parties=tuple(Party(each) for each in [location.get("agency_name")] if each),
            access={"collection": "daily"} if daily else {"collection": "continuous", "span": "1000", "stamp": "end"},
        )
        return [record]

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        collection = record.access["collection"]
        window = f"{first}/{last}" if collection == "daily" else f"{first}T00:00:00Z/{last}T00:00:00Z"
        asked = {"monitoring_location_id": record.station.code, "parameter_code": record.variable.code}
        for item in self._items(collection, **asked, time_series_id=record.method, time=window, skipGeometry="true"):
            facts = item["properties"]
            check_own("station", record.station.code, facts["monitoring_location_id"])
            check_own("series", record.method, facts["time_series_id"])
            yield Row(facts["time"], facts["value"], _status(facts), unit=facts.get("unit_of_measure") or "")


def _brief(location: Json) -> Json:
    names = "monitoring_location_name altitude vertical_datum time_zone_abbreviation country_code agency_name"
    return {name: location.get(name) for name in names.split()}


def _status(facts: Json) -> Status:
    qualifiers = facts.get("qualifier") or ()
    flags = (facts.get("approval_status") or "", *([qualifiers] if isinstance(qualifiers, str) else qualifiers))
    limit = next((_LIMITS[each] for each in flags if each in _LIMITS), Censored.NO)
    return Status(quality_of(flags, {}), limit, flags)
