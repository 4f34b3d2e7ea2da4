"""The operator's sources, views, tokens and workflows, the reports of harvests, and the ledger of jobs."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
import sqlalchemy as sa

from broker.model.errors import NotFound, UsageError
from broker.model.sensor import Sensor
from broker.model.source import HarvestReport, Source
from broker.model.workflow import Definition, Deployment, Recipient
from broker.registry import journal, ledger, pushed
from broker.registry.ledger import Ledger
from broker.registry.sql import Name, engine_for, locked, upsert
from broker.registry.tokens import Caller
from broker.registry.versions import Migrations, upgrades
from broker.registry.views import View

T = TypeVar("T")

FORMAT_VERSION = 6
MIGRATIONS: Migrations = {}
_METADATA = sa.MetaData()
_VERSION = sa.Table("format", _METADATA, sa.Column("version", sa.Integer, nullable=False))
_TURNS = sa.Table("provider_turns", _METADATA, sa.Column("id", Name, primary_key=True), sa.Column("next", sa.Double))
_TABLES = {
    name: sa.Table(
        f"{name}s", _METADATA, sa.Column("id", Name, primary_key=True), sa.Column("body", sa.Text, nullable=False)
    )
    for name in "source view token harvest removal fact workflow definition recipient sensor import doubt".split()
}
TABLES = [table for each in (_METADATA, pushed.TABLES, ledger.TABLES, journal.TABLES) for table in each.sorted_tables]


class Store(Generic[T]):
    """Documents of one type, by id. Every read asks the database, so other processes' changes show at once."""

    def __init__(self, engine: sa.Engine, name: str, kind: type[T]) -> None:
        self._engine, self._name, self._table = engine, name, _TABLES[name]
        self._all = self._table.select()  # every request runs it
        self._decode = msgspec.json.Decoder(kind).decode

    def all(self) -> dict[str, T]:
        with self._engine.connect() as connection:
            return {id: self._decode(body) for id, body in sorted(connection.execute(self._all).tuples())}

    def ids(self) -> list[str]:
        with self._engine.connect() as connection:
            return list(connection.scalars(sa.select(self._table.c.id)))

    def find(self, id: str) -> T | None:
        with self._engine.connect() as connection:
            body = connection.scalar(sa.select(self._table.c.body).where(self._table.c.id == id))
        return None if body is None else self._decode(body)

    def get(self, id: str) -> T:
        if (found := self.find(id)) is None:
            raise NotFound(f"there is no {self._name} {id!r}")
        return found

    def put(self, id: str, document: T, *, replace: bool = True) -> None:
        row = {"id": id, "body": msgspec.json.encode(document).decode()}
        try:
            with self._engine.begin() as connection:
                connection.execute(
                    upsert(connection, self._table, row, row) if replace else self._table.insert().values(row)
                )
        except sa.exc.IntegrityError:
            raise UsageError(f"there is already a {self._name} {id!r}") from None

    def change(self, id: str, change: Callable[[T], T]) -> None:
        """Does nothing if there is no such document."""
        own = self._table.update().where(self._table.c.id == id)
        with self._engine.begin() as connection:
            connection.execute(own.values(id=id))  # which keeps other writers out
            if (body := connection.scalar(sa.select(self._table.c.body).where(self._table.c.id == id))) is not None:
                connection.execute(own.values(body=msgspec.json.encode(change(self._decode(body))).decode()))

    def remove(self, id: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(self._table.delete().where(self._table.c.id == id))


class State:
    def __init__(self, place: Path | str) -> None:
        """An SQLite file, or PostgreSQL's address."""
        self.engine = engine_for(place)
        self._folder = place.parent if isinstance(place, Path) else Path()
        with self.lock("open"), self.engine.begin() as connection:  # two first starts would both create the tables
            self._upgrade(connection, place if isinstance(place, Path) else "the state's database")
        self.sources = Store(self.engine, "source", Source)
        self.views = Store(self.engine, "view", View)
        self.tokens = Store(self.engine, "token", Caller)  # by the hash of the secret
        self.harvests = Store(self.engine, "harvest", HarvestReport)  # each source's latest
        self.removals = Store(self.engine, "removal", datetime)  # of public sources, whose withdrawals are still told
        self.deployments = Store(self.engine, "workflow", Deployment)
        self.definitions = Store(self.engine, "definition", Definition)
        self.recipients = Store(self.engine, "recipient", Recipient)
        self.sensors = Store(self.engine, "sensor", Sensor)  # by their sources and procedures
        self.imports = Store(self.engine, "import", str)  # the ontology's, for other machines
        self.unannounced = Store(self.engine, "doubt", datetime)  # since when a source's changes may lack events
        self.pushed = pushed.PushedStore(self.engine)
        self.ledger = Ledger(self.engine)
        self._facts = Store(self.engine, "fact", str)
        for name, size in (("identity", 8), ("key", 32)):
            with suppress(UsageError):
                if not self._facts.find(name):
                    self._facts.put(name, secrets.token_hex(size), replace=False)
        self.identity = self._facts.get("identity")  # by which it knows a search that has come back to it

    @property
    def key(self) -> bytes:
        """It signs what only this broker can have made."""
        return self._facts.get("key").encode()

    def close(self) -> None:
        self.engine.dispose()

    def lock(self, name: str, patience: float | None = None) -> AbstractContextManager[None]:
        return locked(self.engine, self._folder, name, patience)

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.engine.name == "sqlite" else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            yield connection

    def take_turn(self, source: str, spacing: float, not_before: float) -> float:
        """When a request may go to the provider. The next may go `spacing` seconds later, from any process."""
        with self.engine.begin() as connection:
            if not (spacing or not_before > time.time()):
                return connection.scalar(sa.select(_TURNS.c.next).where(_TURNS.c.id == source)) or 0
            later = sa.case((_TURNS.c.next > not_before, _TURNS.c.next), else_=not_before) + spacing
            connection.execute(
                upsert(connection, _TURNS, {"id": source, "next": not_before + spacing}, {"next": later})
            )
            return float(connection.scalar(sa.select(_TURNS.c.next).where(_TURNS.c.id == source)) or 0) - spacing

    @staticmethod
    def _upgrade(connection: sa.Connection, name: object) -> None:
        if not sa.inspect(connection).has_table("format") or not (found := connection.scalar(_VERSION.select())):
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            _METADATA.create_all(connection)
            pushed.TABLES.create_all(connection)
            journal.TABLES.create_all(connection)
            Ledger.create(connection)
            connection.execute(_VERSION.insert().values(version=FORMAT_VERSION))
        elif steps := upgrades(name, found, FORMAT_VERSION, MIGRATIONS):
            connection.execute(_VERSION.update().values(version=FORMAT_VERSION))  # which begins the transaction
            for step in steps:
                step(connection)
