"""A folder, a file or a URL of values or of metadata, in any format that the broker reads."""

import hashlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import msgspec
from msgspec.structs import replace

from broker.accessors.base import Accessor, SourceOptions
from broker.accessors.transport import Connection, is_url
from broker.formats.folder import as_piece, folder_files, is_settling, read_named, station_list, with_stations
from broker.formats.inventory import Described, describe, describe_folder
from broker.formats.metadata import is_metadata
from broker.formats.tables.faults import RowFault
from broker.model.errors import BrokerError, FormatError, PartialResult, Problem, ProviderError, UsageError
from broker.model.options import ReadOptions
from broker.model.record import Entry, Record
from broker.model.series import TimeSeries
from broker.model.source import Bookmark
from broker.model.time import Period, naive_utc

if TYPE_CHECKING:
    import xarray

LARGE = 1 << 20  # bytes of a series' files, from which its values are worth caching
_FEW_FILES = 100
_KEPT_POINTS = 5_000_000  # of files that hold several series, so that one request reads each file once
_KEPT_SECONDS = 2  # for a URL, whose changes cannot be seen


class _Read(NamedTuple):
    version: str
    at: float
    series: dict[str, TimeSeries]
    points: int
    problems: list[Problem]


class Files(Accessor[SourceOptions]):
    def __init__(self, source: str, url: str, options: SourceOptions, connection: Connection) -> None:
        super().__init__(source, url, options, connection)
        self._root, self._lock = Path(url), threading.Lock()
        self._kept: dict[str, _Read] = {}
        self._listed: tuple[str, ReadOptions] = "", options

    @property
    def cached(self) -> bool:
        return super().cached and is_url(self.url)

    @classmethod
    def locate(cls, url: str) -> str:
        if is_url(url):
            return super().locate(url)
        path = Path(url2pathname(urlsplit(url).path) if url.startswith("file:") else url).expanduser()
        if not path.exists():
            raise UsageError(f"there is no file or folder {url}")
        return str(path.resolve())

    def harvest(self) -> Iterator[Entry | Problem | Bookmark]:
        pieces: defaultdict[str, list[Record]] = defaultdict(list)
        names = self._names()
        version = "" if is_url(self.url) else self._version(names)
        for each in self._described(names):
            if isinstance(each, Record):
                pieces[each.id].append(each)
            else:
                yield each
        for records in pieces.values():
            starts, ends = ([at for each in records if (at := getattr(each, edge))] for edge in ("start", "end"))
            joined = replace(
                records[-1],
                start=min(starts, key=naive_utc, default=None),
                end=max(ends, key=naive_utc, default=None),
                inputs=tuple(sorted(name for each in records for name in each.inputs)),
            )
            yield Entry(joined, msgspec.json.encode(records[-1]))
        if version and (pieces or len(names) < _FEW_FILES):  # a large folder of metadata is not worth watching
            yield Bookmark(version, datetime.now(UTC))

    def outdated(self, bookmark: Bookmark) -> bool:
        return self._version(self._names()) != bookmark.place

    def edition(self, record: Record) -> str:
        if is_url(self.url) or not self.options.cache:
            return ""
        with _readable():
            size = sum(self._path(name).stat().st_size for name in record.inputs)
        return self._version(record.inputs) if size >= LARGE else ""

    def _names(self) -> list[str]:
        """The oldest file first."""
        if is_url(self.url):
            return [unquote(urlsplit(self.url).path.rpartition("/")[2]) or "the file"]
        if not self._root.exists():
            raise ProviderError("the file or folder is gone")
        return folder_files(self._root, is_metadata) if self._root.is_dir() else [self._root.name]

    def _version(self, names: Iterable[str]) -> str:
        """It changes with whatever decides how these files are read."""
        prefix, digest = f"{self._root}/" if self._root.is_dir() else f"{self._root.parent}/", hashlib.sha256()
        with _readable():
            for name in [*names, *(each.name for each in [station_list(self._root)] if each)]:
                status = os.stat(prefix + name)  # noqa: PTH116 (a Path costs more than the call)
                digest.update(
                    ascii((name, status.st_mtime_ns, status.st_ctime_ns, status.st_size, is_settling(status))).encode()
                )
        return digest.hexdigest()

    def _described(self, names: list[str]) -> Iterator[Described]:
        if is_url(self.url):
            try:
                with self._file(names[0]) as path:
                    yield from describe({names[0]: str(path)}, self.source, self.options, live=False)
            except BrokerError as error:
                yield Problem(names[0], str(error))
            return
        options, problems = with_stations(self._root, self.options)
        yield from problems
        yield from describe_folder(
            self._root if self._root.is_dir() else self._root.parent, names, self.source, options
        )

    def fetch(self, record: Record, period: Period) -> Sequence[TimeSeries]:
        names = list(record.inputs)
        with self._lock, _readable():
            if not is_url(self.url):
                names.sort(key=lambda name: self._path(name).stat().st_mtime_ns)
            options = self._listing()
            reads = [self._read(name, options) for name in names]
        pieces = [read.series[record.id] for read in reads if record.id in read.series]
        if not pieces:
            raise ProviderError("the series is no longer in its files; harvest again")
        if problems := [problem for read in reads for problem in read.problems]:
            raise PartialResult(pieces, problems)
        return pieces

    def _listing(self) -> ReadOptions:
        """The settings, with the list of stations as it is now."""
        if not is_url(self.url) and (version := self._version(())) != self._listed[0]:
            self._listed = version, with_stations(self._root, self.options)[0]
        return self._listed[1]

    def fetch_grid(self, record: Record, period: Period) -> "xarray.Dataset":
        from broker.formats.netcdf.grid import read_grid

        with self._file(record.inputs[0]) as path:
            return read_grid(path, record.variable.code)

    def _read(self, name: str, options: ReadOptions) -> _Read:
        version, kept = "" if is_url(self.url) else self._version([name]), self._kept.pop(name, None)
        if not kept or kept.version != version or (not version and time.monotonic() - kept.at > _KEPT_SECONDS):
            try:
                with self._file(name) as path:
                    bundle = read_named(path, name, options, live=bool(version))
            except FormatError as error:
                raise ProviderError(f"{name}: {error}") from error
            pieces = {each.record.id: each for each in (as_piece(each, name, self.source) for each in bundle.series)}
            problems = [
                # The row may be of a station that is not published, so its text is not repeated.
                Problem(name, f"{each.item or 'a part'} cannot be read; `source check` says why")
                for each in bundle.problems
                if isinstance(each, RowFault) or not each.item
            ]
            kept = _Read(version, time.monotonic(), pieces, sum(map(len, pieces.values())), problems)
        if len(kept.series) > 1:
            while sum(read.points + 1000 for read in self._kept.values()) > _KEPT_POINTS:
                del self._kept[next(iter(self._kept))]
            self._kept[name] = kept
        return kept

    def _path(self, name: str) -> Path:
        return self._root / name if self._root.is_dir() else self._root

    @contextmanager
    def _file(self, name: str) -> Iterator[Path]:
        if is_url(self.url):
            with self.connection.request(self.url) as reply:
                if reply.status >= 400:
                    raise ProviderError(f"the provider answered HTTP {reply.status}")
                yield reply.path
            return
        with _readable():
            yield self._path(name)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        name = Path(error.filename or "a file").name
        raise ProviderError(f"{name} cannot be read ({error.strerror}); harvest again") from error
