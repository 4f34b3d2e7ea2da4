"""Observations whose result is no WaterML series: single measurements and SWE arrays, in O&M 1.0 and 2.0."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from msgspec.structs import replace

from broker.formats.clock import parse_stamps
from broker.formats.periods import on_station_clock, with_edges
from broker.formats.points import NO_POINTS, Points, Status, assemble
from broker.formats.qualifiers import quality_of
from broker.formats.waterml2.metadata import Document, describe, last_segment, parameters, unit_name
from broker.formats.xml import first, text
from broker.model.errors import FormatError
from broker.model.options import ReadOptions
from broker.model.record import Record, Station
from broker.model.series import CENSORING, QUALITIES, Censored, TimeSeries

_NOTHING = Element("")


class Point(NamedTuple):
    time: str  # or a start, a slash and an end
    value: str
    flag: str = ""
    quality: str = ""
    censored: str = ""


def is_readable(result: Element) -> bool:
    return result.find("dataarray") is not None or (not len(result) and "uom" in result.attrib)


def series_of(document: Document, observations: Sequence[Element], options: ReadOptions) -> Iterator[TimeSeries]:
    """Observations that are declared alike are one series."""
    records: dict[str, Record] = {}
    points: defaultdict[tuple[str, str], list[Point]] = defaultdict(list)
    for observation in observations:
        record = describe(document, observation, _NOTHING, options)
        for own, unit, found in _results(document, observation, record):
            own = own.identified()
            records.setdefault(own.id, own)
            points[own.id, unit] += found
    for (id, unit), found in points.items():
        record = replace(records[id], id="", variable=replace(records[id].variable, written_unit=unit))
        yield _series(record, found, options)


def _series(record: Record, found: list[Point], options: ReadOptions) -> TimeSeries:
    if not found:
        return assemble(record, NO_POINTS, options)
    times, values, *marks = zip(*found, strict=True)
    starts, _, ends = zip(*(each.partition("/") for each in times), strict=True)
    points, keys = Points[tuple[str, ...]](), list(zip(*marks, strict=True))
    points.stamps.append(parse_stamps(starts))
    points.add(values, keys, keys.__getitem__)
    ((_, columns),) = points.split(lambda mark: (None, _status(*mark)))
    series = assemble(record, columns, options)
    if not all(ends):
        return series
    return with_edges(
        series, *(on_station_clock(each, options.timezone) for each in (columns.stamps, parse_stamps(ends)))
    )


def _status(flag: str, quality: str, censored: str) -> Status:
    stated = QUALITIES.get(quality) or quality_of([flag], {})
    return Status(stated, CENSORING.get(censored, Censored.NO), tuple(flag.split()))


def _results(document: Document, observation: Element, record: Record) -> Iterator[tuple[Record, str, list[Point]]]:
    result = first(observation, "result/dataarray", "result")
    assert result is not None
    if result.tag == "result":
        when = document.target(first(observation, "phenomenontime", "samplingtime"))
        time = text(when, "timeposition") or "/".join(
            text(when, f"{edge}position", f"{edge}//timeposition") for edge in ("begin", "end")
        )
        value, named = "" if result.get("nil") == "true" else text(result, ""), parameters(observation)
        point = Point(time, value, *(named.get(each, "") for each in ("flags", "quality", "censored")))
        yield record, unit_name(text(result, "@uom")), [point]
        return
    fields = result.findall("elementtype/*/field")
    kinds = [field[0].tag if len(field) else "" for field in fields]
    if (time_at := next((at for at, kind in enumerate(kinds) if kind in ("time", "timerange")), None)) is None:
        raise FormatError("an array of values has no field for the time")
    stations: defaultdict[str, list[list[str]]] = defaultdict(list)
    names = [text(field, "@name").lower() for field in fields]
    place = next((at for at, name in enumerate(names) if name in ("feature", "station", "featureofinterest")), None)
    for row in _rows(result, len(fields), time_at):
        stations["" if place is None else row[place]].append(row)
    for at, field in enumerate(fields):
        code = text(field, "*@definition", "@name")
        if kinds[at] not in ("quantity", "count") or code.endswith(":qualityIndex"):
            continue
        flagged = at + 1 < len(fields) and text(fields[at + 1], "*@definition").endswith(":qualityIndex")
        nil = {text(each, "") for each in field.iter("nilvalue")}
        name = record.variable.name if code == record.variable.code else text(field, "@name") or last_segment(code)
        variable = replace(record.variable, code=code, name=name)
        unit = unit_name(text(field, "*/uom@code") or last_segment(text(field, "*/uom@href")))
        for station, rows in (stations or {"": []}).items():
            own = (
                record.station if last_segment(station) in ("", record.station.code) else Station(last_segment(station))
            )
            found = [
                Point(row[time_at], "" if row[at] in nil else row[at], row[at + 1] if flagged else "") for row in rows
            ]
            yield replace(record, station=own, variable=variable), unit, found


def _rows(array: Element, width: int, time_at: int) -> list[list[str]]:
    if (values := array.find("values")) is None:
        return []
    if len(values):  # one server declares text, and then writes elements
        rows = [[text(each, "@datetime"), text(each, "")][:: -1 if time_at else 1] for each in values]
    else:
        encoding = first(array, "encoding/*")
        marks = {} if encoding is None else encoding.attrib
        block, token, point = (marks.get(f"{name}separator", "") for name in ("block", "token", "decimal"))
        if not token:
            raise FormatError("an array of values is not encoded as text")
        blocks = (values.text or "").strip().split(block.strip() or None)
        rows = [[cell.strip() for cell in each.split(token)] for each in blocks if each.strip()]
        if point == ",":
            rows = [[cell.replace(",", ".") for cell in row] for row in rows]
    if any(len(row) != width for row in rows):
        raise FormatError(f"an array's blocks do not all have its {width} fields")
    return rows
