"""USGS WaterServices: `site`, `iv` and `dv`. A parameter code of the USGS's gives values in that code's unit."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from msgspec.structs import replace

from broker.formats.usgs.codes import USGS_PARAMETERS, parameter_code, statistic_code
from broker.formats.usgs.write import cells, comments, series_number, write_json, write_rdb
from broker.formats.waterml1.write import write
from broker.model.errors import BadParameter, BrokerError, NotFound
from broker.model.fields import Field
from broker.model.filters import named_filter
from broker.model.query import SERIES, Concept, Is, Query, all_of, any_of
from broker.model.record import Record
from broker.model.series import Bundle
from broker.model.time import Period, parse_duration
from broker.ontology.units import conversion
from broker.orchestrator.gate import Gate
from broker.orchestrator.wanted import ORIGINAL
from broker.profilers.base import XML, Protocol, Request, Response, message_of, refusal, status_of
from broker.profilers.naming import Naming, checked_stations, station_key
from broker.profilers.parameters import Parameters, Terms, listed
from broker.profilers.values import few, noting_gaps, outermost, span, whole

_TEXT = "text/plain; charset=utf-8"
_PARAMETERS = (
    *("sites site site_no location", "parameterCd parmCd variable", "statCd", "bBox", "agencyCd", "countryCd"),
    *("startDT", "endDT", "period", "format", "indent", "siteStatus", "siteOutput", "seriesCatalogOutput"),
)
# Columns, with their widths and types.
_SITE = "agency_cd:5s site_no:15s station_nm:50s dec_lat_va:16s dec_long_va:16s dec_coord_datum_cd:10s alt_va:8s"
_SITE += " alt_datum_cd:10s country_cd:3s"
_CATALOGUE = " data_type_cd:2s parm_cd:5s stat_cd:5s ts_id:5n loc_web_ds:30s begin_date:20d end_date:20d parm_nm:50s"
_CATALOGUE += " parm_unit:10s"
_WRITERS = {"rdb": (write_rdb, _TEXT), "json": (write_json, "application/json"), "waterml": (write, XML)}
_FOOT = 0.3048


def serve(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    request.allow("GET", "POST")
    if request.path not in ("site", "iv", "dv"):
        raise NotFound("gwis serves site, iv and dv")
    call = Parameters([*request.parameters, *(request.form() or ())], _PARAMETERS, any_case=True)
    call["format"] = call["format"].partition(",")[0]  # its version
    format = call.choice("format", *(["rdb"] if request.path == "site" else _WRITERS)) or "rdb"
    query, codes = _query(call, gate), listed(call["parameterCd"]) if call["parameterCd"] else ()
    if request.path == "site":
        if not gate.search(query, limit=0).total:
            raise NotFound("No sites found matching all criteria")
        return noting_gaps(Response(_sites(query, gate, call.flag("seriesCatalogOutput")), _TEXT), gate, query)
    statistics = listed(call["statCd"]) if call["statCd"].lower() not in ("", "all") else ()
    records = few(
        each
        for each in gate.records(query)
        if _service(each) == request.path and (not statistics or statistic_code(each.variable) in statistics)
    )
    return partial(_values, gate, records, codes, _period(call), format)


def _query(call: Parameters, gate: Gate) -> Query:
    def parameters(text: str) -> Query:
        concepts = (Concept(USGS_PARAMETERS[code].concept) for code in listed(text) if code in USGS_PARAMETERS)
        return any_of(*concepts, Is(Field.VARIABLE_ID, listed(text)), Is(Field.VARIABLE_CODE, listed(text)))

    status = call.choice("siteStatus", "all", "active")
    terms: Terms = {
        "sites": lambda text: checked_stations(gate, listed(text)),
        "parameterCd": parameters,
        "bBox": partial(named_filter, "bbox"),
        "agencyCd": lambda text: Is(Field.SOURCE, listed(text)),
        "countryCd": lambda text: named_filter("country", listed(text)),
    }
    return all_of(SERIES, *call.terms(terms), *[Period(datetime.now(UTC))] * (status == "active"))


def _period(call: Parameters) -> Period | None:
    """None asks for the latest value."""
    if not call["period"]:
        return call.period("startDT", "endDT") if call["startDT"] or call["endDT"] else None
    if call["startDT"] or call["endDT"]:
        raise BadParameter("period", "period cannot go with startDT or endDT")
    return Period(datetime.now(UTC) - timedelta(seconds=min(call.read("period", parse_duration).longest, 1e10)))


def _service(record: Record) -> str:
    return "dv" if parse_duration(record.variable.interval or record.variable.step).daily_or_longer else "iv"


def _units(record: Record, codes: Sequence[str]) -> list[str]:
    """Those in which the codes ask for the series."""
    variable = record.variable
    asked = [USGS_PARAMETERS[code] for code in codes if code in USGS_PARAMETERS]
    units = [
        each.unit
        for each in asked
        if each.measures(variable) and variable.unit and conversion(variable.unit, each.unit)
    ]
    return units or [ORIGINAL] * (
        not codes or bool({record.variable_id, variable.code} & set(codes) - USGS_PARAMETERS.keys())
    )


def _values(gate: Gate, records: list[Record], codes: Sequence[str], period: Period | None, format: str) -> Response:
    asked: dict[str, list[Record]] = {}
    for record in records:
        for unit in _units(record, codes):
            asked.setdefault(unit, []).append(record)
    found = [
        series
        for unit, own in asked.items()
        for series in (
            outermost(gate, own, latest=True, unit=unit) if period is None else whole(gate, own, period, unit)
        )
    ]
    if not found:
        return Response(b"No sites/data found using the selection criteria specified\n", _TEXT)
    naming = Naming(gate, records)
    keys = [
        (station_key(each.record), parameter_code(each.record), statistic_code(each.record.variable)) for each in found
    ]
    served = [
        each.with_record(
            station=replace(each.record.station, code=naming.station(each.record)),
            # Clients name a column by these, so like series need something more.
            variant=str(series_number(each.record)) * (keys.count(key) > 1),
        )
        for each, key in zip(found, keys, strict=True)
    ]
    write, media_type = _WRITERS[format]
    return Response(write(Bundle(served)), media_type)


def _sites(query: Query, gate: Gate, with_series: bool) -> Iterator[bytes]:
    naming, columns = Naming(gate), dict(each.split(":") for each in (_SITE + _CATALOGUE * with_series).split())
    yield comments("Written by hydrobroker. alt_va is in feet.").encode()
    yield f"{cells(columns)}\n{cells(columns.values())}\n".encode()
    for record in gate.records(query, per_station=not with_series):
        station, variable = record.station, record.variable
        height = None if station.elevation is None else round(station.elevation / _FOOT, 2)
        row = [record.source, naming.station(record), station.name, station.latitude, station.longitude, "WGS84"]
        row += [height, station.datum, station.country]
        if with_series:
            row += [_service(record), parameter_code(record), statistic_code(variable), series_number(record)]
            row += [record.lineage, *(str(edge.date()) for edge in span(record)), variable.name, variable.shown_unit]
        yield f"{cells(row)}\n".encode()


def refuse(error: BrokerError, request: Request) -> Response:
    """dataretrieval would parse any other failure as data, but it stops at a body that starts like this."""
    opening = "No sites/data could be delivered: " * (status_of(error) not in (400, 404))
    return refusal(error, Response(f"{opening}{message_of(error)}\n".encode(), _TEXT))


GWIS = Protocol(serve, refuse)
