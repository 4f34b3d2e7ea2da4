"""Reading events for subscribers. Rights are those of the moment, and those who ask alike share one answer."""

import threading
import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec import Raw, json

from broker.formats.features import feature
from broker.formats.metadata.geojson import wcmp2
from broker.formats.omjson import with_points
from broker.model.event import Event, Happening, News, Subscription
from broker.model.job import timestamp
from broker.model.spans import micros
from broker.orchestrator.gate import Gate

if TYPE_CHECKING:
    from broker.orchestrator.home import Home

T = TypeVar("T")
_BATCH = 20  # events
_FRESH = 1  # seconds for which an answer is shared, unless something happens


class Batch(NamedTuple):
    news: list[News]
    place: int  # the last event that was read
    more: bool


class Newsroom:
    def __init__(self, home: "Home") -> None:
        self._home, self._lock = home, threading.RLock()
        self._known: dict[Hashable, Any] = {}
        self._marks, self._until = (0, 0), 0.0

    def marks(self) -> tuple[int, int]:
        """They change whenever there may be something to tell."""
        with self._home.state.ledger.reading() as books:
            marks = books.journal.marks()
        with self._lock:
            if marks != self._marks:
                self._marks, self._until = marks, 0
        return marks

    def _shared(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if time.monotonic() > self._until:
                self._known, self._until = {}, time.monotonic() + _FRESH
            known = self._known
            if key not in known:
                known[key] = make()
            return known[key]  # type: ignore[no-any-return]

    def subscriptions(self) -> dict[str, Subscription]:
        def read() -> dict[str, Subscription]:
            with self._home.state.ledger.reading() as books:
                return {each.id: each for each in books.journal.subscriptions()}

        return self._shared("subscriptions", read)

    def gate(self, subscription: Subscription) -> Gate:
        owner, view = subscription.owner, subscription.view
        return self._shared((owner, view), lambda: self._home.gate(view, self._home.jobs.caller(owner)))

    def _events(self, after: int) -> list[Event]:
        with self._home.state.ledger.reading() as books:
            return books.journal.events(after, _BATCH)

    def batch(self, subscription: Subscription, after: int) -> Batch:
        def read() -> Batch:
            gate, events = self.gate(subscription), self._shared(after, partial(self._events, after))
            wanted = [each for each in events if (each.kind is Happening.VALUES) == subscription.values]
            news = gate.news(wanted, subscription.query)
            if events and events[0].number > after + 1:
                news.insert(0, News(Event(events[0].number - 1, events[0].time, Happening.GAP, [], b""), [], []))
            return Batch(news, events[-1].number if events else after, len(events) == _BATCH)

        return self._shared((subscription.interest, after), read)

    def one(self, subscription: Subscription, number: int) -> list[News]:
        with self._home.state.ledger.reading() as books:
            events = [each for each in books.journal.events(number - 1, 1) if each.number == number and each.values]
        return self.gate(subscription).news(events, subscription.query)

    def message(self, subscription: Subscription, news: News) -> bytes:
        """In JSON, on one line."""
        event, ids = news.event, tuple(each.id for each in news.records)
        shown = (event.number, subscription.base, ids, *(micros(each.time).tobytes() for each in news.series))
        facts = {"subscriptionID": subscription.id, "id": event.number, "time": timestamp(event.time)}
        facts |= {"event": event.kind, "updates": sum(map(len, news.series)) or len(ids)}
        result = self._shared(shown, partial(self._result, news, subscription.base))
        return json.encode(facts | {"result": Raw(result)})

    def _result(self, news: News, base: str) -> bytes:
        if news.series:
            members = (with_points(each, {"featureOfInterest": feature(each.record)}) for each in news.series)
            return b"[%b]" % b",".join(map(b"".join, members))
        items = f"{base}/oapi/collections/discovery-metadata/items"
        return json.encode([wcmp2(each, self._home.settings, f"{items}/{each.id}") for each in news.records])
