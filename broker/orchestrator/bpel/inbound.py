"""Waiting for messages and alarms, and replying."""

import time

from broker.model.job import OWN, Answer, Failure, Message, Texts
from broker.orchestrator.bpel.correlation import correlations, key_of, set_key, values_of, waiting_key
from broker.orchestrator.bpel.data import Data
from broker.orchestrator.bpel.nodes import Node
from broker.orchestrator.bpel.program import starts
from broker.orchestrator.bpel.run import Handler, Run
from broker.orchestrator.bpel.scopes import listen
from broker.orchestrator.bpel.state import Fault, Frame, Request

LISTENING = "listening"


def correlate(data: Data, node: Node, message: str, parts: Texts, direction: str = "") -> None:
    """Initiates its sets, or checks the message against them. An invoke has a direction."""
    for each in node.all("correlations", "correlation"):
        if direction not in (each["pattern"] or "request"):
            continue
        declaration = each.named("correlationSet", each["set"])
        held, values = data.get(declaration), values_of(declaration, message, parts)
        initiate = (
            "no" if (direction, each["pattern"]) == ("response", "request-response") else each["initiate"] or "no"
        )
        if (initiate == "yes" and held) or (initiate == "no" and not held):
            raise Fault("correlationViolation", f"{each['set']} is {'already' if held else 'not yet'} initiated")
        if held and held != values:
            raise Fault("correlationViolation", f"the message does not agree with {each['set']}")
        data.put(declaration, values)


def _link(node: Node) -> Node:
    return node.named("partnerLink", node["partnerLink"])


def _exchange(data: Data, node: Node) -> tuple[tuple[int, int], tuple[int, int]]:
    return data.place(node.named("messageExchange", node["messageExchange"])), data.place(_link(node))


def _open_request(run: Run, data: Data, node: Node) -> Request | None:
    wanted = (*_exchange(data, node), node["operation"])
    return next(
        (each for each in run.state.requests if (each.exchange, each.link, each.message.operation) == wanted), None
    )


def _await(run: Run, frame: Frame) -> None:
    node, frame.phase = run.node(frame), LISTENING
    if node.kind == "onEvent" or (starts(node) and not run.state.started):
        return
    if unset := [each["name"] for each in correlations(node, "no") if not run.data(frame).get(each)]:
        raise Fault("correlationViolation", f"{unset[0]} is not yet initiated")
    if not node.ancestors[0].first("onAlarm"):
        frame.due = time.time() + run.world.patience


def _time_out(run: Run, frame: Frame) -> None:
    node = run.node(frame)
    reason = f"no {node['operation']} came from {node['partnerLink']} within wait_hours ({run.world.patience / 3600:g})"
    raise Fault(f"{{{OWN}}}timeout", reason)


def listeners(run: Run) -> list[Frame]:
    return [each for each in run.state.frames.values() if each.phase == LISTENING and not each.stopping]


def keys(run: Run) -> set[str]:
    """Under which messages find this instance."""
    found, program = {key_of("secret", run.state.secret)}, run.program
    for frame in run.state.frames.values():
        for number, value in frame.values.items():
            if value and (declaration := program.nodes[number]).kind == "correlationSet":
                found.add(set_key(declaration, value))
            elif program.nodes[number].kind == "partnerLink":
                found.update(key_of(program.name, "sent", each) for each in value.get("sent", "").split())
    for node in map(run.node, listeners(run)):
        if not (starts(node) or correlations(node, "no", "join")):
            found.add(waiting_key(program, *program.operation(node)[:2]))
    return found


def takers(run: Run, message: Message, listening: list[Frame]) -> list[Frame]:
    """An answer to something that was sent on a link comes only on that link."""

    def takes(frame: Frame) -> bool:
        node, data = run.node(frame), run.data(frame)
        operation = run.program.operation(node)
        if operation[:2] != (message.port_type, message.operation) or not (run.state.started or starts(node)):
            return False
        if _link(node) in run.program.reused and not _is_free(run, data, node, message):
            return False
        sent = data.get(_link(node)).get("sent", "").split()
        if message.relates_to and sent and message.relates_to not in sent:
            return False
        held = ((each, data.get(each)) for each in correlations(node, "no", "join"))
        try:
            return all(not values or values == values_of(each, operation.input, message.parts) for each, values in held)
        except Fault:
            return False

    return list(filter(takes, listening))


def _is_free(run: Run, data: Data, node: Node, message: Message) -> bool:
    """A reused link takes one request at a time and, while it is bound, only its caller's."""
    link, place = data.get(_link(node)), data.place(_link(node))
    own = not link.get("address") or (link["address"], link.get("owner")) == (message.reply_to, message.owner)
    return own and not any(each.link == place and not each.replied for each in run.state.requests)


def deliver(run: Run, message: Message, frames: list[Frame]) -> None:
    """Branches of one activity take their turns."""
    frame, nodes = frames[0], list(dict.fromkeys(map(run.node, frames)))
    first, run.state.started, run.state.activities = not run.state.started, True, 0
    enclosing = [each for each in run.state.frames.values() if each.phase == "running"] if first else []
    if nodes[0].kind == "onEvent":
        (frame,) = run.begin(run.parent(frame), *nodes[0].activities)
    else:
        frame.phase, frame.due = "", None
    try:
        _take(run, frame, nodes, message)
    except Fault as fault:
        if message.answerable:
            run.world.answer(message, Answer(failure=fault.failure), {})
        run.throw(frame, fault.failure)
    for scope in enclosing:
        if not (scope.pending or scope.stopping):
            listen(run, scope)


def _take(run: Run, frame: Frame, nodes: list[Node], message: Message) -> None:
    node, data = nodes[0], run.data(frame)
    if nodes[1:]:
        alike = len({frozenset(correlations(each, "no", "join", "yes")) for each in nodes}) < len(nodes)
        raise Fault(
            "conflictingReceive" if alike else "ambiguousReceive", f"{node.label} and {nodes[1].label} both wait for it"
        )
    if (earlier := _open_request(run, data, node)) and earlier.replied:
        run.state.requests.remove(earlier)
    elif earlier and message.answerable:
        raise Fault("conflictingRequest", f"an earlier {message.operation} still awaits its reply")
    type = run.program.operation(node).input
    correlate(data, node, type, message.parts)
    data.receive(node, "variable", message.parts)
    if _link(node) in run.program.reused:
        data.put(_link(node), {"address": message.reply_to, "owner": message.owner, "view": message.view})
    if message.answerable:
        run.state.requests.append(Request(message, *_exchange(data, node)))
    elif message.reply_to and (link := _link(node))["partnerRole"]:
        data.put(link, data.get(link) | {"address": message.reply_to, "relates_to": message.message_id})
    if node.kind != "onEvent":
        run.plan(frame, Run.finish if node.kind == "receive" else _chosen)


def _pick(run: Run, frame: Frame) -> None:
    node = run.node(frame)
    run.begin(frame, *node.all("onMessage"), *node.all("onAlarm"))


def _chosen(run: Run, frame: Frame) -> None:
    for other in run.children(run.parent(frame)):
        if other is not frame:
            run.discard(other)
    run.begin(frame, *run.node(frame).activities)


def _set_alarm(run: Run, frame: Frame) -> None:
    run.wait_until(frame, run.node(frame).children[0])


def _ring(run: Run, frame: Frame) -> None:
    node = run.node(frame)
    if node.ancestors[0].kind == "pick":
        return _chosen(run, frame)
    run.begin(run.parent(frame), *node.activities)
    return run.wait_until(frame, every) if (every := node.first("repeatEvery")) else None


def _reply(run: Run, frame: Frame) -> None:
    node, data = run.node(frame), run.data(frame)
    operation, fault = run.program.operation(node), node.qualified("faultName")
    if not (request := _open_request(run, data, node)):
        raise Fault("missingRequest", f"no {operation.name} awaits {node.label}")
    type = operation.faults.get(fault, operation.output)
    parts = data.outgoing(node, "variable", type)
    correlate(data, node, type, parts)
    body = run.program.interfaces.body(None if fault else operation, type, parts)
    if request.message.reply_to or not request.replied:  # a caller that waited has gone with the first
        run.world.answer(request.message, Answer(body, Failure(fault) if fault else None), parts)
    request.replied = True
    if not node.says("moreMessages"):
        run.state.requests.remove(request)
        if _link(node) in run.program.reused:
            data.put(_link(node), {})
    run.finish(frame)


INBOUND_HANDLERS = {
    **dict.fromkeys(("receive", "onMessage", "onEvent"), Handler(_await, resume=_time_out)),
    "pick": Handler(_pick),
    "onAlarm": Handler(_set_alarm, resume=_ring),
    "reply": Handler(_reply),
}
