"""NASA's daily grids of total ozone: from a folder, from a pattern of addresses, or through the CMR search."""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from msgspec.structs import replace

from broker.accessors.base import Accessor, Listed, SourceOptions, local_place
from broker.accessors.client import Client, secret
from broker.accessors.transport import Absent, is_url
from broker.formats import ozone
from broker.formats.folder import folder_files
from broker.formats.ozone import Header, Instrument
from broker.model.errors import FormatError, Problem, ProviderError, UsageError
from broker.model.record import Box, Entry, Kind, Party, Record, Statistic, Variable
from broker.model.source import Bookmark
from broker.model.time import Period, naive_utc

if TYPE_CHECKING:
    import xarray

MAX_CELLS = 100_000_000  # in one request
MAX_DOWNLOADS = 92
_COPYING = 2  # seconds since it last changed, in which an unreadable file may yet become whole
_LAG = 10  # days that an archive may be behind
_CREDIT = "NASA Goddard Space Flight Center (TOMS, OMI and OMPS teams)"
Read = Callable[[], tuple[Header, Any] | None]


class OmiOptions(SourceOptions, frozen=True, kw_only=True):
    token_env: str = ""  # of an Earthdata token


class Omi(Accessor[OmiOptions]):
    options_type = OmiOptions
    sensors = {each.sensor: each.first for each in ozone.INSTRUMENTS}
    sensors |= {"urn:hydrobroker:concept:total-ozone": min(sensors.values())}

    @classmethod
    def locate(cls, url: str) -> str:
        if not is_url(url):
            return local_place(url)
        if "/granules" not in url and not all(each in url for each in ("{YYYY}", "{MM}", "{DD}")):
            raise UsageError("the address holds {YYYY}, {MM} and {DD}, or is that of CMR's search for granules")
        return super().locate(url)

    def harvest(self) -> Iterator[Listed | Bookmark]:
        if is_url(self.url):
            instrument = ozone.instrument_in(self.url.split("/", 3)[-1]) or Instrument("Unknown instrument")
            first, last = self._ends_by_search() if self._searched else (instrument.first, self._latest())
            yield Entry(replace(self._record(instrument, "", first, last), ongoing=True))
            return
        files, kinds = self._files(), defaultdict[tuple[Any, ...], list[date]](list)
        version = _version(files)
        for name, status in files.items():
            try:
                header = _header(self._folder / name, _state(status))
                kinds[header[1:]].append(header.day)
            except FormatError as error:
                if not _is_new(status) and (ozone.day_in(name) or name.lower().endswith(".he5")):
                    yield Problem(name, str(error))
        for (instrument, x, y), days in kinds.items():
            record = self._record(instrument, _spacing(x.step, y.step), min(days), max(days))
            edges = (x.first - x.step / 2, y.first - y.step / 2, x.last + x.step / 2, y.last + y.step / 2)
            record = replace(record, variant=f"{x} {y}", bbox=Box(*(round(each, 6) for each in edges)))
            yield Entry(record.identified(self.source))
        yield Bookmark(version, datetime.now(UTC))

    def outdated(self, bookmark: Bookmark) -> bool:
        return _version(self._files()) != bookmark.place

    def _record(self, instrument: Instrument, spacing: str, first: date, last: date | None) -> Record:
        start, end = (datetime(day.year, day.month, day.day, tzinfo=UTC) if day else None for day in (first, last))
        variable = Variable(ozone.NAME, "total column ozone", written_unit="DU", statistic=Statistic.MEAN, step="P1D")
        record = Record(
            kind=Kind.GRID,
            title=", ".join(filter(None, (f"{instrument.name}: daily total column ozone", spacing))),
            variable=variable,
            method=instrument.name,
            bbox=Box(-180, -90, 180, 90),
            start=start,
            end=end,
        )
        if instrument.sensor:
            terms = {"licence": self.options.licence or "NASA's open data", "attribution": _CREDIT}
            record = replace(record, resource_ids=(instrument.sensor,), parties=(Party("NASA"),), **terms)
        return record.identified(self.source)

    def fetch(self, record: Record, period: Period) -> NoReturn:
        raise UsageError(f"the source {self.source} has only grids")

    def fetch_grid(self, record: Record, period: Period) -> "xarray.Dataset":
        first = max(naive_utc(period.start or datetime.min).date(), date(1978, 1, 1))
        last = naive_utc(period.end).date() if period.end else datetime.now(UTC).date()
        reads = self._remote(first, last) if is_url(self.url) else self._local(record, first, last)
        with ThreadPoolExecutor(self.options.concurrency) as pool:
            found = [each for each in pool.map(lambda read: read(), reads) if each]
        if len({header[2:] for header, _ in found}) > 1:
            raise FormatError("the grids of that period differ in their spacing; ask for a shorter one")
        return ozone.as_dataset(found[0][0] if found else None, {header.day: values for header, values in found})

    # A folder

    @property
    def _folder(self) -> Path:
        return Path(self.url) if Path(self.url).is_dir() else Path(self.url).parent

    def _files(self) -> dict[str, os.stat_result]:
        """The oldest first."""
        try:
            names = [Path(self.url).name] if Path(self.url).is_file() else folder_files(Path(self.url), None)
            return {name: (self._folder / name).stat() for name in names}
        except (OSError, FormatError) as error:
            raise ProviderError(f"the folder cannot be read: {getattr(error, 'strerror', error)}") from error

    def _local(self, record: Record, first: date, last: date) -> list[Read]:
        """Of two files of one day, the newer counts."""
        chosen, cells = dict[date, Read](), 0
        for name, status in self._files().items():
            try:
                header = _header(self._folder / name, _state(status))
            except FormatError:
                if (day := ozone.day_in(name)) and first <= day <= last:
                    chosen.setdefault(day, partial(self._read_file, name, status))
                continue
            own = (header.instrument.name, f"{header.longitude} {header.latitude}") == (record.method, record.variant)
            if own and first <= header.day <= last:
                chosen[header.day] = partial(self._read_file, name, status)
                cells = header.longitude.size * header.latitude.size
        if cells * len(chosen) > MAX_CELLS:
            raise UsageError(f"one request takes at most {MAX_CELLS // cells:,} days of this grid")
        return list(chosen.values())

    def _read_file(self, name: str, status: os.stat_result) -> tuple[Header, Any] | None:
        try:
            return ozone.read_ozone(self._folder / name)
        except (FormatError, OSError) as error:
            if _is_new(status) or isinstance(error, FileNotFoundError):
                return None
            raise FormatError(f"{name}: {getattr(error, 'strerror', error)}") from error

    # An archive

    @property
    def _searched(self) -> bool:
        return "{YYYY}" not in self.url

    def _remote(self, first: date, last: date) -> list[Read]:
        days = [first + timedelta(each) for each in range(min((last - first).days, MAX_DOWNLOADS) + 1)]
        if len(days) > MAX_DOWNLOADS:
            raise UsageError(f"one request takes at most {MAX_DOWNLOADS} days from an archive")
        if self._searched and days:
            # A day's granule reaches into its neighbours, so they match too.
            listed = dict(self._granules(temporal=f"{first}T00:00:00Z,{last}T23:59:59Z", page_size="2000"))
            return [partial(self._download, listed[day], day) for day in days if day in listed]
        return [partial(self._download, self._address(day), day) for day in days]

    def _address(self, day: date) -> str:
        return self.url.replace("{YYYY}", f"{day:%Y}").replace("{MM}", f"{day:%m}").replace("{DD}", f"{day:%d}")

    def _download(self, url: str, day: date) -> tuple[Header, Any] | None:
        token = secret(self.options.token_env)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            with self.connection.trusting(url).request(url, headers=headers) as reply:
                if reply.status >= 400:
                    raise ProviderError(f"the archive answered HTTP {reply.status}")
                header, values = ozone.read_ozone(reply.path)
        except Absent:
            return None
        except FormatError as error:
            raise FormatError(f"the file of {day}: {error}") from error
        if header.day != day:
            raise FormatError(f"the file of {day} holds the grid of {header.day}")
        return header, values

    def _latest(self) -> date | None:
        days = (datetime.now(UTC).date() - timedelta(each) for each in range(_LAG))
        return next((day for day in days if self._download(self._address(day), day)), None)

    def _granules(self, **query: str) -> list[tuple[date, str]]:
        """By their addresses, so that a later production of a day comes after an earlier one."""
        reply = Client(self.connection, self.url).json("", query)
        try:
            links: Sequence[Any] = [link for each in reply["items"] for link in each["umm"].get("RelatedUrls", ())]
            urls = [each["URL"] for each in links if each["Type"] == "GET DATA" and is_url(each["URL"])]
        except (LookupError, TypeError, AttributeError) as error:
            raise ProviderError(
                "the reply is not CMR's list of granules; end the path with granules.umm_json"
            ) from error
        return sorted((day, url) for url in urls if (day := ozone.day_in(url)))

    def _ends_by_search(self) -> tuple[date, date]:
        found = [*self._granules(sort_key="start_date"), *self._granules(sort_key="-start_date")]
        if not found:
            raise ProviderError("the search finds no granule")
        return min(found)[0], max(found)[0]


def _spacing(x: float, y: float) -> str:
    return f"{x:.4g} by {y:.4g} degrees"


def _is_new(status: os.stat_result) -> bool:
    return abs(time.time() - status.st_mtime) < _COPYING


def _state(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def _version(files: dict[str, os.stat_result]) -> str:
    return hashlib.sha256(
        ascii([(name, _state(each), _is_new(each)) for name, each in files.items()]).encode()
    ).hexdigest()


@lru_cache(maxsize=50_000)
def _header(path: Path, state: tuple[int, ...]) -> Header:
    with suppress(OSError):
        return ozone.read_header(path)
    raise FormatError("it cannot be opened")
