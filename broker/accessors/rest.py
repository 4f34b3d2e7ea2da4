"""What the accessors of JSON services share: paging, splitting a window, asking with a margin, and trimming."""

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from broker.accessors.base import Accessor, SourceOptions
from broker.accessors.transport import TooLarge
from broker.formats.clock import parse_stamps
from broker.formats.points import NO_POINTS, Points, Status, assemble, located
from broker.model.errors import BrokerError, Problem, ProviderError
from broker.model.record import Box, Entry, Record, Station
from broker.model.series import TimeSeries
from broker.model.time import Period

Json = Any
_DAY = timedelta(days=1)
_MARGIN = 2 * _DAY  # servers read a window in their own zone, and some leave out its last day
_EARLIEST = date(1800, 1, 1)
# What reading a reply raises when it is not shaped as the provider's documentation says.
_MISSHAPEN = (LookupError, TypeError, ValueError, AttributeError)


class RestOptions(SourceOptions, frozen=True, kw_only=True):
    stations: str = ""  # codes, separated by commas
    variables: str = ""
    bbox: str = ""

    def check(self) -> None:
        super().check()
        if self.bbox:
            Box.parse(self.bbox)

    @property
    def station_codes(self) -> list[str]:
        return re.findall(r"[^,\s]+", self.stations)

    def admits(self, record: Record) -> bool:
        station, variables = record.station, re.findall(r"[^,\s]+", self.variables)
        if (self.stations and station.code not in self.station_codes) or (
            variables and record.variable.code not in variables
        ):
            return False
        if not (self.bbox and (place := station.box)):
            return not self.bbox
        west, south, east, north = Box.parse(self.bbox)
        along = west <= place.west <= east if west <= east else not east < place.west < west
        return along and south <= place.south <= north


class Page(NamedTuple):
    items: list[Json]
    total: int | None = None
    next: str | None = None  # an address


class Row(NamedTuple):
    time: str
    value: float | str | None
    status: Status = Status()
    datum: str = ""  # rows with different ones are different series


class RestAccessor(Accessor[RestOptions]):
    options_type = RestOptions
    depth: int | None = None  # the most items that paging reaches

    @abstractmethod
    def stations(self) -> Iterable[tuple[str, Json]]:
        """Each with its code. The options may narrow the request; what they exclude is dropped anyway."""

    @abstractmethod
    def records(self, station: Json) -> Iterable[Record]:
        """With `access["days"]`, the provider keeps only that many days of it."""

    @abstractmethod
    def rows(self, record: Record, first: date | None, last: date) -> Iterable[Row]:
        """At least those of these days; `first` is None for all that a short-lived series still has."""

    def get(self, address: str, params: Mapping[str, str | None] = {}) -> Json:
        """The address is whole, or is below the source's."""
        url = address if "://" in address else f"{self.url.rstrip('/')}/{address}"
        with self.connection.request(url, params={name: value for name, value in params.items() if value}) as reply:
            body = reply.path.read_bytes()
        try:
            if reply.status < 400:
                return msgspec.json.decode(body)
        except msgspec.DecodeError:
            pass
        said = " ".join(re.sub(r"<[^>]*>", " ", body[:2000].decode(errors="replace")).split())[:200]
        raise ProviderError(
            f"the reply is {f'HTTP {reply.status}' if reply.status >= 400 else 'not whole JSON'}: {said}"
        )

    def paged(self, address: str, params: Mapping[str, str | None], read: Callable[[Json], Page]) -> Iterator[Json]:
        """Raises TooLarge unless as many different items come as were announced."""
        page, seen, followed = read(self.get(address, params)), set[int](), set[str]()
        total = page.total or 0
        if self.depth and total > self.depth:
            raise TooLarge(f"{total:,} items are more than the {self.depth:,} that the provider pages through")
        while True:
            before = len(seen)
            for item in page.items:
                if (key := hash(msgspec.json.encode(item))) not in seen:
                    seen.add(key)
                    yield item
            if not (page.next and page.items) or 0 < total <= len(seen):
                break
            if page.next in followed or len(seen) == before:
                raise ProviderError(f"the list does not advance after {len(seen):,} items")
            followed.add(page.next)
            page = read(self.get(page.next))
        if len(seen) < total:
            raise TooLarge(f"{total:,} items were announced, but {len(seen):,} different ones came")

    def harvest(self) -> Iterator[Entry | Problem]:
        absent = set(self.options.station_codes)
        try:
            for code, item in self.stations():
                absent.discard(code)
                yield from self._entries(code, item)
        except BrokerError:
            raise
        except _MISSHAPEN as error:
            raise ProviderError(f"the list of stations is not as documented ({error!r})") from error
        yield from (Problem(code, "the provider lists no such station") for code in sorted(absent))

    def _entries(self, code: str, item: Json) -> Sequence[Entry | Problem]:
        if self.options.stations and code not in self.options.station_codes:
            return []
        try:
            records = filter(self.options.admits, self.records(item))
            original = msgspec.json.encode(item)
            return [Entry(replace(each, inputs=(code,)).identified(self.source), original) for each in records]
        except (BrokerError, *_MISSHAPEN) as error:
            return [
                Problem(code, str(error) if isinstance(error, BrokerError) else f"it is not as documented ({error!r})")
            ]

    def fetch(self, record: Record, period: Period) -> Sequence[TimeSeries]:
        today, kept = datetime.now(UTC).date(), int(record.access.get("days", 0))
        oldest = today - kept * _DAY if kept else _EARLIEST
        first = max(period.start.date() if period.start else oldest, oldest + _DAY) - _DAY
        last = min(period.end.date() if period.end else today, today) + _DAY
        try:
            rows = self._window(record, first, last, oldest if kept else None) if first <= last else []
            pieces = self._series(record, rows)
        except BrokerError:
            raise
        except _MISSHAPEN as error:
            raise ProviderError(f"the values are not as documented ({error!r})") from error
        if kept and period.start and period.start.date() < oldest:
            return [each.warned(f"the provider keeps only its last {kept} days") for each in pieces]
        return pieces

    def _window(self, record: Record, first: date, last: date, oldest: date | None) -> list[Row]:
        """Each row belongs to the date that it is written with, so none is lost or doubled where windows meet."""
        # Some providers refuse a start before what they keep.
        start = None if oldest and first - _MARGIN <= oldest + _MARGIN else first - _MARGIN
        try:
            return [row for row in self.rows(record, start, last + _MARGIN) if str(first) <= row.time[:10] <= str(last)]
        except TooLarge:
            if first == last:
                raise
        middle = first + (last - first) // _DAY // 2 * _DAY
        return self._window(record, first, middle, oldest) + self._window(record, middle + _DAY, last, oldest)

    def _series(self, record: Record, rows: list[Row]) -> list[TimeSeries]:
        parts = defaultdict(list)
        for row in rows:
            parts[row.datum or record.variable.datum].append(row)
        found = []
        for datum, own in parts.items():
            points = Points[Status]()
            times, values, statuses, _ = zip(*own, strict=True)
            points.stamps.append(parse_stamps(times))
            points.add([None if value is None else str(value) for value in values], statuses, statuses.__getitem__)
            ((_, columns),) = points.split(lambda status: (None, status))
            described = replace(record, variable=replace(record.variable, datum=datum, augmentation=None), warnings=())
            found.append(assemble(described, columns, self.options, zone=self.options.timezone or record.station.zone))
        return found or [assemble(replace(record, warnings=()), NO_POINTS, self.options)]


def placed(station: Station, longitude: Json, latitude: Json) -> Station:
    """Some stations have no position, but a position that is no place is an error."""
    if longitude is None and latitude is None:
        return station
    if not (found := located(station, float(longitude), float(latitude))):
        raise ProviderError(f"longitude {longitude} and latitude {latitude} are not a position")
    return found


def check_station(record: Record, code: str) -> None:
    """A server that does not know a filter may ignore it."""
    if code != record.station.code:
        raise ProviderError(f"the provider answered with values of the station {code} instead")
