"""The repository of workflows. Each is a SOAP service with a WSDL, and each instance has a secret address."""

from collections.abc import Callable
from urllib.parse import quote

from msgspec import json

from broker.formats import soap, tree
from broker.formats.xsd import beside
from broker.model.errors import BadParameter, FormatError, NotFound
from broker.orchestrator.bpel.program import Program
from broker.orchestrator.gate import Gate
from broker.profilers.base import Protocol, Request, Response
from broker.profilers.envelopes import document, soap_refusal
from broker.profilers.parameters import Parameters


def serve(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    request.allow("GET", "POST")
    name, _, secret = request.path.partition("/")
    if not name:
        request.allow("GET")
        found = ((each, one.title, f"{request.base}/workflows/{each}") for each, one in gate.desk.repository().items())
        listed = [
            {"name": each, "title": title, "wsdl": f"{url}?wsdl", "definition": f"{url}?definition"}
            for each, title, url in found
        ]
        return Response(json.encode({"workflows": listed}))
    if request.method != "POST" and not secret and "definition" in dict(request.parameters):
        return Response(json.encode(gate.desk.definition(name)))
    counter = gate.desk.counter(name, secret)
    if request.method != "POST":
        path = Parameters(request.parameters, ["wsdl", "file"], any_case=True)["file"]
        return document(_described(counter.program, path, f"{request.base}/workflows/{request.path}"))
    try:
        version, addressing, body = soap.read_letter(request.body)
    except FormatError as error:
        raise BadParameter("request", str(error)) from error

    def reply() -> Response:
        if not (answer := counter.hand_in(body, addressing)):
            return Response(b"", "text/xml", 202)
        used = version or soap.SOAP_11
        inner = soap.failure_body(answer.failure, answer.body, used) if answer.failure else answer.body
        letter = soap.addressed(inner, soap.Addressing(relates_to=addressing.message_id), used)
        return Response(letter, soap.MEDIA_TYPES[used], 500 if answer.failure else 200)

    return reply


def _described(program: Program, path: str, address: str) -> str:
    """One of its WSDL or schema files, with this address in place of its own and of its imports'."""
    ports = program.interfaces.ports({each.port_type for each in program.offered})
    path = path or (ports[0][0] if ports else program.interfaces.defining(program.offered[0].port_type))
    if path not in program.imported:
        raise NotFound("the workflow has no such WSDL or schema")
    root = tree.parse(program.files[path])
    for number, each in enumerate(root.findall(".//{*}port/{*}address")):
        if (path, number) in ports:
            each.set("location", address)
        else:  # a partner's address is the operator's business
            (service := each.getparent().getparent()).remove(each.getparent())
            if service.find("{*}port") is None:
                root.remove(service)
    for each in root.iter("{*}import", "{*}include"):
        for name in ("location", "schemaLocation"):
            if (other := beside(path, each.get(name, ""))) in program.imported:
                each.set(name, f"{address}?file={quote(other)}")
    return tree.written(root)


WORKFLOWS = Protocol(serve, soap_refusal)
