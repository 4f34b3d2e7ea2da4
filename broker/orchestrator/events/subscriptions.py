"""Subscriptions as one caller may make, renew, follow and end them. The gate hands it out."""

import math
import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from broker.model.errors import BadParameter, NotFound, Unauthorised, UsageError
from broker.model.event import Method, Subscription
from broker.model.query import SERIES, all_of
from broker.model.time import DAY
from broker.orchestrator.events.lookout import Lookout
from broker.orchestrator.events.newsroom import Newsroom
from broker.orchestrator.events.webhooks import secret_of
from broker.registry.tokens import ANYONE, Caller, Role

if TYPE_CHECKING:
    from broker.orchestrator.home import Home

USUAL_DAYS, MOST_DAYS, ANONYMOUS_DAYS = 30, 366, 1


class Subscriptions:
    def __init__(self, home: "Home", caller: Caller, view: str) -> None:
        self._home, self._caller, self._view, self._ledger = home, caller, view, home.state.ledger
        self.newsroom: Newsroom = home.newsroom

    def named(self, *facts: str) -> str:
        """The id of the one that this caller asks for in those words."""
        return self._home.jobs.derived_id("subscription", self._caller.key, self._view, *facts)

    def secret(self, subscription: Subscription) -> str:
        return secret_of(self._home.jobs, subscription)

    def _expiry(self, asked: float | None) -> float:
        most = ANONYMOUS_DAYS if self._caller.key == ANYONE.key else MOST_DAYS
        if asked is not None and not time.time() < asked <= time.time() + most * DAY:
            raise BadParameter("expiration", f"this caller's subscription ends in the future, within {most} days")
        return asked or time.time() + min(most, USUAL_DAYS) * DAY

    def subscribe(self, wanted: Subscription) -> Subscription:
        """For a client."""
        if wanted.method is Method.WEBHOOK:
            self._home.gate(caller=self._caller).desk.recipients.check_callback(wanted.address)
        if wanted.values and not self._caller.may(Role.RUN):
            raise Unauthorised("watching values makes the broker ask providers, so it needs a token with the run role")
        return self.add(replace(wanted, expires=self._expiry(wanted.expires)))

    def add(self, wanted: Subscription) -> Subscription:
        """It is told of all that happens once this has returned."""
        gate, settings = self._home.gate(self._view, self._caller), self._home.settings
        total = gate.search(watched := all_of(SERIES, wanted.query), limit=0).total
        if wanted.values:
            if total > settings.max_series:
                raise UsageError(f"{total:,} series are more than max_series ({settings.max_series:,}); watch fewer")
            if due := (lookout := Lookout(self._home)).due(gate.records(watched)):
                self.newsroom.marks()
                others = (each.created for each in self.newsroom.subscriptions().values() if each.values)
                lookout.look(due, min(others, default=math.inf))
        with self._ledger.writing() as books:
            journal = books.journal
            if (
                not (earlier := journal.subscriptions(id=wanted.id))
                and journal.count(owner=self._caller.key) >= settings.max_subscriptions
            ):
                raise UsageError(f"the caller has max_subscriptions ({settings.max_subscriptions:,}); end some")
            start = min([journal.marks()[0], *(each.start for each in earlier)])
            journal.put(made := replace(wanted, owner=self._caller.key, view=self._view, start=start))
        return made

    def find(self, id: str) -> Subscription | None:
        """One that was made without a token is for whoever knows its id."""
        with self._ledger.reading() as books:
            found = [each for each in books.journal.subscriptions(id=id) if _is_a_client_s(each)]
        mine = found and (found[0].owner in (ANYONE.key, self._caller.key) or self._caller.may(Role.ADMIN))
        return found[0] if mine else None

    def dataset(self) -> Subscription | None:
        """If the view is published in WIS2."""
        with self._ledger.reading() as books:
            return next(iter(books.journal.subscriptions(id=self._home.jobs.derived_id("wis2", self._view))), None)

    def get(self, id: str) -> Subscription:
        if not (found := self.find(id)):
            raise NotFound(f"there is no subscription {id[:100]!r}; it may have expired")
        return found

    def all(self) -> list[Subscription]:
        own = {} if self._caller.may(Role.ADMIN) else {"owner": self._caller.key}
        with self._ledger.reading() as books:
            found = [] if self._caller.key == ANYONE.key else books.journal.subscriptions(**own)
        return sorted(filter(_is_a_client_s, found), key=lambda each: each.created)

    def renew(self, id: str, expires: float | None) -> Subscription:
        with self._ledger.writing() as books:
            books.journal.put(renewed := replace(self.get(id), expires=self._expiry(expires)))
        return renewed

    def end(self, id: str) -> None:
        with self._ledger.writing() as books:
            books.journal.remove(self.get(id).id)


def _is_a_client_s(subscription: Subscription) -> bool:
    return subscription.method in (Method.STREAM, Method.WEBHOOK) and (subscription.expires or 0) > time.time()
