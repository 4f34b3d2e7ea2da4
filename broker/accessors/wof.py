"""CUAHSI WaterOneFlow 1.0 and 1.1, by SOAP or REST."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element

from msgspec.structs import replace

from broker.accessors.client import refusal, secret
from broker.accessors.replies import DocumentAccessor
from broker.accessors.service import ServiceOptions
from broker.formats import soap, xml
from broker.formats.base import told_apart
from broker.formats.waterml1.metadata import CITED, aliases, read_catalogue_series, read_site
from broker.formats.waterml1.read import read
from broker.model.errors import Fault, FormatError, ProviderError
from broker.model.record import Record
from broker.model.series import TimeSeries

T = TypeVar("T")

_HYDROSERVER_PATHS = {"GetSites": "sites", "GetSiteInfo": "siteinfo", "GetValues": "datavalues"}
_NO_VALUES = re.compile(
    r"\bno (data )?values\b|\bno data (was |were )?(found|available|for|in)\b|values not found", re.I
)


class WofOptions(ServiceOptions, frozen=True, kw_only=True):
    version: Literal["", "1.0", "1.1"] = ""
    binding: Literal["", "soap", "rest"] = ""


class Endpoint(NamedTuple):
    url: str
    namespace: str  # empty for REST


class WaterOneFlow(DocumentAccessor[WofOptions]):
    options_type = WofOptions
    asks_per_station = True

    def stations(self) -> Iterator[tuple[str, Element]]:
        """A source is limited to codes with or without their network."""
        for site in self._call("GetSites", {"site": ""}, self._sites):
            code = xml.text(site, "siteinfo/sitecode")
            yield code if code in self.codes else _location(site), site

    def _sites(self, path: Path) -> list[Element]:
        response = xml.parse(path, encoding=self.options.encoding).find(".//sitesresponse")
        if response is None:
            raise FormatError("the reply is not a WaterML sitesResponse")
        return response.findall("site")

    def records(self, station: Element) -> list[Record]:
        location, code = _location(station), xml.text(station, "siteinfo/sitecode").lower()
        if not self.reaches(read_site(station.find("siteinfo")).station):
            return []
        if station.find("seriescatalog/series") is not None:
            return self._catalogue(station, location)
        described = self._call("GetSiteInfo", {"site": location}, self._sites)
        if not (own := [each for each in described if xml.text(each, "siteinfo/sitecode").lower() == code]):
            raise ProviderError("GetSiteInfo does not describe this site")
        station[:] = next((each for each in own if _location(each) == location), own[0])  # to be kept as the original
        return self._catalogue(station, location)

    def _catalogue(self, element: Element, location: str) -> list[Record]:
        info = element.find("siteinfo")
        site = read_site(info)
        if info is None or not site.station.code or site.position_error:
            raise FormatError(site.position_error or "the site has no code")
        listed = [
            (series, read_catalogue_series(series, info, site, self.options.timezone))
            for series in element.iterfind("seriescatalog/series")
        ]
        records = []
        for series, record in listed:
            siblings = [(each, other) for each, other in listed if other.variable.code == record.variable.code]
            variable = _qualified(xml.text(series, "variable/variablecode@vocabulary"), record.variable.code)
            if any(other.variable.statistic != record.variable.statistic for _, other in siblings):
                variable += f"/DataType={xml.text(series, 'variable/datatype', 'datatype')}"
            access = {"location": location, "variable": variable, "ahead": "366"}
            # GetValues answers for all the series of a variable, so note what sets this one apart.
            for name, field in CITED.items():
                rivals = [each for each, other in siblings if getattr(other, field) != getattr(record, field)]
                access[name] = "\n".join(aliases(series.find(name), name))
                if rivals:
                    access[f"other {name}"] = "\n".join(
                        code for each in rivals for code in aliases(each.find(name), name)
                    )
            records.append(replace(record, access=access))
        return records

    def ask(self, record: Record, first: date | None, last: date) -> Sequence[TimeSeries]:
        # Without dates, some servers send only the latest value.
        arguments = {name: record.access[name] for name in ("location", "variable")}
        arguments |= {"startDate": f"{first}T00:00:00", "endDate": f"{last}T00:00:00"}
        return _own_series(record, self._call("GetValues", arguments, self._values))

    def _values(self, path: Path) -> Sequence[TimeSeries]:
        try:
            bundle = read(path, self.options)
        except Fault as fault:
            if _NO_VALUES.search(str(fault)) and "HTML" not in str(fault):
                return []
            raise
        if bundle.problems:
            raise ProviderError(str(bundle.problems[0]))
        return told_apart(bundle).series

    def _call(self, operation: str, arguments: dict[str, str], parse: Callable[[Path], T]) -> T:
        token = secret(self.options.token_env)
        url, namespace = self._endpoint
        if namespace:
            body = soap.envelope(namespace, operation, arguments | {"authToken": token})
            headers = {"Content-Type": "text/xml; charset=utf-8", "SOAPAction": f'"{namespace}{operation}"'}
            request = self.connection.request(url, body=body, headers=headers)
        else:
            address = urlsplit(url)
            path, step = address.path.rstrip("/"), operation
            if path.lower().endswith(".svc"):
                arguments = {"location" if name == "site" else name: value for name, value in arguments.items()}
                step = _HYDROSERVER_PATHS[operation]
            params = {name: value for name, value in (arguments | {"authToken": token}).items() if value}
            request = self.connection.request(address._replace(path=f"{path}/{step}").geturl(), params=params)
        with request as reply:
            try:
                return parse(reply.path)
            except FormatError as error:
                status = f" (HTTP {reply.status})" if reply.status >= 400 else ""
                reason = str(error).replace(token, "***") if token else error
                raise refusal(f"{operation}{status}: {reason}") from None

    @cached_property
    def _endpoint(self) -> Endpoint:
        url = re.sub(r"(?i)[?&]wsdl=?$", "", self.url)
        path = urlsplit(url).path.lower().rstrip("/")
        rest = url == self.url and re.search(r"\.svc$|/rest(/1_[01])?$", path)
        if self.options.binding == "rest" or (rest and not self.options.binding):
            return Endpoint(url, "")
        version = self.options.version or "".join(re.findall(r"(?<!\d)1_[01](?!\d)", path)[-1:]).replace("_", ".")
        if version and not path.endswith(".wsdl"):
            return Endpoint(url, f"http://www.cuahsi.org/his/{version}/ws/")
        with self.connection.request(
            url if path.endswith(".wsdl") else f"{url}{'&' if '?' in url else '?'}WSDL"
        ) as reply:
            try:
                wsdl = xml.parse(reply.path).find("definitions")
            except FormatError as error:
                raise ProviderError(f"no WSDL at this address ({error}); set version or binding") from error
        if not (namespace := xml.text(wsdl, "@targetnamespace")):
            raise ProviderError("no WSDL at this address; set version or binding")
        # A service's own idea of its address is often stale, so it counts only where the WSDL stands apart.
        return Endpoint(xml.text(wsdl, "service/port/address@location") if path.endswith(".wsdl") else url, namespace)


def _qualified(prefix: str, code: str) -> str:
    return code if not prefix or code.startswith(f"{prefix}:") else f"{prefix}:{code}"


def _location(site: Element) -> str:
    return _qualified(xml.text(site, "siteinfo/sitecode@network"), xml.text(site, "siteinfo/sitecode"))


def _own_series(record: Record, answer: Sequence[TimeSeries]) -> list[TimeSeries]:
    """Of all the series in a reply, those that are the record's. Another's values are never passed off as its."""
    answer = [series for series in answer if len(series)]
    found = [series for series in answer if _agrees(record, series.record)]
    if answer and not found:
        other = answer[0].record
        sent = f"{other.variable.statistic} {other.variable.code} at {other.station.code}".strip()
        raise ProviderError(f"GetValues answered with {sent} instead")
    for name in CITED:
        found = _citing(record, found, name)
    return found


def _agrees(record: Record, sent: Record) -> bool:
    pairs = (
        (record.station.code, sent.station.code),
        (record.variable.code, sent.variable.code),
        (record.variable.statistic, sent.variable.statistic),
    )
    return all(not all(pair) or len({each.lower().rpartition(":")[2] for each in pair}) == 1 for pair in pairs)


def _citing(record: Record, candidates: list[TimeSeries], name: str) -> list[TimeSeries]:
    """Those with the record's method, source or quality level, if that is what tells it from its siblings."""
    mine, others = (record.access.get(key, "").split("\n") for key in (name, f"other {name}"))
    cited = [(series, series.record.access[name].split("\n")) for series in candidates]
    # Main codes are compared first, as one method's code may be another's id.
    own = [series for series, codes in cited if codes[0] == mine[0]] or [
        series for series, codes in cited if set(codes) & set(mine) and codes[0] not in others
    ]
    if f"other {name}" not in record.access:
        return own or candidates
    if not own and any(set(codes).isdisjoint(others) for _, codes in cited):
        raise ProviderError(f"the site has several series of this variable, and the values do not name their {name}")
    return own
