"""One request's searches of the catalogue together with the live sources."""

import time
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from broker.model.errors import Problem, UsageError
from broker.model.fields import Field, Sort
from broker.model.query import Query, all_of
from broker.model.source import Source
from broker.ontology.concepts import Ontology
from broker.orchestrator.providers import Providers
from broker.orchestrator.results import Results
from broker.registry.catalogue import Catalogue, Cursor

if TYPE_CHECKING:
    from broker.orchestrator.distributor import Merge

_KEPT_MERGES, _KEPT_SECONDS = 16, 600
_AT = "~"  # starts a token that is a position: in the live results or, with an order, in all of them


class Federation:
    def __init__(
        self, catalogue: Catalogue, providers: Providers, ontology: Ontology, deadline: float, via: tuple[str, ...]
    ) -> None:
        self._catalogue, self._providers, self._deadline, self._via = catalogue, providers, deadline, via
        self._ontology = ontology
        self._merges: dict[Hashable, "Merge"] = {}
        self._failed: dict[str, str] = {}  # so that a dead source costs one deadline, however often it is needed

    def search(
        self,
        scope: Query,
        query: Query,
        live: Sequence[Source],
        gaps: list[Problem],
        *,
        limit: int,
        offset: int,
        after: str,
        order: Sequence[Sort],
        facets: Sequence[Field],
        per_station: bool,
    ) -> Results:
        """Without an order, live records follow the harvested ones, as no two engines' ranks can be compared."""
        position = int(after[1:]) if after[:1] == _AT and after[1:].isdecimal() and len(after) < 12 else None
        cursor = Cursor.parse(after) if after and position is None else None
        if cursor and order:
            raise UsageError("that paging token is of results in another order")
        if after:
            offset = position if order and position else 0
        own = 0 if (live if order else position is not None) else limit  # how many come straight from the catalogue
        page = self._catalogue.search(
            all_of(scope, query),
            limit=own,
            offset=offset,
            after=cursor,
            order=order,
            facets=facets,
            per_station=per_station,
        )
        token = "" if not page.next else f"{_AT}{offset + limit}" if order else str(page.next)
        if not live:
            return Results(page.total, page.records, page.facets, token, [], gaps)

        from broker.accessors.base import Asking  # most searches never need the network's libraries

        start = offset if order else position or max(offset - page.total, 0)
        stop = start + limit - len(page.records)
        asking = Asking(time.monotonic() + self._deadline, self._via, self._ontology)
        merge = self._merge(scope, query, live, tuple(order), resumed=bool(offset or after))
        with merge.lock:
            merge.extend(stop + 1 if limit else 0, asking, self._failed)
            records, answers = page.records + merge.records[start:stop], merge.answers(self._failed)
            token = token or (f"{_AT}{stop}" if limit and len(merge.records) > stop else "")
        totals = {answer.source: answer.total for answer in answers if answer.total}
        counts = {field: each | totals if field is Field.SOURCE else each for field, each in page.facets.items()}
        problems = [*gaps, *(problem for answer in answers for problem in answer.problems)]
        return Results(page.total + sum(totals.values()), records, counts, token, answers, problems)

    def _merge(
        self, scope: Query, query: Query, live: Sequence[Source], order: tuple[Sort, ...], *, resumed: bool
    ) -> "Merge":
        """A first page always asks anew."""
        from broker.orchestrator.distributor import Merge
        from broker.orchestrator.feeds import Feed

        providers, kept = tuple(map(self._providers.of, live)), self._providers.merges
        key = (scope, query, providers, order, self._via)
        merge = self._merges.get(key) or (kept.get(key) if resumed else None)
        if not merge or (key not in self._merges and time.monotonic() - merge.started > _KEPT_SECONDS):
            feeds = [Feed(provider, scope, query, order, self._ontology) for provider in providers]
            merge = Merge(feeds, self._catalogue, all_of(scope, query), order)
        for old in (key, *list(kept)[: 1 - _KEPT_MERGES]):
            kept.pop(old, None)
        self._merges[key] = kept[key] = merge
        return merge
