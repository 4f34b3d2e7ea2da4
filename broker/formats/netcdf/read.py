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

from broker.formats.clock import Stamps, label_of
from broker.formats.netcdf import library, own
from broker.formats.netcdf.library import attribute, dimensions, is_text, is_time
from broker.formats.netcdf.structure import data_variables, describe, is_grid, is_latitude, is_longitude, time_of
from broker.formats.points import Columns, Status, assemble, located
from broker.formats.qualifiers import CENSOR_CODES, quality_of
from broker.model.errors import FormatError, Problem
from broker.model.options import ReadOptions
from broker.model.record import Station
from broker.model.series import Bundle, Censored, Times, TimeSeries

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
    instance, samples, selections = _layout(dataset, variable, time)
    stations = _stations(dataset, instance, len(selections))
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
                yield from own.restore(dataset, variable, cut, when, edges)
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
            yield series if edges is None or not len(series) else _bounded(
                series, when[present], edges[present], clock(time)[1]
            )


def _layout(dataset: Dataset, variable: Array, time: Array) -> tuple[str, str, list[Any]]:
    """The station dimension, the sample dimension, and each station's rows along the latter."""
    for each in dataset.variables.values():
        if (samples := attribute(each, "sample_dimension")) in variable.dimensions:
            sizes = np.nan_to_num(library.numbers(each)).astype(np.int64)
            if (sizes < 0).any() or sizes.sum() > len(dataset.dimensions[samples]):
                raise FormatError(f"the row sizes in {each.name} do not fit the dimension {samples}")
            return (
                each.dimensions[0],
                samples,
                [slice(end - size, end) for size, end in zip(sizes, sizes.cumsum(), strict=True)],
            )
        if (instance := attribute(each, "instance_dimension")) in dataset.dimensions and each.dimensions[
            0
        ] in variable.dimensions:
            index, count = library.numbers(each), len(dataset.dimensions[instance])
            if (index < 0).any() or (index >= count).any():
                raise FormatError(f"{each.name} points outside the dimension {instance}")
            order = np.argsort(index, kind="stable")
            return (
                instance,
                each.dimensions[0],
                np.split(order, np.searchsorted(index[order], np.arange(1, count + 1)))[:-1],
            )
    markers = [
        dimensions(each)
        for test in (_is_id, is_latitude, is_text)
        for each in dataset.variables.values()
        if test(each) and len(dimensions(each)) == 1
    ]
    candidates = [name for name in variable.dimensions if time.dimensions != (name,)]
    marked = [name for (name,) in markers if name in candidates]
    scalar_id = any(_is_id(each) and not dimensions(each) for each in dataset.variables.values())
    instance = "" if scalar_id else next(iter(marked or candidates), "")
    samples = next(name for name in time.dimensions if name != instance)
    return instance, samples, [slice(None)] * (len(dataset.dimensions[instance]) if instance else 1)


def _is_id(variable: Array) -> bool:
    return attribute(variable, "cf_role") == "timeseries_id"


def _stations(dataset: Dataset, instance: str, count: int) -> list[Station]:
    facts = [each for each in dataset.variables.values() if dimensions(each) in ((), (instance,)) or each.size == 1]

    def column(decode: Callable[[Array], NDArray[Any]], default: Any, *tests: Callable[[Array], object]) -> list[Any]:
        found = next((each for test in tests for each in facts if test(each)), None)
        return list(np.broadcast_to(default if found is None else decode(found).ravel(), count).tolist())

    def named(pattern: str) -> Callable[[Array], object]:
        return lambda each: any(
            re.fullmatch(pattern, name, re.I) for name in (each.name, attribute(each, "standard_name"))
        )

    def metres(each: Array) -> bool:
        return (
            bool(named("(station_)?(elevation|altitude|alt)|surface_altitude")(each))
            and attribute(each, "units") == "m"
        )

    names = column(
        library.texts, "", lambda each: is_text(each) and named("(platform|station|site)_?(names?|info)|name")(each)
    )
    fallback = attribute(dataset, "station_id", "platform_id", "site_id") if count == 1 else ""
    codes = column(
        library.texts,
        fallback,
        _is_id,
        named("((platform|station|site|gauge)_?)?(id|code|no|number)s?"),
        lambda each: each.name == instance,
    )
    places = zip(*(column(library.numbers, np.nan, test) for test in (is_longitude, is_latitude, metres)), strict=True)
    stations = []
    for row, (code, name, (longitude, latitude, height)) in enumerate(zip(codes, names, places, strict=True)):
        station = Station(code or name, name, elevation=None if np.isnan(height) else height)
        if not station.code and count > 1:
            station = replace(station, code=str(row))
        stations.append(located(station, longitude, latitude) or station)
    return stations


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


def _bounded(series: TimeSeries, clock: Times, edges: Times, offset: float) -> TimeSeries:
    """Stated bounds beat whatever the times alone suggested."""
    east = np.timedelta64(int(offset), "m")
    lengths = edges[:, 1] - edges[:, 0]
    if (lengths == np.timedelta64(0)).all():
        return series
    dated = bool((lengths >= np.timedelta64(23, "h")).all())
    time = label_of(edges[:, 0]) if dated else clock - east
    return dataclasses.replace(series, time=time, dated=dated, bounds=edges - east).spanned()
