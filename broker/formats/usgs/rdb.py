"""USGS RDB: tab-separated, with comments that describe each site's columns."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from broker.formats.clock import Stamps, offset_minutes, parse_stamps
from broker.formats.points import NO_POINTS, Status, assemble, grouped_rows
from broker.formats.qualifiers import quality_of
from broker.formats.tables.cells import points
from broker.formats.tables.numbers import read_numbers
from broker.formats.usgs.codes import US_ZONES, usgs_variable
from broker.formats.waterml1.read import QUALITY_TOKENS
from broker.model.errors import FormatError
from broker.model.options import ReadOptions
from broker.model.record import Record, Station
from broker.model.series import UNDECLARED_NODATA, Bundle, TimeSeries

# The names of the columns, and then their widths and types.
_HEADER = re.compile(rb"\n([^#\n][^\n]*)\n(?:\d*[sdnSDN]\t)+\d*[sdnSDN][\t \r]*(?:\n|$)")
_VALUES = re.compile(r"(\d+)_([^_]+)(?:_(\d{5}))?")


class Section(NamedTuple):
    comments: str
    table: pa.Table
    line: int  # of its first row


def sections(document: bytes) -> Iterator[Section]:
    """Each site may have columns of its own."""
    document, start, line, counted = _lined(document), 0, 0, 0
    while header := _HEADER.search(document, start):
        end = _line_with(b"agency_cd", document, header.end(), _line_with(b"#", document, header.end(), len(document)))
        names = header[1].decode(errors="replace").strip().split("\t")
        line, counted = line + document.count(b"\n", counted, header.end()), header.end()
        yield Section(
            document[start : header.start()].decode(errors="replace"),
            _table(names, document[header.end() : end], line),
            line,
        )
        start = end
    if re.search(rb"\n[^#\s]", document[start:]):
        raise FormatError("some rows have no header above them")


def _lined(document: bytes) -> bytes:
    return b"\n" + (document if b"\n" in document else document.replace(b"\r", b"\n")).removeprefix(b"\xef\xbb\xbf")


def _line_with(opening: bytes, document: bytes, start: int, end: int) -> int:
    """Where the line before it ends. Its first byte is rare, and one byte is far quicker to find than several."""
    while (at := document.find(opening[:1], start, end)) >= 0:
        if document.startswith(b"\n" + opening, at - 1):
            return at - 1
        start = at + 1
    return end


def _table(names: list[str], rows: bytes, line: int) -> pa.Table:
    if not rows or rows.isspace():
        return pa.table([pa.array([], pa.string())] * len(names), names)
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(rows),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter="\t",
                quote_char=False,
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        wrong = (at for at, row in enumerate(rows.split(b"\n")) if row.strip() and row.count(b"\t") != len(names) - 1)
        raise FormatError(
            f"line {line + next(wrong, 0)} is cut short, or lacks some of its {len(names)} cells"
        ) from error


def _status(codes: str = "") -> Status:
    tokens = list(filter(None, re.split("[:, ]", codes)))
    flags = tuple(each for each in tokens if each not in QUALITY_TOKENS)
    stated = (QUALITY_TOKENS[each] for each in tokens if each in QUALITY_TOKENS)
    return Status(next(stated, quality_of(flags, {}, usgs=True)), flags=flags)


def read(path: Path, options: ReadOptions) -> Bundle:
    found, names, described = list[TimeSeries](), dict[str, str](), dict[tuple[str, str], str]()
    for section in sections(path.read_bytes()):
        for code, name in re.findall(r"#    \S+ (\S+) (.*\S)", section.comments):
            names.setdefault(code, name)
        for method, parameter, rest in re.findall(r"# +(\d+) +(\S+) +(.*\S)", section.comments):
            described[method, parameter] = rest
        if not {"site_no", "datetime"} <= set(section.table.column_names):
            raise FormatError("this RDB file holds no time series, as it has no site_no and datetime")
        sites = section.table["site_no"].combine_chunks().dictionary_encode()
        codes = sites.dictionary.to_pylist() or re.findall(r"Data provided for site (\w+)", section.comments)
        for code, rows in zip(codes, grouped_rows(sites.indices.to_numpy(), len(codes)), strict=True):
            table = section.table if len(codes) == 1 else section.table.take(rows)
            station = Station(code, names.get(code, ""), "NWIS", country="USA")
            found += _series(station, table, section.line + rows, described, options)
    return Bundle(found)


def _series(
    station: Station, table: pa.Table, lines: NDArray[Any], said: dict[tuple[str, str], str], options: ReadOptions
) -> Iterator[TimeSeries]:
    """`said` is what the comments say of each method and parameter."""
    stamps = _stamps(table) if len(table) else None
    for name in table.column_names:
        if not (parts := _VALUES.fullmatch(name)):
            continue
        method, parameter, statistic = parts.groups("")
        described = re.sub(rf"^(?:{statistic or '-'} +)?(?:\d+ +)?", "", said.get((method, parameter), ""))
        words = re.sub(r",? \[.*\]$| \(\w+\)$" if statistic else r",? \[.*\]$", "", described)
        columns = NO_POINTS
        if stamps:
            numbers = read_numbers(table[name].combine_chunks())
            if numbers.faulty:
                row = numbers.faulty[0]
                raise FormatError(f"line {lines[row]}: {table[name][row].as_py()[:40]!r} is not a number")
            flags = [table[each].combine_chunks() for each in table.column_names if each == f"{name}_cd"]
            columns = points(stamps, numbers, flags, _status)
        record = Record(station=station, variable=usgs_variable(parameter, words, statistic), method=method)
        yield assemble(record, columns, options, usual_stamp="end", nodata=UNDECLARED_NODATA)


def _stamps(table: pa.Table) -> Stamps:
    stamps = parse_stamps(table["datetime"].combine_chunks())
    if "tz_cd" not in table.column_names:
        return stamps
    zones = pc.utf8_upper(table["tz_cd"].combine_chunks()).dictionary_encode()
    minutes = np.array([offset_minutes(US_ZONES.get(each, each)) for each in zones.dictionary.to_pylist()], np.float32)
    return stamps._replace(offset=minutes[zones.indices.to_numpy()])


def recognises(head: bytes) -> bool:
    return b"site_no\t" in head and bool(_HEADER.search(_lined(head)))
