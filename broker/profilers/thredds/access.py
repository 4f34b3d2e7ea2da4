"""A dataset's values: as a file, as a subset, and by OPeNDAP."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import cast

import numpy as np
import xarray as xr

from broker.files import through_file
from broker.formats import render
from broker.formats.base import formats
from broker.formats.csv import cell, row
from broker.formats.netcdf import dap
from broker.formats.netcdf.cf import encoded
from broker.formats.netcdf.grid import as_stored, cut_to, horizontal_axes, moments, write_grid
from broker.model.errors import BadParameter, NotFound, UsageError, blaming
from broker.model.query import Ids, InBox, all_of
from broker.model.record import Box, Kind, Record
from broker.model.series import Bundle, Censored, Quality, TimeSeries
from broker.model.time import Period, iso, naive_utc, parse_duration
from broker.orchestrator.gate import Gate
from broker.orchestrator.wanted import ORIGINAL, Wanted
from broker.profilers.base import XML, XML_DECLARATION, Request, Response
from broker.profilers.envelopes import document
from broker.profilers.parameters import Parameters, listed
from broker.profilers.values import nearest_grid, span, whole

_TEXT, _NETCDF = "text/plain; charset=utf-8", "application/x-netcdf"
_PARAMETERS = (
    *("var", "time_start", "time_end", "time_duration", "time", "temporal", "west", "south", "east", "north"),
    *("latitude", "longitude", "accept", "addLatLon", "stns", "subset"),
)
Values = list[TimeSeries] | xr.Dataset


def _values(gate: Gate, record: Record, period: Period) -> Values:
    return (
        gate.fetch_grid(record.id, Wanted(period, ORIGINAL))
        if record.kind is Kind.GRID
        else whole(gate, [record], period)
    )


def _stored(values: Values) -> xr.Dataset:
    return as_stored(values) if isinstance(values, xr.Dataset) else encoded(Bundle(values), orthogonal=False)


def _names(values: Values) -> list[str]:
    """Those of the values themselves."""
    names = list(map(str, _stored(values).variables))
    if isinstance(values, xr.Dataset):
        return list(map(str, values.data_vars))[:1]
    return [name for name in names if f"{name}_quality" in names]


def _file(values: Values, record: Record) -> Response:
    chunks = (
        through_file(partial(write_grid, values))
        if isinstance(values, xr.Dataset)
        else formats()["netcdf"].write(Bundle(values))
    )
    return Response(chunks, _NETCDF, headers={"Content-Disposition": f'attachment; filename="{record.id}.nc"'})


def download(request: Request, gate: Gate, record: Record, suffix: str) -> Response:
    if suffix:
        raise NotFound("a file's address ends in .nc")
    return _file(_values(gate, record, Period()), record)


def opendap(request: Request, gate: Gate, record: Record, suffix: str) -> Response:
    if suffix not in (".dds", ".das", ".dods"):
        raise NotFound("add .dds, .das or .dods to the address, or open it in an OPeNDAP client")
    dataset, name = _stored(_values(gate, record, Period())), f"{record.id}.nc"
    variables = {str(key): each for key, each in dataset.variables.items()}
    headers = {"XDODS-Server": "dods/3.2", "Content-Description": f"dods-{'data' if suffix == '.dods' else suffix[1:]}"}
    if suffix == ".das":
        return Response(dap.attributes(variables, dataset.attrs).encode(), _TEXT, headers=headers)
    chosen = dap.constrained(variables, "&".join(key + f"={value}" * bool(value) for key, value in request.parameters))
    if suffix == ".dds":
        return Response(dap.structure(chosen, name).encode(), _TEXT, headers=headers)
    return Response(dap.data(chosen, name), "application/octet-stream", headers=headers)


def subset(request: Request, gate: Gate, record: Record, suffix: str) -> Response:
    start, end = span(record)
    if suffix == "/dataset.xml":
        names = _names(_values(gate, record, Period(start, start)))
        return document(
            str(render.macros(__package__).subsets(record, names, f"{start.isoformat()}Z", f"{end.isoformat()}Z"))
        )
    if suffix:
        raise NotFound("below a dataset there is only dataset.xml")
    asked = [name for key, value in request.parameters if key == "var" for name in listed(value) if name != "all"]
    call = Parameters([each for each in request.parameters if each[0] != "var"], _PARAMETERS)
    accept = call["accept"].lower() or "netcdf"
    if not any(each in accept for each in ("netcdf", "csv", "text/plain", "xml")):
        raise BadParameter("accept", "accept is netcdf, csv or xml")
    values = _placed(_timed(gate, record, call), gate, record, call)
    names = _names(values)
    if unknown := set(asked) - {*map(str, _stored(values).variables), record.variable.code} if asked else None:
        raise BadParameter("var", f"{min(unknown)[:100]!r} is not a variable; there is {', '.join(names)}")
    if "netcdf" in accept:
        return _file(values, record)
    if isinstance(values, xr.Dataset):
        if "xml" in accept:
            raise BadParameter("accept", "a grid comes as netcdf or csv")
        return Response(_grid_table(values, record), "text/plain")
    return (
        Response(_points(values, names[0]), XML)
        if "xml" in accept
        else Response(_table(values, names[0]), "text/plain")
    )


def _timed(gate: Gate, record: Record, call: Parameters) -> Values:
    """With `time`, the value that is nearest to it."""
    call.choice("temporal", "all", "range", "point")
    if call["time"] not in ("", "all"):
        wanted = datetime.now(UTC) if call["time"] == "present" else call.period("time", "time").start
        if record.kind is Kind.GRID:
            return nearest_grid(gate, record, wanted or datetime.min)
        target = np.datetime64(naive_utc(wanted or datetime.min), "us")
        return [each.take(np.argsort(abs(each.time - target))[:1]) for each in whole(gate, [record], Period())]
    for edge in ("time_start", "time_end"):
        call[edge] = iso(datetime.now(UTC)) or "" if call[edge] == "present" else call[edge]
    period = call.period("time_start", "time_end")
    if call["time_duration"]:
        length = timedelta(seconds=call.read("time_duration", parse_duration).longest)
        with blaming("time_duration"):
            if bool(period.start) == bool(period.end) or length.days > 100_000:
                raise UsageError("it is at most 100,000 days, and goes with one of time_start and time_end")
        period = Period(
            period.start or (period.end and period.end - length), period.end or (period.start and period.start + length)
        )
    return _values(gate, record, period)


def _placed(values: Values, gate: Gate, record: Record, call: Parameters) -> Values:
    """A series is at one place, which is the nearest to any point."""
    box, point = call.sides(wholly=False), [call["longitude"], call["latitude"]]
    if not isinstance(values, xr.Dataset):
        if box and not gate.search(all_of(Ids((record.id,)), *box), limit=0).total:
            raise UsageError("the station is not in that box")
        if set(listed(call["stns"])) - {"", "all", record.station.code}:
            raise BadParameter("stns", f"the only station is {record.station.code}")
        return values
    with blaming("longitude, latitude"):
        area = Box.parse(point * 2) if any(point) else cast(InBox, box[0]).box if box else None
    return cut_to(values, record.variable.code, area) if area else values


def _table(found: list[TimeSeries], name: str) -> Iterator[bytes]:
    """As siphon reads it: each unit is in its column's name."""
    unit = found[0].record.variable.shown_unit.replace(",", " ").replace('"', "")
    places = 'latitude[unit="degrees_north"],longitude[unit="degrees_east"]'
    yield f'time,station,{places},{name}[unit="{unit}"],quality,flags\n'.encode()

    def status(quality: Quality, censored: Censored, flags: list[str]) -> str:
        return row(["", quality.label, " ".join(filter(None, (*flags, censored.label)))]) + "\n"

    for series in found:
        station = series.record.station
        place = f"{station.latitude},{station.longitude}" if station.box else "NaN,NaN"
        for part in render.batches(series):
            start, value = f",{cell(station.code)},{place},", render.numbers(part.value).fill_null("NaN")
            yield render.lines(_instants(part), start, value, render.by_status(part, status))


def _instants(series: TimeSeries) -> object:
    """A date label stands at midnight UTC of its date."""
    return render.clock_times(series.time, "" if series.local else "Z")


def _points(found: list[TimeSeries], name: str) -> Iterator[bytes]:
    """THREDDS's form for a grid at a point, which is the only one that siphon reads. It has no room for flags."""
    yield f"{XML_DECLARATION}<grid>\n".encode()
    for series in found:
        between = render.xml_bytes(render.macros(__package__).point(series.record, name)).decode()
        for part in render.batches(series):
            value = render.numbers(part.value).fill_null("NaN")
            yield render.lines('<point><data name="date">', _instants(part), between, value, "</data></point>\n")
    yield b"</grid>\n"


def _grid_table(grid: xr.Dataset, record: Record) -> Iterator[bytes]:
    name, (x, y) = record.variable.code, horizontal_axes(grid, record.variable.code)
    axis, times = moments(grid, name)
    units = {y: 'latitude[unit="degrees_north"]', x: 'longitude[unit="degrees_east"]'}
    units[name] = f'{name}[unit="{record.variable.written_unit}"]'
    others = [str(each) for each in grid[name].dims if each not in (axis, x, y)]
    yield (",".join(["time", *others, *units.values()]) + "\n").encode()
    for index, time in enumerate(times):
        table = grid[name].isel({axis: index}).to_dataframe().reset_index().assign(time=f"{time.astype('M8[s]')}Z")
        yield table[["time", *others, *units]].to_csv(
            index=False, header=False, na_rep="NaN", lineterminator="\n"
        ).encode()


SERVICES = {"fileServer": download, "dodsC": opendap, "ncss": subset}
