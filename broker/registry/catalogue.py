"""What a catalogue engine must do."""

import base64
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple, Protocol, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from broker.model.errors import UsageError
from broker.model.fields import Field, Sort
from broker.model.query import Query
from broker.model.record import Box, Entry, Record
from broker.model.time import Period


class Cursor(NamedTuple):
    """A place in the order of results. It depends on that record alone, so paging outlasts harvests."""

    rank: int  # lower is better
    station: int
    record: int

    def __str__(self) -> str:
        return base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode().rstrip("=")

    @classmethod
    def parse(cls, token: str) -> Self:
        try:
            cursor = msgspec.msgpack.decode(base64.urlsafe_b64decode(token + "=="), type=cls)
            if abs(cursor.rank) >= 1 << 15 or not all(0 <= key < 1 << 63 for key in cursor[1:]):
                raise ValueError(token)
        except (ValueError, msgspec.DecodeError):
            raise UsageError(f"{token[:60]!r} is not a paging token of this broker") from None
        return cursor


@dataclass(frozen=True)
class Page:
    total: int
    records: list[Record]
    facets: dict[Field, dict[str, int]]  # the commonest value first
    next: Cursor | None


class Groups(NamedTuple):
    """Records taken together, as columns with a row for each group, in the order of their keys."""

    key: NDArray[np.int64]  # the same in every query and state of the catalogue
    first: NDArray[np.int64]  # the key of one of its records
    size: NDArray[np.int64]
    # Degrees, NaN where no record has a place.
    west: NDArray[np.float64]
    south: NDArray[np.float64]
    east: NDArray[np.float64]
    north: NDArray[np.float64]
    # Seconds from 1970, infinite where unknown or still to come.
    start: NDArray[np.float64]
    end: NDArray[np.float64]

    def take(self, rows: NDArray[Any]) -> "Groups":
        return Groups._make(column[rows] for column in self)

    @property
    def box(self) -> Box | None:
        if np.isnan(self.west).all():
            return None
        return Box(*map(float, (*np.nanmin([self.west, self.south], 1), *np.nanmax([self.east, self.north], 1))))


class Change(NamedTuple):
    """The last thing that happened to a record."""

    record: Record
    datestamp: datetime  # no earlier than the moment at which searches first showed it
    withdrawn: bool


class History(NamedTuple):
    total: int
    changes: list[Change]
    next: Cursor | None


class Changes(NamedTuple):
    added: int
    changed: int
    withdrawn: int


# It is told a source, and the ids that a publication added, changed and withdrew.
Announce = Callable[[str, list[str], list[str], list[str]], object]


class Draft(Protocol):
    """Changes to one source's records. Nothing shows until all of it is published."""

    def add(self, entries: Iterable[Entry]) -> None:
        ...

    def absent(self) -> list[str]:
        """The ids of the source's records that were not added."""

    def publish(self, *, withdraw: Collection[str] = (), keep: Collection[str] = ()) -> Changes:
        """Records in `keep` stay as they are, even if they were added."""

    def erase(self) -> None:
        """Remove every trace of the source's records, those that were withdrawn included."""


class Catalogue(Protocol):
    def search(
        self,
        query: Query,
        *,
        limit: int,
        offset: int = 0,
        after: Cursor | None = None,
        order: Sequence[Sort] = (),
        facets: Sequence[Field] = (),
        per_station: bool = False,
    ) -> Page:
        """One page from one state of the catalogue. With `per_station`, a station's first record stands for it.

        With an `order`, pages go by offset and not by cursor.
        """

    def history(self, query: Query, period: Period, *, limit: int, after: Cursor | None = None) -> History:
        """The matching records, withdrawn ones too, whose datestamps are in the period."""

    def groups(self, query: Query, by: Field | None = None) -> Groups:
        """The matching records by station, or by a field's first value."""

    def records(self, keys: Iterable[int]) -> list[Record]:
        """Those that groups named, in that order. One that has since been erased is left out."""

    def shared_codes(self, query: Query) -> set[str]:
        """The codes, without case and accents, that several of the matching stations have."""

    def originals(self, ids: Sequence[str]) -> dict[str, bytes]:
        """The providers' own metadata, of those records that there are."""

    def close(self) -> None:
        ...

    def draft(self, source: str) -> AbstractContextManager[Draft]:
        ...


def changes_of(catalogue: Catalogue, query: Query, period: Period | None = None) -> Iterator[Change]:
    page = catalogue.history(query, period or Period(), limit=5000)
    yield from page.changes
    while page.next:
        yield from (page := catalogue.history(query, period or Period(), limit=5000, after=page.next)).changes


def with_originals(catalogue: Catalogue, records: Iterator[Record]) -> Iterator[Entry]:
    while batch := list(islice(records, 2000)):
        originals = catalogue.originals([each.id for each in batch])
        yield from (Entry(each, originals.get(each.id, b"")) for each in batch)
