"""Station time series in any of CF's layouts: single, orthogonal, incomplete, contiguous or indexed ragged."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from netCDF4 import Dataset
from netCDF4 import Variable as Array
from numpy.typing import NDArray

from broker.formats.clock import MINUTE, Stamps, zone_offsets
from broker.formats.netcdf import library, own
from broker.formats.netcdf.library import attribute, dimensions, is_text, is_time
from broker.formats.netcdf.stations import find_stations
from broker.formats.netcdf.structure import data_variables, describe, is_grid, time_of
from broker.formats.periods import with_bounds
from broker.formats.plausible import plausible
from broker.formats.points import Columns, Status, assemble
from broker.formats.qualifiers import CENSOR_CODES, quality_of
from broker.model.errors import FormatError, Problem
from broker.model.options import ReadOptions
from broker.model.record import Statistic
from broker.model.series import Bundle, Censored, TimeSeries

Cut = Callable[[Array, Callable[[Array], NDArray[Any]]], NDArray[Any]]


def read(path: Path, options: ReadOptions) -> Bundle:
    with library.opened(path) as dataset:
        variables = data_variables(dataset)
        at_stations = [variable for variable in variables if not is_grid(dataset, variable)]
        if not at_stations and attribute(dataset, "generator") != "hydrobroker":
            held = "grids" if variables else "no variable that depends on time"
            raise FormatError(f"the NetCDF file holds {held}, not station time series")
        partial = attribute(dataset, "partial")
        problems = [Problem(each.name, "it is a grid") for each in variables if each not in at_stations]
        return Bundle(
            [series for variable in at_stations for series in _series(dataset, variable, options)],
            [Problem("", partial), *problems] if partial else problems,
        )


def _series(dataset: Dataset, variable: Array, options: ReadOptions) -> Iterator[TimeSeries]:
    time = time_of(dataset, variable)
    assert time is not None
    instance, samples, selections, stations = find_stations(dataset, variable, time)
    others = [name for name in variable.dimensions if name not in (instance, samples)]
    bounds = dataset.variables.get(attribute(time, "bounds", "climatology"))
    unknown_zone = attribute(time, "time_zone") == "unknown"
    load = cache(lambda array, decode: decode(array))
    clock = cache(lambda array: library.clock(array, None if is_time(array) else time))
    times = cache(lambda array: clock(array)[0])
    base = describe(dataset, variable, time)
    ancillary = [
        dataset[name] for name in attribute(variable, "ancillary_variables").split() if name in dataset.variables
    ]

    for row, (station, rows) in enumerate(zip(stations, selections, strict=True)):
        for position in np.ndindex(*(len(dataset.dimensions[name]) for name in others)):
            at = {instance: row, samples: rows, **dict(zip(others, position, strict=True))}

            def cut(array: Array, decode: Callable[[Array], NDArray[Any]], at: dict[str, Any] = at) -> NDArray[Any]:
                """This series' part of any variable."""
                return np.asarray(load(array, decode)[tuple(at.get(name, slice(None)) for name in dimensions(array))])

            when, value = cut(time, times), cut(variable, library.numbers)
            edges = None if bounds is None else np.sort(cut(bounds, times), axis=-1)
            if f"{variable.name}_record" in dataset.variables:
                for each in own.restore(dataset, variable, cut, when, edges):
                    yield _zoned(dataclasses.replace(each, record=plausible(each.record)), options.timezone)
                continue
            present = ~np.isnat(when)
            offset = np.full(present.sum(), np.nan if unknown_zone else clock(time)[1], np.float32)
            statuses, status = _statuses(variable, ancillary, cut, len(when))
            level = "; ".join(
                f"{name} {load(dataset[name], library.texts)[index] if name in dataset.variables else index} "
                f"{attribute(dataset[name], 'units') if name in dataset.variables else ''}".strip()
                for name, index in zip(others, position, strict=True)
                if len(dataset.dimensions[name]) > 1
            )
            record = replace(base, station=station, variable=replace(base.variable, basis=level))
            columns = Columns(Stamps(when[present], offset), value[present], statuses, status[present])
            series = assemble(record, columns, options)
            if edges is not None and len(series) and base.variable.statistic is not Statistic.INSTANTANEOUS:
                series = with_bounds(
                    series, when[present], edges[present], np.full(len(series), int(clock(time)[1])) * MINUTE
                )
            yield series


def _zoned(series: TimeSeries, zone: str) -> TimeSeries:
    """A series that we wrote in local time, once the operator knows its zone."""
    if not (zone and series.local):
        return series
    lead = zone_offsets(series.time, zone, dates=False).astype(np.int64) * MINUTE
    record = replace(series.record, station=replace(series.record.station, zone=zone))
    bounds = None if series.bounds is None else series.bounds - lead[:, None]
    return dataclasses.replace(series, record=record, time=series.time - lead, bounds=bounds, zoned=True).spanned()


def _statuses(variable: Array, ancillary: list[Array], cut: Cut, size: int) -> tuple[list[Status], NDArray[np.int32]]:
    """What the variable's flag variables say of each point."""
    statuses, status = [Status()], np.zeros(size, np.int32)
    for flags in ancillary:
        meanings = attribute(flags, "flag_meanings").split()
        censors = flags.name.endswith("censor_code")
        telling = (
            re.search("censor_code$|flag|qualifier|status", flags.name)
            if is_text(flags)
            else meanings or "flag" in flags.name
        )
        if not telling or set(dimensions(flags)) != set(variable.dimensions):
            continue
        codes, index = np.unique(cut(flags, library.texts), return_inverse=True)
        pairs, status = np.unique(status * len(codes) + index, return_inverse=True)
        earlier, statuses = statuses, []
        for before, code in ((earlier[pair // len(codes)], codes[pair % len(codes)]) for pair in pairs):
            words = (
                *before.flags,
                *([] if censors and code in ("nc", "lt", "gt") else _meanings(flags, meanings, code)),
            )
            censored = CENSOR_CODES.get(code, Censored.NO) if censors else before.censored
            statuses.append(Status(quality_of([word.replace("_", " ") for word in words], {}), censored, words))
    return statuses or [Status()], status.astype(np.int32)


def _meanings(flags: Array, meanings: list[str], code: str) -> list[str]:
    if code in ("", "nan", attribute(flags, "_fillvalue")):
        return []
    values, masks = (re.findall(r"[\w.-]+", attribute(flags, name)) for name in ("flag_values", "flag_masks"))
    if masks and not values and code.isdigit():
        return [meaning for mask, meaning in zip(masks, meanings, strict=False) if int(code) & int(float(mask))]
    return [dict(zip((value.removesuffix(".") for value in values), meanings, strict=False)).get(code, code)]
