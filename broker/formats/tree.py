"""Whole XML documents with their namespaces: requests, and metadata records. Values stream through `xml`."""

import threading
from collections import defaultdict
from functools import lru_cache
from typing import Any, TypeAlias
from xml.etree import ElementTree

from lxml import etree

from broker.formats import xml
from broker.model.errors import FormatError

Element: TypeAlias = Any  # lxml has no annotations
XLINK_HREF = "{http://www.w3.org/1999/xlink}href"

_parsers = threading.local()


def parse(document: bytes, encoding: str = "") -> Element:
    """Without entities, network, comments or processing instructions below the root."""
    parsers = vars(_parsers)
    try:
        if encoding not in parsers:
            parsers[encoding] = etree.XMLParser(
                encoding=encoding or None,
                resolve_entities=False,
                remove_comments=True,
                remove_blank_text=True,
                collect_ids=False,
            )
        root = etree.fromstring(document.lstrip(), parsers[encoding])
    except (etree.XMLSyntaxError, LookupError) as error:
        xml.check_head(document[: xml.CHUNK], encoding)
        raise FormatError(f"the XML is cut short or not well-formed ({getattr(error, 'msg', error)})") from error
    if root.getroottree().docinfo.doctype or name(root) == "html":
        xml.check_head(document[: xml.CHUNK], encoding)
    etree.strip_tags(root, etree.PI, etree.Entity)
    return root


def parse_reply(document: bytes, encoding: str = "") -> Element:
    """An error report raises Fault."""
    root = parse(document, encoding)
    if name(root) in ("ExceptionReport", "ServiceExceptionReport", "Fault", "Envelope"):
        xml.raise_fault(xml.simplify(ElementTree.fromstring(b"<reply>%b</reply>" % etree.tostring(root))))
    return root


@lru_cache(maxsize=4096)
def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def name(element: Element) -> str:
    return _local(element.tag)


def namespace(element: Element) -> str:
    return str(element.tag[1:].rpartition("}")[0])


def children(element: Element | None) -> defaultdict[str, list[Element]]:
    """By their local names."""
    found: defaultdict[str, list[Element]] = defaultdict(list)
    for child in () if element is None else element:
        found[_local(child.tag)].append(child)
    return found


def own_text(element: Element | None) -> str:
    """With its spaces tidied."""
    return " ".join(text.split()) if element is not None and (text := element.text) else ""


def written(element: Element) -> str:
    return str(etree.tostring(element, encoding="unicode", with_tail=False))


def qualified(element: Element, attribute: str) -> str:
    """An attribute that holds a prefixed name, as `{namespace}name`; empty if it is absent."""
    if not (text := element.get(attribute, "").strip()) or text[0] == "{":
        return str(text)
    prefix, _, local = text.rpartition(":")
    if prefix and prefix not in element.nsmap:
        raise FormatError(f"line {element.sourceline}: the prefix of {text} is not declared")
    return f"{{{element.nsmap.get(prefix or None, '')}}}{local}"
