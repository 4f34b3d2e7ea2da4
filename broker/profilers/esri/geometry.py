"""ESRI's reference systems and geometries."""

from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from broker.model.errors import UsageError
from broker.profilers.projections import DEGREES, MERCATOR, OTHER_NAMES, SERVED, Coordinates

_SIDES = ("xmin", "ymin", "xmax", "ymax")


def decoded(text: str) -> Any:
    """None unless it is JSON."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text)
    return None


def system(written: Any) -> int:
    """From a number, or from an object with its `wkid`."""
    wkid = written.get("latestWkid", written.get("wkid")) if isinstance(written, dict) else written
    if not isinstance(wkid, int) or (code := OTHER_NAMES.get(wkid, wkid)) not in SERVED:
        raise UsageError(f"the spatial reference is one of {', '.join(map(str, SERVED))}")
    return code


def reference(code: int) -> dict[str, int]:
    return {"wkid": 102100 if code == MERCATOR else code, "latestWkid": code}


def system_of(geometry: str, stated: str) -> int:
    shape = decoded(geometry)
    own = shape.get("spatialReference") if isinstance(shape, dict) else None
    return system(own or decoded(stated) if own or stated else DEGREES)


def inside(geometry: str, x: Coordinates, y: Coordinates) -> NDArray[np.bool_]:
    """An envelope, a point or rings, as JSON; or the numbers of the first two."""
    shape = decoded(geometry)
    try:
        if isinstance(shape, dict) and "rings" in shape:
            return _in_rings(shape["rings"], x, y)
        numbers = (
            geometry.split(",")
            if not isinstance(shape, dict)
            else [shape[each] for each in (_SIDES if "xmin" in shape else "xy")]
        )
        west, south, east, north = map(float, numbers * 2 if len(numbers) == 2 else numbers)
    except (ValueError, TypeError, LookupError) as error:
        raise UsageError("it is an envelope, a point, or a polygon with rings") from error
    along = (x >= west) & (x <= east) if west <= east else (x >= west) | (x <= east)
    return along & (y >= south) & (y <= north)


def _in_rings(rings: Any, x: Coordinates, y: Coordinates) -> NDArray[np.bool_]:
    """A point in an even number of rings is in a hole."""
    import shapely

    if len(rings) > 1000:
        raise UsageError("a polygon has at most 1,000 rings")
    found = np.zeros(len(x), bool)
    for ring in rings:
        shapely.prepare(polygon := shapely.Polygon(ring))
        west, south, east, north = polygon.bounds
        near = np.flatnonzero((x >= west) & (x <= east) & (y >= south) & (y <= north))
        found[near] ^= shapely.intersects_xy(polygon, x[near], y[near])
    return found
