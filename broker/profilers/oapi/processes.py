"""OGC API Processes, over the same processes and jobs as WPS."""

import base64
import binascii
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import json

from broker.formats.metadata.geojson import Json
from broker.model.errors import BadParameter, NotFound, UsageError
from broker.model.job import Job, Parameter, Status, timestamp
from broker.orchestrator.gate import Gate
from broker.orchestrator.jobs.process import Process
from broker.profilers.base import Request, Response
from broker.profilers.oapi.documents import link
from broker.profilers.parameters import Parameters
from broker.profilers.results import Output, awaited, failure_of, outputs_of, raw

_RELATION = "http://www.opengis.net/def/rel/ogc/1.0/"
# The standard has no paused job.
_STATUSES = {Status.SUCCEEDED: "successful", Status.CANCELLED: "dismissed", Status.PAUSED: "running"}
_TYPES = {"boolean": "boolean", "integer": "integer", "int": "integer", "double": "number", "float": "number"}
_STEERING = {"pause": Status.PAUSED, "resume": Status.RUNNING}


class Execute(msgspec.Struct, forbid_unknown_fields=True):
    inputs: dict[str, Any] = {}
    outputs: dict[str, Any] = {}
    response: str = "raw"
    subscriber: dict[str, str] = {}


def serve(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    steps, url = request.path.split("/"), f"{request.base}/oapi"
    call = Parameters(request.parameters, ["f", "limit", "offset", "processID", "wsdl"])
    request.allow(
        *("POST",)
        if steps[2:] in (["execution"], ["pause"], ["resume"])
        else ("GET", "DELETE")
        if steps[0] == "jobs" and len(steps) == 2
        else ("GET",)
    )
    match steps:
        case ["processes"]:
            found = [_summary(name, each, url) for name, each in gate.desk.processes().items()]
            return _json({"processes": found, "links": [link("self", f"{url}/processes")]})
        case ["processes", "remote"] if call["wsdl"]:
            return lambda: _description("remote", gate.desk.remote(call["wsdl"]), url)
        case ["processes", name]:
            return _description(name, gate.desk.process(name), url)
        case ["processes", name, "execution"]:
            return _execute(name, request, gate)
        case ["jobs"]:
            return _jobs(call, request, gate)
        case ["jobs", id] if request.method == "DELETE":
            return _json(_status(gate.desk.dismiss(id), url) | {"status": "dismissed"})
        case ["jobs", id]:
            return _json(_status(gate.desk.job(id), url))
        case ["jobs", id, "pause" | "resume" as action]:
            return _json(_status(gate.desk.steer(id, _STEERING[action]), url))
        case ["jobs", id, "results"]:
            return _results(gate.desk.job(id), request, gate)
        case ["jobs", id, "files", name]:
            return raw(Output(name, "", *gate.desk.file(id, name)))
    raise NotFound(f"oapi has no {request.path[:100]!r}")


def _json(body: Json) -> Response:
    return Response(json.encode(body))


def _summary(name: str, process: Process, url: str) -> Json:
    links = [link("self", f"{url}/processes/{name}"), link(f"{_RELATION}execute", f"{url}/processes/{name}/execution")]
    abilities = {
        "jobControlOptions": ["sync-execute", "async-execute", "dismiss"],
        "outputTransmission": ["value", "reference"],
    }
    return {
        "id": name,
        "title": process.title,
        "version": "1",
        "keywords": ["workflow"] * bool(process.definition),
        **abilities,
        "links": links,
    }


def _description(name: str, process: Process, url: str) -> Response:
    inputs = {
        each.name: _described(each) | {"minOccurs": int(each.required), "maxOccurs": 1} for each in process.inputs
    }
    outputs = {each.name: _described(each) for each in process.outputs}
    return _json(_summary(name, process, url) | {"inputs": inputs, "outputs": outputs})


def _described(parameter: Parameter) -> Json:
    schema: Json = {"type": _TYPES.get(parameter.type, "string")}
    if parameter.default:
        schema["default"] = _typed(parameter.default, parameter.type)
    return {
        "title": parameter.title,
        "schema": schema | ({"contentEncoding": "binary"} if parameter.type == "file" else {}),
    }


def _typed(text: str, type: str) -> object:
    try:
        return json.decode(text) if type in _TYPES else text
    except msgspec.DecodeError:
        return text


def _input(name: str, value: Any) -> str | bytes:
    if isinstance(value, dict) and value.get("encoding") == "base64":
        try:
            return base64.b64decode(str(value.get("value", "")))
        except (binascii.Error, ValueError) as error:
            raise BadParameter(name, f"the input {name} is not in base64") from error
    if isinstance(value, dict):
        if not (key := next((each for each in ("href", "value", "bbox") if each in value), "")):
            raise BadParameter(name, f"the input {name} is a plain value, or has href, value or bbox")
        value = value[key]
    items = value if isinstance(value, list) else [] if value is None else [value]
    return ",".join(each if isinstance(each, str) else json.encode(each).decode() for each in items)


def _execute(name: str, request: Request, gate: Gate) -> Response | Callable[[], Response]:
    process = gate.desk.process(name)
    try:
        asked = json.decode(request.body or b"{}", type=Execute)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"the request cannot be read: {error}") from error
    if unknown := asked.outputs.keys() - {each.name for each in process.outputs}:
        raise BadParameter("outputs", f"{min(unknown)[:60]!r} is not an output")
    inputs = {key: _input(key, value) for key, value in asked.inputs.items()}
    form = {"outputs": json.encode(dict.fromkeys(asked.outputs)).decode()}
    form["raw"] = "yes" * (
        asked.response == "raw" and len(asked.outputs) == 1 and "reference" not in str(asked.outputs)
    )
    told = {
        status: (asked.subscriber[key],)
        for status, key in ((Status.SUCCEEDED, "successUri"), (Status.FAILED, "failedUri"))
        if key in asked.subscriber
    }
    job = gate.desk.submit(name, inputs, asked=form, notify=told)
    if "respond-async" not in request.headers.get("prefer", ""):
        return lambda: _results(awaited(job, gate), request, gate)
    headers = {"Location": f"{request.base}/oapi/jobs/{job.id}", "Preference-Applied": "respond-async"}
    return Response(json.encode(_status(job, f"{request.base}/oapi")), status=201, headers=headers)


def _status(job: Job, url: str) -> Json:
    links = [link("self", f"{url}/jobs/{job.id}")]
    links += [link(f"{_RELATION}results", f"{url}/jobs/{job.id}/results")] * (job.status is Status.SUCCEEDED)
    moments = {
        "created": job.created,
        "updated": job.updated,
        "finished": job.status.final and job.updated,
        "expires": job.expires,
    }
    return {
        "type": "process",
        "jobID": job.id,
        "processID": job.process,
        "status": _STATUSES.get(job.status, job.status),
        "message": job.message or job.status,
        "paused": job.status is Status.PAUSED,
        "progress": int(job.progress * 100),
        **{name: timestamp(moment) for name, moment in moments.items() if moment},
        "log": [{"time": timestamp(moment), "text": text} for moment, text in job.log],
        "links": links,
    }


def _jobs(call: Parameters, request: Request, gate: Gate) -> Response:
    limit, offset, url = min(call.count("limit", 1, 10), 1000), call.count("offset", 0, 0), f"{request.base}/oapi"
    found = gate.desk.jobs(limit + 1, offset, **{"process": call["processID"]} if call["processID"] else {})
    links = [link("self", f"{url}/jobs{request.query_with()}")]
    links += [link("next", f"{url}/jobs{request.query_with(offset=offset + limit)}")] * (len(found) > limit)
    return _json({"jobs": [_status(each, url) for each in found[:limit]], "links": links})


def _results(job: Job, request: Request, gate: Gate) -> Response:
    if job.status is not Status.SUCCEEDED:
        raise failure_of(job) if job.status.final else NotFound(f"the result is not ready: the job is {job.status}")
    wanted, types = json.decode(job.asked.get("outputs", "{}")), gate.desk.output_types(job)
    found = [each for name, each in outputs_of(job, request, gate).items() if name in wanted or not wanted]
    if job.asked.get("raw") and found:
        return raw(found[0])
    return _json(
        {
            each.name: {"href": each.text, "type": each.media_type}
            if each.path
            else _typed(each.text, types.get(each.name, ""))
            for each in found
        }
    )
