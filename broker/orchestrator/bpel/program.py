"""A workflow, read and checked: its tree, its interfaces, and its inputs and outputs as a process."""

from functools import cached_property
from urllib.parse import urlsplit

from broker.formats import tree
from broker.formats.forms import Form
from broker.formats.tree import Element
from broker.formats.wsdl import Interfaces, Operation
from broker.formats.xsd import beside
from broker.model.errors import FormatError, UsageError
from broker.model.job import OWN, STATUS, Parameter, Texts
from broker.model.workflow import Definition
from broker.orchestrator.bpel.checks import check
from broker.orchestrator.bpel.grammar import check_form, write_out
from broker.orchestrator.bpel.nodes import BPEL, INBOUND, Invalid, Node, add_values, values_in


class Program:
    def __init__(self, definition: Definition) -> None:
        self.main, self.files, self.endpoints = definition.main, dict(definition.files), definition.endpoints
        self.nodes: list[Node] = []
        try:
            if self.main not in self.files:
                raise UsageError("it is not among the workflow's files")
            root = self._root()
            self.imported = self._imported(self.main, root, {})
            self.interfaces = Interfaces(self.files, self.imported)
            check_form(root)
            write_out(root, self.interfaces)
            self.root = Node(root, None, self)
            self.inbound = [each for each in self.nodes if each.kind in INBOUND]
            self.starts = [each for each in self.inbound if starts(each)]
            check(self)
        except (UsageError, FormatError) as error:
            raise UsageError(f"{self.main}: {error}") from error
        self.name, self.schedule = definition.name or self.root["name"], self.root[f"{{{OWN}}}schedule"]
        self.open_ended = self.root.says(f"{{{OWN}}}openEnded")
        self.title = tree.own_text(root.find(f"{{{BPEL}}}documentation")) or self.name

    def _root(self) -> Element:
        if not self.main.lower().endswith(".bpel"):
            from broker.orchestrator.bpel.notation import compiled

            root, self.files["interface.wsdl"] = compiled(self.files[self.main])
            return root
        if (root := tree.parse(self.files[self.main])).tag != f"{{{BPEL}}}process":
            raise Invalid(root, f"it is not an executable process of WS-BPEL 2.0, whose namespace is {BPEL}")
        return root

    def _imported(self, path: str, root: Element, found: dict[str, Element]) -> dict[str, Element]:
        """A schema on the web is not fetched, so what it defines cannot be validated."""
        for each in root.iter("{*}import", "{*}include"):
            location = each.get("location") or each.get("schemaLocation") or ""
            name = beside(path, location)
            if not location or name in found or ("://" in location and not location.lower().endswith("wsdl")):
                continue
            if name not in self.files:
                raise Invalid(each, f"{location}, which {path} imports, is not a file beside it")
            try:
                found[name] = tree.parse(self.files[name])
            except FormatError as error:
                raise Invalid(each, f"{name}: {error}") from error
            self._imported(name, found[name], found)
        return found

    def port_type(self, link: Node, role: str) -> str:
        return self.interfaces.roles.get((link.qualified("partnerLinkType"), link[role]), "")

    def operation(self, node: Node) -> Operation:
        kind = "partnerGroup" if node.kind == "multicast" else "partnerLink"
        link, role = node.named(kind, node[kind]), "partnerRole" if node.kind in ("invoke", "multicast") else "myRole"
        if not (port_type := self.port_type(link, role)):
            raise node.invalid(f"the partnerLink {link['name']} has no {role}")
        if not (found := self.interfaces.operations.get(port_type, {}).get(node["operation"])):
            raise node.invalid(f"{port_type} has no operation {node['operation']!r}")
        return found

    @cached_property
    def offered(self) -> list[Operation]:
        return list({each[:2]: each for each in map(self.operation, (*self.starts, *self.inbound))}.values())

    @cached_property
    def reused(self) -> set[Node]:
        """The links that take one caller at a time."""
        users = (each for each in self.nodes if each.kind in ("add", "remove", "unbind", "close"))
        return {each.named("partnerLink", each["partnerLink"]) for each in users}

    def calls_back(self, operation: Operation) -> bool:
        """Whether a caller's ReplyTo becomes a partner's address."""
        links = (
            each.named("partnerLink", each["partnerLink"]) for each in self.inbound if self.operation(each) == operation
        )
        return any(each["partnerRole"] for each in links)

    def addresses(self, link: Node) -> list[str]:
        """The first is tried first."""
        return list(self.endpoints.get(link["name"]) or self.interfaces.addresses[self.port_type(link, "partnerRole")])

    @cached_property
    def hosts(self) -> tuple[str, ...]:
        """Those that it names itself, and so may reach."""
        texts = [address for each in self.nodes if each.kind == "partnerLink" for address in self.addresses(each)]
        for each in self.nodes:
            if each.kind in ("literal", "from", "input"):
                texts += (word for text in each.element.itertext() for word in text.translate(_APART).split())
        return tuple({urlsplit(each).netloc: None for each in texts if each.startswith(("http://", "https://"))})

    # As a process, it takes its first operation's fields and gives those of the reply.

    @cached_property
    def inputs(self) -> list[Parameter]:
        return Form(self.interfaces, self.offered[0].input).fields

    @cached_property
    def outputs(self) -> list[Parameter]:
        return Form(self.interfaces, self.offered[0].output).fields or [STATUS]

    def parts_of(self, inputs: Texts) -> Texts:
        roots = Form(self.interfaces, self.offered[0].input).filled(inputs)
        further = {name: text for name, text in inputs.items() if "." in name and self.open_ended}
        return {name: tree.written(add_values(each, further)) for name, each in roots.items()}

    def fields_of(self, message: str, parts: Texts) -> Texts:
        roots = (tree.parse(each.encode()) for each in parts.values() if self.open_ended)
        further = {name: text for each in roots for name, text in values_in(each).items()}
        return further | Form(self.interfaces, message).read(parts)


_APART = str.maketrans("'\",", "   ")


def starts(node: Node) -> bool:
    return (node.ancestors[0] if node.kind == "onMessage" else node).says("createInstance")
