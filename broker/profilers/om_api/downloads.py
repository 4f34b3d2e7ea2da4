"""Large requests, as jobs."""

from collections.abc import Callable

from msgspec import json

from broker.formats.base import format_name
from broker.model.errors import NotFound, UsageError
from broker.model.job import Job, Status, timestamp
from broker.orchestrator.gate import Gate
from broker.orchestrator.selection import every_match
from broker.profilers.base import Request, Response
from broker.profilers.om_api.parameters import OmParameters
from broker.profilers.parameters import Parameters, listed, moment
from broker.profilers.results import outputs_of

_OWN = ("asynchDownloadName", "eMailNotifications", "id")
_STATUSES = {
    Status.ACCEPTED: "Submitted",
    Status.SUCCEEDED: "Completed",
    Status.CANCELLED: "Canceled",
    Status.FAILED: "Failed",
}
_LISTED = 1000


def serve(request: Request, gate: Gate, describe: Callable[[Gate, OmParameters], tuple[Response, str]]) -> Response:
    """`describe` gives the metadata that a request asks for, and their file's suffix."""
    request.allow("GET", "PUT", "DELETE")
    own = Parameters([each for each in request.parameters if each[0] in _OWN or request.method != "PUT"], _OWN)
    if request.method == "DELETE":
        gate.desk.dismiss(own.required("id"))
        return Response(json.encode({"id": own["id"], "status": "Canceled"}))
    if request.method != "PUT":
        jobs = (
            [gate.desk.job(own["id"])]
            if own["id"]
            else [each for each in gate.desk.jobs(_LISTED) if "download" in each.asked]
        )
        return Response(json.encode({"results": [_status(each, request, gate) for each in jobs]}))
    parameters = OmParameters([each for each in request.parameters if each[0] not in _OWN])
    if (mail := own["eMailNotifications"]).lower() == "true":
        raise UsageError("a token has no e-mail address here, so give the address itself as eMailNotifications")
    told = dict.fromkeys((Status.SUCCEEDED, Status.FAILED), listed(mail)) if mail.lower() not in ("", "false") else {}
    inputs: dict[str, str | bytes]
    if parameters["format"].lower() == "shapefile" or (
        parameters["includeData"] and not parameters.flag("includeData")
    ):
        reply, suffix = describe(gate, parameters)
        content = reply.body if isinstance(reply.body, bytes) else b"".join(reply.body)
        kind, process, inputs = (
            "metadata",
            "keep",
            {"input": content, "name": f"observations{suffix}", "type": reply.media_type},
        )
    else:
        kind, process, inputs = "data", "extract", _extraction(parameters, gate)
    job = gate.desk.submit(
        process, inputs, notify=told, label=own["asynchDownloadName"], asked={"download": kind}, on_behalf=True
    )
    return Response(json.encode(_status(job, request, gate)))


def _extraction(parameters: OmParameters, gate: Gate) -> dict[str, str | bytes]:
    """The series are chosen now, and their values fetched later."""
    if parameters["limit"] or parameters["offset"] or parameters["resumptionToken"]:
        raise UsageError("a download is not paged")
    format = format_name(parameters["format"] or "json")
    records = every_match(gate, parameters.selection(gate, parameters.wanted(format))[0])
    if gaps := gate.gaps(parameters.query(with_period=False)):
        raise UsageError(f"the download would be partial: {gaps[0]}")
    if not records:
        raise NotFound("no series matches")
    options = {name: str(value) for name, value in parameters.options().items()}
    period = {"start": moment(parameters["beginPosition"]), "end": moment(parameters["endPosition"])}
    return {
        "ids": ",".join(each.id for each in records),
        "format": format,
        "allow_partial": "true",
        **options,
        **period,
    }


def _status(job: Job, request: Request, gate: Gate) -> dict[str, object]:
    files = [each for each in outputs_of(job, request, gate).values() if each.path]
    status, missing = _STATUSES.get(job.status, "InProgress"), job.outputs.get("missing")
    facts: dict[str, object] = {
        "id": job.id,
        "status": status,
        "downloadName": job.label,
        "timestamp": timestamp(job.updated),
    }
    facts |= {"downloadKind": job.asked.get("download", "data"), "progress": int(job.progress * 100)}
    facts |= {"message": job.message} if job.message else {}
    facts |= {"status": "CompletedWithLimit", "partial": True, "problems": [missing]} if missing else {}
    if files:
        size = sum(each.path.stat().st_size for each in files if each.path) / 1e6
        facts |= {"locator": files[0].text, "locators": [each.text for each in files], "sizeInMB": round(size, 3)}
    return facts
