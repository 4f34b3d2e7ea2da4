"""The operator's sources, views, tokens and workflows, the reports of harvests, and the ledger of jobs."""

import secrets
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
import sqlalchemy as sa

from broker.model.errors import BrokerError, NotFound, UsageError
from broker.model.sensor import Sensor
from broker.model.source import HarvestReport, Source
from broker.model.workflow import Definition, Deployment, Recipient
from broker.registry import pushed
from broker.registry.ledger import Ledger
from broker.registry.tokens import Caller
from broker.registry.views import View

T = TypeVar("T")

FORMAT_VERSION = 4
_METADATA = sa.MetaData()
_VERSION = sa.Table("format", _METADATA, sa.Column("version", sa.Integer, nullable=False))
_TABLES = {
    name: sa.Table(
        f"{name}s", _METADATA, sa.Column("id", sa.Text, primary_key=True), sa.Column("body", sa.Text, nullable=False)
    )
    for name in (
        "source",
        "view",
        "token",
        "harvest",
        "removal",
        "fact",
        "workflow",
        "definition",
        "recipient",
        "sensor",
    )
}


class Store(Generic[T]):
    """Documents of one type, by id. Every read asks the database, so other processes' changes show at once."""

    def __init__(self, engine: sa.Engine, name: str, kind: type[T]) -> None:
        self._engine, self._name, self._table = engine, name, _TABLES[name]
        self._all = self._table.select().order_by("id")  # every request runs it
        self._decode = msgspec.json.Decoder(kind).decode

    def all(self) -> dict[str, T]:
        with self._engine.connect() as connection:
            return {id: self._decode(body) for id, body in connection.execute(self._all)}

    def find(self, id: str) -> T | None:
        with self._engine.connect() as connection:
            body = connection.scalar(sa.select(self._table.c.body).where(self._table.c.id == id))
        return None if body is None else self._decode(body)

    def get(self, id: str) -> T:
        if (found := self.find(id)) is None:
            raise NotFound(f"there is no {self._name} {id!r}")
        return found

    def put(self, id: str, document: T, *, replace: bool = True) -> None:
        try:
            with self._engine.begin() as connection:
                if replace:
                    connection.execute(self._table.delete().where(self._table.c.id == id))
                connection.execute(self._table.insert().values(id=id, body=msgspec.json.encode(document).decode()))
        except sa.exc.IntegrityError:
            raise UsageError(f"there is already a {self._name} {id!r}") from None

    def change(self, id: str, change: Callable[[T], T]) -> None:
        """Does nothing if the document is removed meanwhile."""
        if (found := self.find(id)) is not None:
            body = msgspec.json.encode(change(found)).decode()
            with self._engine.begin() as connection:
                connection.execute(self._table.update().where(self._table.c.id == id).values(body=body))

    def remove(self, id: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(self._table.delete().where(self._table.c.id == id))


class State:
    def __init__(self, path: Path) -> None:
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)), connect_args={"timeout": 60}, max_overflow=-1
        )
        try:
            with self.engine.begin() as connection:
                version = self._version(connection)
        except sa.exc.DatabaseError as error:
            raise BrokerError(f"{path} cannot be used: {error.orig}") from error
        if version != FORMAT_VERSION:
            raise BrokerError(f"{path} was written by a newer or an unreleased hydrobroker, in format {version}")
        self.sources = Store(self.engine, "source", Source)
        self.views = Store(self.engine, "view", View)
        self.tokens = Store(self.engine, "token", Caller)  # by the hash of the secret
        self.harvests = Store(self.engine, "harvest", HarvestReport)  # each source's latest
        self.removals = Store(self.engine, "removal", datetime)  # of public sources, whose withdrawals are still told
        self.deployments = Store(self.engine, "workflow", Deployment)
        self.definitions = Store(self.engine, "definition", Definition)
        self.recipients = Store(self.engine, "recipient", Recipient)
        self.sensors = Store(self.engine, "sensor", Sensor)  # by their sources and procedures
        self.pushed = pushed.PushedStore(self.engine)
        self.ledger = Ledger(self.engine)
        facts = Store(self.engine, "fact", str)
        for name, size in (("identity", 8), ("key", 32)):
            if not facts.find(name):
                facts.put(name, secrets.token_hex(size))
        self.identity = facts.get("identity")  # by which it knows a search that has come back to it
        self.key = facts.get("key").encode()  # which signs what only this broker can have made

    @staticmethod
    def _version(connection: sa.Connection) -> int:
        if not sa.inspect(connection).has_table("format") or not connection.scalar(_VERSION.select()):
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            _METADATA.create_all(connection)
            pushed.TABLES.create_all(connection)
            Ledger.create(connection)
            connection.execute(_VERSION.insert().values(version=FORMAT_VERSION))
        return int(connection.scalar(_VERSION.select()))
