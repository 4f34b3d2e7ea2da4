"""Stations that look like one gauge, by distance and name. An index finds each one's neighbours."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from broker.model.record import Box, Station
from broker.model.text import fold

SAME_SITE = 100  # metres within which names do not matter, as they may be in different alphabets
NEAR = 2000  # metres
SIMILAR = 0.6
NEIGHBOURS = 25  # the nearest that are compared by name
CELL, CROWD = 0.01, 200  # with more stations than that in so many degrees square, a position says nothing
_METRES_PER_DEGREE = 111_195
_BATCH = 1000
Floats = NDArray[np.float64]


class Likeness(NamedTuple):
    metres: int
    similarity: float  # of the names, from 0 to 1


def surroundings(station: Station) -> Box:
    """It holds every station that `look_alikes` needs for this one, with the whole of their cells."""
    assert station.longitude is not None and station.latitude is not None
    across, up = (float(each) + CELL for each in _reach(station.latitude))
    west, east = ((station.longitude + side + 180) % 360 - 180 for side in (-across, across))
    west, east = (west, east) if across < 180 else (-180, 180)
    return Box(west, max(station.latitude - up, -90), east, min(station.latitude + up, 90))


def look_alikes(stations: Sequence[Station], rows: Sequence[int]) -> dict[int, list[tuple[int, Likeness]]]:
    """For each of the rows that has any, the rows of the stations that look like it, the nearest first."""
    found = defaultdict(list)
    for row, other, metres in _neighbours(stations, rows):
        similarity = name_similarity(stations[row].name, stations[other].name)
        if metres <= SAME_SITE or similarity >= SIMILAR:
            found[row].append((other, Likeness(round(metres), round(similarity, 2))))
    return found


def name_similarity(one: str, other: str) -> float:
    """How much of the shorter name the longer one has, since an agency may add the river to the place."""
    first, second = _pairs(one), _pairs(other)
    return len(first & second) / min(len(first), len(second)) if first and second else 0


@lru_cache(maxsize=16384)
def _pairs(name: str) -> frozenset[str]:
    """Pairs of letters need no spaces between words, and survive a change of spelling or of word order."""
    return frozenset(word[at : at + 2] for word in fold(name).split() for at in range(max(len(word) - 1, 1)))


def _reach(latitude: Any) -> tuple[Any, float]:
    """The degrees of longitude and of latitude that hold everything near."""
    up = NEAR / _METRES_PER_DEGREE
    return np.minimum(up / np.cos(np.radians(np.minimum(abs(latitude) + up, 90))), 180 - 1e-9), up


def _neighbours(stations: Sequence[Station], rows: Sequence[int]) -> Iterator[tuple[int, int, float]]:
    x, y = np.array([(each.longitude, each.latitude) for each in stations], float).reshape(-1, 2).T
    placed = _telling(x, y)
    # Each point is there twice, a turn apart, so that a box that crosses 180 degrees finds it.
    turned = x[placed] - np.copysign(360, x[placed])
    tree = shapely.STRtree(shapely.points(np.append(x[placed], turned), np.tile(y[placed], 2)))
    asked = placed[np.isin(placed, rows)]
    asked = asked[np.lexsort((x[asked], y[asked].round(1)))]  # neighbours in turn, so that their names stay cached
    for start in range(0, len(asked), _BATCH):
        batch = asked[start : start + _BATCH]
        across, up = _reach(y[batch])
        boxes, points = tree.query(shapely.box(x[batch] - across, y[batch] - up, x[batch] + across, y[batch] + up))
        row, other = batch[boxes], placed[points % len(placed)]
        metres = _distance(x[row], y[row], x[other], y[other])
        near = np.flatnonzero((metres <= NEAR) & (row != other))
        near = near[np.lexsort((other[near], metres[near], row[near]))]
        near = near[np.arange(len(near)) - np.searchsorted(row[near], row[near]) < NEIGHBOURS]
        yield from zip(row[near].tolist(), other[near].tolist(), metres[near].tolist(), strict=True)


def _telling(x: Floats, y: Floats) -> NDArray[np.intp]:
    """The rows whose position tells something. 0, 0 stands for an unknown one."""
    rows = np.flatnonzero(~np.isnan(x + y) & ((x != 0) | (y != 0)))
    _, cell, sizes = np.unique(x[rows] // CELL + 1j * (y[rows] // CELL), return_inverse=True, return_counts=True)
    return rows[sizes[cell] <= CROWD]


def _distance(x1: Floats, y1: Floats, x2: Floats, y2: Floats) -> Floats:
    across, up = np.sin(np.radians(x2 - x1) / 2), np.sin(np.radians(y2 - y1) / 2)
    haversine = up**2 + np.cos(np.radians(y1)) * np.cos(np.radians(y2)) * across**2
    return np.asarray(2 * np.degrees(np.arcsin(np.sqrt(haversine))) * _METRES_PER_DEGREE)
