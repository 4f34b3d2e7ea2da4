"""Staging a source's records aside, and publishing them in one transaction."""

import sqlite3
import time
from collections.abc import Collection, Iterable
from typing import Any

import msgspec
import numpy as np

from broker.model.errors import BrokerError
from broker.model.record import Entry
from broker.registry.catalogue import Changes
from broker.registry.embedded.segment import Rows, key_of, open_segments, write_segment


class SqliteDraft:
    def __init__(self, database: sqlite3.Connection, source: str, loaded: dict[int, dict[Any, Any]]) -> None:
        self._database, self._source, self._loaded = database, source, loaded
        database.executescript(
            """
            PRAGMA cache_size = -100000;
            CREATE TEMP TABLE staged (key INTEGER, id TEXT, station INTEGER, body BLOB, original BLOB);
            CREATE TEMP TABLE latest (key INTEGER PRIMARY KEY, row INTEGER);
            CREATE TEMP TABLE chosen (key INTEGER PRIMARY KEY);
            """
        )

    def add(self, entries: Iterable[Entry]) -> None:
        encode = msgspec.msgpack.Encoder().encode
        self._database.execute("BEGIN")
        self._database.executemany(
            "INSERT INTO staged VALUES (?, ?, ?, ?, ?)",
            ((key_of(r.id), r.id, key_of(r.station_id or r.id), encode(r), original) for r, original in entries),
        )
        self._database.execute("REPLACE INTO latest SELECT key, max(rowid) FROM staged GROUP BY key")
        self._database.execute("COMMIT")

    def absent(self) -> list[str]:
        select = "SELECT id FROM records WHERE source = ? AND key NOT IN (SELECT key FROM latest)"
        return [id for (id,) in self._database.execute(select, (self._source,))]

    def publish(self, *, withdraw: Collection[str] = (), keep: Collection[str] = ()) -> Changes:
        run = self._database.execute
        run("BEGIN IMMEDIATE")
        self._database.executemany("DELETE FROM latest WHERE key = ?", ((key_of(id),) for id in keep))
        added: list[int] = []
        changed: list[int] = []
        for key, id, known_id in run(
            """SELECT new.key, new.id, old.id FROM latest
               JOIN staged AS new ON new.rowid = latest.row LEFT JOIN records AS old ON old.key = latest.key
               WHERE old.body IS NOT new.body OR old.original IS NOT new.original"""
        ):
            if known_id not in (None, id):
                raise BrokerError(f"the ids {id} and {known_id} share a key in the catalogue")
            (changed if known_id else added).append(key)
        self._choose(added + changed)
        run(
            """REPLACE INTO records SELECT new.key, id, ?, station, ?, body, original
               FROM chosen JOIN latest USING (key) JOIN staged AS new ON new.rowid = latest.row ORDER BY chosen.key""",
            (self._source, int(time.time())),
        )
        delete = "DELETE FROM records WHERE key = ? AND source = ?"
        withdrawn = [key for key in map(key_of, withdraw) if run(delete, (key, self._source)).rowcount]
        self._index(len(added) + len(changed), np.array(changed + withdrawn, np.int64))
        run("COMMIT")
        return Changes(len(added), len(changed), len(withdrawn))

    def _choose(self, keys: Iterable[int]) -> None:
        self._database.executemany("INSERT INTO chosen VALUES (?)", ((key,) for key in sorted(keys)))

    def _index(self, size: int, dead: Rows) -> None:
        """The new segment absorbs those that are no larger than it, or mostly dead.

        So there are about log n segments, and a record is indexed again only when its segment doubles.
        """
        segments = open_segments(self._database, self._loaded)
        for segment in segments if len(dead) else ():
            segment.kill(dead)
        for segment in sorted(segments, key=lambda segment: np.count_nonzero(segment.alive)):
            living = np.count_nonzero(segment.alive)
            if living <= size or living < segment.size / 2:
                self._choose(segment.column("key")[segment.alive].tolist())
                segment.drop()
                size += living
        write_segment(
            self._database,
            self._database.execute(
                "SELECT station, key, body FROM chosen CROSS JOIN records USING (key) ORDER BY 1, 2"
            ),
        )
