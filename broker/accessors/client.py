"""Asking a service for JSON or XML: its key, what its refusals mean, and its pages."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urljoin, urlsplit
from xml.etree.ElementTree import Element

import msgspec

from broker.accessors.transport import Connection, TooLarge
from broker.formats import xml
from broker.formats.base import head_of
from broker.model.errors import FormatError, ProviderError

T = TypeVar("T")
Json = Any
Params = Mapping[str, str | None]

_TOO_LARGE = re.compile(r"(?i)too ?(many (?!requests)|manyresults|large|long|big)|exceed|maximum (number|of)|narrow")


class Page(NamedTuple):
    items: list[Json]
    total: int | None = None
    next: str | Params | None = None  # an address, or the parameters that change


def secret(variable: str) -> str:
    """Empty if no variable is named."""
    if variable and not os.environ.get(variable):
        raise ProviderError(f"the environment variable {variable} is not set")
    return os.environ.get(variable, "")


def refusal(message: str) -> ProviderError:
    return (TooLarge if _TOO_LARGE.search(message) else ProviderError)(message)


def feature_page(reply: Json) -> Page:
    """Of OGC API Features."""
    following = next((link["href"] for link in reply.get("links", ()) if link["rel"] == "next"), None)
    return Page(reply["features"], reply.get("numberMatched"), following)


def batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """A long list would make too long an address. An empty list is one empty batch."""
    return (items[start : start + size] for start in range(0, len(items) or 1, size))


class Client:
    def __init__(
        self,
        connection: Connection,
        url: str,
        token_env: str = "",
        key_header: str = "Authorization",
        encoding: str = "",
    ) -> None:
        self._connection, self._url, self._encoding = connection, url, encoding
        self._token_env, self._key_header = token_env, key_header

    def read(self, address: str, params: Params, parse: Callable[[Path], T], **more: Any) -> T:
        """The address is whole, or is below the source's. Parameters without a value are left out."""
        key, headers = secret(self._token_env), dict(more.pop("headers", {}))
        url = self._whole(address)
        if key and "{token}" not in url:
            headers[self._key_header] = f"Bearer {key}" if self._key_header == "Authorization" else key
        given = {name: value for name, value in params.items() if value}
        with self._connection.request(url.replace("{token}", key), params=given, headers=headers, **more) as reply:
            try:
                found = parse(reply.path)
                if reply.status < 400:
                    return found
                said = _gist(reply.path)
            except FormatError as error:
                page = xml.outline(head_of(reply.path))[:1] == ("html",)
                said = f"it is an HTML page, not data: {_gist(reply.path)}" if page else str(error)
        said = f"the reply is HTTP {reply.status}: {said}" if reply.status >= 400 else said
        raise refusal(said.replace(key, "***") if key else said)

    def _whole(self, address: str) -> str:
        if "://" in address or not address:
            return address or self._url
        base = urlsplit(self._url)
        return base._replace(path=f"{base.path.rstrip('/')}/{address}").geturl()

    def json(self, address: str, params: Mapping[str, str | None] = {}, **more: Any) -> Json:
        return self.read(address, params, _json, **more)

    def xml(self, address: str, params: Mapping[str, str | None] = {}, **more: Any) -> Element:
        """Under a nameless root, with local names in lower case."""
        return self.read(address, params, lambda path: xml.parse(path, encoding=self._encoding), **more)

    def paged(
        self, address: str, params: Params, read: Callable[[Json], Page], depth: int | None = None
    ) -> Iterator[Json]:
        """Raises TooLarge unless as many different items come as were announced. Paging reaches `depth` items."""
        page, seen = read(self.json(address, params)), set[int]()
        total = page.total or 0
        if depth and total > depth:
            raise TooLarge(f"{total:,} items are more than the {depth:,} that the provider pages through")
        while True:
            before = len(seen)
            for item in page.items:
                if (key := hash(msgspec.json.encode(item))) not in seen:
                    seen.add(key)
                    yield item
            if not (page.next and page.items) or 0 < total <= len(seen):
                break
            if len(seen) == before:
                raise ProviderError(f"the list does not advance after {len(seen):,} items")
            page = read(self.json(*self._following(address, params, page.next)))
        if len(seen) < total:
            raise TooLarge(f"{total:,} items were announced, but {len(seen):,} different ones came")

    def _following(self, address: str, params: Params, link: str | Params) -> tuple[str, Params]:
        """Behind a proxy, a server's links name a host that only it knows, so just their queries are believed."""
        if not isinstance(link, str):
            return address, {**params, **link}
        own = urlsplit(self._whole(address))
        target = urlsplit(urljoin(own.geturl(), link))
        return (target if target[:2] == own[:2] else own._replace(query=target.query)).geturl(), {}


def _json(path: Path) -> Json:
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise FormatError(f"it is not whole JSON: {_gist(path)}") from error


def _gist(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return " ".join(re.sub(r"<[^>]*>", " ", file.read(2000)).split())[:200] or "it is empty"
