"""The Environment Agency's hydrology API: England. Times are in UTC, and a day starts at 09:00."""

from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from urllib.parse import quote

from broker.accessors.client import Json, Page
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, check_own, moment, placed
from broker.accessors.transport import TooLarge
from broker.formats.points import Status
from broker.formats.qualifiers import quality_of
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.series import Quality
from broker.model.time import DAY, Duration

_PAGE, _MOST_READINGS = 5000, 200_000


class EnvironmentAgency(RowAccessor[ServiceOptions]):
    def _all(self, address: str, params: dict[str, str]) -> Iterator[Json]:
        """Nothing says how many there are, so only a page that is not full ends the list."""
        offset = 0

        def page(reply: Json) -> Page:
            nonlocal offset
            offset += len(reply["items"])
            full = len(reply["items"]) >= reply.get("meta", {}).get("limit", _PAGE)
            return Page(reply["items"], next={"_offset": str(offset)} if full else None)

        return self.client.paged(address, params | {"_limit": str(_PAGE)}, page)

    def stations(self) -> Iterator[tuple[str, Json]]:
        for code in self.codes or [""]:
            measures: dict[str, list[Json]] = {}
            for measure in self._all("measures.json", {"station": code}):
                measures.setdefault(_last_step(measure["station"]), []).append(measure)
            if code and not measures:
                continue
            found = (
                self.client.json(f"stations/{quote(code, safe='')}.json")["items"]
                if code
                else self._all("stations.json", {})
            )
            for station in [found] if isinstance(found, dict) else found:
                yield _last_step(station), station | {"measures": measures.get(_last_step(station), [])}

    def records(self, station: Json) -> Iterable[Record]:
        own = Station(_last_step(station), _one(station["label"]), zone="+00:00")
        own = placed(own, _one(station.get("long")), _one(station.get("lat")))
        for measure in station["measures"]:
            statistic, seconds = Statistic.named(measure.get("valueType", "")), measure.get("period") or 0
            step, daily = str(Duration(seconds=seconds)), seconds == DAY
            # The label tells a groundwater level from a river's, which the name does not.
            name = measure.get("observedProperty", {}).get("label") or measure["parameterName"]
            unit, interval = measure.get("unitName", ""), step * statistic.aggregates
            yield Record(
                station=own,
                variable=Variable(measure["parameter"], name, "", "", unit, (), statistic, step, interval),
                start=moment(_one(station.get("dateOpened")), dated=True),
                end=moment(_one(station.get("dateClosed")), dated=True),
                ongoing=not station.get("dateClosed"),
                places=tuple(filter(None, [_one(station.get("riverName"))])),
                variant=_last_step(measure),
                access={"zone": "+00:00"} | ({"stamp": "start"} if daily else {"span": "1800"}),
            )

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        window = {"mineq-date": str(first), "maxeq-date": str(last), "_limit": str(_MOST_READINGS)}
        reply = self.client.json(f"measures/{quote(record.variant, safe='')}/readings", window)
        if len(reply["items"]) >= reply.get("meta", {}).get("limit", _MOST_READINGS):
            raise TooLarge(f"the reply stops at its limit of {len(reply['items']):,} readings")
        for item in reply["items"]:
            check_own("series", record.variant, _last_step(item["measure"]))
            flags = tuple(
                filter(None, (item.get("quality"), item.get("completeness") == "Incomplete" and "Incomplete"))
            )
            quality = max(quality_of(flags, {}), Quality.SUSPECT if "Incomplete" in flags else Quality.GOOD)
            time = item["dateTime"]
            if record.variable.interval == "P1D":  # an extreme is stamped when it happened
                time = f"{(datetime.fromisoformat(time) - timedelta(hours=9)).date()}T09:00:00"
            yield Row(time, item.get("value"), Status(quality, flags=flags))


def _one(member: Json) -> Json:
    """Linked data may have several of anything."""
    return member[0] if isinstance(member, list) else member


def _last_step(thing: Json) -> str:
    return str(_one(thing)["@id"].rpartition("/")[2])
