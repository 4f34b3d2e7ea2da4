"""A WSDL's messages as flat lists of named texts: a process's inputs and outputs, or a form's fields."""

from lxml import etree

from broker.formats import tree
from broker.formats.tree import Element
from broker.formats.wsdl import Interfaces
from broker.model.job import OWN, Parameter, Texts


class Form:
    def __init__(self, interfaces: Interfaces, message: str) -> None:
        self._parts, schemas = interfaces.messages.get(message, {}), interfaces.schemas
        self._places: dict[Parameter, tuple[str, str]] = {}  # its part, and its tag within that if it is not the whole
        for name, part in self._parts.items():
            members = schemas.members(declared := schemas.element(part.element))
            if members is None:
                type = part.type if declared is None else tree.qualified(declared, "type")
                self._places[Parameter(name, name, schemas.builtin(type) or "string", required=True)] = name, ""
            for tag, each in members or ():
                title = tree.own_text(each.find("{*}annotation/{*}documentation"))
                type = each.get(f"{{{OWN}}}type") or schemas.builtin(tree.qualified(each, "type")) or "string"
                facts = (each.get("minOccurs") != "0", each.get("default", ""))
                self._places[Parameter(each.get("name"), title or each.get("name"), type, *facts)] = name, tag
        self.fields = list(self._places)

    def filled(self, texts: Texts) -> dict[str, Element]:
        """The message's parts."""
        roots = {name: etree.Element(part.element or "value") for name, part in self._parts.items()}
        for each, (part, tag) in self._places.items():
            if each.name in texts:
                (etree.SubElement(roots[part], tag) if tag else roots[part]).text = texts[each.name]
        return roots

    def read(self, parts: Texts) -> Texts:
        roots = {name: tree.parse(each.encode()) for name, each in parts.items()}
        found = {each.name: roots[part].find(tag) if tag else roots[part] for each, (part, tag) in self._places.items()}
        return {
            name: tree.written(each) if len(each) else each.text or ""
            for name, each in found.items()
            if each is not None
        }
