"""A THREDDS catalogue and those below it. NetCDF files give series and grids, and all else is a metadata record."""

from collections import deque
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Annotated, NamedTuple
from urllib.parse import quote, urljoin
from xml.etree.ElementTree import Element

from msgspec import Meta
from msgspec.structs import replace

from broker.accessors.base import SourceOptions
from broker.accessors.client import Client
from broker.accessors.filed import FileAccessor
from broker.formats.inventory import Described
from broker.formats.metadata.reading import Reading
from broker.formats.points import number
from broker.formats.xml import text
from broker.model.errors import ProviderError
from broker.model.record import Entry, Kind, Link, Party, Record
from broker.model.text import distinct

_MEGABYTES = {"bytes": 1e-6, "kbytes": 1e-3, "mbytes": 1, "gbytes": 1e3, "tbytes": 1e6}
_DOWNLOAD = ("httpserver", "file download")


class ThreddsOptions(SourceOptions, frozen=True, kw_only=True):
    datasets: str = "*"  # a pattern for their paths
    max_file_mb: Annotated[float, Meta(ge=0)] = 50  # a harvest downloads files to see what they hold
    max_datasets: Annotated[int, Meta(ge=1)] = 2000


class _Dataset(NamedTuple):
    facts: Element  # its own and those that it inherits
    links: tuple[Link, ...]


class Thredds(FileAccessor[ThreddsOptions]):
    options_type = ThreddsOptions

    @classmethod
    def locate(cls, url: str) -> str:
        address, mark, query = super().locate(url).partition("?")
        if not address.endswith((".xml", ".html")):
            address = f"{address.rstrip('/')}/catalog.xml"
        return address.replace(".html", ".xml") + mark + query

    def described(self) -> Iterator[Described]:
        for dataset in self._crawl():
            facts = dataset.facts
            size = (number(text(facts, "datasize")) or 0) * _MEGABYTES.get(text(facts, "datasize@units").lower(), 1)
            url = next((each.url for each in dataset.links if each.protocol.lower() in _DOWNLOAD), "")
            netcdf = text(facts, "@urlpath").lower().endswith((".nc", ".nc4", ".cdf"))
            if url and netcdf and size <= self.options.max_file_mb:
                found = self.downloaded(url)
                terms = {"licence": text(facts, "documentation[@type='rights']")}
                yield from (
                    replace(each, **terms) if isinstance(each, Record) and not each.licence else each for each in found
                )
            else:
                yield Entry(self._record(dataset).identified(self.source))

    def _crawl(self) -> list[_Dataset]:
        """All of it before any download, so that too wide a source is refused at once."""
        client = Client(self.connection, self.url, encoding=self.options.encoding)
        waiting, seen, found = deque([self.url]), {self.url}, list[_Dataset]()
        while waiting:
            url = waiting.popleft()
            if (catalog := client.xml(url).find("catalog")) is None:
                raise ProviderError(f"{url} is not a THREDDS catalogue")
            for dataset in _datasets(catalog, Element(""), catalog, url):
                found += [dataset] * fnmatchcase(text(dataset.facts, "@urlpath"), self.options.datasets)
            below = {urljoin(url, each.get("href", "")): None for each in catalog.iter("catalogref")}
            waiting += (each for each in below if each not in seen and self.connection.allows(each))
            seen.update(below)
            if max(len(found), len(seen)) > self.options.max_datasets:
                raise ProviderError(
                    f"it has more than max_datasets ({self.options.max_datasets:,}) datasets or catalogues; "
                    "start at a lower catalogue, set datasets, or raise the limit"
                )
        return found

    def _record(self, dataset: _Dataset) -> Record:
        facts, reading = dataset.facts, Reading(self.options)
        start, end, ongoing = reading.period([(text(facts, "timecoverage/start"), text(facts, "timecoverage/end"))])
        x, width, y, height = (
            number(text(facts, f"geospatialcoverage/{axis}/{name}"))
            for axis in ("eastwest", "northsouth")
            for name in ("start", "size")
        )
        sides = [] if x is None or y is None else [x, y, x + (width or 0), y + (height or 0)]
        return Record(
            kind=Kind.METADATA,
            type="dataset",
            identifier=text(facts, "@id", "@urlpath"),
            title=text(facts, "documentation[@type='title']", "@name"),
            abstract=text(facts, "documentation[@type='summary']"),
            keywords=distinct(text(each, "", "@name") for name in ("keyword", "variable") for each in facts.iter(name)),
            parties=tuple(Party(name) for name in distinct(text(each, "name") for each in facts.iterfind("creator"))),
            licence=text(facts, "documentation[@type='rights']"),
            bbox=reading.box(list(map(str, sides))),
            start=start,
            end=end,
            ongoing=ongoing,
            links=dataset.links,
            warnings=distinct(reading.warnings),
            inputs=(text(facts, "@urlpath"),),
        )


def _datasets(parent: Element, inherited: Element, catalog: Element, url: str) -> Iterator[_Dataset]:
    for dataset in parent.iterfind("dataset"):
        facts, passed_on = Element("dataset", dataset.attrib), Element("")
        facts.extend(
            [
                *(each for each in dataset if each.tag not in ("dataset", "metadata")),
                *dataset.iterfind("metadata/*"),
                *inherited,
            ]
        )
        passed_on.extend([*dataset.iterfind("metadata[@inherited='true']/*"), *inherited])
        ways = [(text(facts, "@servicename", "servicename"), text(facts, "@urlpath"))]
        ways += ((text(each, "@servicename"), text(each, "@urlpath")) for each in dataset.iterfind("access"))
        links = tuple(
            Link(urljoin(url, text(service, "@base") + quote(path, safe="/%")), protocol=text(service, "@servicetype"))
            for name, path in ways
            for named in catalog.iter("service")
            if path and named.get("name") == name
            for service in named.iter("service")
            if text(service, "@servicetype").lower() not in ("compound", "resolver")
        )
        if links:
            facts.set("urlpath", next(path for _, path in ways if path))
            yield _Dataset(facts, links)
        yield from _datasets(dataset, passed_on, catalog, url)
