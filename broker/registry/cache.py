"""The values that have passed through the broker, and what it has learned from them. All of it can be fetched again."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from broker.model.time import Days
from broker.registry.database import Database

FORMAT_VERSION = 1
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS windows (
        id INTEGER PRIMARY KEY, source TEXT, series TEXT, start INTEGER, stop INTEGER, fetched REAL, used INTEGER,
        size INTEGER);
    CREATE INDEX IF NOT EXISTS windows_by_series ON windows (series);
    CREATE INDEX IF NOT EXISTS windows_by_use ON windows (used);
    CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, data BLOB);
    CREATE TABLE IF NOT EXISTS total (size INTEGER);
    INSERT INTO total VALUES (0);
    CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON windows BEGIN UPDATE total SET size = size + new.size; END;
    CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON windows
        BEGIN DELETE FROM contents WHERE id = old.id; UPDATE total SET size = size - old.size; END;
    CREATE TABLE IF NOT EXISTS lessons (series TEXT PRIMARY KEY, source TEXT, learned REAL, data BLOB);
"""
_OVERLAPPING = "series = ? AND stop > ? AND start < ?"
_LESSON_SECONDS = 90 * 86400  # or a series that was once incomplete would never be looked at again


class Stored(NamedTuple):
    days: Days
    fetched: float
    data: bytes = b""


class Cache:
    """A series' windows never overlap."""

    def __init__(self, path: Path, most_bytes: int) -> None:
        self._database = Database(path, FORMAT_VERSION, _SCHEMA, "PRAGMA synchronous = NORMAL;")
        self.most_bytes = most_bytes
        self._writing = threading.Lock()  # SQLite's own waiting sleeps far longer than a write takes

    def close(self) -> None:
        self._database.close()

    def outline(self, series: str, days: Days) -> list[Stored]:
        """The windows that overlap the days, in order, without their data."""
        with self._database.transaction() as database:
            select = f"SELECT start, stop, fetched FROM windows WHERE {_OVERLAPPING} ORDER BY start"
            return [Stored(Days(*row[:2]), row[2]) for row in database.execute(select, (series, *days))]

    def read(self, series: str, days: Days) -> list[Stored]:
        select = f"SELECT start, stop, fetched, data, used FROM windows JOIN contents USING (id) WHERE {_OVERLAPPING}"
        with self._database.transaction() as database:
            rows = database.execute(select, (series, *days)).fetchall()
        if any(used != _minute() for *_, used in rows):
            with self._writing, self._database.transaction(writing=True) as database:
                database.execute(f"UPDATE windows SET used = ? WHERE {_OVERLAPPING}", (_minute(), series, *days))
        return sorted(Stored(Days(*row[:2]), *row[2:4]) for row in rows)

    def replace(self, source: str, series: str, days: Days, change: Callable[[list[Stored]], list[Stored]]) -> None:
        """The windows that overlap the days give way to what `change` makes of them, and the least used to those."""
        select = f"SELECT start, stop, fetched, data FROM windows JOIN contents USING (id) WHERE {_OVERLAPPING}"
        with self._writing, self._database.transaction(writing=True) as database:
            run = database.execute
            windows = change(sorted(Stored(Days(*row[:2]), *row[2:]) for row in run(select, (series, *days))))
            run(f"DELETE FROM windows WHERE {_OVERLAPPING}", (series, *days))
            for window in windows:
                if len(window.data) <= min(self.most_bytes // 2, 1 << 29):
                    facts = (source, series, *window.days, window.fetched, _minute(), len(window.data))
                    added = run("INSERT INTO windows VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", facts)
                    run("INSERT INTO contents VALUES (?, ?)", (added.lastrowid, window.data))
            while run("SELECT size FROM total").fetchone()[0] > self.most_bytes:
                run("DELETE FROM windows WHERE id = (SELECT id FROM windows ORDER BY used, id LIMIT 1)")

    def drop(self, id: str) -> None:
        """The windows of every series whose name is this id, a space and more."""
        with self._writing, self._database.transaction(writing=True) as database:
            database.execute("DELETE FROM windows WHERE series > ? AND series < ?", (f"{id} ", f"{id}!"))

    def forget(self, source: str, *, lessons: bool) -> None:
        with self._writing, self._database.transaction(writing=True) as database:
            for table in ("windows", "lessons")[: 1 + lessons]:
                database.execute(f"DELETE FROM {table} WHERE source = ?", (source,))

    def learn(self, source: str, series: str, change: Callable[[bytes], bytes]) -> None:
        with self._writing, self._database.transaction(writing=True) as database:
            select = "SELECT data FROM lessons WHERE series = ? AND learned > ?"
            (old,) = database.execute(select, (series, time.time() - _LESSON_SECONDS)).fetchone() or (b"",)
            database.execute("REPLACE INTO lessons VALUES (?, ?, ?, ?)", (series, source, time.time(), change(old)))

    def lessons(self, series: Iterable[str]) -> dict[str, bytes]:
        select, since = (
            "SELECT series, data FROM lessons WHERE series = ? AND learned > ?",
            time.time() - _LESSON_SECONDS,
        )
        with self._database.transaction() as database:
            return dict(row for id in series for row in database.execute(select, (id, since)))

    def all_lessons(self, sources: Collection[str]) -> Iterator[tuple[str, bytes]]:
        with self._database.transaction() as database:
            select = "SELECT source, series, data FROM lessons WHERE learned > ?"
            yield from (
                row[1:] for row in database.execute(select, (time.time() - _LESSON_SECONDS,)) if row[0] in sources
            )


def _minute() -> int:
    return int(time.time()) // 60
