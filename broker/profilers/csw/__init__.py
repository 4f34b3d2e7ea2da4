"""CSW 2.0.2, with the ISO application profile."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, cast

from lxml import etree

from broker.formats.filters import terms
from broker.formats.metadata.write import CSW as CSW_NAMESPACE
from broker.formats.metadata.write import ELEMENTS, GMD, GMI, Detail, csw_record, iso_record
from broker.formats.ows import OWS_1_0
from broker.formats.render import macros
from broker.model.errors import BadParameter, NotFound, blaming
from broker.model.fields import ONGOING
from broker.model.query import identified_as
from broker.model.record import Record
from broker.model.text import distinct
from broker.orchestrator.gate import Gate
from broker.orchestrator.results import Results
from broker.profilers.base import Protocol, Request, Response
from broker.profilers.catalogues import completeness_headers, linked
from broker.profilers.csw.call import Call
from broker.profilers.envelopes import document, ows_refusal
from broker.profilers.parameters import listed

VERSION = "2.0.2"
MAX_RECORDS = 1000
MAX_DOMAIN = 10_000
_SECTIONS = ("ServiceIdentification", "ServiceProvider", "OperationsMetadata", "Filter_Capabilities")
_TYPES = {
    "csw:Record": (CSW_NAMESPACE, "http://schemas.opengis.net/csw/2.0.2/record.xsd"),
    "gmd:MD_Metadata": (GMD, "http://schemas.opengis.net/iso/19139/20070417/gmd/gmd.xsd"),
    "gmi:MI_Metadata": (GMI, "http://www.isotc211.org/2005/gmi/gmi.xsd"),
}
_FORMATS = ("application/xml", "text/xml")
_LANGUAGES = ("http://www.w3.org/XML/Schema", "http://www.w3.org/2001/XMLSchema", "XMLSCHEMA")
_OUTPUT = {
    "outputFormat": _FORMATS,
    "outputSchema": (CSW_NAMESPACE, GMD, GMI),
    "ElementSetName": ("brief", "summary", "full"),
}
# The values that each operation's parameters take. The capabilities, GetDomain and the checks all read it.
_DOMAINS: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "GetCapabilities": {"Sections": _SECTIONS},
    "DescribeRecord": {"TypeName": tuple(_TYPES), "outputFormat": _FORMATS, "schemaLanguage": _LANGUAGES},
    "GetDomain": {},
    "GetRecords": {
        "typeNames": tuple(_TYPES),
        "resultType": ("hits", "results", "validate"),
        "CONSTRAINTLANGUAGE": ("FILTER", "CQL_TEXT"),
        **_OUTPUT,
    },
    "GetRecordById": _OUTPUT,
}
_QUERYABLES = {
    "SupportedDublinCoreQueryables": ["csw:AnyText", "ows:BoundingBox", *terms.DUBLIN_CORE],
    "SupportedISOQueryables": ["apiso:AnyText", "apiso:BoundingBox", *terms.ISO],
    "AdditionalQueryables": [terms.CONCEPT, *terms.HYDROLOGY],
}
Reply = tuple[str, Results | None]


def serve(request: Request, gate: Gate) -> Response:
    request.allow("GET", "POST")
    if request.path:
        raise NotFound("csw has no paths below it")
    call = Call(request)
    if not call:
        call["request"] = "GetCapabilities"
    operation = next((each for each in _DOMAINS if each.lower() == call.required("request").lower()), "")
    if not operation:
        message = f"request is one of {', '.join(_DOMAINS)}, not {call['request'][:60]!r}"
        raise BadParameter("request", message, "OperationNotSupported")
    call.choice("service", "CSW")
    if operation != "GetCapabilities":  # which GDAL asks for without a version
        call.required("service")
        call.required("version")
        call.choice("version", VERSION)
        call.choice("outputFormat", *_FORMATS)
    body, results = _OPERATIONS[operation](call, request, gate)
    # The schema has no place for how the sources did, so that stands before the reply.
    notes = macros(__package__).notes(results) if results else ""
    response = document(body, call.soap, notes)
    return replace(response, headers=completeness_headers(results)) if results else response


def _capabilities(call: Call, request: Request, gate: Gate) -> Reply:
    if call["AcceptVersions"] and VERSION not in listed(call["AcceptVersions"]):
        raise BadParameter("AcceptVersions", f"AcceptVersions must hold {VERSION}", "VersionNegotiationFailed")
    sections = listed(call["Sections"] or "All")
    if unknown := set(sections) - {"All", "Contents", *_SECTIONS}:
        raise BadParameter("Sections", f"Sections are {', '.join(_SECTIONS)} or All, not {min(unknown)[:60]!r}")
    wanted, url = _SECTIONS if "All" in sections else sections, f"{request.base}/csw"
    return macros(__package__).capabilities(wanted, gate.settings, url, _DOMAINS, _QUERYABLES, MAX_RECORDS), None


def _type_named(name: str) -> str:
    return next((each for each in _TYPES if each.partition(":")[2] == name.rpartition(":")[2]), "")


def _describe_record(call: Call, request: Request, gate: Gate) -> Reply:
    call.choice("schemaLanguage", *_LANGUAGES)
    if call["TypeName"] and not call["namespace"] and any(":" not in each for each in listed(call["TypeName"])):
        raise BadParameter("TypeName", "a TypeName needs its prefix, as in csw:Record")
    names = distinct(map(_type_named, listed(call["TypeName"]) if call["TypeName"] else _TYPES))
    return macros(__package__).description([_TYPES[name] for name in names]), None


def _domain(call: Call, request: Request, gate: Gate) -> Reply:
    found: list[tuple[str, str, list[str], bool]] = []
    names = {key: distinct(listed(call[key])) for key in ("ParameterName", "PropertyName")}
    if not any(names.values()):
        raise BadParameter("PropertyName", "PropertyName or ParameterName is missing", "MissingParameterValue")
    parameters = {f"{each}.{name}".lower(): values for each in _DOMAINS for name, values in _DOMAINS[each].items()}
    for name in names["ParameterName"]:
        if name.lower() not in parameters:
            raise BadParameter("ParameterName", f"ParameterName is such as GetRecords.resultType, not {name[:60]!r}")
        found.append(("ParameterName", name, list(parameters[name.lower()]), False))
    with blaming("PropertyName"):
        fields = {terms.field_named(name): name for name in names["PropertyName"]}
    for field, name in fields.items():
        values = [
            each for each in gate.search(limit=0, facets=[field]).facets[field] if not field.is_date or each != ONGOING
        ]
        values.sort(key=field.sort_key)
        found.append(("PropertyName", name, values, field.is_date or len(values) > MAX_DOMAIN))
    return macros(__package__).domain(found), None


def _writer(call: Call, request: Request) -> tuple[Callable[[Record], Any], str, str]:
    """What writes a record, its schema, and its element set."""
    schema = call.choice("outputSchema", *_OUTPUT["outputSchema"]) or CSW_NAMESPACE
    detail = cast(Detail, call.choice("ElementSetName", *_OUTPUT["ElementSetName"]) or "summary")
    elements = list(map(_element_named, listed(call["ElementName"]))) if call["ElementName"] else []
    if elements and (call["ElementSetName"] or schema != CSW_NAMESPACE):
        raise BadParameter("ElementName", "ElementName goes with Dublin Core, and without ElementSetName")
    write = (
        partial(csw_record, elements=elements) if schema == CSW_NAMESPACE else partial(iso_record, gmi=schema == GMI)
    )
    return lambda record: write(linked(record, request), detail), schema, "" if elements else detail


def _element_named(name: str) -> str:
    local = name.replace("/", ":").rpartition(":")[2].lower()
    if not (found := next((each for each in ELEMENTS if each.partition(":")[2].lower() == local), "")):
        raise BadParameter("ElementName", f"ElementName is one of {', '.join(ELEMENTS)}, not {name[:60]!r}")
    return found


def _get_records(call: Call, request: Request, gate: Gate) -> Reply:
    if call["ResponseHandler"]:
        raise BadParameter("ResponseHandler", "ResponseHandler is not served: results come in the reply")
    for name in call["typeNames"].replace(",", " ").split():
        if not _type_named(name):
            raise BadParameter("typeNames", f"typeNames are {', '.join(_TYPES)}, not {name[:60]!r}")
    result_type = call.choice("resultType", *_DOMAINS["GetRecords"]["resultType"]) or "hits"
    offset, limit = call.count("startPosition", 1, 1) - 1, min(call.count("maxRecords", 0, 10), MAX_RECORDS)
    (write, schema, detail), query, order = _writer(call, request), call.query(), call.sorts("SortBy")
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    if result_type == "validate":
        echo = "" if call.element is None else etree.tostring(call.element, encoding="unicode", with_tail=False)
        return macros(__package__).acknowledgement(now, echo, call), None
    with blaming("Constraint"):
        results = gate.discover(query, limit=limit if result_type == "results" else 0, offset=offset, order=order)
    following = offset + len(results.records) + 1
    more = results.next or (
        not results.records and following <= results.total and not (limit and result_type == "results")
    )
    records = list(map(write, results.records))
    body = macros(__package__).records(
        now, call["requestId"], results.total, following if more else 0, schema, detail, records
    )
    return body, results


def _get_record_by_id(call: Call, request: Request, gate: Gate) -> Reply:
    if len(ids := call.ids()) > MAX_RECORDS:
        raise BadParameter("id", f"id names at most {MAX_RECORDS:,} records")
    write = _writer(call, request)[0]
    # Several sources may hold a record under one identifier.
    results = gate.discover(identified_as(ids), limit=10 * len(ids))
    places = {id: place for place, id in enumerate(ids)}
    records = sorted(results.records, key=lambda record: places.get(record.id, places.get(record.public_id, 0)))
    return macros(__package__).records_by_id(list(map(write, records))), results


_OPERATIONS: Mapping[str, Callable[[Call, Request, Gate], Reply]] = {
    "GetCapabilities": _capabilities,
    "DescribeRecord": _describe_record,
    "GetDomain": _domain,
    "GetRecords": _get_records,
    "GetRecordById": _get_record_by_id,
}
CSW = Protocol(serve, partial(ows_refusal, OWS_1_0))
