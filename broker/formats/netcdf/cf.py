"""The CF form of series, for files and for Python alike: CF-1.8 timeSeries with ACDD attributes."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr
from numpy.typing import NDArray

from broker.formats.netcdf import own
from broker.formats.netcdf.layout import REPEAT_RULE, Layout, Slot, arrange
from broker.formats.netcdf.library import LOCK
from broker.model.errors import FormatError
from broker.model.record import Statistic
from broker.model.series import Bundle, Censored, Quality, Times, period_length, shifted
from broker.model.time import iso, parse_duration

_CELL_METHODS = {
    Statistic.INSTANTANEOUS: "point",
    Statistic.TOTAL: "sum",
    Statistic.UNKNOWN: "",
    Statistic.CUMULATIVE: "",
    Statistic.CONSTANT: "",
}


def write(bundle: Bundle, orthogonal: bool, path: Path) -> None:
    """Variable by variable, so that only one is in memory."""
    for index, part in enumerate(_parts(bundle, orthogonal)):
        for variable in part.variables.values():
            variable.encoding.setdefault("_FillValue", None)
            variable.encoding |= {"zlib": variable.size > 0, "complevel": 1}
            if variable.dtype == object:
                variable.encoding["dtype"] = "S1"  # characters, which every NetCDF tool reads
        with LOCK:
            part.to_netcdf(path, "a" if index else "w", engine="netcdf4")


def to_dataset(bundle: Bundle, *, orthogonal: bool) -> xr.Dataset:
    """What opening the file would give."""
    parts = list(_parts(bundle, orthogonal))
    variables = {name: variable for part in parts for name, variable in part.variables.items()}
    try:
        dataset: xr.Dataset = xr.decode_cf(xr.Dataset(variables, attrs=parts[0].attrs), decode_timedelta=False)
    except (ValueError, OverflowError) as error:
        raise FormatError("xarray cannot hold these times; convert the series to a file instead") from error
    return dataset.load()


def _parts(bundle: Bundle, orthogonal: bool) -> Iterator[xr.Dataset]:
    layout = arrange(bundle.series, orthogonal=orthogonal)
    slots = [slot for group in layout.variables.values() for slot in group]
    clock = _Clock(layout, slots)
    yield xr.Dataset(_stations(layout) | clock.variables(), attrs=_attributes(bundle, layout, slots))
    for name, group in layout.variables.items():
        yield xr.Dataset(_data(name, group, layout, clock))


class _Clock:
    """The time axis. Its bounds are the periods that every series agrees on, or the days that label them."""

    def __init__(self, layout: Layout, slots: list[Slot]) -> None:
        self._layout = layout
        self._series = [slot.series for slot in slots if len(slot.series)]
        edges = [each.bounds.ravel() for each in self._series if each.bounds is not None and not each.dated]
        fractional = any((time.view(np.int64)[~np.isnat(time)] % 1_000_000).any() for time in (layout.time, *edges))
        self._tick = np.timedelta64(1, "us" if fractional else "s")
        self._units = {
            "units": f"{'microseconds' if fractional else 'seconds'} since 1970-01-01 00:00:00",
            "calendar": "proleptic_gregorian",
        }
        self.bounds = self._shared_bounds(slots)

    def _encode(self, time: Times) -> NDArray[np.float64]:
        return np.asarray((time - np.datetime64(0, "us")) / self._tick)

    def _shared_bounds(self, slots: list[Slot]) -> Times | None:
        if not self._series or any(each.bounds is None for each in self._series):
            return None
        shared = np.full((len(self._layout.time), 2), np.datetime64("NaT", "us"))
        for series, _, cells in slots:
            if series.bounds is None or not len(series):
                continue
            bounds, at = series.bounds, cells[1] if self._layout.orthogonal else cells
            if series.dated and (length := period_length(series)):
                bounds = np.column_stack([series.time, shifted(series.time, parse_duration(length))])
            holds_time = ((bounds[:, 0] <= series.time) & (series.time <= bounds[:, 1])).all()
            if not (holds_time and (np.isnat(shared[at]) | (shared[at] == bounds)).all()):
                return None
            shared[at] = bounds
        return shared

    def covers(self, slot: Slot) -> bool:
        """Whether the axis says all that there is to say about the series' periods."""
        if slot.series.bounds is None or not len(slot.series):
            return True
        at = slot.cells[1] if self._layout.orthogonal else slot.cells
        return self.bounds is not None and np.array_equal(self.bounds[at], slot.series.bounds)

    def variables(self) -> dict[str, xr.Variable]:
        attributes = {"standard_name": "time", "long_name": "time", "axis": "T"} | self._units
        comments = []
        if any(each.dated for each in self._series):
            comments.append("Values of a day or longer stand at 00:00 of their own date, whatever their zone.")
        if any(each.local for each in self._series):
            comments.append("Local time of unknown zone, as the provider wrote it: not UTC.")
        if self._series and not any(each.zoned and not each.dated for each in self._series):
            attributes["time_zone"] = "unknown"
        if comments:
            attributes["comment"] = " ".join(comments)
        dimension = "time" if self._layout.orthogonal else "obs"
        if self.bounds is None:
            return {"time": xr.Variable(dimension, self._encode(self._layout.time), attributes)}
        return {
            "time": xr.Variable(dimension, self._encode(self._layout.time), attributes | {"bounds": "time_bnds"}),
            "time_bnds": xr.Variable((dimension, "nv"), self._encode(self.bounds)),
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
        variables["row_size"] = xr.Variable("station", np.array(layout.row_sizes, np.int32), attributes)
    return variables


def _data(name: str, slots: list[Slot], layout: Layout, clock: _Clock) -> dict[str, xr.Variable]:
    dimensions = ("station", "time") if layout.orthogonal else ("obs",)
    shape = (len(layout.rows), len(layout.time)) if layout.orthogonal else (len(layout.time),)
    coordinates = "time lat lon elevation station_id station_code station_name station_source"

    def column(values: Iterable[Any], empty: Any, long_name: str, **attributes: Any) -> xr.Variable:
        array = np.full(shape, empty)
        for slot, part in zip(slots, values, strict=True):
            if len(slot.series):
                array[slot.cells] = part
        encoding = {"_FillValue": np.nan} if array.dtype.kind == "f" else {}
        stated = {key: value for key, value in attributes.items() if len(value)}
        return xr.Variable(dimensions, array, {"long_name": long_name, "coordinates": coordinates} | stated, encoding)

    def codes(values: Iterable[Any], long_name: str, meanings: list[str], **attributes: str) -> xr.Variable:
        kind = np.int8 if len(meanings) < 128 else np.int32
        flag_values = np.arange(len(meanings), dtype=kind)
        return column(
            values, kind(0), long_name, flag_values=flag_values, flag_meanings=" ".join(meanings), **attributes
        )

    series = [slot.series for slot in slots]
    qualities = ["no_value", *(quality.name.lower() for quality in Quality)]
    beside = {f"{name}_quality": codes((each.quality for each in series), "quality", qualities)}
    if any(each.censored.any() for each in series):
        meanings = ["not_censored", *(f"{each.label}_this_limit" for each in Censored if each)]
        beside[f"{name}_censored"] = codes((each.censored for each in series), "censoring", meanings)
    flags = sorted({""}.union(*(each.flags.unique().to_pylist() for each in series)))
    if len(flags) > 1:
        known = pa.array(flags)
        beside[f"{name}_flags"] = codes(
            (pc.index_in(each.flags, known).to_numpy() for each in series),
            "the provider's own flags",
            ["".join(c if c.isascii() and c.isalnum() else "_" for c in flag) or "none" for flag in flags],
            provider_flags=msgspec.json.encode(flags).decode(),
        )
    if not all(map(clock.covers, slots)):
        # Offsets, not times: on Arm, xarray decodes a missing time as 1970.
        second = np.timedelta64(1, "s")
        for side, edge in enumerate(("start", "end")):
            offsets = (
                np.nan if each.bounds is None else (each.bounds[:, side] - each.time) / second for each in series
            )
            beside[f"{name}_{edge}"] = column(offsets, np.nan, f"{edge} of the value's period, after time", units="s")

    variable = series[0].record.variable
    method = _CELL_METHODS.get(variable.statistic, variable.statistic.value)
    values = column(
        (each.value for each in series),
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
    described = {slot.row: own.about(slot.series) for slot in slots}
    records = _texts(
        (described.get(row, "") for row in range(len(layout.rows))), "record and provenance of each series, as JSON"
    )
    return {name: values, **beside, f"{name}_record": records}


def _attributes(bundle: Bundle, layout: Layout, slots: list[Slot]) -> dict[str, Any]:
    provenance = [slot.series.provenance() for slot in slots]
    now = iso(datetime.now(UTC).replace(microsecond=0))

    def listed(fact: str) -> list[str]:
        """Each distinct statement, with its source where there are several."""
        several = len({each.get("source") for each in provenance}) > 1
        stated = [each for each in provenance if fact in each]
        return list(dict.fromkeys(f"{each.get('source', '?')}: " * several + each[fact] for each in stated))

    names = ", ".join(
        dict.fromkeys(slot.series.record.variable.concept_name or slot.series.record.variable.name for slot in slots)
    )
    attributes: dict[str, Any] = {
        "Conventions": "CF-1.8, ACDD-1.3",
        "featureType": "timeSeries",
        "title": slots[0].series.record.title or "Time series" if len(slots) == 1 else f"{len(slots)} time series",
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
        "repeated_times": REPEAT_RULE if any(REPEAT_RULE in each.get("history", "") for each in provenance) else "",
    }
    if len(layout.time):
        zone = "Z" if any(slot.series.zoned and not slot.series.dated and len(slot.series) for slot in slots) else ""
        for edge, moment in (("start", layout.time.min()), ("end", layout.time.max())):
            attributes[f"time_coverage_{edge}"] = f"{moment.astype('M8[s]')}{zone}"
    if boxes := [box for row in layout.rows if (box := row.station.box)]:
        for axis, values in (("lon", [box.west for box in boxes]), ("lat", [box.south for box in boxes])):
            attributes |= {f"geospatial_{axis}_min": min(values), f"geospatial_{axis}_max": max(values)}
    return {name: value for name, value in attributes.items() if value != ""}
