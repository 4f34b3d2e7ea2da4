"""Plain SQL: on an SQLite file that threads and processes share, or on the state's server."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from broker.model.errors import Unavailable
from broker.registry.versions import Migrations, upgrades

_KEPT_CONNECTIONS = 8


class Damaged(Unavailable):
    pass


def stored_version(path: Path) -> int:
    """Without changing anything. It is 0 if the file is absent, new or damaged."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as database:
            return int(database.execute("PRAGMA user_version").fetchone()[0])
    except sqlite3.DatabaseError:
        return 0


class Database:
    def __init__(
        self, path: Path, version: int, schema: str, pragmas: str = "", migrations: Migrations | None = None
    ) -> None:
        """`pragmas` are for each connection. With no `migrations`, what it holds can be had again."""
        self.path, self._pragmas = path, pragmas
        self._creation = f"""PRAGMA page_size = 16384; PRAGMA journal_mode = WAL;
            BEGIN IMMEDIATE; {schema} PRAGMA user_version = {version}; COMMIT;"""
        self._idle: list[sqlite3.Connection] = []  # opening one takes as long as a search
        if (found := stored_version(path)) < version and migrations is None:
            self.start_anew()
        elif not found:
            with self.connect() as database:
                database.executescript(self._creation)
        elif steps := upgrades(path, found, version, migrations or {}):
            with self.transaction(writing=True) as database:
                for step in steps:
                    step(database)
                database.execute(f"PRAGMA user_version = {version}")

    def start_anew(self) -> None:
        self.close()
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        with self.connect() as database:
            database.executescript(self._creation)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(self.path, timeout=600, isolation_level=None, check_same_thread=False)
        database.executescript(f"PRAGMA journal_size_limit = 100000000; {self._pragmas}")
        return database

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            damaged = any(each in str(error) for each in ("malformed", "not a database", "no such table"))
            kind = Damaged if damaged else Unavailable
            raise kind(f"the {self.path.stem} cannot be used: {error} ({self.path.name})") from error

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        """A connection of the caller's own."""
        with self._explained(), closing(self._open()) as database:
            yield database

    @contextmanager
    def transaction(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        with self._explained():
            try:
                database = self._idle.pop()
            except IndexError:
                database = self._open()
            try:
                database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield database
                database.commit()
            finally:
                database.rollback()
                (self._idle.append if len(self._idle) < _KEPT_CONNECTIONS else sqlite3.Connection.close)(database)


class SharedDatabase:
    """The same transactions on PostgreSQL, through an SQLAlchemy engine."""

    def __init__(self, engine: Any, schema: str) -> None:
        self._engine = engine
        with self.transaction() as database:
            if not database.execute("SELECT to_regclass('lessons')").fetchone()[0]:
                database.execute(schema)

    def close(self) -> None:
        """The engine is the state's."""

    @contextmanager
    def transaction(self, *, writing: bool = False) -> Iterator["_Statements"]:
        with self._engine.begin() as connection:
            yield _Statements(connection)


class _Statements:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def execute(self, statement: str, arguments: Sequence[object] = ()) -> Any:
        return self._connection.exec_driver_sql(statement.replace("?", "%s"), tuple(arguments))
