"""A WaterML 2.0 collection. Dated values are stamped at the start of their period, so they show their date."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker.formats import render
from broker.formats.clock import offset_minutes
from broker.formats.interpolation import interpolation_type
from broker.model.series import Bundle, Censored, Quality, TimeSeries, period_length
from broker.model.time import iso


def write(bundle: Bundle) -> Iterator[bytes]:
    template, now = render.macros(__package__), iso(datetime.now(UTC))

    def metadata(quality: Quality, censored: Censored, flags: list[str]) -> str:
        if not (quality.label or censored or flags):
            return ""
        return render.xml_bytes(template.point_metadata(quality.label, censored.label, flags)).decode()

    yield render.xml_bytes(template.head(now, bundle.partial_note))
    for number, series in enumerate(bundle.series, 1):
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
        yield render.xml_bytes(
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
        yield b"</wml2:MeasurementTimeseries></om:result></om:OM_Observation></wml2:observationMember>\n"
    yield b"</wml2:Collection>\n"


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
