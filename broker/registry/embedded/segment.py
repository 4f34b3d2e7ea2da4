"""An immutable index of some records, whose rows are sorted by station and key."""

import hashlib
import secrets
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from broker.model.fields import Field
from broker.model.record import Kind, Record
from broker.model.text import index_terms
from broker.model.time import naive_utc
from broker.registry.embedded.values import Mask, Texts, Values, ValuesWriter

Rows = NDArray[np.int64]

TABLES = """
    CREATE TABLE IF NOT EXISTS segments (number INTEGER PRIMARY KEY, id INTEGER UNIQUE, size INTEGER, dead BLOB);
    CREATE TABLE IF NOT EXISTS columns (
        segment INTEGER, name TEXT, start INTEGER, data BLOB, PRIMARY KEY (segment, name, start));
    CREATE TABLE IF NOT EXISTS postings (segment INTEGER, term TEXT, rows BLOB, PRIMARY KEY (segment, term));
"""
ANYWHERE, IN_TITLE = " ", "^"  # what a word's term starts with
_DECODER = msgspec.msgpack.Decoder(Record)
_NUMBERS = ("station", "key", "publication", "withdrawn")
_MEASURES = ("west", "south", "east", "north", "start", "end")
_NO_BOX = (np.nan,) * 4
_EPOCH = datetime(1970, 1, 1)
_KEPT_MASKS = 32
_BATCH = 5000
_PART = 1 << 26  # SQLite holds no blob over 1 GB


class Row(NamedTuple):
    station: int
    key: int
    publication: int
    withdrawn: int
    record: Record


def key_of(identifier: str) -> int:
    digest = hashlib.blake2b(identifier.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> 1


def seconds(moment: datetime) -> float:
    return (naive_utc(moment) - _EPOCH) / timedelta(seconds=1)


def decoded(body: bytes, publication: int) -> Record:
    """A publication is named by the microsecond at which it began."""
    changed = datetime.fromtimestamp(publication // 1_000_000, UTC)
    return msgspec.structs.replace(_DECODER.decode(body), changed=changed)


class Segment:
    def __init__(self, database: sqlite3.Connection, id: int, size: int, dead: bytes, loaded: dict[Any, Any]) -> None:
        self._database, self.id, self.size, self._loaded = database, id, size, loaded
        self.alive = ~self.mask(np.frombuffer(dead, "<i4"))  # not replaced by a later segment

    def mask(self, rows: NDArray[Any]) -> Mask:
        mask = np.zeros(self.size, bool)
        mask[rows] = True
        return mask

    def _blob(self, name: str) -> bytes:
        if name not in self._loaded:
            select = "SELECT data FROM columns WHERE segment = ? AND name = ? ORDER BY start"
            self._loaded[name] = b"".join([part for (part,) in self._database.execute(select, (self.id, name))])
        return self._loaded[name]  # type: ignore[no-any-return]

    def column(self, name: str) -> NDArray[Any]:
        return np.frombuffer(self._blob(name), "<f8" if name in _MEASURES else bool if name == "withdrawn" else "<i8")

    def values(self, field: Field) -> Values:
        return Values(field, self._blob)

    def holding(self, term: str, *, prefix: bool = False) -> Mask:
        last = term + "\U0010ffff" * prefix
        return self._posted("term BETWEEN ? AND ?", term, last)

    def holding_like(self, pattern: str) -> Mask:
        words = Texts(self._blob("words offsets"), self._blob("words"))
        terms = [ANYWHERE + words[place] for place in words.like(pattern).tolist()]
        return self._posted("term IN (SELECT value FROM json_each(?))", msgspec.json.encode(terms).decode())

    def _posted(self, condition: str, *arguments: str) -> Mask:
        found = self._database.execute(
            f"SELECT rows FROM postings WHERE segment = ? AND {condition}", (self.id, *arguments)
        )
        return self.mask(np.frombuffer(b"".join([blob for (blob,) in found]), "<i4"))

    def remembered(self, key: object, compute: Callable[[], Mask]) -> Mask:
        """For masks that are slow to make and often asked for, such as a view's outline."""
        kept = self._loaded.setdefault("masks", {})
        if (mask := kept.get(key)) is None:
            if len(kept) >= _KEPT_MASKS:
                kept.clear()
            mask = kept[key] = compute()
        return mask  # type: ignore[no-any-return]

    def kill(self, keys: Rows) -> None:
        if (dying := np.isin(self.column("key"), keys) & self.alive).any():
            self.alive &= ~dying
            dead = np.flatnonzero(~self.alive).astype("<i4").tobytes()
            self._database.execute("UPDATE segments SET dead = ? WHERE id = ?", (dead, self.id))

    def drop(self) -> None:
        for table, column in (("segments", "id"), ("columns", "segment"), ("postings", "segment")):
            self._database.execute(f"DELETE FROM {table} WHERE {column} = ?", (self.id,))


def open_segments(database: sqlite3.Connection, loaded: dict[int, dict[Any, Any]]) -> list[Segment]:
    """The segments of the connection's transaction, oldest first. `loaded` forgets those that are gone."""
    rows = database.execute("SELECT id, size, dead FROM segments ORDER BY number").fetchall()
    for gone in set(loaded) - {id for id, _, _ in rows}:
        loaded.pop(gone, None)
    return [Segment(database, id, size, dead, loaded.setdefault(id, {})) for id, size, dead in rows]


def write_segment(database: sqlite3.Connection, rows: Iterable[Row]) -> None:
    """Index the rows, which come in the order of station and key."""
    numbers, measures, size = array("q"), array("d"), 0
    # Records repeat their texts, so each distinct one is gathered first and split into terms once.
    titles: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
    texts: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
    writers, rows = [ValuesWriter(field) for field in Field], iter(rows)
    while batch := list(islice(rows, _BATCH)):
        for *keys, record in batch:
            numbers.extend(keys)
            measures.extend((*(record.bbox or _NO_BOX), *span_of(record)))
            for title in Field.TITLE.reader(record):
                titles[title].append(size)
            for text in texts_of(record):
                texts[text].append(size)
            size += 1
        records = [row.record for row in batch]
        for writer in writers:
            writer.add(records)
    if not size:
        return

    id = secrets.randbits(62)
    database.execute("INSERT INTO segments (id, size, dead) VALUES (?, ?, x'')", (id, size))

    def store(blobs: dict[str, bytes]) -> None:
        parts = ((name, at, data[at : at + _PART]) for name, data in blobs.items() for at in range(0, len(data), _PART))
        database.executemany("INSERT INTO columns VALUES (?, ?, ?, ?)", ((id, *part) for part in parts))

    columns = dict(zip(_NUMBERS, np.reshape(numbers, (size, 4)).astype("<i8").T, strict=True))
    columns |= zip(_MEASURES, np.reshape(measures, (size, 6)).astype("<f8").T, strict=True)
    columns["withdrawn"] = columns["withdrawn"] != 0
    store({name: column.tobytes() for name, column in columns.items()})
    while writers:
        store(writers.pop().blobs())

    postings: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
    for start, group in ((IN_TITLE, titles), (ANYWHERE, texts)):  # so the words of titles are anywhere too
        for text, holders in group.items():
            for term in index_terms(text):
                postings[term].extend(holders)
        database.executemany(
            "INSERT INTO postings VALUES (?, ?, ?)",
            ((id, start + term, _packed(postings[term])) for term in sorted(postings)),
        )
    store(Texts.packed("words", postings))


def _packed(rows: "array[int]") -> bytes:
    """A long list is sorted and rid of repeats, which makes it quicker to apply."""
    return np.asarray(np.unique(rows) if len(rows) > 1000 else rows, "<i4").tobytes()


def texts_of(record: Record) -> set[str]:
    station, variable = record.station, record.variable
    return {
        *(record.abstract, record.identifier, record.lineage, record.source, *record.keywords),
        *(
            record.type,
            *record.formats,
            *record.topics,
            *record.places,
            *record.resource_ids,
            *[each.abstract for each in record.translations],
        ),
        *(station.code, station.name, station.wigos_id, variable.code, variable.name, variable.description),
        *[name for party in record.parties + record.contacts for name in (party.organisation, *party.aliases)],
    }


def span_of(record: Record) -> tuple[float, float]:
    """A series whose period is unknown may hold values at any time; other records then match no period."""
    if record.kind is not Kind.SERIES and not (record.start or record.end):
        return np.nan, np.nan
    start = seconds(record.start) if record.start else -np.inf
    if record.ongoing or not record.end:
        return start, np.inf
    return start, seconds(record.end) + (86399 if record.by_date(record.end) else 0)
