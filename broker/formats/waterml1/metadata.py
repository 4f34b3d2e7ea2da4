"""Sites, variables and series catalogues. Local names hide most of what differs between 1.0 and 1.1."""

import html
from collections.abc import Iterable
from datetime import UTC, datetime
from math import isnan
from typing import NamedTuple
from xml.etree.ElementTree import Element

from msgspec.structs import replace

from broker.formats.clock import offset_minutes, parse_stamp
from broker.formats.plausible import plausible
from broker.formats.points import located, number
from broker.formats.xml import first, text
from broker.model.errors import FormatError, UsageError
from broker.model.record import Party, Record, Station, Statistic, Variable
from broker.model.station_ids import labelled_ids
from broker.model.time import offset_text, parse_duration, parse_zone

# The statistic codes of the USGS. All but 00011 describe a day.
USGS_STATISTICS = {
    "00001": Statistic.MAXIMUM,
    "00002": Statistic.MINIMUM,
    "00003": Statistic.MEAN,
    "00006": Statistic.TOTAL,
    "00007": Statistic.MODE,
    "00008": Statistic.MEDIAN,
    "00009": Statistic.STANDARD_DEVIATION,
    "00010": Statistic.VARIANCE,
    "00011": Statistic.INSTANTANEOUS,
}
# What values cite, and the field of the record that each one's code goes into.
CITED = {"method": "method", "source": "origin", "qualitycontrollevel": "quality_level"}
_NOT_STATED = {"", "unknown", "not applicable", "not relevant", "no method specified", "none"}
_ABBREVIATION = ("unitabbreviation", "unitabreviation", "unitsabbreviation", "@unitsabbreviation", "@unitabbreviation")


class Site(NamedTuple):
    station: Station
    position_error: str
    keeps_summer_time: bool


def notes(element: Element | None) -> dict[str, str]:
    """Notes and properties, by lower-case title."""
    return {
        text(child, "@name", "@title").lower(): text(child, "")
        for child in ([] if element is None else list(element))
        if child.tag in ("note", "siteproperty", "variableproperty")
    }


def stated(words: str) -> str:
    return "" if words.lower() in _NOT_STATED else words


def read_site(info: Element | None) -> Site:
    minutes = offset_minutes(text(info, "timezoneinfo/defaulttimezone@zoneoffset", "timezoneinfo/defaulttimezone"))
    station = Station(
        code=text(info, "sitecode", "datasetidentifier"),
        name=html.unescape(text(info, "sitename", "datasetdescription")),
        network=text(info, "sitecode@network"),
        elevation=None if (height := number(text(info, "elevation_m"))) == -9999 else height,
        datum=stated(text(info, "verticaldatum")),
        country=notes(info).get("country", ""),
        zone="" if isnan(minutes) else offset_text(int(minutes)),
        ids=labelled_ids([*_labelled_codes(info), *notes(info).items()]),
    )
    longitude, latitude = text(info, ".//longitude"), text(info, ".//latitude")
    placed = located(station, number(longitude), number(latitude))
    error = f"latitude {latitude!r} and longitude {longitude!r} are not a position"
    return Site(
        placed or station,
        error if not placed and {longitude, latitude} - {"", "NaN"} else "",
        text(info, "timezoneinfo@siteusesdaylightsavingstime").lower() in ("true", "1"),
    )


def _labelled_codes(info: Element | None) -> list[tuple[str, str]]:
    codes = () if info is None else info.findall("sitecode")
    return [(text(code, label), text(code, "")) for code in codes for label in ("@network", "@agencycode")]


def read_variable(element: Element | None, values: Element | None = None) -> Variable:
    if element is None:
        raise FormatError("a series has no variable element")
    unit_of_time = text(element, "timescale/unit/unitname", "timesupport/unit/unitname")
    if text(values, "units/unittype") == "Time" or (unit_of_time and text(values, "units/unitname") == unit_of_time):
        values = None  # some servers put the unit of the step where the unit of the values belongs
    names = [name for holder in (element, values) if holder is not None for name in _unit_names(holder)]
    option = first(element, "options/option[@name='Statistic']")
    usgs = USGS_STATISTICS.get(text(option, "@optioncode"), Statistic.UNKNOWN)
    statistic = usgs or Statistic.named(text(element, "datatype")) or Statistic.named(text(option, ""))
    scale = first(element, "timescale", "timesupport")
    interval = _duration(scale, "timesupport", "timeinterval") or ("P1D" if usgs.aggregates else "")
    regular = text(scale, "@isregular").lower() in ("true", "1") or usgs.aggregates
    speciation, extra = stated(text(element, "speciation")), notes(element)
    return Variable(
        code=text(element, "variablecode"),
        name=html.unescape(text(element, "variablename")),
        description=html.unescape(text(element, "variabledescription")),
        medium=stated(text(element, "samplemedium")),
        written_unit=names[0] if names else "",
        unit_mentions=tuple(dict.fromkeys(name for name in names[1:] if name != names[0])),
        statistic=statistic,
        step=_duration(scale, "timespacing") or (interval if regular else ""),
        interval=interval,
        datum=extra.get("datum", ""),
        basis=extra.get("basis") or (speciation and f"as {speciation}"),
    )


def _unit_names(holder: Element) -> Iterable[str]:
    """Abbreviations first. A numeric code means nothing outside its own server."""
    unit = first(holder, "unit", "units")
    names = (
        text(unit, *_ABBREVIATION),
        text(holder, "@unitsabbreviation"),
        "" if (code := text(unit, "unitcode", "@unitscode")).isdigit() else code,
        text(unit, "unitname", ""),
    )
    return (html.unescape(name) for name in names if stated(name))


def _duration(scale: Element | None, *paths: str) -> str:
    if scale is None or not number(amount := text(scale, *paths)):
        return ""
    unit = first(scale, "unit", "units")
    for name in (text(unit, "unitname", "unitdescription", ""), text(unit, *_ABBREVIATION)):
        try:
            return str(parse_duration(f"{amount} {name.lower().removeprefix('common ')}"))
        except UsageError:
            continue
    return ""


def nodata(variable: Element | None) -> list[float]:
    codes = () if variable is None else variable.findall("nodatavalue")
    return [code for element in codes if (code := number(text(element, ""))) is not None]


def aliases(element: Element | None, name: str) -> tuple[str, ...]:
    """What a method, source or quality level goes by, its main code first. Values may cite any of them."""
    paths = [f"@{name}id", f"{name}code", f"@{name}code"]
    if name == "qualitycontrollevel":
        paths = [*paths[1:], paths[0], "definition", ""]
    return tuple(dict.fromkeys(code for path in paths if (code := text(element, path))))


def describe(
    station: Station, variable: Variable, method: Element | None, source: Element | None, level: Element | None
) -> Record:
    organisation = stated(text(source, "organization"))
    party = Party(
        organisation or stated(text(source, "sourcedescription")),
        person=stated(text(source, "contactinformation/contactname")),
        email=stated(text(source, "contactinformation/email")),
        url=stated(text(source, "sourcelink")),
    )
    return Record(
        abstract=stated(text(source, "metadata/abstract", "sourcedescription")),
        topics=tuple(filter(None, [stated(text(source, "metadata/topiccategory"))])),
        parties=(party,) if party.organisation else (),
        lineage=stated(text(method, "methoddescription")),
        attribution=stated(text(source, "citation")) or organisation,
        station=station,
        variable=variable,
        method=next(iter(aliases(method, "method")), ""),
        origin=next(iter(aliases(source, "source")), ""),
        quality_level=next(iter(aliases(level, "qualitycontrollevel")), ""),
    )


def read_catalogue_series(series: Element, info: Element, site: Site, timezone: str) -> Record:
    """One `series` of a site's catalogue."""
    variable = read_variable(series.find("variable"))
    if not variable.statistic:
        variable = replace(variable, statistic=Statistic.named(text(series, "datatype")))
    record = describe(site.station, variable, *map(series.find, CITED))
    zone = ("" if site.keeps_summer_time else site.station.zone) or timezone
    start, end = (_moment(series.find("variabletimeinterval"), edge, variable, zone) for edge in ("begin", "end"))
    places = notes(info)
    keywords = (
        text(series, "variable/generalcategory"),
        *(places.get(key, "") for key in ("state", "county", "river")),
    )
    return plausible(replace(record, start=start, end=end, keywords=tuple(filter(stated, keywords))))


def _moment(period: Element | None, edge: str, variable: Variable, zone: str) -> datetime | None:
    written, utc = text(period, f"{edge}datetime", "timesingle"), text(period, f"{edge}datetimeutc")
    dated = parse_duration(variable.interval).daily_or_longer
    if not (chosen := (written or utc) if dated else (utc or written)):
        return None
    moment, offset, *_ = parse_stamp(chosen)
    if dated:
        return datetime(moment.year, moment.month, moment.day)
    if not isnan(offset):
        zone = offset_text(int(offset))
    elif utc:
        return moment.replace(tzinfo=UTC)
    return moment.replace(tzinfo=parse_zone(zone)).astimezone(UTC) if zone else moment
