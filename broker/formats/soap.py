"""SOAP messages."""

from collections.abc import Mapping
from xml.sax.saxutils import escape, quoteattr

SOAP_11 = "http://schemas.xmlsoap.org/soap/envelope/"
SOAP_12 = "http://www.w3.org/2003/05/soap-envelope"
MEDIA_TYPES = {SOAP_11: "text/xml; charset=utf-8", SOAP_12: "application/soap+xml; charset=utf-8"}


def wrapped(body: str, version: str = SOAP_11) -> str:
    return f'<soap:Envelope xmlns:soap="{version}"><soap:Body>{body}</soap:Body></soap:Envelope>'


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
