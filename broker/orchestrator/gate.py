"""The one gate. Every record and every value leaves the broker through it, narrowed to a caller and a view."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

from broker.model.errors import NotFound, Problem, ProviderError, Unauthorised, UsageError, summarise
from broker.model.event import Event, News
from broker.model.fields import Field, Sort
from broker.model.patterns import word_patterns
from broker.model.query import (
    EVERYTHING,
    NOTHING,
    SERIES,
    Complete,
    Ids,
    InView,
    Is,
    Like,
    Not,
    Query,
    Text,
    WordsLike,
    admits,
    all_of,
    lasting,
    leaves,
    rewrite,
)
from broker.model.record import Kind, Record
from broker.model.sensor import PUSHED, Sensor
from broker.model.source import Source
from broker.model.time import Period
from broker.ontology.concepts import Ontology
from broker.ontology.expansion import expand
from broker.orchestrator.completeness import Lesson, judged_days
from broker.orchestrator.federation import Federation
from broker.orchestrator.plan import Task
from broker.orchestrator.providers import Provider, Providers
from broker.orchestrator.results import Results, Summary
from broker.orchestrator.wanted import CANONICAL, ORIGINAL, Wanted
from broker.registry.catalogue import Catalogue, Cursor, History, Page
from broker.registry.embedded.matching import matches
from broker.registry.state import State
from broker.registry.tokens import Caller, Role
from broker.registry.views import MAX_DEPTH, View, parse_view_name, shipped_view, shipped_view_ids
from broker.settings import Settings

if TYPE_CHECKING:
    import xarray

    from broker.model.series import Bundle, Mask, Times
    from broker.orchestrator.access import Outcome
    from broker.orchestrator.jobs.desk import Desk
    from broker.orchestrator.jobs.engine import Jobs

MAX_TERMS = 2000
MAX_WORDS = 64
MAX_TEXT = 2000
MAX_PATTERNS = 200  # each may read a whole column of text; a word with wildcards counts as a tenth
MAX_HOPS = 3
_BATCH = 5000


class Gate:
    """Made for one request, so that it holds the sources, views and rights of that moment."""

    def __init__(
        self,
        state: State,
        catalogue: Catalogue,
        providers: Providers,
        jobs: Callable[[], "Jobs"],
        settings: Settings,
        ontology: Ontology,
        caller: Caller,
        view: str = "",
        via: tuple[str, ...] = (),
    ) -> None:
        self._state, self._catalogue, self._providers, self._caller = state, catalogue, providers, caller
        self.settings, self.ontology = settings, ontology
        self._jobs, self._view_name = jobs, view
        self._sources = {
            id: source for id, source in state.sources.all().items() if not source.private or caller.reads_source(id)
        }
        self._view = self._resolve(parse_view_name(view)) if view else EVERYTHING
        if state.identity in via:  # our own search has come back, through brokers that name each other
            self._view = NOTHING
        self._asks_live = "*" not in via and len(via) < MAX_HOPS
        # Each broker on the way must give up on its sources before the one that asked it does.
        deadline = settings.live_deadline / 2 ** min(len(via), MAX_HOPS)
        self._federation = Federation(catalogue, providers, ontology, deadline, (*via, state.identity))

    @cached_property
    def desk(self) -> "Desk":
        from broker.orchestrator.jobs.desk import Desk

        return Desk(self._jobs(), self._caller, self._view_name)

    def require(self, role: Role) -> None:
        if not self._caller.may(role):
            raise Unauthorised(f"this needs a token with the {role} role")

    def views(self) -> list[View]:
        found = {id: shipped_view(id) for id in shipped_view_ids()} | self._state.views.all()
        return [view for id, view in sorted(found.items()) if not view.private or self._caller.reads_view(id)]

    def about(self) -> dict[str, object]:
        """The view and the caller, as a front page shows them."""
        views = self.views()
        own = next((each for each in views if each.id == self._view_name), None)
        return {
            "title": own.title if own else self.settings.title,
            "description": own.description if own else "",
            "extent": self.summary(SERIES).groups.box,
            "views": [{"id": each.id, "title": each.title, "description": each.description} for each in views],
            "caller": self._caller.described(),
        }

    def _resolve(self, query: Query) -> Query:
        """In the terms that a catalogue knows: views replaced by their queries, and words by their concepts."""
        terms, patterns = 0, 0.0

        def resolved(leaf: Query, through: tuple[str, ...] = ()) -> Query:
            nonlocal terms, patterns
            terms += 1
            patterns += isinstance(leaf, Like) + (
                len(word_patterns(leaf.pattern)) / 10 if isinstance(leaf, WordsLike) else 0
            )
            if terms > MAX_TERMS or patterns > MAX_PATTERNS:
                raise UsageError(f"a query has at most {MAX_TERMS:,} terms, of which {MAX_PATTERNS} may be patterns")
            if isinstance(leaf, Text) and (len(leaf.words) > MAX_TEXT or len(leaf.words.split()) > MAX_WORDS):
                raise UsageError(f"a search has at most {MAX_WORDS} words and {MAX_TEXT:,} characters")
            if isinstance(leaf, Complete):
                return self._not_known_incomplete(leaf)
            if not isinstance(leaf, InView):
                return expand(leaf, self.ontology)
            if leaf.view in through or len(through) > MAX_DEPTH:
                raise UsageError(f"the view {leaf.view} is defined by itself, or over {MAX_DEPTH} views deep")
            view = self._state.views.find(leaf.view) or (leaf.view in shipped_view_ids() and shipped_view(leaf.view))
            # The operator may build a public view on a private one; a caller may not.
            if not view or (view.private and not through and not self._caller.reads_view(view.id)):
                raise NotFound(f"there is no view {leaf.view[:100]!r}")
            return rewrite(view.where, lambda inner: resolved(inner, (*through, leaf.view)))

        return rewrite(query, resolved)

    def _not_known_incomplete(self, wanted: Complete) -> Query:
        lessons = self._providers.cache.all_lessons(self._sources)
        short = tuple(id for id, data in lessons if Lesson.load(data).lacks(wanted.period, wanted.share))
        days = judged_days(wanted.period).size * wanted.share
        return all_of(lasting(wanted.period, days) if wanted.period.start else EVERYTHING, Not(Ids(short)))

    @property
    def definition(self) -> str:
        """It changes with whatever else decides the values that a request gets."""
        return repr((self._view, [(each.id, each.url, each.settings) for each in self._sources.values()]))

    @cached_property
    def _scope(self) -> Query:
        return all_of(Is(Field.SOURCE, tuple(self._sources)), self._view)

    def knows_source(self, source_id: str) -> bool:
        return source_id in self._sources

    def sources(self, query: Query = EVERYTHING) -> list[Source]:
        """Those that could answer the query."""
        narrowed = all_of(self._view, self._resolve(query))
        return [source for id, source in self._sources.items() if admits(narrowed, id) is not False]

    def sensors(self, procedure: str = "") -> list[tuple[Sensor, list[Record]]]:
        """Those that were inserted, with their records. A view has only those that have a record in it."""
        if not (ids := tuple(each.id for each in self._sources.values() if each.type == PUSHED)):
            return []
        stored, records = self._state.sensors, defaultdict(list)
        found = [stored.find(f"{id} {procedure}") for id in ids] if procedure else list(stored.all().values())
        for each in self.records(all_of(Is(Field.SOURCE, ids), *[Is(Field.RELATION, (procedure,))] * bool(procedure))):
            records[each.source, each.method].append(each)
        pairs = [(each, records[each.source, each.procedure]) for each in found if each and each.source in ids]
        return [each for each in pairs if each[1] or not self._view_name]

    def live_sources(self, query: Query = EVERYTHING) -> list[Source]:
        if not (self._asks_live and any(source.live for source in self._sources.values())):
            return []
        return [source for source in self.sources(query) if source.live]

    def gaps(self, query: Query = EVERYTHING) -> list[Problem]:
        """Why an answer to the query may not be whole."""
        if all(source.harvested or source.live for source in self._sources.values()):
            return []
        return [
            Problem(source.id, "the source has not been harvested")
            for source in self.sources(query)
            if not (source.harvested or source.live)
        ]

    def search(
        self,
        query: Query = EVERYTHING,
        *,
        limit: int,
        offset: int = 0,
        after: str = "",
        order: Sequence[Sort] = (),
        facets: Sequence[Field] = (),
        per_station: bool = False,
    ) -> Page:
        """Among the harvested records."""
        return self._catalogue.search(
            all_of(self._scope, self._resolve(query)),
            limit=limit,
            offset=offset,
            after=Cursor.parse(after) if after else None,
            order=order,
            facets=facets,
            per_station=per_station,
        )

    def discover(
        self,
        query: Query = EVERYTHING,
        *,
        limit: int,
        offset: int = 0,
        after: str = "",
        order: Sequence[Sort] = (),
        facets: Sequence[Field] = (),
        per_station: bool = False,
    ) -> Results:
        """Among the harvested records and, unless it is for stations, in the live sources."""
        return self._federation.search(
            *(self._scope, self._resolve(query), [] if per_station else self.live_sources(query), self.gaps(query)),
            limit=limit,
            offset=offset,
            after=after,
            order=order,
            facets=facets,
            per_station=per_station,
        )

    def summary(self, query: Query = EVERYTHING, by: Field | None = None) -> Summary:
        """The harvested records by station, or by a field."""
        return Summary(self._catalogue.groups(all_of(self._scope, self._resolve(query)), by), self._catalogue.records)

    def shared_codes(self, query: Query = EVERYTHING) -> set[str]:
        return self._catalogue.shared_codes(all_of(self._scope, self._resolve(query)))

    def live_series(self, query: Query) -> Results | None:
        """Those of the live sources that have values, if there are such sources."""
        ids = tuple(each.id for each in self.live_sources(query) if self._providers.of(each).accessor.serves_values)
        return self.discover(all_of(query, Is(Field.SOURCE, ids)), limit=self.settings.max_series) if ids else None

    def history(self, query: Query, period: Period, *, limit: int, after: str = "") -> History:
        """What last happened to each harvested record. The withdrawals of a removed public source are still told."""
        sources = Is(Field.SOURCE, (*self._sources, *self._state.removals.all()))
        narrowed = all_of(sources, self._view, self._resolve(query))
        return self._catalogue.history(narrowed, period, limit=limit, after=Cursor.parse(after) if after else None)

    def records(self, query: Query = EVERYTHING, *, after: str = "", per_station: bool = False) -> Iterator[Record]:
        while True:
            page = self.search(query, limit=_BATCH, after=after, per_station=per_station)
            yield from page.records
            if not page.next:
                return
            after = str(page.next)

    def by_id(self, ids: Sequence[str]) -> list[Record]:
        """What is outside the view is not found, exactly as what does not exist."""
        found = {record.id: record for record in self.records(Ids(tuple(ids)))}
        if (missing := [id for id in ids if id not in found]) and self.live_sources(Ids(tuple(missing))):
            live = self.discover(Ids(tuple(missing)), limit=len(missing))
            found |= {record.id: record for record in live.records}
            if (missing := [id for id in ids if id not in found]) and live.problems:
                raise ProviderError(summarise(live.problems))
        if missing:
            raise NotFound(f"there is no record {summarise(missing)}")
        return [found[id] for id in dict.fromkeys(ids)]

    def original(self, record_id: str) -> bytes:
        """The provider's own metadata."""
        return self._catalogue.originals([self.by_id([record_id])[0].id]).get(record_id, b"")

    def lessons(self, ids: Sequence[str]) -> dict[str, Lesson]:
        """What is known of the values of those of these series that have passed through."""
        found = self._providers.cache.lessons(ids)
        return {record.id: Lesson.load(found[record.id]) for record in self.records(Ids(tuple(found)))} if found else {}

    def outcomes(self, ids: Sequence[str], wanted: Wanted) -> Iterator["Outcome"]:
        """The values of series, cut to the view's periods, as they come."""
        from broker.orchestrator.access import outcomes

        work = self._work(self._deliverable(ids, Kind.SERIES), wanted)
        return outcomes(work, self._providers.supply, self.settings.max_values)

    def fetch(self, ids: Sequence[str], wanted: Wanted) -> "Bundle":
        """The same, all together and in the order of the ids."""
        from broker.model.series import Bundle
        from broker.orchestrator.access import raise_if_all_failed

        places = {id: place for place, id in enumerate(ids)}
        found = sorted(self.outcomes(ids, wanted), key=lambda each: places[each.record.id])
        raise_if_all_failed([each for each in found if not each.series], len(found))
        return Bundle([one for each in found for one in each.series], [one for each in found for one in each.problems])

    def fetch_grid(self, record_id: str, wanted: Wanted) -> "xarray.Dataset":
        from broker.orchestrator.access import fetch_grid

        ((task, provider),) = self._work(self._deliverable([record_id], Kind.GRID), wanted)
        return fetch_grid(task, provider)  # type: ignore[no-any-return]

    def _deliverable(self, ids: Sequence[str], kind: Kind) -> list[Record]:
        if len(ids) > self.settings.max_series:
            raise UsageError(
                f"{len(ids):,} series are more than max_series ({self.settings.max_series:,}); ask for fewer"
            )
        records = self.by_id(ids)
        if other := next((record for record in records if record.kind is not kind), None):
            raise UsageError(f"{other.id} is a {other.kind} record, not a {kind}")
        return records

    def _work(self, records: list[Record], wanted: Wanted) -> list[tuple[Task, Provider]]:
        from broker.ontology.units import known_unit

        if wanted.unit not in (CANONICAL, ORIGINAL):
            known_unit(wanted.unit)

        visible = self._visible(records, self._view)
        providers = (self._providers.of(self._sources[each.source]) for each in records)
        return [(Task(each, wanted, visible(each), self.ontology), next(providers)) for each in records]

    @staticmethod
    def _visible(records: Sequence[Record], query: Query) -> Callable[[Record], Callable[["Times", bool], "Mask"]]:
        """For each of the records, which of its times the query's periods allow."""
        from broker.orchestrator.access import allowed

        @cache
        def matching(term: Query) -> set[str]:
            return {record.id for record, hit in zip(records, *matches(records, term), strict=True) if hit}

        clipping = query if any(isinstance(leaf, Period) for leaf in leaves(query)) else Period()
        return lambda record: allowed(clipping, record, lambda term, each: each.id in matching(term))

    def news(self, events: Sequence[Event], query: Query) -> list[News]:
        """What the events say of the matching records, and of their values within the periods."""
        from broker.formats.packed import unpack

        if not (ids := tuple({id: None for each in events for id in each.ids})):
            return []
        changes = self.history(all_of(Ids(ids), query), Period(), limit=len(ids)).changes
        records, found = {each.record.id: each.record for each in changes}, []
        visible = self._visible(list(records.values()), all_of(self._view, self._resolve(query)))
        for event in events:
            if own := [records[id] for id in event.ids if id in records]:
                whole = unpack(event.values) if event.values else []
                series = [each.take(visible(own[0])(each.time, each.dated)).spanned() for each in whole]
                found += [News(event, own, series)] * all(map(len, series))
        return found
