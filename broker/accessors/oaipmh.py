"""OAI-PMH 2.0."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta

from broker.accessors.base import Listed
from broker.accessors.catalogues import CatalogueAccessor, CatalogueOptions, Tally, count
from broker.accessors.transport import without_parameters
from broker.formats import metadata
from broker.formats.tree import Element, own_text
from broker.model.errors import Fault, ProviderError, UsageError
from broker.model.source import Bookmark
from broker.model.time import Period, naive_utc

# Parts of the formats' namespaces, the richest first.
_PREFERRED = ("isotc211.org/2005/gmd", "isotc211.org/2005/gmi", "19115/-3/mdb", "def.wmo.int/wmdr", "/oai_dc")


class OaiOptions(CatalogueOptions, frozen=True, kw_only=True):
    prefix: str = ""
    set: str = ""
    full_every_days: Annotated[float, Meta(ge=0, le=36500)] = 7


class OaiError(Fault):
    def __init__(self, error: Element) -> None:
        self.code = error.get("code", "")
        super().__init__(f"the service reports {self.code[:60]}: {own_text(error)[:300] or 'no reason given'}")


class OaiPmh(CatalogueAccessor[OaiOptions]):
    options_type = OaiOptions

    @classmethod
    def locate(cls, url: str) -> str:
        if {"metadataprefix", "set"} & {part.partition("=")[0] for part in url.lower().partition("?")[2].split("&")}:
            raise UsageError("give the address without metadataPrefix and set; the settings are prefix and set")
        return without_parameters(super().locate(url), "verb")

    def harvest(self) -> Iterator[Listed | Bookmark]:
        now, _ = self._identify()
        yield from self._list({})
        if now:
            yield Bookmark(now, datetime.now(UTC))

    def changes(self, bookmark: Bookmark) -> Iterator[Listed | Bookmark] | None:
        # Even a repository that reports deletions may forget some, or move records out of a set.
        if datetime.now(UTC) - bookmark.last_full >= timedelta(days=self.options.full_every_days):
            return None
        now, reports_deletions = self._identify()
        return self._changes(bookmark, now) if now and reports_deletions else None

    def _changes(self, bookmark: Bookmark, now: str) -> Iterator[Listed | Bookmark]:
        yield from self._list({"from": bookmark.place})
        yield bookmark._replace(place=now)

    def _verb(self, verb: str, **arguments: str) -> Element:
        root = self._ask("OAI-PMH", {"verb": verb, **arguments})
        if (error := root.find("{*}error")) is not None:
            raise OaiError(error)
        if root.find(f"{{*}}{verb}") is None:
            raise ProviderError(f"the reply to {verb} holds neither an answer nor an error")
        return root

    def _identify(self) -> tuple[str, bool]:
        """The time by the repository's own clock and in its granularity, and whether it reports deletions."""
        root = self._verb("Identify")
        try:
            now = Period.parse(own_text(root.find("{*}responseDate"))).start
        except UsageError:
            now = None
        seconds = "hh" in own_text(root.find("*/{*}granularity"))
        place = naive_utc(now).strftime("%Y-%m-%dT%H:%M:%SZ" if seconds else "%Y-%m-%d") if now else ""
        return place, own_text(root.find("*/{*}deletedRecord")) in ("persistent", "transient")

    def _prefix(self) -> str:
        offered = self._verb("ListMetadataFormats").iterfind("*/{*}metadataFormat")
        formats = {
            own_text(each.find("{*}metadataPrefix")): own_text(each.find("{*}metadataNamespace")) for each in offered
        }
        known = (prefix for wanted in _PREFERRED for prefix, namespace in formats.items() if wanted in namespace)
        return next(known, "oai_dc")

    def _list(self, since: dict[str, str]) -> Iterator[Listed]:
        first = {"metadataPrefix": self.options.prefix or self._prefix(), **since}
        first |= {"set": self.options.set} if self.options.set else {}
        try:
            root = self._verb("ListRecords", **first)
        except OaiError as error:
            if error.code == "noRecordsMatch":
                return
            raise
        tally, tokens, repeated = Tally(), set[str](), dict[str, str]()
        while True:
            token = root.find("*/{*}resumptionToken")
            announced, before = count(None if token is None else token.get("completeListSize")), len(tally)
            yield from tally.page(
                announced, metadata.entries(root, self.source, self.options, f"page {len(tokens) + 1}")
            )
            if (text := own_text(token)) in ("", "0"):  # pycsw ends with 0
                break
            if text in tokens and len(tally) == before or len(tokens) > len(tally) + 1000:
                raise ProviderError(f"the list does not advance after {len(tally):,} records")
            tokens.add(text)
            try:
                root = self._verb("ListRecords", resumptionToken=text, **repeated)
            except OaiError as error:
                if error.code != "badArgument" or repeated:
                    raise
                repeated = first  # pycsw's token is only a position, so it needs the other arguments again
                root = self._verb("ListRecords", resumptionToken=text, **repeated)
        yield from tally.shortfall()
