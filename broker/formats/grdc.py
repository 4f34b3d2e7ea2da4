"""The Global Runoff Data Centre's station files, daily or monthly, in both of their layouts."""

import re
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from broker.formats.base import Reader
from broker.formats.points import Status, assemble, located, number
from broker.formats.tables.cells import points
from broker.formats.tables.dates import read_times
from broker.formats.tables.faults import Faults
from broker.formats.tables.numbers import read_numbers
from broker.formats.tables.rows import decoded, split
from broker.model.errors import FormatError
from broker.model.options import ReadOptions
from broker.model.record import Party, Record, Station, Statistic, Variable
from broker.model.series import Bundle, Quality

_MISSING = -999
_NOT_RECOMMENDED = "99"


def _read(path: Path, options: ReadOptions) -> Bundle:
    text = decoded(path, options.encoding)
    if not (header := re.search(r"(?m)^YYYY-MM(-DD)?;.*", text)):
        raise FormatError("the GRDC file is cut short, or holds statistics and no time series")
    names = [name.strip().lower() for name in header[0].split(";")]
    rows = split(re.sub(r"(?m)^#.*", "", text[: header.start()]) + text[header.end() :], ";")
    faults, moments = Faults(), read_times(rows.column(0), options)
    faulty = np.isnat(moments.clock) | (rows.widths < len(names))
    faults.note(rows, np.flatnonzero(faulty).tolist(), lambda _: f"it is not a date and {len(names) - 1} more cells")
    rows, stamps = rows.take(~faulty), moments.stamps(~faulty)
    values = {name: read_numbers(rows.column(at)) for at, name in enumerate(names) if at > 1 and name != "flag"}
    for each in values.values():
        faults.note(rows, each.faulty, lambda _: "a value is not a number with a decimal point; correct it")
    record, flags = _record(text[: header.start()]), [
        rows.column(at) for at, name in enumerate(names) if name == "flag"
    ]
    daily, found = record.variable.step == "P1D", []
    for name, numbers in values.items():
        # What the GRDC calculated is never mixed into what the provider sent.
        if name != "calculated" or (numbers.value != _MISSING).any():
            columns = points(stamps, numbers, flags * daily, _status)
            own = replace(record, method=name) if name == "calculated" else record
            found.append(assemble(own, columns, options, nodata=[_MISSING]))
    return Bundle(found, faults)


def _status(flag: str = "") -> Status:
    quality = Quality.POOR if flag == _NOT_RECOMMENDED else Quality.UNKNOWN
    return Status(quality, flags=() if flag == str(_MISSING) else (flag,))


def _record(comments: str) -> Record:
    def fact(label: str) -> str:
        return match[1].strip() if (match := re.search(rf"(?im)^# *{label}[^:\n]*:(.*)", comments)) else ""

    code, content, height = fact("GRDC-No"), fact("Data Set Content"), number(fact("Altitude"))
    station = Station(code, fact("Station"), country=fact("Country"), ids=(f"grdc:{code}",))
    station = replace(station, elevation=None if height == _MISSING else height)
    if not (step := re.match(r"MEAN (DAILY|MONTHLY) DISCHARGE", content.upper())):
        raise FormatError(f"the GRDC file holds {content[:60]!r}, not mean daily or monthly discharge")
    length = "P1D" if step[1] == "DAILY" else "P1M"
    return Record(
        station=located(station, number(fact("Longitude")), number(fact("Latitude"))) or station,
        variable=Variable(content, "Discharge", "", "surface water", fact("Unit"), (), Statistic.MEAN, length, length),
        places=tuple(filter(None, [fact("River")])),
        parties=tuple(Party(name) for name in [fact("Owner of original data")] if name),
        attribution="The Global Runoff Data Centre, Koblenz, Germany",
    )


GRDC = Reader("GRDC", (), _read, lambda head: b"GRDC STATION DATA FILE" in head[:500], by_line=True)
