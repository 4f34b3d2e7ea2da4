"""A folder of files: which of them count, what its list of stations says, and each file as pieces of series."""

import dataclasses
import os
import re
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from broker.formats.base import head_of, read_file, reader_of, readers
from broker.formats.tables.stations import read_stations
from broker.formats.tables.words import is_level
from broker.model.errors import FormatError, Problem
from broker.model.options import ReadOptions, filename_pattern
from broker.model.record import Record, Station
from broker.model.series import Bundle, TimeSeries

STATIONS = "stations.csv"
SETTLING = 60  # seconds without a change, after which a last line is taken to be whole
_TEMPORARY = re.compile(r"(?i)^[.~]|(~|\.(tmp|temp|part|partial|filepart|crdownload|download|bak|swp|lock))$")


def folder_files(folder: Path, also: Callable[[bytes], bool] | None = lambda head: False) -> list[str]:
    """The files below a folder that could hold data, or whose start `also` accepts; with None, all of them.

    They are named from the folder, oldest first. Hidden and temporary ones are left out.
    """
    suffixes = tuple(suffix for each in readers() for suffix in each.suffixes)

    def recognised(path: Path) -> bool:
        return not also or also(head := head_of(path)) or any(each.recognises(head) for each in readers())

    def walk(below: str) -> Iterator[tuple[float, str]]:
        for entry in list(os.scandir(folder / below)):
            if _TEMPORARY.search(entry.name) or (below + entry.name).lower() == STATIONS:
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from walk(f"{below}{entry.name}/")
            elif entry.is_file() and (entry.name.lower().endswith(suffixes) or recognised(Path(entry))):
                yield entry.stat().st_mtime, below + entry.name

    try:
        return [name for _, name in sorted(walk(""))]
    except OSError as error:
        raise FormatError(f"{Path(error.filename).name} cannot be read ({error.strerror})") from error


def station_list(folder: Path) -> Path | None:
    """It is asked for with each series, so a folder that has rested is listed only once."""
    if not folder.is_dir():
        return None
    changed = max((status := folder.stat()).st_ctime_ns, status.st_mtime_ns)
    return _station_list(folder, changed if time.time() - changed / 1e9 > 2 else time.time_ns())


@lru_cache(maxsize=256)
def _station_list(folder: Path, version: int) -> Path | None:
    return next((folder / name for name in os.listdir(folder) if name.lower() == STATIONS), None)


def with_stations(folder: Path, options: ReadOptions) -> tuple[ReadOptions, list[Problem]]:
    """A list that cannot be read is an error, as it says what may be published."""
    if not (path := station_list(folder)):
        return options, []
    try:
        listed, problems = read_stations(path, options)
    except (FormatError, OSError) as error:
        raise FormatError(f"{STATIONS}: {getattr(error, 'strerror', error)}") from error
    return replace(options, listed=listed), [Problem(STATIONS, str(each)) for each in problems]


def is_settling(status: os.stat_result) -> bool:
    return abs(time.time() - status.st_mtime) < SETTLING


def read_named(path: Path, name: str, options: ReadOptions, *, live: bool = False) -> Bundle:
    """With what the file's name, the settings and the list of stations add. A `live` file may still be growing."""
    if options.filename and (match := filename_pattern(options.filename).search(name)):
        options = replace(options, **match.groupdict())
    bundle = _whole_lines(path, options) if live else read_file(path, options)
    kept, unlisted = [], dict[str, None]()
    for series in bundle.series:
        record = series.record
        if not record.station.code and options.station:
            record = replace(record, station=replace(record.station, code=options.station))
        if options.listed is not None:
            code = record.station.code
            if not (listed := options.listed_as(code)):
                unlisted[code] = None
                continue
            record = _described(record, listed)
        kept.append(
            series if record is series.record else dataclasses.replace(series, record=record.identified(record.source))
        )
    passed_over = [
        Problem(name, f"the station {code} is left out, as it is not in {STATIONS}")
        if code
        else Problem(name, f"it names no station of {STATIONS}, so it is left out; set filename, or add a column")
        for code in unlisted
    ]
    return Bundle(kept, bundle.problems, passed_over)


def _described(record: Record, listed: Station) -> Record:
    """The list overrules the file, but for a zone that the file's own times have."""
    own, variable = record.station, record.variable
    facts = {
        name: getattr(listed, name) for name in Station.__struct_fields__ if getattr(listed, name) not in ("", None, ())
    }
    if listed.datum and not variable.datum and is_level(variable.name):
        variable = replace(variable, datum=listed.datum)
    return replace(record, station=replace(own, **facts | {"zone": own.zone or listed.zone}), variable=variable)


def _whole_lines(path: Path, options: ReadOptions) -> Bundle:
    """`10:15,12` may be on its way to `10:15,12.75`."""
    if not is_settling(status := path.stat()):
        return read_file(path, options)
    if not status.st_size:
        return Bundle()
    if not reader_of(path).by_line:
        return read_file(path, options)
    # A copy, as the file may grow between a look at its end and the reading.
    content = path.read_bytes()
    end = max(content.rfind(b"\n"), content.rfind(b"\r")) + 1
    end += content.startswith(b"\xff\xfe")
    with TemporaryDirectory() as folder:
        Path(folder, "lines").write_bytes(memoryview(content)[:end])
        bundle = read_file(Path(folder, "lines"), options) if end > 1 else Bundle()
    if not content[end:].strip():
        return bundle
    warning = f"the last line of {path.name} has no line end, so it waits until the file has rested for {SETTLING} s"
    return dataclasses.replace(bundle, series=[each.warned(warning) for each in bundle.series])


def as_piece(series: TimeSeries, file: str, source: str | None = None) -> TimeSeries:
    """With an id that only the other pieces of the same series, in other files, share."""
    record, variable = series.record, series.record.variable
    variant = record.variant
    if not (record.station.code and (variable.code or variable.name)) or re.search(r"#\d+$", variant):
        variant += f" in {file}"  # nothing says that another file continues it
    elif series.dated and not (variable.step or variable.interval):
        variant += " by date"  # daily values and readings are different series, even if declared alike
    elif source is None:
        return series
    record = replace(record, variant=variant.strip())
    return dataclasses.replace(series, record=record.identified(record.source if source is None else source))
