"""The requests of transactional SOS 2.0."""

import hashlib
import re
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from broker.formats import tree, waterml2
from broker.formats.points import number
from broker.formats.tree import XLINK_HREF, Element, own_text
from broker.model.errors import BadParameter, FormatError, summarise
from broker.model.options import ReadOptions
from broker.model.sensor import Reference, Sensor, Subject
from broker.model.series import TimeSeries

DESCRIPTION_FORMATS = (
    "http://www.opengis.net/waterml/2.0/observationProcess",
    "http://www.opengis.net/sensorml/2.0",
    "http://www.opengis.net/sensorML/1.0.1",
)
MAX_NAME, MAX_DESCRIPTION = 1000, 1 << 20
_ANY_SPACE, _LOCAL = re.compile(r"~(\w+)"), r"*[local-name() = '\1']"
_AXES = {"x": 0, "easting": 0, "longitude": 0, "lon": 0, "y": 1, "northing": 1, "latitude": 1, "lat": 1}


def _first(root: Element, *paths: str) -> str:
    """Of XPaths whose elements, written as ~name, may be in any namespace."""
    found = (root.xpath(f"normalize-space({_ANY_SPACE.sub(_LOCAL, each)})") for each in paths)
    return str(next(filter(None, found), ""))


def _name(parameter: str, text: str) -> str:
    if not 0 < len(text) <= MAX_NAME:
        code = "" if text else "MissingParameterValue"
        raise BadParameter(parameter, f"{parameter} is needed, with at most {MAX_NAME:,} characters", code)
    return text


def read_sensor(request: Element) -> Sensor:
    """One with no identifier is named after its description, so a repeated request does not double it."""
    format = own_text(request.find("{*}procedureDescriptionFormat"))
    if not (known := [each for each in DESCRIPTION_FORMATS if each.lower() == format.lower()]):
        choices = " or ".join(DESCRIPTION_FORMATS)
        raise BadParameter("procedureDescriptionFormat", f"procedureDescriptionFormat is {choices}")
    if (root := request.find("{*}procedureDescription/*")) is None or len(text := tree.written(root)) > MAX_DESCRIPTION:
        raise BadParameter("procedureDescription", f"procedureDescription is XML of at most {MAX_DESCRIPTION >> 20} MB")
    procedure = _first(root, "~identifier", ".//*[contains(@definition, 'uniqueID') or @name = 'uniqueID']//~value")
    procedure = _name("procedure", procedure or f"sensor-{hashlib.sha256(text.encode()).hexdigest()[:16]}")
    offering = _first(root, ".//*[@name = 'offerings']//~value", ".//*[~name/@* = 'offerings']/~value/@~href")
    properties = [_name("observableProperty", own_text(each)) for each in request.iterfind("{*}observableProperty")]
    _name("observableProperty", "".join(properties[:1]))
    offering = _name("offering", offering or f"{procedure}-offering")
    return Sensor(procedure, offering, tuple(dict.fromkeys(properties)), known[0], text, _position(root))


def _position(root: Element) -> tuple[float, float] | None:
    """Only one in degrees, with named axes."""
    found: list[float | None] = [None, None]
    for each in root.iterfind(".//{*}position//{*}coordinate"):
        if (axis := _AXES.get(each.get("name", "").lower())) is not None and "deg" in _first(each, ".//~uom/@code"):
            found[axis] = found[axis] or number(_first(each, ".//~value"))
    x, y = found
    return (x, y) if x is not None and y is not None and abs(x) <= 180 and abs(y) <= 90 else None


class Insertion(NamedTuple):
    offerings: list[str]
    measured: dict[Subject, list[Element]]
    references: list[Reference]

    @property
    def subjects(self) -> list[Subject]:
        return [*self.measured, *(each.subject for each in self.references)]


def read_insertion(request: Element) -> Insertion:
    found = Insertion([own_text(each) for each in request.iterfind("{*}offering")], defaultdict(list), [])
    if not (observations := request.findall("{*}observation/*")):
        raise BadParameter("observation", "observation is missing", "MissingParameterValue")
    by_id = {f"#{id}": id.getparent() for id in request.xpath(".//@*[local-name() = 'id']")}

    def target(observation: Element, name: str) -> tuple[Element | None, str]:
        if (holder := observation.find(f"{{*}}{name}")) is None:
            return None, ""
        link = holder.get(XLINK_HREF, "")
        return (holder[0], "") if len(holder) else (by_id[link], "") if link in by_id else (None, link)

    def named(observation: Element, name: str) -> str:
        element, link = target(observation, name)
        if element is not None and (identifier := element.find("{*}identifier")) is not None:
            identifier.attrib.pop("codeSpace", None)  # or a later link to it would be to another station
            link = own_text(identifier)
        return _name(name, link or ("" if element is None else own_text(element.find("{*}name"))))

    for each in observations:
        subject = Subject(*(named(each, name) for name in ("procedure", "observedProperty", "featureOfInterest")))
        if (result := each.find("{*}result")) is not None and (link := result.get(XLINK_HREF, "#"))[:1] != "#":
            time = target(each, "phenomenonTime")[0]
            edges = [] if time is None else [own_text(one) for one in time.iter() if "Position" in one.tag]
            found.references.append(Reference(subject, link, *(edges * 2)[:2]))
        elif result is None or not (len(result) or result.get("uom") or link != "#"):
            reason = "a result is a measure with its uom, an array, a WaterML 2.0 series or a link to a file"
            raise BadParameter("observationType", reason)
        elif not len(result) and (text := own_text(result)) not in ("", "NaN") and number(text) is None:
            raise BadParameter("observation", f"the result {text[:60]!r} is not a number")
        else:
            found.measured[subject].append(each)
            for holder in each:  # each group is read alone, so it needs what it links to
                if (other := by_id.get(holder.get(XLINK_HREF))) is not None and not len(holder):
                    holder.append(tree.parse(tree.written(other).encode()))
    return found


def read_values(insertion: Insertion, options: ReadOptions) -> list[tuple[Subject, TimeSeries]]:
    found: list[tuple[Subject, TimeSeries]] = []
    with TemporaryDirectory() as folder:
        for subject, observations in insertion.measured.items():
            document = f"<Collection>{''.join(map(tree.written, observations))}</Collection>"
            (path := Path(folder, "observations")).write_bytes(document.encode())
            assert waterml2.WATERML2.read
            if (bundle := waterml2.WATERML2.read(path, options)).problems or not bundle.series:
                raise FormatError(summarise(bundle.problems) or "an observation holds no numbers")
            several = len({each.record.variable.code for each in bundle.series}) > 1
            found += (
                (subject._replace(property=each.record.variable.code) if several else subject, each)
                for each in bundle.series
            )
    return found
