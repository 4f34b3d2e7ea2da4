"""Gridded NetCDF variables. A grid is a plain CF dataset."""

import re
from datetime import UTC
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from msgspec.structs import replace
from netCDF4 import Dataset
from numpy.typing import NDArray

from broker.formats.netcdf import library
from broker.formats.netcdf.structure import data_variables, describe, is_grid, is_latitude, is_longitude, time_of
from broker.model.errors import UsageError
from broker.model.record import Box, Kind, Record
from broker.model.series import Times, infer_step, within
from broker.model.time import Period


def grid_records(path: Path) -> tuple[list[Record], bool]:
    """A record for each gridded variable, and whether the file holds nothing else."""
    records = []
    with library.opened(path) as dataset:
        variables = data_variables(dataset)
        for variable in variables:
            if (time := time_of(dataset, variable)) is not None and is_grid(dataset, variable):
                clock, offset = library.clock(time)
                known = (np.sort(clock[~np.isnat(clock)]) - np.timedelta64(int(offset), "m")).astype("M8[us]")
                start, end = (known[at].item().replace(tzinfo=UTC) if len(known) else None for at in (0, -1))
                record = describe(dataset, variable, time)
                title = ": ".join(filter(None, (library.attribute(dataset, "title"), record.variable.name)))
                record = replace(record, variable=replace(record.variable, step=str(infer_step(known))))
                records.append(
                    replace(record, kind=Kind.GRID, title=title, bbox=_extent(dataset), start=start, end=end)
                )
    return records, 0 < len(records) == len(variables)


def _extent(dataset: Dataset) -> Box | None:
    axes = [next(filter(test, dataset.variables.values()), None) for test in (is_longitude, is_latitude)]
    if any(axis is None for axis in axes):
        return None
    x, y = (values[~np.isnan(values)] for values in map(library.numbers, axes))
    if not (len(x) and len(y)):
        return None
    x = np.unique((x + 180) % 360 - 180)
    gaps = np.diff(x, append=x[0] + 360)
    widest = int(gaps.argmax())  # the grid is whatever the widest gap leaves
    whole_world = len(x) > 2 and gaps[widest] <= 1.5 * np.median(gaps)
    west, east = (-180, 180) if whole_world else (x[(widest + 1) % len(x)], x[widest])
    return Box(float(west), float(y.min()), float(east), float(y.max()))


def read_grid(path: Path, name: str, period: Period) -> xr.Dataset:
    """Only the period is read from the file."""
    with library.opened(path), xr.open_dataset(
        path, decode_coords="all", decode_timedelta=False, lock=False
    ) as dataset:
        bounds = [key for axis in dataset[name].coords.values() if (key := axis.encoding.get("bounds"))]
        axis, times = moments(dataset, name)
        chosen = within(times, period)  # with no time at all, the library would give the wrong shape for a mask
        return dataset[[name, *bounds]].isel({axis: chosen if chosen.any() else slice(0)}).load()


def moments(grid: xr.Dataset, name: str) -> tuple[str, Times]:
    """A variable's time axis, and its times in whatever calendar it has."""
    axes = [str(each) for each in grid[name].dims if each in grid.coords and grid[each].dtype.kind in "MO"]
    if not axes:
        raise UsageError("the grid has no time axis")
    times = grid[axes[0]]
    return axes[0], (
        times if times.dtype.kind == "M" or not times.size else times.dt.strftime("%Y-%m-%dT%H:%M:%S")
    ).to_numpy().astype("M8[us]")


def horizontal_axes(grid: xr.Dataset, name: str) -> tuple[str, str]:
    """Those of longitude and of latitude."""

    def axis(word: str, direction: str) -> str:
        for each in map(str, grid[name].dims):
            facts = grid[each].attrs
            if (
                each.lower() in (word, word[:3])
                or facts.get("standard_name") == word
                or re.fullmatch(f"(?i)degrees?_?{direction}", str(facts.get("units")))
            ):
                return each
        raise UsageError("the grid's axes are not longitude and latitude, so it can only be taken whole")

    return axis("longitude", "e(ast)?"), axis("latitude", "n(orth)?")


def nearest_cells(centres: NDArray[Any], places: NDArray[Any], period: float = 0) -> NDArray[np.intp]:
    """Along one axis, in any order; -1 beyond its outermost cells."""
    centres = np.unwrap(centres, period=period) if period else centres
    ordered = centres[order := np.argsort(centres)].astype(float)
    steps = np.diff(ordered) if len(ordered) > 1 else np.ones(1)
    edges = np.concatenate(
        [[ordered[0] - steps[0] / 2], (ordered[1:] + ordered[:-1]) / 2, [ordered[-1] + steps[-1] / 2]]
    )
    with np.errstate(invalid="ignore"):
        places = (places - edges[0]) % period + edges[0] if period else places
    return np.append(order, -1).take(np.searchsorted(edges, places, "right") - 1)


def cut_to(grid: xr.Dataset, name: str, box: Box) -> xr.Dataset:
    """The cells whose centres are in the box, or else the one that holds its corner."""
    chosen, width = {}, box.east - box.west + 360 * (box.west > box.east)
    sides = ((box.west, width, 360), (box.south, box.north - box.south, 0))
    for axis, (low, size, period) in zip(horizontal_axes(grid, name), sides, strict=True):
        beyond = (grid[axis].values - low) % period if period else grid[axis].values - low
        cells = np.flatnonzero((beyond >= 0) & (beyond <= size))
        chosen[axis] = cells if len(cells) else nearest_cells(grid[axis].values, np.array([low]), period)
        if chosen[axis][0] < 0:
            raise UsageError("that place is outside the grid")
    return grid.isel(chosen)


def as_stored(grid: xr.Dataset) -> xr.Dataset:
    """With times as numbers and gaps as fill values, as in a file."""
    conventions: Any = xr.conventions
    variables, facts = conventions.cf_encoder(*conventions.encode_dataset_coordinates(grid))
    return xr.Dataset(variables, attrs=facts)


def write_grid(dataset: xr.Dataset, path: Path) -> None:
    with library.LOCK:
        dataset.to_netcdf(path, engine="netcdf4")
