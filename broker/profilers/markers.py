"""Stations on a map. Where they crowd, one marker with a count stands for those of a cell."""

import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.orchestrator.results import Summary

_FEW = 3  # stations that a cell shows singly
_LATELY = 30 * 86400


class Markers(NamedTuple):
    x: NDArray[Any]
    y: NDArray[Any]
    size: NDArray[Any]
    reporting: NDArray[Any]  # how many of its stations are
    rows: NDArray[Any]  # the stations that are shown
    marker: NDArray[Any]  # of each of those


def is_reporting(stations: Summary) -> NDArray[np.bool_]:
    return stations.groups.end > time.time() - _LATELY


def gathered(stations: Summary, rows: NDArray[Any], x: NDArray[Any], y: NDArray[Any], cell: NDArray[Any]) -> Markers:
    """Of those rows, each with its place and its cell's number."""
    crowded = np.bincount(cell)[cell] > _FEW
    singles = np.cumsum(~crowded) + cell.max(initial=0)
    marker = np.where(crowded, cell, singles)
    used = np.bincount(marker) > 0
    marker = (np.cumsum(used) - 1)[marker]
    count, reporting = np.bincount(marker), np.bincount(marker, is_reporting(stations)[rows]).astype(int)
    return Markers(np.bincount(marker, x) / count, np.bincount(marker, y) / count, count, reporting, rows, marker)
