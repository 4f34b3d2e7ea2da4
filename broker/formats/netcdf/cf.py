"""The CF form of series, for files and for Python alike: CF-1.8 timeSeries with ACDD attributes."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import netCDF4
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr
from numpy.typing import NDArray

from broker.formats.netcdf.layout import Layout, arrange
from broker.formats.netcdf.library import LOCK
from broker.formats.netcdf.survey import Facts, Survey
from broker.model.errors import FormatError, summarise
from broker.model.record import Statistic
from broker.model.series import REPEAT_RULE, Bundle, Censored, Quality, Times, TimeSeries
from broker.model.time import iso

_CELL_METHODS = {
    Statistic.INSTANTANEOUS: "point",
    Statistic.TOTAL: "sum",
    Statistic.UNKNOWN: "",
    Statistic.CUMULATIVE: "",
    Statistic.CONSTANT: "",
}
_BLOCK, _CHUNK = 1 << 20, 1 << 16  # cells that are made, and that are compressed, at a time


class _Column(NamedTuple):
    read: Callable[[TimeSeries], Any]
    empty: Any  # for cells where no series has a point
    attributes: dict[str, Any]


def write(bundle: Bundle, orthogonal: bool, path: Path) -> None:
    """The values go in a few rows at a time, so a file may be far larger than memory."""
    layout = arrange(bundle.series, orthogonal=orthogonal)
    survey = Survey(layout)
    frame = _frame(bundle, layout, survey)
    for variable in frame.variables.values():
        variable.encoding.setdefault("_FillValue", None)
        variable.encoding |= {"zlib": variable.size > 0, "complevel": 1}
        if variable.dtype == object:
            variable.encoding["dtype"] = "S1"  # characters, which every NetCDF tool reads
    with LOCK:
        frame.to_netcdf(path, engine="netcdf4")
        file = netCDF4.Dataset(path, "a")
    try:
        for name, group in survey.variables.items():
            columns = _columns(name, group, survey)
            with LOCK:
                for key, column in columns.items():
                    _declare(file, key, column, layout)
            for where, arrays in _blocks(columns, group, layout, _BLOCK):
                with LOCK:
                    for key, array in arrays.items():
                        file[key][where] = array
    finally:
        with LOCK:
            file.close()


def _declare(file: netCDF4.Dataset, name: str, column: _Column, layout: Layout) -> None:
    width = min(len(layout.time), _CHUNK)
    chunk = (min(len(layout.rows), _CHUNK // max(width, 1)), width) if layout.orthogonal else (width,)
    kind = np.asarray(column.empty).dtype
    packing = {"zlib": True, "complevel": 1, "chunksizes": chunk} if width else {}
    variable = file.createVariable(
        name, kind, _dimensions(layout), fill_value=np.nan if kind.kind == "f" else None, **packing
    )
    variable.set_var_chunk_cache(size=4 * _CHUNK * 8)
    variable.setncatts(column.attributes)


def encoded(bundle: Bundle, *, orthogonal: bool) -> xr.Dataset:
    """What the file would hold."""
    layout = arrange(bundle.series, orthogonal=orthogonal)
    survey, variables = Survey(layout), dict[Hashable, xr.Variable]()
    for name, group in survey.variables.items():
        columns = _columns(name, group, survey)
        for _, arrays in _blocks(columns, group, layout, np.inf):
            variables |= {key: xr.Variable(_dimensions(layout), arrays[key], columns[key].attributes) for key in arrays}
    frame = _frame(bundle, layout, survey)
    return xr.Dataset(variables | dict(frame.variables), attrs=frame.attrs)


def to_dataset(bundle: Bundle, *, orthogonal: bool) -> xr.Dataset:
    """What opening the file would give."""
    stored = encoded(bundle, orthogonal=orthogonal)
    try:
        dataset: xr.Dataset = xr.decode_cf(stored, decode_timedelta=False)
    except (ValueError, OverflowError) as error:
        raise FormatError("xarray cannot hold these times; convert the series to a file instead") from error
    return dataset.load()


def _dimensions(layout: Layout) -> tuple[str, ...]:
    return ("station", "time") if layout.orthogonal else ("obs",)


def _blocks(
    columns: dict[str, _Column], group: list[Facts], layout: Layout, size: float
) -> Iterator[tuple[slice, dict[str, NDArray[Any]]]]:
    """Runs of whole rows, each with its place along the first dimension."""
    slots, starts, first = {each.slot.row: each.slot for each in group}, layout.starts, 0
    while first < len(layout.rows):
        stop = max(int(np.searchsorted(starts, starts[first] + size, "right")) - 1, first + 1)
        arrays = {name: np.full(starts[stop] - starts[first], column.empty) for name, column in columns.items()}
        for slot in (slots[row] for row in range(first, stop) if row in slots and slots[row].outline.size):
            series, at = layout.place(slot)
            cells = slice(*(starts[slot.row : slot.row + 2] - starts[first]))
            for name, column in columns.items():
                arrays[name][cells][at if layout.orthogonal else slice(None)] = column.read(series)
        if layout.orthogonal:
            yield slice(first, stop), {
                name: each.reshape(stop - first, len(layout.time)) for name, each in arrays.items()
            }
        else:
            yield slice(int(starts[first]), int(starts[stop])), arrays
        first = stop


def _frame(bundle: Bundle, layout: Layout, survey: Survey) -> xr.Dataset:
    """All but the values and what stands beside each."""
    records = {}
    for name, group in survey.variables.items():
        described = {each.slot.row: each.about for each in group}
        texts = (described.get(row, "") for row in range(len(layout.rows)))
        records[f"{name}_record"] = _texts(texts, "record and provenance of each series, as JSON")
    return xr.Dataset(_stations(layout) | _times(layout, survey) | records, attrs=_attributes(bundle, layout, survey))


def _times(layout: Layout, survey: Survey) -> dict[str, xr.Variable]:
    def encoded(time: Times) -> NDArray[np.float64]:
        return np.asarray((time - np.datetime64(0, "us")) / np.timedelta64(1, "us" if survey.fractional else "s"))

    attributes = {
        "standard_name": "time",
        "long_name": "time",
        "axis": "T",
        "units": f"{'microseconds' if survey.fractional else 'seconds'} since 1970-01-01 00:00:00",
        "calendar": "proleptic_gregorian",
    }
    comments = {
        "dates": "Values of a day or longer stand at 00:00 of their own date, whatever their zone.",
        "local": "Local time of unknown zone, as the provider wrote it: not UTC.",
    }
    if survey.clocks and "UTC" not in survey.clocks:
        attributes["time_zone"] = "unknown"
    if comment := " ".join(text for clock, text in comments.items() if clock in survey.clocks):
        attributes["comment"] = comment
    dimension = _dimensions(layout)[-1]
    if survey.bounds is None:
        return {"time": xr.Variable(dimension, encoded(layout.time), attributes)}
    return {
        "time": xr.Variable(dimension, encoded(layout.time), attributes | {"bounds": "time_bnds"}),
        "time_bnds": xr.Variable((dimension, "nv"), encoded(survey.bounds)),
    }


def _texts(values: Iterable[str], long_name: str, **attributes: str) -> xr.Variable:
    texts = list(values)  # with none, xarray would take them for numbers
    return xr.Variable("station", np.array(texts, object if texts else "S1"), {"long_name": long_name} | attributes)


def _stations(layout: Layout) -> dict[str, xr.Variable]:
    stations = [record.station for record in layout.rows]

    def numbers(field: str, standard_name: str, units: str) -> xr.Variable:
        values = np.array([getattr(station, field) for station in stations], np.float64)
        attributes = {"standard_name": standard_name, "long_name": f"station {field}", "units": units}
        return xr.Variable("station", values, attributes, {"_FillValue": np.nan})

    variables = {
        "station": _texts(layout.labels, "station"),
        "station_id": _texts(layout.labels, "station identifier", cf_role="timeseries_id"),
        "station_code": _texts((station.code for station in stations), "the provider's code for the station"),
        "station_name": _texts((station.name for station in stations), "station name", standard_name="platform_name"),
        "station_source": _texts((record.source for record in layout.rows), "source"),
        "lat": numbers("latitude", "latitude", "degrees_north"),
        "lon": numbers("longitude", "longitude", "degrees_east"),
        "elevation": numbers("elevation", "surface_altitude", "m"),
    }
    if not layout.orthogonal:
        attributes = {"long_name": "number of values in each series", "sample_dimension": "obs"}
        variables["row_size"] = xr.Variable("station", np.diff(layout.starts).astype(np.int32), attributes)
    return variables


def _columns(name: str, group: list[Facts], survey: Survey) -> dict[str, _Column]:
    coordinates = "time lat lon elevation station_id station_code station_name station_source"

    def column(read: Callable[[TimeSeries], Any], empty: Any, long_name: str, **attributes: Any) -> _Column:
        stated = {key: value for key, value in attributes.items() if len(value)}
        return _Column(read, empty, {"long_name": long_name, "coordinates": coordinates} | stated)

    def codes(read: Callable[[TimeSeries], Any], long_name: str, meanings: list[str], **attributes: str) -> _Column:
        kind = np.int8 if len(meanings) < 128 else np.int32
        flag_values = np.arange(len(meanings), dtype=kind)
        return column(read, kind(0), long_name, flag_values=flag_values, flag_meanings=" ".join(meanings), **attributes)

    qualities = ["no_value", *(quality.name.lower() for quality in Quality)]
    beside = {f"{name}_quality": codes(lambda series: series.quality, "quality", qualities)}
    if any(each.censored for each in group):
        meanings = ["not_censored", *(f"{each.label}_this_limit" for each in Censored if each)]
        beside[f"{name}_censored"] = codes(lambda series: series.censored, "censoring", meanings)
    flags = sorted({""}.union(*(each.flags for each in group)))
    if len(flags) > 1:
        known = pa.array(flags)
        beside[f"{name}_flags"] = codes(
            lambda series: pc.index_in(series.flags, known).to_numpy(),
            "the provider's own flags",
            ["".join(c if c.isascii() and c.isalnum() else "_" for c in flag) or "none" for flag in flags],
            provider_flags=msgspec.json.encode(flags).decode(),
        )
    if not all(map(survey.covers, group)):
        for side, edge in enumerate(("start", "end")):
            long_name = f"{edge} of the value's period, after time"
            beside[f"{name}_{edge}"] = column(partial(_seconds_to_bound, side), np.nan, long_name, units="s")

    variable = group[0].slot.outline.record.variable
    method = _CELL_METHODS.get(variable.statistic, variable.statistic.value)
    values = column(
        lambda series: series.value,
        np.nan,
        variable.concept_name or variable.name or name,
        standard_name=variable.standard_name if variable.unit else "",
        units=variable.unit,
        original_units="" if variable.unit else variable.written_unit,
        cell_methods=method and f"time: {method}",
        statistic=variable.statistic.value,
        datum=variable.datum,
        basis=variable.basis,
        concept=variable.concept,
        coverage_content_type="physicalMeasurement",
        ancillary_variables=" ".join(beside),
    )
    return {name: values, **beside}


def _seconds_to_bound(side: int, series: TimeSeries) -> Any:
    """Offsets, not times: on Arm, xarray decodes a missing time as 1970."""
    return np.nan if series.bounds is None else (series.bounds[:, side] - series.time) / np.timedelta64(1, "s")


def _attributes(bundle: Bundle, layout: Layout, survey: Survey) -> dict[str, Any]:
    facts = [each for group in survey.variables.values() for each in group]
    provenance, records = [each.provenance for each in facts], [each.slot.outline.record for each in facts]
    stale = [record.title for record, each in zip(records, facts, strict=True) if each.stale]
    now = iso(datetime.now(UTC).replace(microsecond=0))

    def listed(fact: str) -> list[str]:
        """Each distinct statement, with its source where there are several."""
        several = len({each.get("source") for each in provenance}) > 1
        stated = [each for each in provenance if fact in each]
        return list(dict.fromkeys(f"{each.get('source', '?')}: " * several + each[fact] for each in stated))

    names = ", ".join(dict.fromkeys(each.variable.concept_name or each.variable.name for each in records))
    attributes: dict[str, Any] = {
        "Conventions": "CF-1.8, ACDD-1.3",
        "featureType": "timeSeries",
        "title": records[0].title or "Time series" if len(records) == 1 else f"{len(records)} time series",
        "summary": f"Station time series of {names or 'nothing'}.",
        "keywords": names,
        "source": ", ".join(dict.fromkeys(each["source"] for each in provenance if "source" in each)),
        "institution": "; ".join(dict.fromkeys(party.organisation for row in layout.rows for party in row.parties)),
        "license": "\n".join(listed("licence")),
        "acknowledgement": "\n".join(listed("attribution")),
        "history": "\n".join([f"{now} written by hydrobroker", *listed("history")]),
        "warnings": "\n".join(listed("warnings")),
        "generator": "hydrobroker",
        "date_created": now,
        "date_retrieved": max((each["retrieved"] for each in provenance if "retrieved" in each), default=""),
        "partial": bundle.partial_note,
        "stale": f"From the cache, as their providers failed: {summarise(stale)}" if stale else "",
        "passed_over": "\n".join(map(str, bundle.passed_over)),
        "repeated_times": REPEAT_RULE if any(REPEAT_RULE in each.get("history", "") for each in provenance) else "",
    }
    if len(layout.time):
        zone = "Z" if "UTC" in survey.clocks else ""
        for edge, moment in (("start", layout.time.min()), ("end", layout.time.max())):
            attributes[f"time_coverage_{edge}"] = f"{moment.astype('M8[s]')}{zone}"
    if boxes := [box for row in layout.rows if (box := row.station.box)]:
        for axis, values in (("lon", [box.west for box in boxes]), ("lat", [box.south for box in boxes])):
            attributes |= {f"geospatial_{axis}_min": min(values), f"geospatial_{axis}_max": max(values)}
    return {name: value for name, value in attributes.items() if value != ""}
