"""A series' values: from the cache where it has them, and from the provider where it does not."""

import hashlib
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Any, NamedTuple

from broker import metrics
from broker.accessors.base import Accessor
from broker.model.errors import PartialResult, ProviderError, summarise
from broker.model.record import Record
from broker.model.series import TimeSeries, concatenated
from broker.model.time import DAY, Days, Period, parse_duration
from broker.orchestrator.completeness import learn
from broker.orchestrator.harmonise import augmented, joined
from broker.orchestrator.windows import Ledger, Window, ledger_of, stitched
from broker.registry.cache import Cache, Stored
from broker.settings import Settings

_ALL_DAYS = Days.of(Period())
_PART = 20_000  # points
_MOST_GAPS = 3  # with more, one long request is kinder to the provider


class Supplied(NamedTuple):
    pieces: Sequence[TimeSeries]
    retrieved: datetime  # the oldest part's
    ledger: Ledger | None = None
    stale: str = ""  # why an expired part could not be renewed
    lacking: str = ""  # what could not be had at all, and why


class Supply:
    def __init__(self, cache: Cache, settings: Settings) -> None:
        self.cache, self._settings = cache, settings
        self._lock = threading.Lock()
        self._under_way: dict[tuple[object, ...], Future[Supplied]] = {}

    def _caches(self, accessor: Accessor[Any]) -> bool:
        return bool(self.cache.most_bytes) and accessor.cached

    def holds(self, accessor: Accessor[Any], record: Record, period: Period) -> bool:
        """Whether the provider need not be asked."""
        days = Days.of(period)
        return self._caches(accessor) and not self._gaps(self.cache.outline(_key(accessor, record), days), days)

    def get(self, accessor: Accessor[Any], record: Record, period: Period, *, refresh: bool) -> Supplied:
        """Identical requests at one time share one answer."""
        days, mine = Days.of(period), Future[Supplied]()
        request = (_key(accessor, record), days, refresh)
        with self._lock:
            shared = self._under_way.setdefault(request, mine)
        if shared is mine:
            try:
                mine.set_result(self._get(accessor, record, days, refresh))
            except BaseException as error:
                mine.set_exception(error)
            finally:
                del self._under_way[request]
        return shared.result()

    def _get(self, accessor: Accessor[Any], record: Record, days: Days, refresh: bool) -> Supplied:
        try:
            if self.cache.most_bytes and (edition := accessor.edition(record)):
                return self._of_edition(accessor, record, days, edition, refresh)
            return self._of_windows(accessor, record, days, refresh)
        except PartialResult as partial:  # it is never cached
            return Supplied(partial.data, _moment(time.time()), lacking=summarise(partial.problems))

    def _of_edition(self, accessor: Accessor[Any], record: Record, days: Days, edition: str, refresh: bool) -> Supplied:
        """A large file is read once, and kept in parts until it changes."""
        key = f"{_key(accessor, record)} {edition}"
        windows = [] if refresh else list(map(Window.load, self.cache.read(key, days)))
        if days.without(each.days for each in windows):
            fetched = self._fetch(accessor, record, _ALL_DAYS)
            series = joined([augmented(each, accessor.options) for each in fetched.pieces]).in_order()
            windows = fetched._replace(pieces=[series]).in_parts(_PART)
            self.cache.drop(record.id)
            self.cache.replace(accessor.source, key, _ALL_DAYS, lambda _: [each.stored() for each in windows])
        pieces = [each.cut(days).pieces[0] for each in windows if each.days.shared_with(days)]
        return Supplied([concatenated(pieces)], _moment(time.time()))

    def _of_windows(self, accessor: Accessor[Any], record: Record, days: Days, refresh: bool) -> Supplied:
        if not self._caches(accessor):
            window = self._fetch(accessor, record, days)
            return Supplied(window.pieces, _moment(window.fetched))
        stored = [] if refresh else self.cache.read(_key(accessor, record), days)
        windows, gaps = [Window.load(each).cut(days) for each in stored], self._gaps(stored, days)
        metrics.counted("cache", "miss" if gaps else "hit")
        stale = lacking = ""
        try:
            while gaps:
                fresh = self._renew(accessor, record, gaps[0])
                windows = [fresh, *(rest for each in windows for rest in each.without(fresh.days))]
                gaps.pop(0)
        except ProviderError as error:
            if refresh or not any(len(piece) for each in windows for piece in each.pieces):
                raise
            if absent := days.without([each.days for each in windows]):
                lacking = f"the cache lacks {', '.join(map(str, absent))}, and the provider failed: {error}"
            if any(each.days.shared_with(gap) for each in windows for gap in gaps):
                stale = str(error)
        windows.sort(key=lambda each: each.days)
        if (pieces := stitched(windows)) is None:
            return self._get(accessor, record, days, True)
        return Supplied(pieces, _moment(min(each.fetched for each in windows)), ledger_of(windows), stale, lacking)

    def _recent_from(self, fetched: float) -> int:
        return int(fetched // DAY) - self._settings.cache_recent_days

    def _gaps(self, stored: Sequence[Stored], days: Days) -> list[Days]:
        def is_old(window: Stored) -> bool:
            return window.days.stop <= self._recent_from(window.fetched)

        def worn(window: Stored) -> float:
            life = self._settings.cache_old_seconds if is_old(window) else self._settings.cache_recent_seconds
            return (time.time() - window.fetched) / life if life else 1

        # Old windows are renewed together, or a series that is polled would crumble into one for each day.
        limit = 0.5 if any(is_old(each) and worn(each) >= 1 for each in stored) else 1
        gaps = days.without([each.days for each in stored if 0 <= worn(each) < limit])
        return gaps if len(gaps) <= _MOST_GAPS else [Days(gaps[0].start, gaps[-1].stop)]

    def _fetch(self, accessor: Accessor[Any], record: Record, days: Days) -> Window:
        # April's mean may be stamped on 1 May, and a window that lacked it would be cached as empty.
        variable = record.variable
        length = parse_duration(variable.interval or variable.step or "P1M" * variable.statistic.aggregates)
        pieces = accessor.fetch(record, days.extended(int(length.longest // DAY) * (length.longest > DAY)).period)
        learn(self.cache, record, days, pieces)
        return Window(days, time.time(), pieces)

    def _renew(self, accessor: Accessor[Any], record: Record, days: Days) -> Window:
        fresh = self._fetch(accessor, record, days).cut(days)

        def overlaid(stored: list[Stored]) -> list[Stored]:
            nonlocal fresh
            older = list(map(Window.load, stored))
            fresh = fresh._replace(fetched=time.time()).noting_changes_from(older)
            recent = Days(self._recent_from(fresh.fetched), days.stop)
            parts = [
                *fresh.without(recent),
                fresh.cut(recent),
                *(rest for each in older for rest in each.without(days)),
            ]
            return [part.stored() for part in parts if part.days]

        self.cache.replace(accessor.source, _key(accessor, record), days, overlaid)
        return fresh


def _key(accessor: Accessor[Any], record: Record) -> str:
    """Values that were asked for or read in another way are another series here."""
    how = repr((accessor.url, accessor.options, sorted(record.access.items())))
    return f"{record.id} {hashlib.sha256(how.encode()).hexdigest()[:16]}"


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
