"""THREDDS: catalogues of series and grids, each a NetCDF file to download, to subset, or to open by OPeNDAP."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from broker.formats.render import macros, xml_bytes
from broker.model.errors import BrokerError, NotFound
from broker.model.fields import Field
from broker.model.query import Is, all_of
from broker.model.record import Kind, Record
from broker.orchestrator.gate import Gate
from broker.profilers.base import Protocol, Request, Response, message_of, refusal, status_of
from broker.profilers.envelopes import document
from broker.profilers.values import noting_gaps

PAGE = 1000  # datasets in one catalogue
_TEXT = "text/plain; charset=utf-8"
_WITH_VALUES = Is(Field.KIND, (Kind.SERIES, Kind.GRID))


class Listing(NamedTuple):
    title: str
    below: list[tuple[str, str]]  # each catalogue's folder and title
    records: list[Record]


def serve(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    request.allow("GET")
    service, _, rest = request.path.partition("/")
    if service in ("", "catalog", "catalog.xml", "catalog.html"):
        return noting_gaps(_catalogue(request, gate), gate)
    from broker.profilers.thredds import access  # xarray takes half a second to import

    id, found, suffix = rest.removeprefix("grid/").removeprefix("point/").rpartition(".nc")
    if service not in access.SERVICES or not found:
        raise NotFound(f"thredds serves catalog.xml, and each dataset under {', '.join(access.SERVICES)}")
    (record,) = gate.by_id([id])
    if record.kind is Kind.METADATA:
        raise NotFound(f"there is no dataset {id}")
    return partial(access.SERVICES[service], request, gate, record, suffix)


def _catalogue(request: Request, gate: Gate) -> Response:
    *folders, file = (request.path or "catalog.xml").removeprefix("catalog/").split("/")
    if file not in ("catalog.xml", "catalog.html") or len(folders) > 2:
        raise NotFound("a catalogue's address ends in catalog.xml or catalog.html")
    listing, path = _listing(gate, *folders), urlsplit(request.base).path
    if file == "catalog.html":
        return Response(xml_bytes(macros(__package__).page(listing, path)), "text/html; charset=utf-8")
    return document(str(macros(__package__).catalog(listing, path)))


def _listing(gate: Gate, source: str = "", page: str = "") -> Listing:
    """What one catalogue cannot hold is split by source, and then into pages."""
    query = all_of(_WITH_VALUES, *[Is(Field.SOURCE, (source,))] * bool(source))
    counts = gate.search(query, limit=0, facets=[Field.SOURCE]).facets[Field.SOURCE]
    total, title = sum(counts.values()), source or gate.settings.title
    pages = {str(number): start for number, start in enumerate(range(0, total, PAGE), 1)}
    if (source and not total) or (page and page not in pages):
        raise NotFound("there is no such catalogue")
    if page or total <= PAGE:
        return Listing(title, [], gate.search(query, limit=PAGE, offset=pages.get(page, 0)).records)
    if not source:
        return Listing(title, [(each, each) for each in sorted(counts)], [])
    return Listing(title, [(f"{source}/{each}", f"{source}, part {each}") for each in pages], [])


def refuse(error: BrokerError, request: Request) -> Response:
    if not request.path.startswith("dodsC/"):
        return refusal(error, Response(f"{message_of(error)}\n".encode(), _TEXT))
    from broker.formats.netcdf.dap import quoted

    body = f"Error {{\n    code = {status_of(error)};\n    message = {quoted(message_of(error))};\n}};\n"
    return refusal(error, Response(body.encode(), _TEXT))


THREDDS = Protocol(serve, refuse)
