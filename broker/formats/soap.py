"""SOAP messages, with WS-Addressing."""

from collections.abc import Mapping
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

from broker.formats import tree
from broker.formats.render import xml_bytes
from broker.model.errors import FormatError
from broker.model.job import Failure

ADDRESSING = "http://www.w3.org/2005/08/addressing"
SOAP_11 = "http://schemas.xmlsoap.org/soap/envelope/"
SOAP_12 = "http://www.w3.org/2003/05/soap-envelope"
PLAIN = "plain"  # in place of a version: XML with no envelope
ONCE = "Idempotency-Key"  # the HTTP header that does what a MessageID does
MEDIA_TYPES = {SOAP_11: "text/xml; charset=utf-8", SOAP_12: "application/soap+xml; charset=utf-8"}


def wrapped(body: str, version: str = SOAP_11, headers: str = "") -> str:
    head = f"<soap:Header>{headers}</soap:Header>" * bool(headers)
    return f'<soap:Envelope xmlns:soap="{version}">{head}<soap:Body>{body}</soap:Body></soap:Envelope>'


def envelope(namespace: str, operation: str, arguments: Mapping[str, str]) -> bytes:
    """A document/literal message whose arguments are text."""
    children = "".join(f"<{name}>{escape(value)}</{name}>" for name, value in arguments.items())
    body = f"<{operation} xmlns={quoteattr(namespace)}>{children}</{operation}>"
    return f'<?xml version="1.0" encoding="utf-8"?>{wrapped(body)}'.encode()


def fault(version: str, reason: str, detail: str, *, senders: bool) -> str:
    """The body of a fault. `detail` is XML."""
    if version == SOAP_11:
        code = f"<faultcode>soap:{'Client' if senders else 'Server'}</faultcode>"
        return f"<soap:Fault>{code}<faultstring>{escape(reason)}</faultstring><detail>{detail}</detail></soap:Fault>"
    return (
        f"<soap:Fault><soap:Code><soap:Value>soap:{'Sender' if senders else 'Receiver'}</soap:Value></soap:Code>"
        f'<soap:Reason><soap:Text xml:lang="en">{escape(reason)}</soap:Text></soap:Reason>'
        f"<soap:Detail>{detail}</soap:Detail></soap:Fault>"
    )


def failure_body(failure: Failure, detail: str, version: str = SOAP_11) -> str:
    """Its name is in its reason, and is its detail too where it has no data."""
    namespace, _, name = failure.name.lstrip("{").rpartition("}")
    reason = ": ".join(filter(None, (name, failure.reason)))
    return fault(version, reason, detail or f"<{name} xmlns={quoteattr(namespace)}/>", senders=False)


class Addressing(NamedTuple):
    """WS-Addressing's headers. An anonymous address is an empty one."""

    to: str = ""
    action: str = ""
    message_id: str = ""
    reply_to: str = ""
    relates_to: str = ""


class Letter(NamedTuple):
    version: str  # empty for XML with no envelope
    addressing: Addressing
    body: list[tree.Element]


_HEADERS = ("To", "Action", "MessageID", "ReplyTo", "RelatesTo")


def addressed(body: str, addressing: Addressing, version: str = SOAP_11) -> bytes:
    if version == PLAIN:
        return xml_bytes(body)
    texts = {name: escape(text) for name, text in zip(_HEADERS, addressing, strict=True) if text}
    texts |= {"ReplyTo": f"<wsa:Address>{texts['ReplyTo']}</wsa:Address>"} if "ReplyTo" in texts else {}
    headers = "".join(f'<wsa:{name} xmlns:wsa="{ADDRESSING}">{text}</wsa:{name}>' for name, text in texts.items())
    return xml_bytes(f'<?xml version="1.0" encoding="utf-8"?>{wrapped(body, version, headers)}')


def http_headers(version: str, action: str, message_id: str) -> dict[str, str]:
    if version == PLAIN:
        return {"Content-Type": "application/xml", ONCE: message_id}
    media_type = MEDIA_TYPES[version] + f'; action="{action}"' * (version == SOAP_12)
    return {"Content-Type": media_type, "SOAPAction": f'"{action}"'}


def read_letter(document: bytes) -> Letter:
    return letter_of(tree.parse(document))


def letter_of(root: tree.Element) -> Letter:
    """Any version of WS-Addressing is understood."""
    if tree.name(root) != "Envelope" or (version := tree.namespace(root)) not in MEDIA_TYPES:
        return Letter("", Addressing(), [root])
    found = {}
    for header in root.iterfind("{*}Header/*"):
        if tree.namespace(header).endswith("/addressing"):
            text = tree.own_text(header.find("{*}Address") if len(header) else header)
            found[tree.name(header)] = "" if text.endswith(("/anonymous", "/none")) else text
        elif header.get(f"{{{version}}}mustUnderstand") in ("1", "true"):
            raise FormatError(f"the header {header.tag} must be understood, and is not")
    return Letter(version, Addressing(*(found.get(name, "") for name in _HEADERS)), root.findall("{*}Body/*"))


def read_fault(body: list[tree.Element]) -> tuple[str, str, list[tree.Element]] | None:
    """Its qualified code, its reason and its details."""
    if not body or tree.name(fault := body[0]) != "Fault" or tree.namespace(fault) not in MEDIA_TYPES:
        return None
    code = next(fault.iter("{*}faultcode", "{*}Value"), fault)
    prefix, _, name = tree.own_text(code).rpartition(":")
    reason = tree.own_text(next(fault.iter("{*}faultstring", "{*}Text"), None))
    details = fault.findall("{*}detail/*") + fault.findall("{*}Detail/*")
    return f"{{{code.nsmap.get(prefix or None, '')}}}{name or 'Server'}", reason, details
