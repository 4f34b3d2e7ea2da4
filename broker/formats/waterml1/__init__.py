"""CUAHSI WaterML: 1.0 and 1.1 in, 1.1 out."""

from broker.formats import xml
from broker.formats.base import Format
from broker.formats.waterml1.read import read
from broker.formats.waterml1.write import write


def _recognises(head: bytes) -> bool:
    return "timeseriesresponse" in xml.outline(head)


WATERML1 = Format("WaterML 1.x", "text/xml; charset=utf-8", (), write, read, _recognises, extension=".xml")
