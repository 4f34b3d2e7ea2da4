"""The reference systems of maps, with x before y."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Coordinates = NDArray[np.float64]
DEGREES, MERCATOR = 4326, 3857
NORTH_POLAR, SOUTH_POLAR = (3413, 3995), (3031, 3976)
SERVED = (DEGREES, MERCATOR, *NORTH_POLAR, *SOUTH_POLAR)
OTHER_NAMES = {84: DEGREES, 900913: MERCATOR, 102100: MERCATOR, 102113: MERCATOR}
MERCATOR_WIDTH = 2 * np.pi * 6378137


@cache
def _transform(source: int, target: int) -> Callable[..., Any]:
    from pyproj import Transformer  # it takes a tenth of a second to import

    return Transformer.from_crs(source, target, always_xy=True).transform


def projected(code: int, longitude: Coordinates, latitude: Coordinates) -> tuple[Coordinates, Coordinates]:
    """NaN where the system has no place, as on a polar map far into the other hemisphere."""
    if code == DEGREES:
        return longitude, latitude
    if code == MERCATOR:  # several times quicker than the library
        with np.errstate(all="ignore"):
            y = np.arcsinh(np.tan(np.radians(np.where(abs(latitude) < 90, latitude, np.nan)))) / (2 * np.pi)
        return longitude / 360 * MERCATOR_WIDTH, y * MERCATOR_WIDTH
    x, y, near = *np.full((2, len(latitude)), np.nan), latitude * (1 if code in NORTH_POLAR else -1) > -10
    x[near], y[near] = _transform(DEGREES, code)(longitude[near], latitude[near])
    return x, y


def in_degrees(code: int, x: Coordinates, y: Coordinates) -> tuple[Coordinates, Coordinates]:
    longitude, latitude = (x, y) if code == DEGREES else _transform(code, DEGREES)(x, y)
    return longitude, latitude
