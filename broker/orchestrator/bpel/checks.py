"""Static analysis: what must hold of a process beyond its form."""

from collections import Counter
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from broker.model.errors import UsageError
from broker.model.job import OWN
from broker.model.time import parse_duration
from broker.orchestrator.bpel.grammar import EXPRESSIONS
from broker.orchestrator.bpel.nodes import ACTIVITIES, HANDLERS, INBOUND, Node

if TYPE_CHECKING:
    from broker.orchestrator.bpel.program import Program
    from broker.orchestrator.jobs.process import Process

OUTPUTS = f"{{{OWN}}}outputs"  # the type of a variable that holds a step's
_REPEATED = ("while", "repeatUntil", "forEach", "eventHandlers", "compensationHandler")
Complaints = Iterator[str | bool]  # False where all is well


def check(program: "Program") -> None:
    for node in program.nodes:
        if node.kind in EXPRESSIONS or (node.kind in ("from", "to") and node.expression.text):
            node.expression.check()
        for complaint in filter(None, _RULES[node.kind](node) if node.kind in _RULES else ()):
            raise node.invalid(str(complaint))
    if not program.starts:
        raise program.root.invalid('the process needs a receive or a pick with createInstance="yes"')
    if unknown := program.endpoints.keys() - {each["name"] for each in program.nodes if each["partnerRole"]}:
        raise UsageError(f"there is no partnerLink {min(unknown)} with a partnerRole")
    _check_order(program)
    if any(each.kind == "validate" or each.says("validate") for each in program.nodes):
        program.interfaces.schemas.check()


def check_steps(program: "Program", process: Callable[[str], "Process"]) -> None:
    """Against the steps and workflows that there are now."""
    given: dict[Node, list[str]] = {}
    for node in (each for each in program.nodes if each.kind == "step"):
        try:
            called = process(node["process"])
            called.check_names([each["name"] for each in node.all("input")])
        except UsageError as error:
            raise UsageError(f"{program.main}: {node.invalid(str(error))}") from error
        if node["outputs"] and not called.open_ended:
            given.setdefault(node.named("variable", node["outputs"]), []).extend(each.name for each in called.outputs)
    for node in (
        each for each in program.nodes if each.kind in (*EXPRESSIONS, "from") and each.kind != "joinCondition"
    ):
        for variable, part in node.expression.variables.values():
            if variable in given and part not in ("", *given[variable]):
                reason = f"{variable['name']} has no output {part!r}; it has {', '.join(given[variable]) or 'none'}"
                raise UsageError(f"{program.main}: {node.invalid(reason)}")


def _variable(node: Node) -> Complaints:
    yield "." in node["name"] and "a variable's name has no point in it"
    yield sum(bool(node[each]) for each in ("messageType", "element", "type")) != 1 and (
        f"the variable {node['name']} needs one of messageType, element and type"
    )
    known = (*node.program.interfaces.messages, OUTPUTS)
    yield bool(node["messageType"]) and node.type not in known and f"the message {node.type} is not defined"


def _partner_link(node: Node) -> Complaints:
    yield not (node["myRole"] or node["partnerRole"]) and "a partnerLink needs myRole or partnerRole"
    for role in ("myRole", "partnerRole"):
        defined = node.program.port_type(node, role) in node.program.interfaces.operations
        yield bool(
            node[role]
        ) and not defined and f"{node['partnerLinkType']} has no role {node[role]!r} with a portType"


def properties_of(declaration: Node) -> list[str]:
    spaces = declaration.element.nsmap
    names = (each.rpartition(":") for each in declaration["properties"].split())
    return [f"{{{spaces.get(prefix or None, '')}}}{name}" for prefix, _, name in names]


def _correlation_set(node: Node) -> Complaints:
    for name in properties_of(node):
        yield name not in node.program.interfaces.properties and f"the property {name} is not defined"


def _carried(node: Node, attribute: str, message: str, parts: str) -> Complaints:
    """A message travels in a variable of its type, in that of its only element, or part by part."""
    declared = node.program.interfaces.messages.get(message, {})
    yield message not in node.program.interfaces.messages and f"the message {message} is not defined"
    if node[attribute]:
        type, only = node.named("variable", node[attribute]).type, [each.element for each in declared.values()]
        yield type != message and only != [type] and f"{node[attribute]} is a {type}, where a {message} is needed"
        yield bool(node.first(parts)) and f"it has {attribute} or {parts}, not both"
    listed = node.all(parts, parts[:-1])
    for each in listed:
        each.named("variable", each["toVariable"] or each["fromVariable"])
        yield each["part"] not in declared and f"{message} has no part {each['part']!r}"
    if parts == "toParts" and not node[attribute]:
        yield {
            each["part"] for each in listed
        } != declared.keys() and f"it needs {attribute}, or a toPart for each part"


def _message(node: Node) -> Complaints:
    operation = node.program.operation(node)
    yield node.qualified("portType") not in ("", operation.port_type) and f"its portType is {operation.port_type}"
    if node.kind == "invoke":
        yield from _carried(node, "inputVariable", operation.input, "toParts")
        yield from _carried(node, "outputVariable", operation.output, "fromParts") if operation.output else ()
        yield bool(node["outputVariable"]) and not operation.output and f"{operation.name} is one-way, with no output"
    else:
        node.named("messageExchange", node["messageExchange"])
    if node.kind == "reply":
        yield not operation.output and f"{operation.name} is one-way, so it takes no reply"
        fault = node.qualified("faultName")
        yield bool(fault) and fault not in operation.faults and f"{operation.name} has no fault {fault}"
        yield from _carried(node, "variable", operation.faults.get(fault, operation.output), "toParts")
    elif node.kind != "invoke":
        yield from _carried(node, "variable", operation.input, "fromParts")
    for each in node.all("correlations", "correlation"):
        pattern = each["pattern"] or ("response" if node.kind == "reply" else "request")
        sent = [operation.input] * ("request" in pattern) + [operation.output] * ("response" in pattern)
        for name in properties_of(each.named("correlationSet", each["set"])):
            for message in () if node["faultName"] else sent:
                yield (name, message) not in node.program.interfaces.aliases and f"{message} has no alias for {name}"


def _multicast(node: Node) -> Complaints:
    yield bool((operation := node.program.operation(node)).output) and "a group is sent only one-way messages"
    yield from _carried(node, "variable", operation.input, "toParts")


def _on_link(node: Node) -> Complaints:
    link = node.named("partnerLink", node["partnerLink"])
    yield not link["partnerRole"] and f"{link['name']} has no partnerRole"
    if node["partnerGroup"]:
        group, port_type = node.named("partnerGroup", node["partnerGroup"]), node.program.port_type
        yield port_type(group, "partnerRole") != port_type(link, "partnerRole") and (
            f"the partners of {link['name']} are not of the type of {group['name']}"
        )


def _copied(node: Node) -> Complaints:
    forms = (node["variable"], node["partnerLink"], node.first("literal"), node.expression.text)
    yield sum(map(bool, forms)) != 1 and f"{node.kind} is one of a variable, a partnerLink, an expression and a literal"
    yield node.kind == "to" and node.expression.text[:1] not in ("", "$") and "a to-expression starts with a variable"
    if node["partnerLink"]:
        role = node["endpointReference"] or "partnerRole"
        yield not node.named("partnerLink", node["partnerLink"])[role] and f"{node['partnerLink']} has no {role}"
    if node["variable"]:
        variable = node.named("variable", node["variable"])
        parts = node.program.interfaces.messages.get(variable.type, {})
        yield bool(node["part"]) and node["part"] not in parts and variable.type != OUTPUTS and (
            f"{node['variable']} has no part {node['part']!r}"
        )
        alias = (node.qualified("property"), variable.type)
        yield bool(
            node["property"]
        ) and alias not in node.program.interfaces.aliases and f"{alias[1]} has no alias for {alias[0]}"
    yield any(len(each.element) > 1 for each in node.all("literal")) and "a literal holds one element or a text"


def _names_variables(node: Node) -> Complaints:
    for name in (node["variables"] or node["faultVariable"]).split():
        node.named("variable", name)
    yield not node.qualified("faultName") and node.kind == "throw" and "it needs a faultName"


def _catch(node: Node) -> Complaints:
    yield not (node.qualified("faultName") or node["faultVariable"]) and "a catch needs faultName or faultVariable"
    kinds = [
        (each.qualified("faultName"), [one.type for one in each.declared.values()])
        for each in node.ancestors[0].all("catch")
    ]
    yield kinds.count(kinds[node.ancestors[0].all("catch").index(node)]) > 1 and "another catch takes the same faults"


def _in_handler(node: Node) -> Complaints:
    handler = node.within(*HANDLERS[: 2 if node.kind == "rethrow" else 4])
    yield not handler and f"{node.kind} stands only in a {'fault ' * (node.kind == 'rethrow')}handler"
    if handler and node["target"]:
        scope = handler.within("scope", "process")
        names = [
            each["name"]
            for each in node.program.nodes
            if each.kind in ("scope", "invoke") and each.within("scope", "process") is scope
        ]
        yield node["target"] not in names and f"the enclosing scope has no scope {node['target']!r} directly in it"


def _link(node: Node) -> Complaints:
    for end in ("source", "target"):
        users = [each for each in node.owner.walk() for _, link in each.links(end) if link is node]
        yield len(users) != 1 and f"the link {node['name']} has {len(users)} {end}s, and needs one"
        crossed = users[0].ancestors[: users[0].ancestors.index(node.owner)]
        for each in crossed:
            barred = each.kind in _REPEATED or (end == "target" and each.kind in HANDLERS)
            yield barred and f"the link {node['name']} crosses the boundary of {each.label}"


def _end_of_link(node: Node) -> Complaints:
    yield not node.ancestors[1].ancestors[0].find(
        "link", node["linkName"]
    ) and f"the link {node['linkName']!r} is not declared"


def _scope(node: Node) -> Complaints:
    yield node.says("isolated") and any(
        each.says("isolated") for each in node.ancestors
    ) and "isolated scopes cannot be nested"


def _pick(node: Node) -> Complaints:
    yield node.says("createInstance") and bool(
        node.first("onAlarm")
    ) and "a pick that creates an instance has no onAlarm"
    yield bool(node.first("onAlarm", "repeatEvery")) and "the alarm of a pick cannot repeat"


def _extension(node: Node) -> Complaints:
    yield node.says("mustUnderstand") and node[
        "namespace"
    ] != OWN and f"the extension {node['namespace']} is not supported"


def _step(node: Node) -> Complaints:
    yield bool(node["as"]) and node.named("partnerLink", node["as"]) not in node.program.reused and (
        "as names a link that is used with a partner group"
    )
    yield node["retries"] not in ("", *map(str, range(101))) and "retries is a whole number up to 100"
    try:
        parse_duration(node["timeout"])
    except UsageError as error:
        yield f"timeout: {error}"
    yield bool(node["outputs"]) and node.named("variable", node["outputs"]).type != OUTPUTS and (
        f"{node['outputs']} is already a variable of another type"
    )
    yield max(Counter(each["name"] for each in node.all("input")).values(), default=0) > 1 and "an input is given twice"


def _check_order(program: "Program") -> None:
    """Each activity has a start and an end. Links and structure order them, which must leave no circle."""
    order = TopologicalSorter[tuple[Node, bool]]()
    sources = {link: each for each in program.nodes if each.kind in ACTIVITIES for _, link in each.links("source")}
    before: dict[Node, list[Node]] = {}
    for node in (each for each in program.nodes if each.kind in ACTIVITIES):
        outer = node.within(*ACTIVITIES)
        siblings = outer.activities if outer and outer.kind == "sequence" else [node]
        before[node] = [*siblings[: siblings.index(node)][-1:], *(sources[link] for _, link in node.links("target"))]
        order.add((node, False), *((each, True) for each in before[node]), *[(outer, False)] if outer else ())
        order.add((node, True), (node, False))
        if outer:
            order.add((outer, True), (node, True))
    try:
        order.prepare()
    except CycleError as error:
        raise error.args[1][0][0].invalid("links make this activity wait for itself") from None
    for start in program.starts:
        for each in (start, *start.ancestors):
            if before.get(each) or each.kind in (*_REPEATED, *HANDLERS, "if"):
                raise start.invalid("an activity that creates an instance must be the first to run")


_RULES: dict[str, Callable[[Node], Complaints]] = {
    "variable": _variable,
    **dict.fromkeys(("partnerLink", "partnerGroup"), _partner_link),
    **dict.fromkeys(("add", "remove", "unbind", "close"), _on_link),
    "multicast": _multicast,
    "correlationSet": _correlation_set,
    **dict.fromkeys((*INBOUND, "reply", "invoke"), _message),
    **dict.fromkeys(("from", "to"), _copied),
    **dict.fromkeys(("throw", "validate"), _names_variables),
    "catch": _catch,
    **dict.fromkeys(("rethrow", "compensate", "compensateScope"), _in_handler),
    "link": _link,
    **dict.fromkeys(("source", "target"), _end_of_link),
    "scope": _scope,
    "pick": _pick,
    "extension": _extension,
    "step": _step,
}
