"""What the accessors of services share: limiting a source, listing it, splitting a window, over-asking and trimming."""


import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import chain, islice
from math import isnan
from typing import ClassVar, Generic, TypeVar
from xml.etree.ElementTree import Element, tostring

import msgspec
from msgspec.structs import replace

from broker.accessors.base import Accessor, SourceOptions
from broker.accessors.client import Client, Json
from broker.accessors.transport import TooLarge
from broker.formats.clock import parse_stamp
from broker.formats.points import located
from broker.model.errors import BrokerError, Problem, ProviderError
from broker.model.record import Box, Entry, Record, Station
from broker.model.series import TimeSeries
from broker.model.text import comma_separated
from broker.model.time import Period, offset_text, parse_zone

DAY = timedelta(days=1)
_MARGIN = 2 * DAY  # servers read a window in their own zone, and some leave out its last day


class ServiceOptions(SourceOptions, frozen=True, kw_only=True):
    stations: str = ""  # codes, separated by commas
    variables: str = ""  # codes or names
    bbox: str = ""
    token_env: str = ""  # the environment variable that holds the key

    def check(self) -> None:
        super().check()
        if self.bbox:
            Box.parse(self.bbox)

    @property
    def box(self) -> Box | None:
        """For the provider, which may not understand one that crosses 180 degrees."""
        box = Box.parse(self.bbox) if self.bbox else None
        return box if box and box.west <= box.east else None


Limited = TypeVar("Limited", bound=ServiceOptions)
Part = TypeVar("Part")


class ServiceAccessor(Accessor[Limited], Generic[Limited, Part]):
    """A record's `access` may hold `kept`, the days that the provider keeps; `span`, the most days in one request;
    `since`, a year before which there is nothing; and `ahead`, the days by which a forecast may pass today.
    """

    options_type = ServiceOptions
    key_header: ClassVar[str] = "Authorization"
    key_is_optional: ClassVar[bool] = False
    asks_per_station: ClassVar[bool] = False  # `records` makes requests

    @abstractmethod
    def stations(self) -> Iterable[tuple[str, Json]]:
        """Each with its code. The options may narrow the request; what they exclude is dropped anyway."""

    @abstractmethod
    def records(self, station: Json) -> Iterable[Record]:
        ...

    @abstractmethod
    def ask(self, record: Record, first: date | None, last: date) -> Iterable[Part]:
        """At least the values of these days. `first` is None for all that a provider with `kept` still has."""

    @abstractmethod
    def trimmed(self, parts: Iterable[Part], first: date, last: date) -> list[Part]:
        """Each value belongs to one date, so none is lost or doubled where windows meet."""

    @abstractmethod
    def assembled(self, record: Record, parts: list[Part]) -> list[TimeSeries]:
        ...

    @cached_property
    def client(self) -> Client:
        name = self.options.token_env
        name = "" if self.key_is_optional and not os.environ.get(name) else name
        return Client(self.connection, self.url, name, self.key_header, self.options.encoding)

    @cached_property
    def codes(self) -> list[str]:
        return comma_separated(self.options.stations)

    @cached_property
    def variables(self) -> list[str]:
        return comma_separated(self.options.variables)

    def wants(self, *names: str) -> bool:
        """Whether the source is to hold a variable of these names."""
        return not self.variables or not {*map(str.lower, self.variables)}.isdisjoint(map(str.lower, names))

    def reaches(self, station: Station) -> bool:
        if not (self.options.bbox and (place := station.box)):
            return not self.options.bbox
        west, south, east, north = Box.parse(self.options.bbox)
        along = west <= place.west <= east if west <= east else not east < place.west < west
        return along and south <= place.south <= north

    def harvest(self) -> Iterator[Entry | Problem]:
        wanted = set(self.codes)
        absent, pool = set(wanted), ThreadPoolExecutor(self.options.concurrency)
        try:
            with as_documented("the list of stations is"):
                stations = (each for each in self.stations() if not wanted or each[0] in wanted)
                while batch := list(islice(stations, 50)):
                    absent -= {code for code, _ in batch}
                    found = pool.map(self._entries, batch) if self.asks_per_station else map(self._entries, batch)
                    yield from chain.from_iterable(found)
        finally:
            pool.shutdown(cancel_futures=True)
        yield from (Problem(code, "the provider lists no such station") for code in sorted(absent))

    def _entries(self, station: tuple[str, Json]) -> Sequence[Entry | Problem]:
        code, item = station
        try:
            with as_documented("it is"):
                records = list(self.records(item))
                original = (
                    tostring(item, "utf-8") if isinstance(item, Element) else msgspec.json.encode(item, enc_hook=str)
                )
                return [
                    Entry(replace(each, inputs=(code,)).identified(self.source), original)
                    for each in records
                    if self.wants(each.variable.code, each.variable.name) and self.reaches(each.station)
                ]
        except BrokerError as error:
            return [Problem(code, str(error))]

    def fetch(self, record: Record, period: Period) -> Sequence[TimeSeries]:
        today, kept = datetime.now(UTC).date(), int(record.access.get("kept", 0))
        span = int(record.access.get("span", 0)) * DAY
        oldest = date(int(record.access.get("since", 1800)), 1, 1)
        latest = today + int(record.access.get("ahead", 0)) * DAY
        latest = max(latest, record.end.date()) if record.end else latest
        if kept:
            oldest = today - kept * DAY
        elif record.start and (span or record.start.date() < oldest):
            oldest = max(record.start.date(), date(100, 1, 9)) - DAY
        if span and record.end and not record.ongoing and not period.end:
            latest = min(latest, record.end.date() + span)  # or a closed gauge would cost a request for each year since
        first = max(period.start.date() if period.start else oldest, oldest + DAY) - DAY
        last = min(period.end.date() if period.end else latest, latest, date(3000, 1, 1)) + DAY
        parts: list[Part] = []
        with as_documented("the values are"):
            while first <= last:
                stop = min(first + span, last) if span else last
                parts += self._window(record, first, stop, oldest if kept else None)
                first = stop + DAY
            pieces = self.assembled(record, parts)
        if kept and period.start and period.start.date() < oldest:
            return [each.warned(f"the provider keeps only its last {kept} days") for each in pieces]
        return pieces

    def _window(self, record: Record, first: date, last: date, oldest: date | None) -> list[Part]:
        # Some providers refuse a start before what they keep.
        start = None if oldest and first - _MARGIN <= oldest + _MARGIN else first - _MARGIN
        try:
            return self.trimmed(self.ask(record, start, last + _MARGIN), first, last)
        except TooLarge:
            if first == last:
                raise
        middle = first + (last - first) // DAY // 2 * DAY
        return self._window(record, first, middle, oldest) + self._window(record, middle + DAY, last, oldest)


@contextmanager
def as_documented(subject: str) -> Iterator[None]:
    """These are what reading a reply raises when it is not shaped as the provider's documentation says."""
    try:
        yield
    except BrokerError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ProviderError(f"{subject} not as documented ({error!r:.200})") from error


def placed(station: Station, longitude: Json, latitude: Json) -> Station:
    """Some stations have no position, but a position that is no place is an error."""
    if longitude in (None, "") and latitude in (None, ""):
        return station
    if not (found := located(station, float(longitude), float(latitude))):
        raise ProviderError(f"longitude {longitude} and latitude {latitude} are not a position")
    return found


def moment(text: str | None, *, dated: bool = False, zone: str = "") -> datetime | None:
    """The start or end of a record. That of a daily series is the date as it is written."""
    if not text:
        return None
    clock, offset, *_ = parse_stamp(text.strip())
    if dated:
        return datetime(clock.year, clock.month, clock.day)
    zone = zone if isnan(offset) else offset_text(int(offset))
    return clock.replace(tzinfo=parse_zone(zone)).astimezone(UTC) if zone else clock


def check_own(kind: str, asked: object, sent: object) -> None:
    """A server that does not know a filter may ignore it."""
    if str(sent) != str(asked):
        raise ProviderError(f"the provider answered with values of the {kind} {sent} instead")
