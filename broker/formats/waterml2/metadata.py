"""The station, the variable and the method of an observation, wherever its producer put them."""

import re
from math import isnan
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from msgspec.structs import replace

from broker.formats.clock import offset_minutes
from broker.formats.points import located, number
from broker.formats.xml import first, text
from broker.model.errors import UsageError
from broker.model.options import ReadOptions
from broker.model.record import Party, Record, Station, Statistic, Variable
from broker.model.station_ids import labelled_ids
from broker.model.time import offset_text, parse_duration

# Parameters that set a series apart from others of its station and variable.
_TELLING = re.compile("analysis|ensemble|member|offering|depth|height|speciation|variant")
_RECLAMATION_SERIES = re.compile(r"RWIS\.Ts\.(.+):(\w+)\.(\w+)\.(.+)\.([^.]+)")


class Document:
    """Follows references within a document."""

    def __init__(self, root: Element) -> None:
        self.root = root
        self._by_reference = {f"#{element.get('id')}": element for element in root.iterfind(".//*[@id]")}
        for point in root.iter("monitoringpoint"):
            self._by_reference.setdefault(text(point, "identifier"), point)
        self._by_reference.pop("", None)
        # The US Bureau of Reclamation describes its sites and parameters in elements of its own.
        self.sites = {text(site, "siteid"): site for site in root.iterfind(".//sitesmetadata/site")}
        names = (text(each, "name") for each in root.iterfind(".//parametersmetadata/parameter"))
        self.parameter_names = {name.replace(" ", ""): name for name in names}

    def target(self, holder: Element | None) -> Element | None:
        """What a property holds or points to."""
        if holder is None:
            return None
        return holder[0] if len(holder) else self._by_reference.get(text(holder, "@href"))


def last_segment(reference: str) -> str:
    return unquote(re.split("[/#=]", reference.rstrip("/"))[-1])


def parameters(*holders: Element | None) -> dict[str, str]:
    """Named values, by lower-case name."""
    return {
        (
            text(parameter, "@title") or text(named, "name@title") or last_segment(text(named, "name@href"))
        ).lower(): text(named, "value", "value/*", "value@title", "value@href")
        for holder in holders
        if holder is not None
        for parameter in holder.findall("parameter")
        for named in parameter.findall("namedvalue")
    }


def unit_name(code: str) -> str:
    return re.sub("^urn:.*:", "", code)


def duration(written: str) -> str:
    try:
        return str(parse_duration(written))
    except UsageError:
        return ""


def describe(document: Document, observation: Element, timeseries: Element, options: ReadOptions) -> Record:
    """The record, but for what the points' own metadata say."""
    if reclamation := _RECLAMATION_SERIES.fullmatch(text(timeseries, "@id")):
        return _reclamation(document, *reclamation.groups())
    station, warnings = station_at(document, observation.find("featureofinterest"), options, observation)
    procedure = observation.find("procedure")
    process = document.target(procedure)
    named = parameters(observation, process)
    observed = observation.find("observedproperty")
    code = text(observed, "@observedproperty") or unquote(_reference(observed))
    entry = document.target(observed)
    organisations = (text(observation, "metadata//organisationname/*"), text(process, "operator//organisationname/*"))
    return Record(
        parties=tuple(Party(name) for name in dict.fromkeys(organisations) if name),
        lineage=text(procedure, "@title") or text(process, "comment", "processtype@title"),
        station=station,
        variable=Variable(
            code=text(entry, "identifier") or code,
            name=text(observed, "@title") or text(entry, "name") or last_segment(code),
            medium=named.get("medium")
            or named.get("samplemedium")
            or text(observation, "metadata//sampledmedium@title"),
            statistic=Statistic.named(_statistic_name(process, named)),
            step=duration(
                text(timeseries, "metadata/*/spacing")
                or named.get("step")
                or text(observation, "metadata//intendedobservationspacing")
            ),
            interval=duration(text(process, "aggregationduration", "aggregationperiod")),
            datum=named.get("datum") or text(process, "verticaldatum@title", "verticaldatum@href"),
            basis=named.get("basis", ""),
        ),
        method=unquote(text(procedure, "@href").lstrip("#"))
        or text(process, "identifier", "processreference@href")
        or _usgs_method(process),
        quality_level=named.get("qualitycontrollevel", ""),
        origin=named.get("origin", ""),
        variant=" ".join(value for name, value in named.items() if _TELLING.search(name)),
        warnings=warnings,
    )


def _reference(holder: Element | None) -> str:
    """A link that names nothing, such as an agency's home page, would make all its series one."""
    link = text(holder, "@href")
    return "" if re.fullmatch(r"https?://[^/]+/?|#|.*[/:](nil/.*|unknown)|unknown", link, re.IGNORECASE) else link


def _statistic_name(process: Element | None, named: dict[str, str]) -> str:
    usgs = None if process is None else process.find("parameter[@title='Statistic']")
    return text(usgs, "namedvalue/name@title") or named.get("statistic", "")


def _usgs_method(process: Element | None) -> str:
    match = re.fullmatch(r"process\.\w+\.\w+\.\d{5}\.(\d+)\.\d{5}", text(process, "@id"))
    return match[1] if match else ""


def _reclamation(document: Document, code: str, interval: str, statistic: str, name: str, unit: str) -> Record:
    site = document.sites.get(code)
    station = Station(code, text(site, "description"))
    name, step = document.parameter_names.get(name, name), duration(interval)
    return Record(
        station=located(station, number(text(site, "longitude")), number(text(site, "latitude"))) or station,
        variable=Variable(
            name, name, unit_mentions=(unit,), statistic=Statistic.named(statistic), step=step, interval=step
        ),
    )


def station_at(
    document: Document, feature: Element | None, options: ReadOptions, observation: Element | None = None
) -> tuple[Station, tuple[str, ...]]:
    """The station that a property holds or points to, and what is wrong with it."""
    point, reference = document.target(feature), _reference(feature)
    name = text(feature, "@title") or text(point, "name", "sampledfeature@title")
    name = name or text(point, "descriptionreference@title")
    network, code = unquote(text(point, "identifier@codespace")), text(point, "identifier")
    if not code and reference[:1] not in ("", "#"):
        code = reference
    if asked := re.search(
        r"[?&](?:sites?|site_no|location)=([^&#]+)", code or text(point, "descriptionreference@href")
    ):
        code = unquote(asked[1])
    if match := re.fullmatch(r"(https?://[^?#]+)/([^/?#]+)", code):
        network, code = match[1], unquote(match[2])
    code = code or text(observation, "observedproperty@monitoringpoint") or name or text(point, "@id") or reference
    minutes = offset_minutes(text(point, "timezone/*/zoneoffset"))
    codes = () if point is None else (*point.findall("identifier"), *point.findall("name"))
    labelled = [(unquote(text(each, "@codespace")), re.sub("^https?://.*/", "", text(each, ""))) for each in codes]
    station = Station(
        code=code,
        name=name,
        network=network,
        datum=text(point, "verticaldatum@title", "verticaldatum@href"),
        country=parameters(point).get("country", ""),
        zone="" if isnan(minutes) else offset_text(int(minutes)),
        ids=labelled_ids([*labelled, *parameters(point).items()]),
    )
    position = None if point is None else first(point, "shape//pos", "shape//coordinates")
    if position is None or not text(position, ""):
        return station, ()
    system = text(position, "@srsname") or text(point, "shape/*@srsname")
    x, y, height = [*map(number, text(position, "").replace(",", " ").split()), None, None][:3]
    longitude_first = options.axis_order == "lon-lat" or (
        not options.axis_order and ("CRS84" in system.upper() or abs(x or 0) > 90)
    )
    placed = located(replace(station, elevation=height), *((x, y) if longitude_first else (y, x)))
    return placed or station, () if placed else (f"{text(position, '')!r} is not a position in degrees",)


def check_axis_order(record: Record) -> Record:
    """Drop a position whose axes look swapped: far east of its own time zone, yet inside it the other way round."""
    station, minutes = record.station, offset_minutes(record.station.zone)
    if not minutes or station.longitude is None or station.latitude is None or abs(station.longitude) > 90:
        return record
    if station.longitude * 4 - minutes >= 120 and abs(station.latitude * 4 - minutes) <= 60:
        warning = (
            f"latitude {station.latitude} and longitude {station.longitude} do not fit the zone {station.zone} "
            "and may be swapped, so the position is left out; set axis_order to lat-lon or lon-lat"
        )
        station = replace(station, longitude=None, latitude=None)
        return replace(record, station=station, warnings=(*record.warnings, warning))
    return record
