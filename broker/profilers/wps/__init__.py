"""WPS 1.0.0 and 2.0 over the broker's steps and workflows, with control of their instances."""

import base64
from collections.abc import Callable
from typing import Any

from msgspec import json

from broker.formats.ows import OWS_1_1, OWS_2_0
from broker.formats.render import macros
from broker.formats.soap import ONCE
from broker.formats.wps import WPS_1, WPS_2
from broker.model.errors import BadParameter, BrokerError, NotFound
from broker.model.job import Job, Status, timestamp
from broker.model.workflow import Definition, Deployment
from broker.orchestrator.gate import Gate
from broker.profilers.base import Protocol, Request, Response
from broker.profilers.envelopes import document, ows_refusal
from broker.profilers.parameters import listed
from broker.profilers.results import MAX_INLINE, awaited, failure_of, media_types, outputs_of, raw
from broker.profilers.wps.call import Call, is_second_version

_STEERING = {"Abort": Status.CANCELLED, "Pause": Status.PAUSED, "Resume": Status.RUNNING}
_TRANSACTIONS = ("AddProcess", "UpdateProcess", "DeleteProcess")
_OPERATIONS = (
    "GetCapabilities",
    "DescribeProcess",
    "Execute",
    "GetStatus",
    "GetResult",
    "Dismiss",
    *_STEERING,
    *_TRANSACTIONS,
)
Reply = Response | Callable[[], Response]


def serve(request: Request, gate: Gate) -> Reply:
    request.allow("GET", "POST")
    call = Call(request)
    if request.path.startswith("jobs/"):
        return _status(gate.desk.job(request.path.removeprefix("jobs/")), call, request, gate)
    if request.path:
        raise NotFound("wps has only the status documents of jobs below it")
    call.choice("service", "WPS")
    asked = call.required("request").lower() if call else "getcapabilities"
    if not (operation := next((each for each in _OPERATIONS if each.lower() == asked), "")):
        raise BadParameter("request", f"request is one of {', '.join(_OPERATIONS)}", "OperationNotSupported")
    if operation == "GetCapabilities":
        return _capabilities(call, request, gate)
    call.choice("version", "1.0.0", "2.0.0")
    if operation == "DescribeProcess":
        names = listed(call.required("identifier"))
        found = gate.desk.processes() if names[0].lower() == "all" else {each: _process(each, gate) for each in names}
        return document(str(_template(call).descriptions(found, media_types(), call.controlled)), call.soap)
    if operation in _TRANSACTIONS:
        return _transact(operation, call, gate)
    if operation == "Execute":
        return _execute(call, request, gate)
    try:
        job = gate.desk.job(call.required("jobId"))
    except NotFound as error:
        raise BadParameter("jobId", str(error), "NoSuchJob") from error
    if operation == "GetResult":
        return _result(job, call, request, gate)
    if operation == "Dismiss":
        job = gate.desk.dismiss(job.id)
        job.status = Status.CANCELLED
    return _status(
        gate.desk.steer(job.id, _STEERING[operation]) if operation in _STEERING else job, call, request, gate
    )


def _transact(operation: str, call: Call, gate: Gate) -> Response:
    """Instances finish on the version that they started with."""
    home, name = gate.desk.operated(), call.required("identifier")
    if bool(earlier := home.state.deployments.find(name)) == (operation == "AddProcess"):
        raise BadParameter("identifier", f"there is {'already a' if earlier else 'no'} deployed process {name[:100]!r}")
    if operation == "DeleteProcess":
        dismiss = call.flag("dismiss")
        home.jobs.workflows.undeploy(name, cancel=dismiss)
        for each in gate.desk.jobs(gate.settings.max_instances, process=name) if dismiss else ():
            gate.desk.dismiss(each.id)
    else:
        files, kept = call.files(), earlier or Deployment(name, "")
        home.jobs.workflows.deploy(
            Definition(next(iter(files)), files, name=name),
            public=call.flag("public") if call["public"] else kept.public,
            schedule=kept.schedule or None,
            inputs=kept.inputs,
            endpoints=home.state.definitions.get(earlier.definition).endpoints if earlier else {},
        )
    space, identifier = (WPS_2, OWS_2_0) if call.second else (WPS_1, OWS_1_1)
    inner = f'<Identifier xmlns="{identifier}">{name}</Identifier>'
    return document(f'<{operation}Response xmlns="{space}">{inner}</{operation}Response>', call.soap)


def _template(call: Call) -> Any:
    return macros(__package__, "second" if call.second else "first")


def _capabilities(call: Call, request: Request, gate: Gate) -> Response:
    if call["AcceptVersions"]:
        if not (known := [each for each in listed(call["AcceptVersions"]) if each in ("1.0.0", "2.0.0")]):
            raise BadParameter("AcceptVersions", "AcceptVersions must hold 1.0.0 or 2.0.0", "VersionNegotiationFailed")
        call.second = known[0] == "2.0.0"
    return document(
        str(_template(call).capabilities(f"{request.base}/wps", gate.settings, _OPERATIONS, gate.desk.processes())),
        call.soap,
    )


def _process(name: str, gate: Gate) -> Any:
    try:
        return gate.desk.process(name)
    except NotFound as error:
        raise BadParameter("identifier", str(error)) from error


def _execute(call: Call, request: Request, gate: Gate) -> Reply:
    process, asked = _process(name := call.required("identifier"), gate), call.execution()
    if unknown := asked.outputs.keys() - {each.name for each in process.outputs}:
        raise BadParameter(
            min(unknown),
            f"{min(unknown)[:60]!r} is not an output; there are {', '.join(each.name for each in process.outputs)}",
        )
    if asked.raw and len(asked.outputs) != 1:
        raise BadParameter("RawDataOutput", "a raw response is one output")
    form = {
        "outputs": json.encode(asked.outputs).decode(),
        "raw": "yes" * asked.raw,
        "controlled": "yes" * call.controlled,
    }
    job = gate.desk.submit(name, asked.inputs, asked=form, once=request.headers.get(ONCE, ""))
    if asked.asynchronous:
        return _status(job, call, request, gate)
    return lambda: _result(awaited(job, gate), call, request, gate)


def _outputs(job: Job, request: Request, gate: Gate) -> list[dict[str, object]]:
    """A file comes by reference, unless the caller said otherwise and it is small."""
    wanted, found = json.decode(job.asked.get("outputs", "{}")), []
    for name, each in outputs_of(job, request, gate).items():
        if name in wanted or not wanted:
            inline = each.path and wanted.get(name) is False and each.path.stat().st_size <= MAX_INLINE
            content = base64.b64encode(each.path.read_bytes()).decode() if inline and each.path else None
            found.append(each._asdict() | {"content": content, "media_type": each.media_type.partition(";")[0]})
    return found


def _status(job: Job, call: Call, request: Request, gate: Gate) -> Response:
    controlled, outputs = call.controlled or bool(job.asked.get("controlled")), [] if call.second else _outputs(
        job, request, gate
    )
    return document(str(_template(call).status(job, f"{request.base}/wps", timestamp, outputs, controlled)), call.soap)


def _result(job: Job, call: Call, request: Request, gate: Gate) -> Response:
    if not job.status.final:
        raise BadParameter("jobId", f"the job is {job.status}", "ResultNotReady")
    if job.status is not Status.SUCCEEDED:
        raise failure_of(job)
    if job.asked.get("raw"):
        (name,) = json.decode(job.asked["outputs"])
        if not (output := outputs_of(job, request, gate).get(name)):
            raise NotFound(f"the job gave no {name}")
        return raw(output)
    if not call.second:
        return _status(job, call, request, gate)
    return document(str(_template(call).result(job, timestamp, _outputs(job, request, gate))), call.soap)


def refuse(error: BrokerError, request: Request) -> Response:
    return ows_refusal(OWS_2_0 if is_second_version(request) else OWS_1_1, error, request)


WPS = Protocol(serve, refuse)
