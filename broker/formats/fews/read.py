"""Events. A mean or a total is stamped at the end of its period."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from broker.formats import xml
from broker.formats.clock import Stamps, offset_minutes, parse_stamps
from broker.formats.fews.binary import read_companion
from broker.formats.fews.flags import Mark, status_of
from broker.formats.fews.header import describe, restored
from broker.formats.fews.stamps import unstamped
from broker.formats.periods import Leads, on_station_clock, with_bounds
from broker.formats.points import NO_POINTS, Columns, Points, assemble, number, written_by_a_broker
from broker.formats.xml import text
from broker.model.errors import FormatError, Problem, UsageError
from broker.model.options import ReadOptions
from broker.model.series import Bundle, Quality, Times, TimeSeries
from broker.model.time import parse_zone

# Other abbreviations are ambiguous, or name a zone without summer time (EST).
_SUMMER_TIME_ZONES = {"CET": "CET", "EET": "EET", "WET": "WET", "MET": "MET", "AET": "Australia/Sydney"}


class Events:
    """One series' events, gathered batch by batch."""

    def __init__(self) -> None:
        self.points: Points[Mark] = Points()
        self.attributes: set[str] = set()
        self._ranges: list[Leads] = []

    def add(self, events: list[Element]) -> None:
        attributes = [event.attrib for event in events]
        # Those in a namespace are flag columns of the operator's own, which may have any name.
        present = {name.lower(): name for name in set().union(*attributes)}
        self.attributes.update(present)

        def column(name: str) -> list[str | None]:
            return [each.get(key) for each in attributes] if (key := present.get(name)) else [None] * len(events)

        def moments(edge: str) -> pa.Array:
            date, time = (pa.array(column(edge + part), pa.string()) for part in ("date", "time"))
            return pc.binary_join_element_wise(pc.ascii_trim_whitespace(date), pc.ascii_trim_whitespace(time), "T")

        self.points.stamps.append(stamps := parse_stamps(moments("")))
        ranges = np.broadcast_to(np.timedelta64("NaT", "us"), (len(events), 2))
        if "startdate" in present or "enddate" in present:
            ranges = np.column_stack([_clock(moments(edge)) - stamps.clock for edge in ("start", "end")])
        self._ranges.append(ranges)
        marks = {name: column(name) for name in Mark._fields if name in present}
        keys = list(zip(*(each for each in marks.values() if each.count(each[0]) < len(each)), strict=True))
        self.points.add(
            column("value"), keys, lambda row: Mark(**{name: (each[row] or "").strip() for name, each in marks.items()})
        )

    def columns(self, *, own: bool) -> Columns:
        return next(self.points.split(lambda mark: (None, status_of(mark, own=own))), (None, NO_POINTS))[1]

    def ranges(self) -> Leads | None:
        """How long after its stamp each event's period starts and ends, if events say so."""
        return np.concatenate(self._ranges) if self.attributes & {"startdate", "enddate"} else None


def _clock(moments: pa.Array) -> Times:
    clock = np.full(len(moments), "NaT", "M8[us]")
    if len(stated := moments.drop_null()):
        clock[np.asarray(moments.is_valid())] = parse_stamps(stated).clock
    return clock


def read(path: Path, options: ReadOptions) -> Bundle:
    events: dict[Element, Events] = defaultdict(Events)
    root = xml.parse(path, ["series"], "event", lambda series, batch: events[series].add(batch), options.encoding)[0]
    elements, zone = list(root.iter("series")), _zone(root, options)
    headers = [header for element in elements for header in element.findall("header")]
    if len(headers) != len(elements):
        raise FormatError("each series needs one header")
    if root.find(".//event") is not None:
        raise FormatError("an event is outside its series")
    companion = path.with_suffix(".bin")
    stored = read_companion(companion, headers) if elements and not events and companion.is_file() else []
    warnings = () if events or stored else ("the file has no events, and no .bin file of values lies beside it",)
    found, problems = [], []
    for index, (element, header) in enumerate(zip(elements, headers, strict=True)):
        notes = {text(each, "@key"): text(each, "@value") for each in element.iterfind("properties/string")}
        notes = notes if written_by_a_broker(notes) else {}
        problems += [Problem("", notes["partial"])] if "partial" in notes else []
        if xml.first(header, "domainparameterid", "domainaxis") is not None:
            problems.append(Problem(text(header, "locationid"), "it holds spectra or profiles, not single values"))
            continue
        gathered = events.pop(element, Events())
        columns = stored[index] if stored else gathered.columns(own=bool(notes))
        series = _series(header, columns, gathered.ranges(), notes, zone, options)
        ranged = ("minValue and maxValue are left out",) if gathered.attributes & {"minvalue", "maxvalue"} else ()
        record = replace(series.record, warnings=series.record.warnings + ranged + (() if notes else warnings))
        found.append(dataclasses.replace(series, record=record))
    return Bundle(found, problems)


def _zone(root: Element, options: ReadOptions) -> str:
    """Empty where the document states none: FEWS then takes the zone from its own configuration."""
    if hours := text(root, "timezone"):
        if np.isnan(offset_minutes(hours)):
            raise FormatError(f"the timeZone {hours[:40]!r} is not a number of hours such as 1.0")
        return hours
    if not (name := text(root, "daylightsavingobservingtimezone")):
        return ""
    try:
        parse_zone(zone := _SUMMER_TIME_ZONES.get(name, name if "/" in name else options.timezone))
    except UsageError:
        raise FormatError(f"the zone {name[:40]!r} is not known for certain; set timezone") from None
    return zone


def _series(
    header: Element, columns: Columns, ranges: Leads | None, notes: Mapping[str, str], zone: str, options: ReadOptions
) -> TimeSeries:
    record = describe(header, zone)
    record = restored(record, header, notes) if notes else record
    zone = "" if notes.get("time.zone") == "unknown" else zone
    stamps = columns.stamps
    if not np.isnan(offset := offset_minutes(zone)):
        # It is the offset of the export, which need not be the station's.
        stamps, zone = stamps._replace(offset=np.where(np.isnan(stamps.offset), offset, stamps.offset)), ""
    columns = columns._replace(stamps=stamps, value=_masked(columns, text(header, "missval")))
    aggregates = record.variable.statistic.aggregates
    series = assemble(record, columns, options, zone=zone, stamp="end" if aggregates else "", notes=notes)
    if not len(series) or (options.stamp and notes.get("time.stamp") == "as given"):
        return series
    if notes:
        station = replace(series.record.station, zone=record.station.zone or options.timezone)
        series = dataclasses.replace(series, record=replace(series.record, station=station))
        return unstamped(series, stamps, ranges, notes, options.timezone)
    return _in_ranges(series, stamps, ranges, zone or options.timezone) if aggregates and ranges is not None else series


def _in_ranges(series: TimeSeries, stamps: Stamps, ranges: Leads, zone: str) -> TimeSeries:
    if not (ranges[:, 0] <= ranges[:, 1]).all():
        code = series.record.station.code
        raise FormatError(f"only some events at {code} state a period, or one ends before it starts")
    reading = on_station_clock(stamps, zone)
    # Summer time may begin within a period, so each end has its own offset.
    edges = [on_station_clock(stamps._replace(clock=stamps.clock + edge), zone) for edge in ranges.T]
    on_clock = np.column_stack([edge.clock - edge.lead + reading.lead for edge in edges])
    return with_bounds(series, reading.clock, on_clock, reading.lead)


def _masked(columns: Columns, written_code: str) -> NDArray[np.float64]:
    """Without missing values. FEWS holds 32-bit floats, so the code counts at that precision."""
    code = np.nan if written_code.lower() in ("", "nan") else number(written_code)
    if code is None:
        raise FormatError(f"the missVal {written_code[:40]!r} is not a plain number with a decimal point")
    flagged = np.array([status.quality is Quality.MISSING for status in columns.statuses])[columns.status]
    with np.errstate(over="ignore"):
        return np.where(flagged | (columns.value.astype(np.float32) == np.float32(code)), np.nan, columns.value)
