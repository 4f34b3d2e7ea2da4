"""Partner groups, after Hackmann, Gill and Roman (2007): any number of partners, who come through one reused link.

A member is an address and the caller who gave it. A group holds, for each, the last message that was sent to it.
"""

from uuid import uuid4

from broker.orchestrator.bpel.data import Data
from broker.orchestrator.bpel.nodes import Node
from broker.orchestrator.bpel.run import Handler, Run
from broker.orchestrator.bpel.state import Fault, Frame


def _member(data: Data, node: Node) -> str:
    link = data.get(node.named("partnerLink", node["partnerLink"]))
    if not link.get("address"):
        raise Fault("uninitializedPartnerRole", f"{node['partnerLink']} has no address, as its caller gave no ReplyTo")
    return f"{link['address']} {link.get('owner', '')}"


def _add(run: Run, frame: Frame) -> None:
    node, data = run.node(frame), run.data(frame)
    group = node.named("partnerGroup", node["partnerGroup"])
    data.put(group, {_member(data, node): ""} | data.get(group))
    run.finish(frame)


def _drop(data: Data, group: Node, member: str) -> None:
    data.put(group, {each: last for each, last in data.get(group).items() if each != member})


def _remove(run: Run, frame: Frame) -> None:
    node, data = run.node(frame), run.data(frame)
    _drop(data, node.named("partnerGroup", node["partnerGroup"]), _member(data, node))
    run.finish(frame)


def _unbind(run: Run, frame: Frame) -> None:
    node, data = run.node(frame), run.data(frame)
    link = node.named("partnerLink", node["partnerLink"])
    if node.kind == "close" and data.get(link).get("address"):
        for group in (each for each in run.program.nodes if each.kind == "partnerGroup"):
            _drop(data, group, _member(data, node))
    run.state.requests = [each for each in run.state.requests if not (each.replied and each.link == data.place(link))]
    data.put(link, {})
    run.finish(frame)


def _multicast(run: Run, frame: Frame) -> None:
    """It waits for no member, and each gets its messages in order."""
    node, data = run.node(frame), run.data(frame)
    group, operation = node.named("partnerGroup", node["partnerGroup"]), run.program.operation(node)
    body = run.program.interfaces.body(operation, operation.input, data.outgoing(node, "variable", operation.input))
    call, sent = {"body": body, "action": operation.action, "version": operation.version, "one_way": "true"}, {}
    for member, last in data.get(group).items():
        address, _, owner = member.rpartition(" ")
        sent[member] = run.world.post(call | {"to": address, "message_id": uuid4().urn}, owner, last)
    data.put(group, sent if node.says("moreMessages") else {})
    run.finish(frame)


GROUP_HANDLERS = {
    "add": Handler(_add),
    "remove": Handler(_remove),
    **dict.fromkeys(("unbind", "close"), Handler(_unbind)),
    "multicast": Handler(_multicast),
}
