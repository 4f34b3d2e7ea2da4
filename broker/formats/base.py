"""What a format plug-in is, and how the right one is found."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec

from broker import plugins
from broker.formats import xml
from broker.model.errors import FormatError, UsageError
from broker.model.options import ReadOptions
from broker.model.record import Record
from broker.model.series import Bundle, TimeSeries

_ALIASES = {"waterml10": "waterml1", "waterml11": "waterml1", "waterml20": "waterml2", "omjson": "json"}


@dataclass(frozen=True)
class Reader:
    title: str
    suffixes: tuple[str, ...]  # of the files in a folder that are meant to be read
    read: Callable[[Path, ReadOptions], Bundle]
    recognises: Callable[[bytes], bool]  # given the start of a file
    attempts: Callable[[bytes], bool] | None = None  # what it tries too, if the file is meant to be read
    by_line: bool = False  # nothing marks its end, so a file that is cut short looks whole


@dataclass(frozen=True)
class Format:
    title: str
    media_type: str
    suffixes: tuple[str, ...]  # of the files that it is the default for
    write: Callable[[Bundle], Iterator[bytes]]  # raises before its first chunk, if at all
    read: Callable[[Path, ReadOptions], Bundle] | None = None
    recognises: Callable[[bytes], bool] | None = None  # given the start of a file
    extension: str = ""  # for new files, where there is no suffix of its own
    by_line: bool = False

    @property
    def suffix(self) -> str:
        return self.extension or self.suffixes[0]


def formats() -> dict[str, Format]:
    return {name: plugins.load("formats", name) for name in plugins.names("formats")}


def format_name(name: str) -> str:
    """The registered name for a loosely written one, such as `WaterML 2.0`."""
    wanted = re.sub("[^a-z0-9]", "", name.lower())
    for known in plugins.names("formats"):
        if known.replace("-", "") == _ALIASES.get(wanted, wanted):
            return known
    raise UsageError(f"{name!r} is not a format; there are {', '.join(plugins.names('formats'))}")


def format_for(path: Path, name: str | None = None) -> str:
    """The format that is named, or else the one that the file's suffix stands for."""
    if name:
        return format_name(name)
    for known, candidate in formats().items():
        if path.suffix.lower() in candidate.suffixes:
            return known
    raise UsageError(f"cannot tell a format from the name {path.name!r}; name one of {', '.join(formats())}")


@cache
def readers() -> list[Reader]:
    """Those of the formats that are also written, then the others. General tables come last."""
    both = [
        Reader(each.title, each.suffixes, each.read, each.recognises, by_line=each.by_line)
        for each in formats().values()
        if each.read and each.recognises
    ]
    return both + [plugins.load("readers", name) for name in sorted(plugins.names("readers"), key="table".__eq__)]


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(xml.CHUNK)


def reader_of(path: Path) -> Reader:
    """Chosen by the file's content, never its name."""
    if not (head := head_of(path)).strip():
        raise FormatError("the file is empty")
    for reader in readers():
        if reader.recognises(head) or (reader.attempts and reader.attempts(head)):
            return reader
    if xml.outline(head) and (len(head) < xml.CHUNK or xml.outline(head)[0] in ("html", "!subset")):
        xml.parse(path)  # names an error page, a fault or broken XML
    raise FormatError(f"unknown format; the readable ones are {', '.join(each.title for each in readers())}")


def read_file(path: Path, options: ReadOptions) -> Bundle:
    return told_apart(reader_of(path).read(path, options))


def told_apart(bundle: Bundle) -> Bundle:
    """With an id for each series of a document, even for those that it declares alike."""
    records = [series.record if series.record.id else series.record.identified() for series in bundle.series]
    alike, seen = Counter(record.id for record in records), Counter[str]()

    def identified(series: TimeSeries, record: Record) -> TimeSeries:
        if alike[record.id] > 1:
            seen[record.id] += 1
            variant = f"{record.variant}#{seen[record.id]}"
            record = msgspec.structs.replace(record, variant=variant).identified(record.source)
        return replace(series, record=record)

    return replace(bundle, series=list(map(identified, bundle.series, records)))
