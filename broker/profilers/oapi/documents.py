"""How the API describes itself. It is all derived from the collections and their parameters."""

from broker.formats.metadata.geojson import WCMP2, Json
from broker.profilers.oapi.collections import COLLECTIONS, CRS84, FILTERS, MAX_LIMIT, OPTIONS, Collection
from broker.settings import Settings

JSON, GEOJSON, SCHEMA = "application/json", "application/geo+json", "application/schema+json"
OPENAPI = "application/vnd.oai.openapi+json;version=3.0"
_SPECIFICATIONS = {
    "ogcapi-common-1/1.0": "core json landing-page oas30",
    "ogcapi-common-2/1.0": "collections",
    "ogcapi-features-1/1.0": "core geojson oas30",
    "ogcapi-processes-1/1.0": "core ogc-process-description json job-list dismiss",
    "ogcapi-records-1/1.0": "record-core record-collection record-core-query-parameters record-api sorting json oas30",
}
CONFORMANCE = [
    *(
        f"http://www.opengis.net/spec/{name}/conf/{part}"
        for name, parts in _SPECIFICATIONS.items()
        for part in parts.split()
    ),
    WCMP2,
]
_QUERYABLES = (
    *("title", "description", "keywords", "updated", "start", "end", "name", "provider", "kind", "station"),
    *("wigos_station_identifier", "country", "variable", "concept", "statistic", "step"),
)


def link(relation: str, href: str, media_type: str = JSON) -> Json:
    return {"rel": relation, "type": media_type, "href": href}


def landing(settings: Settings, url: str) -> Json:
    links = [link("self", url), link("service-desc", f"{url}/api", OPENAPI)]
    links += [link("conformance", f"{url}/conformance"), link("data", f"{url}/collections")]
    rest = {"processes": "processes", "job-list": "jobs"}
    links += (link(f"http://www.opengis.net/def/rel/ogc/1.0/{name}", f"{url}/{path}") for name, path in rest.items())
    return {"title": settings.title, "description": "Hydrological records and stations.", "links": links}


def described(collection: Collection, url: str) -> Json:
    own = f"{url}/collections/{collection.id}"
    schemas = [
        link(f"http://www.opengis.net/def/rel/ogc/1.0/{each}", f"{own}/{each}", SCHEMA)
        for each in ("queryables", "sortables")
    ]
    return {
        "id": collection.id,
        **({"type": "Catalog"} if collection.item_type == "record" else {}),
        "title": collection.title,
        "description": collection.description,
        "itemType": collection.item_type,
        "crs": [CRS84],
        "links": [link("self", own), link("items", f"{own}/items", GEOJSON), *schemas],
    }


def schema(collection: Collection, kind: str, url: str) -> Json:
    """Of the queryables or the sortables."""
    properties = {name: {"type": "string"} for name in (collection.sortables if kind == "sortables" else _QUERYABLES)}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$id": f"{url}/collections/{collection.id}/{kind}",
        "type": "object",
        "title": collection.title,
        "properties": properties | ({"geometry": {"format": "geometry-any"}} if kind == "queryables" else {}),
    }


def openapi(settings: Settings, url: str) -> Json:
    def operation(summary: str, media_type: str = JSON, parameters: list[Json] | None = None) -> Json:
        responses = {
            "200": {"description": summary, "content": {media_type: {}}},
            "default": {"description": "An error."},
        }
        return {"get": {"summary": summary, "parameters": parameters or [], "responses": responses}}

    schemas = {
        "limit": {"type": "integer", "minimum": 0, "maximum": MAX_LIMIT, "default": 10},
        "offset": {"type": "integer", "minimum": 0},
        "skipGeometry": {"type": "boolean"},
        "bbox": {"type": "array", "minItems": 4, "maxItems": 4, "items": {"type": "number"}},
    }
    descriptions = {name: description for name, (description, _) in FILTERS.items()} | OPTIONS
    query = [
        {"name": name, "in": "query", "description": description, "style": "form", "explode": False}
        | {"schema": schemas.get(name, {"type": "string"})}
        for name, description in descriptions.items()
    ]
    item = [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}]
    paths = {"/": operation("The landing page."), "/conformance": operation("The conformance classes.")}
    paths["/collections"] = operation("The collections.")
    for id, collection in COLLECTIONS.items():
        paths |= {
            f"/collections/{id}": operation(collection.title),
            f"/collections/{id}/queryables": operation("What a filter can name.", SCHEMA),
            f"/collections/{id}/sortables": operation("What sortby can name.", SCHEMA),
            f"/collections/{id}/items": operation(collection.description, GEOJSON, query),
            f"/collections/{id}/items/{{id}}": operation("One item.", GEOJSON, item),
        }
    paths |= {
        "/processes": operation("The processes that the caller may run."),
        "/processes/{id}": operation("A process's inputs and outputs.", JSON, item),
        "/processes/{id}/execution": {"post": operation("Run it.", JSON, item)["get"]},
        "/jobs": operation("A token's jobs."),
        "/jobs/{id}": operation("A job.", JSON, item) | {"delete": operation("Dismiss it.", JSON, item)["get"]},
        "/jobs/{id}/results": operation("Its results.", JSON, item),
    }
    return {
        "openapi": "3.0.3",
        "info": {"title": settings.title, "version": "1"},
        "servers": [{"url": url}],
        "paths": paths,
    }
