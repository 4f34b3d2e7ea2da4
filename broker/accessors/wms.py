"""WMS 1.1.1 and 1.3.0. Each named layer is a metadata record."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from msgspec.structs import replace

from broker.accessors.catalogues import CatalogueAccessor, CatalogueOptions
from broker.accessors.transport import without_parameters
from broker.formats.metadata.reading import Reading
from broker.formats.xml import parse, text
from broker.model.errors import Problem, ProviderError
from broker.model.record import Entry, Kind, Link, Party, Record
from broker.model.text import distinct

_SIDES = ("westboundlongitude", "southboundlatitude", "eastboundlongitude", "northboundlatitude")


class Wms(CatalogueAccessor[CatalogueOptions]):
    options_type = CatalogueOptions

    @classmethod
    def locate(cls, url: str) -> str:
        return without_parameters(super().locate(url), "service", "request", "version")

    def harvest(self) -> Iterator[Entry | Problem]:
        asked = {"service": "WMS", "request": "GetCapabilities", "version": "1.3.0"}
        root = self.client.read("", asked, self._capabilities)
        if (service := root.find("service")) is None or root.find("capability") is None:
            raise ProviderError(f"the reply is {root.tag[:60]}, not the capabilities of a WMS")
        terms = [text(service, name) for name in ("accessconstraints", "fees")]
        common = Record(
            kind=Kind.METADATA,
            type="dataset",
            licence="; ".join(each for each in distinct(terms) if each.lower() != "none"),
            parties=tuple(Party(name, "publisher") for name in [text(service, ".//contactorganization")] if name),
            formats=distinct(text(each, "") for each in root.iterfind("capability/request/getmap/format")),
        )
        for layer in root.iterfind("capability/layer"):
            yield from self._layers(layer, common)

    def _capabilities(self, path: Path) -> Element:
        """Those of 1.1.1 may declare elements of their own, which nothing here needs."""
        path.write_bytes(re.sub(rb"(?s)<!DOCTYPE[^>\[]*\[.*?\]\s*>", b"", path.read_bytes(), count=1))
        return parse(path, encoding=self.options.encoding)[0]

    def _layers(self, layer: Element, parent: Record) -> Iterator[Entry | Problem]:
        """A layer inherits its place, its period and its attribution."""
        reading, name = Reading(self.options), text(layer, "name")
        sides = [text(layer, f"ex_geographicboundingbox/{side}") for side in _SIDES]
        sides = (
            sides
            if any(sides)
            else [text(layer, f"latlonboundingbox@{side}") for side in ("minx", "miny", "maxx", "maxy")]
        )
        times = text(layer, "extent[@name='time']", "dimension[@name='time']").replace(" ", "").split(",")
        start, end, ongoing = reading.period((each.split("/")[0], each.split("/")[:2][-1]) for each in times if each)
        record = replace(
            parent,
            identifier=f"{self.url}#{name}",
            title=text(layer, "title") or name,
            abstract=text(layer, "abstract"),
            keywords=distinct(text(each, "") for each in layer.iterfind("keywordlist/keyword")),
            bbox=reading.box(sides) or parent.bbox,
            attribution=text(layer, "attribution/title") or parent.attribution,
            links=(Link(self.url, name, "OGC:WMS"),),
            warnings=distinct(reading.warnings),
            inputs=(name,),
        )
        record = replace(record, start=start, end=end, ongoing=ongoing) if start else record
        below = layer.findall("layer")
        layer[:] = [each for each in layer if each.tag != "layer"]
        if name and reading.rejection:
            yield Problem(name, f"skipped, as {reading.rejection}")
        elif name:
            yield Entry(record.identified(self.source), tostring(layer, "utf-8"))
        for each in below:
            yield from self._layers(each, record)
