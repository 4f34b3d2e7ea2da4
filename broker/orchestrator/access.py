"""Fetching many records' values at once. One that fails does not spoil the rest."""

import dataclasses
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Any

import numpy as np

from broker.accessors.base import Accessor
from broker.model.errors import BrokerError, Problem, ProviderError, UsageError, summarise
from broker.model.query import And, Not, Or, Query, leaves
from broker.model.record import Kind, Record
from broker.model.series import Bundle, Mask, Times, within
from broker.model.time import Period
from broker.ontology.units import known_unit
from broker.orchestrator.harmonise import augmented
from broker.orchestrator.plan import CANONICAL, ORIGINAL, Plan, Task, Wanted, plan
from broker.orchestrator.providers import Provider

Matches = Callable[[Query, Record], bool]


def start(record: Record, wanted: Wanted, provider: Provider, scope: Query, matches: Matches) -> Future[Any]:
    """Download and transform one record's data on its provider's threads."""
    if wanted.unit not in (CANONICAL, ORIGINAL):
        known_unit(wanted.unit)
    task = Task(record, wanted, _allowed(And((wanted.period, scope)), record, matches))
    return provider.pool.submit(_run, provider.accessor, plan(record.kind, wanted), task)


def _run(accessor: Accessor[Any], chain: Plan, task: Task) -> Any:
    if task.record.kind is Kind.GRID:
        return chain.run(accessor.fetch_grid(task.record, task.wanted.period), task)
    pieces = [augmented(piece, accessor.options) for piece in accessor.fetch(task.record, task.wanted.period)]
    now = datetime.now(UTC).replace(microsecond=0)
    return [dataclasses.replace(series, retrieved=now) for series in chain.run(pieces, task)]


def _allowed(query: Query, record: Record, matches: Matches) -> Callable[[Times, bool], Mask]:
    """The query as a test of times: its periods apply to each time, and its other terms to the record."""
    if isinstance(query, Period):
        period = query
        return lambda time, dated: within(time, period, dated=dated)
    if not any(isinstance(leaf, Period) for leaf in leaves(query)):
        answer = matches(query, record)
        return lambda time, dated: np.full(len(time), answer)
    if isinstance(query, Not):
        inner = _allowed(query.part, record, matches)
        return lambda time, dated: ~inner(time, dated)
    assert isinstance(query, And | Or)
    parts = [_allowed(part, record, matches) for part in query.parts]
    combine = np.all if isinstance(query, And) else np.any
    return lambda time, dated: combine([part(time, dated) for part in parts], axis=0)


def gather(
    records: Sequence[Record], futures: Sequence[Future[Any]], max_values: int, progress: Callable[[], None]
) -> Bundle:
    series, problems, errors, values = [], [], [], 0
    try:
        for record, future in zip(records, futures, strict=True):
            try:
                series += (fetched := future.result())
                values += sum(map(len, fetched))
            except BrokerError as error:
                problems.append(Problem(f"{record.id} ({record.title})", str(error)))
                errors.append(error)
            if values > max_values:
                raise UsageError(f"the answer has more than max_values ({max_values:,}); ask for less at a time")
            progress()
    finally:
        for future in futures:
            future.cancel()
    if errors and not series:
        raise (UsageError if all(isinstance(error, UsageError) for error in errors) else ProviderError)(
            summarise(problems)
        )
    return Bundle(series, problems)
