"""What each element may hold; and the shorthands of the language, written out so that nothing else need know them."""

import re

from lxml import etree

from broker.formats import tree
from broker.formats.tree import Element
from broker.formats.wsdl import Interfaces, Part
from broker.formats.xsd import XSD
from broker.model.job import OWN
from broker.orchestrator.bpel.nodes import ACTIVITIES, BPEL, Invalid, own_children

XPATH = "urn:oasis:names:tc:wsbpel:2.0:sublang:xpath1.0"
_CALL, _TIME = "partnerLink! portType operation!", "(for|until)"
_DECLARATIONS = "partnerLinks? partnerGroups? messageExchanges? variables? correlationSets? faultHandlers?"
_VARIABLE, _LANGUAGE = "variable part property partnerLink", "expressionLanguage"
# Attributes, with ! where they are needed; and children, as a pattern in which ACTIVITY is any of them.
_RULES = {
    "process": (
        f"name! targetNamespace! queryLanguage {_LANGUAGE} suppressJoinFailure exitOnStandardFault",
        f"extensions? import* {_DECLARATIONS} eventHandlers? ACTIVITY",
    ),
    "scope": (
        "isolated exitOnStandardFault",
        f"{_DECLARATIONS} compensationHandler? terminationHandler? eventHandlers? ACTIVITY",
    ),
    **{
        f"{each}s": ("", f"{each}+")
        for each in "extension partnerLink partnerGroup messageExchange variable correlationSet link".split()
    },
    **{f"{each}s": ("", f"{each}+") for each in ("correlation", "fromPart", "toPart", "source")},
    "extension": ("namespace! mustUnderstand!", ""),
    "import": ("namespace location importType!", ""),
    "partnerLink": ("name! partnerLinkType! myRole partnerRole initializePartnerRole", ""),
    "variable": ("name! messageType type element", "from?"),
    "correlationSet": ("name! properties!", ""),
    **dict.fromkeys(("messageExchange", "link"), ("name!", "")),
    "faultHandlers": ("", "catch* catchAll?"),
    "catch": ("faultName faultVariable faultMessageType faultElement", "ACTIVITY"),
    **dict.fromkeys(("catchAll", "compensationHandler", "terminationHandler", "else"), ("", "ACTIVITY")),
    "eventHandlers": ("", "onEvent* onAlarm*"),
    "onEvent": (f"{_CALL} messageExchange variable messageType element", "correlations? fromParts? scope"),
    "onMessage": (f"{_CALL} messageExchange variable", "correlations? fromParts? ACTIVITY"),
    "onAlarm": ("", f"({_TIME} repeatEvery?|repeatEvery) ACTIVITY"),
    "correlation": ("set! initiate pattern", ""),
    "fromPart": ("part! toVariable!", ""),
    "toPart": ("part! fromVariable!", ""),
    "targets": ("", "joinCondition? target+"),
    "target": ("linkName!", ""),
    "source": ("linkName!", "transitionCondition?"),
    "receive": (f"{_CALL} variable createInstance messageExchange", "correlations? fromParts?"),
    "reply": (f"{_CALL} variable faultName messageExchange moreMessages", "correlations? toParts?"),
    "invoke": (
        f"{_CALL} inputVariable outputVariable",
        "correlations? catch* catchAll? compensationHandler? toParts? fromParts?",
    ),
    "assign": ("validate", "copy+"),
    "copy": ("keepSrcElementName ignoreMissingFromData", "from to"),
    "from": (f"{_VARIABLE} endpointReference {_LANGUAGE}", "(literal|query)?"),
    "to": (f"{_VARIABLE} {_LANGUAGE}", "query?"),
    "query": ("queryLanguage", ""),
    "validate": ("variables!", ""),
    "throw": ("faultName! faultVariable", ""),
    "compensateScope": ("target!", ""),
    **dict.fromkeys(("empty", "exit", "rethrow", "compensate"), ("", "")),
    "wait": ("", _TIME),
    "sequence": ("", "ACTIVITY+"),
    "flow": ("", "links? ACTIVITY+"),
    "if": ("", "condition ACTIVITY elseif* else?"),
    **dict.fromkeys(("elseif", "while"), ("", "condition ACTIVITY")),
    "repeatUntil": ("", "ACTIVITY condition"),
    "pick": ("createInstance", "onMessage+ onAlarm*"),
    "forEach": ("counterName! parallel!", "startCounterValue finalCounterValue completionCondition? scope"),
    "completionCondition": ("", "branches?"),
    "branches": (f"successfulBranchesOnly {_LANGUAGE}", ""),
    "step": ("process! outputs retries timeout as", "input*"),
    "partnerGroup": ("name! partnerLinkType! partnerRole!", ""),
    **dict.fromkeys(("add", "remove"), ("partnerGroup! partnerLink!", "")),
    **dict.fromkeys(("unbind", "close"), ("partnerLink!", "")),
    "multicast": ("partnerGroup! portType operation! variable moreMessages", "toParts?"),
    "input": ("name!", ""),
}
EXPRESSIONS = """for until repeatEvery condition joinCondition transitionCondition startCounterValue finalCounterValue
    branches query input log""".split()
_CHOICES = {
    "initiate": "yes join no",
    "pattern": "request response request-response",
    "endpointReference": "myRole partnerRole",
}
_CHOICES |= dict.fromkeys(("queryLanguage", _LANGUAGE), XPATH)
_CHOICES |= dict.fromkeys(
    """suppressJoinFailure exitOnStandardFault isolated mustUnderstand initializePartnerRole createInstance validate
    keepSrcElementName ignoreMissingFromData parallel successfulBranchesOnly moreMessages""".split(),
    "yes no",
)


def check_form(element: Element) -> None:
    for wrapper in element.findall(f"{{{BPEL}}}extensionActivity"):
        inner = wrapper[0] if len(wrapper) else wrapper
        element.replace(
            wrapper, inner if tree.namespace(inner) == OWN else _made("empty", wrapper, *own_children(inner))
        )
    if tree.name(element) == "reply" and element.get("partnerGroup"):
        element.tag = f"{{{BPEL}}}multicast"
    if (kind := tree.name(element)) == "literal":
        return
    if kind not in _RULES and kind not in EXPRESSIONS:
        raise Invalid(element, f"{kind} is not an element of WS-BPEL 2.0 that can be run")
    attributes, content = _RULES.get(kind, (_LANGUAGE, ""))
    if kind in ACTIVITIES:
        attributes, content = f"{attributes} name suppressJoinFailure", f"targets? sources? {content}"
    for name in (each[:-1] for each in attributes.split() if each[-1] == "!" and not element.get(each[:-1])):
        raise Invalid(element, f"{kind} needs the attribute {name}")
    for name, value in element.items():
        if name[0] != "{" and name not in attributes.replace("!", "").split():
            raise Invalid(element, f"{kind} has no attribute {name}")
        if name in _CHOICES and value not in _CHOICES[name].split():
            raise Invalid(element, f"{name} is {' or '.join(_CHOICES[name].split())}, not {value!r}")
    for child in own_children(element):
        check_form(child)
    found = [tree.name(each) for each in own_children(element)]
    pattern = re.sub(r"\w+", r"(?:\g<0>,)", content.replace("ACTIVITY", f"({'|'.join(ACTIVITIES)})")).replace(" ", "")
    if not re.fullmatch(pattern, "".join(f"{each}," for each in found)):
        raise Invalid(element, f"{kind} holds [{' '.join(found)[:200]}], where it should hold [{content.strip()}]")


def _made(kind: str, like: Element, *children: Element, **attributes: str) -> Element:
    element = etree.Element(f"{{{BPEL}}}{kind}", attributes, like.nsmap)
    element.sourceline, element[:] = like.sourceline, children
    return element


def _group(holder: Element, kind: str) -> Element:
    if (found := holder.find(f"{{{BPEL}}}{kind}")) is None:
        holder.insert(0, found := _made(kind, holder))
    return found


def _declare(holder: Element, like: Element, kind: str, **attributes: str) -> None:
    _group(holder, f"{kind}s").append(
        _made(kind, like, **{name: text for name, text in attributes.items() if text or name == "name"})
    )


def _each(root: Element, *kinds: str) -> list[Element]:
    found = root.iter(*(f"{{{OWN if kind == 'step' else BPEL}}}{kind}" for kind in kinds))
    return [each for each in found if next(each.iterancestors(f"{{{BPEL}}}literal"), None) is None]


def write_out(root: Element, interfaces: Interfaces) -> None:
    for invoke in _each(root, "invoke"):
        _enclose(invoke)
    for scope in _each(root, "process", "scope"):
        handlers, parent = _group(scope, "faultHandlers"), scope.getparent()
        if handlers.find("{*}catchAll") is None:
            undo = _made("sequence", scope, _made("compensate", scope), _made("rethrow", scope))
            handlers.append(_made("catchAll", scope, undo, implicit="yes"))
        for kind in ("compensationHandler", "terminationHandler"):
            if scope.find(f"{{*}}{kind}") is None:
                scope.append(_made(kind, scope, _made("compensate", scope), implicit="yes"))
        if parent is None or tree.name(parent) == "onEvent" or parent.get("parallel") == "yes":
            _declare(scope, scope, "messageExchange", name="")
    for each in _each(root, "forEach"):
        _declare(each.find("{*}scope"), each, "variable", name=each.get("counterName"), type=f"{{{XSD}}}unsignedInt")
    for each in _each(root, "step"):
        if each.get("outputs"):
            holder = next(each.iterancestors(f"{{{BPEL}}}scope", f"{{{BPEL}}}process"))
            known = holder.xpath(
                "ancestor-or-self::*/*/*[local-name() = 'variable'][@name = $name]", name=each.get("outputs")
            )
            if not known:
                _declare(holder, each, "variable", name=each.get("outputs"), messageType=f"{{{OWN}}}outputs")
    for each in _each(root, "catch"):
        if each.get("faultVariable"):
            types = {
                "messageType": tree.qualified(each, "faultMessageType"),
                "element": tree.qualified(each, "faultElement"),
            }
            _declare(each, each, "variable", name=each.get("faultVariable"), **types)
    for each in _each(root, "onEvent"):
        _declare_for_event(each, interfaces)


def _enclose(invoke: Element) -> None:
    """An invoke with handlers is a scope around it."""
    catches = [*invoke.iterchildren("{*}catch", "{*}catchAll")]
    if catches or invoke.find("{*}compensationHandler") is not None:
        facts = {name: invoke.get(name) for name in ("name", "suppressJoinFailure") if invoke.get(name)}
        invoke.addprevious(scope := _made("scope", invoke, **facts))
        scope.extend([*invoke.iterchildren("{*}targets", "{*}sources", "{*}compensationHandler"), invoke])
        _group(scope, "faultHandlers").extend(catches)


def _declare_for_event(event: Element, interfaces: Interfaces) -> None:
    scope = event.find("{*}scope")
    if event.get("variable"):
        types = {each: tree.qualified(event, each) for each in ("messageType", "element")}
        _declare(scope, event, "variable", name=event.get("variable"), **types)
    for each in event.iterfind("{*}fromParts/{*}fromPart"):
        path = "(ancestor::* | *)/*/*[local-name() = 'partnerLink'][@name = $name]"
        link = [event, *event.xpath(path, name=event.get("partnerLink"))][-1]
        port_type = interfaces.roles.get((tree.qualified(link, "partnerLinkType"), link.get("myRole")), "")
        operation = interfaces.operations.get(port_type, {}).get(event.get("operation"))
        part: Part | None = interfaces.messages.get(operation.input, {}).get(each.get("part")) if operation else None
        if not part:
            raise Invalid(each, f"the partner link, its operation or the part {each.get('part')} is unknown")
        _declare(scope, each, "variable", name=each.get("toVariable"), **part._asdict())
