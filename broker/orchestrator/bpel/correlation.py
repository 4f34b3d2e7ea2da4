"""The properties of messages, and the keys under which a message and its instance find each other."""

import hashlib
from contextlib import suppress
from decimal import MAX_EMAX, Context, Decimal, InvalidOperation
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from lxml import etree

from broker.formats.tree import Element
from broker.formats.wsdl import Alias
from broker.model.job import Message, Texts
from broker.orchestrator.bpel.checks import properties_of
from broker.orchestrator.bpel.expressions import Expression, text_of
from broker.orchestrator.bpel.nodes import Node
from broker.orchestrator.bpel.state import Fault

if TYPE_CHECKING:
    from broker.orchestrator.bpel.program import Program

_EXACT = Context(prec=1000, Emax=MAX_EMAX)
_NUMERIC = ("int", "integer", "long", "short", "byte", "decimal", "double", "float")


def key_of(*facts: str) -> str:
    return hashlib.sha256("\0".join(facts).encode()).hexdigest()[:40]


def single(value: Any) -> Any:
    if isinstance(value, list) and len(value) != 1:
        raise Fault("selectionFailure", f"{len(value)} nodes were selected, where one is needed")
    return value[0] if isinstance(value, list) else value


@lru_cache(maxsize=1024)
def _query(program: "Program", element: Element) -> Expression:
    return Expression(program.root, element)


def selected(program: "Program", alias: Alias, element: Element) -> Any:
    return element if alias.query is None else single(_query(program, alias.query).on(element))


def values_of(declaration: Node, message: str, parts: Texts) -> Texts:
    """Of a correlation set. Numbers that are equal are spelled alike."""
    program, found = declaration.program, {}
    for name in properties_of(declaration):
        if not (alias := program.interfaces.aliases.get((name, message))):
            raise Fault("correlationViolation", f"{message} has no alias for {name}")
        found[name] = text_of(selected(program, alias, etree.fromstring(parts[alias.part]))).strip()
        if program.interfaces.schemas.builtin(program.interfaces.properties[name]).lower().endswith(_NUMERIC):
            with suppress(InvalidOperation):
                found[name] = str(Decimal(found[name]).normalize(_EXACT))
    return found


def correlations(node: Node, *initiates: str) -> list[Node]:
    """The sets that an activity uses in those ways."""
    found = node.all("correlations", "correlation")
    return [each.named("correlationSet", each["set"]) for each in found if (each["initiate"] or "no") in initiates]


def set_key(declaration: Node, values: Texts) -> str:
    return key_of(declaration.program.name, declaration["name"], *values.values())


def waiting_key(program: "Program", port_type: str, operation: str) -> str:
    """Held by an instance that waits for the operation with no correlation."""
    return key_of(program.name, "waiting", port_type, operation)


def _keys(nodes: list[Node], message: Message, *initiates: str) -> list[str] | None:
    found = {}
    for node in nodes:
        if (operation := node.program.operation(node))[:2] == (message.port_type, message.operation):
            found[node] = [
                set_key(each, values_of(each, operation.input, message.parts))
                for each in correlations(node, *initiates)
            ]
    return list({key: None for keys in found.values() for key in keys}) if found else None


def arriving_keys(program: "Program", message: Message) -> list[list[str]]:
    """The surest first. A message that relates to another goes to no instance that merely waits."""
    related = [key_of(program.name, "sent", message.relates_to)] * bool(message.relates_to)
    waiting = [waiting_key(program, message.port_type, message.operation)] * (not related)
    return [related, _keys(program.inbound, message, "no", "join") or [], waiting]


def initial_keys(program: "Program", message: Message) -> list[str] | None:
    """None if the message cannot start an instance."""
    return _keys(program.starts, message, "yes", "join")
