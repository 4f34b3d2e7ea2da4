"""KMZ for Google Earth: the raster on the ground, its legend, and the edge of the ozone hole."""

from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from broker.formats.raster import HOLE, Raster
from broker.formats.raster.pictures import hole_outline, legend, overlay
from broker.formats.render import macros, xml_bytes


def write_kmz(raster: Raster, path: Path) -> None:
    lines = [
        " ".join(f"{(x + 180) % 360 - 180:.3f},{y:.3f}" for x, y in each.tolist())
        for each in hole_outline(raster)
        if len(each) > 1
    ]
    document = macros(__package__).kml(raster, lines, HOLE)
    with ZipFile(path, "w") as archive:
        archive.writestr("doc.kml", xml_bytes(document), ZIP_DEFLATED)
        archive.writestr("overlay.png", overlay(raster))
        archive.writestr("legend.png", legend(raster))
