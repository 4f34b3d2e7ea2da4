"""OpenSearch 1.1, with the geo and time extensions."""

import re
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from msgspec import json

from broker.formats.metadata.geojson import stated
from broker.formats.ows import OWS_2_0, exception_report
from broker.formats.render import macros, xml_bytes
from broker.model.errors import BadParameter, BrokerError, NotFound, blaming
from broker.model.record import Record
from broker.orchestrator.gate import Gate
from broker.orchestrator.results import Results
from broker.profilers.base import XML, XML_DECLARATION, Protocol, Request, Response, json_error, message_of, refusal
from broker.profilers.catalogues import completeness_headers, linked
from broker.profilers.search_parameters import TEMPLATE, SearchParameters

ATOM, JSON = "application/atom+xml", "application/json"
MAX_COUNT = 1000
MAX_FACET_VALUES = 100


def serve(request: Request, gate: Gate) -> Response:
    request.allow("GET")
    url = f"{request.base}/opensearch"
    if request.path in ("", "description"):
        keys = "&".join(f"{key}={{{name}?}}" for key, name in TEMPLATE.items())
        description = macros(__package__).description(gate.settings, url, keys, (ATOM, JSON))
        return Response(xml_bytes(f"{XML_DECLARATION}{description}"), "application/opensearchdescription+xml")
    if request.path != "query":
        raise NotFound("opensearch serves description and query")
    parameters = SearchParameters(request.parameters)
    parameters["outputFormat"] = parameters["outputFormat"].replace(" ", "+")
    as_json, callback = parameters.choice("outputFormat", ATOM, JSON) == JSON, parameters["callback"]
    if callback and not (as_json and re.fullmatch(r"[A-Za-z_$][\w$.]{0,99}", callback, re.ASCII)):
        raise BadParameter("callback", f"callback is the name of a function, and needs outputFormat={JSON}")
    start, count = parameters.count("si", 1, 1), min(parameters.count("ct", 0, 10), MAX_COUNT)
    query, order, facets = parameters.query(), parameters.sorts("sortBy"), parameters.facets()
    with blaming("st"):
        results = gate.discover(query, limit=count, offset=start - 1, order=order, facets=list(facets.values()))
    records = [linked(record, request) for record in results.records]
    counts = {name: dict(islice(results.facets[field].items(), MAX_FACET_VALUES)) for name, field in facets.items()}
    headers = completeness_headers(results)
    if as_json:
        body = json.encode(_reply(results, records, start, count, counts))
        if callback:
            return Response(
                b"/**/%b(%b);" % (callback.encode(), body), "application/javascript; charset=utf-8", 200, headers
            )
        return Response(body, headers=headers)
    pages = {
        "self": start,
        "first": 1,
        "previous": max(start - count, 1) if start > 1 else 0,
        "next": start + count if results.next else 0,
    }
    links = {relation: f"{url}/query{request.query_with(si=index)}" for relation, index in pages.items() if index}
    id, now = f"{request.public_base}/opensearch/query{request.query_with()}", datetime.now(UTC).replace(microsecond=0)
    feed = macros(__package__).feed(
        gate.settings, id, url, links, now, parameters, results, records, start, count, counts
    )
    return Response(xml_bytes(f"{XML_DECLARATION}{feed}"), f"{ATOM}; charset=utf-8", headers=headers)


def refuse(error: BrokerError, request: Request) -> Response:
    if ("outputFormat", JSON) in request.parameters:
        return json_error(error)
    return refusal(
        error, Response(xml_bytes(XML_DECLARATION + exception_report(error, message_of(error), OWS_2_0)), XML)
    )


def _reply(results: Results, records: list[Record], start: int, count: int, counts: dict[str, dict[str, int]]) -> Any:
    pages = {"pageCount": -(-results.total // count), "pageIndex": (start - 1) // count + 1} if count else {}
    frequencies = {
        name: [{"term": term, "freq": number} for term, number in each.items()] for name, each in counts.items()
    }
    return {
        "resultSet": {"size": results.total, "start": start, "pageSize": count, "pageCount": 0, "pageIndex": 0} | pages,
        "reports": list(map(_report, records)),
        **({"termFrequency": frequencies} if counts else {}),
        **results.completeness(),
    }


def _report(record: Record) -> dict[str, Any]:
    station, variable = record.station, record.variable
    period = {"from": record.written(record.start), "to": record.written(record.end), "ongoing": record.ongoing}
    report = {
        "id": record.id,
        "identifier": record.public_id,
        "type": record.kind,
        "title": record.title,
        "description": record.summary,
        "keyword": record.subjects,
        "source": {"id": record.source},
        "where": record.bbox and [record.bbox._asdict()],
        "when": [stated(period)] if any(period.values()) else None,
        "online": [stated({"url": each.url, "name": each.name, "protocol": each.protocol}) for each in record.links],
        "organisationName": [party.organisation for party in record.parties if party.organisation],
        "platformId": record.station_id,
        "platformTitle": station.name,
        "attributeTitle": variable.name,
        "attributeUnits": variable.shown_unit,
        "observedPropertyURI": record.concept_uris,
        "rights": record.licence,
        "update": record.modified,
    }
    return stated(report)


OPENSEARCH = Protocol(serve, refuse)
