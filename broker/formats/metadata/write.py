"""Records as XML. They are always written from the model, so they are valid whatever their provider sent."""

import re
from collections.abc import Collection
from typing import Any, Literal

from broker.formats.metadata.reading import TERRITORIES
from broker.formats.render import macros
from broker.model.record import Kind, Record

Detail = Literal["brief", "summary", "full"]

CSW = "http://www.opengis.net/cat/csw/2.0.2"
GMD = "http://www.isotc211.org/2005/gmd"
GMI = "http://www.isotc211.org/2005/gmi"
_TOPICS = {
    topic.lower(): topic
    for topic in """farming biota boundaries climatologyMeteorologyAtmosphere economy elevation environment
    geoscientificInformation health imageryBaseMapsEarthCover intelligenceMilitary inlandWaters location oceans
    planningCadastre society structure transportation utilitiesCommunication""".split()
}
_ROLES = {"originator": "creator", "author": "contributor", "principalInvestigator": "creator"}
_BRIEF = ("dc:identifier", "dc:title", "dc:type")
_SUMMARY = (*_BRIEF, "dc:subject", "dc:format", "dc:relation", "dct:modified", "dct:abstract", "dct:spatial")
BOX = "ows:BoundingBox"
# The WMO units that are spelled as UDUNITS spells them, with a dot for the space.
_WMO_UNITS = {"m3 s-1", "m s-1", "mm h-1", "m", "cm", "mm", "ft", "in", "degC", "K", "hPa", "kPa", "Pa", "percent"}


def _terms(record: Record) -> dict[str, Collection[str]]:
    """Dublin Core, in the order that CSW's summary asks for."""
    parties: dict[str, list[str]] = {"creator": [], "publisher": [], "contributor": []}
    for party in record.parties:
        term = _ROLES.get(party.role, "publisher")
        parties[term] += [text for text in [party.organisation or party.person] if text not in parties[term]]
    start, end = record.written(record.start), "now" if record.ongoing else record.written(record.end)
    return {
        "dc:identifier": (record.public_id,),
        "dc:title": (record.title,),
        "dc:type": (record.scope,),
        "dc:subject": record.subjects,
        "dc:format": record.formats,
        "dc:relation": record.relations,
        "dct:modified": (record.modified,),
        "dct:abstract": (record.summary,),
        "dct:spatial": record.places,
        "dct:temporal": (f"{start or '..'}/{end or '..'}",) if start or end else (),
        "dct:alternative": [each.title for each in record.translations],
        "dc:date": (record.date,),
        "dct:created": (record.dates.created,),
        "dct:issued": (record.dates.published,),
        **{f"dc:{term}": names for term, names in parties.items()},
        "dct:isPartOf": (record.parent,),
        "dc:language": (record.language,),
        "dc:source": (record.lineage,),
        "dc:rights": (record.licence,),
        "dct:bibliographicCitation": (record.attribution,),
    }


ELEMENTS = (*_terms(Record()), "dct:references", BOX)


def csw_record(record: Record, detail: Detail, elements: Collection[str] = ()) -> Any:
    """Markup. With `elements`, a full record that holds only those."""
    wanted = elements or {"brief": (*_BRIEF, BOX), "summary": (*_SUMMARY, BOX), "full": ELEMENTS}[detail]
    root = "Record" if elements or detail == "full" else f"{detail.title()}Record"
    # The brief and summary forms must have a title, if only an empty one.
    needed = "dc:title" * (root != "Record")
    terms = [
        (term, text)
        for term, texts in _terms(record).items()
        if term in wanted
        for text in texts
        if text or term == needed
    ]
    links = record.links if "dct:references" in wanted else ()
    return macros(__package__, "dublin").csw_record(root, terms, links, BOX in wanted and record.bbox)


def oai_dc(record: Record) -> Any:
    """Simple Dublin Core has fifteen terms, so the finer ones fall back on those that they refine."""
    terms, box = _terms(record), record.bbox
    simple = [(term, "", text) for term, texts in terms.items() if term.startswith("dc:") for text in texts]
    simple += [("dc:description", "", record.summary), ("dc:rights", "", record.attribution)]
    simple += [("dc:coverage", "", text) for text in (*terms["dct:spatial"], *terms["dct:temporal"])]
    simple += [("dc:relation", "", text) for text in (record.parent, *(link.url for link in record.links))]
    if box:
        limits = "; ".join(f"{side}limit={degrees}" for side, degrees in box._asdict().items())
        simple.append(("dc:coverage", "", limits))
    for each in record.translations:
        language = each.language if re.fullmatch("[A-Za-z]{2,3}(-[A-Za-z0-9]{1,8})*", each.language) else ""
        simple += [("dc:title", language, each.title), ("dc:description", language, each.abstract)]
    return macros(__package__, "dublin").oai_dc([each for each in simple if each[2]])


def iso_record(record: Record, detail: Detail = "full", *, gmi: bool = False) -> Any:
    stated = record.topics or (() if record.kind is Kind.METADATA else ("inlandWaters",))
    topics = [_TOPICS[key] for topic in stated if (key := topic.lower().replace(" ", "")) in _TOPICS]
    uris, country, dates = record.subject_uris, record.station.country, record.dates
    places = {place: uris.get(place, "") for place in record.places}
    if country and TERRITORIES + country not in places.values():
        places[country] = TERRITORIES + country
    themes = {word: uris.get(word, "") for word in (*record.subjects, *uris) if word not in places}
    events = {"creation": dates.created, "publication": dates.published, "revision": dates.revised}
    return macros(__package__, "iso").record(
        record,
        detail,
        "gmi:MI_Metadata" if gmi else "gmd:MD_Metadata",
        topics,
        {"theme": themes, "place": places},
        {event: date for event, date in events.items() if date}
        or ({"publication": dates.other} if dates.other else {}),
        record.written(record.start),
        record.written(record.end),
    )


def wmdr_record(record: Record, variables: Collection[str], on_water: bool) -> Any:
    """A record that has a station. `variables` are WMO's URIs for what it observes."""
    unit = record.variable.unit
    unit_uri = f"http://codes.wmo.int/wmdr/unit/{unit.replace(' ', '.')}" if unit in _WMO_UNITS else ""
    period = record.written(record.start), "" if record.ongoing else record.written(record.end)
    return macros(__package__, "wmdr").record(record, variables, on_water, unit_uri, *period)
