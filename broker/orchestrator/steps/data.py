"""Steps on the catalogue and on values."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from broker.accessors.transport import is_url
from broker.files import save
from broker.formats.base import format_name, formats
from broker.model.errors import BrokerError, NotFound, Problem, ProviderError, UsageError, summarise
from broker.model.job import Parameter
from broker.model.options import ReadOptions, parse_options
from broker.model.query import Ids, all_of
from broker.model.text import comma_separated
from broker.model.time import Period
from broker.orchestrator.jobs.process import Process, Task
from broker.orchestrator.selection import Filters, every_match
from broker.orchestrator.wanted import OPTIONS, Wanted
from broker.registry.tokens import ANYONE, Role

_COUNTS = ("records", "added", "changed", "withdrawn", "problems")
_LISTS = ("source", "station", "statistic", "step", "country")
_FILTERS = (
    Parameter("search", "Words or concepts, in any language"),
    Parameter("view", "A view's id"),
    Parameter("variable", "A concept, or a provider's name or code"),
    *(Parameter(each, f"Any of these {each} values, with commas between") for each in _LISTS),
    Parameter("bbox", "West, south, east, north"),
    Parameter("start", "The first date or time"),
    Parameter("end", "The last date or time"),
    Parameter("min_complete", "The least share of the period with values, such as 90%"),
)
_IDS = Parameter("ids", "Series' ids, with commas between")
_FORMAT = Parameter("format", "netcdf, csv, parquet, waterml2, or another format", default="netcdf")
_UNIT = Parameter("unit", "The unit to convert to, or original")
_PARTIAL = Parameter("allow_partial", "Deliver what there is, if some fails", "boolean", default="false")
_RESULT = (
    Parameter("file", "The values", "file"),
    Parameter("series", "How many series it holds", "integer"),
    Parameter("values", "How many values it holds", "integer"),
    Parameter("missing", "What it lacks, if it is partial"),
)


def _harvest(task: Task) -> Mapping[str, object]:
    home, broken = task.jobs.home, []
    totals = dict.fromkeys(_COUNTS, 0)
    named = comma_separated(task.inputs.get("source", ""))
    ids = named or [each.id for each in home.gate(task.inputs.get("view")).sources() if not each.live]
    choices = {name: task.inputs[name] == "true" for name in ("full", "allow_removals")}

    def tell(done: int, records: int) -> None:
        task.progress(done, len(ids))

    for done, id in enumerate(ids):
        report = home.harvest(id, progress=partial(tell, done), **choices)
        for name in totals:
            totals[name] += len(report.problems) if name == "problems" else getattr(report, name)
        task.lines += (f"{id}: {each}" for each in report.problems[:20])
        broken += [f"{id}: {summarise(report.problems)}"] * report.broken
    if ids and len(broken) == len(ids):
        raise ProviderError(summarise(broken))
    return totals


def _selection(task: Task) -> tuple[Any, Filters]:
    """A view that is asked for narrows that of the job."""
    given: dict[str, Any] = {each.name: task.inputs[each.name] for each in _FILTERS if each.name in task.inputs}
    given |= {name: [each.strip() for each in given[name].split(",")] for name in _LISTS if name in given}
    views = list(filter(None, (task.job.view, given.pop("view", ""))))
    view = f"gs-view-and({','.join(views)})" if views[1:] else "".join(views)
    gate = task.jobs.home.gate(view, task.jobs.caller(task.job.owner))
    return gate, Filters(text=given.pop("search", None), view=view or None, **given)


def _search(task: Task) -> Mapping[str, object]:
    gate, filters = _selection(task)
    named = (
        [Ids(tuple(each.id for each in gate.by_id(comma_separated(task.inputs["ids"]))))]
        if "ids" in task.inputs
        else []
    )
    _whole(task, gate.gaps(query := all_of(filters.query(), *named)))
    records = every_match(gate, query)
    stations = dict.fromkeys(each.station_id for each in records if each.station_id)
    return {"count": len(records), "ids": ",".join(each.id for each in records), "stations": ",".join(stations)}


def _whole(task: Task, problems: list[Problem]) -> None:
    if problems and task.inputs["allow_partial"] != "true":
        raise ProviderError(f"the answer would be partial ({summarise(problems)}); set allow_partial to take it")


def _target(task: Task) -> tuple[Path, str]:
    format = format_name(task.inputs["format"])
    return task.folder / f"{task.job.process}{formats()[format].suffix}", format


def _result(task: Task, written: Any, format: str) -> dict[str, object]:
    _whole(task, written.problems)
    task.lines += map(str, written.warnings[:20])
    link = task.offer(written.files[0], formats()[format].media_type)
    return {
        "file": link,
        "series": written.series,
        "values": written.values,
        "missing": summarise(written.problems, 100),
    }


def _extract(task: Task) -> Mapping[str, object]:
    from broker.orchestrator.delivery import Delivery

    (gate, filters), (path, format), inputs = _selection(task), _target(task), task.inputs
    options = {name: inputs.get(name) for name in OPTIONS} | {"refresh": inputs["refresh"] == "true"}
    ids = comma_separated(inputs.get("ids", ""))
    delivery = Delivery(gate, ids, filters, Wanted.parse(filters.period, **options), inputs["all_series"] == "true")
    written = delivery.save(path, format, task.progress, task.folder / "spool")
    task.job.shared = is_public(task, filters.view, delivery.ids)
    manifest = {"manifest": task.offer(written.manifest, "application/json")} if written.manifest else {}
    return _result(task, written, format) | manifest


def is_public(task: Task, view: str | None, ids: list[str]) -> bool:
    try:
        gate = task.jobs.home.gate(view, ANYONE)
        return gate.search(Ids(tuple(ids)), limit=0).total == len(ids) and len(gate.gaps()) == len(task.gate.gaps())
    except NotFound:
        return False


def input_file(task: Task) -> Path:
    """Sent with the request, named by its address, or written out in the input itself. What is made of a public one
    is public."""
    text, path = task.inputs["input"], task.folder / "input"
    if is_url(text) or task.jobs.linked(text):
        suffix = Path(unquote(urlsplit(text).path)).suffix[:10]
        path = path.with_suffix(suffix if suffix[1:].isalnum() else "")
        task.job.shared = task.gate.desk.obtain(text, path, task.job.hosts)
    elif not task.job.uploads:
        save([text.encode()], path)
    return path


def _convert(task: Task) -> Mapping[str, object]:
    from broker.orchestrator.conversion import load, write
    from broker.orchestrator.resample import resample

    (path, format), source = _target(task), input_file(task)
    settings = {name.partition(".")[2]: text for name, text in task.inputs.items() if name.startswith("settings.")}
    settings |= {name: task.inputs[name] for name in ("timezone",) if name in task.inputs}
    how = Wanted.parse(Period(), every=task.inputs.get("every")).resampling
    try:
        bundle = load(source, parse_options(ReadOptions, settings), task.inputs.get("unit"))
        if how:
            concepts = task.gate.ontology.concepts
            series = [resample(each, how, concepts.get(each.record.variable.concept)) for each in bundle.series]
            bundle = replace(bundle, series=series)
        written = write(bundle, format, path)
    except BrokerError as error:
        raise UsageError(str(error).replace(str(source), "input")) from error
    return _result(task, written, format)


def _keep(task: Task) -> Mapping[str, object]:
    path = Path(shutil.copyfile(task.folder / "input", task.folder / task.inputs["name"]))
    return {"file": task.offer(path, task.inputs["type"])}


def _save(task: Task) -> Mapping[str, object]:
    """A program that watches the folder never sees half a file."""
    if not (path := Path(task.inputs["path"]).expanduser()).is_absolute():
        raise UsageError(f"the path {path} must be absolute, as the server may run in any folder")
    task.gate.desk.obtain(task.inputs["input"], path, task.job.hosts)
    return {"path": path}


def _flag(name: str, title: str) -> Parameter:
    return Parameter(name, title, "boolean", default="false")


_EVERY = Parameter("every", "The step to resample to, such as 1D")
_VALUES = (
    _IDS,
    *(*_FILTERS, _FORMAT, _UNIT, _PARTIAL),
    Parameter("day_start", "When a day starts, such as 09:00"),
    Parameter("zone", "The zone of the resampled periods"),
    Parameter("min_coverage", "The least share of a period that gives a value"),
    Parameter("interpolate", "The longest gap to fill"),
    Parameter("max_points", "The most points of each series", "integer"),
    Parameter("changed_since", "Only what has changed since this time"),
    _flag("all_series", "Keep every series of a station and concept"),
    _flag("refresh", "Ask the provider, whatever the cache holds"),
)
HARVEST = Process(
    "Read sources' metadata into the catalogue",
    _harvest,
    [
        Parameter("source", "Sources, with commas between; by default all"),
        Parameter("view", "Only the sources that this view may hold"),
        _flag("full", "List everything, even where only changes could be"),
        _flag("allow_removals", "Withdraw records even if most of a source's are gone"),
    ],
    [Parameter(each, f"How many {each}", "integer") for each in _COUNTS],
    role=Role.ADMIN,
)
SEARCH = Process(
    "Find series",
    _search,
    (_IDS, *_FILTERS, _PARTIAL),
    (
        Parameter("count", "How many match", "integer"),
        Parameter("ids", "Their ids"),
        Parameter("stations", "Their stations' ids"),
    ),
)
EXTRACT = Process(
    "Get series' values as one file",
    _extract,
    (*_VALUES, _EVERY),
    (*_RESULT, Parameter("manifest", "Where each series came from", "file")),
)
RESAMPLE = replace(EXTRACT, title="Get series' values at one step", inputs=(_EVERY._replace(required=True), *_VALUES))
CONVERT = Process(
    "Convert a file of values to another format",
    _convert,
    (
        Parameter("input", "The file", "file", required=True),
        _FORMAT,
        _UNIT,
        _EVERY,
        Parameter("timezone", "Of times that have no zone"),
        _PARTIAL,
    ),
    _RESULT,
    open_ended=True,
)
SAVE = Process(
    "Copy a result to the broker's disk",
    _save,
    (Parameter("input", "Its address", required=True), Parameter("path", "Where to", required=True)),
    [Parameter("path")],
    role=Role.ADMIN,
    offered=False,
)
KEEP = Process(
    "Keep a file as a result",
    _keep,
    (Parameter("input", type="file"), Parameter("name"), Parameter("type")),
    _RESULT[:1],
    offered=False,
)
