"""Calling partners and the broker's steps. Each call is a job of its own, whose end comes back as a message."""

import time
from uuid import uuid4
from xml.sax.saxutils import escape

from lxml import etree

from broker.formats import soap, tree
from broker.formats.render import xml_bytes
from broker.formats.wsdl import Operation
from broker.model.errors import UsageError
from broker.model.job import OWN, Failure, Message
from broker.model.time import parse_duration
from broker.orchestrator.bpel.expressions import text_of
from broker.orchestrator.bpel.inbound import correlate
from broker.orchestrator.bpel.nodes import values_in
from broker.orchestrator.bpel.run import Handler, Run
from broker.orchestrator.bpel.state import Fault, Frame

_REMEMBERED = 100  # of the messages sent on a link, which later ones may relate to


def _invoke(run: Run, frame: Frame) -> None:
    node, data = run.node(frame), run.data(frame)
    operation, link = run.program.operation(node), node.named("partnerLink", node["partnerLink"])
    parts, held = data.outgoing(node, "inputVariable", operation.input), data.get(link)
    correlate(data, node, operation.input, parts, "request")
    if not (addresses := run.addresses(data, link)):
        raise Fault("uninitializedPartnerRole", f"{link['name']} has no address")
    call = {"to": " ".join(addresses), "body": run.program.interfaces.body(operation, operation.input, parts)}
    call |= {"action": operation.action, "version": operation.version, "one_way": str(not operation.output)}
    call |= {"message_id": uuid4().urn, "relates_to": held.get("relates_to", "")}
    if link["myRole"] and not operation.output:
        call["reply_to"] = run.callback
        data.put(link, held | {"sent": " ".join([*held.get("sent", "").split()[-_REMEMBERED:], call["message_id"]])})
    frame.step = run.world.start(node, "soap", call)


def _answered(run: Run, frame: Frame, result: Message) -> None:
    node, data = run.node(frame), run.data(frame)
    operation, body = run.program.operation(node), list(
        tree.parse(f"<body>{result.parts.get('body', '')}</body>".encode())
    )
    if result.failure:
        raise Fault(result.failure)
    if fault := soap.read_fault(body):
        raise Fault(_failure(run, operation, *fault))
    if operation.output:
        try:
            parts = run.program.interfaces.parts(operation, operation.output, body)
        except UsageError as error:
            raise Fault(f"{{{OWN}}}stepFailed", f"{node['partnerLink']} answered wrongly: {error}") from error
        correlate(data, node, operation.output, parts, "response")
        data.receive(node, "outputVariable", parts)
    run.finish(frame)


def _failure(run: Run, operation: Operation, code: str, reason: str, details: list[tree.Element]) -> Failure:
    """One that the operation does not declare is named after its detail, or else its code."""
    for name, message in operation.faults.items():
        if details and run.program.interfaces.holds(message, details):
            return Failure(name, reason, run.program.interfaces.parts(None, message, details), message)
    if not details:
        return Failure(code, reason)
    name = details[0].tag if details[0].tag[0] == "{" else "{}" + details[0].tag
    return Failure(name, reason, {"": tree.written(details[0])}, name)


def _step(run: Run, frame: Frame) -> None:
    node, data = run.node(frame), run.data(frame)
    values = {each["name"]: each.expression.value(data) for each in node.all("input")}
    spread = [each for each in values.pop("*", None) or () if etree.iselement(each)]
    inputs = {name: text for each in spread for name, text in values_in(each).items() if "." in name}
    inputs |= {name: _input(value) for name, value in values.items()}
    bound = data.get(node.named("partnerLink", node["as"])) if node["as"] else {"owner": ""}
    if "owner" not in bound:
        raise Fault("uninitializedPartnerRole", f"{node['as']} has no caller")
    caller = {name: bound[name] for name in ("owner", "view") if node["as"]}
    frame.step = run.world.start(node, node["process"], inputs, caller)
    frame.due = time.time() + parse_duration(node["timeout"]).longest if node["timeout"] else None


def _input(value: object) -> str:
    """An element with others in it is passed as XML."""
    only = value[0] if isinstance(value, list) and len(value) == 1 else ""
    return tree.written(only) if not isinstance(only, str) and len(only) else text_of(value)


def _step_ended(run: Run, frame: Frame, result: Message) -> None:
    node = run.node(frame)
    if result.failure:
        raise Fault(result.failure.name, f"{node['name'] or node['process']}: {result.failure.reason}")
    if node["outputs"]:
        values = {name: xml_bytes(f"<value>{escape(text)}</value>").decode() for name, text in result.parts.items()}
        run.data(frame).put(node.named("variable", node["outputs"]), values)
    run.finish(frame)


def _step_overdue(run: Run, frame: Frame) -> None:
    node = run.node(frame)
    raise Fault(f"{{{OWN}}}timeout", f"{node.label} did not end within its timeout ({node['timeout']})")


OUTBOUND_HANDLERS = {
    "invoke": Handler(_invoke, result=_answered),
    "step": Handler(_step, resume=_step_overdue, result=_step_ended),
}
