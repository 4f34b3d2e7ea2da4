"""CUAHSI WaterOneFlow 1.1. A site's network and a variable's vocabulary are their source."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
from msgspec.structs import replace

from broker.formats.base import formats
from broker.formats.waterml1.write import NAMESPACE, number_of, write_sites, write_values, write_variables
from broker.model.errors import NotFound, UsageError
from broker.model.fields import Field
from broker.model.query import PLACED, SERIES, Is, Query, all_of, any_of
from broker.model.record import Record
from broker.model.series import Bundle, TimeSeries
from broker.orchestrator.gate import Gate
from broker.profilers.asmx import Content, Operation, Service
from broker.profilers.base import Protocol, Request, Response
from broker.profilers.envelopes import soap_refusal, soap_version
from broker.profilers.naming import Naming, by_station, checked_stations, series_code, variable_codes
from broker.profilers.parameters import Parameters, listed
from broker.profilers.values import few, span, whole
from broker.profilers.wof.types import PAYLOAD_TYPES

_PARAMETERS = (
    *("site location siteCode", "variable varCode variableCode", "startDate beginDate", "endDate", "authToken"),
    *("west xmin minx", "south ymin miny", "east xmax maxx", "north ymax maxy", "IncludeSeries"),
    *("format", "start", "count", "hideNoDataValues"),
)


def _at(record: Record, site: str, request: Request) -> Record:
    """SOAP's clients fail on any place but a point, so they get NaN for an unknown one, against the schema."""
    unknown = {"latitude": np.nan, "longitude": np.nan} if soap_version(request) and not record.station.box else {}
    return replace(record, station=replace(record.station, code=site, network=record.source, **unknown))


def _served(record: Record, variable: str) -> Record:
    """Clients need a method, a source and a level on everything, and as numbers."""
    cited = {name: str(number_of(getattr(record, name))) for name in ("method", "origin", "quality_level")}
    return replace(
        record,
        station=replace(record.station, network=record.source),
        variable=replace(record.variable, code=variable),
        lineage=record.lineage or record.method or "No method specified",
        **cited,
    )


def _sites(query: Query, call: Parameters, request: Request, gate: Gate, *, with_series: bool) -> Content:
    naming = Naming(gate, list(gate.summary(query).records()) if call["site"] else None)
    first, count = call.count("start", 1, 1) - 1, call.count("count", 1, 0)

    def site(own: list[Record]) -> tuple[Record, list[Record]]:
        codes = variable_codes(own) if with_series else {}
        series = [_dated(_served(each, codes[each.id])) for each in own if with_series]
        return _at(own[0], naming.station(own[0]), request), series

    stations = by_station(gate.records(query, per_station=not with_series))
    return write_sites(map(site, islice(stations, first, first + count if count else None)))


def _dated(record: Record) -> Record:
    start, end = span(record)
    return replace(record, start=start, end=end)


def _get_sites(call: Parameters, request: Request, gate: Gate) -> Content:
    query = checked_stations(gate, listed(call["site"])) if call["site"] else SERIES
    return _sites(query, call, request, gate, with_series=False)


def _get_site_info(call: Parameters, request: Request, gate: Gate) -> Content:
    return _sites(checked_stations(gate, listed(call.required("site"))), call, request, gate, with_series=True)


def _get_sites_by_box(call: Parameters, request: Request, gate: Gate) -> Content:
    query = all_of(SERIES, PLACED, *call.sides(wholly=False))
    return _sites(query, call, request, gate, with_series=call.flag("IncludeSeries"))


def _variable_names(written: str) -> tuple[str, ...]:
    """With and without its vocabulary. R adds a method and a level, which the code has already decided."""
    code = re.sub(r"[:/](methodCode|qualityControlLevelCode|sourceCode)=.*", "", written, flags=re.IGNORECASE)
    return code, code.partition(":")[2] or code


def _variables(written: str, gate: Gate) -> list[Record]:
    names = _variable_names(written)
    ids = Is(Field.VARIABLE_ID, tuple(each.partition(".")[0] for each in names))
    query = all_of(SERIES, any_of(ids, Is(Field.VARIABLE_CODE, names))) if written else SERIES
    if not (found := list(gate.summary(query, Field.VARIABLE_ID).records())) and written:
        raise NotFound(f"there is no variable {written[:100]!r}")
    return found


def _get_variables(call: Parameters, request: Request, gate: Gate) -> Content:
    found = sorted(_variables(call["variable"], gate), key=lambda each: (each.source, each.variable_id))
    # A datum is each station's own.
    plain = (replace(each, variable=replace(each.variable, datum="", basis="")) for each in found)
    return write_variables(_served(record, each.variable_id) for record, each in zip(plain, found, strict=True))


def _get_values(call: Parameters, request: Request, gate: Gate) -> Callable[[], Content]:
    own = list(gate.records(checked_stations(gate, [call.required("site")])))
    names, codes = _variable_names(call.required("variable")), variable_codes(own)
    chosen = [each for each in own if {each.variable_id, series_code(each)} & set(names)]
    chosen = chosen or [each for each in own if each.variable.code in names]
    if len(chosen) > 1:
        raise UsageError(
            f"the site has several series of that; use one of {', '.join(codes[each.id] for each in chosen)}"
        )
    # A variable that other sites have gives a series with no values.
    absent = [] if chosen else [replace(own[0], variable=_variables(call["variable"], gate)[0].variable)]
    codes |= {each.id: names[-1] for each in absent}
    return _values(call, request, gate, chosen, codes, absent)


def _get_values_for_a_site(call: Parameters, request: Request, gate: Gate) -> Callable[[], Content]:
    own = few(gate.records(checked_stations(gate, [call.required("site")])))
    return _values(call, request, gate, own, variable_codes(own), [])


def _values(
    call: Parameters,
    request: Request,
    gate: Gate,
    records: Sequence[Record],
    codes: dict[str, str],
    absent: Sequence[Record],
) -> Callable[[], Content]:
    period, hidden = call.period("startDate", "endDate"), call.flag("hideNoDataValues")
    naming, asked = Naming(gate, [*records, *absent]), call["format"].lower()
    known = {"netcdf": "netcdf", "csv": "csv", "2": "waterml2", "1": "", "wml": "", "waterml": "", "xml": ""}
    if (format := next((name for sign, name in known.items() if sign in asked), None if asked else "")) is None:
        raise UsageError("format is WaterML 1.1, WaterML 2.0, NetCDF or CSV")
    first, count = call.count("start", 1, 1) - 1, call.count("count", 1, 0)

    def served(record: Record) -> Record:
        return _at(_served(record, codes[record.catalogue_id]), naming.station(record), request)

    def fetch() -> Content:
        found = [*whole(gate, records, period), *map(TimeSeries.of, absent)]
        if hidden or first or count:
            found = [
                each.take(np.flatnonzero(~(np.isnan(each.value) & hidden))[first:][: count or None]) for each in found
            ]
        if format:
            return Response(formats()[format].write(Bundle(found)), formats()[format].media_type)
        return write_values(Bundle([dataclasses.replace(each, record=served(each.record)) for each in found]))

    return fetch


_SITES, _VARIABLES = "sitesResponse:SiteInfoResponseType", "variablesResponse:VariablesResponseType"
_SERIES, _BOX = "timeSeriesResponse:TimeSeriesResponseType", "west:float south:float east:float north:float"
_SERVICE = Service(
    "WaterOneFlow",
    "http://www.cuahsi.org/his/1.1/ws/",
    {
        "GetSites": Operation(_get_sites, "site:ArrayOfString authToken", "string"),
        "GetSitesObject": Operation(_get_sites, "site:ArrayOfString authToken", _SITES),
        "GetSiteInfo": Operation(_get_site_info, "site authToken", "string"),
        "GetSiteInfoObject": Operation(_get_site_info, "site authToken", _SITES),
        "GetSiteInfoMultpleObject": Operation(_get_site_info, "site:ArrayOfString authToken", _SITES),
        "GetSitesByBoxObject": Operation(_get_sites_by_box, f"{_BOX} IncludeSeries:boolean authToken", _SITES),
        "GetVariables": Operation(_get_variables, "authToken", "string"),
        "GetVariablesObject": Operation(_get_variables, "authToken", _VARIABLES),
        "GetVariableInfo": Operation(_get_variables, "variable authToken", "string"),
        "GetVariableInfoObject": Operation(_get_variables, "variable authToken", _VARIABLES, "VariablesResponse"),
        "GetValues": Operation(_get_values, "location variable startDate endDate authToken", "string"),
        "GetValuesObject": Operation(
            _get_values, "location variable startDate endDate authToken", _SERIES, "TimeSeriesResponse"
        ),
        "GetValuesForASiteObject": Operation(_get_values_for_a_site, "site startDate endDate authToken", _SERIES),
    },
    _PARAMETERS,
    {"ArrayOfString": "string*"},
    NAMESPACE,
    PAYLOAD_TYPES,
)
WATER_ONE_FLOW = Protocol(_SERVICE.serve, soap_refusal)
