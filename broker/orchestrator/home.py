"""A home folder, and what its operator does to it: sources, harvests, views and tokens."""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from broker import plugins
from broker.model.errors import Problem, Unauthorised, Unavailable, UsageError, summarise
from broker.model.options import ReadOptions, parse_options
from broker.model.query import Ids, InView, Query, leaves
from broker.model.source import HarvestReport, Source, check_name
from broker.ontology.concepts import Ontology, ontology
from broker.ontology.imports import ImportSummary, import_skos, imported_tables, mirror_tables, remove_import
from broker.ontology.overrides import check_overrides
from broker.orchestrator.completeness import Lesson, in_words
from broker.orchestrator.events.records import announce, announcing
from broker.orchestrator.gate import Gate
from broker.orchestrator.providers import Providers
from broker.orchestrator.tokens import Tokens
from broker.orchestrator.vocabulary import reaugment
from broker.orchestrator.watch import Watch
from broker.registry import cache, embedded
from broker.registry.catalogue import Catalogue
from broker.registry.database import Database, SharedDatabase, stored_version
from broker.registry.shelf import Shelf
from broker.registry.state import State
from broker.registry.tokens import ANYONE, OPERATOR, Caller, hashed
from broker.registry.versions import upgrades
from broker.registry.views import View, parse_view, read_view, shipped_view_ids
from broker.settings import find_home, load_settings

if TYPE_CHECKING:
    from broker.accessors.base import Accessor
    from broker.accessors.presets import Preset
    from broker.accessors.transport import Connection
    from broker.orchestrator.check import Check
    from broker.orchestrator.events.newsroom import Newsroom
    from broker.orchestrator.jobs.engine import Jobs


_PATIENCE = 3  # seconds, in which the watch on a folder usually ends its harvest


class Home(Tokens):
    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self.home = find_home(home).absolute()
        self.settings = load_settings(self.home)
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._check_versions()
        settings, self._mirrored = self.settings, -math.inf
        try:
            self.state = State(settings.state_url or self.home / "state.sqlite")
            self.shelf = Shelf(self.home, settings.storage_url)
            with self.state.lock("open"):
                self.catalogue = self.open_catalogue(settings.catalogue_url)
                index: Database | SharedDatabase = (
                    SharedDatabase(self.state.engine, cache.SCHEMA)
                    if settings.state_url
                    else Database(
                        self.home / "cache.sqlite", cache.FORMAT_VERSION, cache.SCHEMA, "PRAGMA synchronous = NORMAL;"
                    )
                )
        except ModuleNotFoundError as error:
            raise UsageError(f"the settings need {error.name}; install hydrobroker[cluster]") from error
        self.cache = cache.Cache(index, settings.cache_mb << 20, self.shelf.storage)
        self._providers = Providers(settings, self.cache, self.state, self.shelf)
        self.watch = Watch(self._watched, self.outdated, self.harvest)

    def _check_versions(self) -> None:
        """Of the other files, before the state is upgraded."""
        for name, current in (("catalogue", embedded.FORMAT_VERSION), ("cache", cache.FORMAT_VERSION)):
            upgrades(path := self.home / f"{name}.sqlite", max(stored_version(path), current), current, {})

    def open_catalogue(self, url: str) -> Catalogue:
        if not url:
            return embedded.EmbeddedCatalogue(self.home / "catalogue.sqlite", partial(announce, self.state))
        from broker.registry.cluster import ClusterCatalogue

        return ClusterCatalogue(url, lambda: self.state.lock("publishing"), partial(announce, self.state))

    def close(self) -> None:
        self._providers.close()
        self.catalogue.close()
        self.cache.close()
        self.state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def caller(self, secret: str) -> Caller:
        """Who holds a token. WHOS's tokens pass as no token, so that its users change only the host."""
        if not secret or secret.startswith("whos-"):
            return ANYONE
        if not (
            caller := self.jobs.bearer(secret) if secret.startswith("job-") else self.state.tokens.find(hashed(secret))
        ):
            raise Unauthorised("the token is unknown or revoked")
        if caller.expired:
            raise Unauthorised(f"the token expired at {caller.expires:%Y-%m-%d %H:%M} UTC")
        return caller

    def gate(self, view: str | None = None, caller: Caller = OPERATOR, via: tuple[str, ...] = ()) -> Gate:
        stores = (self.state, self.catalogue, self._providers)
        return Gate(*stores, lambda: self.jobs, self.settings, self.ontology, caller, view or "", via)

    @cached_property
    def jobs(self) -> "Jobs":
        from broker.orchestrator.jobs.engine import Jobs

        return Jobs(self)

    @cached_property
    def newsroom(self) -> "Newsroom":
        from broker.orchestrator.events.newsroom import Newsroom

        return Newsroom(self)

    def connection(self, hosts: Sequence[str], *, listed: bool = True) -> "Connection":
        """To those hosts and, if `listed`, to allowed_hosts."""
        return self._providers.connection(hosts, listed)

    def accessor(self, source_id: str) -> "Accessor[Any]":
        return self._providers.of(self.state.sources.get(source_id)).accessor

    # The ontology

    @property
    def ontology(self) -> Ontology:
        """Another machine's import is seen within ten seconds."""
        if self.settings.state_url and time.monotonic() > self._mirrored + 10:
            mirror_tables(self.state.imports.all(), self.home)
            self._mirrored = time.monotonic()
        return ontology(self.home)

    def share_ontology(self) -> None:
        if self.settings.state_url:
            tables = imported_tables(self.home)
            for name in self.state.imports.all().keys() - tables.keys():
                self.state.imports.remove(name)
            for name, text in tables.items():
                self.state.imports.put(name, text)

    @contextmanager
    def _changing_ontology(self) -> Iterator[None]:
        self._mirrored = -math.inf
        assert self.ontology  # which brings in what other machines have imported
        yield
        self.share_ontology()

    def import_ontology(self, path: str | os.PathLike[str]) -> tuple[ImportSummary, int]:
        """What the SKOS file added, and how many records changed."""
        with self._changing_ontology():
            summary = import_skos(Path(path), self.home)
        return summary, self.rematch()

    def remove_ontology(self, name: str) -> int:
        with self._changing_ontology():
            remove_import(name, self.home)
        return self.rematch()

    def rematch(self) -> int:
        """Match every record anew, without a harvest. It waits for a running one, which has the old ontology."""
        changed = 0
        for id in self.state.sources.all():
            with self.harvesting(id, wait=True):
                changed += self._rematch(source) if (source := self.state.sources.find(id)) else 0
        return changed

    def _rematch(self, source: Source) -> int:
        return reaugment(self.catalogue, self.gate(), source.id, self._options(source.type, source.settings))

    # Sources

    def add_source(
        self,
        id: str,
        type: str,
        url: str | os.PathLike[str],
        *,
        private: bool = False,
        settings: Mapping[str, Any] = {},
    ) -> Source:
        accessor = plugins.load("accessors", type)
        texts = {key: str(value) for key, value in settings.items()}
        check_overrides(self._options(type, texts), self.ontology)
        source = Source(check_name(id, "source"), type, accessor.locate(str(url)), texts, private)
        with self.harvesting(id):
            if id.lower() in map(str.lower, self.state.sources.all()):
                raise UsageError(f"there is already a source {id!r}")
            # A namesake may have left records, if its removal was interrupted, and withdrawals.
            self._withdraw_all(id, silently=private or not self.state.removals.find(id))
            self.state.removals.remove(id)
            self.state.sources.put(id, source, replace=False)
        return source

    @staticmethod
    def presets() -> dict[str, "Preset"]:
        from broker.accessors.presets import presets

        return presets()

    def add_preset(
        self, id: str, preset: str, url: str | None = None, *, private: bool = False, settings: Mapping[str, Any] = {}
    ) -> Source:
        """The address and the settings, if given, replace the preset's."""
        from broker.accessors.presets import preset_named

        found = preset_named(preset)
        return self.add_source(
            id, found.type, url or found.url, private=private, settings={**found.settings, **settings}
        )

    def add_found(self, id: str, record_id: str, *, private: bool = False, settings: Mapping[str, Any] = {}) -> Source:
        """The WaterOneFlow service that a record links to, with that record's credit."""
        (record,) = self.gate().by_id([record_id])
        if not (url := next((each.url for each in record.links if each.protocol == "WaterOneFlow"), "")):
            raise UsageError(f"the record {record_id} links to no WaterOneFlow service")
        credit = {"attribution": record.attribution} | (
            {"institution": record.parties[0].organisation} if record.parties else {}
        )
        return self.add_source(id, "wof", url, private=private, settings={**credit, **settings})

    def check_source(self, id: str) -> "Check":
        from broker.orchestrator.check import check_source

        return check_source(self.accessor(id), self.ontology)

    def change_source(self, id: str, settings: Mapping[str, Any]) -> Source:
        """An empty value takes a setting away."""
        source = self.state.sources.get(id)
        texts = {key: str(value) for key, value in {**source.settings, **settings}.items() if value != ""}
        options = self._options(source.type, texts)
        if "concept" in settings:
            check_overrides(options, self.ontology)
        with self.harvesting(id):
            # Records that the provider has not changed need the new settings too, so the next harvest is whole.
            changed = replace(source, settings=texts, bookmark=None)
            if changed.live:
                changed = replace(changed, harvested=None)
                self._withdraw_all(id)
                self.state.harvests.remove(id)
            self.state.sources.change(id, lambda _: changed)
            self.cache.forget(id, lessons=False)
            if "concept" in settings:
                self._rematch(changed)
        return changed

    @staticmethod
    def _options(type: str, texts: Mapping[str, str]) -> ReadOptions:
        options: ReadOptions = parse_options(plugins.load("accessors", type).options_type, texts)
        return options

    def remove_source(self, id: str) -> None:
        source = self.state.sources.get(id)
        with self.harvesting(id):
            if sensors := [each.procedure for each in self.state.sensors.all().values() if each.source == id]:
                raise UsageError(f"nobody else has the values of {id}; first delete its sensors: {summarise(sensors)}")
            self._change_tokens(lambda caller: replace(caller, sources=caller.sources - {id}))
            self.state.sources.remove(id)
            self.state.harvests.remove(id)
            self.cache.forget(id, lessons=True)
            with self.state.ledger.writing() as books:
                books.journal.forget(id)
            self._withdraw_all(id, silently=source.private)
            if not source.private:
                self.state.removals.put(id, datetime.now(UTC))

    def silent_series(self, source_id: str) -> list[Problem]:
        """Those that should be reporting, and were not when they were last fetched."""
        ages = {id: age for id, data in self.cache.all_lessons([source_id]) if (age := Lesson.load(data).silence)}
        return [
            record.problem(f"its last value was {in_words(ages[record.id])} old")
            for record in self.gate().records(Ids(tuple(ages)))
        ]

    def _withdraw_all(self, source_id: str, *, silently: bool = False) -> None:
        with self.catalogue.draft(source_id) as draft:
            if silently:
                draft.erase()
            elif absent := draft.absent():
                draft.publish(withdraw=absent)

    @contextmanager
    def harvesting(self, source_id: str, *, wait: bool = False) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(self.state.lock(f"source-{source_id}", None if wait else _PATIENCE))
            except TimeoutError:
                raise Unavailable(f"the source {source_id} is being harvested; try again when that is done") from None
            with announcing(self.state, self.catalogue, source_id):
                yield

    def harvest(
        self,
        id: str,
        *,
        allow_removals: bool = False,
        full: bool = False,
        wait: bool = False,
        progress: Callable[[int], object] = int,
    ) -> HarvestReport:
        """With `full`, a source that could list only its changes is listed whole. `progress` is told the count."""
        from broker.orchestrator.harvest import Harvest

        self.state.sources.get(id)
        with self.harvesting(id, wait=wait):
            if (source := self.state.sources.get(id)).live:
                raise UsageError(f"the source {id} is asked live, so there is nothing to harvest")
            harvest = Harvest(
                self._providers.of(source).accessor, self.catalogue, self.ontology, None if full else source.bookmark
            )
            report = harvest.run(progress, allow_removals=allow_removals)
            self.state.harvests.put(id, report)
            if not report.broken:
                done = replace(source, harvested=report.finished, bookmark=harvest.bookmark)
                self.state.sources.change(id, lambda _: done)
        return report

    def _watched(self) -> list[Source]:
        return [each for each in self.state.sources.all().values() if each.bookmark and "://" not in each.url]

    def outdated(self, source: Source) -> bool:
        return source.bookmark is not None and self._providers.of(source).accessor.outdated(source.bookmark)

    # Views

    def add_view(self, view_or_file: dict[str, Any] | str | os.PathLike[str]) -> View:
        """Adds the view, or replaces the one with its id."""
        view = parse_view(view_or_file) if isinstance(view_or_file, dict) else read_view(Path(view_or_file))
        if view.id in shipped_view_ids():
            raise UsageError(f"the view {view.id} ships with hydrobroker; choose another id")
        self.gate().search(view.where, limit=0)  # refuses a reference to a view that does not exist
        if view.id in self._views_under(view.where):
            raise UsageError(f"the view {view.id} would be defined by itself")
        self.state.views.put(view.id, view)
        return view

    def _views_under(self, query: Query) -> set[str]:
        named = {leaf.view for leaf in leaves(query) if isinstance(leaf, InView)}
        return named.union(*(self._views_under(view.where) for name in named if (view := self.state.views.find(name))))

    def remove_view(self, id: str) -> None:
        if id in shipped_view_ids():
            raise UsageError(f"the view {id} ships with hydrobroker, and cannot be removed")
        self.state.views.get(id)
        if users := [view.id for view in self.state.views.all().values() if InView(id) in leaves(view.where)]:
            raise UsageError(f"the view {id} is used by {', '.join(users)}")
        self._change_tokens(lambda caller: replace(caller, views=caller.views - {id}))
        self.state.views.remove(id)
        with self.state.ledger.writing() as books:  # or a namesake would inherit them
            for each in (each for each in books.journal.subscriptions() if each.view == id):
                books.journal.remove(each.id)
