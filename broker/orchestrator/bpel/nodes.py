"""The activity tree. Each element of a process is a node, and an instance's state names nodes by their numbers."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from broker.formats import tree
from broker.formats.tree import Element
from broker.model.errors import FormatError, UsageError
from broker.model.job import OWN, Texts

if TYPE_CHECKING:
    from broker.orchestrator.bpel.expressions import Expression
    from broker.orchestrator.bpel.program import Program

BPEL = "http://docs.oasis-open.org/wsbpel/2.0/process/executable"
ACTIVITIES = frozenset(
    """assign compensate compensateScope empty exit flow forEach if invoke log pick receive repeatUntil reply rethrow
    scope sequence step throw validate wait while add remove unbind close multicast""".split()
)
INBOUND = ("receive", "onMessage", "onEvent")
HANDLERS = ("catch", "catchAll", "compensationHandler", "terminationHandler")
DECLARATIONS = ("variable", "partnerLink", "partnerGroup", "correlationSet", "messageExchange", "link")


def add_values(holder: Element, texts: Texts) -> Element:
    """Inputs and outputs that no schema names."""
    for name, text in texts.items():
        holder.append(value := holder.makeelement(f"{{{OWN}}}value", name=name))
        value.text = text
    return holder


def values_in(holder: Element) -> Texts:
    return {each.get("name", ""): each.text or "" for each in holder.iter(f"{{{OWN}}}value")}


class Invalid(UsageError):
    def __init__(self, element: Element, reason: str) -> None:
        super().__init__(f"line {element.sourceline}: {reason}")


def own_children(element: Element) -> list[Element]:
    """Other namespaces extend the language, and are passed over."""
    return [each for each in element if tree.namespace(each) in (BPEL, OWN) and tree.name(each) != "documentation"]


class Node:
    def __init__(self, element: Element, parent: "Node | None", program: "Program") -> None:
        self.element, self.parent, self.program = element, parent, program
        self.kind, self.number, self._facts = tree.name(element), len(program.nodes), dict[str, str](element.attrib)
        program.nodes.append(self)
        self.children = [] if self.kind == "literal" else [Node(each, self, program) for each in own_children(element)]
        self.activities = [each for each in self.children if each.kind in ACTIVITIES]
        self.declared: dict[tuple[str, str], Node] = {}
        for each in (one for group in self.children for one in group.children if one.kind in DECLARATIONS):
            if self.declared.setdefault((each.kind, each["name"]), each) is not each:
                raise each.invalid(f"the {each.kind} {each['name']} is declared twice")

    def __getitem__(self, attribute: str) -> str:
        return self._facts.get(attribute, "")

    def invalid(self, reason: str) -> Invalid:
        return Invalid(self.element, reason)

    def says(self, attribute: str) -> bool:
        return self[attribute] == "yes"

    def inherits(self, attribute: str) -> bool:
        return next((each.says(attribute) for each in (self, *self.ancestors) if each[attribute]), False)

    def qualified(self, attribute: str) -> str:
        try:
            return tree.qualified(self.element, attribute)
        except FormatError as error:
            raise UsageError(str(error)) from error

    def all(self, *path: str) -> list["Node"]:
        found = [each for each in self.children if each.kind == path[0]]
        return [one for each in found for one in each.all(*path[1:])] if path[1:] else found

    def first(self, *path: str) -> "Node | None":
        return next(iter(self.all(*path)), None)

    def only(self, *path: str) -> "Node":
        return self.all(*path)[0]

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @cached_property
    def ancestors(self) -> tuple["Node", ...]:
        """The nearest first."""
        return (self.parent, *self.parent.ancestors) if self.parent else ()

    def within(self, *kinds: str) -> "Node | None":
        return next((each for each in self.ancestors if each.kind in kinds), None)

    @property
    def label(self) -> str:
        return f"{self['name'] or self.kind} (line {self.element.sourceline})"

    def find(self, kind: str, name: str) -> "Node | None":
        """The nearest declaration. What an onEvent names is first looked for in its own scope."""
        for each in (self, *self.ancestors):
            for holder in (*each.activities * (each.kind == "onEvent"), each):
                if found := holder.declared.get((kind, name)):
                    return found
        return None

    def named(self, kind: str, name: str) -> "Node":
        if not (found := self.find(kind, name)):
            raise self.invalid(f"the {kind} {name!r} is not declared")
        return found

    @cached_property
    def owner(self) -> "Node":
        """Of a declaration: its scope or flow."""
        return self.ancestors[1]

    @cached_property
    def type(self) -> str:
        """Of a variable: its message, element or type."""
        return self.qualified("messageType") or self.qualified("element") or self.qualified("type")

    def links(self, end: str) -> list[tuple["Node", "Node"]]:
        """Each `source` or `target`, with its link. A flow's own are declared outside it."""
        return [(each, self.ancestors[0].named("link", each["linkName"])) for each in self.all(f"{end}s", end)]

    @cached_property
    def leaving(self) -> list["Node"]:
        """The links that start within it and end outside."""
        return [link for each in self.walk() for _, link in each.links("source") if link.owner in self.ancestors]

    @cached_property
    def expression(self) -> "Expression":
        from broker.orchestrator.bpel.expressions import Expression

        return Expression(self, self.element)
