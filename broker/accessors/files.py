"""A folder, a file or a URL of values or of metadata, in any format that the broker reads."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote, urlsplit

from broker.accessors.base import SourceOptions, local_place
from broker.accessors.filed import FileAccessor
from broker.accessors.transport import is_url
from broker.formats.folder import folder_files, is_settling, station_list, with_stations
from broker.formats.inventory import Described, describe_folder
from broker.formats.metadata import is_metadata
from broker.model.errors import ProviderError
from broker.model.options import ReadOptions
from broker.model.record import Record
from broker.model.source import Bookmark

LARGE = 1 << 20  # bytes of a series' files, from which its values are worth caching
_FEW_FILES = 100


class Files(FileAccessor[SourceOptions]):
    _listed: tuple[str, ReadOptions] | None = None  # the settings with the list of stations, and that list's version
    _pieces: dict[str, tuple[str, list[Described]]] = {}  # so that a server reads again only the files that changed

    @property
    def cached(self) -> bool:
        return super().cached and is_url(self.url)

    @classmethod
    def locate(cls, url: str) -> str:
        return super().locate(url) if is_url(url) else local_place(url)

    @property
    def _root(self) -> Path:
        return Path(self.url)

    @property
    def _folder(self) -> Path:
        return self._root if self._root.is_dir() else self._root.parent

    def described(self) -> Iterator[Described | Bookmark]:
        if is_url(self.url):
            yield from self.downloaded(unquote(urlsplit(self.url).path.rpartition("/")[2]) or "the file")
            return
        version = self._version(names := self._names())
        options, problems = with_stations(self._root, self.options)
        yield from problems
        watched = len(names) < _FEW_FILES  # a large folder of metadata is not worth watching
        states, known = self._states(names, self._version(())), self._pieces
        changed = [name for name in names if name not in known or known[name][0] != states[name]]
        fresh, unread, self._pieces = describe_folder(self._folder, changed, self.source, options), set(changed), {}
        for name in names:
            yield from (found := next(fresh) if name in unread else known[name][1])
            if any(isinstance(each, Record) for each in found):
                watched, self._pieces[name] = True, (states[name], found)
        if watched:
            yield Bookmark(version, datetime.now(UTC))

    def outdated(self, bookmark: Bookmark) -> bool:
        return self._version(self._names()) != bookmark.place

    def version(self, record: Record) -> str:
        return "" if is_url(self.url) else self._version(record.inputs)

    def edition(self, record: Record) -> str:
        if is_url(self.url) or not self.options.cache:
            return ""
        large = sum(each.st_size for each in self._statuses(record.inputs).values()) >= LARGE
        return self.version(record) if large else ""

    def versions(self, record: Record) -> tuple[dict[str, str], ReadOptions]:
        if is_url(self.url):
            return super().versions(record)
        listing = self._version(())
        if not self._listed or self._listed[0] != listing:
            self._listed = listing, with_stations(self._root, self.options)[0]
        return self._states(record.inputs, listing), self._listed[1]

    @contextmanager
    def opened(self, name: str) -> Iterator[Path]:
        with super().opened(self.url) if is_url(self.url) else _readable(self._folder / name) as path:
            yield path

    def _names(self) -> list[str]:
        if not self._root.exists():
            raise ProviderError("the file or folder is gone")
        return folder_files(self._root, is_metadata) if self._root.is_dir() else [self._root.name]

    def _statuses(self, names: Iterable[str]) -> dict[str, os.stat_result]:
        with _readable(self._folder) as folder:
            return {name: os.stat(f"{folder}/{name}") for name in names}  # noqa: PTH116 (a Path costs as much)

    def _states(self, names: Iterable[str], listing: str) -> dict[str, str]:
        """The files, oldest first, each with a text that changes with it and with the list of stations."""
        oldest_first = sorted(self._statuses(names).items(), key=lambda each: each[1].st_mtime_ns)
        return {name: listing + _state(status) for name, status in oldest_first}

    def _version(self, names: Iterable[str]) -> str:
        """It changes with these files, and with the list of stations."""
        statuses = self._statuses([*names, *(each.name for each in [station_list(self._root)] if each)])
        return hashlib.sha256(ascii([name + _state(each) for name, each in statuses.items()]).encode()).hexdigest()


def _state(status: os.stat_result) -> str:
    return f" {status.st_mtime_ns} {status.st_ctime_ns} {status.st_size} {is_settling(status)}"


@contextmanager
def _readable(path: Path) -> Iterator[Path]:
    try:
        yield path
    except OSError as error:
        name = Path(error.filename or "a file").name
        raise ProviderError(f"{name} cannot be read ({error.strerror}); harvest again") from error
