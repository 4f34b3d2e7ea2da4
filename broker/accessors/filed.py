"""What the accessors of whole files share: a series is joined from pieces, and each file is read once a request."""

import threading
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec.structs import replace

from broker.accessors.base import Accessor, Listed, Options
from broker.accessors.transport import Connection
from broker.formats.folder import as_piece, read_named
from broker.formats.inventory import Described, describe
from broker.formats.tables.faults import RowFault
from broker.model.errors import BrokerError, FormatError, PartialResult, Problem, ProviderError
from broker.model.options import ReadOptions
from broker.model.record import Entry, Record
from broker.model.series import TimeSeries
from broker.model.source import Bookmark
from broker.model.time import Period, naive_utc

if TYPE_CHECKING:
    import xarray

_KEPT_POINTS = 5_000_000  # of files that hold several series
_KEPT_SECONDS = 2  # for a URL, whose changes cannot be seen


class _Read(NamedTuple):
    version: str
    at: float
    series: dict[str, TimeSeries]
    points: int
    problems: list[Problem]


class FileAccessor(Accessor[Options]):
    """A record's `inputs` name its files. Unless `opened` says otherwise, they are URLs."""

    def __init__(self, source: str, url: str, options: Options, connection: Connection) -> None:
        super().__init__(source, url, options, connection)
        self._lock, self._kept = threading.Lock(), dict[str, _Read]()

    @abstractmethod
    def described(self) -> Iterator[Described | Bookmark]:
        """The oldest file first."""

    def versions(self, record: Record) -> tuple[dict[str, str], ReadOptions]:
        """Its files, oldest first, each with a text that changes when it does; and how to read them."""
        return dict.fromkeys(record.inputs, ""), self.options

    @contextmanager
    def opened(self, name: str) -> Iterator[Path]:
        with self.connection.request(name) as reply:
            if reply.status >= 400:
                raise ProviderError(f"the provider answered HTTP {reply.status}")
            yield reply.path

    def downloaded(self, name: str) -> list[Described]:
        try:
            with self.opened(name) as path:
                return describe(name, str(path), self.source, self.options, live=False)
        except BrokerError as error:
            return [Problem(name, str(error))]

    def harvest(self) -> Iterator[Listed | Bookmark]:
        pieces: defaultdict[str, list[Record]] = defaultdict(list)
        for each in self.described():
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

    def fetch(self, record: Record, period: Period) -> Sequence[TimeSeries]:
        with self._lock:
            versions, options = self.versions(record)
            reads = [self._read(name, version, options) for name, version in versions.items()]
        pieces = [read.series[record.id] for read in reads if record.id in read.series]
        if not pieces:
            raise ProviderError("the series is no longer in its files; harvest again")
        if problems := [problem for read in reads for problem in read.problems]:
            raise PartialResult(pieces, problems)
        return pieces

    def fetch_grid(self, record: Record, period: Period) -> "xarray.Dataset":
        from broker.formats.netcdf.grid import read_grid

        with self.opened(record.inputs[0]) as path:
            return read_grid(path, record.variable.code, period)

    def _read(self, name: str, version: str, options: ReadOptions) -> _Read:
        kept = self._kept.pop(name, None)
        if not kept or kept.version != version or (not version and time.monotonic() - kept.at > _KEPT_SECONDS):
            try:
                with self.opened(name) as path:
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
