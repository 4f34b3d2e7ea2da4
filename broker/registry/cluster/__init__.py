"""The catalogue on OpenSearch or Elasticsearch. It gives the embedded engine's results, in the same order.

A document is one version of a record, with the numbers of the publications at which it was born and died. A second
index holds the head, the number of the last whole publication, and each search sees the versions that lived then.
"""

import base64
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from broker.formats.compression import decompressed
from broker.model.errors import Unavailable
from broker.model.fields import Field, Sort
from broker.model.query import Ids, Query
from broker.model.record import Record
from broker.model.time import Period
from broker.registry.catalogue import Announce, Change, Cursor, Draft, Groups, History, Page
from broker.registry.cluster.documents import FOREVER, MAPPING, SHORT, record_of
from broker.registry.cluster.draft import HEAD, ClusterDraft, visible_at
from broker.registry.cluster.matching import NOTHING, Compiler, among, between, every, term
from broker.registry.cluster.server import PAGE, Conflict, Json, Server
from broker.registry.embedded.matching import matches
from broker.registry.embedded.segment import key_of, seconds
from broker.registry.versions import upgrades

FORMAT_VERSION = 1
T = TypeVar("T")
_KEPT = 32
_ALL = 2**31 - 1
_RECORD = ["body", "publication"]
_MEASURES = {"short": "min", "west": "min", "south": "min", "east": "max", "north": "max", "start": "min", "end": "max"}


class ClusterCatalogue:
    def __init__(
        self, url: str, lock: Callable[[], AbstractContextManager[object]], announce: Announce = lambda *_: None
    ) -> None:
        """`lock` keeps other publishers out, on every machine."""
        self._server, self._lock, self._announce = Server(url), lock, announce
        self._kept: dict[object, Any] = {}
        if not (head := self._server.call("GET", HEAD)):
            head = self._created()
        for upgrade in upgrades("the catalogue", head["_source"]["format"], FORMAT_VERSION, {}):
            upgrade(self._server)

    def _created(self) -> Json:
        call, settings = self._server.call, {"auto_expand_replicas": "0-1", "number_of_shards": 1}
        with suppress(Conflict):
            call("PUT", "", {"settings": settings | {"max_result_window": _ALL}, "mappings": MAPPING})
        with suppress(Conflict):
            call("PUT", "-log", {"settings": settings})
        with suppress(Conflict):
            call("PUT", "-log/_create/head", {"format": FORMAT_VERSION, "number": 0, "writing": 0, "publication": None})
        return call("GET", HEAD)

    def close(self) -> None:
        self._server.close()

    @contextmanager
    def draft(self, source: str) -> Iterator[Draft]:
        with closing((draft := ClusterDraft(self._server, source, self._lock, self._announce)).staged):
            yield draft

    def _head(self) -> int:
        if not (head := self._server.call("GET", HEAD)):
            raise Unavailable("the catalogue's index is not there")
        return int(head["_source"]["number"])

    def _remembered(self, key: object, compute: Callable[[], T]) -> T:
        """The key holds the head, so nothing outlasts a change."""
        found: T | None = self._kept.pop(key, None)
        self._kept[key] = found = compute() if found is None else found
        for old in list(self._kept)[:-_KEPT]:
            self._kept.pop(old, None)
        return found

    def _compiler(self, head: int) -> Compiler:
        def decide(query: Query, candidates: Json) -> list[int]:
            found, keys = self._server.scan(every(visible_at(head), candidates), *_RECORD), list[int]()
            while records := list(map(record_of, islice(found, PAGE))):
                keys += (key_of(each.id) for each, hit in zip(records, *matches(records, query), strict=True) if hit)
            return keys

        return Compiler(lambda query, candidates: self._remembered((head, query), lambda: decide(query, candidates)))

    def _matching(self, query: Query, head: int) -> Json:
        return every(visible_at(head), term("withdrawn", False), self._compiler(head)(query))

    def originals(self, ids: Sequence[str]) -> dict[str, bytes]:
        found = self._server.scan(self._matching(Ids(tuple(ids)), self._head()), "id", "original")
        return {each["id"]: decompressed(base64.b64decode(each["original"])) for each in found}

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
        matching, more = self._matching(query, head := self._head()), dict[str, Any]()
        ranks = self._compiler(head).ranked(query) if limit and not (per_station or order) else []
        sort: list[Any] = [{f"first.{field}": "desc" if descending else "asc"} for field, descending in order]
        sort += [*["_score"] * bool(ranks), "station", "key"]
        after = None if order else after
        if per_station:
            more |= {"collapse": {"field": "station"}}
            more |= {"post_filter": between("station", gt=after.station)} if after else {}
        elif after:
            more["search_after"] = [*[-after.rank] * bool(ranks), after.station, after.record]
        skipped = offset if "search_after" in more else 0  # the server takes only one of the two
        counted = {str(each): {"terms": {"field": f"label.{each}", "size": PAGE}} for each in facets}
        found = self._server.search(
            {"bool": {"filter": matching, "should": ranks}},
            **{"from": min(offset - skipped, _ALL // 2), "size": limit and min(skipped + limit + 1, _ALL // 2)},
            sort=sort,
            _source=_RECORD,
            track_total_hits=True,
            aggs=counted,
            **more,
        )
        hits = found["hits"]["hits"][skipped:]
        last = hits[limit - 1]["sort"] if limit and len(hits) > limit else None
        return Page(
            self._stations(query, head) if per_station else found["hits"]["total"]["value"],
            [record_of(each["_source"]) for each in hits[:limit]],
            {each: self._counts(matching, each, found["aggregations"][str(each)]) for each in facets},
            last and Cursor(-round(last[0]) if ranks else 0, *last[-2:]),
        )

    def _stations(self, query: Query, head: int) -> int:
        """The server's own count of distinct values is an estimate."""
        buckets = self._server.buckets(self._matching(query, head), ["station"])
        return self._remembered((head, query, "stations"), lambda: sum(1 for _ in buckets))

    def _counts(self, matching: Json, field: Field, found: Json) -> dict[str, int]:
        counts = {each["key"]: each["doc_count"] for each in found["buckets"]}
        if found["sum_other_doc_count"]:
            name = f"label.{field}"
            counts = {each["key"][name]: each["doc_count"] for each in self._server.buckets(matching, [name])}
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    def groups(self, query: Query, by: Field | None = None) -> Groups:
        def compute() -> Groups:
            name, measures = f"first.{by}" if by else "station", {
                key: {how: {"field": key}} for key, how in _MEASURES.items()
            }
            found = list(self._server.buckets(self._matching(query, head), [name], measures))
            keys = np.array([key_of(each["key"][name]) if by else each["key"][name] for each in found], np.int64)
            short, *rest = (np.array([each[one]["value"] for each in found], float) for one in _MEASURES)
            rest = [np.where(abs(each) >= FOREVER, np.copysign(np.inf, each), each) for each in rest]
            sizes = np.array([each["doc_count"] for each in found], np.int64)
            return Groups._make([keys, short.astype(np.int64) << SHORT, sizes, *rest]).take(np.argsort(keys))

        return self._remembered((head := self._head(), query, "groups", by), compute)

    def shared_codes(self, query: Query) -> set[str]:
        def compute() -> set[str]:
            name = f"first.{Field.STATION}"
            codes = Counter(
                each["key"][name] for each in self._server.buckets(self._matching(query, head), [name, "station"])
            )
            return {code for code, count in codes.items() if count > 1}

        return self._remembered((head := self._head(), query, "codes"), compute)

    def records(self, keys: Iterable[int]) -> list[Record]:
        wanted = [key >> SHORT for key in keys]
        found = self._server.scan(every(visible_at(self._head()), among("short", wanted)), "short", *_RECORD)
        records = {each["short"]: record_of(each) for each in found}
        return [records[each] for each in wanted if each in records]

    def history(self, query: Query, period: Period, *, limit: int, after: Cursor | None = None) -> History:
        matching = every(visible_at(head := self._head()), self._compiler(head)(query), self._published(period))
        more = {"search_after": [after.station, after.record]} if after else {}
        found = self._server.search(
            matching,
            size=limit + 1,
            sort=["station", "key"],
            _source=[*_RECORD, "withdrawn"],
            track_total_hits=True,
            **more,
        )["hits"]
        page = [each["_source"] for each in found["hits"][:limit]]
        numbers = list({str(each["publication"]) for each in page})
        log = self._server.call("POST", "-log/_mget", {"ids": numbers})["docs"] if numbers else []
        stamps = {int(each["_id"]): datetime.fromtimestamp(each["_source"]["datestamp"], UTC) for each in log}
        return History(
            found["total"]["value"],
            [Change(record_of(each), stamps[each["publication"]], each["withdrawn"]) for each in page],
            Cursor(0, *found["hits"][limit - 1]["sort"]) if len(found["hits"]) > limit else None,
        )

    def _published(self, period: Period) -> Json:
        """Publications take turns, so those of a period are a range."""
        if period == Period():
            return every()
        stamped = between(
            "datestamp", gte=seconds(period.start or datetime.min), lte=seconds(period.end or datetime.max)
        )
        body = {"size": 0, "query": stamped, "aggs": {"all": {"stats": {"field": "publication"}}}}
        found = self._server.call("POST", "-log/_search", body)["aggregations"]["all"]
        return between("publication", gte=int(found["min"]), lte=int(found["max"])) if found["count"] else NOTHING
