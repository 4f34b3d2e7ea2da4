"""Points with texts, as a zipped shapefile."""

import io
from collections.abc import Sequence
from zipfile import ZIP_DEFLATED, ZipFile

import shapefile

from broker.formats.csv import inert
from broker.model.record import Station

_WGS84 = (
    'GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",SPHEROID["WGS_1984",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["Degree",0.017453292519943295]]'
)
_WIDEST = 254  # bytes of a text


def zipped_points(name: str, fields: Sequence[str], rows: Sequence[tuple[Station, Sequence[str]]]) -> bytes:
    """A field's name has at most ten characters. A station with no position has no shape."""
    parts = {suffix: io.BytesIO() for suffix in ("shp", "shx", "dbf")}
    table = [[inert(text).encode()[:_WIDEST].decode(errors="ignore") for text in texts] for _, texts in rows]
    with shapefile.Writer(shapeType=shapefile.POINT, **parts) as writer:
        for at, field in enumerate(fields):
            writer.field(field, "C", max((len(texts[at].encode()) for texts in table), default=0) or 1)
        for (station, _), texts in zip(rows, table, strict=True):
            writer.record(*texts)
            if station.box:
                writer.point(station.longitude, station.latitude)
            else:
                writer.null()
    contents = {suffix: each.getvalue() for suffix, each in parts.items()} | {"prj": _WGS84.encode(), "cpg": b"UTF-8"}
    with ZipFile(output := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for suffix, content in contents.items():
            archive.writestr(f"{name}.{suffix}", content)
    return output.getvalue()
