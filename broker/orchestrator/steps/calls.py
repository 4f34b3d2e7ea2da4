"""Calls to partners: in SOAP, and to a remote WPS 1.0."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar
from urllib.parse import quote, urlsplit
from uuid import UUID

from msgspec import json

from broker import plugins
from broker.accessors.transport import Silent, is_url, without_parameters
from broker.formats import soap, tree, wps
from broker.model.errors import BrokerError, FormatError, ProviderError, UsageError, summarise
from broker.model.job import STATUS, Lane, Parameter, Status, Texts
from broker.orchestrator.jobs.process import Later, Process, Task
from broker.orchestrator.remote import RemoteWorkflow
from broker.registry.tokens import Role

T = TypeVar("T")
MAX_REPLY = 10 << 20
_FIRST_POLL, _LAST_POLL, _LOST_POLLS = 0.05, 60, 20


class _Down(ProviderError):
    """Another endpoint may be tried."""


def is_own_service(address: str) -> bool:
    """Such as `sps`. It is called over HTTP like any other, as the job's owner and in the job's view."""
    return bool(re.fullmatch(r"[\w./-]+", address)) and address.partition("/")[0] in plugins.names("profilers")


def fetched(
    task: Task, url: str, body: bytes | None = None, headers: Mapping[str, str] = {}, **params: str
) -> tuple[int, bytes]:
    connection = task.connection
    if is_own_service(url):
        root = task.jobs.address.replace("//0.0.0.0", "//127.0.0.1").replace("[::]", "[::1]") or task.jobs.base
        url = root + f"/view/{quote(task.job.view, safe='(),:/')}" * bool(task.job.view) + f"/{url}"
        connection = task.jobs.home.connection([urlsplit(root).netloc]).trusting(url)
        headers = {**headers, "Authorization": f"Bearer {task.jobs.token(task.job.id)}"}
    try:
        with connection.request(url, params=params, body=body, headers=headers) as reply:
            if reply.path.stat().st_size > MAX_REPLY:
                raise FormatError(f"the partner's reply is over {MAX_REPLY >> 20} MB")
            return reply.status, reply.path.read_bytes()
    except Silent as error:
        raise (_Down if body is None else ProviderError)(f"time-out: {error}") from error
    except ProviderError as error:
        raise _Down(str(error)) from error


def _at_first_that_is_up(task: Task, addresses: Sequence[str], call: Callable[[str], T]) -> T:
    """One that took a request and fell silent may yet act on it, so no other is tried after that."""
    failures = []
    for address in addresses:
        try:
            return call(address)
        except _Down as error:
            failures.append(error)
            task.lines.append(f"an endpoint is down: {error}")
    raise ProviderError(summarise(failures))


def own_workflow(task: Task, address: str) -> tuple[str, str] | None:
    """Its name and any secret, if the address is a workflow of this broker's."""
    match = re.fullmatch(rf"(?:{re.escape(task.jobs.base)})?/?workflows/([\w.-]+)(?:/(\w+))?", address)
    if not match and (instance := task.jobs.workflows.mail.instance_at(address)):
        return instance.process, address.rpartition("/")[2]
    return (match[1], match[2] or "") if match else None


def _soap(task: Task) -> Mapping[str, object]:
    task.jobs.caller(task.job.owner)  # nothing goes out for a token that has ended
    return {"body": "".join(map(tree.written, _called(task, task.inputs)))}


def _remote(task: Task) -> Mapping[str, object]:
    workflow = RemoteWorkflow(task.connection, task.inputs["wsdl"])
    interfaces, operation = workflow.interfaces, workflow.operation
    given = Process("", lambda _: {}, workflow.request.fields).checked(further_inputs(task))
    try:
        parts = {name: tree.written(each) for name, each in workflow.request.filled(given).items()}
    except ValueError as error:
        raise UsageError(f"an input cannot be written as XML: {error}") from error
    call = {
        "to": " ".join(filter(is_url, workflow.addresses)),
        "body": interfaces.body(operation, operation.input, parts),
    }
    call |= {"action": operation.action, "version": operation.version, "one_way": str(not operation.output).lower()}
    if fault := soap.read_fault(body := _called(task, call)):
        raise ProviderError(f"the workflow failed: {fault[1]}")
    parts = interfaces.parts(operation, operation.output, body) if operation.output else {}
    return {STATUS.name: Status.SUCCEEDED} | workflow.reply.read(parts)


def further_inputs(task: Task) -> Texts:
    return {name.partition(".")[2]: text for name, text in task.inputs.items() if name.startswith("inputs.")}


def _called(task: Task, inputs: Texts) -> list[tree.Element]:
    """A message keeps its id however often it is sent."""
    ids = (inputs.get("message_id") or UUID(task.job.id).urn, inputs.get("reply_to", ""), inputs.get("relates_to", ""))
    action, version = inputs.get("action", ""), inputs["version"]

    def call(address: str) -> str:
        letter = soap.addressed(inputs.get("body", ""), soap.Addressing(address, action or address, *ids), version)
        if own := own_workflow(task, address):
            _, addressing, body = soap.read_letter(letter)
            answer = task.gate.desk.counter(*own).hand_in(body, addressing)
            if answer and answer.failure:
                return soap.wrapped(soap.failure_body(answer.failure, answer.body))
            return soap.wrapped(answer.body if answer else "")
        status, reply = fetched(task, address, letter, soap.http_headers(version, action, ids[0]))
        if status < 400 and inputs["one_way"] == "true":
            return soap.wrapped("")
        if b"Envelope" not in reply[:4096] and b"ExceptionReport" in reply[:4096]:
            report = tree.parse(reply)
            reason = " ".join(" ".join(report.itertext()).split())
            return soap.wrapped(soap.fault(soap.SOAP_11, reason, tree.written(report), senders=True))
        if status >= 400 and b"Envelope" not in reply[:4096]:
            raise _Down(f"the partner answered HTTP {status}")
        return tree.written(tree.parse(reply))

    reply = _at_first_that_is_up(task, inputs["to"].split(), call)
    return soap.read_letter(reply.encode()).body


def _execute(task: Task, address: str) -> wps.RemoteStatus:
    url, process = without_parameters(address, "service", "version", "request"), task.inputs["process"]
    status, reply = fetched(task, url, service="WPS", version="1.0.0", request="DescribeProcess", identifier=process)
    if status >= 500:
        raise _Down(f"the WPS answered HTTP {status}")
    given = further_inputs(task)
    headers = {"Content-Type": "text/xml", soap.ONCE: f"{task.job.id}-{len(task.job.retries)}"}
    state = wps.read_status(fetched(task, url, wps.execute_request(reply, process, given), headers)[1])
    return state._replace(location=f"wps/jobs/{state.location.rpartition('/')[2]}") if is_own_service(url) else state


def _wps(task: Task) -> Mapping[str, object] | Later:
    addresses = task.inputs["url"].replace(",", " ").split()
    return polled(
        task, lambda: _at_first_that_is_up(task, addresses, partial(_execute, task)), lambda url: fetched(task, url)[1]
    )


def polled(task: Task, execute: Callable[[], wps.RemoteStatus], read: Callable[[str], bytes]) -> Texts | Later:
    """The job is the registration, and its end the call back. Between two polls it is only a row."""
    if not task.memory:
        location, since, lost, state = "", time.time(), 0, execute()
    else:
        location, since, lost = json.decode(task.memory)
        try:
            state, lost = wps.read_status(read(location)), 0
        except (ProviderError, FormatError) as error:  # a server may be writing the document just now
            if (lost := lost + 1) > _LOST_POLLS:
                raise ProviderError(f"the WPS's status cannot be read: {error}") from error
            state = wps.RemoteStatus()
    if state.failure:
        task.memory = ""  # another try starts anew
        raise BrokerError(f"the WPS failed: {state.failure}")
    if state.outputs is not None:
        return state.outputs
    if not (location := location or state.location):
        raise UsageError("the WPS gave neither a result nor a status location")
    if (waited := time.time() - since) > task.settings.wait_hours * 3600:
        raise UsageError(f"time-out: the WPS did not finish within wait_hours ({task.settings.wait_hours:g})")
    task.memory, task.job.progress = json.encode([location, since, lost]).decode(), state.progress
    return Later(time.time() + min(max(_FIRST_POLL, waited / 5, 2**lost / 20), _LAST_POLL))


_SOAP_INPUTS = [Parameter(each) for each in ("to", "body", "action", "message_id", "reply_to", "relates_to")]
_SOAP_INPUTS += [Parameter("version", default=soap.SOAP_11), Parameter("one_way", type="boolean", default="false")]
SOAP = Process("Call a SOAP service", _soap, _SOAP_INPUTS, [Parameter("body")], Lane.CALLS, offered=False)
WPS = Process(
    "Run a process of a remote WPS 1.0",
    _wps,
    (
        Parameter("url", "Its address, and any alternatives", required=True),
        Parameter("process", "Its identifier", required=True),
    ),
    lane=Lane.CALLS,
    offered=False,
    open_ended=True,
)
REMOTE = Process(
    "Run a workflow of another server",
    _remote,
    [Parameter("wsdl", "The address of its WSDL", required=True)],
    [STATUS],
    lane=Lane.CALLS,
    role=Role.RUN,
    open_ended=True,
)
