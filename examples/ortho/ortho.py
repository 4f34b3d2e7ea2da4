"""Matches an image to a reference, tile by tile. No pixel of the reference is in any output."""

import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from broker.formats.netcdf.grid import grid_records, read_grid
from broker.formats.raster import Floats, Raster
from broker.formats.raster.geotiff import write_geotiff
from broker.model.errors import UsageError
from broker.model.job import Parameter
from broker.model.time import Period
from broker.orchestrator.jobs.process import Process, Task
from broker.orchestrator.steps.data import input_file
from broker.orchestrator.wanted import ORIGINAL, Wanted

TILE = 64  # pixels a side; a shift must be under a quarter of that
LIKENESS = 0.8  # the correlation below which a tile's match is not trusted
TOLERANCE = 0.5  # pixels


def shift_of(image: Floats, reference: Floats) -> tuple[float, float]:
    """How far north and east of its true place the image's content lies, in pixels; NaN if that cannot be told."""
    from scipy.ndimage import shift
    from skimage.filters import window
    from skimage.registration import phase_cross_correlation

    if not (image.std() > 0 and reference.std() > 0):  # cloud, no data or open water
        return np.nan, np.nan
    found, taper, moved = np.zeros(2), window("hann", image.shape), image
    for _ in range(4):  # the taper pulls each estimate towards zero, so the rest is measured again
        tapered = ((each - each.mean()) * taper for each in (moved, reference))
        found += phase_cross_correlation(*tapered, upsample_factor=50, normalization=None, return_error="always")[0]
        moved = shift(image, -found, mode="reflect")
    middle = (slice(TILE // 4, -TILE // 4),) * 2
    trusted = abs(found).max() < TILE / 4 and np.corrcoef(moved[middle].flat, reference[middle].flat)[0, 1] >= LIKENESS
    return (found[0], found[1]) if trusted else (np.nan, np.nan)


def _images(task: Task) -> tuple[Raster, Raster]:
    if len(records := grid_records(path := input_file(task))[0]) != 1:
        raise UsageError(f"the image is a NetCDF file with one grid, not {len(records)}")
    task.job.shared = False
    name, (record,) = records[0].variable.code, task.gate.by_id([task.inputs["reference"]])
    image = Raster.of(read_grid(path, name, Period()), name)
    reference = Raster.of(task.gate.fetch_grid(record.id, Wanted(Period(), ORIGINAL)), record.variable.code)
    if image.values.shape != reference.values.shape or not np.allclose(
        image.edges, reference.edges, 0, min(image.step) / 100
    ):
        raise UsageError("the image must have the same cells as the reference")
    return image, reference


def match(task: Task) -> Mapping[str, object]:
    from scipy.ndimage import shift

    image, reference = _images(task)
    mask, features, found = np.full(image.values.shape, np.nan, np.float32), [], []
    for row, column in product(*(range(0, size - TILE + 1, TILE) for size in mask.shape)):
        task.progress(row, len(mask))
        tile = np.s_[row : row + TILE, column : column + TILE]
        north, east = shift_of(image.values[tile], reference.values[tile])
        if not np.isnan(north):
            found.append((north, east))
            mask[tile] = np.hypot(north, east) <= TOLERANCE
            centre = {"type": "Point", "coordinates": [image.longitude[tile[1]].mean(), image.latitude[tile[0]].mean()]}
            features.append({"type": "Feature", "geometry": centre, "properties": {"east": east, "north": north}})
    if not found:
        raise UsageError(f"no tile of {TILE} pixels matches the reference")
    north, east = np.median(found, axis=0)
    corrected = shift(image.values, (-north, -east), order=1, cval=np.nan)
    (task.folder / "shifts.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features}), "utf-8"
    )
    write_geotiff(replace(image, values=mask, name="within tolerance", unit="1"), task.folder / "mask.tif")
    write_geotiff(replace(image, values=corrected), task.folder / "corrected.tif")
    files = {each: task.offer(task.folder / f"{each}.tif", "image/tiff") for each in ("mask", "corrected")}
    return files | {
        "shifts": task.offer(task.folder / "shifts.geojson", "application/geo+json"),
        "east": east,
        "north": north,
    }


MATCH = Process(
    "Measure an image's shift from a reference",
    match,
    [Parameter("input", "The image", "file", required=True), Parameter("reference", "A grid's id", required=True)],
    [
        *(Parameter(each, "The median shift, in pixels", "double") for each in ("east", "north")),
        Parameter("shifts", "Each tile's shift", "file"),
        Parameter("mask", "1 where it is within half a pixel, 0 where not, and no data where unknown", "file"),
        Parameter("corrected", "The image, moved back by the median shift", "file"),
    ],
)
