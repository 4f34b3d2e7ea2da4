"""An SQLite file that threads and processes share."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from broker.model.errors import BrokerError

_KEPT_CONNECTIONS = 8


class Database:
    def __init__(self, path: Path, version: int, schema: str, pragmas: str = "") -> None:
        """`pragmas` are for each connection."""
        self._path, self._pragmas = path, pragmas
        self._idle: list[sqlite3.Connection] = []  # opening one takes as long as a search
        with self.connect() as database:
            (found,) = database.execute("PRAGMA user_version").fetchone()
            if not found:
                database.executescript(
                    f"""PRAGMA page_size = 16384; PRAGMA journal_mode = WAL;
                    BEGIN IMMEDIATE; {schema} PRAGMA user_version = {version}; COMMIT;"""
                )
            elif found != version:
                raise BrokerError(f"{path} was written by a newer or an unreleased hydrobroker, in format {found}")

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._path, timeout=600, isolation_level=None, check_same_thread=False)
        database.executescript(f"PRAGMA journal_size_limit = 100000000; {self._pragmas}")
        return database

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise BrokerError(f"the {self._path.stem} cannot be used: {error} ({self._path.name})") from error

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
