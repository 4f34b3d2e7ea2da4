"""One worker of all looks at watched series, and takes events to webhooks, to WIS2 and to waiting jobs.

Each subscriber has its place in the stream, which moves only past what it has taken. So nothing is queued for one that
is down, and none waits for another.
"""

import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from broker.model.errors import BrokerError, NotFound, Unauthorised
from broker.model.event import Happening, Method, Subscription
from broker.model.job import Message
from broker.model.query import SERIES, all_of
from broker.model.record import Record
from broker.model.time import DAY
from broker.orchestrator.events import webhooks, wis2
from broker.orchestrator.events.lookout import Lookout
from broker.orchestrator.events.newsroom import Batch
from broker.orchestrator.jobs.engine import log

if TYPE_CHECKING:
    from broker.orchestrator.home import Home

_AT_ONCE, _BRIEF = 4, 0.02  # deliveries; and the seconds after which one no longer counts among them
_LONGEST_REST = 300  # seconds between two tries
_SURVEY = 5  # seconds between two looks at who is due, if nothing happens


class Courier:
    def __init__(self, home: "Home") -> None:
        self._home, self._newsroom, self._ledger = home, home.newsroom, home.state.ledger
        with self._ledger.reading() as books:
            self._stored = books.journal.places()
        self._places = dict(self._stored)
        self._busy: dict[str, threading.Thread] = {}
        self._failures: dict[str, tuple[int, float]] = {}  # how many in a row, and when to try again
        self._watched: dict[str, Record] = {}
        self._listed: tuple[int, object] = (0, None)  # the event, and the state of things, that they were listed at
        self._surveyed: tuple[object, float] = (None, 0)
        self._started, self._swept = time.time(), -math.inf

    def round(self) -> None:
        head, _ = marks = self._newsroom.marks()
        everyone = list(self._newsroom.subscriptions().values())
        self._deliver([each for each in everyone if each.method is not Method.STREAM], head)
        if watching := [each for each in everyone if each.values]:
            self._apart("survey", partial(self._survey, watching, marks))
        if time.monotonic() > self._swept + 60:
            self._swept = time.monotonic()
            self._sweep(everyone)

    def _apart(self, name: str, work: Callable[[], object]) -> threading.Thread | None:
        """In a thread of its own, unless the last of that name is still at it."""

        def run() -> None:
            try:
                work()
            except BrokerError as error:
                log.warning("%s", error)
            except RuntimeError as error:  # its threads are refused once the broker closes
                if "shutdown" not in str(error):
                    raise
            finally:
                del self._busy[name]

        if name in self._busy:
            return None
        thread = self._busy[name] = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    # Deliveries

    def _deliver(self, subscriptions: list[Subscription], head: int) -> None:
        under_way = deque[threading.Thread]()
        for each in subscriptions:
            place, resting = self._places.setdefault(each.id, each.start), self._failures.get(each.id, (0, 0))[1]
            if place >= head or each.id in self._busy or resting > time.monotonic() or self._has_ended(each):
                continue
            if not (batch := self._newsroom.batch(each, place)).news:
                self._places[each.id] = batch.place
            elif thread := self._apart(each.id, partial(self._hand_over, each, batch)):
                under_way.append(thread)
                if len(under_way) >= _AT_ONCE:
                    under_way.popleft().join(_BRIEF)
        self._places = self._places if self._busy else {each.id: self._places[each.id] for each in subscriptions}
        if moved := {id: place for id, place in list(self._places.items()) if place != self._stored.get(id)}:
            with self._ledger.writing() as books:
                books.journal.advance(moved)
            self._stored = {id: self._stored.get(id, 0) for id in list(self._places)} | moved

    def _has_ended(self, subscription: Subscription) -> bool:
        """It ends with its time, its token or a view that it needs; that of a job also with its series."""
        try:
            (gate := self._newsroom.gate(subscription)).sources(subscription.query)
            if subscription.method is Method.JOB and not gate.search(subscription.query, limit=0).total:
                raise NotFound("its series is gone")
            if (subscription.expires or math.inf) > time.time():
                return False
        except (Unauthorised, NotFound) as error:
            log.warning("the subscription %s has ended: %s", subscription.id[:8], error)
        with self._home.jobs.changing() as books:
            books.journal.remove(subscription.id)
            if job := books.job(subscription.id):
                self._home.jobs.wake(books, job, Message())
        return True

    def _hand_over(self, subscription: Subscription, batch: Batch) -> None:
        jobs, id = self._home.jobs, subscription.id
        try:
            if subscription.method is Method.WIS2:
                wis2.announce(self._home, subscription, batch.news)
            elif subscription.method is Method.JOB:
                with jobs.changing() as books:
                    if (job := books.job(id)) and not job.status.final:
                        jobs.wake(books, job, Message())
                    else:
                        books.journal.remove(id)
            else:
                for each in batch.news:
                    webhooks.post(jobs, subscription, each.event.number, self._newsroom.message(subscription, each))
                    self._places[id] = each.event.number
                    self._failures.pop(id, None)
        except BrokerError as error:
            count = self._failures.get(id, (0, 0))[0] + 1
            self._failures[id] = count, time.monotonic() + (rest := min(1.5 ** min(count, 20) / 2, _LONGEST_REST))
            log.warning("the subscription %s is tried again in %.0f s: %s", id[:8], rest, error)
        else:
            self._places[id] = batch.place
            self._failures.pop(id, None)

    # Watched series

    def _survey(self, watching: list[Subscription], marks: tuple[int, int]) -> None:
        home, by_source = self._home, defaultdict[str, list[Record]](list)
        home.watch.catch_up(patience=0)
        facts = (marks, home.state.sources.all(), home.state.views.all())
        if facts == self._surveyed[0] and time.monotonic() < self._surveyed[1]:
            return
        self._list({each.interest: each for each in watching}, marks[0], facts[1:])
        for each in (lookout := Lookout(home)).due(self._watched.values(), self._started):
            by_source[each.source].append(each)
        since = min(each.created for each in watching)
        begun = [self._apart(f"source {id}", partial(lookout.look, due, since)) for id, due in by_source.items()]
        self._surveyed = facts, time.monotonic() + min(_SURVEY if all(begun) else 0.5, home.settings.poll_seconds / 4)

    def _list(self, interests: dict[object, Subscription], head: int, facts: object) -> None:
        """Anew only if more than values has changed."""
        with self._ledger.reading() as books:
            same = not books.journal.has_other_than(Happening.VALUES, self._listed[0])
        if not (same and self._listed[1] == (interests.keys(), facts)):
            lasting = (each for each in interests.values() if not self._has_ended(each))
            found = (self._newsroom.gate(each).records(all_of(SERIES, each.query)) for each in lasting)
            self._watched = {each.id: each for records in found for each in records}
        self._listed = head, (interests.keys(), facts)

    def _sweep(self, everyone: list[Subscription]) -> None:
        for each in everyone:
            self._has_ended(each)
        with self._ledger.writing() as books:
            books.journal.expire(old := time.time() - self._home.settings.job_days * DAY)
            if not (watching := any(each.values for each in everyone)) or self._listed[1]:
                watched = self._watched if watching else {}
                for id in (id for id, looked in books.journal.looks().items() if looked < old and id not in watched):
                    books.journal.unwatch(id)
