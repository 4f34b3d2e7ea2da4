"""Hilltop Server, which New Zealand's councils run. Times are in standard time all year."""

from collections.abc import Iterable, Iterator
from datetime import date
from xml.etree.ElementTree import Element

from broker.accessors.client import refusal
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, check_own, moment, placed
from broker.accessors.transport import without_parameters
from broker.formats.xml import text
from broker.model.record import Record, Station, Statistic, Variable

_STATISTICS = {"Instant": Statistic.INSTANTANEOUS, "Discrete": Statistic.INSTANTANEOUS, "Incremental": Statistic.TOTAL}
_NOTHING = ("no data from", "no measurements")  # "No data for" is said of a wrong name


class HilltopOptions(ServiceOptions, frozen=True, kw_only=True):
    timezone: str = "+12:00"


class Hilltop(RowAccessor[HilltopOptions]):
    options_type = HilltopOptions
    asks_per_station = True

    @classmethod
    def locate(cls, url: str) -> str:
        return without_parameters(super().locate(url), "service", "request")

    def _ask(self, request: str, **params: str) -> Element:
        reply = self.client.xml("", {"Service": "Hilltop", "Request": request, **params})[0]
        if not reply.tag.startswith("hilltop"):
            raise ValueError(reply.tag)
        if (error := text(reply, ".//error")) and not error.lower().startswith(_NOTHING):
            raise refusal(f"the service reports an error: {error[:200]}")
        return reply

    def stations(self) -> Iterator[tuple[str, Element]]:
        return ((site.attrib["name"], site) for site in self._ask("SiteList", Location="LatLong").findall("site"))

    def records(self, station: Element) -> Iterator[Record]:
        code, zone = station.attrib["name"], self.options.timezone
        own = placed(Station(code, code), text(station, "longitude"), text(station, "latitude"))
        for source in self._ask("MeasurementList", Site=code).findall("datasource") if self.reaches(own) else ():
            # The others hold quality codes and field checks.
            for each in source.findall("measurement") if text(source, "tstype") == "StdSeries" else ():
                if (name := each.attrib["name"]).endswith("NZDT"):  # a copy on another clock
                    continue
                statistic = _STATISTICS.get(text(source, "interpolation"), Statistic.UNKNOWN)
                derived = each.find("vm") is not None  # by a script, which may well average
                yield Record(
                    station=own,
                    variable=Variable(
                        text(each, "requestas") or name,
                        name,
                        written_unit=text(each, "units"),
                        statistic=Statistic.UNKNOWN if derived else statistic,
                    ),
                    start=moment(text(source, "from"), zone=zone),
                    end=moment(text(source, "to"), zone=zone),
                    method=source.attrib["name"],
                    access={"stamp": "end", "span": "1800"},
                )

    def ask(self, record: Record, first: date | None, last: date) -> Iterable[Row]:
        asked = {"Site": record.station.code, "Measurement": record.variable.code}
        for found in self._ask("GetData", **asked, From=f"{first}T00:00:00", To=f"{last}T00:00:00").findall(
            "measurement"
        ):
            check_own("station", record.station.code.lower(), found.attrib["sitename"].lower())
            items = found.findall("datasource/iteminfo")
            named = [each for each in items if text(each, "itemname").lower() == record.variable.name.lower()]
            (item,) = named or items
            tag, unit = f"i{item.get('itemnumber')}", text(item, "units")
            divisor = float(text(item, "divisor") or 1)
            for each in found.iterfind("data/e"):
                value = text(each, tag, "value")
                yield Row(text(each, "t"), value if divisor == 1 or not value else float(value) / divisor, unit=unit)
