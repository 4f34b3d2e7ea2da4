"""The values that have passed through the broker, and what it has learned from them.

All of it can be fetched again, so a cache that fails is passed by, and one that is damaged starts anew.
"""

import logging
import secrets
import threading
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from broker.model.errors import BrokerError
from broker.model.time import Days
from broker.registry.database import Damaged, Database, SharedDatabase
from broker.registry.shelf import Storage

FORMAT_VERSION = 2
# In the SQL that SQLite and PostgreSQL share. With shared storage, a window's data are a file there.
SCHEMA = """
    CREATE TABLE IF NOT EXISTS windows (
        id TEXT PRIMARY KEY, source TEXT, record TEXT, series TEXT, start BIGINT, stop BIGINT, fetched FLOAT,
        used BIGINT, added FLOAT, size BIGINT, checksum BIGINT);
    CREATE INDEX IF NOT EXISTS windows_by_series ON windows (series);
    CREATE INDEX IF NOT EXISTS windows_by_record ON windows (record);
    CREATE INDEX IF NOT EXISTS windows_by_use ON windows (used, added);
    CREATE TABLE IF NOT EXISTS contents (id TEXT PRIMARY KEY, data BYTEA);
    CREATE TABLE IF NOT EXISTS total (id BIGINT PRIMARY KEY, size BIGINT);
    INSERT INTO total VALUES (0, 0) ON CONFLICT DO NOTHING;
    CREATE TABLE IF NOT EXISTS lessons (series TEXT PRIMARY KEY, source TEXT, learned FLOAT, data BYTEA);
"""
_OVERLAPPING = "series = ? AND stop > ? AND start < ?"
_LESSON_SECONDS = 90 * 86400  # or a series that was once incomplete would never be looked at again
log = logging.getLogger("hydrobroker")


class Stored(NamedTuple):
    days: Days
    fetched: float
    data: bytes = b""


class Cache:
    """A series' windows never overlap. Its name is its record's id, a space and more."""

    def __init__(self, database: Database | SharedDatabase, most_bytes: int, storage: Storage | None = None) -> None:
        self._database, self.most_bytes, self._storage = database, most_bytes, storage
        self._turn = threading.Lock()  # SQLite's own waiting sleeps far longer than a write takes

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _optional(self) -> Iterator[None]:
        try:
            yield
        except BrokerError as error:
            log.warning("the cache is passed by: %s", error)
            if isinstance(error, Damaged) and isinstance(self._database, Database):
                with suppress(BrokerError, OSError):
                    self._database.start_anew()

    @contextmanager
    def _writing(self) -> Iterator[Any]:
        with self._turn, self._database.transaction(writing=True) as database:
            database.execute("UPDATE total SET size = size")  # writers take turns
            yield database

    def outline(self, series: str, days: Days) -> list[Stored]:
        """The windows that overlap the days, in order, without their data."""
        with self._optional(), self._database.transaction() as database:
            select = f"SELECT start, stop, fetched FROM windows WHERE {_OVERLAPPING} ORDER BY start"
            return [Stored(Days(*row[:2]), row[2]) for row in database.execute(select, (series, *days))]
        return []

    def _windows(self, database: Any, series: str, days: Days) -> tuple[list[Stored], bool]:
        """Those that are intact, and whether their last use needs noting."""
        columns = "start, stop, fetched, used, id, checksum, data"
        select = f"SELECT {columns} FROM windows LEFT JOIN contents USING (id) WHERE {_OVERLAPPING} ORDER BY start"
        found, unused = [], False
        for start, stop, fetched, used, id, checksum, data in database.execute(select, (series, *days)).fetchall():
            if data is None and self._storage:
                with suppress(FileNotFoundError), self._storage.opened(f"cache/{id}", "rb") as file:
                    data = file.read()
            if isinstance(data, bytes | memoryview) and zlib.crc32(data) == checksum:
                found.append(Stored(Days(start, stop), fetched, bytes(data)))
                unused |= used != _minute()
        return found, unused

    def read(self, series: str, days: Days) -> list[Stored]:
        found = list[Stored]()
        with self._optional():
            with self._database.transaction() as database:
                found, unused = self._windows(database, series, days)
            if unused:
                with self._writing() as database:
                    database.execute(f"UPDATE windows SET used = ? WHERE {_OVERLAPPING}", (_minute(), series, *days))
        return found

    def replace(self, source: str, series: str, days: Days, change: Callable[[list[Stored]], list[Stored]]) -> None:
        """The windows that overlap the days give way to what `change` makes of them, and the least used to those."""
        with self._optional(), self._writing() as database:
            windows = change(self._windows(database, series, days)[0])
            self._remove(database, _OVERLAPPING, series, *days)
            for window in (each for each in windows if len(each.data) <= min(self.most_bytes // 2, 1 << 29)):
                names, data = (id := secrets.token_hex(16), source, series.partition(" ")[0], series), window.data
                facts = (*window.days, window.fetched, _minute(), time.time(), len(data), zlib.crc32(data))
                database.execute(f"INSERT INTO windows VALUES ({', '.join('?' * 11)})", (*names, *facts))
                database.execute("UPDATE total SET size = size + ?", (len(data),))
                if self._storage:
                    with self._storage.opened(f"cache/{id}", "wb") as file:
                        file.write(data)
                else:
                    database.execute("INSERT INTO contents VALUES (?, ?)", (id, data))
            while database.execute("SELECT size FROM total").fetchone()[0] > self.most_bytes:
                if not self._remove(database, "id = (SELECT id FROM windows ORDER BY used, added LIMIT 1)"):
                    break

    def _remove(self, database: Any, condition: str, *arguments: object) -> int:
        rows = database.execute(f"SELECT id, size FROM windows WHERE {condition}", arguments).fetchall()
        for id, size in rows:
            for table in ("windows", "contents"):
                database.execute(f"DELETE FROM {table} WHERE id = ?", (id,))
            database.execute("UPDATE total SET size = size - ?", (size,))
            if self._storage:
                self._storage.remove(f"cache/{id}")
        return len(rows)

    def drop(self, record_id: str) -> None:
        with self._optional(), self._writing() as database:
            self._remove(database, "record = ?", record_id)

    def forget(self, source: str, *, lessons: bool) -> None:
        with self._writing() as database:
            self._remove(database, "source = ?", source)
            if lessons:
                database.execute("DELETE FROM lessons WHERE source = ?", (source,))

    def size(self) -> int:
        with self._optional(), self._database.transaction() as database:
            return int(database.execute("SELECT size FROM total").fetchone()[0])
        return 0

    def learn(self, source: str, series: str, change: Callable[[bytes], bytes]) -> None:
        with self._optional(), self._writing() as database:
            select = "SELECT data FROM lessons WHERE series = ? AND learned > ?"
            (old,) = database.execute(select, (series, time.time() - _LESSON_SECONDS)).fetchone() or (b"",)
            database.execute("DELETE FROM lessons WHERE series = ?", (series,))
            database.execute(
                "INSERT INTO lessons VALUES (?, ?, ?, ?)", (series, source, time.time(), change(bytes(old)))
            )

    def lessons(self, series: Iterable[str]) -> dict[str, bytes]:
        select, since = "SELECT data FROM lessons WHERE series = ? AND learned > ?", time.time() - _LESSON_SECONDS
        with self._optional(), self._database.transaction() as database:
            return {id: bytes(data) for id in series for (data,) in database.execute(select, (id, since))}
        return {}

    def all_lessons(self, sources: Collection[str]) -> Iterator[tuple[str, bytes]]:
        with self._optional(), self._database.transaction() as database:
            rows = database.execute(
                "SELECT source, series, data FROM lessons WHERE learned > ?", (time.time() - _LESSON_SECONDS,)
            )
            yield from ((series, bytes(data)) for source, series, data in rows if source in sources)


def _minute() -> int:
    return int(time.time()) // 60
