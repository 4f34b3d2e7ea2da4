"""Fetching many records' values at once. One that fails does not spoil the rest."""

import dataclasses
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from broker.accessors.base import Accessor
from broker.model.errors import BrokerError, Problem, ProviderError, UsageError, summarise
from broker.model.query import And, Not, Or, Query, leaves
from broker.model.record import Record
from broker.model.series import STALE, Mask, Times, TimeSeries, within
from broker.model.time import Days, Period, iso
from broker.orchestrator.completeness import Lesson, in_words
from broker.orchestrator.harmonise import augmented
from broker.orchestrator.plan import Task, plan
from broker.orchestrator.providers import Provider
from broker.orchestrator.supply import Supply

Matches = Callable[[Query, Record], bool]


class Outcome(NamedTuple):
    """With both series and an error, some of their period is missing."""

    record: Record
    series: Sequence[TimeSeries] = ()
    error: BrokerError | None = None

    @property
    def problems(self) -> list[Problem]:
        return [self.record.problem(str(self.error))] if self.error else []


def fetch_grid(task: Task, provider: Provider) -> Any:
    def run() -> Any:
        return plan(task.record.kind, task.wanted).run(
            provider.accessor.fetch_grid(task.record, task.wanted.period), task
        )

    return provider.pool.submit(run).result()


def outcomes(work: Iterable[tuple[Task, Provider]], supply: Supply, max_values: int) -> Iterator[Outcome]:
    """In the order in which they come. Few are under way at a time, so memory is bounded and others get their turn."""
    queues: defaultdict[Provider, deque[Task]] = defaultdict(deque)
    for task, provider in work:
        queues[provider].append(task)
    pending: dict[Future[Outcome], Provider] = {}

    def start(provider: Provider) -> None:
        if not queues[provider]:
            return
        task, accessor = queues[provider].popleft(), provider.accessor
        if not task.wanted.refresh and supply.holds(accessor, task.record, task.wanted.fetched):
            future = Future[Outcome]()  # here and now, as the provider's threads may all be hanging
            future.set_result(_run(task, accessor, supply))
        else:
            future = provider.pool.submit(_run, task, accessor, supply)
        pending[future] = provider

    values = 0
    try:
        for provider in queues:
            for _ in range(2 * provider.accessor.options.concurrency):
                start(provider)
        while pending:
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                values += sum(map(len, (outcome := future.result()).series))
                if values > max_values:
                    raise UsageError(f"the answer has more than max_values ({max_values:,}); ask for less at a time")
                start(pending.pop(future))
                yield outcome
    finally:
        for future in pending:
            future.cancel()


def raise_if_all_failed(failed: Sequence[Outcome], total: int) -> None:
    if failed and len(failed) == total:
        kind = UsageError if all(isinstance(each.error, UsageError) for each in failed) else ProviderError
        raise kind(summarise([problem for each in failed for problem in each.problems]))


def _run(task: Task, accessor: Accessor[Any], supply: Supply) -> Outcome:
    record, wanted = task.record, task.wanted
    try:
        supplied = supply.get(accessor, record, wanted.fetched, refresh=wanted.refresh)
        pieces = [augmented(piece, accessor.options, task.ontology) for piece in supplied.pieces]
        found = plan(record.kind, wanted).run(pieces, dataclasses.replace(task, ledger=supplied.ledger))
    except BrokerError as error:
        return Outcome(record, error=error)
    warnings = [f"{STALE}fetched at {iso(supplied.retrieved)}, and now {supplied.stale}"] * bool(supplied.stale)
    up_to_now = record.ongoing and Days.of(wanted.period).shared_with(Days.of(Period(datetime.now(UTC))))
    if up_to_now and (silence := Lesson.load(supply.cache.lessons([record.id]).get(record.id, b"")).silence):
        warnings.append(f"the feed may have stopped: its last value is {in_words(silence)} old")
    series = [dataclasses.replace(each.warned(*warnings), retrieved=supplied.retrieved) for each in found]
    return Outcome(record, series, ProviderError(supplied.lacking) if supplied.lacking else None)


def allowed(query: Query, record: Record, matches: Matches) -> Callable[[Times, bool], Mask]:
    """The query as a test of times: its periods apply to each time, and its other terms to the record."""
    if isinstance(query, Period):
        period = query
        return lambda time, dated: within(time, period, dated=dated)
    if not any(isinstance(leaf, Period) for leaf in leaves(query)):
        answer = matches(query, record)
        return lambda time, dated: np.full(len(time), answer)
    if isinstance(query, Not):
        inner = allowed(query.part, record, matches)
        return lambda time, dated: ~inner(time, dated)
    assert isinstance(query, And | Or)
    parts = [allowed(part, record, matches) for part in query.parts]
    combine = np.all if isinstance(query, And) else np.any
    return lambda time, dated: combine([part(time, dated) for part in parts], axis=0)
