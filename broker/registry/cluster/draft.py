"""Publishing to the server. Nothing that a draft writes shows until the head names its number."""

import base64
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager

import msgspec

from broker.formats.compression import compressed
from broker.model.errors import BrokerError
from broker.model.record import Entry
from broker.registry.catalogue import Announce, Changes
from broker.registry.cluster.documents import digest, document, public_digest
from broker.registry.cluster.matching import among, between, every, term, without
from broker.registry.cluster.server import PAGE, Conflict, Json, Server
from broker.registry.embedded.segment import key_of

HEAD = "-log/_doc/head"
_GRACE = 600 * 10**6  # microseconds for which a replaced record stays, for the searches that began before


def visible_at(number: int) -> Json:
    return every(between("born", lte=number), without(between("died", lte=number)))


class ClusterDraft:
    def __init__(
        self, server: Server, source: str, lock: Callable[[], AbstractContextManager[object]], announce: Announce
    ) -> None:
        self._server, self._source, self._lock, self._announce = server, source, lock, announce
        self.staged = sqlite3.connect("")  # a temporary file
        self.staged.execute("CREATE TABLE staged (key INTEGER PRIMARY KEY, id TEXT, body BLOB, original BLOB)")

    def add(self, entries: Iterable[Entry]) -> None:
        encode = msgspec.msgpack.Encoder().encode
        rows = ((key_of(record.id), record.id, encode(record), compressed(original)) for record, original in entries)
        self.staged.executemany("REPLACE INTO staged VALUES (?, ?, ?, ?)", rows)

    def absent(self) -> list[str]:
        now = visible_at(self._server.call("GET", HEAD)["_source"]["number"])
        keys = {key for (key,) in self.staged.execute("SELECT key FROM staged")}
        own = self._server.scan(every(now, term("holder", self._source), term("withdrawn", False)), "id", "key")
        return [each["id"] for each in own if each["key"] not in keys]

    def publish(self, *, withdraw: Collection[str] = (), keep: Collection[str] = ()) -> Changes:
        self.staged.executemany("DELETE FROM staged WHERE key = ?", ((key_of(id),) for id in keep))
        ids = {name: list[str]() for name in Changes._fields}
        self._commit(lambda before, number: self._actions(before, number, withdraw, ids))
        self._announce(self._source, *ids.values())
        return Changes(*map(len, ids.values()))

    def erase(self) -> None:
        def actions(before: int, number: int) -> Iterator[tuple[Json, Json]]:
            own = self._server.scan(every(visible_at(before), term("holder", self._source)), "key")
            return (_ended(each, number) for each in own)

        self._commit(actions)
        self._server.call("POST", "/_delete_by_query", {"query": term("holder", self._source)}, refresh="true")

    def _commit(self, actions: Callable[[int, int], Iterator[tuple[Json, Json]]]) -> None:
        call = self._server.call
        with self._lock():
            head = call("GET", HEAD)
            state = head["_source"]
            before, number = state["number"], max(time.time_ns() // 1000, state["number"] + 1, state["writing"] + 1)
            head = self._move(head, writing=number)
            if state["writing"]:
                self._undo(before)
            for _ in self._server.bulk(actions(before, number)):
                if call("GET", HEAD)["_seq_no"] != head["_seq_no"]:
                    raise Conflict("another process took over the catalogue meanwhile; try again")
            call("POST", "/_refresh")
            # A harvester that came just before the change next asks for what is no older than its visit.
            call("PUT", f"-log/_doc/{number}", {"publication": number, "datestamp": int(time.time())}, refresh="true")
            self._move(head, number=number, writing=0)
            call("PUT", f"-log/_doc/{number}", {"publication": number, "datestamp": int(time.time())}, refresh="true")
            call("POST", "/_delete_by_query", {"query": between("died", lte=number - _GRACE)}, conflicts="proceed")

    def _move(self, head: Json, **changes: int) -> Json:
        state, unchanged = head["_source"] | changes, {
            "if_seq_no": head["_seq_no"],
            "if_primary_term": head["_primary_term"],
        }
        return self._server.call("PUT", HEAD, state, **unchanged) | {"_source": state}

    def _undo(self, before: int) -> None:
        """What a publisher left when it died."""
        call, revive = self._server.call, {"source": "ctx._source.remove('died')"}
        call("POST", "/_refresh")
        call("POST", "/_delete_by_query", {"query": between("born", gt=before)}, refresh="true")
        call("POST", "/_update_by_query", {"query": between("died", gt=before), "script": revive}, refresh="true")

    def _actions(
        self, before: int, number: int, withdraw: Collection[str], ids: dict[str, list[str]]
    ) -> Iterator[tuple[Json, Json]]:
        def written(
            old: Json | None, body: bytes, original: bytes, publication: int, withdrawn: bool
        ) -> Iterator[tuple[Json, Json]]:
            new = document(self._source, body, original, publication=publication, born=number, withdrawn=withdrawn)
            yield from [_ended(old, number)] if old else ()
            yield {"index": {"_id": f"{new['key']}-{number}"}}, new

        now, staged, gone = visible_at(before), self.staged.execute("SELECT * FROM staged"), set(map(key_of, withdraw))
        while rows := staged.fetchmany(PAGE):
            facts = ("key", "id", "digest", "public", "publication", "withdrawn")
            known = {
                each["key"]: each
                for each in self._server.scan(every(now, among("key", (row[0] for row in rows))), *facts)
            }
            for key, id, body, original in (row for row in rows if row[0] not in gone):
                if (old := known.get(key)) and old["id"] != id:
                    raise BrokerError(f"the ids {id} and {old['id']} share a key in the catalogue")
                if not old or old["withdrawn"] or old["public"] != public_digest(body):
                    ids["changed" if old and not old["withdrawn"] else "added"].append(id)
                    yield from written(old, body, original, number, False)
                elif old["digest"] != digest(
                    body, original
                ):  # what differs never leaves the broker, so it keeps its date
                    yield from written(old, body, original, old["publication"], False)
        own = every(now, among("key", gone), term("holder", self._source), term("withdrawn", False))
        for old in self._server.scan(own, "id", "body"):
            ids["withdrawn"].append(old["id"])
            yield from written(old, base64.b64decode(old["body"]), b"", number, True)


def _ended(old: Json, number: int) -> tuple[Json, Json]:
    return {"update": {"_id": old["_id"]}}, {"doc": {"died": number}}
