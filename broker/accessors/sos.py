"""OGC Sensor Observation Service 1.0 and 2.0, by key-value requests."""

import re
from collections.abc import Iterator, Mapping
from datetime import date
from functools import partial
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element

from msgspec import Struct
from msgspec.structs import replace

from broker.accessors.client import Params
from broker.accessors.replies import DocumentAccessor
from broker.accessors.service import ServiceOptions, check_own, moment
from broker.accessors.transport import without_parameters
from broker.formats.points import located, number
from broker.formats.waterml2.metadata import Document, last_segment, station_at
from broker.formats.waterml2.read import read
from broker.formats.xml import text
from broker.model.errors import Fault, ProviderError
from broker.model.record import Record, Station, Variable
from broker.model.series import Bundle, TimeSeries

_NO_DATA = re.compile(r"(?i)\bno (data|observations?|values) (found|available|match)|NoDataFound")


class Offered(Struct):
    """One series, or with only a feature, whatever that turns out to have."""

    feature: str
    station: Station
    warnings: tuple[str, ...] = ()
    asked: dict[str, str] = {}  # (msgspec copies it)
    name: str = ""
    period: tuple[str, str] = ("", "")


class Sos(DocumentAccessor[ServiceOptions]):
    asks_per_station = True

    @classmethod
    def locate(cls, url: str) -> str:
        return without_parameters(super().locate(url), "service", "request", "version", "acceptversions")

    def _ask(self, request: str, expected: str, params: Mapping[str, str | None] = {}) -> Element:
        root = self.client.xml("", {"service": "SOS", "version": "2.0.0", "request": request, **params})
        if (found := root.find(f".//{expected}")) is None:
            raise ProviderError(f"the reply to {request} is {root[0].tag[:60]}")
        return found

    def stations(self) -> Iterator[tuple[str, Offered]]:
        capabilities = self._ask("GetCapabilities", "capabilities", {"version": None, "acceptVersions": "2.0.0,1.0.0"})
        offerings = capabilities.findall(".//observationoffering")
        if capabilities.get("version", "").startswith("1"):
            found = _first_version(offerings)
        elif capabilities.find(".//operation[@name='GetDataAvailability']") is not None:
            found = iter(self._features({}))
        else:
            found = (each for offering in offerings for each in self._of_offering(offering))
        formats = {text(each, "") for each in capabilities.iterfind(".//operation[@name='GetObservation']//value")}
        formats |= {text(each, "") for each in capabilities.iter("responseformat")}
        # WaterML says what its values stand for, and plain O&M does not.
        self._format = next((each for each in ("http://www.opengis.net/waterml/2.0",) if each in formats), "")
        return ((each.station.code, each) for each in found)

    def _features(self, params: Params) -> list[Offered]:
        if box := self.options.box:
            corners = f"{box.south},{box.west},{box.north},{box.east},urn:ogc:def:crs:EPSG::4326"
            params = {**params, "spatialFilter": f"om:featureOfInterest/*/sams:shape,{corners}"}
        reply = self._ask("GetFeatureOfInterest", "getfeatureofinterestresponse", params)
        document = Document(reply)
        return [
            Offered(text(member, "*/identifier", "@href"), *station_at(document, member, self.options))
            for member in reply.iter("featuremember")
        ]

    def _of_offering(self, offering: Element) -> Iterator[Offered]:
        procedure = text(offering, "procedure")
        for observed in (text(each, "") for each in offering.iterfind("observableproperty")):
            asked = {"procedure": procedure, "observedProperty": observed}
            for each in self._features(asked) if self.wants(observed, last_segment(observed)) else ():
                yield replace(
                    each,
                    asked=asked | {"offering": text(offering, "identifier")},
                    period=_period(offering.find("phenomenontime/*")),
                )

    def _available(self, feature: Offered) -> Iterator[Offered]:
        reply = self._ask("GetDataAvailability", "getdataavailabilityresponse", {"featureOfInterest": feature.feature})
        document = Document(reply)
        for member in reply.iter("dataavailabilitymember"):
            if text(member, "featureofinterest@href") == feature.feature:
                asked = {
                    name: text(member, f"{name.lower()}@href") for name in ("procedure", "observedProperty", "offering")
                }
                period = _period(document.target(member.find("phenomenontime")))
                yield replace(feature, asked=asked, name=text(member, "observedproperty@title"), period=period)

    def records(self, station: Offered) -> Iterator[Record]:
        """Neither version lists units or statistics, so those come with the values."""
        for each in [station] if station.asked else self._available(station) if self.reaches(station.station) else ():
            observed = each.asked["observedProperty"]
            start, end = (moment(edge) if edge[:1].isdigit() else None for edge in each.period)
            yield Record(
                station=each.station,
                variable=Variable(observed, each.name or re.sub("^urn:.*:", "", last_segment(observed))),
                start=start,
                end=end,
                ongoing=not end,
                method=each.asked["procedure"],
                variant=each.asked["offering"],
                warnings=each.warnings,
                access={"featureOfInterest": each.feature, "responseFormat": self._format, **each.asked},
            )

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[TimeSeries]:
        window, access = f"{first}T00:00:00Z/{last}T00:00:00Z", record.access
        when = {"eventTime": window} if "version" in access else {"temporalFilter": f"om:phenomenonTime,{window}"}
        asked = {"service": "SOS", "version": "2.0.0", "request": "GetObservation", **access, **when}
        bundle = self.client.read("", asked, self._observations)
        if bundle.problems:
            raise ProviderError(str(bundle.problems[0]))
        found = [each for each in bundle.series if len(each)]
        # An array may hold other variables too, and an offering other stations.
        for kind, own in (
            ("station", partial(_same, record.station.code)),
            ("variable", partial(_same, record.variable.code)),
        ):
            sent = [getattr(each.record, kind).code for each in found]
            if sent and not any(map(own, sent)):
                check_own(kind, "", sent[0])
            found = [each for each, code in zip(found, sent, strict=True) if own(code)]
        yield from [each for each in found if each.record.method == record.method] or found

    def _observations(self, path: Path) -> Bundle:
        try:
            return read(path, self.options)
        except Fault as fault:
            if _NO_DATA.search(str(fault)):
                return Bundle()
            raise


def _same(asked: str, sent: str) -> bool:
    """A reference that leads nowhere says nothing against it."""
    return sent[:1] in ("", "#") or last_segment(sent) == last_segment(asked)


def _period(period: Element | None) -> tuple[str, str]:
    return text(period, "beginposition", "timeposition"), text(period, "endposition", "timeposition")


def _first_version(offerings: list[Element]) -> Iterator[Offered]:
    """A station that has an offering of its own is not taken again from that of its network."""

    def cited(offering: Element, name: str) -> list[str]:
        return [href for each in offering.iterfind(name) for part in each.iter() if (href := part.get("href"))]

    taken: set[tuple[str, str]] = set()
    for offering in sorted(
        offerings, key=lambda each: len(cited(each, "featureofinterest") + cited(each, "procedure"))
    ):
        procedures, features = cited(offering, "procedure"), cited(offering, "featureofinterest")
        corners = {text(offering, f"boundedby//{name}") for name in ("lowercorner", "uppercorner")}
        y, x = [*map(number, corners.pop().split()), None, None][:2] if len(corners) == 1 else (None, None)
        formats = [text(each, "") for each in offering.iterfind("responseformat")]
        asked = {
            "version": "1.0.0",
            "offering": text(offering, "@id") if text(offering, "name").count(" ") else text(offering, "name", "@id"),
            "procedure": procedures[0] if len(procedures) == 1 else "",
            "responseFormat": next(
                (each for each in formats if re.search(r"om/1\.0\.0\"?$", each)), 'text/xml;subtype="om/1.0.0"'
            ),
        }
        for feature, observed in product(features, cited(offering, "observedproperty")):
            if (feature, observed) not in taken and not observed.endswith(":iso8601"):
                taken.add((feature, observed))
                station = Station(last_segment(feature))
                own = asked | {"observedProperty": observed} | ({"featureOfInterest": ""} if len(features) == 1 else {})
                yield Offered(
                    feature, located(station, x, y) or station, (), own, period=_period(offering.find("time/*"))
                )
