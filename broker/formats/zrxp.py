"""KISTERS ZRXP 2 and 3: blocks of values, each under its own keywords."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from broker.formats.base import Reader
from broker.formats.points import NO_POINTS, Status, assemble, number
from broker.formats.tables.cells import merged, points, uncertain_zone
from broker.formats.tables.dates import read_times
from broker.formats.tables.faults import Faults
from broker.formats.tables.numbers import read_numbers
from broker.formats.tables.rows import Rows, decoded, split
from broker.formats.tables.words import zone_named
from broker.model.errors import FormatError
from broker.model.options import ReadOptions
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.series import Bundle, TimeSeries

_KEYWORD = re.compile(r"(SANR|SNAME|SWATER|CNAME|CNR|CUNIT|RINVAL|RTIMELVL|REXCHANGE|TSPATH|TZ|LAYOUT)(.*)")
_INVALID = -777  # unless RINVAL says otherwise
_STEPS = {"daily": "P1D", "day": "P1D", "monthly": "P1M", "month": "P1M", "annual": "P1Y", "year": "P1Y"}


def _read(path: Path, options: ReadOptions) -> Bundle:
    text, faults, found = decoded(path, options.encoding), Faults(), list[TimeSeries]()
    line, place, keywords = 0, 0, dict[str, str]()
    for block in re.finditer(r"(?m)((?:^ *#.*\n|^\s*?\n)+)((?:^(?! *#).+\n?|^\n)*)", text):
        fields = (
            field.strip()
            for row in re.findall(r"(?m)^ *#(?!#)(.*)", block[1])
            for field in re.split(r"\|\*\||;\*;", row)
        )
        own = {match[1]: match[2].strip() for field in fields if (match := _KEYWORD.match(field))}
        line, place = line + text.count("\n", place, block.start(2)), block.start(2)
        if own or block[2].strip():  # a comment may stand among the values
            keywords = own or keywords
            rows = split(block[2], " ")
            found.append(_series(keywords, dataclasses.replace(rows, lines=rows.lines + line), options, faults))
    return Bundle(merged(found), faults)


def _series(keywords: dict[str, str], rows: Rows, options: ReadOptions, faults: Faults) -> TimeSeries:
    layout = re.findall(r"\w+", keywords.get("LAYOUT", "timestamp value status").lower())
    if not {"timestamp", "value"} <= set(layout) or {"forecast", "member"} & set(layout):
        raise FormatError(f"the ZRXP layout {keywords['LAYOUT'][:80]} is not one of a time and its value")
    # A path is /site/station/parameter/series, and a series is named as in Day.Mean.
    *_, station, parameter, name = ["", "", "", *keywords.get("TSPATH", "").split("/")]
    words = re.split(r"[\W_]+", name.lower())
    statistic = next(filter(None, map(Statistic.named, words)), Statistic.UNKNOWN)
    step = next(filter(None, map(_STEPS.get, [keywords.get("RTIMELVL", "").lower(), *words])), "")
    code = keywords.get("CNAME") or parameter or keywords.get("CNR", "")
    record = Record(
        station=Station(keywords.get("SANR") or station or keywords.get("REXCHANGE", ""), keywords.get("SNAME", "")),
        variable=Variable(
            code, code, "", "", keywords.get("CUNIT", ""), (), statistic, step, step * statistic.aggregates
        ),
        places=tuple(filter(None, [keywords.get("SWATER")])),
        variant=name or keywords.get("REXCHANGE", ""),
    )
    if not len(rows):
        return assemble(record, NO_POINTS, options)
    moments = read_times(rows.column(layout.index("timestamp")), options)
    faulty = np.isnat(moments.clock) | (rows.widths <= layout.index("value"))
    faults.note(rows, np.flatnonzero(faulty).tolist(), lambda _: "it is not a time such as 20210305120000 and a value")
    rows = rows.take(~faulty)
    numbers = read_numbers(rows.column(layout.index("value")))
    faults.note(rows, numbers.faulty, lambda _: "the value is not a number with a decimal point; correct it")
    flags = [rows.column(at) for at, each in enumerate(layout) if each in ("status", "primary_status", "remark")]
    columns = points(moments.stamps(~faulty), numbers, flags, lambda *cells: Status(flags=cells))
    invalid, zone = number(keywords.get("RINVAL", "")), keywords.get("TZ", "")
    series = assemble(
        record, columns, options, zone=zone_named(zone), nodata=[_INVALID if invalid is None else invalid]
    )
    return series.warned(*uncertain_zone(series, zone))


def _recognises(head: bytes) -> bool:
    return bool(re.search(rb"(?m)^#.*(ZRXPVERSION|(REXCHANGE|SANR|TSPATH).*(\|\*\||;\*;))", head[:4000]))


ZRXP = Reader("ZRXP", (".zrxp", ".zrx"), _read, _recognises, by_line=True)
