"""One map of one variable, on an even grid of longitude and latitude, and the pictures that are made of it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from broker.formats.netcdf.grid import horizontal_axes, moments
from broker.model.errors import UsageError
from broker.model.record import Box

Floats = NDArray[np.floating[Any]]
HOLE = 220  # Dobson units, below which NASA counts a cell as part of the ozone hole


@dataclass(frozen=True)
class Raster:
    values: Floats  # by latitude and longitude; NaN where there is none
    longitude: Floats  # centres, ascending, and past 180 if they cross it
    latitude: Floats
    step: tuple[float, float]
    name: str
    unit: str
    time: str
    facts: dict[str, str]  # of the dataset, with its licence and its credit

    @classmethod
    def of(cls, grid: xr.Dataset, name: str) -> Self:
        (x, y), (axis, times) = horizontal_axes(grid, name), moments(grid, name)
        if len(times) != 1:
            raise UsageError(f"a map is of one time, and the grid has {len(times)}; choose one with date")
        if more := [str(each) for each in grid[name].dims if each not in (axis, x, y) and grid.sizes[each] > 1]:
            raise UsageError(f"the grid also has the axis {more[0]}, so it is no single map")
        values = grid[name].transpose(..., y, x).values.reshape(grid.sizes[y], grid.sizes[x])
        (columns, longitude), rows = _eastwards(grid[x].values.astype(float)), np.argsort(grid[y].values)
        latitude, about = grid[y].values[rows].astype(float), grid[name].attrs
        return cls(
            values[rows][:, columns].astype(np.result_type(values, np.float32)),
            *(longitude, latitude, (_step(longitude), _step(latitude))),
            str(about.get("long_name", name)),
            str(about.get("units", "")),
            str(times[0].astype("M8[s]")).removesuffix("T00:00:00"),
            {str(key): str(text) for key, text in grid.attrs.items()},
        )

    @property
    def edges(self) -> Box:
        (x, y), (dx, dy) = (self.longitude, self.latitude), self.step
        return Box(*(round(float(each), 9) for each in (x[0] - dx / 2, y[0] - dy / 2, x[-1] + dx / 2, y[-1] + dy / 2)))

    @property
    def goes_round(self) -> bool:
        return abs(len(self.longitude) * self.step[0] - 360) < self.step[0] / 2

    @property
    def is_ozone(self) -> bool:
        return self.unit.lower() in ("du", "dobson", "dobson units")

    @property
    def title(self) -> str:
        return f"{self.name[:1].upper()}{self.name[1:]}, {self.time}"

    @property
    def credit(self) -> str:
        return ". ".join(filter(None, map(self.facts.get, ("instrument", "acknowledgement"))))


def _eastwards(longitude: Floats) -> tuple[NDArray[np.intp], Floats]:
    """They start after their widest gap or, round the world, at 180 degrees west."""
    known, columns = np.unique((longitude + 180) % 360 - 180, return_index=True)
    gaps = np.diff(known, append=known[0] + 360)
    start = 0 if gaps.max() <= 1.5 * gaps[-1] else int(gaps.argmax()) + 1
    return np.roll(columns, -start), np.concatenate([known[start:], known[:start] + 360])


def _step(centres: Floats) -> float:
    if len(centres) < 2:
        raise UsageError("a map needs at least two cells each way; choose a larger box")
    step = float(centres[-1] - centres[0]) / (len(centres) - 1)
    if not np.allclose(np.diff(centres), step, rtol=0.01):
        raise UsageError("the grid's cells differ in size, so it cannot be an image; take it as NetCDF")
    return step
