"""The values that a property takes among the matching series."""

from collections import Counter
from typing import Any

from broker.formats.base import formats
from broker.model.countries import country_names
from broker.model.errors import UsageError
from broker.model.fields import Field
from broker.model.query import StationIds, all_of
from broker.ontology.concepts import Ontology
from broker.orchestrator.gate import Gate
from broker.orchestrator.vocabulary import Wording
from broker.profilers.om_api.parameters import ONTOLOGIES, OmParameters

_COUNTED = {
    "country": Field.COUNTRY,
    "observedProperty": Field.VARIABLE,
    "observedPropertyURI": Field.CONCEPT,
    "intendedObservationSpacing": Field.STEP,
    "aggregationDuration": Field.INTERVAL,
    "timeInterpolation": Field.STATISTIC,
    "provider": Field.SOURCE,
}
PROPERTIES = (*_COUNTED, "feature", "observation", "format", "ontology", "predefinedSearchArea")
_INTERPOLATIONS = {"mean": "AVERAGE", "instantaneous": "CONTINUOUS", "maximum": "MAX", "minimum": "MIN"}
Values = list[dict[str, Any]]


def property_values(name: str, parameters: OmParameters, gate: Gate) -> tuple[Values, str]:
    """One page of them, and the token for the next."""
    offset, limit = parameters.window()
    limit = 20 if limit is None else limit
    query, token = parameters.query(), parameters["resumptionToken"]
    if name in ("feature", "observation"):
        page = gate.search(query, limit=limit, offset=offset, after=token, per_station=name == "feature")
        if name == "observation":
            values = [{"value": each.id, "label": each.title, "observationCount": 1} for each in page.records]
        else:
            series = gate.records(all_of(query, StationIds(tuple(each.station_id for each in page.records))))
            counts = Counter(each.station_id for each in series)
            values = [
                {"value": each.station_id, "label": each.station.name, "observationCount": counts[each.station_id]}
                for each in page.records
            ]
        return values, str(page.next or "")

    if token and not token.isdecimal():
        raise UsageError(f"{token[:60]!r} is not a paging token of this list")
    if name in _COUNTED:
        counted = gate.search(query, limit=0, facets=[_COUNTED[name]]).facets[_COUNTED[name]]
        values = [
            _described(name, value, gate.ontology, parameters.wording) | {"observationCount": count}
            for value, count in counted.items()
        ]
    elif name == "predefinedSearchArea":
        values = [{"value": view.id, "label": view.title} for view in gate.views()]
    else:
        values = [{"value": value} for value in (ONTOLOGIES if name == "ontology" else formats())]
    start = int(token[:18] or offset)
    return values[start : start + limit], str(start + limit) if limit and start + limit < len(values) else ""


def _described(name: str, value: str, known: Ontology, wording: Wording) -> dict[str, Any]:
    if name == "country":
        short, official = country_names(value)
        return {"value": value, "label": short, "shortName": short, "officialName": official}
    if name == "observedPropertyURI" and (concept := known.concepts.get(value)):
        return {"value": value, "label": concept.label(wording.language)}
    return {"value": _INTERPOLATIONS.get(value, value.upper()) if name == "timeInterpolation" else value}
