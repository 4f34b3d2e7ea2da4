"""OGC WaterML 2.0 measurement time series, alone, in a collection or in an SOS reply."""

from broker.formats import xml
from broker.formats.base import Format
from broker.formats.waterml2.read import read
from broker.formats.waterml2.write import write

_SIGNS = {"measurementtimeseries", "om_observation", "getobservationresponse", "monitoringpoint", "documentmetadata"}
_SIGNS |= {"observationcollection"}


def _recognises(head: bytes) -> bool:
    names = xml.outline(head)
    return not _SIGNS.isdisjoint(names) or (names[:1] == ("collection",) and b"opengis.net/waterml/2.0" in head)


WATERML2 = Format("WaterML 2.0", "text/xml; charset=utf-8", (".xml", ".wml", ".waterml"), write, read, _recognises)
