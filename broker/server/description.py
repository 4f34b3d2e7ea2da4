"""/openapi.json and /docs: the broker's own JSON APIs, described from their tables of routes and parameters."""

from typing import Any

from msgspec import json

from broker.formats.render import macros
from broker.profilers import admin
from broker.profilers.base import Request, Response
from broker.profilers.oapi import documents, search
from broker.profilers.om_api.parameters import NAMES
from broker.settings import Settings

Json = dict[str, Any]


def _operation(summary: str, query: tuple[str, ...] = (), path: str = "") -> Json:
    parameters: list[Json] = [{"name": each.split()[0], "in": "query", "schema": {"type": "string"}} for each in query]
    parameters += [{"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}] * ("{id}" in path)
    return {"summary": summary, "parameters": parameters, "responses": {"default": {"description": summary}}}


def openapi(request: Request, settings: Settings) -> Json:
    whole = documents.openapi(settings, request.base)
    paths = {f"/oapi{path}".rstrip("/"): each for path, each in whole["paths"].items()}
    paths |= {
        f"/oapi/search/{name}": {"get": _operation(f"A search's {name}.", search.PARAMETERS)} for name in search.ANSWERS
    }
    paths |= {
        f"/om-api/{name}": {"get": _operation(f"The matching {name}.", NAMES)}
        for name in ("features", "observations", "properties")
    }
    paths["/om-api/downloads"] = {"put": _operation("Start a download.", NAMES)}
    paths["/om-api/downloads"] |= {
        "get": _operation("Its status.", ("id",)),
        "delete": _operation("Dismiss it.", ("id",)),
    }
    paths["/ontology/match"] = {"get": _operation("What a harvest makes of a variable.", ("name", "unit", "language"))}
    paths["/ontology/expand"] = {"get": _operation("What a search adds to a term.", ("term", "language"))}
    paths |= {f"/{name}": {"get": _operation(f"The broker's {name}.")} for name in ("health", "metrics")}
    for route, methods in admin.ROUTES.items():
        paths[f"/admin/{route}"] = {
            method.lower(): _operation(
                f"{each.__name__.replace('_', ' ').capitalize()}. It needs the admin role.", path=route
            )
            for method, each in methods.items()
        }
    body = {"content": {"application/json": {"schema": {"type": "object"}}}}
    for operation in (
        each
        for path, methods in paths.items()
        for name, each in methods.items()
        if name in ("post", "put") and "om-api" not in path
    ):
        operation["requestBody"] = body
    security = {
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{}, {"token": []}],
    }
    return whole | security | {"paths": paths}


def serve(request: Request, settings: Settings) -> Response:
    request.allow("GET")
    if request.service == "docs":
        page = macros(__package__).page(openapi(request, settings), request.base)
        return Response(str(page).encode(), "text/html; charset=utf-8", headers={"Referrer-Policy": "no-referrer"})
    return Response(json.encode(openapi(request, settings)))
