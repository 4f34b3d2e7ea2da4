"""Gridded NetCDF variables. A grid is a plain CF dataset."""

from datetime import UTC
from pathlib import Path

import numpy as np
import xarray as xr
from msgspec.structs import replace
from netCDF4 import Dataset

from broker.formats.netcdf import library
from broker.formats.netcdf.structure import data_variables, describe, is_grid, is_latitude, is_longitude, time_of
from broker.model.record import Box, Kind, Record


def grid_records(path: Path) -> tuple[list[Record], bool]:
    """A record for each gridded variable, and whether the file holds nothing else."""
    records = []
    with library.opened(path) as dataset:
        variables = data_variables(dataset)
        for variable in variables:
            if (time := time_of(dataset, variable)) is not None and is_grid(dataset, variable):
                clock, offset = library.clock(time)
                known = np.sort(clock[~np.isnat(clock)]) - np.timedelta64(int(offset), "m")
                start, end = (known[at].item().replace(tzinfo=UTC) if len(known) else None for at in (0, -1))
                record = describe(dataset, variable, time)
                title = ": ".join(filter(None, (library.attribute(dataset, "title"), record.variable.name)))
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


def read_grid(path: Path, name: str) -> xr.Dataset:
    with library.opened(path), xr.open_dataset(
        path, decode_coords="all", decode_timedelta=False, lock=False
    ) as dataset:
        bounds = [key for axis in dataset[name].coords.values() if (key := axis.encoding.get("bounds"))]
        return dataset[[name, *bounds]].load()


def write_grid(dataset: xr.Dataset, path: Path) -> None:
    with library.LOCK:
        dataset.to_netcdf(path, engine="netcdf4")
