"""The layer of stations."""

from functools import lru_cache
from typing import Any

import numpy as np
from PIL import ImageDraw

from broker.orchestrator.results import Summary
from broker.profilers.markers import Markers, gathered
from broker.profilers.wms.canvas import Canvas, blank

CELL = 48  # pixels
_DOT, _LARGEST, _SMOOTHING = 5, 18, 4
_BLUE, _GREEN, _GREY = (21, 101, 192), (46, 125, 50), (117, 117, 117)


def markers(stations: Summary, canvas: Canvas) -> Markers:
    """Cells are fixed to the system and not to the tile, so that neighbouring tiles agree."""
    x, y = canvas.pixels(stations.groups.west, stations.groups.south)
    margin, (width, height) = CELL + _LARGEST + 1, canvas.size
    rows = np.flatnonzero((x > -margin) & (x < width + margin) & (y > -margin) & (y < height + margin))
    x, y = x[rows], y[rows]
    column, row = (
        ((each + corner % CELL) // CELL).astype(np.int64) + 2
        for each, corner in zip((x, y), canvas.corner, strict=True)
    )
    cell = row * (width // CELL + 6) + column
    return gathered(stations, rows, x, y, cell)


def _label(count: int) -> str:
    return "" if count == 1 else str(count) if count < 1000 else f"{round(count / 1000)}k"


def _radius(label: str) -> int:
    return min(8 + 3 * len(label), _LARGEST) if label else _DOT


@lru_cache(maxsize=4096)
def _sprite(label: str, colour: tuple[int, int, int]) -> Any:
    side = 2 * _radius(label) + 1
    large = blank((side * _SMOOTHING,) * 2, (255, 255, 255, 0))
    ImageDraw.Draw(large).ellipse((0, 0, large.width - 1, large.height - 1), colour, "white", _SMOOTHING + 1)
    sprite = large.reduce(_SMOOTHING)
    draw = ImageDraw.Draw(sprite)
    _, _, width, height = draw.textbbox((0, 0), label)
    draw.text(((side - width + 1) // 2, (side - height) // 2), label, "white")
    return sprite


def drawn(stations: Summary, canvas: Canvas, *, by_availability: bool) -> Any:
    found, edge = markers(stations, canvas), 2 * CELL
    image = blank((canvas.size[0] + 2 * edge, canvas.size[1] + 2 * edge))
    for x, y, count, reporting in zip(*(each.tolist() for each in found[:4]), strict=True):
        sprite = _sprite(_label(count), (_GREEN if reporting else _GREY) if by_availability else _BLUE)
        image.alpha_composite(sprite, (int(x + edge) - sprite.width // 2, int(y + edge) - sprite.height // 2))
    return image.crop((edge, edge, edge + canvas.size[0], edge + canvas.size[1]))


def beneath(stations: Summary, canvas: Canvas, column: int, row: int) -> Summary:
    """Those of the markers at that pixel, and any whose own place it is, nearest first."""
    found = markers(stations, canvas)
    reach = np.array([_radius(_label(each)) + 2 for each in found.size.tolist()])
    hit = np.hypot(found.x - column - 0.5, found.y - row - 0.5) <= reach
    x, y = canvas.pixels(stations.groups.west[found.rows], stations.groups.south[found.rows])
    distance = np.hypot(x - column - 0.5, y - row - 0.5)
    chosen = np.flatnonzero(hit[found.marker] | (distance <= _DOT))
    return stations.take(found.rows[chosen[np.argsort(distance[chosen], kind="stable")]])


def legend(*, by_availability: bool) -> Any:
    entries = (
        [("", _GREEN, "Reporting"), ("", _GREY, "Not reporting")] if by_availability else [("", _BLUE, "A station")]
    )
    entries.append(("12", entries[0][1], "Several stations"))
    image = blank((150, 32 * len(entries)), "white")
    for at, (label, colour, words) in enumerate(entries):
        sprite = _sprite(label, colour)
        image.alpha_composite(sprite, (18 - sprite.width // 2, 32 * at + 16 - sprite.height // 2))
        ImageDraw.Draw(image).text((40, 32 * at + 11), words, "black")
    return image
