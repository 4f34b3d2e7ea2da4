"""Reading WIGOS metadata (WMDR 1.0 and its release candidates): one record for each facility."""

from broker.formats.metadata import iso
from broker.formats.metadata.reading import Reading
from broker.formats.points import number
from broker.formats.tree import XLINK_HREF, Element, children, own_text
from broker.model.record import WIGOS_ID, Dates, Kind, Record, Station
from broker.model.station_ids import declared_id
from broker.model.text import distinct


def read(facility: Element, reading: Reading) -> Record:
    parts = children(facility)

    def first(name: str) -> str:
        return next(filter(None, map(own_text, parts[name])), "")

    # A station with several identifiers lists them with commas, the main one first.
    codes = distinct(code.strip().rpartition("/")[2] for code in first("identifier").split(","))
    code, title = next(iter(codes), ""), first("name")
    latitude, longitude, elevation = [*_position(_current(parts["geospatialLocation"])), "", "", ""][:3]
    box = reading.box([longitude, latitude] * 2)
    start, end, _ = reading.period([(first("dateEstablished"), first("dateClosed"))])
    observed = distinct(each.get(XLINK_HREF, "") for each in facility.iter("{*}observedProperty"))
    document = next(facility.iterancestors("{*}WIGOSMetadataRecord"), facility)
    header = children(document.find("{*}headerInformation/{*}Header"))
    return Record(
        kind=Kind.METADATA,
        identifier=code,
        title=title,
        abstract=" ".join(own_text(each.find(".//{*}description")) for each in parts["description"]).strip(),
        keywords=distinct(_code(each, "programAffiliation") for each in parts["programAffiliation"]),
        anchors=tuple(zip(observed, observed, strict=True)),
        type="collectionHardware",
        resource_ids=codes,
        parties=iso.parties(parts["responsibleParty"]),
        contacts=iso.parties(header["recordOwner"]),
        bbox=box,
        start=start,
        end=end,
        dates=Dates(described=reading.date("".join(map(own_text, header["fileDateTime"])))),
        links=iso.links(parts["onlineResource"]),
        station=Station(
            code,
            title,
            longitude=box and box.west,
            latitude=box and box.south,
            elevation=number(elevation),
            country=_code(_current(parts["territory"]), "territoryName"),
            wigos_id=code if WIGOS_ID.fullmatch(code) else "",
            wmo_region=_code(facility, "wmoRegion"),
            ids=distinct(declared_id("wigos", other) for other in codes[1:]),
        ),
    )


def _current(versions: list[Element]) -> Element | None:
    """A station's history lists each place that it has stood in."""
    return max(reversed(versions), key=_since, default=None)


def _since(version: Element) -> str:
    return own_text(version.find(".//{*}beginPosition"))


def _position(location: Element | None) -> list[str]:
    found = None if location is None else next(location.iter("{*}pos", "{*}coordinates"), None)
    return own_text(found).replace(",", " ").split()


def _code(holder: Element | None, name: str) -> str:
    found = () if holder is None else (each.get(XLINK_HREF, "") for each in holder.iterdescendants(f"{{*}}{name}"))
    return next(filter(None, found), "").rpartition("/")[2]
