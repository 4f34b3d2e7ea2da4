"""An OpenSearch or Elasticsearch index, over the few calls that both have."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import httpx
from msgspec import json

from broker.model.errors import BrokerError, Unavailable, UsageError

Json = dict[str, Any]
PAGE = 10_000
_TOO_COMPLEX = ("too_many_clauses", "too_many_nested_clauses", "too_complex_to_determinize", "nested depth")


class Conflict(BrokerError):
    """Another writer was first."""


class Server:
    def __init__(self, url: str) -> None:
        """The address ends with the index's name."""
        address = httpx.URL(url)
        prefix, _, self.index = address.path.rstrip("/").rpartition("/")
        password = address.password or os.environ.get("HYDROBROKER_CATALOGUE_PASSWORD", "")
        self._client = httpx.Client(
            base_url=address.copy_with(path=f"{prefix}/", userinfo=b""),
            auth=(address.username, password) if address.username else None,
            timeout=httpx.Timeout(120, connect=3),
            mounts={"all://127.0.0.1": None, "all://localhost": None},  # type: ignore[dict-item]
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity"},
        )

    def close(self) -> None:
        self._client.close()

    def call(self, method: str, path: str, body: Json | bytes | None = None, **params: Any) -> Json:
        """The path follows the index's name. What is not there is empty."""
        content = json.encode(body) if isinstance(body, dict) else body
        try:
            reply = self._client.request(method, self.index + path, content=content, params=params)
        except httpx.RequestError as error:
            raise Unavailable(f"the catalogue's server cannot be reached ({type(error).__name__})") from error
        if reply.status_code == 404 and method in ("GET", "HEAD"):
            return {}
        if reply.status_code == 409 or "resource_already_exists" in reply.text[: 300 * reply.is_error]:
            raise Conflict("another process changed the catalogue meanwhile; try again")
        if reply.is_error:
            if any(each in reply.text for each in _TOO_COMPLEX):
                raise UsageError("the query is too large for the catalogue's server")
            kind = BrokerError if reply.status_code == 400 else Unavailable
            raise kind(f"the catalogue's server answered HTTP {reply.status_code}: {reply.text[:300]}")
        found: Json = json.decode(reply.content or b"{}")
        if found.get("timed_out") or found.get("_shards", {}).get("failed") or found.get("failures"):
            raise Unavailable("a part of the catalogue's index did not answer")
        return found

    def search(self, query: Json, **more: Any) -> Json:
        return self.call("POST", "/_search", {"query": query, **more}, allow_partial_search_results="false")

    def scan(self, query: Json, *fields: str) -> Iterator[Json]:
        """Those fields of every match, whose keys must differ."""
        after: Json = {}
        while True:
            found = self.search(query, size=PAGE, sort=["key"], _source=fields, track_total_hits=False, **after)
            hits = found["hits"]["hits"]
            yield from (each["_source"] | {"_id": each["_id"]} for each in hits)
            if len(hits) < PAGE:
                return
            after = {"search_after": hits[-1]["sort"]}

    def buckets(self, query: Json, fields: Iterable[str], measures: Mapping[str, Json] = {}) -> Iterator[Json]:
        """One for each combination of the fields' values, in their order."""
        composite: Json = {"size": PAGE, "sources": [{each: {"terms": {"field": each}}} for each in fields]}
        while True:
            aggregation = {"all": {"composite": composite, "aggs": measures}}
            found = self.search(query, size=0, track_total_hits=False, aggs=aggregation)["aggregations"]["all"]
            yield from found["buckets"]
            if len(found["buckets"]) < PAGE:
                return
            composite["after"] = found["after_key"]

    def bulk(self, actions: Iterator[tuple[Json, Json]], size: int = 2000) -> Iterator[None]:
        """It yields before each batch."""
        while batch := list(islice(actions, size)):
            yield
            lines = b"".join(json.encode(part) + b"\n" for action in batch for part in action)
            if failed := self.call("POST", "/_bulk", lines, filter_path="items.*.error").get("items"):
                raise Unavailable(f"the catalogue's server did not take a record: {str(failed[0])[:300]}")
