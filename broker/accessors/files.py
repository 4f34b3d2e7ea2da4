"""A folder, a file or a URL of values or of metadata, in any format that the broker reads."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec
from msgspec.structs import replace

from broker.accessors.base import Accessor, SourceOptions
from broker.accessors.transport import Connection, is_url
from broker.formats.base import as_piece, read_file
from broker.formats.inventory import Described, describe, describe_folder
from broker.model.errors import BrokerError, FormatError, Problem, ProviderError, UsageError
from broker.model.record import Entry, Record
from broker.model.series import TimeSeries
from broker.model.time import Period, naive_utc

if TYPE_CHECKING:
    import xarray

_KEPT_POINTS = 5_000_000  # of files that hold several series, so that one request reads each file once
_KEPT_SECONDS = 2  # for a URL, whose changes cannot be seen


class _Read(NamedTuple):
    version: tuple[int, str, int] | None  # sorts the oldest file first
    at: float
    series: dict[str, TimeSeries]
    points: int


class Files(Accessor[SourceOptions]):
    def __init__(self, source: str, url: str, options: SourceOptions, connection: Connection) -> None:
        super().__init__(source, url, options, connection)
        self._root, self._lock = Path(url), threading.Lock()
        self._kept: dict[str, _Read] = {}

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

    def harvest(self) -> Iterator[Entry | Problem]:
        pieces: defaultdict[str, list[Record]] = defaultdict(list)
        for each in self._described():
            if isinstance(each, Record):
                pieces[each.id].append(each)
            else:
                yield each
        for records in pieces.values():
            starts, ends = ([at for each in records if (at := getattr(each, edge))] for edge in ("start", "end"))
            whole = replace(
                records[-1],
                start=min(starts, key=naive_utc, default=None),
                end=max(ends, key=naive_utc, default=None),
                inputs=tuple(sorted(name for each in records for name in each.inputs)),
            )
            yield Entry(whole, msgspec.json.encode(records[-1]))

    def _described(self) -> Iterator[Described]:
        if is_url(self.url):
            name = urlsplit(self.url).path.rpartition("/")[2] or "the file"
            try:
                with self._file(name) as path:
                    yield from describe({name: str(path)}, self.source, self.options)
            except BrokerError as error:
                yield Problem(name, str(error))
        elif self._root.is_dir():
            yield from describe_folder(self._root, self.source, self.options)
        elif self._root.exists():
            yield from describe({self._root.name: self.url}, self.source, self.options)
        else:
            raise ProviderError("the file or folder is gone")

    def fetch(self, record: Record, period: Period) -> Sequence[TimeSeries]:
        try:
            with self._lock:
                reads = sorted(map(self._read, record.inputs), key=lambda read: read.version or ())
        except OSError as error:
            raise ProviderError(f"a file of the series cannot be read ({error.strerror}); harvest again") from error
        pieces = [read.series[record.id] for read in reads if record.id in read.series]
        if not pieces:
            raise ProviderError("the series is no longer in its files; harvest again")
        return pieces

    def fetch_grid(self, record: Record, period: Period) -> "xarray.Dataset":
        from broker.formats.netcdf.grid import read_grid

        with self._file(record.inputs[0]) as path:
            return read_grid(path, record.variable.code)

    def _read(self, name: str) -> _Read:
        status = None if is_url(self.url) else self._path(name).stat()
        version = (status.st_mtime_ns, name, status.st_size) if status else None
        kept = self._kept.pop(name, None)
        if not kept or kept.version != version or (not version and time.monotonic() - kept.at > _KEPT_SECONDS):
            try:
                with self._file(name) as path:
                    pieces = [as_piece(series, name, self.source) for series in read_file(path, self.options).series]
            except FormatError as error:
                raise ProviderError(f"{name}: {error}") from error
            kept = _Read(
                version, time.monotonic(), {series.record.id: series for series in pieces}, sum(map(len, pieces))
            )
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
        try:
            yield self._path(name)
        except OSError as error:
            raise ProviderError(f"{name} cannot be read ({error.strerror})") from error
