"""WSDL 1.1 with WS-BPEL's extensions, and the SOAP bodies of its literal messages.

The value of a message is the XML of each part. A part that has a type, and no element, is wrapped in `value`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

from broker.formats import soap, tree
from broker.formats.tree import Element, qualified, written
from broker.formats.xsd import XSD, Schemas
from broker.model.errors import FormatError, UsageError
from broker.model.job import Texts

WSDL = "http://schemas.xmlsoap.org/wsdl/"


class Part(NamedTuple):
    element: str
    type: str


class Operation(NamedTuple):
    port_type: str
    name: str
    input: str
    output: str
    faults: Texts  # their messages, by their qualified names
    action: str = ""
    wrapper: str | None = None  # the namespace of the element that holds the parts, in RPC style
    version: str = soap.SOAP_11


class Alias(NamedTuple):
    part: str
    query: Element | None


class Interfaces:
    def __init__(self, files: Mapping[str, bytes], documents: Mapping[str, Element]) -> None:
        self._documents = {path: each for path, each in documents.items() if each.tag == f"{{{WSDL}}}definitions"}
        roots = [(path, root) for path, each in documents.items() for root in each.iter(f"{{{XSD}}}schema")]
        self.schemas = Schemas(files, roots)
        self.messages = {
            name: {
                part.get("name"): Part(qualified(part, "element"), qualified(part, "type"))
                for part in each.iterfind("{*}part")
            }
            for name, each in self._named("message")
        }
        self.roles = {
            (name, role.get("name")): qualified(role, "portType")
            for name, each in self._named("partnerLinkType")
            for role in each.iterfind("{*}role")
        }
        self.properties = {name: qualified(each, "type") for name, each in self._named("property")}
        self.aliases = {
            (qualified(each, "propertyName"), qualified(each, kind)): Alias(each.get("part", ""), each.find("{*}query"))
            for _, each in self._named("propertyAlias")
            for kind in ("messageType", "element", "type")
            if each.get(kind)
        }
        bindings = {
            name: each for name, each in self._named("binding") if each.xpath("*[@transport or @verb = 'POST']")
        }
        chosen = {qualified(each, "type"): each for each in reversed(bindings.values())}
        self.operations = {
            name: {each.get("name"): _operation(name, each, chosen.get(name)) for each in port.iterfind("{*}operation")}
            for name, port in self._named("portType")
        }
        self.addresses: defaultdict[str, list[str]] = defaultdict(list)  # by port type, in their order
        self._ports: list[tuple[str, Element]] = []
        for _, service in self._named("service"):
            for address in service.iterfind("{*}port/{*}address"):
                if (binding := bindings.get(qualified(address.getparent(), "binding"))) is not None:
                    self._ports.append((port_type := qualified(binding, "type"), address))
                    self.addresses[port_type] += [address.get("location", "")] * (binding is chosen[port_type])

    def _named(self, kind: str) -> Iterator[tuple[str, Element]]:
        for root in self._documents.values():
            for each in root.iterchildren(f"{{*}}{kind}"):
                yield f"{{{root.get('targetNamespace', '')}}}{each.get('name')}", each

    def ports(self, port_types: set[str]) -> list[tuple[str, int]]:
        """Where their addresses stand: each file, and the place among its addresses."""
        return [
            (path, number)
            for path, root in self._documents.items()
            for number, address in enumerate(root.iterfind(".//{*}port/{*}address"))
            if any(each is address and port_type in port_types for port_type, each in self._ports)
        ]

    def defining(self, port_type: str) -> str:
        namespace, _, name = port_type[1:].partition("}")
        return next(
            path
            for path, root in self._documents.items()
            if root.get("targetNamespace", "") == namespace
            and name in (each.get("name") for each in root.iterfind("{*}portType"))
        )

    def fits(self, operation: Operation, body: list[Element]) -> bool:
        if operation.wrapper is not None:
            return len(body) == 1 and tree.name(body[0]) == operation.name
        return self.holds(operation.input, body)

    def holds(self, message: str, elements: list[Element]) -> bool:
        parts = self.messages[message]
        return len(parts) == len(elements) and all(
            each.tag == part.element.removeprefix("{}") if part.element else tree.name(each) == name
            for (name, part), each in zip(parts.items(), elements, strict=True)
        )

    def parts(self, operation: Operation | None, message: str, body: list[Element]) -> Texts:
        """Without an operation, of a fault."""
        declared = self.messages[message]
        if operation and operation.wrapper is not None and body:
            given = {tree.name(each): each for each in body[0]}
            body = [
                given[name][0] if part.element and len(given[name]) else given[name]
                for name, part in declared.items()
                if name in given
            ]
        if not self.holds(message, body):
            found = ", ".join(each.tag for each in body) or "nothing"
            raise UsageError(f"the message should be {message}, but holds {found[:300]}")
        return {
            name: written(each) if part.element else _renamed(written(each), "value")
            for (name, part), each in zip(declared.items(), body, strict=True)
        }

    def body(self, operation: Operation | None, message: str, parts: Texts) -> str:
        wrapper = operation.wrapper if operation else None
        inner = "".join(
            _renamed(parts[name], name)
            if part.type
            else parts[name]
            if wrapper is None
            else f"<{name}>{parts[name]}</{name}>"
            for name, part in self.messages[message].items()
        )
        if not operation or wrapper is None:
            return inner
        name = operation.name + "Response" * (message != operation.input)
        return f"<rpc:{name} xmlns:rpc={quoteattr(wrapper)}>{inner}</rpc:{name}>"


def _renamed(xml: str, tag: str) -> str:
    old = tree.parse(xml.encode())
    new = old.makeelement(tag, old.attrib, {prefix: space for prefix, space in old.nsmap.items() if prefix})
    new.text, new[:] = old.text, old[:]
    return written(new)


def _operation(port_type: str, element: Element, binding: Element | None) -> Operation:
    name, namespace = element.get("name"), port_type[1:].partition("}")[0]
    kinds = [tree.name(each) for each in element.iterchildren("{*}input", "{*}output")]
    if kinds not in (["input"], ["input", "output"]):
        raise FormatError(f"line {element.sourceline}: the operation {name} must start with its input")
    messages = [qualified(element.find(f"{{*}}{each}"), "message") for each in kinds]
    faults = {f"{{{namespace}}}{each.get('name')}": qualified(each, "message") for each in element.iterfind("{*}fault")}
    plain = Operation(port_type, name, messages[0], "".join(messages[1:]), faults)
    bound = (
        None
        if binding is None
        else next((each for each in binding.iterfind("{*}operation") if each.get("name") == name), None)
    )
    if binding is None or bound is None:
        return plain
    general, own, body = binding.find("{*}binding"), bound.find("{*}operation"), bound.find("{*}input/{*}body")
    facts = {**general.attrib, **({} if own is None else own.attrib), **({} if body is None else body.attrib)}
    return plain._replace(
        action=facts.get("soapAction", ""),
        wrapper=facts.get("namespace") or namespace if facts.get("style") == "rpc" else None,
        version=soap.PLAIN if general.get("verb") else soap.SOAP_12 if "soap12" in general.tag else soap.SOAP_11,
    )
