"""OGC API Records and Features."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from http import HTTPStatus

from msgspec import json

from broker.formats.filters.terms import field_named
from broker.formats.metadata.geojson import Json, station_feature, wcmp2, wcmp2_prefix
from broker.model.errors import BadParameter, BrokerError, NotFound, ProviderError, blaming, summarise
from broker.model.query import EVERYTHING, Query, StationIds, all_of, identified_as
from broker.model.record import Kind, Record
from broker.orchestrator.gate import Gate
from broker.orchestrator.links import station_links
from broker.orchestrator.results import Results
from broker.profilers.base import Protocol, Request, Response, json_error, message_of, status_of
from broker.profilers.catalogues import completeness_headers, linked
from broker.profilers.oapi import documents, processes, search
from broker.profilers.oapi.collections import COLLECTIONS, MAX_LIMIT, RECORDS, Collection, item_parameters, item_query
from broker.profilers.oapi.documents import GEOJSON, OPENAPI, SCHEMA, link
from broker.profilers.parameters import Parameters, listed


def serve(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    if request.path.partition("/")[0] in ("processes", "jobs"):
        return processes.serve(request, gate)
    if request.path.partition("/")[0] == "search":
        return search.serve(request, gate)
    request.allow("GET")
    url, steps = f"{request.base}/oapi", request.path.split("/", 3)
    collection = COLLECTIONS.get(steps[1]) if steps[0] == "collections" and len(steps) > 1 else None
    if collection and steps[2:3] == ["items"]:
        return _item(collection, steps[3], request, gate) if steps[3:] else _items(collection, request, gate)
    Parameters(request.parameters, ["f"]).choice("f", "json")
    match steps:
        case [""]:
            return Response(json.encode(documents.landing(gate.settings, url)))
        case ["conformance"]:
            return Response(json.encode({"conformsTo": documents.CONFORMANCE}))
        case ["api" | "openapi"]:
            return Response(json.encode(documents.openapi(gate.settings, url)), OPENAPI)
        case ["collections"]:
            found = [documents.described(each, url) for each in COLLECTIONS.values()]
            return Response(json.encode({"collections": found, "links": [link("self", f"{url}/collections")]}))
        case [_, _] if collection:
            return Response(json.encode(documents.described(collection, url)))
        case [_, _, "queryables" | "sortables" as kind] if collection:
            return Response(json.encode(documents.schema(collection, kind, url)), SCHEMA)
    raise NotFound(f"oapi has no {request.path[:100]!r}; its collections are {', '.join(COLLECTIONS)}")


def refuse(error: BrokerError, request: Request) -> Response:
    code = HTTPStatus(status_of(error)).phrase.replace(" ", "")
    code = "InvalidParameterValue" if isinstance(error, BadParameter) else code
    return json_error(error, code=code, description=message_of(error))


def _named(collection: Collection, ids: tuple[str, ...], gate: Gate) -> Query:
    if collection is not RECORDS:
        return StationIds(ids)
    return identified_as([id.removeprefix(wcmp2_prefix(gate.settings)) for id in ids])


def _features(collection: Collection, results: Results, request: Request, gate: Gate) -> list[Json]:
    url = f"{request.public_base}/oapi/collections/{collection.id}/items"
    if collection is RECORDS:
        return [_record_feature(linked(record, request), url, gate) for record in results.records]
    series: defaultdict[str, list[Record]] = defaultdict(list)
    for record in gate.records(StationIds(tuple(each.station_id for each in results.records))):
        series[record.station_id].append(record)
    return [station_feature(series[record.station_id] or [record]) for record in results.records]


def _record_feature(record: Record, url: str, gate: Gate) -> Json:
    feature = wcmp2(record, gate.settings, own := f"{url}/{record.id}")
    if _has_original(record):
        feature["links"].append(link("via", f"{own}?f=original", "application/xml"))
    return feature


def _has_original(record: Record) -> bool:
    """That of a series may describe others, outside the view; that of a live record is not kept."""
    return record.kind is Kind.METADATA and record.changed is not None


def _items(collection: Collection, request: Request, gate: Gate) -> Response:
    parameters = item_parameters(request.parameters)
    parameters.choice("f", "json", "geojson")
    limit, offset = min(parameters.count("limit", 0, 10), MAX_LIMIT), parameters.count("offset", 0, 0)
    named = _named(collection, listed(parameters["ids"]), gate) if parameters["ids"] else EVERYTHING
    query, order = all_of(item_query(collection, parameters), named), parameters.sorts("sortby")
    if collection is not RECORDS and any(each.field not in map(field_named, collection.sortables) for each in order):
        raise BadParameter("sortby", f"sortby takes {', '.join(collection.sortables)}")
    with blaming("after" if parameters["after"] else "q"):
        results = gate.discover(
            query,
            limit=limit,
            offset=offset,
            after=parameters["after"],
            order=order,
            per_station=collection is not RECORDS,
        )
    features = _features(collection, results, request, gate)
    wanted, bare = listed(parameters["properties"]), parameters.flag("skipGeometry")
    for feature in features:
        if parameters["properties"]:
            feature["properties"] = {name: value for name, value in feature["properties"].items() if name in wanted}
        if bare:
            feature["geometry"] = None
    url = f"{request.base}/oapi/collections/{collection.id}"
    links = [link("self", f"{url}/items{request.query_with()}", GEOJSON), link("collection", url)]
    if results.next and limit:
        links.append(link("next", f"{url}/items{request.query_with(offset=None, after=results.next)}", GEOJSON))
    reply = {
        "type": "FeatureCollection",
        "numberMatched": results.total,
        "numberReturned": len(features),
        "timeStamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "features": features,
        "links": links,
    }
    return Response(json.encode(reply | results.completeness()), GEOJSON, headers=completeness_headers(results))


def _other_stations(id: str, url: str, gate: Gate) -> Json:
    found = next(each for each in station_links(gate, id) if each.gauge.id == id).to_json()
    return {
        kind: [other | {"href": f"{url}/items/{other['id']}"} for other in found[kind]]
        for kind in ("sameAs", "suggestions")
    }


def _item(collection: Collection, id: str, request: Request, gate: Gate) -> Response:
    forms = ("json", "geojson", *(("licence", "original") if collection is RECORDS else ()))
    form = Parameters(request.parameters, ["f"]).choice("f", *forms)
    query = all_of(collection.holds, _named(collection, (id,), gate))
    results = gate.discover(query, limit=1, per_station=collection is not RECORDS)
    if not results.records:
        if failed := [problem for answer in results.answers for problem in answer.problems]:
            raise ProviderError(summarise(failed))
        raise NotFound(f"there is no item {id[:200]!r}")
    record = results.records[0]
    if form == "licence":
        text = "\n".join(filter(None, (record.licence or "The provider states no licence.", record.attribution)))
        return Response(text.encode(), "text/plain; charset=utf-8")
    if form == "original":
        if not _has_original(record):
            raise NotFound("only a harvested metadata record has an original")
        # It is the provider's own text, so no browser may run it as a page of ours.
        headers = {
            "Content-Disposition": f'attachment; filename="{record.id}.xml"',
            "Content-Security-Policy": "sandbox",
        }
        return Response(gate.original(record.id), "application/xml", headers=headers)
    (feature,) = _features(collection, results, request, gate)
    url = f"{request.public_base}/oapi/collections/{collection.id}"
    if collection is not RECORDS:
        feature |= _other_stations(record.station_id, url, gate)
    own = feature.get("links") or [link("self", f"{url}/items/{record.station_id}", GEOJSON)]
    return Response(json.encode(feature | {"links": [*own, link("collection", url)]}), GEOJSON)


OGC_API = Protocol(serve, refuse)
