"""Watched series are looked at once for all subscribers, and what has changed in them becomes events."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from broker.formats.compression import compressed, decompressed
from broker.formats.packed import pack
from broker.model.errors import ProviderError
from broker.model.event import Happening
from broker.model.record import Record
from broker.model.series import TimeSeries, within
from broker.model.source import Source
from broker.model.spans import micros
from broker.model.time import Period, naive_utc, parse_duration
from broker.orchestrator.access import Outcome
from broker.orchestrator.jobs.engine import log
from broker.orchestrator.wanted import Wanted
from broker.orchestrator.windows import Change, Ledger, changes_in, digests

if TYPE_CHECKING:
    from broker.orchestrator.home import Home

MAX_POINTS = 10_000  # in one event
_RARELY = 12  # times as long between looks, for what changes daily or has ended


class Seen(msgspec.Struct):
    version: str = ""
    series: dict[str, tuple[bytes, bytes]] = {}  # the times and their digests, by the ids of a record's series


def is_local(source: Source) -> bool:
    """The broker knows when it changes, and reads it at no cost to anyone."""
    return "://" not in source.url


class Lookout:
    def __init__(self, home: "Home") -> None:
        self._home, self._settings = home, home.settings

    def due(self, records: Iterable[Record], trusted_from: float = 0) -> list[Record]:
        """A look that began before `trusted_from` may have been cut short."""
        with self._home.state.ledger.reading() as books:
            looks, sources, now = books.journal.looks(), self._home.state.sources.all(), time.time()

        def is_due(record: Record, source: Source, looked: float) -> bool:
            if is_local(source):
                return looked <= max(source.harvested.timestamp() if source.harvested else 0, trusted_from)
            slow = parse_duration(record.variable.step).daily_or_longer or (record.end and not record.ongoing)
            return now >= looked + self._settings.poll_seconds * (_RARELY if slow else 1)

        known = (each for each in records if each.source in sources)
        return [each for each in known if is_due(each, sources[each.source], looks.get(each.id, 0))]

    def look(self, records: Sequence[Record], told_since: float) -> None:
        """On a first look, nothing is new in a series that has been there since before `told_since`."""
        gate, by_start = self._home.gate(), defaultdict[date | None, list[Record]](list)
        local = {each.id for each in gate.sources() if is_local(each)}
        for each in records:
            by_start[None if each.source in local else self._start(each)].append(each)
        for start, own in by_start.items():
            period = Period(datetime(start.year, start.month, start.day, tzinfo=UTC) if start else None)
            for at in range(0, len(own), size := min(self._settings.max_series, 100)):
                self._begin(part := own[at : at + size], time.time())
                versions = {each.id: self._version(each) for each in part}
                ids = [id for id, now in versions.items() if not now or now != (self._seen(id) or Seen()).version]
                for outcome in gate.outcomes(ids, Wanted(period, refresh=bool(start))) if ids else ():
                    id, changed = outcome.record.id, outcome.record.changed
                    self._compare(outcome, period, versions[id], not changed or changed.timestamp() + 1 >= told_since)

    def _version(self, record: Record) -> str:
        try:
            version = (accessor := self._home.accessor(record.source)).version(record)
        except ProviderError:  # which reading it will tell of
            return ""
        return version and f"{version} {accessor.options} {record.variable}"

    def _start(self, record: Record) -> date:
        """A provider may publish months late, so the days that are recent count back from its last value."""
        ends = [each for times, _ in (self._seen(record.id) or Seen()).series.values() for each in _array(times)[-1:]]
        last = datetime(1970, 1, 1) + timedelta(microseconds=int(max(ends))) if ends else record.end
        today, back = datetime.now(UTC).date(), timedelta(self._settings.cache_recent_days)
        return max(min(naive_utc(last).date() if last else today, today), date(100, 1, 1) + back) - back

    def _seen(self, id: str) -> Seen | None:
        with self._home.state.ledger.reading() as books:
            data = books.journal.sighting(id)
        return msgspec.msgpack.decode(decompressed(data), type=Seen) if data else None

    def _begin(self, records: Sequence[Record], moment: float) -> None:
        """A change from now on calls for another look."""
        with self._home.state.ledger.writing() as books:
            for each in records:
                books.journal.note(each.source, each.id, moment)

    def _compare(self, outcome: Outcome, period: Period, version: str, first_is_new: bool) -> None:
        record = outcome.record
        with self._home.state.lock(f"look-{record.source}"):
            before = self._seen(record.id)
            if outcome.error:  # a part would look like withdrawals, and whatever comes after a failure is told
                log.warning("a watched series cannot be read: %s", outcome.problems[0])
            now, parts = dict(before.series if before else {}), list[TimeSeries]()
            for series in () if outcome.error else outcome.series:
                now[series.record.id], ledger = _differences(series, now.get(series.record.id, (b"", b"")), period)
                if len(ledger) and (before is not None or first_is_new):
                    changes = changes_in(series, ledger)
                    parts += map(
                        changes.take, np.split(np.arange(len(changes)), range(MAX_POINTS, len(changes), MAX_POINTS))
                    )
            if (seen := Seen("" if outcome.error else version, now)) != before:
                with self._home.jobs.changing() as books:
                    books.journal.keep(record.id, compressed(msgspec.msgpack.encode(seen)))
                    for each in parts:
                        books.journal.append(record.source, Happening.VALUES, [record.id], pack([each]))


def _array(data: bytes) -> Ledger:
    return np.frombuffer(data, np.int64)


def _differences(series: TimeSeries, seen: tuple[bytes, bytes], period: Period) -> tuple[tuple[bytes, bytes], Ledger]:
    """What is seen now, and how that differs within the period."""
    old, old_digests = map(_array, seen)
    kept = within(old.view("M8[us]"), period, dated=series.dated)
    times = np.union1d(old[kept], micros(series.time))
    before, after = np.zeros(len(times), np.int64), digests([series], times).view(np.int64)
    before[np.searchsorted(times, old[kept])] = old_digests[kept]
    change = np.where(after == 0, Change.WITHDRAWN, np.where(before == 0, Change.NEW, Change.REVISED))
    ledger = np.column_stack([times, times, change])[before != after]
    return (times[after != 0].tobytes(), after[after != 0].tobytes()), ledger
