"""The catalogue that needs no server: one SQLite file, searched as numpy columns.

Records are rows. Their index is a few immutable segments, each a set of columns and posting lists stored as
blobs. Publishing adds a segment and marks what it replaces as dead, in one transaction; a search reads in one
transaction too. So a search sees all of a harvest or none of it, and never waits for one.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from broker.model.errors import BrokerError, NotFound
from broker.model.query import Field, Query
from broker.registry.catalogue import Cursor, Draft, Page
from broker.registry.embedded.draft import SqliteDraft
from broker.registry.embedded.matching import Matcher
from broker.registry.embedded.segment import DECODER, Rows, Segment, key_of, open_segments

FORMAT_VERSION = 1
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS records (
        key INTEGER PRIMARY KEY, id TEXT, source TEXT, station INTEGER, changed INTEGER, body BLOB, original BLOB);
    CREATE INDEX IF NOT EXISTS records_by_source ON records (source);
    CREATE TABLE IF NOT EXISTS segments (number INTEGER PRIMARY KEY, id INTEGER UNIQUE, size INTEGER, dead BLOB);
    CREATE TABLE IF NOT EXISTS columns (segment INTEGER, name TEXT, data BLOB, PRIMARY KEY (segment, name));
    CREATE TABLE IF NOT EXISTS postings (segment INTEGER, term TEXT, rows BLOB, PRIMARY KEY (segment, term));
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""


class EmbeddedCatalogue:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded: dict[int, dict[object, object]] = {}  # each segment's columns, shared by all threads
        with self._connect() as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise BrokerError(f"{path} was written by a newer hydrobroker; upgrade to open it")
            if not version:
                database.executescript(f"PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; {_SCHEMA}")

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=600, isolation_level=None)) as database:
                yield database
        except sqlite3.DatabaseError as error:
            raise BrokerError(f"the catalogue cannot be used: {error}") from error

    @contextmanager
    def draft(self, source: str) -> Iterator[Draft]:
        with self._connect() as database:
            yield SqliteDraft(database, source, self._loaded)

    def original(self, record_id: str) -> bytes:
        with self._connect() as database:
            found = database.execute("SELECT original FROM records WHERE key = ?", (key_of(record_id),)).fetchone()
        if not found:
            raise NotFound(f"there is no record {record_id!r}")
        return bytes(found[0])

    def search(
        self,
        query: Query,
        *,
        limit: int,
        offset: int = 0,
        after: Cursor | None = None,
        facets: Sequence[Field] = (),
        per_station: bool = False,
    ) -> Page:
        total, wanted = 0, offset + limit + 1
        counts: dict[Field, Counter[str]] = {field: Counter() for field in facets}
        best, stations = [np.empty((0, 3), np.int64)], [np.empty(0, np.int64)]
        with self._connect() as database:
            database.execute("BEGIN")
            for segment in open_segments(database, self._loaded):
                matcher = Matcher(segment)
                rows = np.flatnonzero(matcher.match(query) & segment.alive)
                if not len(rows):
                    continue
                total += len(rows)
                for field in facets:
                    counts[field].update(segment.count(field, rows))
                if per_station:
                    station = segment.column("station")[rows]
                    first = np.append(True, station[1:] != station[:-1])
                    rows = rows[first]
                    stations.append(station[first])
                    after = after and Cursor(0, after.station, np.iinfo(np.int64).max)
                if limit:
                    best.append(
                        _best(segment, rows, None if per_station else matcher.ranks(query, rows), after, wanted)
                    )
            found = np.concatenate(best)
            found = found[np.lexsort(found.T[::-1])]
            if per_station:
                found = found[np.unique(found[:, 1], return_index=True)[1]]
                total = np.count_nonzero(np.diff(np.sort(np.concatenate(stations), kind="stable"))) + (total > 0)
            page = found[offset : offset + limit].tolist()
            bodies = [database.execute("SELECT body FROM records WHERE key = ?", (key,)).fetchone() for *_, key in page]
        return Page(
            int(total),
            [DECODER.decode(body) for (body,) in bodies],
            {field: dict(sorted(each.items(), key=lambda item: (-item[1], item[0]))) for field, each in counts.items()},
            Cursor(*page[-1]) if len(found) >= wanted else None,
        )


def _best(segment: Segment, rows: Rows, ranks: NDArray[np.int16] | None, after: Cursor | None, wanted: int) -> Rows:
    """The cursors of the first rows that follow `after`. A segment's rows are already in the order of their keys."""
    station, key = segment.column("station"), segment.column("key")
    if ranks is None:
        ranks = np.zeros(len(rows), np.int16)
    if after:
        low, high = np.searchsorted(station, after.station), np.searchsorted(station, after.station, "right")
        passed = np.searchsorted(rows, low + np.searchsorted(key[low:high], after.record, "right"))
        follows = ranks >= after.rank
        follows[:passed] = ranks[:passed] > after.rank
        rows, ranks = rows[follows], ranks[follows]
    chosen = np.argsort(ranks, kind="stable")[:wanted] if ranks.any() else np.arange(min(wanted, len(rows)))
    return np.column_stack([ranks[chosen], station[rows[chosen]], key[rows[chosen]]])
