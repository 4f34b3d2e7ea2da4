"""OGC SensorThings 1.0 and 1.1. A Thing is a station, and each of its Datastreams a series."""

from collections.abc import Iterable, Iterator
from datetime import date
from urllib.parse import quote

from broker.accessors.client import Json, Page, batches
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, moment, placed
from broker.formats.points import Status
from broker.formats.qualifiers import quality_of
from broker.formats.waterml2.metadata import duration
from broker.model.record import Record, Station, Statistic, Variable


def _page(reply: Json) -> Page:
    return Page(reply["value"], reply.get("@iot.count"), reply.get("@iot.nextLink"))


def _literal(id: object) -> str:
    return str(id) if isinstance(id, int) else "'" + str(id).replace("'", "''") + "'"


class SensorThings(RowAccessor[ServiceOptions]):
    def stations(self) -> Iterator[tuple[str, Json]]:
        """A station's code is its Thing's id."""
        asked = {"$expand": "Thing/Locations,ObservedProperty", "$orderby": "id", "$top": "1000", "$count": "true"}
        for codes in batches(self.codes, 20):
            things = " or ".join(
                f"Thing/id eq {_literal(int(code) if code.isdecimal() and code[0] != '0' else code)}" for code in codes
            )
            for stream in self.client.paged("Datastreams", {**asked, "$filter": things}, _page):
                yield str(stream["Thing"]["@iot.id"]), stream

    def records(self, station: Json) -> Iterable[Record]:
        thing, observed, facts = station["Thing"], station["ObservedProperty"], station.get("properties") or {}
        if not station.get("observationType", "Measurement").endswith(
            ("Measurement", "CountObservation", "OM_Observation")
        ):
            return []
        shapes = [each["location"].get("geometry", each["location"]) for each in thing.get("Locations") or ()]
        points = [each for each in (*shapes, station.get("observedArea")) if each and each.get("type") == "Point"]
        unit = station.get("unitOfMeasurement") or {}
        statistic = Statistic.named(str(facts.get("aggregationStatistic") or ""))
        start, _, end = (station.get("phenomenonTime") or "").partition("/")
        record = Record(
            station=placed(
                Station(str(thing["@iot.id"]), thing["name"]),
                *(points[0]["coordinates"][:2] if points else (None, None)),
            ),
            variable=Variable(
                observed["name"],
                observed["name"],
                station.get("description") or "",
                facts.get("sampledMedium") or "",
                unit.get("symbol") or unit.get("name") or "",
                statistic=statistic,
                interval=_length(facts, "timeAggregationInterval") * statistic.aggregates,
            ),
            start=moment(start),
            end=moment(end),
            lineage=station["name"],
            variant=_literal(station["@iot.id"]),
            access={"nodata": str(float(facts["noDataValue"]))} if facts.get("noDataValue") is not None else {},
        )
        return [record]

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        window = f"phenomenonTime ge {first}T00:00:00Z and phenomenonTime le {last}T00:00:00Z"
        asked = {"$filter": window, "$orderby": "phenomenonTime", "$top": "10000", "$count": "true"}
        stream = quote(record.variant, safe="'")
        for item in self.client.paged(f"Datastreams({stream})/Observations", asked, _page):
            start, _, end = item["phenomenonTime"].partition("/")
            said = item.get("resultQuality")
            said = said.get("quality") or said.get("qualityCode") if isinstance(said, dict) else said
            flags = (said,) if isinstance(said, str) else ()
            if isinstance(item["result"], dict | list):
                raise TypeError("a result is not one number")
            yield Row(start, item["result"], Status(quality_of(flags, {}), flags=flags), end=end)


def _length(facts: Json, name: str) -> str:
    """As HydroServer states it."""
    unit = facts.get(f"{name}UnitOfMeasurement") or facts.get(f"{name}Unit") or ""
    return duration(f"{facts[name]:g} {unit['name'] if isinstance(unit, dict) else unit}") if facts.get(name) else ""
