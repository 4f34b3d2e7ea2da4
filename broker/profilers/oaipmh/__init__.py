"""OAI-PMH 2.0. A set is a source."""

import base64
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import msgspec

from broker.formats.metadata.write import GMD, GMI, iso_record, oai_dc, wmdr_record
from broker.formats.render import macros, xml_bytes
from broker.model.errors import BadParameter, BrokerError, NotFound, UsageError
from broker.model.fields import Field
from broker.model.query import EVERYTHING, Ids, Is, Query, all_of, having, identified_as
from broker.model.record import Record
from broker.model.time import Period
from broker.ontology.concepts import ontology
from broker.orchestrator.gate import Gate
from broker.profilers.base import XML_DECLARATION, Protocol, Request, Response, message_of, refusal
from broker.profilers.catalogues import linked

PAGE = 50
IDENTIFIER = "oai:hydrobroker:"
_MEDIA_TYPE = "text/xml; charset=utf-8"
_WMO_VARIABLES = "http://codes.wmo.int/wmdr/ObservedVariable"
_LIST = ("metadataPrefix", "from", "until", "set", "resumptionToken")
_ARGUMENTS = {
    "Identify": (),
    "ListMetadataFormats": ("identifier",),
    "ListSets": ("resumptionToken",),
    "GetRecord": ("identifier", "metadataPrefix"),
    "ListIdentifiers": _LIST,
    "ListRecords": _LIST,
}
_NAME = r"[A-Za-z0-9_.!~*'()-]+"
_DATESTAMP = r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\dZ)?"
_SYNTAX = {"metadataPrefix": _NAME, "set": f"{_NAME}(:{_NAME})*", "from": _DATESTAMP, "until": _DATESTAMP}


def _wmdr(record: Record) -> Any:
    concept = ontology().concepts.get(record.variable.concept)
    stated = (*(concept.matches if concept else ()), *record.subject_uris.values())
    variables = [uri for uri in stated if uri.startswith(_WMO_VARIABLES)]
    if record.variable.name or record.variable.code:  # a series observes one thing, even if WMO has no code for it
        variables = variables[:1] or [""]
    return wmdr_record(record, variables, bool(concept and concept.media == ("surface water",)))


class _Format(NamedTuple):
    namespace: str
    schema: str
    write: Callable[[Record], Any]
    holds: Query = EVERYTHING


# WHOS's 2006 prefixes are served too, in the 2007 edition, which differs only in GML's namespace.
_ISO = _Format(GMD, "http://schemas.opengis.net/iso/19139/20070417/gmd/gmd.xsd", iso_record)
_FORMATS = {
    "oai_dc": _Format(
        "http://www.openarchives.org/OAI/2.0/oai_dc/", "http://www.openarchives.org/OAI/2.0/oai_dc.xsd", oai_dc
    ),
    "iso19139": _ISO,
    "ISO19139-2007": _ISO,
    "ISO19139-2006": _ISO,
    "ISO19139-2006-GMI": _Format(GMI, "http://www.isotc211.org/2005/gmi/gmi.xsd", partial(iso_record, gmi=True)),
    "WIGOS-1.0": _Format(
        "http://def.wmo.int/wmdr/2017", "https://schemas.wmo.int/wmdr/1.0RC9/wmdr.xsd", _wmdr, having(Field.STATION)
    ),
}


class _Token(NamedTuple):
    """All that a list needs to go on, so that the server keeps nothing."""

    arguments: dict[str, str]
    after: str = ""
    served: int = 0
    total: int = 0  # at the start, as a harvester checks its count against it

    def __str__(self) -> str:
        return base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode().rstrip("=")


def serve(request: Request, gate: Gate) -> Response:
    request.allow("GET", "POST")
    if request.path:
        raise NotFound("oaipmh has no paths below it")
    now = datetime.now(UTC)  # before the search, as a harvester next asks for what is no older
    given, arguments = [*request.parameters, *(request.form() or ())], {}
    try:
        arguments = _checked(given)
        body = _VERBS[arguments["verb"]](arguments, request, gate)
    except BadParameter as error:
        code = error.code or "badArgument"
        body, arguments = macros(__package__).error(code, str(error)), {} if code == "badArgument" else arguments
    return _document(now, request, arguments, body)


def refuse(error: BrokerError, request: Request) -> Response:
    """For what is wrong with the address, not with the arguments."""
    body = macros(__package__).error("badArgument", message_of(error))
    return refusal(error, _document(datetime.now(UTC), request, {}, body))


def _document(now: datetime, request: Request, arguments: Mapping[str, str], body: Any) -> Response:
    document = macros(__package__).document(now, f"{request.base}/oaipmh", arguments, body)
    return Response(xml_bytes(f"{XML_DECLARATION}{document}"), _MEDIA_TYPE)


def _checked(given: list[tuple[str, str]]) -> dict[str, str]:
    verbs, arguments = [value for name, value in given if name == "verb"], dict[str, str]()
    if len(verbs) != 1 or verbs[0] not in _ARGUMENTS:
        raise BadParameter("verb", f"verb is given once, and is one of {', '.join(_ARGUMENTS)}", "badVerb")
    for name, value in given:
        if name not in ("verb", *_ARGUMENTS[verbs[0]]):
            raise BadParameter(name, f"{name[:60]!r} is not an argument of {verbs[0]}")
        if name in arguments:
            raise BadParameter(name, f"{name} is given twice")
        if not re.fullmatch(_SYNTAX.get(name, "(?s).+"), value, re.ASCII):
            form = " (write 2021-03-05 or 2021-03-05T12:00:00Z)" * (name in ("from", "until"))
            raise BadParameter(name, f"{name} cannot be {value[:60]!r}{form}")
        arguments[name] = value
    if "resumptionToken" in arguments and len(arguments) > 2:
        raise BadParameter("resumptionToken", "resumptionToken goes with verb alone")
    needed = _ARGUMENTS["GetRecord"] if verbs[0] == "GetRecord" else _LIST[:1] if _ARGUMENTS[verbs[0]] == _LIST else ()
    for name in needed:
        if name not in arguments and "resumptionToken" not in arguments:
            raise BadParameter(name, f"{name} is missing")
    _period(arguments)
    return arguments


def _period(arguments: Mapping[str, str]) -> Period:
    start, end = arguments.get("from", ""), arguments.get("until", "")
    if start and end and len(start) != len(end):
        raise BadParameter("until", "from and until must have the same granularity")
    try:
        return Period.parse(start, end)
    except UsageError as error:
        raise BadParameter("from", f"from and until: {error}") from error


def _format(prefix: str) -> _Format:
    if prefix not in _FORMATS:
        raise BadParameter(
            "metadataPrefix", f"metadataPrefix is one of {', '.join(_FORMATS)}", "cannotDisseminateFormat"
        )
    return _FORMATS[prefix]


def _item(identifier: str, gate: Gate) -> Any:
    """By its identifier here, or by the one that its provider gave it."""
    own = identifier.startswith(IDENTIFIER) and gate.history(
        Ids((identifier.removeprefix(IDENTIFIER),)), Period(), limit=1
    )
    changes = (own and own.changes) or gate.history(identified_as([identifier]), Period(), limit=100).changes
    if not changes:
        raise BadParameter("identifier", f"identifier {identifier[:200]!r} names no record", "idDoesNotExist")
    return min(changes, key=lambda change: change.withdrawn)


def _formats_of(record: Record) -> dict[str, _Format]:
    return {prefix: each for prefix, each in _FORMATS.items() if each.holds == EVERYTHING or record.station.code}


def _record(change: Any, format: _Format, request: Request) -> Any:
    metadata = "" if change.withdrawn else format.write(linked(change.record, request))
    return macros(__package__).record(IDENTIFIER, change, metadata)


def _identify(arguments: dict[str, str], request: Request, gate: Gate) -> Any:
    return macros(__package__).identify(gate.settings, f"{request.base}/oaipmh")


def _list_formats(arguments: dict[str, str], request: Request, gate: Gate) -> Any:
    identifier = arguments.get("identifier")
    return macros(__package__).formats(_formats_of(_item(identifier, gate).record) if identifier else _FORMATS)


def _list_sets(arguments: dict[str, str], request: Request, gate: Gate) -> Any:
    if "resumptionToken" in arguments:
        raise BadParameter("resumptionToken", "ListSets gives no resumptionToken", "badResumptionToken")
    if not (sources := gate.search(limit=0, facets=[Field.SOURCE]).facets[Field.SOURCE]):
        raise BadParameter("verb", "there are no records, and so no sets", "noSetHierarchy")
    return macros(__package__).sets(sorted(sources))


def _get_record(arguments: dict[str, str], request: Request, gate: Gate) -> Any:
    format, change = _format(arguments["metadataPrefix"]), _item(arguments["identifier"], gate)
    if arguments["metadataPrefix"] not in _formats_of(change.record):
        raise BadParameter(
            "metadataPrefix", "that metadataPrefix needs a record of a station", "cannotDisseminateFormat"
        )
    return macros(__package__).listing("GetRecord", [_record(change, format, request)], None, "")


def _list(arguments: dict[str, str], request: Request, gate: Gate) -> Any:
    verb, text = arguments["verb"], arguments.get("resumptionToken", "")
    try:
        token = (
            msgspec.msgpack.decode(base64.urlsafe_b64decode(text + "=="), type=_Token) if text else _Token(arguments)
        )
        wanted = _checked(list(token.arguments.items()))
        if wanted["verb"] != verb or "metadataPrefix" not in wanted or min(token.served, token.total) < 0:
            raise ValueError(text)
        format = _format(wanted["metadataPrefix"])
        query = all_of(format.holds, Is(Field.SOURCE, (wanted["set"],)) if "set" in wanted else EVERYTHING)
        history = gate.history(query, _period(wanted), limit=PAGE, after=token.after)
    except (ValueError, msgspec.DecodeError) as error:
        if not text:
            raise
        raise BadParameter(
            "resumptionToken", f"that is not a resumptionToken of {verb}", "badResumptionToken"
        ) from error
    if not history.changes:
        raise BadParameter("verb", "no record matches metadataPrefix, set, from and until", "noRecordsMatch")
    if verb == "ListRecords":
        items = [_record(change, format, request) for change in history.changes]
    else:
        items = [macros(__package__).header(IDENTIFIER, change) for change in history.changes]
    token = token._replace(total=token.total or history.total)
    following = token._replace(after=str(history.next), served=token.served + len(items)) if history.next else ""
    return macros(__package__).listing(verb, items, token if text or following else None, str(following))


_VERBS: Mapping[str, Callable[[dict[str, str], Request, Gate], Any]] = {
    "Identify": _identify,
    "ListMetadataFormats": _list_formats,
    "ListSets": _list_sets,
    "GetRecord": _get_record,
    "ListIdentifiers": _list,
    "ListRecords": _list,
}
OAI_PMH = Protocol(serve, refuse)
