"""Staging a source's records aside, and publishing them in one transaction."""

import sqlite3
import time
from collections.abc import Collection, Iterable
from typing import Any

import msgspec
import numpy as np

from broker.formats.compression import compressed
from broker.model.errors import BrokerError
from broker.model.record import Entry, Record
from broker.registry.catalogue import Announce, Changes
from broker.registry.embedded.segment import Row, decoded, key_of, open_segments, write_segment


class SqliteDraft:
    def __init__(
        self, database: sqlite3.Connection, source: str, loaded: dict[int, dict[Any, Any]], announce: Announce
    ) -> None:
        self._database, self._source, self._loaded, self._announce = database, source, loaded, announce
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
            (
                (key_of(r.id), r.id, key_of(r.station_id or r.id), encode(r), compressed(original))
                for r, original in entries
            ),
        )
        self._database.execute("REPLACE INTO latest SELECT key, max(rowid) FROM staged GROUP BY key")
        self._database.execute("COMMIT")

    def absent(self) -> list[str]:
        select = "SELECT id FROM records WHERE source = ? AND withdrawn = 0 AND key NOT IN (SELECT key FROM latest)"
        return [id for (id,) in self._database.execute(select, (self._source,))]

    def publish(self, *, withdraw: Collection[str] = (), keep: Collection[str] = ()) -> Changes:
        run = self._database.execute
        run("BEGIN IMMEDIATE")
        (last,) = run("SELECT coalesce(max(id), 0) FROM publications").fetchone()
        publication = max(time.time_ns() // 1000, last + 1)
        self._database.executemany("DELETE FROM latest WHERE key = ?", ((key_of(id),) for id in keep))
        added, changed = dict[int, str](), dict[int, str]()
        renoted: list[tuple[int, int]] = []  # what differs never leaves the broker, so these keep their dates
        for key, id, known_id, was_withdrawn, old, new, row in run(
            """SELECT new.key, new.id, old.id, old.withdrawn, old.body, new.body, latest.row FROM latest
               JOIN staged AS new ON new.rowid = latest.row LEFT JOIN records AS old ON old.key = latest.key
               WHERE old.body IS NOT new.body OR old.original IS NOT new.original OR old.withdrawn"""
        ):
            if known_id not in (None, id):
                raise BrokerError(f"the ids {id} and {known_id} share a key in the catalogue")
            if not known_id or was_withdrawn:
                added[key] = id
            elif public_part(old) != public_part(new):
                changed[key] = id
            else:
                renoted.append((row, key))
        self._database.executemany(
            "UPDATE records SET (body, original) = (SELECT body, original FROM staged WHERE rowid = ?) WHERE key = ?",
            renoted,
        )
        self._choose(added | changed)
        run(
            """REPLACE INTO records SELECT new.key, id, ?, station, ?, 0, body, original
               FROM chosen JOIN latest USING (key) JOIN staged AS new ON new.rowid = latest.row ORDER BY chosen.key""",
            (self._source, publication),
        )
        # The body stays, so that the withdrawal is told in the views that held the record and in no other.
        bury = """UPDATE records SET withdrawn = 1, publication = ?, original = x''
                  WHERE key = ? AND source = ? AND withdrawn = 0"""
        withdrawn = {key_of(id): id for id in withdraw if run(bury, (publication, key_of(id), self._source)).rowcount}
        self._choose(withdrawn)
        if keys := [*added, *changed, *withdrawn]:
            self._index(len(keys), keys)
            run("INSERT INTO publications VALUES (?, ?)", (publication, int(time.time())))
        run("COMMIT")
        if keys:
            # A harvester that came just before the commit next asks for what is no older than its visit.
            run("UPDATE publications SET datestamp = ? WHERE id = ?", (int(time.time()), publication))
            self._announce(self._source, *(list(each.values()) for each in (added, changed, withdrawn)))
        return Changes(len(added), len(changed), len(withdrawn))

    def erase(self) -> None:
        run = self._database.execute
        run("BEGIN IMMEDIATE")
        if keys := [key for (key,) in run("SELECT key FROM records WHERE source = ?", (self._source,))]:
            run("DELETE FROM records WHERE source = ?", (self._source,))
            self._index(0, keys)
        run("COMMIT")

    def _choose(self, keys: Iterable[int]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO chosen VALUES (?)", ((key,) for key in sorted(keys)))

    def _index(self, size: int, replaced: list[int]) -> None:
        """The new segment absorbs those that are no larger than it, or mostly dead.

        So there are about log n segments, and a record is indexed again only when its segment doubles.
        """
        segments, dead = open_segments(self._database, self._loaded), np.array(replaced, np.int64)
        for segment in segments:
            segment.kill(dead)
        for segment in sorted(segments, key=lambda segment: np.count_nonzero(segment.alive)):
            living = np.count_nonzero(segment.alive)
            if living <= size or living < segment.size / 2:
                self._choose(segment.column("key")[segment.alive].tolist())
                segment.drop()
                size += living
        rows = self._database.execute(
            "SELECT station, key, publication, withdrawn, body FROM chosen CROSS JOIN records USING (key) ORDER BY 1, 2"
        )
        write_segment(self._database, (Row._make((*row[:4], decoded(row[4], row[2]))) for row in rows))


def public_part(body: bytes) -> Record:
    return msgspec.structs.replace(decoded(body, 0), inputs=(), access={}, warnings=())
