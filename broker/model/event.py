"""What happens in the broker, and who wants to be told."""

import time
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct, field

from broker.model.job import new_id
from broker.model.query import EVERYTHING, Query
from broker.model.record import Record

if TYPE_CHECKING:
    from broker.model.series import TimeSeries


class Happening(StrEnum):
    ADDED = "added"
    CHANGED = "changed"
    WITHDRAWN = "withdrawn"
    VALUES = "values"  # new, revised or withdrawn ones
    GAP = "gap"  # events up to this one expired before they were delivered


class Event(NamedTuple):
    number: int  # they count up, with none left out
    time: float
    kind: Happening
    ids: list[str]
    values: bytes  # packed series


class News(NamedTuple):
    """An event, as far as one caller may see it."""

    event: Event
    records: list[Record]
    series: list["TimeSeries"]


class Method(StrEnum):
    STREAM = "stream"
    WEBHOOK = "webhook"
    WIS2 = "wis2"
    JOB = "job"  # the one with its id is woken


class Subscription(Struct, frozen=True, kw_only=True):
    id: str = field(default_factory=new_id)
    owner: str = ""
    view: str = ""
    query: Query = EVERYTHING
    values: bool = False  # it is for values, and not for records
    method: Method = Method.STREAM
    address: str = ""  # of a webhook
    base: str = ""  # under which its subscriber sees the view, for links
    label: str = ""
    language: str = ""  # these two are the query as it was written
    filter: str = ""
    dataset: bytes = b""  # the WCMP2 record of a view that is published in WIS2
    start: int = 0  # the last event before it
    created: float = field(default_factory=time.time)
    expires: float | None = None

    @property
    def interest(self) -> tuple[object, ...]:
        """Those that have the same are told the same."""
        return self.owner, self.view, self.query, self.values
