"""SOAP 1.1 messages."""

from collections.abc import Mapping
from xml.sax.saxutils import escape, quoteattr


def envelope(namespace: str, operation: str, arguments: Mapping[str, str]) -> bytes:
    """A document/literal message whose arguments are text."""
    children = "".join(f"<{name}>{escape(value)}</{name}>" for name, value in arguments.items())
    return (
        '<?xml version="1.0" encoding="utf-8"?>'
        '<soap:Envelope xmlns:soap="http://schemas.xmlsoap.org/soap/envelope/"><soap:Body>'
        f"<{operation} xmlns={quoteattr(namespace)}>{children}</{operation}>"
        "</soap:Body></soap:Envelope>"
    ).encode()
