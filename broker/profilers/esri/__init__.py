"""An ArcGIS feature service of stations. Its two layers are alike; WHOS's second adds `whosPage`."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import json
from numpy.typing import NDArray

from broker.model.errors import BadParameter, BrokerError, NotFound, UsageError, blaming
from broker.orchestrator.gate import Gate
from broker.profilers.base import Protocol, Request, Response, message_of, refusal, status_of
from broker.profilers.esri import geometry
from broker.profilers.esri.table import COLUMNS, OBJECT_ID, Column, Table, column_named
from broker.profilers.esri.where import rows_where
from broker.profilers.parameters import Parameters, listed
from broker.profilers.projections import DEGREES, Coordinates, projected
from broker.profilers.values import noting_gaps

MAX_RECORDS = 1000
_PARAMETERS = """f callback where objectIds geometry geometryType spatialRel inSR outSR outFields returnGeometry
    returnCountOnly returnIdsOnly returnExtentOnly returnDistinctValues resultOffset resultRecordCount orderByFields
    """.split()
# They only tune how a reply is made, and clients send them unasked.
_HINTS = """returnZ returnM resultType cacheHint maxRecordCountFactor returnExceededLimitFeatures returnCentroid
    quantizationParameters maxAllowableOffset geometryPrecision sqlFormat returnTrueCurves units _ _ts""".split()
_COMMON = {
    "currentVersion": 11,
    "capabilities": "Query",
    "maxRecordCount": MAX_RECORDS,
    "supportedQueryFormats": "JSON, geoJSON",
}
_LAYERS = [
    {"id": id, "name": name, "type": "Feature Layer", "geometryType": "esriGeometryPoint"}
    for id, name in enumerate(("Stations", "Stations with links"))
]
Json = dict[str, Any]


def serve(request: Request, gate: Gate) -> Response:
    request.allow("GET", "POST")
    call = Parameters([*request.parameters, *(request.form() or ())], [*_PARAMETERS, *_HINTS], any_case=True)
    call["f"] = call.choice("f", "json", "pjson", "geojson", "html")
    if not re.fullmatch(r"[\w.$]{0,200}", call["callback"], re.ASCII):
        raise BadParameter("callback", "callback is the name of a function")
    body = json.encode(_resource(request, call, gate))
    if call["callback"]:
        return Response(b"/**/%b(%b);" % (call["callback"].encode(), body), "text/javascript; charset=utf-8")
    return noting_gaps(Response(body, "application/geo+json" if call["f"] == "geojson" else "application/json"), gate)


def _resource(request: Request, call: Parameters, gate: Gate) -> Json:
    if (path := request.path.lower()) == "rest/info":
        return {"currentVersion": 11, "authInfo": {"isTokenBasedSecurity": False}}
    if path in ("rest", "rest/services"):
        return {"currentVersion": 11, "folders": [], "services": [{"name": "WHOS", "type": "FeatureServer"}]}
    if not (match := re.fullmatch(r"rest/services/whos/featureserver(?:/([01])(/query)?|/(layers))?", path)):
        raise NotFound("the service is rest/services/WHOS/FeatureServer, with the layers 0 and 1")
    table = Table(gate, request.public_base)
    extent = _extent(table.numbers["longitude"], table.numbers["latitude"], DEGREES)
    if match[2]:
        return _query(call, table, _columns(int(match[1])))
    if match[1] or match[3]:
        layers = [_layer(each, extent) for each in _LAYERS]
        return layers[int(match[1])] if match[1] else {"layers": layers, "tables": []}
    about = {"serviceDescription": gate.settings.title, "spatialReference": geometry.reference(DEGREES)}
    return _COMMON | about | {"initialExtent": extent, "fullExtent": extent, "layers": _LAYERS, "tables": []}


def _columns(layer: int) -> Sequence[Column]:
    return COLUMNS if layer else COLUMNS[:-1]


def _layer(layer: Json, extent: Json) -> Json:
    symbol = {"type": "esriSMS", "style": "esriSMSCircle", "color": [21, 101, 192, 255], "size": 7}
    abilities = dict.fromkeys(
        ("supportsPagination", "supportsOrderBy", "supportsDistinct", "supportsReturningQueryExtent"), True
    )
    return {
        **_COMMON,
        **layer,
        "objectIdField": OBJECT_ID,
        "displayField": "name",
        "extent": extent,
        "fields": [each.described() for each in _columns(layer["id"])],
        "drawingInfo": {"renderer": {"type": "simple", "symbol": symbol}},
        "advancedQueryCapabilities": abilities,
    }


def _extent(x: Coordinates, y: Coordinates, code: int) -> Json:
    known = ~np.isnan(x + y)
    sides = [float(each(axis[known])) if known.any() else None for each in (np.min, np.max) for axis in (x, y)]
    return dict(zip(("xmin", "ymin", "xmax", "ymax"), sides, strict=True)) | {
        "spatialReference": geometry.reference(code)
    }


def _rows(call: Parameters, table: Table) -> NDArray[Any]:
    chosen = call.read("where", lambda text: rows_where(text or "1=1", table))
    if call["objectIds"]:
        if not re.fullmatch(r"\[?\s*\d{1,10}(\s*,\s*\d{1,10})*\s*\]?", call["objectIds"]):
            raise BadParameter("objectIds", "objectIds are whole numbers with commas between")
        chosen &= np.isin(table.numbers[OBJECT_ID], list(map(int, re.findall(r"\d+", call["objectIds"]))))
    if call["geometry"]:
        call.choice(
            "spatialRel", *(f"esriSpatialRel{each}" for each in ("Intersects", "EnvelopeIntersects", "Contains"))
        )
        with blaming("geometry"):
            code = geometry.system_of(call["geometry"], call["inSR"])
            chosen &= geometry.inside(
                call["geometry"], *projected(code, table.numbers["longitude"], table.numbers["latitude"])
            )
    return np.flatnonzero(chosen)


def _ordered(call: Parameters, table: Table, rows: NDArray[Any]) -> NDArray[Any]:
    """Nulls come last."""
    if len(terms := listed(call["orderByFields"])) > 4:
        raise UsageError("results are sorted by at most 4 fields")
    for term in filter(None, reversed(terms)):
        name, direction = re.fullmatch(r"(?is)(.*?)(?:\s+(?:asc|(desc)))?", term).groups()  # type: ignore[union-attr]
        keys = table.numbers.get(name := column_named(name).name)
        if keys is None:
            texts = np.array([each[name] or "" for each in table.attributes(rows)], object)
            own = np.where(texts == "", np.nan, np.unique(texts, return_inverse=True)[1])
        else:
            own = keys[rows]
        rows = rows[np.argsort(-own if direction else own, kind="stable")]
    return rows


def _query(call: Parameters, table: Table, columns: Sequence[Column]) -> Json:
    rows, geojson = _rows(call, table), call["f"] == "geojson"
    code = call.read("outSR", lambda text: geometry.system(geometry.decoded(text)) if text else DEGREES)
    if call.flag("returnExtentOnly"):
        extent = _extent(*projected(code, table.numbers["longitude"][rows], table.numbers["latitude"][rows]), code)
        return {"count": len(rows), "extent": extent, "bbox": list(extent.values())[:4]}
    if call["outFields"] not in ("", "*"):
        columns = call.read("outFields", lambda text: list(map(column_named, listed(text))))
    distinct = call.flag("returnDistinctValues")
    rows = call.read("orderByFields", lambda _: _ordered(call, table, rows))
    if distinct:
        keys = [tuple(each[column.name] for column in columns) for each in table.attributes(rows)]
        rows = np.array(list(dict(zip(keys, rows, strict=True)).values()), np.int64)
    if call.flag("returnCountOnly"):
        return {"count": len(rows)} | (
            {"type": "FeatureCollection", "properties": {"count": len(rows)}, "features": []} if geojson else {}
        )
    if call.flag("returnIdsOnly"):
        return {"objectIdFieldName": OBJECT_ID, "objectIds": table.numbers[OBJECT_ID][rows].tolist()}
    rest = rows[call.count("resultOffset", 0, 0) :]
    rows = rest[: min(call.count("resultRecordCount", 1, MAX_RECORDS), MAX_RECORDS)]
    placed = (call.flag("returnGeometry") or not call["returnGeometry"]) and not distinct
    places = zip(
        *(each.tolist() for each in projected(code, table.numbers["longitude"][rows], table.numbers["latitude"][rows])),
        strict=True,
    )
    found = [
        (each[OBJECT_ID], {column.name: each[column.name] for column in columns}, next(places))
        for each in table.attributes(rows)
    ]
    more = {"exceededTransferLimit": True} if len(rest) > len(rows) else {}
    if geojson:
        features = [
            {
                "type": "Feature",
                "id": id,
                "geometry": {"type": "Point", "coordinates": place} if placed else None,
                "properties": facts,
            }
            for id, facts, place in found
        ]
        return {"type": "FeatureCollection", "features": features} | (more and more | {"properties": more})
    return {
        "objectIdFieldName": OBJECT_ID,
        "globalIdFieldName": "",
        "uniqueIdField": {"name": OBJECT_ID, "isSystemMaintained": True},
        "geometryType": "esriGeometryPoint",
        "spatialReference": geometry.reference(code),
        "fields": [each.described() for each in columns],
        **more,
        "features": [
            {"attributes": facts} | ({"geometry": {"x": x, "y": y}} if placed else {}) for _, facts, (x, y) in found
        ],
    }


def refuse(error: BrokerError, request: Request) -> Response:
    body = {"error": {"code": status_of(error), "message": message_of(error), "details": []}}
    return refusal(error, Response(json.encode(body)))


ESRI = Protocol(serve, refuse)
