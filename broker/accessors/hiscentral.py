"""CUAHSI HIS Central: a directory of WaterOneFlow services. Each is a record, until the operator adds it."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from broker.accessors.catalogues import CatalogueAccessor, CatalogueOptions
from broker.formats import soap
from broker.formats.metadata.reading import Reading
from broker.formats.xml import parse, text
from broker.model.errors import FormatError, Problem
from broker.model.record import Entry, Kind, Link, Party, Record

_NAMESPACE, _OPERATION = "http://hiscentral.cuahsi.org/20100205/", "GetWaterOneFlowServiceInfo"


class HisCentral(CatalogueAccessor[CatalogueOptions]):
    options_type = CatalogueOptions

    @classmethod
    def locate(cls, url: str) -> str:
        return re.sub(r"(?i)\?wsdl=?$", "", super().locate(url))

    def harvest(self) -> Iterator[Entry | Problem]:
        headers = {"Content-Type": "text/xml; charset=utf-8", "SOAPAction": f'"{_NAMESPACE}{_OPERATION}"'}
        body = soap.envelope(_NAMESPACE, _OPERATION, {})
        for service in self.client.read("", {}, self._services, body=body, headers=headers):
            reading, url, name = Reading(self.options), text(service, "servurl"), text(service, "networkname")
            box = reading.box([text(service, side) for side in ("minx", "miny", "maxx", "maxy")])
            party = Party(text(service, "organization"), email=text(service, "email"), url=text(service, "orgwebsite"))
            record = Record(
                kind=Kind.METADATA,
                type="service",
                identifier=f"{name or url}-{text(service, 'serviceid')}",
                title=text(service, "title") or name,
                abstract=text(service, "aabstract"),
                parties=(party,) if party.organisation else (),
                attribution=text(service, "citation"),
                bbox=box if box and any(box) else None,
                links=(Link(url, name, "WaterOneFlow"),),
                warnings=(f"its box is left out, as {reading.rejection}",) if reading.rejection else (),
                inputs=(name,),
            )
            yield Entry(record.identified(self.source), tostring(service, "utf-8"))

    def _services(self, path: Path) -> list[Element]:
        # The envelope says nothing, and may have lost its namespace.
        if inner := re.search(rb"(?s)<(%bResponse)\b.*</\1>" % _OPERATION.encode(), path.read_bytes()):
            path.write_bytes(inner[0])
        root = parse(path, encoding=self.options.encoding)
        if not inner and root[0].tag != "arrayofserviceinfo":
            raise FormatError(f"the reply is {root[0].tag[:60]}, not a list of services")
        return root.findall(".//serviceinfo")
