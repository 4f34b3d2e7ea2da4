"""WaterML 1.1. Its readers take a time as the start of the value's period."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from broker.formats import render
from broker.formats.clock import offset_minutes
from broker.formats.waterml1.read import QUALITY_TOKENS
from broker.model.errors import FormatError
from broker.model.record import Record, Statistic
from broker.model.series import Bundle, Censored, Quality, TimeSeries, period_length
from broker.model.time import DAY, iso, parse_duration

NAMESPACE = "http://www.cuahsi.org/waterML/1.1/"
_NODATA = -9999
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


class Scale(NamedTuple):
    """A step and an interval, as counts of one unit."""

    unit: str
    abbreviation: str
    code: int
    spacing: float
    support: float


def write(bundle: Bundle) -> Iterator[bytes]:
    chunks = write_values(bundle)
    yield b'<?xml version="1.0" encoding="UTF-8"?>\n' + next(chunks)
    yield from chunks


def write_sites(sites: Iterable[tuple[Record, Sequence[Record]]]) -> Iterator[bytes]:
    """Each is a record for its station, and its series, which have a start and an end in UTC."""
    template = render.macros(__package__)
    yield _head("sitesResponse")
    for record, series in sites:
        catalogue = [(each, _variable(each), value_count(each.variable.step, each.start, each.end)) for each in series]
        yield render.xml_bytes(template.site(record, number_of(f"{record.source}:{record.station.code}"), catalogue))
    yield b"</sitesResponse>\n"


def write_variables(records: Iterable[Record]) -> Iterator[bytes]:
    yield _head("variablesResponse") + b"<variables>"
    yield from (render.xml_bytes(_variable(record)) for record in records)
    yield b"</variables></variablesResponse>\n"


def _head(root: str, partial: str = "") -> bytes:
    return render.xml_bytes(render.macros(__package__).head(root, NAMESPACE, iso(datetime.now(UTC)), partial))


def number_of(code: str) -> int:
    """For the schema's ids, which are numbers."""
    return zlib.crc32(code.encode()) >> 1


def data_type(statistic: Statistic) -> str:
    return _DATA_TYPES.get(statistic) or statistic.replace("_", " ").title()


def value_count(step: str, start: datetime | None, end: datetime | None) -> int:
    """An estimate, as the broker keeps no values."""
    seconds = parse_duration(step).longest
    return (
        min(int((end - start).total_seconds() // seconds) + 1, (1 << 31) - 1) if seconds and start and end else _NODATA
    )


def _variable(record: Record, interval: str = "", nodata: int = _NODATA, notes: Mapping[str, str] = {}) -> str:
    variable = record.variable
    return render.macros(__package__).variable_info(  # type: ignore[no-any-return]
        record,
        id=number_of(f"{record.source}:{variable.code}"),
        data_type=data_type(variable.statistic),
        scale=time_scale(variable.step, interval or variable.interval),
        nodata=nodata,
        notes={"datum": variable.datum, "basis": variable.basis, **notes},
    )


def write_values(bundle: Bundle) -> Iterator[bytes]:
    """Without an XML declaration."""
    if not bundle.series:
        raise FormatError("WaterML 1.1 cannot be written without a series")
    template = render.macros(__package__)
    yield _head("timeSeriesResponse", bundle.partial_note)
    for series in bundle.series:
        series = series.stamped_at_start().in_order()
        record, nodata = series.record, _NODATA
        while (series.value == nodata).any():
            nodata = nodata * 10 - 9
        notes = {"generator": "hydrobroker", "stamp": series.stamp or ("date" if series.dated else "as given")}
        fixed_zone = series.zoned and not np.isnan(offset_minutes(record.station.zone))
        yield render.xml_bytes(
            template.series_head(
                record,
                id=number_of(f"{record.source}:{record.station.code}"),
                zone=record.station.zone if fixed_zone else "",
                variable=_variable(record, period_length(series), nodata, notes | series.provenance()),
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


def time_scale(step: str, interval: str) -> Scale:
    spacing, support = parse_duration(step), parse_duration(interval)
    if support.months or (spacing.months and not any(support)):
        return Scale("month", "month", 106, spacing.months, support.months)
    name, abbreviation, code, size = next(
        (unit for unit in _TIME_UNITS if not spacing.seconds % unit[3] and not support.seconds % unit[3]),
        _TIME_UNITS[-1],
    )
    return Scale(name, abbreviation, code, spacing.seconds / size, support.seconds / size)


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
