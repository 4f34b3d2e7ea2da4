"""WaterML 1.1. Its readers take a time as the start of the value's period."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from xml.sax.saxutils import quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from broker.formats import render
from broker.formats.clock import offset_minutes
from broker.formats.waterml1.read import QUALITY_TOKENS
from broker.model.errors import FormatError
from broker.model.record import Statistic
from broker.model.series import Bundle, Censored, Quality, TimeSeries, period_length
from broker.model.time import DAY, iso, parse_duration

_DATA_TYPES = {
    Statistic.MEAN: "Average",
    Statistic.INSTANTANEOUS: "Continuous",
    Statistic.TOTAL: "Incremental",
    Statistic.CONSTANT: "Constant Over Interval",
    Statistic.UNKNOWN: "Unknown",
}
# With the codes of CUAHSI's list of units.
_TIME_UNITS = (("day", "d", 104, DAY), ("hour", "hr", 103, 3600), ("minute", "min", 102, 60), ("second", "s", 100, 1))
_TOKEN_OF = {quality: token for token, quality in QUALITY_TOKENS.items()}
_CENSOR_CODES = {Censored.NO: "nc", Censored.BELOW: "lt", Censored.ABOVE: "gt"}


def write(bundle: Bundle) -> Iterator[bytes]:
    if not bundle.series:
        raise FormatError("WaterML 1.1 cannot be written without a series")
    template = render.macros(__package__)
    yield render.xml_bytes(template.head(iso(datetime.now(UTC)), bundle.partial_note))
    for series in bundle.series:
        series = series.stamped_at_start().in_order()
        record, variable = series.record, series.record.variable
        nodata = -9999
        while (series.value == nodata).any():
            nodata = nodata * 10 - 9
        stamp = series.stamp or ("date" if series.dated else "as given")
        notes = {"generator": "hydrobroker", "stamp": stamp, "datum": variable.datum, "basis": variable.basis}
        fixed_zone = series.zoned and not np.isnan(offset_minutes(record.station.zone))
        yield render.xml_bytes(
            template.series_head(
                record,
                zone=record.station.zone if fixed_zone else "",
                data_type=_DATA_TYPES.get(variable.statistic) or variable.statistic.replace("_", " ").title(),
                scale=_time_scale(variable.step, period_length(series)),
                nodata=nodata,
                notes=notes | series.provenance(),
            )
        )
        codes = {
            "methodCode": record.method,
            "sourceCode": record.origin,
            "qualityControlLevelCode": record.quality_level,
        }
        cited = render.xml_bytes("".join(f" {name}={quoteattr(code)}" for name, code in codes.items() if code)).decode()
        for part in render.batches(series):
            value = _decimals(np.nan_to_num(part.value, nan=nodata))
            yield render.lines(
                "<value", *_times(part), render.by_status(part, _status), f"{cited}>", value, "</value>\n"
            )
        flags = {flag for flags in series.flags.unique().to_pylist() for flag in flags.split()}
        qualifiers = {_token(flag): f"The provider's flag {flag}" for flag in sorted(flags)}
        for quality in map(Quality, np.unique(series.quality)):
            qualifiers[_TOKEN_OF[quality]] = f"Harmonised quality: {quality.name.lower()}"
        yield render.xml_bytes(template.series_tail(record, qualifiers))
    yield b"</timeSeriesResponse>\n"


def _time_scale(step: str, interval: str) -> dict[str, object]:
    """The step and the interval as counts of one unit."""
    spacing, support = parse_duration(step), parse_duration(interval)
    if support.months or (spacing.months and not any(support)):
        return {"unit": ("month", "month", 106), "spacing": spacing.months, "support": support.months}
    *unit, size = next(
        (unit for unit in _TIME_UNITS if not spacing.seconds % unit[3] and not support.seconds % unit[3]),
        _TIME_UNITS[-1],
    )
    return {"unit": unit, "spacing": spacing.seconds / size, "support": support.seconds / size}


def _times(series: TimeSeries) -> list[str | pa.Array]:
    time = series.bounds[:, 0] if series.dated and series.bounds is not None else series.time
    if not series.zoned or (series.dated and series.bounds is None):
        return [' dateTime="', render.clock_times(time), '"']
    clock, offset = render.station_clock(series, time)
    return [
        ' dateTime="',
        render.clock_times(clock),
        '" timeOffset="',
        offset,
        '" dateTimeUTC="',
        render.clock_times(time),
        '"',
    ]


def _decimals(value: NDArray[np.float64]) -> pa.Array:
    """The schema's xs:decimal has no exponent."""
    text = render.numbers(value)
    exponent = pc.match_substring(text, "e")
    plain = [np.format_float_positional(each, trim="-") for each in value[np.asarray(exponent)]]
    return pc.replace_with_mask(text, exponent, pa.array(plain)) if plain else text


def _status(quality: Quality, censored: Censored, flags: list[str]) -> str:
    tokens = [_token(flag) for flag in flags]
    if quality is not Quality.MISSING:
        tokens.append(_TOKEN_OF[quality])
    qualifiers = f' qualifiers="{" ".join(tokens)}"' if tokens else ""
    return f'{qualifiers} censorCode="{_CENSOR_CODES[censored]}"'


def _token(flag: str) -> str:
    """Qualifiers are XML name tokens, so other characters are spelled as `_x002A_`."""
    return re.sub(
        r"[^A-Za-z0-9._:-]|_(?=x)", lambda char: f"_x{ord(char[0]):{'04X' if char[0] <= chr(0xFFFF) else '06X'}}_", flag
    )
