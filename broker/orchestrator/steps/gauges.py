"""Steps that say something of one series: its statistics, and when it crosses a threshold."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np

from broker.model.errors import ProviderError, UsageError, summarise
from broker.model.event import Method, Subscription
from broker.model.job import Parameter
from broker.model.query import Ids
from broker.model.series import Censored, TimeSeries
from broker.model.time import Period, naive_utc
from broker.orchestrator.jobs.process import Later, Process, Task
from broker.orchestrator.wanted import CANONICAL, Wanted
from broker.registry.ledger import Books
from broker.registry.tokens import Role


def _series(task: Task, period: Period) -> TimeSeries:
    """Its values that are not missing, one for each time."""
    bundle = task.gate.fetch([task.inputs["series"]], Wanted(period, task.inputs.get("unit", CANONICAL)))
    if bundle.problems:
        raise ProviderError(summarise(bundle.problems))
    if len(bundle.series) > 1:
        raise UsageError(f"the record holds {len(bundle.series)} series, of unlike depths or methods")
    return bundle.series[0].take(~np.isnan(bundle.series[0].value)).without_repeats()


def _statistics(task: Task) -> Mapping[str, object]:
    series = _series(task, Period.parse(task.inputs.get("start"), task.inputs.get("end")))
    if series.stale:
        raise ProviderError("the provider cannot be reached, and the cached values have expired")
    facts: dict[str, object] = {"count": len(series), "censored": np.count_nonzero(series.censored)}
    if len(series):
        facts |= {"minimum": series.value.min(), "mean": series.value.mean(), "maximum": series.value.max()}
        facts |= {"first": series.written(0), "last": series.written(-1)}
    return facts | {"unit": series.record.variable.shown_unit}


def _unjudged(task: Task) -> TimeSeries:
    """From the last value that was judged, which may have been revised; at first, only the latest."""
    if after := task.memory or task.inputs.get("after"):
        return _series(task, Period.parse(after))
    (record,) = task.gate.by_id([task.inputs["series"]])
    near = Period(record.end and (max(naive_utc(record.end), datetime(1, 3, 1)) - timedelta(32)).replace(tzinfo=UTC))
    series = _series(task, near)
    return series.take(np.arange(len(series))[-1:])


def _crossing(task: Task) -> Mapping[str, object] | Later:
    inputs, subscriptions = task.inputs, task.gate.desk.subscriptions
    threshold, clear = float(inputs["threshold"]), float(inputs.get("clear", inputs["threshold"]))
    if not -np.inf < clear <= threshold < np.inf:
        raise UsageError("the threshold is a number, and clear is at most that")
    subscriptions.add(Subscription(id=task.job.id, query=Ids((inputs["series"],)), values=True, method=Method.JOB))
    task.deferred += (partial(Books.withdraw, id=each.id) for each in task.inbox)
    try:
        series = _unjudged(task)
    except ProviderError as error:
        task.lines.append(str(error))
        return Later(time.time() + task.settings.poll_seconds)
    # A limit shows only the side that the truth is on.
    risen = (series.value >= threshold) & (series.censored != Censored.BELOW)
    fallen = (series.value < clear) & (series.censored != Censored.ABOVE)
    if not len(hits := np.flatnonzero(fallen if inputs["state"] == "above" else risen)):
        task.memory = series.written(-1) if len(series) else task.memory
        return Later(None)
    at, record, state = int(hits[0]), series.record, "below" if inputs["state"] == "above" else "above"
    facts = {"state": state, "time": series.written(at), "value": series.value[at], "title": record.title}
    return facts | {"unit": record.variable.shown_unit, "flags": series.flags[at].as_py()}


_SERIES = Parameter("series", "The series' id", required=True)
_UNIT = Parameter("unit", "The unit to convert to")
STATISTICS = Process(
    "Count a series' values, and give their least, mean and greatest",
    _statistics,
    (_SERIES, Parameter("start", "The first date or time"), Parameter("end", "The last date or time"), _UNIT),
    (
        Parameter("count", "Of values that are not missing", "integer"),
        Parameter("censored", "How many of them are only limits", "integer"),
        *(Parameter(each, f"The {each}", "double") for each in ("minimum", "mean", "maximum")),
        *(Parameter(each, f"The {each} time") for each in ("first", "last")),
        Parameter("unit", "Of those numbers"),
    ),
)
CROSSING = Process(
    "Wait until a series crosses a threshold",
    _crossing,
    (
        _SERIES,
        Parameter("threshold", "It has risen when it reaches this", "double", required=True),
        _UNIT._replace(title="The threshold's unit", required=True),
        Parameter("clear", "It has fallen when it is below this; by default the threshold", "double"),
        Parameter("state", "Where it is now: above or below", default="below"),
        Parameter("after", "The time of the last value that was judged"),
    ),
    (*map(Parameter, ("state", "time", "unit", "title", "flags")), Parameter("value", type="double")),
    role=Role.RUN,
    offered=False,
    ended=lambda jobs, books, job: books.journal.remove(job.id),
)
