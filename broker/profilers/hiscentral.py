"""CUAHSI HIS Central: each source is a WaterOneFlow service, and its series are found by concept."""

import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote
from xml.sax.saxutils import escape

import numpy as np

from broker.formats.render import xml_bytes
from broker.formats.waterml1.write import data_type, number_of, time_scale, value_count
from broker.model.errors import NotFound
from broker.model.fields import Field
from broker.model.query import PLACED, SERIES, Concept, Is, Query, all_of, any_of
from broker.model.record import Box, Record
from broker.ontology.model import Concept as Known
from broker.orchestrator.gate import Gate
from broker.profilers.asmx import Content, Operation, Service
from broker.profilers.base import Protocol, Request
from broker.profilers.envelopes import soap_refusal
from broker.profilers.naming import Naming, by_station, series_code, variable_codes
from broker.profilers.parameters import Parameters, listed
from broker.profilers.values import span

_PARAMETERS = (
    *("west xmin", "south ymin", "east xmax", "north ymax", "conceptKeyword keyword", "networkIDs"),
    *("beginDate", "endDate"),
)
_TYPES = {
    "ServiceInfo": """servURL Title ServiceDescriptionURL name Email phone organization orgwebsite citation aabstract
        valuecount:long variablecount:int sitecount:int ServiceID:int NetworkName minx:double miny:double maxx:double
        maxy:double serviceStatus""",
    "SeriesRecord": """ServCode ServURL location VarCode VarName beginDate endDate authtoken ValueCount:int Sitename
        latitude:double longitude:double datatype valuetype samplemedium timeunits conceptKeyword genCategory
        TimeSupport""",
    "Site": "SiteName SiteCode Latitude:double Longitude:double HUC HUCnumeric:int servCode servURL",
    "OntologyNode": "keyword conceptid:int childNodes:ArrayOfOntologyNode",
    "ArrayOfString": "string*",
    **{f"ArrayOf{name}": f"{name}:{name}*" for name in ("ServiceInfo", "SeriesRecord", "Site", "OntologyNode")},
}
_ROOT = "Hydrosphere"


def _element(kind: str, facts: Mapping[str, object]) -> bytes:
    """The members of its type, in their order. One with no value is empty."""
    names = (word.partition(":")[0] for word in _TYPES[kind].split())
    return xml_bytes(
        f"<{kind}>{''.join(f'<{name}>{escape(str(facts.get(name, str())))}</{name}>' for name in names)}</{kind}>"
    )


def _address(request: Request, source: str) -> str:
    """It keeps the caller's token and view."""
    view = f"gs-view-and({request.view},gs-view-source({source}))" if request.view else f"gs-view-source({source})"
    root = request.base.rpartition("/view/")[0] if request.view else request.base
    return f"{root}/view/{quote(view, safe='(),:/')}/cuahsi_1_1.asmx"


def _services(call: Parameters, request: Request, gate: Gate) -> Iterator[bytes]:
    for record in gate.summary(all_of(SERIES, *call.sides(wholly=False)), Field.SOURCE).records():
        own, party = all_of(SERIES, Is(Field.SOURCE, (record.source,))), next(iter(record.parties), None)
        stations = gate.summary(own).groups
        facts = {
            **dict.fromkeys(("Title", "name", "NetworkName"), record.source),
            **dict(zip(("minx", "miny", "maxx", "maxy"), stations.box or Box(-180, -90, 180, 90), strict=True)),
            "servURL": _address(request, record.source),
            "ServiceDescriptionURL": f"{_address(request, record.source)}?WSDL",
            "organization": party.organisation if party else record.source,
            "citation": record.attribution,
            "aabstract": f"{np.sum(stations.size):,} series, served by {gate.settings.title}.",
            "valuecount": 0,  # the broker keeps no values
            "variablecount": len(gate.summary(own, Field.VARIABLE_ID)),
            "sitecount": len(stations.key),
            "ServiceID": number_of(record.source),
        }
        yield _element("ServiceInfo", facts)


def _query(call: Parameters, gate: Gate) -> Query:
    for name in ("beginDate", "endDate"):
        call[name] = re.sub(r"^(\d\d?)/(\d\d?)/(\d{4})$", lambda day: f"{day[3]}-{day[1]:0>2}-{day[2]:0>2}", call[name])
    terms: list[Query] = [SERIES, PLACED, *call.sides(wholly=False), *call.overlap("beginDate", "endDate")]
    if (keyword := call["conceptKeyword"]).lower() not in ("", "all", _ROOT.lower()):
        terms.append(any_of(*map(Concept, [keyword, *filter(None, keyword.split("#"))])))
    if ids := set(listed(call["networkIDs"])) - {""}:
        sources = (each.id for each in gate.sources())
        terms.append(Is(Field.SOURCE, tuple(each for each in sources if {each, str(number_of(each))} & ids)))
    return all_of(*terms)


def _series(call: Parameters, request: Request, gate: Gate) -> Content:
    query, naming = _query(call, gate), Naming(gate)

    def described(record: Record, code: str) -> dict[str, object]:
        station, variable, (start, end) = record.station, record.variable, span(record)
        scale = time_scale(variable.step, variable.interval)
        return {
            "ServCode": record.source,
            "ServURL": _address(request, record.source),
            "location": f"{record.source}:{naming.station(record)}",
            "VarCode": f"{record.source}:{code}",
            "VarName": variable.name,
            "beginDate": f"{start:%m/%d/}{start.year:04}",  # R reads no other form
            "endDate": f"{end:%m/%d/}{end.year:04}",
            "ValueCount": value_count(variable.step, start, end),
            "Sitename": station.name,
            "latitude": station.latitude,
            "longitude": station.longitude,
            "datatype": data_type(variable.statistic),
            "valuetype": "Unknown",
            "samplemedium": variable.medium or "Unknown",
            "timeunits": scale.unit,
            "conceptKeyword": variable.concept_name,
            "genCategory": "Unknown",
            "TimeSupport": f"{scale.support:.12g}",
        }

    # A period may hide one of two like series, so every code names its own.
    coded = (
        (lambda own: {each.id: series_code(each) for each in own})
        if call["beginDate"] or call["endDate"]
        else variable_codes
    )
    return (
        _element("SeriesRecord", described(each, codes[each.id]))
        for own in by_station(gate.records(query))
        for codes in [coded(own)]
        for each in own
    )


def _sites(call: Parameters, request: Request, gate: Gate) -> Content:
    naming = Naming(gate)

    def described(record: Record) -> dict[str, object]:
        station, source = record.station, record.source
        place = {"Latitude": station.latitude, "Longitude": station.longitude, "HUCnumeric": 0}
        names = {"SiteName": station.name, "SiteCode": f"{source}:{naming.station(record)}"}
        return {**place, **names, "servCode": source, "servURL": _address(request, source)}

    return (_element("Site", described(each)) for each in gate.summary(_query(call, gate)).records())


def _concepts(call: Parameters, request: Request, gate: Gate) -> Content:
    names = sorted(each.name for each in gate.ontology.concepts.values() if not each.imported)
    return (xml_bytes(f"<string>{escape(name)}</string>") for name in names)


def _tree(call: Parameters, request: Request, gate: Gate) -> Content:
    concepts = [each for each in gate.ontology.concepts.values() if not each.imported]

    def node(name: str, id: int, children: Iterable[Known]) -> str:
        below = "".join(f"<OntologyNode>{of(each)}</OntologyNode>" for each in children)
        return f"<keyword>{escape(name)}</keyword><conceptid>{id}</conceptid><childNodes>{below}</childNodes>"

    def of(concept: Known) -> str:
        id = int(concept.code("cuahsi") or number_of(concept.uri))
        return node(concept.name, id, (each for each in concepts if concept.uri in each.broader))

    if (keyword := call["conceptKeyword"]).lower() in ("", _ROOT.lower()):
        return [xml_bytes(node(_ROOT, 1, (each for each in concepts if not each.broader)))]
    if not (found := gate.ontology.meant_by(keyword)):
        raise NotFound(f"there is no concept {keyword[:100]!r}")
    return [xml_bytes(of(found[0]))]


_BOX = "xmin:double xmax:double ymin:double ymax:double conceptKeyword networkIDs"
_SEARCH = Operation(_series, f"{_BOX} beginDate endDate", "ArrayOfSeriesRecord")
_SERVICE = Service(
    "hiscentral",
    "http://hiscentral.cuahsi.org/20100205/",
    {
        "GetWaterOneFlowServiceInfo": Operation(_services, "", "ArrayOfServiceInfo"),
        "GetServicesInBox2": Operation(
            _services, "xmin:double ymin:double xmax:double ymax:double", "ArrayOfServiceInfo"
        ),
        **{f"GetSeriesCatalogForBox{suffix}": _SEARCH for suffix in ("", "2", "3")},
        "GetSites": Operation(_sites, f"{_BOX} beginDate endDate", "ArrayOfSite"),
        "GetSitesInBox2": Operation(_sites, _BOX, "ArrayOfSite"),
        "GetSearchableConcepts": Operation(_concepts, "", "ArrayOfString"),
        "getOntologyTree": Operation(_tree, "conceptKeyword", "OntologyNode"),
    },
    _PARAMETERS,
    _TYPES,
)
HIS_CENTRAL = Protocol(_SERVICE.serve, soap_refusal)
