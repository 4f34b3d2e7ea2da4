"""Tables made into series. A faulty row is reported and left out, and the rest is read."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from broker.formats.base import told_apart
from broker.formats.periods import on_station_clock, with_edges
from broker.formats.points import NO_POINTS, Columns, Status, assemble, number
from broker.formats.qualifiers import quality_of
from broker.formats.tables.cells import merged, statuses, uncertain_zone
from broker.formats.tables.columns import Column, assign_roles, columns_of, flags_of
from broker.formats.tables.dates import Moments
from broker.formats.tables.describe import CODES, VARIABLES, record_of, station_columns
from broker.formats.tables.faults import Faults, place
from broker.formats.tables.grouping import groups, keys_of, without_key
from broker.formats.tables.layout import HEAD, Table, tables
from broker.formats.tables.numbers import Decimal, Numbers, matching, read_numbers
from broker.formats.tables.rows import Rows
from broker.formats.tables.timing import Timing, calendar_of, timing_of
from broker.formats.tables.words import Role, zone_named
from broker.model.errors import FormatError, Problem, summarise
from broker.model.options import ReadOptions
from broker.model.series import CENSORING, QUALITIES, UNDECLARED_NODATA, Bundle, Censored, Quality, TimeSeries
from broker.model.text import fold

_NODATA = (*UNDECLARED_NODATA, -999, -999.9, -999.99)  # a table has nowhere to declare them


def read_sheets(sheets: Sequence[Rows], options: ReadOptions) -> Bundle:
    faults, found = Faults(), [table for rows in sheets for table in tables(rows)]
    if not found:
        raise FormatError(f"unknown format: it is no table with a column of dates in its first {HEAD:,} rows")
    several = len({table.body.sheet for table in found}) > 1
    pieces: list[TimeSeries] = []
    for table in found:
        try:
            own = told_apart(Bundle(list(_series(table, options, faults)))).series
        except FormatError as error:
            if len(found) == 1:
                raise
            faults.append(Problem("", f"{place(table.body.sheet, *table.body.lines[:1])}: {error}"))
            continue
        pieces += (_of_sheet(each, table.body.sheet) if several else each for each in own)
    if faults and not any(map(len, pieces)):
        raise FormatError(summarise(faults))
    return Bundle(merged(pieces), list(dict.fromkeys(faults)))


def _of_sheet(series: TimeSeries, sheet: str) -> TimeSeries:
    """Sheets that name no station are years, or else stations."""
    if series.record.station.code or sheet in series.time[len(series) // 2 :][:1].astype("M8[Y]").astype(str):
        return series
    return series.with_record(id="", station=replace(series.record.station, code=sheet))


def _series(table: Table, options: ReadOptions, faults: Faults) -> Iterator[TimeSeries]:
    body, columns = table.body, columns_of(table)
    timing = timing_of(columns, options)
    assign_roles(columns, table)
    keys = keys_of(columns, table, timing.moments.clock)
    values = [each for each in columns if each.role is Role.VALUE]
    if not values:
        raise FormatError("no column holds numbers")
    faults.at(body.sheet, table.strays, lambda _: "it has no time; give it one, or take the row away")
    faults += (Problem("", text) for each in columns if each.role is Role.PARTIAL for text in each.encoded[0] if text)
    untimed = np.isnat(timing.moments.clock)
    faults.note(
        body,
        np.flatnonzero(untimed).tolist(),
        lambda row: f"{timing.texts[row].as_py()[:40]!r} is not a time like those of the other rows; correct it",
        str(timing.column),
    )
    usable = ~(untimed | _misshapen(table, columns, values, faults) | without_key(keys, table, faults))
    numbers = {each: _numbers(each, values, table, timing, options, faults) for each in values}
    moments, lines, found = timing.moments, body.lines, list(groups(columns, keys, np.flatnonzero(usable)))
    flags = {each: flags_of(each, columns) for each in values}
    if calendar := calendar_of(values, timing):
        across, moments = calendar
        single = Column(0, "", pa.array([], pa.string()), Role.VALUE, unit=across[0].unit)
        values, flags, numbers = [single], {single: []}, {single: _interleaved([numbers[each] for each in across])}
        lines, places = np.repeat(lines, len(across)), np.arange(len(across))
        found = [(facts, (rows[:, None] * len(across) + places).ravel()) for facts, rows in found]
        found = [(facts, rows[~np.isnat(moments.clock[rows])]) for facts, rows in found]
    if not (len(body) or any(each.role in (*CODES, *VARIABLES) for each in columns)):
        found = [({}, np.arange(0))]
    stations = station_columns(values, table.facts | {each.role: "in its rows" for each in keys}, options)
    stated_zone = table.facts.get(Role.ZONE, "")
    nodata = [*_NODATA, *filter(None, [number(table.facts.get(Role.NODATA, "").replace(",", "."))])]
    for column in values:
        meanings, code = statuses(
            numbers[column], [each.cells for each in flags[column]], partial(_status, flags[column], len(values) == 1)
        )
        for facts, rows in found:
            record = record_of(table.facts | facts, column, stations.get(column, ""), len(values) == 1, options)
            used, status = np.unique(code[rows], return_inverse=True) if len(found) > 1 else (None, code[rows])
            own = meanings if used is None else [meanings[each] for each in used]
            points = Columns(moments.stamps(rows), numbers[column].value[rows], own, status.astype(np.int32))
            zone = timing.zone or zone_named(stated_zone)
            series = assemble(
                record,
                points if len(rows) else NO_POINTS,
                options,
                zone=zone,
                stamp="end" if timing.column.role is Role.END else "",
                nodata=nodata,
            )
            if timing.edges and not calendar and len(rows):
                series = _bounded(series, timing, rows, zone or options.zone_of(record.station))
            yield series.warned(*uncertain_zone(series, stated_zone), *_repeats(series, lines[rows]))


def _misshapen(table: Table, columns: list[Column], values: list[Column], faults: Faults) -> NDArray[np.bool_]:
    """Rows whose cells may have slipped into other columns."""
    body = table.body
    if not (len(body) and body.separator):
        return np.zeros(len(body), bool)
    last = max(each.index for each in columns if each.label or each.role)
    long = np.zeros(len(body), bool)
    for column in (each for each in columns[last + 1 :] if each.evidence.numbers):
        long |= ~np.isnan(read_numbers(column.plain).value) & bool(table.header)
    remedy = "if a comma is a decimal mark, quote the number or separate with semicolons"
    faults.note(
        body, np.flatnonzero(long).tolist(), lambda _: f"it has more numbers than the header has names; {remedy}"
    )
    usual = min(int(np.bincount(body.widths).argmax()), last + 1)
    short = body.widths < (usual if len(values) > 1 else min(usual, values[0].index + 1))
    # Some programs leave off the empty cells at the end of a row. They then never write one.
    if usual <= last or (short.mean() > 0.05 and short.sum() > 2):
        short &= 0 < matching(body.cells.take(body.starts + body.widths - 1), "^$").mean() < 1
    faults.note(
        body,
        np.flatnonzero(short).tolist(),
        lambda row: f"it has {body.widths[row]} cells, where others have {usual}; add those that are empty",
    )
    return long | short


def _numbers(
    column: Column, values: list[Column], table: Table, timing: Timing, options: ReadOptions, faults: Faults
) -> Numbers:
    decimal = options.decimal or _decimal(column, values, table.body.separator, timing)
    found = read_numbers(column.plain, decimal, typed=not table.body.separator)
    faults.note(
        table.body,
        found.faulty,
        lambda row: f"{column.cells[row].as_py()[:40]!r} is not a number with a decimal {decimal}; correct it",
        str(column),
    )
    return found


def _decimal(column: Column, values: list[Column], separator: str, timing: Timing) -> Decimal:
    """Where a mark always has three digits after it, the other columns decide, and then the file's other habits."""
    own, others = column.evidence, {each.evidence.mark for each in values} - {""}
    if not separator:
        others.discard("point")  # a workbook's real numbers say nothing of its text
    if own.mark or not own.doubtful:
        return "comma" if not separator and "," in own.doubtful else own.mark or "point"
    if len(others) == 1:
        return others.pop()
    if "." in own.doubtful:
        continental = separator == ";" and "." in "".join(timing.texts[:1].to_pylist())[:5]
        if separator in (",", "") or not (own.hundreds or continental):
            return "point"
    elif separator == ";" and not own.hundreds:
        return "comma"
    raise FormatError(f"{column}: {own.doubtful!r} may have decimals or thousands; set decimal to point or comma")


def _interleaved(columns: Sequence[Numbers]) -> Numbers:
    count = len(columns[0].value)
    words = pa.concat_arrays([pa.repeat("", count) if each.words is None else each.words for each in columns])
    order = np.arange(len(words)).reshape(len(columns), count).T.ravel()
    return Numbers(np.concatenate([each.value for each in columns])[order], words.take(order))


def _status(columns: Sequence[Column], alone: bool, *cells: str) -> Status:
    """The words of the harmonised list are the quality itself, and all others are flags."""
    said, censored, flags = list[Quality](), Censored.NO, list[str]()
    for column, cell in zip(columns, cells, strict=True):
        if column.role is Role.CENSORED and cell.lower() in CENSORING:
            censored = CENSORING[cell.lower()]
        elif fold(cell) in QUALITIES:
            said.append(QUALITIES[fold(cell)])
        else:
            flags += cell.split() if column.label.lower() == "flags" else [cell]
    implied = quality_of(flags, {})
    quality = max([*said, *[implied] * (implied is not Quality.UNKNOWN)], default=implied)
    # Beside several values, "missing" may be said of another.
    return Status(Quality.SUSPECT if quality is Quality.MISSING and not alone else quality, censored, tuple(flags))


def _bounded(series: TimeSeries, timing: Timing, rows: NDArray[Any], zone: str) -> TimeSeries:
    edges: Sequence[Moments] = timing.edges or ()
    if any(np.isnat(each.clock[rows]).any() or not each.timed[rows].any() for each in edges):
        return series
    start, end = (on_station_clock(each.stamps(rows), zone) for each in edges)
    if timing.column.role is Role.START:
        return with_edges(series, start, end)
    bounds = np.column_stack([start.clock - start.lead, end.clock - end.lead])
    return dataclasses.replace(series, bounds=bounds, zoned=start.zoned)


def _repeats(series: TimeSeries, lines: NDArray[Any]) -> list[str]:
    if (series.time[1:] > series.time[:-1]).all():
        return []
    order = np.argsort(series.time, kind="stable")
    again = np.flatnonzero(series.time[order][1:] == series.time[order][:-1])
    pairs = [f"line {lines[order[at + 1]]} repeats the time of line {lines[order[at]]}" for at in again[:10]]
    more = f", and {len(again) - 10:,} more do" * (len(again) > 10)
    remedy = "set timezone if the clock went back, or else take one away" if series.local else "take one away"
    return [f"{', '.join(pairs)}{more}; both are kept: {remedy}"] if pairs else []
