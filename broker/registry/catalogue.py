"""What a catalogue engine must do."""

import base64
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Protocol, Self

import msgspec

from broker.model.errors import UsageError
from broker.model.fields import Field, Sort
from broker.model.query import Query
from broker.model.record import Entry, Record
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

    def original(self, record_id: str) -> bytes:
        ...

    def draft(self, source: str) -> AbstractContextManager[Draft]:
        ...
