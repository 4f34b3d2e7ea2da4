"""An accessor for an invented agency. Paging, windows, limits, retries, units and the cache come from the broker."""

from collections.abc import Iterator
from datetime import date

from broker.accessors.client import Json, Page
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, check_own, placed
from broker.formats.points import Status
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.series import Quality

FLOW = Variable("Q", "Caudal", written_unit="l/s", statistic=Statistic.INSTANTANEOUS)


def page(reply: Json) -> Page:
    return Page(reply["items"], reply["total"], reply.get("next"))


class Valley(RowAccessor[ServiceOptions]):
    def stations(self) -> Iterator[tuple[str, Json]]:
        for gauge in self.client.paged("gauges", {}, page):
            yield gauge["code"], gauge

    def records(self, station: Json) -> Iterator[Record]:
        place = placed(Station(station["code"], station["name"]), station["lon"], station["lat"])
        yield Record(station=place, variable=FLOW, ongoing=True)

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        asked = {"gauge": record.station.code, "from": str(first), "to": str(last)}
        for item in self.client.paged("readings", asked, page):
            check_own("station", record.station.code, item["gauge"])
            yield Row(item["time"], item["flow"], Status(Quality.GOOD if item["checked"] else Quality.UNCHECKED))
