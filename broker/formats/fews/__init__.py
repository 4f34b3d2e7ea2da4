"""Delft-FEWS PI-XML time series."""

from broker.formats import xml
from broker.formats.base import Format
from broker.formats.fews.read import read
from broker.formats.fews.write import write


def _recognises(head: bytes) -> bool:
    names = xml.outline(head)
    return names[:1] == ("timeseries",) and (b"wldelft.nl/fews" in head or "locationid" in names)


FEWS = Format("Delft-FEWS PI-XML", "text/xml; charset=utf-8", (), write, read, _recognises, extension=".xml")
