"""Streaming XML, bare or escaped inside a web-service reply, without entities or network.

The C tree builder does the per-element work. After each chunk, the finished items of each container are
handed over in one batch and dropped, so memory holds only the metadata around them.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser
from xml.parsers import expat

from broker.model.errors import Fault, FormatError

CHUNK = 1 << 17
BATCH = 1 << 20  # each call of Arrow has a fixed cost, so the rest of a document is read in larger pieces
MAX_DEPTH = 100
Drain = Callable[[Element, list[Element]], None]

_WRAPPER = re.compile(r"envelope|body|string|return|.*(response|result|return)")
_CUT_SHORT = {
    expat.errors.codes[message]
    for message in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_PARTIAL_CHAR,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
    )
}


@lru_cache(maxsize=4096)
def local(name: str) -> str:
    """A name without its namespace or case, which producers vary freely."""
    return name.rpartition("}")[2].lower()


@lru_cache(maxsize=8)
def outline(head: bytes) -> tuple[str, ...]:
    """The local names of the elements that a document starts with, those of an escaped payload included."""
    names, escaped = _survey(head)
    return tuple(names + (_survey(escaped)[0] if escaped else []))


def _survey(head: bytes | str, encoding: str = "") -> tuple[list[str], str]:
    """The first element names, and the start of the document that is their text, if there is one."""
    names: list[str] = []
    texts: list[str] = []
    parser = expat.ParserCreate(encoding or None)

    def start(name: str, attributes: object) -> None:
        if len(names) == 200 or _escapes():
            raise StopIteration
        names.append(name.rpartition(":")[2].lower())
        texts.clear()

    def _escapes() -> bool:
        return bool(names and _WRAPPER.fullmatch(names[-1])) and "".join(texts).lstrip().startswith("<")

    def doctype(name: str, system: object, public: object, has_subset: int) -> None:
        names.append("!subset" if has_subset else name.lower())
        if has_subset:
            raise StopIteration

    parser.StartElementHandler = start
    parser.CharacterDataHandler = texts.append
    parser.StartDoctypeDeclHandler = doctype
    with suppress(StopIteration, expat.ExpatError, ValueError, LookupError):
        parser.Parse(head.lstrip())
    if not names and isinstance(head, bytes) and re.search(rb"(?i)<(!doctype )?html", head[:1024]):
        names.append("html")
    return names, "".join(texts).lstrip() if _escapes() else ""


def root_name(head: bytes) -> str:
    """The local name of a document's root, which is far quicker to find than its outline."""

    def start(name: str, attributes: object) -> None:
        raise StopIteration(name.rpartition(":")[2].lower())

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    try:
        parser.Parse(head.lstrip())
    except StopIteration as found:
        return str(found.value)
    except (expat.ExpatError, ValueError, LookupError):
        pass
    return ""


def check_head(head: bytes, encoding: str) -> tuple[list[str], str]:
    """Refuse what is not a document to read. Gives its first names, and the start of an escaped payload."""
    names, escaped = _survey(head, encoding)
    if "!subset" in names + _survey(escaped)[0]:
        raise FormatError("XML with a DTD is refused")
    if not head.strip():
        raise FormatError("the document is empty")
    if names[:1] == ["html"]:
        title = re.search(r"(?is)<title>(.*?)<", head.decode(errors="replace"))
        raise Fault("it is an HTML page, not data" + (f": {_brief(title[1])!r}" if title else ""))
    if not names and (len(head) == CHUNK or b"<" not in head.lstrip()[:4]):
        raise FormatError("it is not XML, or not in the encoding that it declares")
    return names, escaped


def _payload(path: Path, encoding: str) -> tuple[Iterator[bytes | str], str]:
    """The chunks of the document itself, and the encoding to read them in."""
    with path.open("rb") as file:
        head = file.read(CHUNK)
    if not (encoding or head.isascii() or b"\0" in head[:100]):
        from bs4.dammit import UnicodeDammit

        # An editor saves a file in its own encoding, whatever the declaration says.
        encoding = UnicodeDammit(head[: head.rfind(b">") + 1], user_encodings=["utf-8"]).original_encoding or ""
    names, escaped = check_head(head, encoding)

    def chunks() -> Iterator[bytes]:
        with path.open("rb") as file:
            yield file.read(CHUNK).lstrip()
            yield from iter(lambda: file.read(BATCH), b"")

    if escaped:
        return _unescaped(chunks(), len(names), encoding), ""
    return chunks(), encoding


def _unescaped(chunks: Iterator[bytes], holder: int, encoding: str) -> Iterator[str]:
    """The text of the element that is number `holder` in the document."""
    texts: list[str] = []
    started = 0
    parser = expat.ParserCreate(encoding or None)
    parser.buffer_text, parser.buffer_size = True, CHUNK

    def start(name: str, attributes: object) -> None:
        nonlocal started
        started += 1
        parser.CharacterDataHandler = texts.append if started == holder else None

    parser.StartElementHandler = start
    for index, chunk in enumerate(chunks):
        parser.Parse(chunk)
        yield "".join(texts) if index else "".join(texts).lstrip()
        texts.clear()
    parser.Parse(b"", True)


def parse(
    path: Path, containers: Collection[str] = (), item: str = "", drain: Drain | None = None, encoding: str = ""
) -> Element:
    """The document under a nameless root, with local names, and without the items given to `drain`.

    Drained items keep their qualified names. An error report raises Fault.
    """
    builder = TreeBuilder()
    root = builder.start("", {})
    resume: dict[Element, int] = {}

    def sweep(element: Element, is_open: bool, depth: int) -> None:
        """Visit what arrived since the last sweep. Only the last child of an open element can be open."""
        if depth > MAX_DEPTH:
            raise FormatError(f"the XML is nested more than {MAX_DEPTH} deep")
        first = resume.pop(element, 0)
        last = max(len(element) - is_open, first)
        if drain and local(element.tag) in containers:
            finished = element[first:last]
            tags = {tag for tag in {child.tag for child in finished} if local(tag) == item}
            element[first:last] = rest = [child for child in finished if child.tag not in tags]
            last = first + len(rest)
            if tags:
                drain(element, [child for child in finished if child.tag in tags] if rest else finished)
        else:
            for index, child in enumerate(element[first:], first):
                sweep(child, index == last, depth + 1)
        if is_open:
            resume[element] = last

    chunks, encoding = _payload(path, encoding)
    try:
        parser = XMLParser(target=builder, encoding=encoding or None)
        for chunk in chunks:
            parser.feed(chunk)
            sweep(root, True, 0)
        parser.close()
    except (ParseError, expat.ExpatError) as error:
        problem = "is cut short" if error.code in _CUT_SHORT else "is not well-formed"
        raise FormatError(f"the XML {problem} ({error})") from error
    except (LookupError, ValueError) as error:
        if type(error) not in (LookupError, ValueError):
            raise
        raise FormatError(f"the XML's encoding cannot be read ({error}); save it as UTF-8") from error
    sweep(root, False, 0)
    simplify(root)
    raise_fault(root)
    return root


def simplify(tree: Element) -> Element:
    """Give every element and attribute its local name, in place."""
    for element in tree.iter():
        element.tag = local(element.tag)
        if element.keys():
            element.attrib = {local(name): value for name, value in element.items()}
    return tree


def raise_fault(root: Element) -> None:
    paths = (
        "envelope/body/fault",
        "fault",
        "exceptionreport",
        "serviceexceptionreport",
        "envelope/body/exceptionreport",
    )
    if (fault := first(root, *paths)) is not None:
        reason = text(fault, "faultstring", ".//exceptiontext", "reason/text", ".//serviceexception")
        code = text(fault, ".//exception@exceptioncode", "faultcode")
        raise Fault(f"the service reports an error: {_brief(reason or code or 'no reason given')}")


def _brief(message: str) -> str:
    return " ".join(message.split())[:300]


def first(element: Element, *paths: str) -> Element | None:
    return next((found for path in paths if (found := element.find(path)) is not None), None)


def text(element: Element | None, *paths: str) -> str:
    """The first text that is not blank, with its spaces tidied. `path@name` names an attribute."""
    for path in paths if element is not None else ():
        assert element is not None
        where, attribute = _split(path)
        found = element.find(where) if where else element
        if found is not None and (words := ((found.get(attribute) if attribute else found.text) or "").split()):
            return " ".join(words)
    return ""


@lru_cache(maxsize=1024)
def _split(path: str) -> tuple[str, str]:
    where, attribute, *_ = *re.split(r"(?<!\[)@", path), ""
    return where, attribute
