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
from broker.formats.points import NO_POINTS, Points, Status, assemble, declared_stamp, number, with_provenance
from broker.formats.qualifiers import quality_of
from broker.formats.waterml2.metadata import Document, check_axis_order, describe, duration, last_segment, parameters
from broker.formats.xml import text
from broker.model.errors import FormatError, Problem
from broker.model.options import ReadOptions, Stamp
from broker.model.record import Statistic
from broker.model.series import Bundle, Censored, Quality, TimeSeries, shifted
from broker.model.time import parse_duration

_SERIES = ("measurementtimeseries", "timeseries")  # CUAHSI's servers kept the name from a draft
_MAY_ACCUMULATE = (Statistic.UNKNOWN, Statistic.INSTANTANEOUS, Statistic.TOTAL)
_NOTHING = Element("")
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
    observations = {}
    problems = [Problem("", note) for note in [parameters(root[0]).get("partial")] if note]
    for observation in root.iter("om_observation"):
        result = document.target(observation.find("result"))
        if result is not None and result.tag in _SERIES:
            observations[result] = observation
        elif result is not None or text(observation, "result", "result@href"):
            held = "a single measurement or a link" if result is None else f"a {result.tag}"
            problems.append(Problem(text(observation, "@id"), f"its result is {held}, not a MeasurementTimeseries"))
    series = [
        series
        for element in root.iter()
        if element.tag in _SERIES
        for series in _series(
            document, observations.get(element, Element("")), element, points.pop(element, Points()), options
        )
    ]
    if not series and problems:
        raise FormatError(f"the document holds no WaterML 2.0 time series ({problems[0]})")
    if not series and xml.first(root, ".//collection", ".//getobservationresponse", ".//om_observation") is None:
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
    facts = named if named.get("generator") == "hydrobroker" else {}
    intervals: set[str] = set()

    def interpret(own: Mark) -> tuple[Part, Status]:
        mark = _over(own, default)
        intervals.add(duration(mark.interval))
        implied = Quality.UNKNOWN if facts else quality_of(mark.qualifiers, {}, usgs=usgs)
        quality = _QUALITIES.get(mark.quality.lower())
        below, above = (
            re.search(words, mark.censored, re.IGNORECASE) for words in ("below|less|^lt$", "above|greater|^gt$")
        )
        flags = (
            *mark.qualifiers,
            *mark.remarks,
            "" if quality else mark.quality,
            "" if below or above else mark.censored,
        )
        status = Status(
            quality or implied, Censored.BELOW if below else Censored.ABOVE if above else Censored.NO, flags
        )
        title = own.unit_title if own.unit else default.unit_title
        # A number is a server's own code, and a code cannot hold the spaces that its title may have.
        titled = mark.unit.isdigit() or mark.unit in (re.sub("[ :]", mask, title) for mask in "._")
        unit = title if title and titled else re.sub("^urn:.*:", "", mark.unit)
        return Part(unit, *parse_interpolation(mark.interpolation)), status

    for part, columns in list(points.split(interpret)) or [(interpret(Mark())[0], NO_POINTS)]:
        variable = record.variable
        # A statistic that is spelled out beats "Continuous", which some servers print on everything.
        statistic = part.statistic if part.statistic.aggregates else variable.statistic or part.statistic
        if text(element, "metadata/*/cumulative") in ("true", "1") and statistic in _MAY_ACCUMULATE:
            statistic = Statistic.CUMULATIVE
        interval = next(iter(intervals)) if len(intervals) == 1 else ""
        if variable.step and xml.first(element, "metadata/*/startanchorpoint", "metadata/*/endanchorpoint") is not None:
            interval = variable.step  # the anchor shows that periods run from point to point
        mentions = (*variable.unit_mentions, default.unit_title if part.unit == default.unit else "")
        variable = replace(
            variable,
            written_unit=part.unit,
            unit_mentions=tuple(mention for mention in mentions if mention not in ("", part.unit)),
            statistic=statistic,
            interval=interval or variable.interval or ("P1D" if usgs and statistic.aggregates else ""),
        )
        point = document.target(observation.find("featureofinterest"))
        summer_time = point is not None and point.find("daylightsavingtimezone") is not None
        series = assemble(
            replace(record, variable=variable),
            columns,
            options,
            zone="" if summer_time else record.station.zone,
            stamp=part.stamp or declared_stamp(facts),
            nodata=[code for code in [number(named.get("nodatavalue", ""))] if code is not None],
        )
        if not options.axis_order and not facts:
            series = dataclasses.replace(series, record=check_axis_order(series.record))
        yield with_provenance(series, facts) if facts else series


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
