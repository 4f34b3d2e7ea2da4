"""Reading Dublin Core: CSW's records, oai_dc, and any other element that holds its terms."""

import re
from collections import defaultdict

from broker.formats.axes import latitude_first
from broker.formats.metadata.reading import Reading, around
from broker.formats.tree import Element, children, name, own_text
from broker.model.errors import UsageError
from broker.model.record import Box, Dates, Kind, Link, Party, Record, Translation
from broker.model.text import distinct

NAMESPACES = ("{http://purl.org/dc/elements/1.1/}", "{http://purl.org/dc/terms/}")
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_RESOURCE = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}resource"
_ROLES = {"creator": "originator", "publisher": "publisher", "contributor": "author", "rightsHolder": "owner"}
_LIMITS = ("westlimit", "southlimit", "eastlimit", "northlimit")
_INTERVAL = re.compile(r"(\d{4}[\dT:.Z+-]*|\.\.)?/(\d{4}[\dT:.Z+-]*|\.\.|now)?")


def read(root: Element, reading: Reading) -> Record:
    terms = children(root)

    def every(*names: str) -> tuple[str, ...]:
        return distinct(own_text(each) or each.get(_RESOURCE, "") for term in names for each in terms[term])

    def first(*names: str) -> str:
        return next(iter(every(*names)), "")

    places, spans = [], []
    boxes = [_corners(each, reading) for each in terms["BoundingBox"] + terms["WGS84BoundingBox"]]
    for text in every("spatial", "coverage", "temporal"):
        parts = {key.lower(): value.strip() for key, value in re.findall(r"(\w{1,20}) ?=([^;]*)", text)}
        if "northlimit" in parts or {"north", "east"} <= parts.keys():  # a DCMI Box or Point
            sides = _LIMITS if "northlimit" in parts else ("east", "north") * 2
            boxes.append(None if "projection" in parts else reading.box([parts.get(side, "") for side in sides]))
        elif "start" in parts or "end" in parts:
            spans.append((parts.get("start", ""), parts.get("end", "")))
        elif interval := _INTERVAL.fullmatch(text):
            spans.append((interval[1] or "", interval[2] or ""))
        elif text in every("temporal"):
            spans.append((text, text))
        else:
            places.append(text)
    start, end, ongoing = reading.period(spans)
    identifier, *others = every("identifier") or ("",)
    title, abstract = first("title"), first("abstract", "description")
    return Record(
        kind=Kind.METADATA,
        identifier=identifier,
        title=title,
        abstract=abstract,
        translations=_translations(terms["title"], terms["abstract"] + terms["description"], (title, abstract)),
        keywords=every("subject"),
        places=tuple(places),
        type=first("type"),
        formats=every("format"),
        parent=first("isPartOf"),
        relations=tuple(each for each in every("relation") if not each.startswith(("http:", "https:"))),
        resource_ids=tuple(others),
        language=first("language"),
        parties=tuple(Party(text, role) for term, role in _ROLES.items() for text in every(term)),
        bbox=around(boxes),
        start=start,
        end=end,
        ongoing=ongoing,
        dates=Dates(
            created=reading.date(first("created")),
            published=reading.date(first("issued")),
            other=reading.date(first("date")),
            described=reading.date(first("modified")),
        ),
        lineage=first("source", "provenance"),
        links=_links(terms["references"] + terms["URI"], terms["identifier"] + terms["relation"]),
        licence="; ".join(every("rights", "license", "accessRights")),
        attribution=first("bibliographicCitation"),
    )


def _links(references: list[Element], perhaps: list[Element]) -> tuple[Link, ...]:
    addresses = [each for each in perhaps if own_text(each).startswith(("http:", "https:"))]
    found = (
        Link(
            own_text(each),
            each.get("name", ""),
            each.get("protocol") or each.get("scheme", ""),
            each.get("description", ""),
        )
        for each in references + addresses
    )
    return tuple(dict.fromkeys(link for link in found if link.url))


def _translations(titles: list[Element], abstracts: list[Element], own: tuple[str, str]) -> tuple[Translation, ...]:
    """Further texts are kept too where they name no language, as they can still be searched."""
    texts: defaultdict[tuple[str, int], list[str]] = defaultdict(lambda: ["", ""])
    for place, elements in enumerate((titles, abstracts)):
        for number, each in enumerate(elements):
            if own_text(each) not in ("", own[place]):
                key = each.get(_LANGUAGE, ""), 0
                texts[(key[0], number) if texts[key][place] else key][place] = own_text(each)
    return tuple(Translation(language, *pair) for (language, _), pair in texts.items())


def _corners(element: Element, reading: Reading) -> Box | None:
    corners = children(element)
    lower, upper = (" ".join(map(own_text, corners[each])).split()[:2] for each in ("LowerCorner", "UpperCorner"))
    crs, order = element.get("crs", "").strip(), reading.options.axis_order
    try:
        # A box that names no system is in WGS84BoundingBox's order.
        swapped = name(element) == "BoundingBox" and bool(crs) and latitude_first(crs)
    except UsageError as error:
        reading.warnings.append(f"the box is left out: {error}")
        return None
    step = -1 if (order == "lat-lon" if order else swapped) else 1
    return reading.box([*lower[::step], *upper[::step]])
