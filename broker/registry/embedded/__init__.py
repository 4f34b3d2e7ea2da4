"""The catalogue that needs no server: one SQLite file, searched as numpy columns.

Records are rows. Their index is a few immutable segments, each a set of columns and posting lists stored as
blobs. Publishing adds a segment and marks what it replaces as dead, in one transaction; a search reads in one
transaction too. So a search sees all of a harvest or none of it, and never waits for one.
"""

import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from broker.formats.compression import decompressed
from broker.model.fields import Field, Sort
from broker.model.query import Query
from broker.model.record import Record
from broker.model.time import Period
from broker.registry.catalogue import Announce, Change, Cursor, Draft, Groups, History, Page
from broker.registry.database import Database
from broker.registry.embedded.draft import SqliteDraft
from broker.registry.embedded.groups import grouped, shared_codes
from broker.registry.embedded.matching import Matcher
from broker.registry.embedded.ordering import Hits, by_fields, by_rank
from broker.registry.embedded.segment import TABLES, Rows, Segment, decoded, key_of, open_segments, seconds
from broker.registry.versions import Migrations

FORMAT_VERSION = 3
MIGRATIONS: Migrations = {}
_KEPT_SUMMARIES = 8
T = TypeVar("T")
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS records (
        key INTEGER PRIMARY KEY, id TEXT, source TEXT, station INTEGER, publication INTEGER, withdrawn INTEGER,
        body BLOB, original BLOB);
    CREATE INDEX IF NOT EXISTS records_by_source ON records (source, withdrawn);
    CREATE TABLE IF NOT EXISTS publications (id INTEGER PRIMARY KEY, datestamp INTEGER);
    {TABLES}
"""


class EmbeddedCatalogue:
    def __init__(self, path: Path, announce: Announce = lambda *_: None) -> None:
        self._announce = announce
        self._database = Database(path, FORMAT_VERSION, _SCHEMA, migrations=MIGRATIONS)
        self._loaded: dict[int, dict[object, object]] = {}  # each segment's columns, shared by all threads
        self._summaries: tuple[object, dict[object, Any]] = None, {}  # of one state of the catalogue
        self._summarising = threading.Lock()

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def draft(self, source: str) -> Iterator[Draft]:
        with self._database.connect() as database:
            yield SqliteDraft(database, source, self._loaded, self._announce)

    def copy_to(self, other: "EmbeddedCatalogue") -> None:
        """In one step, while both are in use."""
        with self._database.connect() as origin, other._database.connect() as target:
            origin.backup(target)

    def originals(self, ids: Sequence[str]) -> dict[str, bytes]:
        with self._database.transaction() as database:
            select = "SELECT original FROM records WHERE key = ? AND NOT withdrawn"
            return {id: decompressed(found) for id in ids for (found,) in database.execute(select, (key_of(id),))}

    def search(
        self,
        query: Query,
        *,
        limit: int,
        offset: int = 0,
        after: Cursor | None = None,
        order: Sequence[Sort] = (),
        facets: Sequence[Field] = (),
        per_station: bool = False,
    ) -> Page:
        hits, wanted = [], offset + limit + 1
        counts: dict[Field, Counter[str]] = {field: Counter() for field in facets}
        with self._database.transaction() as database:
            for segment in open_segments(database, self._loaded):
                matcher = Matcher(segment)
                rows = _rows(segment, matcher, query)
                if not len(rows):
                    continue
                for field in facets:
                    counts[field].update(segment.values(field).count(rows))
                if per_station:
                    station = segment.column("station")[rows]
                    rows = rows[np.append(True, station[1:] != station[:-1])]
                ranked = limit and not (per_station or order)
                hits.append(Hits(segment, rows, matcher.ranks(query, rows) if ranked else None))
            total, found = sum(len(each.rows) for each in hits), np.empty((0, 3), np.int64)
            if per_station:
                after = after and Cursor(0, after.station, np.iinfo(np.int64).max)
            if hits and limit:
                found = by_fields(hits, order, wanted) if order else by_rank(hits, after, wanted)
            if per_station and len(hits) > 1:
                found = found[np.sort(np.unique(found[:, 1], return_index=True)[1])]
                stations = np.concatenate([each.segment.column("station")[each.rows] for each in hits])
                total = np.count_nonzero(np.diff(np.sort(stations, kind="stable"))) + 1
            page = found[offset : offset + limit].tolist()
            select = "SELECT body, publication FROM records WHERE key = ?"
            records = [decoded(*database.execute(select, (key,)).fetchone()) for *_, key in page]
        return Page(
            total,
            records,
            {field: dict(sorted(each.items(), key=lambda item: (-item[1], item[0]))) for field, each in counts.items()},
            Cursor(*page[-1]) if len(found) >= wanted else None,
        )

    def groups(self, query: Query, by: Field | None = None) -> Groups:
        return self._summary(query, by, partial(grouped, by=by))

    def shared_codes(self, query: Query) -> set[str]:
        return self._summary(query, shared_codes, shared_codes)

    def _summary(self, query: Query, kind: object, summarise: Callable[[list[Hits]], T]) -> T:
        """A map asks for the same one for each of its tiles, so the latest are kept until the catalogue changes."""
        with self._database.transaction() as database:
            segments = open_segments(database, self._loaded)
            state, key = [(each.id, np.count_nonzero(each.alive)) for each in segments], (query, kind)
            if self._summaries[0] != state:
                self._summaries = state, {}
            kept = self._summaries[1]
            if (found := kept.get(key)) is None:
                with self._summarising:  # each takes much memory, and a crowd asks for the same one
                    if (found := kept.get(key)) is None:
                        found = summarise([Hits(each, _rows(each, Matcher(each), query)) for each in segments])
                        for old in list(kept)[: 1 - _KEPT_SUMMARIES]:
                            del kept[old]
                        kept[key] = found
        return found

    def records(self, keys: Iterable[int]) -> list[Record]:
        with self._database.transaction() as database:
            select = "SELECT body, publication FROM records WHERE key = ?"
            return [decoded(*row) for key in keys for row in database.execute(select, (key,))]

    def history(self, query: Query, period: Period, *, limit: int, after: Cursor | None = None) -> History:
        hits, changes = [], []
        with self._database.transaction() as database:
            publications = self._publications(database, period)
            for segment in open_segments(database, self._loaded):
                mask = Matcher(segment).match(query) & segment.alive
                if publications is not None:
                    mask &= np.isin(segment.column("publication"), publications)
                hits.append(Hits(segment, np.flatnonzero(mask)))
            found = by_rank(hits, after, limit + 1).tolist() if hits else []
            select = """SELECT body, publication, datestamp, withdrawn
                        FROM records JOIN publications ON publications.id = publication WHERE key = ?"""
            for *_, key in found[:limit]:
                body, publication, datestamp, withdrawn = database.execute(select, (key,)).fetchone()
                changes.append(
                    Change(decoded(body, publication), datetime.fromtimestamp(datestamp, UTC), bool(withdrawn))
                )
        total = sum(len(each.rows) for each in hits)
        return History(total, changes, Cursor(*found[limit - 1]) if len(found) > limit else None)

    @staticmethod
    def _publications(database: sqlite3.Connection, period: Period) -> Rows | None:
        if period == Period():
            return None
        bounds = seconds(period.start or datetime.min), seconds(period.end or datetime.max)
        found = database.execute("SELECT id FROM publications WHERE datestamp BETWEEN ? AND ?", bounds)
        return np.array([id for (id,) in found], np.int64)


def _rows(segment: Segment, matcher: Matcher, query: Query) -> Rows:
    return np.flatnonzero(matcher.match(query) & segment.alive & ~segment.column("withdrawn"))
