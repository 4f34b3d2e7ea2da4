"""The schemas of a set of files: what their types are, and validation. Nothing outside the set is ever read."""

import posixpath
import threading
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote
from xml.sax.saxutils import quoteattr

from lxml import etree

from broker.formats import tree
from broker.formats.tree import Element
from broker.model.errors import FormatError

XSD = "http://www.w3.org/2001/XMLSchema"
XSI_TYPE = "{http://www.w3.org/2001/XMLSchema-instance}type"
_ROOT = "deployed:/"


def beside(path: str, location: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), unquote(location)))


def confined(files: Mapping[str, bytes], path: str) -> Element:
    """One of the files, whose imports can reach only the others."""

    class Files(etree.Resolver):  # type: ignore[misc]
        def resolve(self, url: str, id: str, context: Any) -> Any:
            if (name := unquote(url.removeprefix(_ROOT))) not in files:
                raise FormatError(f"{name} is not among the workflow's files")
            tree.parse(files[name])  # which refuses a DTD
            return self.resolve_string(files[name].lstrip(), context, base_url=url)

    tree.parse(files[path])
    parser = etree.XMLParser(resolve_entities=False)
    parser.resolvers.add(Files())
    return etree.fromstring(files[path].lstrip(), parser, base_url=_ROOT + quote(path))


class Schemas:
    def __init__(self, files: Mapping[str, bytes], roots: list[tuple[str, Element]]) -> None:
        """Each root has the path of the file that it stands in."""
        self._files, self._roots, self._lock = files, roots, threading.Lock()
        self._named: dict[tuple[bool, str], Element] = {
            (tree.name(each) == "element", f"{{{root.get('targetNamespace', '')}}}{each.get('name')}"): each
            for _, root in roots
            for each in root.iterchildren("{*}element", "{*}simpleType", "{*}complexType")
        }

    def element(self, name: str) -> Element | None:
        return self._named.get((True, name))

    def builtin(self, type: str, depth: int = 0) -> str:
        """The built-in type that a simple one derives from; empty for any other."""
        if type.startswith(f"{{{XSD}}}"):
            return type.rpartition("}")[2].replace("anyType", "")
        if (found := self._named.get((False, type))) is None or tree.name(found) != "simpleType" or depth > 20:
            return ""
        base = found.find("{*}restriction[@base]")
        return "string" if base is None else self.builtin(tree.qualified(base, "base"), depth + 1)

    def members(self, declaration: Element | None) -> list[tuple[str, Element]] | None:
        """The tags and declarations of an element's children; None if it has simple content."""
        if declaration is None:
            return None
        type = declaration.find("{*}complexType")
        type = self._named.get((False, tree.qualified(declaration, "type"))) if type is None else type
        if type is None or tree.name(type) != "complexType":
            return None
        root = next(type.iterancestors("{*}schema"))
        space = root.get("targetNamespace") if root.get("elementFormDefault") == "qualified" else None
        return [(etree.QName(space, each.get("name")).text, each) for each in type.iterfind("*/{*}element[@name]")]

    @cached_property
    def _validator(self) -> Any:
        """A schema can import a namespace only once, so the parts of each are first gathered by inclusion."""
        files, parts = dict(self._files), defaultdict(list)
        for number, (path, root) in enumerate(self._roots):
            if root.getparent() is not None:
                files[path:=f"{path}.{number}"] = tree.written(root).encode()
            parts[root.get("targetNamespace", "")].append(f"<include schemaLocation={quoteattr(quote(path))}/>")
        imports = "".join(parts.pop("", ()))
        for number, (space, own) in enumerate(parts.items()):
            files[
                f".{number}"
            ] = f'<schema xmlns="{XSD}" targetNamespace={quoteattr(space)}>{"".join(own)}</schema>'.encode()
            imports += f'<import namespace={quoteattr(space)} schemaLocation=".{number}"/>'
        files[".all"] = f'<schema xmlns="{XSD}">{imports}<element name="value" type="anyType"/></schema>'.encode()
        try:
            return etree.XMLSchema(confined(files, ".all"))
        except etree.XMLSchemaParseError as error:
            raise FormatError(f"the schemas cannot be used: {error}") from error

    def check(self) -> None:
        assert self._validator

    def complaint(self, element: Element, type: str = "") -> str:
        """Empty if it is a valid element or, where one is given, a valid value of the type."""
        if type:
            space, _, name = type[1:].partition("}")
            value = etree.Element("value", element.attrib, {"t": space} if space else {})
            value.set(XSI_TYPE, f"t:{name}" if space else name)
            value.text, value[:] = element.text, element[:]
            element = value
        with self._lock:
            return "" if self._validator.validate(element) else str(self._validator.error_log[0].message)
