"""Points. A point's own metadata override the defaults, and a change of unit or statistic starts a series."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from msgspec.structs import replace

from broker.formats import xml
from broker.formats.clock import Stamps, parse_stamps
from broker.formats.interpolation import parse_interpolation
from broker.formats.points import NO_POINTS, Points, Status, assemble, number, written_by_a_broker
from broker.formats.qualifiers import quality_of
from broker.formats.waterml2 import om
from broker.formats.waterml2.metadata import (
    Document,
    check_axis_order,
    describe,
    duration,
    last_segment,
    parameters,
    unit_name,
)
from broker.formats.xml import text
from broker.model.errors import FormatError, Problem
from broker.model.options import ReadOptions, Stamp
from broker.model.record import Statistic, Variable
from broker.model.series import Bundle, Censored, Quality, TimeSeries, shifted
from broker.model.time import parse_duration

_SERIES = ("measurementtimeseries", "timeseries")  # CUAHSI's servers kept the name from a draft
_MAY_ACCUMULATE = (Statistic.UNKNOWN, Statistic.INSTANTANEOUS, Statistic.TOTAL)
_OBSERVATIONS = ("om_observation", "observation", "measurement")  # the last two are of O&M 1.0
_NOTHING = Element("")
_CENSORING = {"below|less|^lt$": Censored.BELOW, "above|greater|^gt$": Censored.ABOVE}
_QUALITIES = {quality.name.lower(): quality for quality in Quality} | {"estimated": Quality.ESTIMATE}


class Mark(NamedTuple):
    """Point metadata. What is empty falls back on the series' default."""

    unit: str = ""
    unit_title: str = ""
    interpolation: str = ""
    interval: str = ""
    quality: str = ""
    censored: str = ""
    qualifiers: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()


class Part(NamedTuple):
    unit: str
    statistic: Statistic
    stamp: Stamp


def read(path: Path, options: ReadOptions) -> Bundle:
    points: dict[Element, Points[Mark]] = defaultdict(Points)
    root = xml.parse(
        path,
        _SERIES,
        "point",
        lambda holder, batch: _drain(points[holder], batch),
        options.encoding,
    )
    document = Document(root)
    observations, plain = {}, []
    problems = [Problem("", note) for note in [parameters(root[0]).get("partial")] if note]
    for observation in (each for each in root.iter() if each.tag in _OBSERVATIONS):
        result = document.target(observation.find("result"))
        if result is not None and result.tag in _SERIES:
            observations[result] = observation
        elif any(map(om.is_readable, observation.findall("result"))):
            plain.append(observation)
        elif result is not None or text(observation, "result", "result@href"):
            held = "a text or a link" if result is None else f"a {result.tag}"
            problems.append(Problem(text(observation, "@id"), f"its result is {held}, not measurements"))
    series = [
        series
        for element in root.iter()
        if element.tag in _SERIES
        for series in _series(
            document, observations.get(element, Element("")), element, points.pop(element, Points()), options
        )
    ]
    series += om.series_of(document, plain, options)
    if not series and problems:
        raise FormatError(f"the document holds no WaterML 2.0 time series ({problems[0]})")
    if (
        not series
        and xml.first(root, ".//collection", ".//getobservationresponse", ".//om_observation", "observationcollection")
        is None
    ):
        raise FormatError(f"the document is a {root[0].tag}, which holds no values")
    return Bundle(series, problems)


def _drain(points: Points[Mark], batch: list[Element]) -> None:
    pairs = [pair for point in batch for pair in point]
    if not pairs:
        return
    namespace = pairs[0].tag[: pairs[0].tag.find("}") + 1]
    spelled = {xml.local(child.tag): child.tag for child in pairs[0]}
    time_tag, value_tag, metadata_tag = (spelled.get(name, namespace + name) for name in ("time", "value", "metadata"))
    times = [pair.findtext(time_tag) for pair in pairs]
    if any(times):
        points.stamps.append(parse_stamps(times))
    values = [_NOTHING if (value := pair.find(value_tag)) is None else value for pair in pairs]
    if any(map(len, values)) or xml.local(pairs[0].tag) in ("time", "value"):
        raise FormatError("a point is not a time and a plain number")
    texts, units = [value.text for value in values], {}
    for row in [row for row, value in enumerate(values) if value.keys()]:
        attributes = xml.simplify(values[row]).attrib
        texts[row] = None if attributes.get("nil") in ("true", "1") else texts[row]
        units[row] = attributes.get("uom", "")
    metadata = [_NOTHING if (each := pair.find(metadata_tag)) is None else each for pair in pairs]
    keys: list[Hashable] = [
        tuple([(part.tag, part.text, *part.items()) for fact in each[0] for part in fact.iter()]) if len(each) else ()
        for each in metadata
    ]
    for row, unit in units.items():
        keys[row] = (keys[row], unit)

    def mark_of(row: int) -> Mark:
        return _over(Mark(unit=units.get(row, "")), _mark(xml.simplify(metadata[row]).find("*")))

    points.add(texts, keys, mark_of)


def _mark(metadata: Element | None) -> Mark:
    if metadata is None:
        return Mark()

    def term(name: str) -> str:
        return last_segment(text(metadata, f"{name}@href")) or text(metadata, f"{name}@title", name)

    nil_reason, comment = term("nilreason"), text(metadata, "comment")
    return Mark(
        unit=text(metadata, "uom@code", "uom@uom", "uom@title", "uom") or term("uom"),
        unit_title=text(metadata, "uom@title"),
        interpolation=next(
            (
                each
                for each in (term("interpolationtype"), text(metadata, "interpolationtype@title"))
                if any(parse_interpolation(each))
            ),
            "",
        ),
        interval=text(metadata, "aggregationduration"),
        quality=term("quality"),
        censored=term("censoredreason"),
        qualifiers=tuple(
            text(each, "*/value") or last_segment(text(each, "@href")) or text(each, "@title")
            for each in metadata.findall("qualifier")
        ),
        remarks=tuple(filter(None, (nil_reason != "missing" and nil_reason, comment))),  # type: ignore[arg-type]
    )


def _series(
    document: Document, observation: Element, element: Element, points: Points[Mark], options: ReadOptions
) -> Iterator[TimeSeries]:
    record = describe(document, observation, element, options)
    default = Mark()
    for each in element.findall("defaultpointmetadata/*"):
        default = _over(_mark(each), default)
    if len(points) and not points.stamps:
        points.stamps.append(_equidistant(element, len(points)))
    if sum(len(stamps.clock) for stamps in points.stamps) != len(points):
        raise FormatError("a value has no time")
    usgs = any("usgs.gov" in text(observation, path) for path in ("observedproperty@href", "procedure//parameter@href"))
    named = parameters(observation, document.target(observation.find("procedure")))
    own = written_by_a_broker(named)
    intervals: set[str] = set()

    def interpret(written: Mark) -> tuple[Part, Status]:
        mark = _over(written, default)
        intervals.add(duration(mark.interval))
        implied = Quality.UNKNOWN if own else quality_of(mark.qualifiers, {}, usgs=usgs)
        unit = _unit(written if written.unit else default)
        return Part(unit, *parse_interpolation(mark.interpolation)), _status(mark, implied)

    point = document.target(observation.find("featureofinterest"))
    summer_time = point is not None and point.find("daylightsavingtimezone") is not None
    for part, columns in list(points.split(interpret)) or [(interpret(Mark())[0], NO_POINTS)]:
        interval = next(iter(intervals)) if len(intervals) == 1 else ""
        variable = _variable(record.variable, element, part, interval, usgs=usgs)
        if part.unit == default.unit and default.unit_title not in ("", part.unit):
            variable = replace(variable, unit_mentions=(*variable.unit_mentions, default.unit_title))
        series = assemble(
            replace(record, variable=variable),
            columns,
            options,
            zone="" if summer_time else record.station.zone,
            stamp=part.stamp,
            nodata=[code for code in [number(named.get("nodatavalue", ""))] if code is not None],
            notes=named,
        )
        trusted = own or options.axis_order
        yield series if trusted else dataclasses.replace(series, record=check_axis_order(series.record))


def _unit(mark: Mark) -> str:
    # A number is a server's own code, and a code cannot hold the spaces that its title may have.
    titled = mark.unit.isdigit() or mark.unit in (re.sub("[ :]", mask, mark.unit_title) for mask in "._")
    return mark.unit_title if mark.unit_title and titled else unit_name(mark.unit)


def _status(mark: Mark, implied: Quality) -> Status:
    """A quality or a reason for censoring that is not the standard's stays as a flag."""
    quality = _QUALITIES.get(mark.quality.lower())
    censored = next((side for words, side in _CENSORING.items() if re.search(words, mark.censored, re.I)), Censored.NO)
    unknown = ("" if quality else mark.quality, "" if censored else mark.censored)
    return Status(quality or implied, censored, (*mark.qualifiers, *mark.remarks, *unknown))


def _variable(variable: Variable, element: Element, part: Part, interval: str, *, usgs: bool) -> Variable:
    # A statistic that is spelled out beats "Continuous", which some servers print on everything.
    statistic = part.statistic if part.statistic.aggregates else variable.statistic or part.statistic
    if text(element, "metadata/*/cumulative") in ("true", "1") and statistic in _MAY_ACCUMULATE:
        statistic = Statistic.CUMULATIVE
    if variable.step and xml.first(element, "metadata/*/startanchorpoint", "metadata/*/endanchorpoint") is not None:
        interval = variable.step  # the anchor shows that periods run from point to point
    interval = interval or variable.interval or ("P1D" if usgs and statistic.aggregates else "")
    return replace(variable, written_unit=part.unit, statistic=statistic, interval=interval)


def _over(own: Mark, default: Mark) -> Mark:
    return Mark._make(mine or fallback for mine, fallback in zip(own, default, strict=True))


def _equidistant(element: Element, count: int) -> Stamps:
    base, spacing = text(element, "metadata/*/basetime"), duration(text(element, "metadata/*/spacing"))
    if not (base and spacing):
        raise FormatError("the points have no times, and the series has no baseTime and spacing")
    start = parse_stamps([base])
    step = parse_duration(spacing)
    clock = shifted(start.clock, step, np.arange(count))
    return Stamps(clock, start.offset.repeat(count), start.date_only and step.daily_or_longer, start.end_of_day)
