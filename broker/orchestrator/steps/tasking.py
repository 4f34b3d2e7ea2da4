"""An SPS task. It looks for its data less and less often, and between two looks it is only a row."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np

from broker.files import save
from broker.formats import sps, wns
from broker.formats.base import formats
from broker.formats.netcdf.grid import cut_to, moments, write_grid
from broker.formats.ozone import day_in
from broker.model.errors import BrokerError, FormatError, ProviderError, UsageError, summarise
from broker.model.job import Job, Parameter, Status, Texts, timestamp
from broker.model.record import Box, Kind, Record
from broker.model.series import Bundle, Times, TimeSeries, shifted
from broker.model.time import Period, iso, naive_utc, parse_duration
from broker.orchestrator.gate import Gate
from broker.orchestrator.jobs.engine import Jobs
from broker.orchestrator.jobs.process import RETRIES, Later, Process, Task
from broker.orchestrator.resample import resample
from broker.orchestrator.steps.data import is_public
from broker.orchestrator.tasking import PARAMETERS, Taskable, deadline_of, period_of, taskable
from broker.orchestrator.wanted import ORIGINAL, Wanted
from broker.registry.ledger import Books

_FIRST_REST, _LOCAL_REST, _REMOTE_REST = 0.5, 5, 300  # seconds between two looks
_ENDINGS = {Status.SUCCEEDED: "Operation completed", Status.FAILED: "Operation failed"}


def _acquire(task: Task) -> Mapping[str, object] | Later:
    order, gate = task.inputs, task.gate
    if "wns" not in order:
        gate.desk.recipients.check([order["user"]])  # it ends once there is nobody to tell
    sensor, awaited = taskable(gate, order["sensor"]), _awaited(order)
    try:
        if found := (_grid if sensor.kind is Kind.GRID else _series)(task, sensor):
            return found
        reason = f"{awaited} not there yet"
    except ProviderError as error:
        reason = f"{awaited} out of reach ({error})"
    if time.time() >= (deadline := deadline_of(order)):
        raise UsageError(f"the deadline ({timestamp(deadline)}) has passed, and {reason}")
    task.job.message = f"{reason}; the task waits until {timestamp(deadline)}"
    task.deferred.append(partial(_note_delay, task))
    local = all("://" not in each.url for each in gate.sources() if each.id in _sources(sensor))
    rest = min(max(_FIRST_REST, (time.time() - task.job.created) / 5), _LOCAL_REST if local else _REMOTE_REST)
    return Later(min(time.time() + rest, deadline))


def _sources(sensor: Taskable) -> set[str]:
    return {*sensor.sources, *(each.source for each in sensor.records)}


def _awaited(order: Texts) -> str:
    return f"the data of {order['date']} are" if "date" in order else f"the data of {order['sensor']} are"


def _note_delay(task: Task, books: Books) -> None:
    """Its first reason is told, and so is its first failure to reach the provider."""
    if (job := books.job(task.job.id)) and not job.status.final:
        if (kind := "outage" if "out of reach" in task.job.message else "absence") not in job.asked:
            job.asked[kind] = "told"
            job.note(task.job.message)
            _tell(task.jobs, books, task.job, "Operation delayed")
        job.message = task.job.message
        books.save(job)


def _tell(jobs: Jobs, books: Books, job: Job, status: str = "") -> None:
    status = status or _ENDINGS.get(job.status, "Operation cancelled")
    document, line = sps.notification(f"{jobs.base}/sps", job.id, status, job.message), f"Task {job.id}: {status}"
    if "wns" in job.inputs:
        body = wns.do_notification(job.inputs["user"], line, document)
        process, letter = "soap", {"to": job.inputs["wns"], "body": body, "version": "plain", "one_way": "true"}
    else:
        text = "\n".join(filter(None, (line, job.message, job.outputs.get("file"))))
        process, letter = "notify", {"to": job.inputs["user"], "subject": line, "text": text, "document": document}
    books.save(jobs.prepared(process, letter, owner=job.owner, hosts=job.hosts, retries=list(RETRIES)), new=True)


def _reaches(times: Times, step: str, end: datetime) -> bool:
    """Whether no later value can fall within the end."""
    last = np.datetime64(naive_utc(end), "us")
    return bool(len(times)) and bool(times.max() >= last or shifted(times[-1:], parse_duration(step))[0] > last)


def _delivered(task: Task, record: Record, name: str, times: Times) -> dict[str, object]:
    task.job.shared = is_public(task, task.job.view, [record.id])
    start, end = (f"{each.astype('M8[s]')}Z" for each in (times.min(), times.max()))
    return {"file": task.offer(task.folder / name, formats()["netcdf"].media_type), "start": start, "end": end}


def _grid(task: Task, sensor: Taskable) -> dict[str, object] | None:
    """Of the grids that have the data, the finest."""
    period, failures, found = period_of(task.inputs), _catch_up(task, sensor), []
    assert period.end
    for record in taskable(task.gate, sensor.id).records:
        try:
            grid = task.gate.fetch_grid(record.id, Wanted(period, ORIGINAL))
        except (FormatError, ProviderError) as error:
            failures.append(error)
            continue
        if _reaches(times := moments(grid, record.variable.code)[1], record.variable.step or "P1D", period.end):
            found.append((-grid[record.variable.code].size, record.title, record.id, record, grid, times))
    if not found:
        if failures:
            raise max(failures, key=lambda each: isinstance(each, FormatError))
        return None
    *_, record, grid, times = min(found, key=lambda each: each[:3])
    if "bbox" in task.inputs:
        grid = cut_to(grid, record.variable.code, Box.parse(task.inputs["bbox"]))
    write_grid(grid, task.folder / "grid.nc")
    return _delivered(task, record, "grid.nc", times)


def _catch_up(task: Task, sensor: Taskable) -> list[BrokerError]:
    """Harvest its sources if they need that. Gives what is wrong with them, or with their files of these days."""
    home, period, failures = task.jobs.home, period_of(task.inputs), list[BrokerError]()
    assert period.start and period.end
    for id in sensor.sources:
        report, source = home.state.harvests.find(id), home.state.sources.get(id)
        if not report or report.broken or home.outdated(source):
            report = home.harvest(id, wait=True)
        for each in report.problems:
            if (day := day_in(each.item)) and period.start.date() <= day <= period.end.date():
                failures.append(FormatError(str(each)))
            elif report.broken and not each.item:
                failures.append(ProviderError(each.reason))
    return failures


def _values(gate: Gate, record: Record, period: Period) -> list[TimeSeries]:
    bundle = gate.fetch([record.id], Wanted(period, ORIGINAL, refresh=True))
    if bundle.problems:
        raise ProviderError(summarise(bundle.problems))
    return list(bundle.series)


def _times(series: list[TimeSeries]) -> Times:
    """Of the values that are not missing."""
    return np.sort(np.concatenate([each.time[~np.isnan(each.value)] for each in series]))


def with_watermark(gate: Gate, order: Texts) -> Texts:
    """A task that has no start is for what comes after the latest value of this moment."""
    sensor = taskable(gate, order["sensor"])
    if sensor.kind is Kind.GRID or order.keys() & {"date", "start", "after"}:
        return order
    (record,) = sensor.records
    near = Period(record.end and max(naive_utc(record.end), datetime(1, 3, 1)) - timedelta(32))
    times = _times(_values(gate, record, near))
    times = times if len(times) else _times(_values(gate, record, Period()))
    return order | {"after": str(times[-1]) if len(times) else iso(datetime.min) or ""}


def _series(task: Task, sensor: Taskable) -> dict[str, object] | None:
    (record,), order, period = sensor.records, task.inputs, period_of(task.inputs)
    task.jobs.home.watch.catch_up(patience=10)
    if period.start:
        series = _values(task.gate, record, period)
    else:
        after = datetime.fromisoformat(order["after"])
        series = _values(task.gate, record, Period(after.replace(tzinfo=UTC), period.end))
        series = [each.take(each.time > np.datetime64(after)).spanned() for each in series]
    times = _times(series)
    if period.end and not _reaches(times, series[0].step, period.end):
        if not len(_times(_values(task.gate, record, Period(period.end + timedelta(microseconds=1))))):
            return None
        if not len(times):
            raise UsageError("the series has gone past that period, and has no value in it")
    if not (len(times) and (period.end or _fills_a_period(task, series))):
        return None
    save(formats()["netcdf"].write(Bundle(series)), task.folder / "series.nc")
    return _delivered(task, record, "series.nc", times)


def _fills_a_period(task: Task, series: list[TimeSeries]) -> bool:
    if not (how := Wanted.parse(Period(), every=task.inputs.get("every")).resampling):
        return True
    concepts = task.gate.ontology.concepts
    return bool(len(_times([resample(each, how, concepts.get(each.record.variable.concept)) for each in series])))


_OWN = ("sensor", "deadline", "user", "wns", "after")
ACQUIRE = Process(
    "Acquire data once they exist",
    _acquire,
    [*map(Parameter, _OWN), *{each.name: each for kind in PARAMETERS.values() for each in kind}.values()],
    [Parameter("file", "The data, as NetCDF", "file"), Parameter("start"), Parameter("end")],
    offered=False,
    ended=_tell,
)
