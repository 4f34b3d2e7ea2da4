"""GeoJSON outlines as queries."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely
from shapely.affinity import translate
from shapely.geometry import shape

from broker.model.errors import UsageError
from broker.model.query import InPolygon

MAX_VERTICES = 1_000_000


def outline(geojson: Any) -> InPolygon:
    """The union of the polygons in a geometry, feature or collection."""
    try:
        shapes = [shape(geometry) for geometry in _geometries(getattr(geojson, "__geo_interface__", geojson))]
    except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise UsageError(f"the outline is not valid GeoJSON: {error}") from error
    polygons = [part for part in shapely.get_parts(shapes) if part.geom_type == "Polygon" and not part.is_empty]
    if not polygons:
        raise UsageError("the outline holds no polygon")
    if shapely.get_num_coordinates(polygons).sum() > MAX_VERTICES:
        raise UsageError(f"the outline has more than {MAX_VERTICES:,} vertices; simplify it")
    for polygon in polygons:
        _check_degrees(polygon)
    area = shapely.union_all(shapely.make_valid(polygons))
    if area.bounds[0] < -180 or area.bounds[2] > 180:
        world = shapely.box(-180, -90, 180, 90)
        turned = [translate(area, turn) for turn in (-360, 0, 360)]
        area = shapely.union_all([each & world for each in turned if each.intersects(world)])
    return InPolygon(shapely.to_wkt(area, rounding_precision=-1, output_dimension=2))


def _geometries(node: Any) -> Iterator[Any]:
    if node["type"] == "Feature":
        yield from _geometries(node["geometry"]) if node["geometry"] else ()
    elif node["type"].endswith("Collection"):
        for member in node.get("features", node.get("geometries")):
            yield from _geometries(member)
    else:
        yield node


def _check_degrees(polygon: Any) -> None:
    x, y = shapely.get_coordinates(polygon.exterior).T
    if not (np.abs(x).max() <= 360 and np.abs(y).max() <= 90):
        raise UsageError("the outline is not in longitude and latitude; save it as WGS 84 (EPSG:4326)")
    inland = np.abs(x) != 180
    if ((np.abs(np.diff(x)) > 180) & inland[1:] & inland[:-1]).any():
        raise UsageError(
            "an edge of the outline spans over 180 degrees, so it could go either way round the globe; "
            "cut it at 180, or write longitudes beyond 180 (190 for -170)"
        )
