"""Events, subscriptions, and what was last seen of each watched series. Writers take the ledger's turn."""

import time
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa
from msgspec import json

from broker.model.event import Event, Happening, Subscription
from broker.registry.sql import Name, upsert

TABLES = sa.MetaData()
_EVENTS = sa.Table(
    "events",
    TABLES,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("time", sa.Double, index=True),
    *(sa.Column(each, sa.Text) for each in ("kind", "ids", "source")),
    sa.Column("data", sa.LargeBinary),
)
_SUBSCRIPTIONS = sa.Table(
    "subscriptions",
    TABLES,
    sa.Column("id", Name, primary_key=True),
    *(sa.Column(each, sa.Text) for each in ("owner", "body")),
    sa.Column("place", sa.BigInteger),  # the last event that was delivered
)
_SIGHTINGS = sa.Table(
    "sightings",
    TABLES,
    sa.Column("id", Name, primary_key=True),
    sa.Column("source", sa.Text, index=True),
    sa.Column("looked", sa.Double),
    sa.Column("data", sa.LargeBinary),
)
_REVISION = sa.Table("revision", TABLES, sa.Column("id", Name, primary_key=True), sa.Column("count", sa.BigInteger))
_MARKS = sa.select(*(sa.select(sa.func.max(each)).scalar_subquery() for each in (_EVENTS.c.id, _REVISION.c["count"])))
_subscription = json.Decoder(Subscription).decode
_IDS = 500  # in one event


class Journal:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection, self._run = connection, connection.execute

    def marks(self) -> tuple[int, int]:
        """The last event's number, and one that grows whenever subscriptions change or a series needs a look."""
        head, revision = self._run(_MARKS).one()
        return head or 0, revision or 0

    def _revise(self) -> None:
        self._run(upsert(self._connection, _REVISION, {"id": "", "count": 1}, {"count": _REVISION.c["count"] + 1}))

    # Events

    def append(self, source: str, kind: Happening, ids: Sequence[str], values: bytes = b"") -> None:
        parts, facts = range(0, len(ids), _IDS), {"time": time.time(), "kind": kind, "source": source, "data": values}
        numbered = enumerate(parts, self.marks()[0] + 1)
        if rows := [facts | {"id": number, "ids": " ".join(ids[at : at + _IDS])} for number, at in numbered]:
            self._run(_EVENTS.insert(), rows)

    def events(self, after: int, limit: int) -> list[Event]:
        rows = self._run(_EVENTS.select().where(_EVENTS.c.id > after).order_by(_EVENTS.c.id).limit(limit))
        return [Event(each.id, each.time, Happening(each.kind), each.ids.split(), each.data) for each in rows]

    def has_other_than(self, kind: Happening, after: int) -> bool:
        return bool(self._run(sa.select(_EVENTS.c.id).where(_EVENTS.c.id > after, _EVENTS.c.kind != kind)).first())

    def expire(self, before: float) -> None:
        """The last event stays, so that its number is not used again."""
        self._run(_EVENTS.delete().where(_EVENTS.c.time < before, _EVENTS.c.id < self.marks()[0]))

    def forget(self, source: str) -> None:
        """Nothing of it passes to a later namesake."""
        self._run(_EVENTS.update().where(_EVENTS.c.source == source), {"ids": "", "data": b""})
        self._run(_SIGHTINGS.delete().where(_SIGHTINGS.c.source == source))

    # Subscriptions

    def subscriptions(self, **facts: str) -> list[Subscription]:
        found = sa.select(_SUBSCRIPTIONS.c.body).where(
            *(_SUBSCRIPTIONS.c[name] == each for name, each in facts.items())
        )
        return list(map(_subscription, self._connection.scalars(found)))

    def count(self, **facts: str) -> int:
        found = sa.select(sa.func.count(_SUBSCRIPTIONS.c.id))
        return self._connection.scalar(found.filter_by(**facts)) or 0

    def put(self, subscription: Subscription) -> None:
        """One that was there keeps its place."""
        body = {"body": json.encode(subscription).decode()}
        row = body | {"id": subscription.id, "owner": subscription.owner, "place": subscription.start}
        self._run(upsert(self._connection, _SUBSCRIPTIONS, row, body))
        self._revise()

    def remove(self, id: str) -> None:
        self._run(_SUBSCRIPTIONS.delete().where(_SUBSCRIPTIONS.c.id == id))
        self._revise()

    def places(self) -> dict[str, int]:
        return dict(self._run(sa.select(_SUBSCRIPTIONS.c.id, _SUBSCRIPTIONS.c.place)).tuples().all())

    def advance(self, places: Mapping[str, int]) -> None:
        own = _SUBSCRIPTIONS.update().where(_SUBSCRIPTIONS.c.id == sa.bindparam("of"))
        self._run(own, [{"of": id, "place": place} for id, place in places.items()])

    # Watched series

    def looks(self) -> dict[str, float]:
        """When each was last looked at."""
        return dict(self._run(sa.select(_SIGHTINGS.c.id, _SIGHTINGS.c.looked)).tuples().all())

    def sighting(self, id: str) -> bytes | None:
        return self._connection.scalar(sa.select(_SIGHTINGS.c.data).where(_SIGHTINGS.c.id == id))

    def note(self, source: str, id: str, looked: float) -> None:
        row = {"id": id, "source": source, "looked": looked}
        self._run(upsert(self._connection, _SIGHTINGS, row, row))

    def keep(self, id: str, sighting: bytes) -> None:
        self._run(_SIGHTINGS.update().where(_SIGHTINGS.c.id == id), {"data": sighting})

    def stir(self, ids: Collection[str]) -> None:
        """Those that are watched need a look now."""
        if self._run(_SIGHTINGS.update().where(_SIGHTINGS.c.id.in_(ids)), {"looked": 0}).rowcount:
            self._revise()

    def unwatch(self, id: str) -> None:
        self._run(_SIGHTINGS.delete().where(_SIGHTINGS.c.id == id))
