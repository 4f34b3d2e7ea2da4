"""Rasters in colour: as an overlay with its legend, and as a map of the south pole."""

import io
import threading
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch
from msgspec import json
from PIL import Image

from broker.formats.netcdf.grid import nearest_cells
from broker.formats.raster import HOLE, Floats, Raster
from broker.model.errors import UsageError

_DRAWING = threading.Lock()  # matplotlib shares its fonts between threads
_RIM = -35  # the latitude at which the polar map ends
_NO_DATA, _INK, _CONTOUR = "#d9d9d9", "#222222", "#ffffff"
# The same on every day, so that maps can be compared. It grows lighter all the way, and the hole is purple and blue.
_OZONE = {
    100: "#1a0b3d",
    160: "#3b2f8f",
    HOLE: "#2b7bba",
    280: "#3fb59b",
    340: "#b5d94c",
    400: "#fde36b",
    500: "#fff7e0",
}


def _colours(raster: Raster) -> Any:
    if raster.is_ozone:
        scale = Normalize(min(_OZONE), max(_OZONE))
        stops = [(float(scale(level)), colour) for level, colour in _OZONE.items()]
        return ScalarMappable(scale, LinearSegmentedColormap.from_list("ozone", stops))
    known = raster.values[np.isfinite(raster.values)]
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    return ScalarMappable(Normalize(low, high if high > low else low + 1), colormaps["viridis"])


def hole_outline(raster: Raster) -> list[Floats]:
    """Lines of longitude and latitude. Any other variable has none."""
    if not raster.is_ozone:
        return []
    x, values = raster.longitude, raster.values
    if raster.goes_round:
        x, values = np.append(x, x[0] + 360), np.column_stack([values, values[:, 0]])
    # Just below it, so that a plateau of exactly that value is outside, as it is for the area.
    return list(contour_generator(x, raster.latitude, np.ma.masked_invalid(values)).lines(HOLE - 1e-3))  # type: ignore


def _pixels(raster: Raster, values: Floats) -> Any:
    """Clear where there is no value."""
    return _colours(raster).to_rgba(np.ma.masked_invalid(values), bytes=True)  # type: ignore[no-untyped-call]


def overlay(raster: Raster) -> bytes:
    Image.fromarray(_pixels(raster, raster.values[::-1]), "RGBA").save(picture := io.BytesIO(), "PNG", compress_level=3)
    return picture.getvalue()


def _bar(figure: Any, place: tuple[float, ...], raster: Raster, label: str) -> None:
    ends = "both" if raster.is_ozone else "neither"
    bar = figure.colorbar(_colours(raster), figure.add_axes(place), orientation="horizontal", extend=ends)
    bar.set_label(label + f" ({raster.unit})" * bool(raster.unit), parse_math=False)
    if raster.is_ozone:
        bar.set_ticks([100, 150, HOLE, 300, 350, 400, 450, 500])
        bar.ax.axvline(HOLE, color=_CONTOUR, linewidth=1.5)


def _png(figure: Any, title: str) -> bytes:
    figure.savefig(picture := io.BytesIO(), format="png", metadata={"Title": title}, pil_kwargs={"compress_level": 3})
    return picture.getvalue()


def legend(raster: Raster) -> bytes:
    with _DRAWING:
        figure = Figure((4.6, 0.8), dpi=100)
        _bar(figure, (0.05, 0.62, 0.9, 0.26), raster, raster.title)
        return _png(figure, raster.title)


def polar(longitude: Any, latitude: Any) -> Floats:
    """Lambert's equal-area plane about the south pole, with Greenwich at the top. Its last axis is x and y."""
    radius, angle = 2 * np.sin(np.radians(90 + np.asarray(latitude)) / 2), np.radians(longitude)
    return np.stack(np.broadcast_arrays(radius * np.sin(angle), radius * np.cos(angle)), -1)


@cache
def _coasts() -> list[Floats]:
    outline = json.decode((files(__package__) / "outline.geojson").read_bytes())
    rings = [np.array(ring) for each in outline["features"][0]["geometry"]["coordinates"] for ring in each]
    # Antarctica is closed along 180 degrees and through the pole, where there is no coast.
    return [polar(*each[(abs(each[:, 0]) < 180) & (each[:, 1] > -86)].T) for each in rings if each[:, 1].min() < _RIM]


def polar_map(raster: Raster, caption: str = "") -> bytes:
    if raster.edges.south >= _RIM:
        raise UsageError(f"a south-polar map needs values south of {-_RIM} degrees south")
    rim = float(polar(0, _RIM)[1])
    x, y = np.meshgrid(*[np.linspace(-rim, rim, 900)] * 2)
    columns = nearest_cells(raster.longitude, np.degrees(np.arctan2(x, y)), 360)
    rows = nearest_cells(raster.latitude, np.degrees(2 * np.arcsin(np.hypot(x, y) / 2)) - 90)
    values = np.where((rows < 0) | (columns < 0), np.nan, raster.values[rows, columns])
    with _DRAWING:
        figure = Figure((7.2, 8.6), dpi=150)
        axes = figure.add_axes((0.08, 0.19, 0.84, 0.84 * 7.2 / 8.6), xlim=(-rim, rim), ylim=(-rim, rim))
        axes.set_axis_off()
        disc = axes.add_patch(Circle((0, 0), rim, facecolor=_NO_DATA, zorder=0))
        pixels = _pixels(raster, values)
        axes.imshow(pixels, extent=(-rim, rim) * 2, origin="lower", interpolation="nearest").set_clip_path(disc)
        outline = [polar(*each.T) for each in hole_outline(raster)]
        coasts = ((_coasts(), "#ffffff90", 1.5), (_coasts(), _INK, 0.6))  # they show on dark and on light
        for lines, colour, width in ((_graticule(), "#80808080", 0.4), *coasts, (outline, _CONTOUR, 1.5)):
            axes.add_collection(LineCollection(lines, colors=colour, linewidths=width)).set_clip_path(disc)
        axes.add_patch(Circle((0, 0), rim, fill=False, edgecolor=_INK, linewidth=0.8, clip_on=False))
        _label(axes)
        _annotate(figure, raster, caption)
        return _png(figure, raster.title)


def _graticule() -> list[Floats]:
    parallels = [polar(np.arange(361), each) for each in (-75, -60, -45)]
    return parallels + [polar(each, np.array([-85, _RIM])) for each in range(0, 360, 30)]


def _label(axes: Any) -> None:
    style = {"ha": "center", "va": "center", "fontsize": 8, "color": _INK}
    for each in range(-150, 181, 30):
        side = "" if each % 180 == 0 else "E" if each > 0 else "W"
        axes.text(*polar(each, _RIM + 4.2), f"{abs(each)}°{side}", **style)
    for each in (-60, -45):
        box = {"facecolor": "#ffffffb0", "edgecolor": "none", "pad": 1}
        axes.text(*polar(-135, each), f"{-each}°S", **style | {"fontsize": 7}, bbox=box)


def _annotate(figure: Any, raster: Raster, caption: str) -> None:
    style = {"ha": "center", "parse_math": False, "color": _INK}
    figure.text(0.5, 0.965, raster.title, fontsize=15, fontweight="bold", **style)
    figure.text(0.5, 0.938, ". ".join(filter(None, (raster.facts.get("instrument"), caption))), fontsize=9, **style)
    figure.text(0.5, 0.014, raster.credit[:130], fontsize=7.5, **style)
    _bar(figure, (0.14, 0.095, 0.72, 0.02), raster, raster.name)
    keys = {"No data": Patch(facecolor=_NO_DATA)}
    if raster.is_ozone:
        keys[f"{HOLE} DU: edge of the hole"] = (Patch(facecolor=_OZONE[HOLE]), Line2D([], [], color=_CONTOUR))
    figure.legend(keys.values(), keys, loc="center", bbox_to_anchor=(0.5, 0.137), ncol=2, frameon=False, fontsize=8)
