"""WHOS's terms API: the values that a kind of term takes, with how many records have each."""

from itertools import islice

from msgspec import json

from broker.model.errors import BadParameter, NotFound, partial_notice
from broker.model.fields import Field
from broker.model.query import Concept, all_of
from broker.orchestrator.gate import Gate
from broker.profilers.base import Request, Response
from broker.profilers.parameters import Parameters, Terms, one_of

MAX_LIMIT = 10_000
_NAMES = (
    *("type", "source", "observedProperty", "beginPosition", "endPosition", "west", "south", "east", "north"),
    *("offset", "limit max", "resumptionToken"),
)
_TYPES = {
    "observed_property": Field.VARIABLE,
    "parameter": Field.VARIABLE,
    "observed_property_uri": Field.CONCEPT,
    "parameter_uri": Field.CONCEPT,
    "platform": Field.STATION_NAME,
    "platform_uri": Field.WIGOS_ID,
    "keyword": Field.KEYWORD,
    "keyword_uri": Field.KEYWORD_URI,
    "organization": Field.INSTITUTION,
}
# WHOS knows these too. No record here has any.
_EMPTY_TYPES = "organization_uri keyword_type instrument instrument_uri project project_uri cruise cruise_uri".split()
_TERMS: Terms = {"source": one_of(Field.SOURCE), "observedProperty": Concept}


def serve(request: Request, gate: Gate) -> Response:
    request.allow("GET")
    if request.path != "terms":
        raise NotFound("terms-api serves terms")
    parameters = Parameters(request.parameters, _NAMES)
    if not (kind := parameters.choice("type", *_TYPES, *_EMPTY_TYPES)):
        raise BadParameter("type", f"type is missing; it is one of {', '.join(_TYPES)}")
    limit = min(parameters.count("limit", 0, 100), MAX_LIMIT)
    start = parameters.count("resumptionToken", 0, parameters.count("offset", 1, 1) - 1)
    terms = (
        *parameters.terms(_TERMS),
        *parameters.sides(wholly=False),
        *parameters.overlap("beginPosition", "endPosition"),
    )
    query, field = all_of(*terms), _TYPES.get(kind)
    counts = gate.search(query, limit=0, facets=[field]).facets[field] if field else {}
    found = [{"value": value, "count": count} for value, count in islice(counts.items(), start, start + limit)]
    more = bool(limit) and start + limit < len(counts)
    reply = {"type": kind, "terms": found, "responseSize": len(found), "completed": not more}
    reply |= {"resumptionToken": str(start + limit)} if more else {}
    if live := [source.id for source in gate.live_sources(query)]:
        reply["sources"] = [{"id": id, "status": "not asked", "counted": False} for id in live]
    return Response(json.encode(reply | partial_notice(gate.gaps(query))))
