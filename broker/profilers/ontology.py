"""What the ontology makes of a name or a search."""

from msgspec import json

from broker.model.errors import NotFound
from broker.orchestrator.gate import Gate
from broker.orchestrator.vocabulary import Wording, expanded, matched
from broker.profilers.base import Request, Response
from broker.profilers.parameters import Parameters

_NAMES = {"match": ("name", "unit", "medium"), "expand": ("term",)}


def serve(request: Request, gate: Gate) -> Response:
    request.allow("GET")
    if request.path not in _NAMES:
        raise NotFound("ontology serves match and expand")
    given = Parameters(request.parameters, (*_NAMES[request.path], "language lang", "vocabulary"))
    wording = Wording(given["language"], given["vocabulary"])
    if request.path == "expand":
        return Response(json.encode(expanded(gate.ontology, given.required("term"), wording)))
    return Response(
        json.encode(matched(gate.ontology, given.required("name"), given["unit"], given["medium"], wording))
    )
