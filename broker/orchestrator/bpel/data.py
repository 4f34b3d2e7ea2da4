"""Variables as one activity sees them, and copying between them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple
from xml.sax.saxutils import escape

from lxml import etree

from broker.formats import soap, tree
from broker.formats.tree import Element
from broker.formats.wsdl import Part
from broker.formats.xsd import XSD
from broker.model.job import Texts
from broker.orchestrator.bpel.checks import OUTPUTS
from broker.orchestrator.bpel.correlation import selected, single
from broker.orchestrator.bpel.expressions import number_of, text_of
from broker.orchestrator.bpel.nodes import Node, add_values
from broker.orchestrator.bpel.state import Fault, Frame, Halt

if TYPE_CHECKING:
    from broker.orchestrator.bpel.run import Run

MAX_VALUE = 10 << 20  # characters of one variable
_NUMBERS = ("float", "int", "short", "byte", "unsignedInt", "unsignedShort", "unsignedByte")
_SERVICE_REF = "http://docs.oasis-open.org/wsbpel/2.0/serviceref"


class Whole(NamedTuple):
    """The value of a message variable."""

    type: str
    parts: Texts


class Data:
    def __init__(self, run: "Run", frame: Frame) -> None:
        self._run, self._frame, self._interfaces = run, frame, run.program.interfaces
        self.undo: list[tuple[Frame, int, Texts]] = []

    def holder(self, declaration: Node) -> Frame | None:
        """The scope of an onEvent has none until its event comes."""
        frame: Frame | None = self._frame
        while frame and frame.node != declaration.owner.number:
            frame = self._run.state.frames.get(frame.parent)
        return frame

    def place(self, declaration: Node) -> tuple[int, int]:
        return holder.id if (holder := self.holder(declaration)) else 0, declaration.number

    def get(self, declaration: Node) -> Texts:
        return holder.values.get(declaration.number, {}) if (holder := self.holder(declaration)) else {}

    def put(self, declaration: Node, value: Texts) -> None:
        if sum(map(len, value.values())) > MAX_VALUE:
            raise Halt(f"the variable {declaration['name']} grew past {MAX_VALUE >> 20} MB")
        if holder := self.holder(declaration):
            self.undo.append((holder, declaration.number, self.get(declaration)))
            holder.values[declaration.number] = value

    def _part(self, variable: Node, part: str) -> Part:
        if variable.type == OUTPUTS:
            return Part("", f"{{{XSD}}}string")
        return (
            self._interfaces.messages[variable.type][part]
            if part
            else Part(variable.qualified("element"), variable.qualified("type"))
        )

    def element(self, variable: Node, part: str = "", *, create: bool = False) -> Element:
        """A copy. An output that a step did not give is empty."""
        if text := self.get(variable).get(part):
            return etree.fromstring(text)
        if not (create or variable.type == OUTPUTS):
            raise Fault("uninitializedVariable", f"{variable['name']}{'.' * bool(part)}{part} has no value yet")
        return etree.Element(self._part(variable, part).element or "value")

    def xml(self, variable: Node, part: str = "") -> str:
        return tree.written(self.element(variable, part))

    def store(self, variable: Node, part: str, element: Element) -> None:
        self.put(variable, self.get(variable) | {part: tree.written(element)})

    def message(self, variable: Node) -> Texts:
        return {
            part: self.xml(variable, part)
            for part in self._interfaces.messages.get(variable.type) or self.get(variable)
        }

    def bound(self, variable: Node, part: str, holder: Element) -> Any:
        """As XPath has it: a simple value as such, and any other as its element."""
        if variable.type == OUTPUTS and not part:
            texts = {name: text_of(self.element(variable, name)) for name in self.get(variable)}
            return add_values(etree.SubElement(holder, "outputs"), texts)
        element, builtin = self.element(variable, part), self._interfaces.schemas.builtin(
            self._part(variable, part).type
        )
        if not builtin:
            holder.append(element)
            return element
        text = text_of(element)
        return (
            text.strip() in ("true", "1") if builtin == "boolean" else number_of(text) if builtin in _NUMBERS else text
        )

    def property(self, variable: Node, name: str) -> Any:
        if not (alias := self._interfaces.aliases.get((name, variable.type))):
            raise Fault("subLanguageExecutionFault", f"{variable.type} has no alias for {name}")
        return selected(self._run.program, alias, self.element(variable, alias.part))

    def validate(self, variable: Node) -> None:
        for part in self._interfaces.messages.get(variable.type, [""]) if variable.type != OUTPUTS else ():
            if complaint := self._interfaces.schemas.complaint(
                self.element(variable, part), self._part(variable, part).type
            ):
                raise Fault("invalidVariables", f"{variable['name']}: {complaint}")

    def outgoing(self, node: Node, attribute: str, message: str) -> Texts:
        """The message that an activity sends."""
        declared = self._interfaces.messages[message]
        if node[attribute] and (variable := node.named("variable", node[attribute]))["messageType"]:
            return self.message(variable)
        names = {each["part"]: each["fromVariable"] for each in node.all("toParts", "toPart")}
        parts = {name: etree.Element(part.element or "value") for name, part in declared.items()}
        for name, part in parts.items():
            _replace(part, self.element(node.named("variable", node[attribute] or names[name])), keep_name=False)
        return {name: tree.written(part) for name, part in parts.items()}

    def receive(self, node: Node, attribute: str, parts: Texts) -> None:
        if node[attribute]:
            variable = node.named("variable", node[attribute])
            self.put(variable, parts if variable["messageType"] else {"": "".join(parts.values())})
        for each in node.all("fromParts", "fromPart"):
            self.assign(each.named("variable", each["toVariable"]), [etree.fromstring(parts[each["part"]])])

    def addresses(self, link: Node) -> list[str]:
        return self._run.addresses(self, link)

    def failure(self) -> str:
        """The reason of the fault that is being handled."""
        return next((each.failure.reason for each in self._run.ancestors(self._frame) if each.failure), "")

    # Copying

    def source(self, spec: Node) -> Any:
        """A whole message, or what an expression would give."""
        if literal := spec.first("literal"):
            return (
                [etree.fromstring(tree.written(literal.element[0]))]
                if len(literal.element)
                else literal.element.text or ""
            )
        if spec["partnerLink"]:
            return [self._reference(spec.named("partnerLink", spec["partnerLink"]), spec["endpointReference"])]
        if not spec["variable"]:
            return spec.expression.value(self)
        variable, query = spec.named("variable", spec["variable"]), spec.first("query")
        if spec["property"]:
            return [self.property(variable, spec.qualified("property"))]
        if variable["messageType"] and not spec["part"]:
            if not self.get(variable) and self._interfaces.messages.get(variable.type):
                raise Fault("uninitializedVariable", f"{variable['name']} has no value yet")
            return Whole(variable.type, self.get(variable))
        element = self.element(variable, spec["part"])
        return query.expression.value(self, element) if query else [element]

    def _reference(self, link: Node, role: str) -> Element:
        addresses = [self._run.callback] if role == "myRole" else self._run.addresses(self, link)
        if not addresses:
            raise Fault("uninitializedPartnerRole", f"{link['name']} has no address")
        own = f"{self._run.callback.rpartition('/workflows/')[0]}/" * ("://" not in addresses[0])
        address = f"<Address>{escape(own + addresses[0])}</Address>"
        inner = f'<EndpointReference xmlns="{soap.ADDRESSING}">{address}</EndpointReference>'
        return etree.fromstring(f'<service-ref xmlns="{_SERVICE_REF}">{inner}</service-ref>')

    def copy(self, copy: Node) -> None:
        value, to = self.source(copy.only("from")), copy.only("to")
        if value == [] and copy.says("ignoreMissingFromData"):
            return
        if to["partnerLink"]:
            found = single(value)
            if not etree.iselement(found) or (address := found.find(".//{*}Address")) is None:
                raise Fault("unsupportedReference", "only WS-Addressing's endpoint references are understood")
            self.put(to.named("partnerLink", to["partnerLink"]), {"address": tree.own_text(address)})
            return
        keep_name, query = copy.says("keepSrcElementName"), to.first("query")
        if not to["variable"]:
            name, (variable, part) = next(iter(to.expression.variables.items()))
            self.assign(variable, value, part, lambda root: to.expression.value(self, bound={name: root}), keep_name)
        elif to["property"]:
            variable = to.named("variable", to["variable"])
            alias = self._interfaces.aliases[to.qualified("property"), variable.type]
            self.assign(variable, value, alias.part, lambda root: [selected(self._run.program, alias, root)], keep_name)
        else:
            select = (lambda root: query.expression.value(self, root)) if query else None
            self.assign(to.named("variable", to["variable"]), value, to["part"], select, keep_name)

    def assign(
        self,
        variable: Node,
        value: Any,
        part: str = "",
        select: Callable[[Element], Any] | None = None,
        keep_name: bool = False,
    ) -> None:
        if isinstance(value, Whole) or (variable["messageType"] and not part):
            if not (isinstance(value, Whole) and value.type == variable.type and not part):
                raise Fault("mismatchedAssignmentFailure", f"{variable['name']} cannot take a value of that type")
            return self.put(variable, value.parts)
        value, root = single(value), self.element(variable, part, create=True)
        found = select(root) if select else [root]
        target = single(found if isinstance(found, list) else [])
        if keep_name and not (
            etree.iselement(value) and etree.iselement(target) and (target is not root or value.tag == root.tag)
        ):
            raise Fault("mismatchedAssignmentFailure", f"{variable['name']} cannot take that element's name")
        _replace(target, value, keep_name)
        return self.store(variable, part, root)


def _replace(target: Any, value: Any, keep_name: bool) -> None:
    if etree.iselement(target) and etree.iselement(value):
        source = etree.fromstring(tree.written(value))
        target.attrib.clear()
        target.attrib.update(source.attrib)
        target.text, target[:], target.tag = source.text, source[:], source.tag if keep_name else target.tag
    elif etree.iselement(target):
        target.text, target[:] = text_of(value), []
    elif target.is_attribute:
        target.getparent().set(target.attrname, text_of(value))
    else:
        setattr(target.getparent(), "tail" if target.is_tail else "text", text_of(value))
