"""Jobs, their messages and their workers, as rows. A waiting job is nothing more."""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from msgspec import json

from broker.model.job import Answer, Job, Lane, Message, Status
from broker.registry.journal import Journal
from broker.registry.sql import Name

TABLES = sa.MetaData()


def _table(name: str, *columns: sa.Column[Any], **indexes: str) -> sa.Table:
    listed = (sa.Index(f"{name}_{index}", *names.split()) for index, names in indexes.items())
    return sa.Table(name, TABLES, sa.Column("id", Name, primary_key=True), *columns, *listed)


def _texts(names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, Name) for name in names.split()]


def _times(names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, sa.Double) for name in names.split()]


_JOBS = _table(
    "jobs",
    *_texts("process owner parent lane worker body memory"),
    *_times("created ready expires"),
    sa.Column("open", sa.Boolean),
    ready="lane ready",
    open="open process owner",
    parent="parent created",
    worker="worker",
    expires="expires",
)
# `job` is empty while no instance is known for a message, and null once it has been taken.
_MESSAGES = _table("messages", *_texts("job body answer"), *_times("received expires"), job="job", expires="expires")
# By which messages find instances, and instances the messages that came early.
_KEYS = _table("keys", sa.Column("holder", sa.Text, primary_key=True), holder="holder")
_WORKERS = _table("workers", *_texts("address"), *_times("lease"))
_SCHEDULES = _table("schedules", *_texts("job"), *_times("due"))
_TURN = _table("turn", *_times("taken"))

# Those that run for every event are built once, which halves their cost.
_ID = sa.bindparam("of", type_=Name)
_JOB, _MEMORY = (sa.select(each).where(_JOBS.c.id == _ID) for each in (_JOBS.c.body, _JOBS.c.memory))
_SAVE, _ADD, _TAKE_TURN = _JOBS.update().where(_JOBS.c.id == _ID), _JOBS.insert(), _TURN.update()
_READY = sa.select(_JOBS.c.ready, _JOBS.c.body).where(_JOBS.c.lane == _ID, _JOBS.c.ready.is_not(None))
_READY = _READY.order_by(_JOBS.c.ready).limit(sa.bindparam("most"))
_INBOX = sa.select(_MESSAGES.c.body).where(_MESSAGES.c.job == _ID).order_by(_MESSAGES.c.received)
_job, _message = json.Decoder(Job).decode, json.Decoder(Message).decode


def _text(document: object) -> str:
    return json.encode(document).decode()


class Ledger:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._queue = threading.Lock()  # SQLite would have threads sleep and try again

    @staticmethod
    def create(connection: sa.Connection) -> None:
        TABLES.create_all(connection)
        connection.execute(_TURN.insert().values(id=""))

    @contextmanager
    def reading(self) -> Iterator["Books"]:
        with self._engine.connect() as connection:
            yield Books(connection)

    @contextmanager
    def writing(self) -> Iterator["Books"]:
        """Writers take turns, so what one has read holds until it commits."""
        with self._queue, self.reading() as books, books.connection.begin():
            books.connection.execute(_TAKE_TURN, {"taken": 0})
            yield books


class Books:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection, self._run, self._all = connection, connection.execute, connection.scalars
        self.journal = Journal(connection)

    # Jobs

    def job(self, id: str) -> Job | None:
        return None if (body := self.connection.scalar(_JOB, {"of": id})) is None else _job(body)

    def memory(self, id: str) -> str:
        return self.connection.scalar(_MEMORY, {"of": id}) or ""

    def save(self, job: Job, *, new: bool = False, memory: str | None = None) -> None:
        job.updated, idle = time.time(), not (job.worker or job.status.final or job.status is Status.PAUSED)
        row = {name: getattr(job, name) for name in ("process", "owner", "parent", "lane", "created", "expires")}
        row |= {"worker": job.worker or None, "open": not job.status.final, "body": _text(job)}
        row |= {"ready": max(job.due, job.created) if idle and job.due is not None else None}
        row |= {} if memory is None else {"memory": memory}
        self._run(*((_ADD, row | {"id": job.id}) if new else (_SAVE, row | {"of": job.id})))

    def _matching(self, facts: dict[str, object]) -> list[sa.ColumnElement[bool]]:
        return [_JOBS.c[name] == value for name, value in facts.items()]

    def jobs(self, limit: int | None = None, offset: int = 0, **facts: object) -> list[Job]:
        """The newest first."""
        found = sa.select(_JOBS.c.body).where(*self._matching(facts)).order_by(_JOBS.c.created.desc())
        return list(map(_job, self._all(found.limit(limit).offset(offset))))

    def count(self, **facts: object) -> int:
        return self.connection.scalar(sa.select(sa.func.count()).where(*self._matching(facts))) or 0

    def mentions(self, definition: str) -> bool:
        instances = sa.select(_JOBS.c.id).where(_JOBS.c.lane == Lane.INSTANCES, _JOBS.c.body.contains(definition))
        return self.connection.scalar(instances.limit(1)) is not None

    def next_up(self, lane: str, most: int) -> list[tuple[float, Job]]:
        return [(ready, _job(body)) for ready, body in self._run(_READY, {"of": lane, "most": most})]

    def ready(self, id: str) -> Job | None:
        """If it is due, and no worker has it."""
        body = self.connection.scalar(_JOB.where(_JOBS.c.ready <= time.time() + 1), {"of": id})
        return None if body is None else _job(body)

    def census(self) -> dict[str, int]:
        busy, due = _JOBS.c.worker.is_not(None), _JOBS.c.ready <= time.time()
        state = sa.case((~_JOBS.c.open, "ended"), (busy, "running"), (due, "due"), else_="waiting").label("state")
        counts = self._run(sa.select(state, sa.func.count()).group_by("state")).tuples().all()
        return dict.fromkeys(("due", "running", "waiting", "ended"), 0) | dict(counts)

    def expired(self) -> list[str]:
        return list(self._all(sa.select(_JOBS.c.id).where(_JOBS.c.expires < time.time()).limit(500)))

    def family(self, id: str) -> list[str]:
        steps = self._all(sa.select(_JOBS.c.id).where(_JOBS.c.parent == id)).all()
        return [id, *(each for step in steps for each in self.family(step))]

    def remove(self, id: str) -> None:
        self._run(_JOBS.delete().where(_JOBS.c.id == id))
        self._run(_MESSAGES.delete().where(_MESSAGES.c.job == id))

    # Messages

    def post(self, message: Message, job: str, expires: float | None = None) -> None:
        self.withdraw(message.id)
        row = {"id": message.id, "job": job, "body": _text(message), "received": message.received, "expires": expires}
        self._run(_MESSAGES.insert(), row)

    def withdraw(self, id: str) -> None:
        self._run(_MESSAGES.delete().where(_MESSAGES.c.id == id))

    def inbox(self, job: str) -> list[Message]:
        return list(map(_message, self._all(_INBOX, {"of": job})))

    def strays(self, ids: Collection[str]) -> list[Message]:
        found = sa.select(_MESSAGES.c.body).where(_MESSAGES.c.id.in_(ids), _MESSAGES.c.job == "")
        return list(map(_message, self._all(found.order_by(_MESSAGES.c.received))))

    def count_strays(self) -> int:
        return self.connection.scalar(sa.select(sa.func.count()).where(_MESSAGES.c.job == "")) or 0

    def has_seen(self, id: str) -> bool:
        return self.connection.scalar(sa.select(_MESSAGES.c.id).where(_MESSAGES.c.id == id)) is not None

    def settle(self, id: str, expires: float, answer: Answer | None = None) -> None:
        """A message that was taken is remembered, so that it is known if it comes again."""
        values = {"job": None, "body": None, "expires": expires, "answer": answer and _text(answer)}
        self._run(_MESSAGES.update().where(_MESSAGES.c.id == id), values)

    def answer(self, id: str) -> Answer | None:
        text = self.connection.scalar(sa.select(_MESSAGES.c.answer).where(_MESSAGES.c.id == id))
        return json.decode(text, type=Answer) if text else None

    def forget_messages(self) -> None:
        old = _MESSAGES.c.expires < time.time()
        self._run(_KEYS.delete().where(_KEYS.c.holder.in_(sa.select(_MESSAGES.c.id).where(old))))
        self._run(_MESSAGES.delete().where(old))

    # Keys

    def holders(self, keys: Collection[str]) -> list[str]:
        """Each as often as it holds one of them."""
        return list(self._all(sa.select(_KEYS.c.holder).where(_KEYS.c.id.in_(keys)))) if keys else []

    def release(self, holder: str, keys: Collection[str]) -> None:
        if keys:
            self._run(_KEYS.delete().where(_KEYS.c.holder == holder, _KEYS.c.id.in_(keys)))

    def hold(self, holder: str, keys: Collection[str]) -> None:
        """These, and no others."""
        held = set(self._all(sa.select(_KEYS.c.id).where(_KEYS.c.holder == holder)))
        self.release(holder, held.difference(keys))
        if new := set(keys) - held:
            self._run(_KEYS.insert(), [{"id": key, "holder": holder} for key in new])

    # Workers and schedules

    def renew(self, worker: str, address: str, lease: float) -> None:
        self._run(_WORKERS.delete().where((_WORKERS.c.id == worker) | (_WORKERS.c.lease < time.time())))
        self._run(_WORKERS.insert(), {"id": worker, "address": address, "lease": lease})

    def addresses(self) -> list[str]:
        """Of the servers that are running."""
        alive = (_WORKERS.c.lease > time.time()) & (_WORKERS.c.address != "")
        return list(self._all(sa.select(_WORKERS.c.address).where(alive).order_by(_WORKERS.c.lease.desc())))

    def leader(self) -> str | None:
        """The one of them that does what only one should."""
        alive = (_WORKERS.c.lease > time.time()) & (_WORKERS.c.address != "")
        return self.connection.scalar(sa.select(sa.func.min(_WORKERS.c.id)).where(alive))

    def orphans(self) -> list[Job]:
        alive = sa.select(_WORKERS.c.id).where(_WORKERS.c.lease > time.time())
        return list(
            map(_job, self._all(sa.select(_JOBS.c.body).where(_JOBS.c.worker > "", _JOBS.c.worker.not_in(alive))))
        )

    def schedule(self, name: str, due: float | None, job: str = "") -> None:
        self._run(_SCHEDULES.delete().where(_SCHEDULES.c.id == name))
        if due is not None:
            self._run(_SCHEDULES.insert(), {"id": name, "due": due, "job": job})

    def schedules(self) -> dict[str, tuple[float, str]]:
        """When each is due, and the job that it last started."""
        return {each.id: (each.due, each.job) for each in self._run(_SCHEDULES.select())}
