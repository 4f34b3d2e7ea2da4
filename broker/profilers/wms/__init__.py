"""WMS 1.1.1 and 1.3.0: a layer of stations, and one for each gridded dataset."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from msgspec import json

from broker.formats.render import macros, xml_bytes
from broker.model.errors import BadParameter, BrokerError, NotFound
from broker.model.fields import Field
from broker.model.query import GRIDS, PLACED, SERIES, Concept, Ids, StationIds, all_of, any_of
from broker.model.record import Record
from broker.orchestrator.gate import Gate
from broker.orchestrator.results import Summary
from broker.profilers.base import XML_DECLARATION, Protocol, Request, Response, message_of, refusal
from broker.profilers.naming import station_key
from broker.profilers.parameters import SERIES_TERMS, Parameters, Terms, listed, one_of
from broker.profilers.projections import SERVED
from broker.profilers.values import noting_gaps, span
from broker.profilers.wms import stations
from broker.profilers.wms.canvas import FORMATS, Canvas, blank, encoded

MAX_LAYERS, MAX_GRIDS, MAX_FEATURES = 8, 2000, 100
_INFO_FORMATS = ("application/json", "text/html", "text/plain")
_FILTERS: Terms = {
    "sources": one_of(Field.SOURCE),
    "observedPropertyURI": lambda text: any_of(*map(Concept, listed(text))),
    "platformTitle": one_of(Field.STATION_NAME),
    "organisationName": one_of(Field.INSTITUTION),
    **SERIES_TERMS,
}
_PARAMETERS = (
    *"""service request layers styles bbox width height format transparent bgcolor exceptions time query_layers
    info_format feature_count layer colorscalerange""".split(),
    *("version wmtver", "crs srs", "i x", "j y", *_FILTERS),
)
_KNOWN = {alias.lower() for each in _PARAMETERS for alias in each.split()}
Layer = Record | bool  # a grid; or the stations, and whether they are coloured by availability


def serve(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    request.allow("GET")
    # Map clients add parameters of their own, such as dpi and tiled, and the standard says to pass over them.
    call = Parameters([each for each in request.parameters if each[0].lower() in _KNOWN], _PARAMETERS, any_case=True)
    call.choice("service", "WMS")
    if (name := call["request"].lower() or "getcapabilities") in ("getcapabilities", "capabilities"):
        return noting_gaps(_capabilities(request, gate), gate)
    operations = {
        "getmap": (_map, "layers"),
        "getfeatureinfo": (_info, "query_layers"),
        "getlegendgraphic": (_legend, "layer"),
    }
    if name not in operations:
        raise BadParameter(
            "request", "request is GetCapabilities, GetMap, GetFeatureInfo or GetLegendGraphic", "OperationNotSupported"
        )
    operation, parameter = operations[name]
    if len(names := listed(call.required(parameter))) > MAX_LAYERS:
        raise BadParameter(parameter, f"a map has at most {MAX_LAYERS} layers")
    if set(listed(call["styles"])) - {"", "default"}:
        raise BadParameter("styles", "the only style is the default", "StyleNotDefined")
    layers = [_layer(each, request, gate) for each in names]
    reply = partial(operation, call, request, gate, layers)
    return reply if any(isinstance(each, Record) for each in layers) else noting_gaps(reply(), gate)


def _version(request: Request) -> str:
    """The highest that is no higher than the one asked for."""
    asked = next((value for key, value in request.parameters if key.lower() in ("version", "wmtver")), "")
    return "1.1.1" if re.match(r"1\.[0-2]\b", asked) else "1.3.0"


def _station_layer(request: Request) -> str:
    """WHOS's cluster map names it after the view."""
    return request.view if request.service == "wms-cluster" and re.fullmatch(r"[\w.-]+", request.view) else "stations"


def _layer(name: str, request: Request, gate: Gate) -> Layer:
    if name.removesuffix(".availability") in ("stations", request.view or "stations"):
        return name.endswith(".availability")
    if not (found := gate.search(all_of(GRIDS, Ids((name,))), limit=1).records):
        raise BadParameter("layers", f"there is no layer {name[:100]!r}", "LayerNotDefined")
    return found[0]


def _capabilities(request: Request, gate: Gate) -> Response:
    """THREDDS adds a dataset's path, for that layer alone."""
    only = [Ids((request.path.removesuffix(".nc"),))] * bool(request.path)
    page, version = gate.search(all_of(GRIDS, *only), limit=MAX_GRIDS), _version(request)
    if only and not page.total:
        raise NotFound("there is no such gridded dataset")
    text = macros(__package__).capabilities(
        version,
        url=f"{request.base}/{request.service}",
        settings=gate.settings,
        systems=["CRS:84"] * (version == "1.3.0") + [f"EPSG:{code}" for code in SERVED],
        formats=(FORMATS, _INFO_FORMATS),
        stations="" if only else _station_layer(request),
        box=gate.summary(all_of(SERIES, PLACED)).groups.box,
        grids=[(each, *(f"{edge.isoformat()}Z" for edge in span(each))) for each in page.records],
        more=page.total - len(page.records),
    )
    return Response(
        xml_bytes(f"{XML_DECLARATION}{text}"), "text/xml" if version == "1.3.0" else "application/vnd.ogc.wms_xml"
    )


def _stations(call: Parameters, gate: Gate) -> Summary:
    return gate.summary(all_of(SERIES, PLACED, *call.terms(_FILTERS)))


def _format(call: Parameters, parameter: str, choices: tuple[str, ...]) -> str:
    if (asked := call[parameter].partition(";")[0].lower() or choices[0]) not in choices:
        raise BadParameter(parameter, f"{parameter} is {' or '.join(choices)}", "InvalidFormat")
    return asked


def _grids() -> Any:
    from broker.profilers.wms import grids  # xarray takes half a second to import

    return grids


def _map(call: Parameters, request: Request, gate: Gate, layers: list[Layer]) -> Response:
    canvas, format = Canvas.asked(call, _version(request)), _format(call, "format", FORMATS)
    if not re.fullmatch("(?i)(0x[0-9a-f]{6})?", call["bgcolor"]):
        raise BadParameter("bgcolor", "bgcolor is a colour such as 0xFFFFFF")
    see_through = call.flag("transparent") and format != "image/jpeg"
    image, times = blank(canvas.size, 0 if see_through else f"#{call['bgcolor'][2:] or 'ffffff'}"), []
    for layer in layers:
        if isinstance(layer, Record):
            field = _grids().slice_of(gate, layer, call)
            image.alpha_composite(_grids().drawn(field, canvas))
            times += [field.time] * (field.time != call["time"])
        else:
            image.alpha_composite(stations.drawn(_stations(call, gate), canvas, by_availability=layer))
    warning = f"99 {'Nearest' if call['time'] else 'Default'} value used: time={','.join(times)} ISO8601"
    return Response(encoded(image, format), format, headers={"Warning": warning} if times else {})


def _legend(call: Parameters, request: Request, gate: Gate, layers: list[Layer]) -> Response:
    layer, format = layers[0], _format(call, "format", FORMATS)
    image = (
        _grids().legend(_grids().slice_of(gate, layer, call))
        if isinstance(layer, Record)
        else stations.legend(by_availability=layer)
    )
    return Response(encoded(image, format), format)


def _info(call: Parameters, request: Request, gate: Gate, layers: list[Layer]) -> Response:
    canvas, format = Canvas.asked(call, _version(request)), _format(call, "info_format", _INFO_FORMATS)
    column, row = (call.count(each, 0, 0) if call.required(each) else 0 for each in "ij")
    if column >= canvas.size[0] or row >= canvas.size[1]:
        raise BadParameter("i", "the point is outside the map", "InvalidPoint")
    most, found = min(call.count("feature_count", 1, 1), MAX_FEATURES), list[dict[str, Any]]()
    for layer in layers:
        if isinstance(layer, Record):
            field, place = _grids().slice_of(gate, layer, call), canvas.degrees(
                np.array([column], float), np.array([row], float)
            )
            facts = {"layer": layer.id, "name": layer.title, "time": field.time, "unit": layer.variable.shown_unit}
            found.append(
                _feature(layer.id, [float(each[0]) for each in place], facts | {"value": float(field.at(*place)[0])})
            )
        else:
            near = stations.beneath(_stations(call, gate), canvas, column, row)
            found += (_station(each, request, gate) for each in near.take(np.arange(min(most, len(near)))).records())
    if format == "application/json":
        return Response(json.encode({"type": "FeatureCollection", "features": found}))
    if format == "text/html":
        return Response(xml_bytes(macros(__package__).info(found)), "text/html; charset=utf-8")
    lines = ("".join(f"{name} = {value}\n" for name, value in each["properties"].items()) for each in found)
    return Response("\n".join(lines).encode(), "text/plain; charset=utf-8")


def _feature(id: str, place: list[Any], facts: dict[str, object]) -> dict[str, Any]:
    return {"type": "Feature", "id": id, "geometry": {"type": "Point", "coordinates": place}, "properties": facts}


def _station(record: Record, request: Request, gate: Gate) -> dict[str, Any]:
    station, key = record.station, station_key(record)
    names = gate.search(StationIds((key,)), limit=0, facets=[Field.VARIABLE]).facets[Field.VARIABLE]
    facts: dict[str, object] = {
        "name": station.name,
        "code": station.code,
        "source": record.source,
        "variables": ", ".join(names),
    }
    facts["series"] = f"{request.public_base}/om-api/observations?feature={key}"
    return _feature(key, [station.longitude, station.latitude], facts)


def refuse(error: BrokerError, request: Request) -> Response:
    version, code = _version(request), error.code if isinstance(error, BadParameter) else ""
    body = xml_bytes(XML_DECLARATION + str(macros(__package__).exception(version, code, message_of(error))))
    return refusal(error, Response(body, "text/xml" if version == "1.3.0" else "application/vnd.ogc.se_xml"))


WMS = Protocol(serve, refuse)
