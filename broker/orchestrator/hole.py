"""The Antarctic ozone hole: its area as observed, and with the polar night filled in."""

from typing import Any

import numpy as np
from matplotlib.tri import LinearTriInterpolator, Triangulation

from broker.formats.raster import HOLE, Floats, Raster
from broker.formats.raster.pictures import polar
from broker.model.errors import UsageError

RADIUS = 6371.0  # km
MAX_GAP = 6e6  # km2, beyond which a gap may hide the hole's edge
METHOD = (
    f"Cells below {HOLE} DU whose centres are south of 40 degrees south, on a sphere of {RADIUS:g} km. The gap is the "
    "area with no data south of 60 degrees south. The estimate fills gaps by linear interpolation in the polar plane, "
    f"and is null if the gap is over {MAX_GAP / 1e6:g} million km2."
)


def measure(raster: Raster) -> dict[str, Any]:
    if not raster.is_ozone:
        raise UsageError(f"the ozone hole is measured in DU, and {raster.name} is in {raster.unit or 'no unit'}")
    if not (raster.goes_round and raster.edges.south <= -89.99 and raster.edges.north >= -40):
        raise UsageError("the ozone hole is measured on a grid that holds everything south of 40 degrees south")
    latitude = raster.latitude[raster.latitude < -40]
    values, (width, height) = raster.values[: len(latitude)], np.radians(raster.step)
    south, north = (np.sin(np.clip(np.radians(latitude) + side * height / 2, -np.pi / 2, 0)) for side in (-1, 1))
    cell = (RADIUS**2 * width * (north - south))[:, None]

    def area(chosen: Any) -> int:
        return round(float((cell * chosen).sum()))

    gap, seen = area(np.isnan(values) & (latitude < -60)[:, None]), values[~np.isnan(values)]
    return {
        "date": raster.time,
        "instrument": raster.facts.get("instrument", ""),
        "hole_area_km2": area(values < HOLE),
        "gap_area_km2": gap,
        "estimated_area_km2": area(_filled(values, raster.longitude, latitude) < HOLE) if gap <= MAX_GAP else None,
        "minimum_du": round(float(seen.min()), 1) if seen.size else None,
        "method": METHOD,
    } | {name: raster.facts[name] for name in ("source", "license", "acknowledgement") if name in raster.facts}


def _filled(values: Floats, longitude: Floats, latitude: Floats) -> Floats:
    """Only the cells around a gap bear on it, so only those are triangulated."""
    gaps = np.isnan(values)
    near = gaps | np.roll(gaps, 1, 1) | np.roll(gaps, -1, 1)
    near = np.pad(near, ((1, 1), (0, 0)))
    shore = (near[:-2] | near[1:-1] | near[2:]) & ~gaps
    if shore.sum() < 3:
        return values
    points, filled = polar(longitude, latitude[:, None]), values.copy()
    # Points on one circle can be joined in many ways, and points on one line make no triangle.
    known = points[shore] + np.random.default_rng(0).normal(0, 1e-7, (shore.sum(), 2))
    surface = LinearTriInterpolator(Triangulation(*known.T), values[shore])
    filled[gaps] = surface(*points[gaps].T).filled(np.nan).round(3)
    return filled
