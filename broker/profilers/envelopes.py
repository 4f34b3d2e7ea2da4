"""XML requests and replies, bare or in SOAP."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from broker.formats import soap, tree
from broker.formats.ows import exception_report
from broker.formats.render import xml_bytes
from broker.model.errors import BadParameter, BrokerError, FormatError
from broker.profilers.base import XML, XML_DECLARATION, Request, Response, message_of, refusal, status_of


def soap_version(request: Request) -> str:
    """Empty if the request is not in SOAP. It does not parse the request, which may be what is wrong."""
    head = request.body[:4096]
    return next((each for each in soap.MEDIA_TYPES if each.encode() in head and b"Envelope" in head), "")


def parsed(document: bytes, parameter: str, encoding: str = "") -> tree.Element:
    try:
        return tree.parse(document, encoding)
    except FormatError as error:
        raise BadParameter(parameter, f"{parameter}: {error}") from error


def unwrapped(body: bytes) -> tuple[tree.Element, str]:
    """The request itself, and its version of SOAP if it has one."""
    root = parsed(body, "request")
    if tree.name(root) != "Envelope" or tree.namespace(root) not in soap.MEDIA_TYPES:
        return root, ""
    if (element := root.find("{*}Body/*")) is None:
        raise BadParameter("request", "the SOAP body is empty", "MissingParameterValue")
    return element, tree.namespace(root)


def document(body: str | Iterable[bytes], version: str = "", notes: str = "") -> Response:
    """SOAP forbids processing instructions, so `notes` stand only before a bare document."""
    start, _, end = soap.wrapped("\0", version).partition("\0") if version else (notes, "", "")
    media_type = soap.MEDIA_TYPES.get(version, XML)
    if isinstance(body, str):
        return Response(xml_bytes(f"{XML_DECLARATION}{start}{body}{end}"), media_type)

    def chunks() -> Iterator[bytes]:
        yield xml_bytes(f"{XML_DECLARATION}{start}")
        yield from body
        yield end.encode()

    return Response(chunks(), media_type)


def fault(error: BrokerError, version: str, detail: str = "") -> Response:
    body = soap.fault(version, message_of(error), detail, senders=status_of(error) < 500)
    response = refusal(error, document(body, version))
    # Clients of SOAP 1.1 look for a fault only in a reply of 500.
    return (
        replace(response, status=500)
        if version == soap.SOAP_11 and response.status not in (401, 429, 503)
        else response
    )


def soap_refusal(error: BrokerError, request: Request) -> Response:
    """A request that was not in SOAP gets a fault too, with HTTP's own status."""
    version = soap_version(request)
    return fault(error, version) if version else refusal(error, fault(error, soap.SOAP_11))


def ows_refusal(namespace: str, error: BrokerError, request: Request) -> Response:
    report, version = exception_report(error, message_of(error), namespace), soap_version(request)
    return fault(error, version, report) if version else refusal(error, document(report))
