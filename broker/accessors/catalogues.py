"""What the accessors of metadata catalogues share."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NoReturn, TypeVar

from broker.accessors.base import Accessor, Asking, Listed, SourceOptions
from broker.accessors.client import Client, secret
from broker.formats import tree
from broker.formats.metadata import MAX_DOCUMENT
from broker.model.errors import Fault, FormatError, Problem, ProviderError, UsageError, summarise
from broker.model.record import Entry, Record
from broker.model.source import VIA
from broker.model.time import Period


class CatalogueOptions(SourceOptions, frozen=True, kw_only=True):
    token_env: str = ""  # the variable that holds a bearer token


Options = TypeVar("Options", bound=CatalogueOptions)


class CatalogueAccessor(Accessor[Options]):
    serves_values = False

    @property
    def client(self) -> Client:
        return Client(self.connection, self.url, self.options.token_env, encoding=self.options.encoding)

    def fetch(self, record: Record, period: Period) -> NoReturn:
        raise UsageError(f"the source {self.source} holds metadata, not values")

    def _ask(
        self, expected: str, params: Mapping[str, str] = {}, body: bytes | None = None, asking: Asking | None = None
    ) -> tree.Element:
        """The root of the reply, which must have the expected name."""
        # A harvest wants only what another broker holds itself.
        headers = {VIA: ",".join(asking.via) if asking else "*"} | ({"Content-Type": "application/xml"} if body else {})
        if token := secret(self.options.token_env):
            headers["Authorization"] = f"Bearer {token}"
        until = asking.deadline if asking else None
        with self.connection.request(self.url, params=params, body=body, headers=headers, until=until) as reply:
            if reply.path.stat().st_size > MAX_DOCUMENT:
                raise ProviderError(f"a page of records is over {MAX_DOCUMENT >> 20} MB")
            try:
                root = tree.parse_reply(reply.path.read_bytes(), self.options.encoding)
            except FormatError as error:
                if reply.status < 400 or isinstance(error, Fault):
                    raise
                raise ProviderError(f"the provider answered HTTP {reply.status}") from error
        if tree.name(root) != expected:
            raise FormatError(f"expected {expected}, but the reply is {tree.name(root)[:60]}")
        return root


class Tally:
    """Sees whether a paged listing gave as many different records as it announced."""

    def __init__(self) -> None:
        self._announced = 0
        self._seen: set[str] = set()
        self._repeated: list[str] = []

    def __len__(self) -> int:
        return len(self._seen)

    def page(self, announced: int | None, listed: Iterable[Listed]) -> Iterator[Listed]:
        self._announced = max(self._announced, announced or 0)
        for each in listed:
            item = each.record.inputs[0] if isinstance(each, Entry) else each.item
            if item in self._seen:
                self._repeated.append(item)
            self._seen.add(item)
            yield each

    def shortfall(self) -> Iterator[Problem]:
        if len(self) < self._announced:
            repeats = f" (repeated: {summarise(self._repeated)})" if self._repeated else ""
            yield Problem(
                "", f"{self._announced:,} records were announced, but {len(self):,} different ones came{repeats}"
            )


def count(text: str | None) -> int | None:
    return int(text) if text and text.strip().isascii() and text.strip().isdecimal() and len(text) < 19 else None
