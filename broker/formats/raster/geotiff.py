"""GeoTIFF in WGS 84, with the numbers themselves."""

from pathlib import Path
from xml.sax.saxutils import escape

import tifffile

from broker.formats.raster import Raster

_PIXEL_SCALE, _TIE_POINT, _GEO_KEYS, _GDAL_METADATA, _GDAL_NODATA = 33550, 33922, 34735, 42112, 42113
# A header, then: the model is geographic, a pixel is an area, and the system is EPSG:4326.
_WGS_84 = (1, 1, 0, 3, 1024, 0, 1, 2, 1025, 0, 1, 1, 2048, 0, 1, 4326)


def write_geotiff(raster: Raster, path: Path) -> None:
    def item(name: str, text: str, more: str = "") -> str:
        return f'<Item name="{name}"{more}>{escape(text)}</Item>'

    facts = {"time": raster.time} | {
        name: raster.facts.get(name, "") for name in ("instrument", "source", "license", "acknowledgement", "history")
    }
    items = [item(name, text) for name, text in facts.items() if text]
    items += (
        item(role.upper(), text, f' sample="0" role="{role}"')
        for role, text in (("unittype", raster.unit), ("description", raster.name))
    )
    tags = [
        (_PIXEL_SCALE, "d", 3, (*raster.step, 0)),
        (_TIE_POINT, "d", 6, (0, 0, 0, raster.edges.west, raster.edges.north, 0)),
        (_GEO_KEYS, "H", len(_WGS_84), _WGS_84),
        (_GDAL_METADATA, "s", 0, f"<GDALMetadata>{''.join(items)}</GDALMetadata>".encode()),
        (_GDAL_NODATA, "s", 0, "nan"),
    ]
    options = {"compression": "zlib", "compressionargs": {"level": 1}, "software": "hydrobroker", "metadata": None}
    tifffile.imwrite(path, raster.values[::-1], photometric="minisblack", extratags=tags, **options)
