"""The stations of a CF file, and which part of a variable is whose."""

import re
from collections.abc import Callable
from functools import partial
from operator import is_
from typing import Any, NamedTuple

import numpy as np
from netCDF4 import Dataset
from netCDF4 import Variable as Array
from numpy.typing import NDArray

from broker.formats.netcdf import library
from broker.formats.netcdf.library import attribute, dimensions, is_text
from broker.formats.netcdf.structure import is_latitude, is_longitude
from broker.formats.points import grouped_rows, located
from broker.model.errors import FormatError
from broker.model.record import Station
from broker.model.station_ids import labelled_ids, scheme_named

Test = Callable[[Array], bool]


class Stations(NamedTuple):
    dimension: str  # empty where there is none
    samples: str  # the dimension along which time runs
    rows: list[Any]  # each station's, along that one
    stations: list[Station]


def _named(pattern: str) -> Test:
    return lambda each: any(re.fullmatch(pattern, name, re.I) for name in (each.name, attribute(each, "standard_name")))


def _has_role(variable: Array) -> bool:
    return attribute(variable, "cf_role") == "timeseries_id"


def _is_name(variable: Array) -> bool:
    return is_text(variable) and _named("(platform|station|site)_?(names?|info)|name")(variable)


def _is_elevation(variable: Array) -> bool:
    return (
        _named("(station_)?(elevation|altitude|alt)|surface_altitude")(variable) and attribute(variable, "units") == "m"
    )


def _is_code(variable: Array) -> bool:
    # A bare "station" is often no more than a row number, so it counts only as text.
    return _named("(platform|station|site|gauge)_?(id|code|no|number)s?|id")(variable) or (
        is_text(variable) and _named("platform|station|site|gauge")(variable)
    )


_NOT_STATIONS = re.compile(
    "depth|height|alt.*|z|lev.*|layer|pressure|reali[sz]ation|ens.*|member|quantile|lead.*", re.I
)


def find_stations(dataset: Dataset, variable: Array, time: Array) -> Stations:
    for each in dataset.variables.values():
        if attribute(each, "sample_dimension") in variable.dimensions:
            return _contiguous(dataset, each)
        if attribute(each, "instance_dimension") in dataset.dimensions and each.dimensions[0] in variable.dimensions:
            return _indexed(dataset, each)
    markers: list[tuple[Any, ...]] = [
        (test, *dimensions(each))
        for test in (_has_role, _is_code, _is_name, is_latitude, is_text)
        for each in dataset.variables.values()
        if test(each) and len(dimensions(each)) <= 1
    ]
    others = [name for name in variable.dimensions if time.dimensions != (name,) and not _NOT_STATIONS.fullmatch(name)]
    marked = [name for _, *names in markers for name in names if name in others]
    instance = "" if (_has_role,) in markers else next(iter(marked or others), "")
    samples = next((name for name in time.dimensions if name != instance), "")
    if not samples:
        raise FormatError(f"{variable.name} has one value for each station, and no time series")
    if not instance and (_has_role,) not in markers:
        for test in (_has_role, _is_code, _is_name, is_latitude):
            if (test, samples) in markers:
                return _flat(dataset, samples, test)
    count = len(dataset.dimensions[instance]) if instance else 1
    return Stations(instance, samples, [slice(None)] * count, _describe(dataset, instance, np.arange(count)))


def _contiguous(dataset: Dataset, counts: Array) -> Stations:
    samples, sizes = attribute(counts, "sample_dimension"), np.nan_to_num(library.numbers(counts)).astype(np.int64)
    if sizes.ndim != 1 or (sizes < 0).any() or sizes.sum() > len(dataset.dimensions[samples]):
        raise FormatError(f"the row sizes in {counts.name} do not fit the dimension {samples}")
    rows = [slice(end - size, end) for size, end in zip(sizes, sizes.cumsum(), strict=True)]
    return Stations(counts.dimensions[0], samples, rows, _describe(dataset, counts.dimensions[0], np.arange(len(rows))))


def _indexed(dataset: Dataset, owners: Array) -> Stations:
    instance = attribute(owners, "instance_dimension")
    index, count = library.numbers(owners), len(dataset.dimensions[instance])
    if (index < 0).any() or (index >= count).any():
        raise FormatError(f"{owners.name} points outside the dimension {instance}")
    return Stations(
        instance, owners.dimensions[0], grouped_rows(index, count), _describe(dataset, instance, np.arange(count))
    )


def _flat(dataset: Dataset, samples: str, test: Test) -> Stations:
    """A table that names the station on every row, as ERDDAP writes."""
    column = next(each for each in dataset.variables.values() if test(each) and dimensions(each) == (samples,))
    _, firsts, index = np.unique(library.texts(column), return_index=True, return_inverse=True)
    if test is is_latitude and len(firsts) > 1:
        raise FormatError("the position changes from value to value, and no variable names a station")
    return Stations("", samples, grouped_rows(index, len(firsts)), _describe(dataset, samples, firsts))


def _codes(variable: Array) -> NDArray[Any]:
    """As text, and empty where there is a fill value."""
    if is_text(variable):
        texts = library.texts(variable)
        return np.where(texts == attribute(variable, "_fillvalue", "missing_value"), "", texts)
    return np.array(["" if np.isnan(code) else f"{code:.15g}" for code in np.ravel(library.numbers(variable))])


def _describe(dataset: Dataset, dimension: str, rows: NDArray[np.intp]) -> list[Station]:
    facts = [each for each in dataset.variables.values() if dimensions(each) in ((), (dimension,)) or each.size == 1]

    def column(decode: Callable[[Array], NDArray[Any]], default: Any, *tests: Test) -> list[Any]:
        found = next((each for test in tests for each in facts if test(each)), None)
        values = np.ravel(default if found is None else decode(found))
        return list((values.repeat(len(rows)) if len(values) == 1 else values[rows]).tolist())

    def is_label(each: Array) -> bool:
        return each.name == dimension and not (is_latitude(each) or is_longitude(each) or library.is_time(each))

    sole_code = attribute(dataset, "station_id", "platform_id", "site_id", "site_code") if len(rows) == 1 else ""
    codes = column(library.texts, sole_code, _has_role, _is_code, is_label)
    names = column(library.texts, "", _is_name)
    places = (column(library.numbers, np.nan, test) for test in (is_longitude, is_latitude, _is_elevation))
    # The file's attributes can only speak of its one station.
    labelled = {
        name: [attribute(dataset, name.lower())] for name in dataset.ncattrs() if len(rows) == 1 and scheme_named(name)
    }
    for fact in facts:
        label = next(filter(scheme_named, (fact.name, attribute(fact, "long_name"))), "")
        if label and (len(rows) == 1 or dimensions(fact) == (dimension,)):
            labelled[label] = column(_codes, "", partial(is_, fact))
    stations = []
    for at, (row, code, name, longitude, latitude, height) in enumerate(zip(rows, codes, names, *places, strict=True)):
        ids = labelled_ids((label, texts[at]) for label, texts in labelled.items())
        code = code or name or (str(row) if len(rows) > 1 else "")
        station = Station(code, name, elevation=None if np.isnan(height) else height, ids=ids)
        stations.append(located(station, longitude, latitude) or station)
    return stations
