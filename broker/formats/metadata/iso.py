"""Reading ISO 19139, ISO 19115-3 and their profiles.

They differ in namespaces far more than in names, so one reader goes by local names. A property holds its value in
one child: a text, a code or an object.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain

from broker.formats.metadata.reading import TERRITORIES, Reading, around
from broker.formats.tree import XLINK_HREF, Element, children, name, own_text
from broker.model.record import Box, Dates, Kind, Link, Party, Record, Station, Translation
from broker.model.text import distinct

Properties = Mapping[str, list[Element]]

_SIDES = ("westBoundLongitude", "southBoundLatitude", "eastBoundLongitude", "northBoundLatitude")
_EVENTS = {"creation": "created", "publication": "published", "revision": "revised", "lastUpdate": "revised"}
_OF_A_PARTY = [
    f"{{*}}{each}" for each in "organisationName individualName name electronicMailAddress linkage role".split()
]


def value(holder: Element) -> str:
    """A property's text or code. Where only translations are given, the first of them."""
    if not len(holder):
        return own_text(holder)
    child = holder[0]
    if words := (child.get("codeListValue") or child.text or "").split():
        return " ".join(words)
    return next(filter(None, map(own_text, holder.iter())), "")


def _first(holders: Iterable[Element]) -> str:
    for holder in holders:
        if found := value(holder):
            return found
    return ""


def _inside(holders: list[Element]) -> Properties:
    """The properties of the first property's object."""
    for holder in holders:
        if len(holder):
            return children(holder[0])
    return children(None)


def _below(holders: list[Element], *names: str) -> list[Element]:
    return [each for holder in holders for each in holder.iter(*["{*}" + each for each in names])]


def _localised(holder: Element) -> list[Element]:
    plain = len(holder) == 0 or (len(holder) == 1 and not len(holder[0]))
    return [] if plain else list(holder.iter("{*}LocalisedCharacterString"))


def read(root: Element, reading: Reading) -> Record:
    top = children(root)
    about = _inside(top["identificationInfo"])
    citation = _inside(about["citation"])
    title, abstract = _first(citation["title"]), _first(about["abstract"])
    keywords, places, anchors = _keywords(about["descriptiveKeywords"] + about["keywords"])
    boxes, spans = _extents(about["extent"], reading)
    start, end, ongoing = reading.period(spans)
    described = _dates(top["dateInfo"], reading)
    stamp = reading.date(_first(top["dateStamp"])) or described.get("revised") or described.get("created") or ""
    territories = [uri.removeprefix(TERRITORIES) for uri in anchors.values() if uri.startswith(TERRITORIES)]
    return Record(
        kind=Kind.METADATA,
        identifier=_first(top["fileIdentifier"]) or _first(_inside(top["metadataIdentifier"])["code"]),
        title=title,
        abstract=abstract,
        translations=_translations(top, citation["title"], about["abstract"], (title, abstract)),
        keywords=keywords,
        anchors=tuple(anchors.items()),
        topics=distinct(map(value, about["topicCategory"])),
        places=places,
        type=_first(top["hierarchyLevel"]) or _first(_below(top["metadataScope"], "resourceScope")),
        formats=distinct(map(_format, _below(top["distributionInfo"], "MD_Format"))),
        parent=_first(top["parentIdentifier"])
        or "".join(each.get("uuidref", "") for each in top["parentMetadata"][:1]),
        resource_ids=distinct(_first(_inside([each])["code"]) for each in citation["identifier"]),
        language=_first(top["language"]) or _first(_below(top["defaultLocale"], "language")),
        parties=parties(citation["citedResponsibleParty"] + about["pointOfContact"]),
        contacts=parties(top["contact"]),
        bbox=around(boxes),
        start=start,
        end=end,
        ongoing=ongoing,
        dates=Dates(**_dates(citation["date"], reading), described=stamp),
        lineage=_first(_below(top["dataQualityInfo"] + top["resourceLineage"], "statement")),
        links=links(_below(top["distributionInfo"], "onLine"))
        or links(_below(about["containsOperations"], "connectPoint")),
        licence=_licence(about["resourceConstraints"]),
        attribution="; ".join(distinct(map(value, about["credit"]))),
        station=Station(country=territories[0]) if len(territories) == 1 else Station(),
    )


def _translations(
    top: Properties, titles: list[Element], abstracts: list[Element], own: tuple[str, str]
) -> tuple[Translation, ...]:
    texts: defaultdict[str, list[str]] = defaultdict(lambda: ["", ""])
    for place, holders in enumerate((titles, abstracts)):
        for each in chain.from_iterable(map(_localised, holders)):
            if own_text(each) not in ("", own[place]):
                texts[each.get("locale", "").lstrip("#")][place] = own_text(each)
    if not texts:
        return ()
    locales = _below(top["locale"] + top["otherLocale"] + top["defaultLocale"], "PT_Locale")
    languages = {each.get("id"): _first(_below([each], "languageCode", "language")) for each in locales}
    return tuple(
        Translation(languages.get(locale) or locale.lower().removeprefix("locale-"), *pair)
        for locale, pair in texts.items()
    )


def _keywords(groups: list[Element]) -> tuple[tuple[str, ...], tuple[str, ...], dict[str, str]]:
    """All of them in all languages, those that are places, and their URIs."""
    keywords, places, anchors = list[str](), list[str](), dict[str, str]()
    for group in groups:
        found = _inside([group])
        words = list(map(value, found["keyword"]))
        if _first(found["type"]) == "place":
            places += words
        for word, holder in zip(words, found["keyword"], strict=True):
            keywords += (word, *map(own_text, _localised(holder)))
            if len(holder) and (uri := holder[0].get(XLINK_HREF, "").strip()):
                anchors[word or uri] = uri
    return distinct(keywords), distinct(places), anchors


def _extents(holders: list[Element], reading: Reading) -> tuple[list[Box | None], list[tuple[str, str]]]:
    boxes, spans = list[Box | None](), list[tuple[str, str]]()
    for each in _below(holders, "EX_GeographicBoundingBox", "EX_TemporalExtent", "EX_SpatialTemporalExtent"):
        parts = children(each)
        if name(each) != "EX_GeographicBoundingBox":
            spans += (span(time) for holder in parts["extent"] for time in holder)
        elif _first(parts["extentTypeCode"]) not in ("0", "false"):  # an area that the resource leaves out
            boxes.append(reading.box([_first(parts[side]) for side in _SIDES]))
    spans += [("", "now")] * any(
        each.get("indeterminatePosition") == "after" for each in _below(holders, "endPosition")
    )
    return boxes, spans


def span(time: Element) -> tuple[str, str]:
    """The start and end of a GML period or instant, of either GML version."""
    edges = {}
    for position in _below([time], "beginPosition", "endPosition", "timePosition"):
        edge = name(position) if name(position) != "timePosition" else name(position.getparent().getparent())
        edges[edge.removesuffix("Position")] = (own_text(position), position.get("indeterminatePosition"))
    if name(time) == "TimeInstant":
        text = next(iter(edges.values()), ("",))[0]
        return text, text
    (start, _), (end, vaguely) = edges.get("begin", ("", None)), edges.get("end", ("", None))
    return start, "now" if vaguely == "now" else end


def _dates(holders: list[Element], reading: Reading) -> dict[str, str]:
    """The latest of each kind."""
    found: dict[str, str] = {}
    for holder in holders:
        parts = _inside([holder])
        if event := _EVENTS.get(_first(parts["dateType"])):
            found[event] = max(found.get(event, ""), reading.date(_first(parts["date"])))
    return found


def parties(holders: list[Element]) -> tuple[Party, ...]:
    found = []
    for holder in holders:
        facts: dict[str, Element] = {}
        for each in holder.iter(*_OF_A_PARTY):
            key = name(each)
            if key == "name":  # ISO 19115-3 names organisations and people alike
                key = name(each.getparent()).rpartition("_")[2].lower() + "Name"
            facts.setdefault(key, each)
        texts = defaultdict(str, {key: value(each) for key, each in facts.items()})
        organisation, person = texts["organisationName"], texts["individualName"]
        if organisation or person or texts["electronicMailAddress"]:
            aliases = map(own_text, _localised(facts["organisationName"])) if organisation else ()
            found.append(
                Party(
                    organisation,
                    texts["role"] or "pointOfContact",
                    person,
                    texts["electronicMailAddress"],
                    texts["linkage"],
                    distinct(alias for alias in aliases if alias != organisation),
                )
            )
    return tuple(dict.fromkeys(found))


def links(holders: Iterable[Element]) -> tuple[Link, ...]:
    resources = (_inside([holder]) for holder in holders)
    found = (Link(*(_first(each[key]) for key in ("linkage", "name", "protocol", "description"))) for each in resources)
    return tuple(dict.fromkeys(link for link in found if link.url))


def _format(element: Element) -> str:
    return _first(_below([element], "name", "title"))


def _licence(constraints: list[Element]) -> str:
    """Every stated term of use, with the address of each that has one."""
    terms = []
    for holder in _below(constraints, "useLimitation", "otherConstraints", "useConstraints", "accessConstraints"):
        text, uri = value(holder), holder[0].get(XLINK_HREF, "") if len(holder) else ""
        if name(holder) in ("useConstraints", "accessConstraints"):
            text = (
                f"{name(holder).removesuffix('Constraints')}: {text}" if text not in ("", "otherRestrictions") else ""
            )
        terms.append(f"{text} ({uri})" if text and uri and uri not in text else text or uri)
    return "; ".join(distinct(terms))
