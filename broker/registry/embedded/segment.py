"""An immutable index of some records, whose rows are sorted by station and key."""

import hashlib
import secrets
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from broker.model.errors import UsageError
from broker.model.query import Field
from broker.model.record import Kind, Record
from broker.model.text import index_terms
from broker.model.time import naive_utc, parse_duration

T = TypeVar("T")
Rows = NDArray[np.int64]
Mask = NDArray[np.bool_]

DECODER = msgspec.msgpack.Decoder(Record)
# Fields with few values are columns, which can be counted. The others are posting lists.
COUNTED = (
    *(Field.KIND, Field.SOURCE, Field.VARIABLE, Field.CONCEPT, Field.STATISTIC),
    *(Field.STEP, Field.INTERVAL, Field.COUNTRY, Field.INSTITUTION),
)
ANYWHERE, IN_TITLE = " ", "^"  # what a word's term starts with; a field's term starts with its name
_MEASURES = ("west", "south", "east", "north", "start", "end")
_NO_BOX = (np.nan,) * 4
_EPOCH = datetime(1970, 1, 1)
_KEPT_MASKS = 32


def key_of(identifier: str) -> int:
    digest = hashlib.blake2b(identifier.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> 1


def seconds(moment: datetime) -> float:
    return (naive_utc(moment) - _EPOCH) / timedelta(seconds=1)


def field_term(field: Field, value: str) -> str:
    return f"{field}={field.comparable(value)}"


class Segment:
    def __init__(self, database: sqlite3.Connection, id: int, size: int, dead: bytes, loaded: dict[Any, Any]) -> None:
        self._database, self.id, self.size, self._loaded = database, id, size, loaded
        self.alive = ~self.mask(np.frombuffer(dead, "<i4"))

    def mask(self, rows: NDArray[Any]) -> Mask:
        mask = np.zeros(self.size, bool)
        mask[rows] = True
        return mask

    def _blob(self, name: str, decode: Callable[[bytes], T]) -> T:
        if name not in self._loaded:
            select = "SELECT data FROM columns WHERE segment = ? AND name = ?"
            self._loaded[name] = decode(self._database.execute(select, (self.id, name)).fetchone()[0])
        return self._loaded[name]  # type: ignore[no-any-return]

    def column(self, name: str) -> NDArray[Any]:
        kind = "<f8" if name in _MEASURES else "<i8" if name in ("key", "station") else "<i4"
        return self._blob(name, lambda data: np.frombuffer(data, kind))

    def count(self, field: Field, rows: Rows) -> dict[str, int]:
        if field not in COUNTED:
            raise UsageError(f"{field} cannot be counted; {', '.join(COUNTED)} can")
        labels: list[str] = self._blob(f"{field} labels", msgspec.msgpack.decode)
        counts = np.bincount(self.column(field) if len(rows) == self.size else self.column(field)[rows])
        return {labels[code]: int(counts[code]) for code in np.flatnonzero(counts) if labels[code]}

    def holding(self, terms: Iterable[str], *, prefix: bool = False) -> Mask:
        """The rows that hold any of the terms."""
        select = "SELECT rows FROM postings WHERE segment = ? AND term BETWEEN ? AND ?"
        last = "\U0010ffff" if prefix else ""
        blobs = [blob for term in terms for (blob,) in self._database.execute(select, (self.id, term, term + last))]
        return self.mask(np.frombuffer(b"".join(blobs), "<i4"))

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


def write_segment(database: sqlite3.Connection, rows: Iterable[tuple[int, int, bytes]]) -> None:
    """Index records, given as station, key and body, in that order."""
    keys, measures = array("q"), array("d")
    # Records repeat their texts, so each distinct one is gathered first and split into terms once.
    titles: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
    texts: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
    values: dict[Field, defaultdict[tuple[str, ...], array[int]]] = {
        field: defaultdict(lambda: array("i")) for field in Field
    }
    readers = [(field.reader, values[field]) for field in Field]
    for row, (station, key, body) in enumerate(rows):
        record = DECODER.decode(body)
        keys.extend((station, key))
        measures.extend((*(record.bbox or _NO_BOX), *_span(record)))
        titles[record.title].append(row)
        for text in _texts(record):
            texts[text].append(row)
        for read, found in readers:
            found[read(record)].append(row)
    if not (size := len(keys) // 2):
        return

    postings: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
    for group, starts in ((titles, (ANYWHERE, IN_TITLE)), (texts, (ANYWHERE,))):
        for text, holders in group.items():
            for term in index_terms(text):
                for start in starts:
                    postings[start + term].extend(holders)
    columns = dict(zip(("station", "key"), np.reshape(keys, (size, 2)).astype("<i8").T, strict=True))
    columns |= zip(_MEASURES, np.reshape(measures, (size, 6)).astype("<f8").T, strict=True)
    blobs = {name: column.tobytes() for name, column in columns.items()}
    for field, found in values.items():
        codes = np.zeros(size, "<i4")
        labels: dict[str, int] = {}
        for each, holders in found.items():
            for value in filter(None, each):
                postings[field_term(field, value)].extend(holders)
            if field in COUNTED:
                codes[holders] = labels.setdefault(each[0] if each else "", len(labels))
        if field in COUNTED:
            blobs |= {field: codes.tobytes(), f"{field} labels": msgspec.msgpack.encode(list(labels))}

    id = secrets.randbits(62)
    database.execute("INSERT INTO segments (id, size, dead) VALUES (?, ?, x'')", (id, size))
    database.executemany(
        "INSERT INTO columns VALUES (?, ?, ?)", ((id, str(name), data) for name, data in blobs.items())
    )
    database.executemany(
        "INSERT INTO postings VALUES (?, ?, ?)", ((id, term, _packed(postings[term])) for term in sorted(postings))
    )


def _packed(rows: "array[int]") -> bytes:
    """A long list is sorted and rid of repeats, which makes it quicker to apply."""
    return (np.unique(rows) if len(rows) > 1000 else np.asarray(rows)).astype("<i4").tobytes()


def _texts(record: Record) -> set[str]:
    station, variable = record.station, record.variable
    return {
        *(record.abstract, record.identifier, record.lineage, record.source, *record.keywords),
        *(station.code, station.name, variable.code, variable.name, variable.description),
        *(party.organisation for party in record.parties),
    }


def _span(record: Record) -> tuple[float, float]:
    """A series whose period is unknown may hold values at any time; other records then match no period."""
    if record.kind is not Kind.SERIES and not (record.start or record.end):
        return np.nan, np.nan
    start = seconds(record.start) if record.start else -np.inf
    if record.ongoing or not record.end:
        return start, np.inf
    dated = not record.end.tzinfo and parse_duration(record.variable.interval or record.variable.step).daily_or_longer
    return start, seconds(record.end) + (86399 if dated else 0)
