"""A WaterML 2.0 collection. Dated values are stamped at the start of their period, so they show their date."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker.formats import render
from broker.formats.clock import offset_minutes
from broker.formats.interpolation import interpolation_type
from broker.model.record import Station
from broker.model.series import Bundle, Censored, Quality, TimeSeries, period_length
from broker.model.time import iso

NAMESPACES = " ".join(
    f'xmlns:{prefix}="http://www.{path}"'
    for prefix, path in {
        "wml2": "opengis.net/waterml/2.0",
        "gml": "opengis.net/gml/3.2",
        "om": "opengis.net/om/2.0",
        "sf": "opengis.net/sampling/2.0",
        "sams": "opengis.net/samplingSpatial/2.0",
        "swe": "opengis.net/swe/2.0",
        "sos": "opengis.net/sos/2.0",
        "xlink": "w3.org/1999/xlink",
        "xs": "w3.org/2001/XMLSchema",
        "xsi": "w3.org/2001/XMLSchema-instance",
    }.items()
)


def write(bundle: Bundle) -> Iterator[bytes]:
    yield render.xml_bytes(render.macros(__package__).head(NAMESPACES, iso(datetime.now(UTC)), bundle.partial_note))
    yield from observations(bundle.series, "wml2:observationMember")
    yield b"</wml2:Collection>\n"


def monitoring_point(id: str, station: Station) -> str:
    return str(render.macros(__package__).monitoring_point(id, station, ""))


def observations(found: Iterable[TimeSeries], member: str) -> Iterator[bytes]:
    """One for each series, each inside an element of that name."""
    template, now = render.macros(__package__), iso(datetime.now(UTC))

    def metadata(quality: Quality, censored: Censored, flags: list[str]) -> str:
        if not (quality.label or censored or flags):
            return ""
        return render.xml_bytes(template.point_metadata(quality.label, censored.label, flags)).decode()

    for number, series in enumerate(found, 1):
        series = series.in_order()
        record, variable = series.record, series.record.variable
        stamp = series.stamp
        series = series.stamped_at_start() if stamp == "start" else series
        named = {
            "generator": "hydrobroker",
            "series": record.id,
            "statistic": variable.statistic.value,
            "stamp": stamp,
            "step": variable.step,
            "medium": variable.medium,
            "datum": variable.datum,
            "basis": variable.basis,
            "concept": variable.concept,
            "qualityControlLevel": record.quality_level,
            "origin": record.origin,
            "variant": record.variant,
        }
        fixed_zone = series.zoned and not np.isnan(offset_minutes(record.station.zone))
        yield f"<{member}>".encode() + render.xml_bytes(
            template.series_head(
                number,
                record,
                period=_extent(series),
                result_time=iso(series.retrieved) or now,
                zone=record.station.zone if fixed_zone else "",
                interpolation=interpolation_type(variable.statistic, stamp),
                interval=period_length(series),
                named=named | series.provenance(),
            )
        )
        for part in render.batches(series):
            value = pc.binary_join_element_wise(">", render.numbers(part.value), "</wml2:value>", "")
            yield render.lines(
                "<wml2:point><wml2:MeasurementTVP><wml2:time>",
                _times(part),
                "</wml2:time><wml2:value",
                value.fill_null(' xsi:nil="true"/>'),
                render.by_status(part, metadata),
                "</wml2:MeasurementTVP></wml2:point>\n",
            )
        yield f"</wml2:MeasurementTimeseries></om:result></om:OM_Observation></{member}>\n".encode()


def measurements(found: Iterable[TimeSeries], member: str) -> Iterator[bytes]:
    """Plain O&M: an observation for each value, which is NaN where it is missing."""
    template, count = render.macros(__package__), 0

    def status(quality: Quality, censored: Censored, flags: list[str]) -> str:
        stated = {"quality": quality.label, "censored": censored.label, "flags": " ".join(flags)}
        return render.xml_bytes(template.parameters(stated)).decode()

    for series in found:
        procedure, rest = render.xml_bytes(template.measurement(series.record)).decode().split("\n")
        for part in render.batches(series.in_order()):
            id = pa.array(np.arange(count, count := count + len(part))).cast(pa.string())
            if part.bounds is None or np.isnat(part.bounds).any():
                when = ['<gml:TimeInstant gml:id="t', id, '"><gml:timePosition>', _times(part), "</gml:timePosition>"]
                when += ['</gml:TimeInstant></om:phenomenonTime><om:resultTime xlink:href="#t', id, '"/>']
            else:
                start = _times(part) if part.dated else render.instants(part, part.bounds[:, 0])
                when = ['<gml:TimePeriod gml:id="t', id, '"><gml:beginPosition>', start, "</gml:beginPosition>"]
                when += ["<gml:endPosition>", render.instants(part, part.bounds[:, 1]), "</gml:endPosition>"]
                when += ['</gml:TimePeriod></om:phenomenonTime><om:resultTime nilReason="unknown"/>']
            yield render.lines(
                *(f'<{member}><om:OM_Observation gml:id="o', id, '"><om:phenomenonTime>', *when, procedure),
                *(render.by_status(part, status), rest, render.numbers(part.value).fill_null("NaN")),
                f"</om:result></om:OM_Observation></{member}>\n",
            )


def _times(series: TimeSeries) -> pa.Array:
    if not series.dated:
        return render.instants(series, series.time)
    if series.bounds is None:
        return render.dates(series.time)
    start = series.bounds[:, 0]
    return render.clock_times(*render.station_clock(series, start)) if series.zoned else render.clock_times(start)


def _extent(series: TimeSeries) -> list[str]:
    if not len(series):
        return []
    if series.bounds is None:
        return list(_times(series.take(np.array([0, len(series) - 1]))).to_pylist())
    known = series.bounds[~np.isnat(series.bounds)]
    return list(render.instants(series, np.array([known.min(), known.max()])).to_pylist())
