"""A gridded dataset at one time, as a layer."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from broker.formats.netcdf.grid import horizontal_axes, moments, nearest_cells
from broker.model.errors import BadParameter, UsageError
from broker.model.record import Record
from broker.model.time import Period, naive_utc
from broker.orchestrator.gate import Gate
from broker.profilers.parameters import Parameters, listed
from broker.profilers.projections import Coordinates
from broker.profilers.values import nearest_grid, span
from broker.profilers.wms.canvas import Canvas, blank

# From pale yellow to deep blue; it darkens evenly, so it reads without colour too.
_STOPS = [(255, 255, 204), (161, 218, 180), (65, 182, 196), (44, 127, 184), (37, 52, 148)]
_COLOURS = np.column_stack(
    [*(np.interp(range(256), np.linspace(0, 255, 5), each) for each in zip(*_STOPS, strict=True)), np.full(256, 255)]
).astype(np.uint8)


class Slice(NamedTuple):
    record: Record
    time: str
    longitude: Coordinates
    latitude: Coordinates
    values: NDArray[Any]  # by latitude and longitude
    scale: tuple[float, float]

    def at(self, longitude: Coordinates, latitude: Coordinates) -> Coordinates:
        """NaN outside the grid."""
        column, row = nearest_cells(self.longitude, longitude, period=360), nearest_cells(self.latitude, latitude)
        return np.where((column >= 0) & (row >= 0), self.values[row, column], np.nan)


def slice_of(gate: Gate, record: Record, call: Parameters) -> Slice:
    """The time nearest to the one that is asked for, or else the latest."""
    start, end = span(record)
    asked = Period(end, end) if call["time"].lower() in ("", "current") else call.period("time", "time")
    first, last = (naive_utc(each or end) for each in (asked.start, asked.end))
    if last < start or first > end:
        raise BadParameter(
            "time", f"the layer runs from {start.isoformat()}Z to {end.isoformat()}Z", "InvalidDimensionValue"
        )
    name = record.variable.code
    axis, times = moments(grid := nearest_grid(gate, record, first), name)
    if not len(times):
        raise BadParameter("time", "the layer has no time in this view", "InvalidDimensionValue")
    (x, y), field = horizontal_axes(grid, name), grid[name].isel({axis: 0})
    if more := [str(each) for each in field.dims if each not in (x, y) and field.sizes[each] > 1]:
        raise UsageError(f"the grid also has the axis {more[0]}, so it is no single map; take it through THREDDS")
    values = field.transpose(..., y, x).values.reshape(field.sizes[y], field.sizes[x]).astype(float)
    scale = call.read("colorscalerange", _scale) if call["colorscalerange"] else _range(values)
    return Slice(record, f"{times[0].astype('M8[s]')}Z", grid[x].values, grid[y].values, values, scale)


def _scale(text: str) -> tuple[float, float]:
    with suppress(ValueError):
        low, high = map(float, listed(text))
        if 0 < high - low < np.inf:
            return low, high
    raise UsageError("it is the lowest and the highest value, such as 0,50")


def _range(values: NDArray[Any]) -> tuple[float, float]:
    """Of the whole grid at that time, so that all tiles and the legend agree."""
    known = values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
    return low, high if high > low else low + 1


def drawn(field: Slice, canvas: Canvas) -> Any:
    rows, columns = np.indices(canvas.size[::-1], float)
    values, (low, high) = field.at(*canvas.degrees(columns, rows)), field.scale
    pixels = _COLOURS[np.nan_to_num((values - low) / (high - low) * 255).clip(0, 255).astype(np.uint8)]
    pixels[np.isnan(values)] = 0
    return Image.fromarray(pixels, "RGBA")


def legend(field: Slice) -> Any:
    image, (low, high) = blank((130, 240), "white"), field.scale
    image.paste(Image.fromarray(_COLOURS[::-1, None], "RGBA").resize((24, 200)), (8, 30))
    draw = ImageDraw.Draw(image)
    draw.text((8, 6), field.record.variable.shown_unit.encode("latin-1", "replace").decode("latin-1"), "black")
    for share in np.linspace(0, 1, 5).tolist():
        draw.text((38, 225 - 200 * share), f"{low + (high - low) * share:.4g}", "black")
    return image
