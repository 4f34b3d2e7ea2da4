"""Generated ISO 19139 records, of the size and shape that national catalogues hold."""

import random
import uuid
from itertools import accumulate
from pathlib import Path

SYLLABLES = "ba ra na lo ve ti sa mu ko de an or el ju pa ri go zu ne fi".split()
THEMES = (
    *("river discharge", "débit", "precipitation", "water level", "land cover"),
    *("geology", "soil", "elevation", "bathymetry", "orthophoto"),
)
_LISTS = "http://standards.iso.org/iso/19139/resources/gmxCodelists.xml"


def _text(name: str, value: str) -> str:
    return f"<gmd:{name}><gco:CharacterString>{value}</gco:CharacterString></gmd:{name}>\n"


def _code(name: str, kind: str, value: str) -> str:
    code = f'<gmd:{kind} codeList="{_LISTS}#{kind}" codeListValue="{value}">{value}</gmd:{kind}>'
    return f"<gmd:{name}>{code}</gmd:{name}>\n"


def _in(names: str, content: str) -> str:
    for name in reversed(names.split()):
        content = f"<gmd:{name}>\n{content}</gmd:{name}>\n"
    return content


def _party(number: int, role: str) -> str:
    address = _in("contactInfo CI_Contact address CI_Address", _text("electronicMailAddress", f"a{number}@example.org"))
    name = _text("organisationName", f"Generated agency {number}")
    return _in("CI_ResponsibleParty", name + address + _code("role", "CI_RoleCode", role))


def vocabulary() -> list[str]:
    """The commonest first."""
    chance = random.Random(0)
    return list(dict.fromkeys("".join(chance.choices(SYLLABLES, k=chance.randint(3, 5))) for _ in range(80_000)))


def write_records(folder: Path, count: int) -> list[str]:
    """One file each. Gives their identifiers."""
    chance, words, identifiers = random.Random(1), vocabulary(), []
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def phrase(length: int) -> str:
        return " ".join(chance.choices(words, cum_weights=weights, k=length))

    for number in range(count):
        identifiers.append(identifier := str(uuid.UUID(int=chance.getrandbits(128))))
        theme, agency, first = chance.choice(THEMES), chance.randrange(200), chance.randint(1900, 2015)
        west, south = chance.uniform(-180, 175), chance.uniform(-60, 70)
        sides = (west, west + chance.uniform(0.1, 5), south, south + chance.uniform(0.1, 5))
        names = ("westBoundLongitude", "eastBoundLongitude", "southBoundLatitude", "northBoundLatitude")
        box = "".join(
            _in(name, f"<gco:Decimal>{side:.4f}</gco:Decimal>") for name, side in zip(names, sides, strict=True)
        )
        period = (
            f'<gml:TimePeriod gml:id="t{number}"><gml:beginPosition>{first}-01-01</gml:beginPosition>'
            f"<gml:endPosition>{chance.randint(first, 2022)}-12-31</gml:endPosition></gml:TimePeriod>"
        )
        day = f"<gco:Date>{chance.randint(2005, 2022)}-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}</gco:Date>"
        date = _in("date CI_Date", _in("date", day) + _code("dateType", "CI_DateTypeCode", "publication"))
        keywords = "".join(_text("keyword", each) for each in (theme, *phrase(4).split()))
        about = (
            _in("citation CI_Citation", _text("title", f"{theme.capitalize()} of {phrase(5).title()}") + date)
            + _text("abstract", f"Generated. {theme.capitalize()} near {phrase(60)}.")
            + _in("pointOfContact", _party(agency, "originator"))
            + _in("descriptiveKeywords MD_Keywords", keywords + _code("type", "MD_KeywordTypeCode", "theme"))
            + _in("resourceConstraints MD_LegalConstraints", _text("useLimitation", "CC BY 4.0"))
            + _text("language", "eng")
            + _in("topicCategory", "<gmd:MD_TopicCategoryCode>inlandWaters</gmd:MD_TopicCategoryCode>")
            + _in(
                "extent EX_Extent",
                _in("geographicElement EX_GeographicBoundingBox", box)
                + _in("temporalElement EX_TemporalExtent extent", period),
            )
        )
        link = _in("linkage", f"<gmd:URL>https://example.org/{identifier}.zip</gmd:URL>") + _text(
            "protocol", "WWW:LINK"
        )
        content = (
            _text("fileIdentifier", identifier)
            + _text("language", "eng")
            + _code("hierarchyLevel", "MD_ScopeCode", "series" if number % 20 == 0 else "dataset")
            + _in("contact", _party(agency, "pointOfContact"))
            + _in("dateStamp", day)
            + _text("metadataStandardName", "ISO 19115")
            + _in("identificationInfo MD_DataIdentification", about)
            + _in(
                "distributionInfo MD_Distribution transferOptions MD_DigitalTransferOptions onLine CI_OnlineResource",
                link,
            )
        )
        path = folder / f"{number // 1000:03}" / f"{identifier}.xml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            '<?xml version="1.0" encoding="UTF-8"?>\n<gmd:MD_Metadata xmlns:gmd="http://www.isotc211.org/2005/gmd" '
            'xmlns:gco="http://www.isotc211.org/2005/gco" xmlns:gml="http://www.opengis.net/gml/3.2">\n'
            f"{content}</gmd:MD_Metadata>\n",
            encoding="utf-8",
        )
    return identifiers
