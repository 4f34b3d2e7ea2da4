"""Records as WCMP2, WMO's profile of OGC API Records, and stations as GeoJSON."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from broker.formats.render import valid_url
from broker.model.record import Box, Party, Record
from broker.model.text import distinct
from broker.model.time import iso
from broker.settings import Settings

WCMP2 = "http://wis.wmo.int/spec/wcmp/2/conf/core"
Json = dict[str, Any]
_DISCIPLINES = "https://codes.wmo.int/wis/topic-hierarchy/earth-system-discipline"
HYDROLOGY = {"scheme": _DISCIPLINES, "concepts": [{"id": "hydrology"}]}
_ROLES = {"originator": "producer", "author": "producer", "principalInvestigator": "producer", "owner": "licensor"}


def wcmp2_prefix(settings: Settings) -> str:
    return f"urn:wmo:md:{settings.centre_id}:"


def stated(facts: Json) -> Json:
    """Without what is absent."""
    return {name: value for name, value in facts.items() if value}


def geometry(box: Box | None) -> Json | None:
    if not box:
        return None
    west, south, east, north = box
    if (west, south) == (east, north):
        return {"type": "Point", "coordinates": [west, south]}
    spans = [(west, 180), (-180, east)] if west > east else [(west, east)]
    rings = [[[[left, south], [right, south], [right, north], [left, north], [left, south]]] for left, right in spans]
    return (
        {"type": "MultiPolygon", "coordinates": rings} if west > east else {"type": "Polygon", "coordinates": rings[0]}
    )


def wcmp2(record: Record, settings: Settings, url: str) -> Json:
    """`url` is the record's own address."""
    variable, station = record.variable, record.station
    themes = [HYDROLOGY]
    if record.concept_uris:
        themes.append({"scheme": "urn:hydrobroker:concept:", "concepts": [{"id": uri} for uri in record.concept_uris]})
    contacts = [_contact(party) for party in dict.fromkeys(record.parties + record.contacts) if party.organisation]
    changed = iso(record.changed or datetime.now(UTC).replace(microsecond=0))
    optional = {
        "keywords": record.subjects,
        "rights": record.licence,
        "externalIds": [{"value": each} for each in distinct((record.public_id, *record.codes))],
        "language": record.language and {"code": record.language},
        "formats": [{"name": name} for name in record.formats],
        "provider": record.source,
        "kind": record.kind,
        "station": station.code,
        "wigos_station_identifier": station.wigos_id,
        "country": station.country,
        "variable": variable.name,
        "unit": variable.shown_unit,
        "statistic": variable.statistic,
        "step": variable.step,
    }
    licence = re.fullmatch(r"https?://\S+", record.licence)
    links = [
        {"rel": "self", "type": "application/geo+json", "href": url},
        {"rel": "license", "href": valid_url(record.licence) if licence else f"{url}?f=licence"},
        *(
            stated({"rel": "data" if each.media_type else "related", "type": each.media_type, "title": each.name})
            | {"href": valid_url(each.url)}
            for each in record.links
            if each.is_safe
        ),
    ]
    return {
        "id": wcmp2_prefix(settings) + record.id,
        "type": "Feature",
        "conformsTo": [WCMP2],
        "geometry": geometry(record.bbox),
        "time": _time(record),
        "properties": {
            "type": "service" if record.scope.lower().endswith("service") else "dataset",
            "title": record.title,
            "description": record.summary,
            "created": changed,
            "updated": changed,
            "themes": themes,
            "contacts": contacts or [{"organization": settings.organisation, "roles": ["host"]}],
            "wmo:dataPolicy": settings.data_policy,
            **stated(optional),
        },
        "links": links,
    }


def _contact(party: Party) -> Json:
    emails = [{"value": party.email}] if re.fullmatch(r"[^\s@]+@[^\s@]+", party.email) else []
    facts = {"organization": party.organisation, "name": party.person, "emails": emails}
    return stated(facts) | {"roles": [_ROLES.get(party.role, "host")]}


def _time(record: Record) -> Json | None:
    # It has no form for a time of unknown zone, so such a one is given as its date.
    texts = record.written(record.start), "" if record.ongoing else record.written(record.end)
    interval = [(text if text.endswith("Z") else text[:10]) or ".." for text in texts]
    return stated({"interval": interval, "resolution": record.variable.step}) if any(texts) else None


def station_feature(records: Sequence[Record]) -> Json:
    """From the records of one station."""
    record = next((each for each in records if each.station.box), records[0])
    station = record.station
    starts, ends = ([each.written(getattr(each, edge))[:10] for each in records] for edge in ("start", "end"))
    properties = {
        "name": station.name or station.code,
        "station": station.code,
        "provider": record.source,
        "wigos_station_identifier": station.wigos_id or None,
        "identifiers": sorted(distinct(id for each in records for id in each.station.declared_ids)),
        "country": station.country or None,
        "elevation": station.elevation,
        "variables": sorted(distinct(each.variable.name for each in records)),
        "concepts": sorted(distinct(uri for each in records for uri in each.concept_uris)),
        "start": min(filter(None, starts), default=None),
        "end": max(ends) or None,
        "ongoing": any(each.ongoing for each in records),
    }
    return {"id": record.station_id, "type": "Feature", "geometry": geometry(station.box), "properties": properties}
