"""Series as the USGS writes them. A parameter code is one of its own only where that is true of the unit too."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow.compute as pc
from msgspec import json

from broker.formats import render
from broker.formats.csv import inert
from broker.formats.qualifiers import quality_of
from broker.formats.usgs.codes import UNSTATED, parameter_code, statistic_code
from broker.formats.waterml1.write import number_of
from broker.model.record import Record
from broker.model.series import Bundle, Censored, Quality, TimeSeries, require_zone

_SIGNS = {Censored.NO: "", Censored.BELOW: "<", Censored.ABOVE: ">"}
_OPTIONS = {"": "00011"}  # the JSON's code for readings


def series_number(record: Record) -> int:
    return number_of(record.id)


def cells(texts: Iterable[object]) -> str:
    """RDB has no quoting, so a quotation mark could only mislead a reader."""
    plain = (" ".join(str(each).replace('"', "'").split()) if each is not None else "" for each in texts)
    return "\t".join(map(inert, plain))


def comments(*lines: str) -> str:
    return "".join(f"# {line}".rstrip() + "\n" for text in lines for line in text.splitlines() or [""])


def _description(record: Record) -> str:
    variable = record.variable
    details = (
        variable.datum,
        variable.basis,
        *(statistic_code(variable) == UNSTATED) * (variable.statistic, variable.interval),
    )
    words = ", ".join(filter(None, (variable.name or variable.code, variable.shown_unit)))
    return " ".join(f"{words} [{'; '.join(filter(None, details))}]".removesuffix(" []").split())


def _codes(quality: Quality, censored: Censored, flags: list[str]) -> list[str]:
    """The provider's flags, and what they leave unsaid."""
    implied = quality is Quality.MISSING or quality is quality_of(flags, {}, usgs=True)
    codes = [*flags, _SIGNS[censored], "" if implied else f"quality.{quality.name.lower()}"]
    return list(dict.fromkeys(filter(None, codes)))


def write_rdb(bundle: Bundle) -> Iterator[bytes]:
    yield comments("Written by hydrobroker.", *filter(None, [bundle.partial_note])).encode()
    for series in bundle.series:
        series, record = series.in_order(), series.record
        station, agency = record.station, record.source or "-"
        codes = (str(series_number(record)), parameter_code(record), statistic_code(record.variable))
        column, clocked = "_".join(filter(None, codes)), series.zoned and not series.dated
        facts = (f"{name}: {text}" for name, text in series.provenance().items())
        names = ["agency_cd", "site_no", "datetime", *["tz_cd"] * clocked, column, f"{column}_cd"]
        yield (
            comments("", f"   {agency} {' '.join(f'{station.code} {station.name}'.split())}", *facts, "")
            + comments(f"Data provided for site {station.code}", f"   {'  '.join(codes)}  {_description(record)}", "")
            + f"{cells(names)}\n{cells(['5s', '15s', '20d', *['6s'] * clocked, '14n', '10s'])}\n"
        ).encode()
        to_the_minute = not (series.time != series.time.astype("M8[m]")).any()
        for part in render.batches(series):
            time = (
                render.dates(part.time)
                if part.dated
                else pc.binary_replace_slice(render.clock_times(part.time), 10, 11, " ")
            )
            time = pc.binary_replace_slice(time, 16, 19, "") if to_the_minute else time
            flags = render.by_status(part, lambda *status: cells(["", ":".join(_codes(*status))]) + "\n")
            start = cells([agency, station.code, ""])
            yield render.lines(start, time, "\tUTC\t" if clocked else "\t", render.numbers(part.value), flags)


def write_json(bundle: Bundle) -> Iterator[bytes]:
    for series in bundle.series:
        require_zone(series, "readers of this JSON take its times for UTC")
    yield b'{"name":"ns1:timeSeriesResponseType","value":{"queryInfo":{"note":[]},"timeSeries":['
    for index, series in enumerate(bundle.series):
        series = series.in_order()
        about, block = _described(series)
        yield b"," * bool(index) + json.encode(about)[:-1] + b',"values":[' + json.encode(block)[:-1] + b',"value":['
        for number, part in enumerate(render.batches(series)):
            # NaN is a gap to every reader, where a no-data code is a number to most.
            points = render.lines(
                *(',{"value":"', render.numbers(part.value).fill_null("NaN"), '","qualifiers":'),
                render.by_status(part, lambda *status: json.encode(_json_codes(*status)).decode()),
                *(',"dateTime":"', render.clock_times(part.time), '"}' if part.dated else '+00:00"}'),
            )
            yield points if number else points[1:]
        yield b"]}]}"
    yield b"]}}"


def _json_codes(quality: Quality, censored: Censored, flags: list[str]) -> list[str]:
    """dataretrieval rewrites the quotation marks within a point, of either kind."""
    return [each.translate(str.maketrans("'\"\\", "’”/")) for each in _codes(quality, censored, flags)]


def _described(series: TimeSeries) -> tuple[dict[str, Any], dict[str, Any]]:
    record, station, variable = series.record, series.record.station, series.record.variable
    code, statistic = parameter_code(record), statistic_code(variable)
    option = {"name": "Statistic", "optionCode": _OPTIONS.get(statistic, statistic)}
    option |= {"value": variable.statistic.title()} if statistic not in ("", UNSTATED) else {}
    place = {"geogLocation": {"srs": "EPSG:4326", "latitude": station.latitude, "longitude": station.longitude}}
    about = {
        "name": f"{record.source}:{station.code}:{code}:{option['optionCode']}",
        "sourceInfo": {
            "siteName": station.name,
            "siteCode": [{"value": station.code, "network": record.source, "agencyCode": record.source}],
            "geoLocation": place,
        },
        "variable": {
            "variableCode": [{"value": code, "network": record.source, "vocabulary": record.source}],
            "variableName": variable.name,
            "variableDescription": _description(record),
            "unit": {"unitCode": variable.shown_unit},
            "options": {"option": [option]},
            "noDataValue": -999999.0,
            "note": [{"title": name, "value": text} for name, text in series.provenance().items()],
        },
    }
    return about, {"method": [{"methodID": series_number(record), "methodDescription": record.variant}]}
