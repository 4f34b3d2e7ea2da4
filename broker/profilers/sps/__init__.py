"""SPS 1.0. A task acquires a grid or a series from its archive as soon as it exists, and tells its caller by WNS."""

import base64
import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from broker.formats import soap, tree
from broker.formats.ows import OWS_1_0
from broker.formats.render import macros
from broker.formats.tree import Element, own_text
from broker.model.errors import BadParameter, NotFound, UsageError
from broker.model.job import Job, Status, Texts, timestamp
from broker.model.query import GRIDS, SERIES
from broker.model.record import Box
from broker.orchestrator.gate import Gate
from broker.orchestrator.tasking import PARAMETERS, declared, studied, taskable
from broker.profilers.base import Protocol, Request, Response
from broker.profilers.envelopes import document, ows_refusal, unwrapped
from broker.profilers.parameters import Parameters

MAX_LISTED, MAX_DESCRIBED = 500, 100
_WORLD = Box(-180, -90, 180, 90)
_STATUSES = {
    Status.ACCEPTED: "not yet started",
    Status.RUNNING: "in operation",
    Status.PAUSED: "delayed",
    Status.SUCCEEDED: "finished",
    Status.FAILED: "cancelled",  # SPS 1.0 has no word for it, and the description gives the reason
    Status.CANCELLED: "cancelled",
}


def serve(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    request.allow("GET", "POST")
    if request.path:
        raise NotFound("sps has no paths below it")
    if request.method != "POST":
        call = Parameters(request.parameters, ["service", "version", "request", "AcceptVersions"], any_case=True)
        call.choice("request", "GetCapabilities")
        return document(_capabilities(None, request, gate))
    root, version = unwrapped(request.body)
    if tree.name(root) not in _OPERATIONS:
        raise BadParameter("request", f"request is one of {', '.join(_OPERATIONS)}", "OperationNotSupported")
    operation = _OPERATIONS[tree.name(root)]
    if root.get("service") != "SPS":
        raise BadParameter("service", "service is SPS")
    if operation is not _capabilities and root.get("version") != "1.0.0":
        raise BadParameter("version", "version is 1.0.0")
    return lambda: document(operation(root, request, gate), version)


def _template() -> Any:
    return macros(__package__)


def _answer(operation: str, **facts: str) -> str:
    return str(_template().answer(operation, facts))


def _text(root: Element, name: str) -> str:
    if not (text := own_text(root.find(f".//{{*}}{name}"))):
        raise BadParameter(name, f"{name} is missing", "MissingParameterValue")
    return text


def _capabilities(root: Element, request: Request, gate: Gate) -> str:
    records = [each for kind in (GRIDS, SERIES) for each in gate.search(kind, limit=MAX_LISTED).records]
    sensors = {name: (_WORLD, "urn:hydrobroker:concept:total-ozone", name) for name in declared(gate)}
    for each in records:
        about = f"{request.public_base}/oapi/collections/discovery-metadata/items/{each.id}"
        sensors[each.id] = (each.bbox or _WORLD, each.variable.concept or each.variable.name, about)
    phenomena: dict[str, list[str]] = {}
    for name, (_, phenomenon, _) in sensors.items():
        phenomena.setdefault(phenomenon, []).append(name)
    return str(_template().capabilities(f"{request.base}/sps", gate.settings, _OPERATIONS, sensors, phenomena))


def _tasking(root: Element, request: Request, gate: Gate) -> str:
    _text(root, "sensorID")
    if len(names := dict.fromkeys(map(own_text, root.iterfind("{*}sensorID")))) > MAX_DESCRIBED:
        raise BadParameter("sensorID", f"at most {MAX_DESCRIBED} sensors are described at a time")
    return str(_template().tasking({each: PARAMETERS[taskable(gate, each).kind] for each in names}))


def _given(root: Element) -> Texts:
    """An empty value takes a parameter away. A number after its name only keeps an XML id unique."""
    found = {}
    for each in root.iterfind(".//{*}InputParameter"):
        name = re.sub(r"\.\d+$", "", each.get("parameterID", ""))
        if name in found or name in ("sensor", "user", "wns", "after"):
            raise BadParameter(name, f"{name} is given twice, or is no parameter")
        values = [own_text(one) for one in each.iter("{*}value", "{*}timePosition") if not len(one)]
        found[name] = ",".join(values) or ",".join(" ".join(each.itertext()).split())
    deadline = own_text(root.find("{*}timeFrame//{*}timePosition"))
    return found | ({"deadline": deadline} if deadline else {})


def _order(root: Element) -> Texts:
    """A feasibility study is stored nowhere, so its id holds the order."""
    if (study := root.find("{*}feasibilityID")) is None:
        order = {"sensor": _text(root, "sensorID")}
    else:
        try:
            order = msgspec.json.decode(base64.urlsafe_b64decode(own_text(study)), type=Texts)
            order = {name: text for name, text in order.items() if name not in ("user", "wns", "after")}
            order["sensor"] += ""
        except (ValueError, KeyError, msgspec.DecodeError):
            raise BadParameter("feasibilityID", "the feasibilityID is not one of this service's") from None
    return {name: text for name, text in (order | _given(root)).items() if text}


def _target(root: Element, gate: Gate) -> Texts:
    """A user of this broker's WNS, or of the one at that address."""
    user, service = _text(root, "notificationID"), _text(root, "notificationURL")
    recipients = gate.desk.recipients
    if recipients.knows(user) or "@" in user:
        recipients.check([user])
        return {"user": user}
    if service.rstrip("/?").endswith("/wns") and not recipients.allows(service):
        raise BadParameter("notificationID", f"{user[:100]!r} is no user here, and its WNS is not in allowed_hosts")
    recipients.check_callback(service)
    return {"user": user, "wns": service}


def _refused(error: UsageError, incomplete: str, otherwise: str) -> str:
    return incomplete if isinstance(error, BadParameter) and error.code == "MissingParameterValue" else otherwise


def _feasibility(root: Element, request: Request, gate: Gate) -> str:
    order, verdict, reason = _order(root), "feasible", ""
    try:
        studied(gate, order)
    except UsageError as error:
        verdict, reason = _refused(error, "request incomplete", "not feasible"), str(error)
    id = base64.urlsafe_b64encode(msgspec.json.encode(order)).decode()
    return _answer(
        "GetFeasibility", feasibilityID=id, feasibility=verdict, description=reason, now=timestamp(time.time())
    )


def _submit(root: Element, request: Request, gate: Gate) -> str:
    from broker.orchestrator.steps.tasking import with_watermark

    order, now = _order(root) | _target(root, gate), timestamp(time.time())
    try:
        order = with_watermark(gate, studied(gate, order))
    except UsageError as error:
        status = _refused(error, "incomplete request", "rejected")
        return _answer("Submit", taskID="none", status=status, description=str(error), now=now)
    once = soap.letter_of(root.getroottree().getroot()).addressing.message_id or request.headers.get(soap.ONCE, "")
    job = gate.desk.submit("acquire", order, label=order["sensor"], on_behalf=True, once=once)
    return _answer("Submit", taskID=job.id, status="confirmed", now=now)


def _task(root: Element, gate: Gate) -> Job:
    try:
        if (job := gate.desk.job(id := _text(root, "taskID"))).process == "acquire":
            return job
    except NotFound:
        pass
    raise BadParameter("taskID", f"there is no task {id[:100]!r}; it may have expired")


def _status(root: Element, request: Request, gate: Gate) -> str:
    job = _task(root, gate)
    status = "delayed" if job.message and not job.status.final else _STATUSES[job.status]
    reason = "it failed: " * (job.status is Status.FAILED) + job.message
    return _answer("GetStatus", taskID=job.id, status=status, description=reason)


def _update(root: Element, request: Request, gate: Gate) -> str:
    from broker.orchestrator.steps.tasking import with_watermark

    job, given = _task(root, gate), _given(root)
    order = job.inputs
    if root.find("{*}notificationTarget") is not None:
        order = order | {"wns": ""} | _target(root, gate)
    order = {name: text for name, text in (order | given).items() if text}
    try:
        gate.desk.revise(job.id, with_watermark(gate, studied(gate, order)))
    except UsageError as error:
        status = _refused(error, "request incomplete", "rejected")
        return _answer("Update", taskID=job.id, status=status, description=str(error))
    return _answer("Update", taskID=job.id, status="confirmed")


def _cancel(root: Element, request: Request, gate: Gate) -> str:
    job = _task(root, gate)
    try:
        gate.desk.steer(job.id, Status.CANCELLED)
    except UsageError as error:
        return _answer("Cancel", taskID=job.id, status="rejected", description=str(error))
    return _answer("Cancel", taskID=job.id, status="confirmed")


def _access(root: Element, request: Request, gate: Gate) -> str:
    if root.find("{*}sensorID") is not None:
        taskable(gate, _text(root, "sensorID"))
        paths = {"SOS": "sos", "THREDDS": "thredds/catalog.xml"}
        return str(_template().access({name: f"{request.base}/{path}" for name, path in paths.items()}))
    job = _task(root, gate)
    if own := gate.desk.file_at(job.outputs.get("file", "")):
        return str(_template().access({"HTTP": request.public_base + own[0]}))
    return str(
        _template().no_access("data currently unavailable" if job.status.final else "not yet available", job.message)
    )


_OPERATIONS: dict[str, Callable[[Element, Request, Gate], str]] = {
    "GetCapabilities": _capabilities,
    "DescribeTasking": _tasking,
    "GetFeasibility": _feasibility,
    "Submit": _submit,
    "GetStatus": _status,
    "Update": _update,
    "Cancel": _cancel,
    "DescribeResultAccess": _access,
}
SPS = Protocol(serve, partial(ows_refusal, OWS_1_0))
