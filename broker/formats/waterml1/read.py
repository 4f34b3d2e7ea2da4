"""Values. A `values` block is one series, unless its points cite several methods, sources, levels or depths."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from msgspec.structs import replace

from broker.formats import xml
from broker.formats.clock import Stamps, offset_minutes, parse_stamps
from broker.formats.points import NO_POINTS, Points, Status, assemble
from broker.formats.qualifiers import CENSOR_CODES, quality_of
from broker.formats.waterml1.metadata import CITED, aliases, describe, nodata, notes, read_site, read_variable
from broker.formats.xml import text
from broker.model.errors import FormatError, Problem
from broker.model.options import ReadOptions
from broker.model.series import Bundle, Censored, Quality, TimeSeries
from broker.model.time import parse_duration

# The qualifiers in which our own documents carry the harmonised quality.
QUALITY_TOKENS = {f"quality.{quality.name.lower()}": quality for quality in Quality}
_LEVELS = {"raw data": Quality.UNCHECKED, "quality controlled data": Quality.GOOD}


class Mark(NamedTuple):
    qualifiers: str | None = None
    censor: str | None = None
    method: str | None = None
    source: str | None = None
    level: str | None = None
    offset: str | None = None
    offset_type: str | None = None


_MARK_ATTRIBUTES = (
    ("qualifiers",),
    ("censorcode",),
    ("methodid", "methodcode"),
    ("sourceid", "sourcecode"),
    ("qualitycontrollevelcode", "qualitycontrollevel", "qualitycontrollevelid"),
    ("offsetvalue",),
    ("offsettypeid", "offsettypecode"),
)
Part = tuple[str, str, str, str]  # method, source, level, depth


def read(path: Path, options: ReadOptions) -> Bundle:
    blocks: dict[Element, Points[Mark]] = defaultdict(Points)
    root = xml.parse(path, ["values"], "value", lambda block, values: _drain(blocks[block], values), options.encoding)
    return bundle_of(root, blocks, options)


def bundle_of(root: Element, blocks: dict[Element, Points[Mark]], options: ReadOptions) -> Bundle:
    if root.find(".//timeseriesresponse") is None:
        raise FormatError("the document is not a WaterML 1.x timeSeriesResponse")
    partial = notes(root.find(".//queryinfo")).get("partial")
    return Bundle(
        [
            series
            for element in root.iter("timeseries")
            for block in element.findall("values") or [Element("values")]
            for series in _series(element, block, blocks.pop(block, Points()), options)
        ],
        [Problem("", partial)] if partial else [],
    )


def _drain(points: Points[Mark], values: list[Element]) -> None:
    attributes = [value.attrib for value in values]
    present = {xml.local(name): name for name in set().union(*attributes)}

    def column(*names: str) -> list[str | None]:
        """Each value's first attribute among the names."""
        columns = [[each.get(key) for each in attributes] for name in names if (key := present.get(name))]
        if len(columns) > 1 and not all(columns[0]):
            return [next(filter(None, row), None) for row in zip(*columns, strict=True)]
        return columns[0] if columns else [None] * len(values)

    written, utc = column("datetime"), column("datetimeutc")
    points.stamps.append(
        _stamps(written if all(written) else column("datetime", "datetimeutc"), utc, column("timeoffset"))
    )
    columns = [column(*names) for names in _MARK_ATTRIBUTES]
    varying = [each for each in columns if each.count(each[0]) < len(each)]
    keys = list(zip(*varying, strict=True))
    points.add([value.text for value in values], keys, lambda row: Mark(*(each[row] for each in columns)))


def _stamps(written: list[str | None], utc: list[str | None], offsets: list[str | None]) -> Stamps:
    """The offset comes from dateTimeUTC, else from dateTime itself, else from timeOffset."""
    stamps = parse_stamps(written)
    minutes = {offset: offset_minutes(offset or "") for offset in set(offsets)}
    offset = np.where(
        np.isnan(stamps.offset), np.fromiter(map(minutes.__getitem__, offsets), np.float32), stamps.offset
    )
    if any(utc):
        rows = np.arange(len(utc)) if all(utc) else np.flatnonzero(list(map(bool, utc)))
        universal = parse_stamps(list(filter(None, utc)))
        lead = (stamps.clock[rows] - universal.clock) / np.timedelta64(1, "m") + np.nan_to_num(universal.offset)
        # Some servers fill dateTimeUTC with a copy of the local time, or with a placeholder.
        usable = (abs(lead) <= 15 * 60) & ((lead.round() != 0) | np.isnan(offset[rows]))
        offset[rows[usable]] = lead[usable].round()
    return stamps._replace(offset=offset)


def _series(element: Element, block: Element, points: Points[Mark], options: ReadOptions) -> Iterator[TimeSeries]:
    info, variable_element = xml.first(element, "sourceinfo", "siteinfo"), element.find("variable")
    site, variable = read_site(info), read_variable(variable_element, block)
    cited = {name: _Cited(block, name) for name in CITED}
    meanings = {
        text(each, "qualifiercode", "@qualifiercode"): text(each, "qualifierdescription", "")
        for each in block.findall("qualifier")
    }
    usgs = text(info, "sitecode@agencycode") == "USGS" or site.station.network.startswith("NWIS")

    def interpret(mark: Mark) -> tuple[Part, Status]:
        codes = zip(cited.values(), (mark.method, mark.source, mark.level), strict=True)
        method, source, level = (each.code(code) for each, code in codes)
        definition = text(cited["qualitycontrollevel"].elements.get(level), "definition", "") or level
        return (method, source, level, _depth(block, mark)), _status(mark, meanings, definition, usgs=usgs)

    # Where the site keeps summer time, its standard offset does not say what a bare clock reading means.
    daily = parse_duration(variable.interval).daily_or_longer
    zone = site.station.zone if daily or not site.keeps_summer_time else ""
    for (*codes, depth), columns in list(points.split(interpret)) or [(interpret(Mark())[0], NO_POINTS)]:
        code_of = dict(zip(CITED, codes, strict=True))
        elements = {name: cited[name].elements.get(code) for name, code in code_of.items()}
        measured = replace(variable, basis="; ".join(filter(None, (variable.basis, depth))))
        record = replace(
            describe(site.station, measured, *elements.values()),
            **{CITED[name]: code for name, code in code_of.items()},
            warnings=(site.position_error,) if site.position_error else (),
            access={name: "\n".join(aliases(elements[name], name) or [code]) for name, code in code_of.items()},
        )
        yield assemble(
            record,
            columns,
            options,
            zone=zone,
            usual_stamp="start",
            nodata=nodata(variable_element),
            notes=notes(variable_element),
        )


def _status(mark: Mark, meanings: dict[str, str], level: str, *, usgs: bool) -> Status:
    tokens = [_unescape(token) for token in re.split(r"[\s,]+", mark.qualifiers or "") if token]
    flags = [token for token in tokens if token not in QUALITY_TOKENS]
    quality = quality_of(flags, meanings, usgs=usgs)
    if quality is Quality.UNKNOWN:
        quality = _LEVELS.get(level.lower(), quality)
    quality = next((QUALITY_TOKENS[token] for token in tokens if token in QUALITY_TOKENS), quality)
    censor = (mark.censor or "").strip().lower()
    if censor not in ("", "nc", "lt", "gt", "unknown"):
        flags.append(censor)
    return Status(quality, CENSOR_CODES.get(censor, Censored.NO), tuple(flags))


class _Cited:
    """A block's methods, sources or quality levels, under each code that its values may cite."""

    def __init__(self, block: Element, name: str) -> None:
        listed = [(aliases(element, name) or ("",), element) for element in block.findall(name)]
        self.elements = {codes[0]: element for codes, element in listed}
        self._main = {code: codes[0] for codes, _ in listed for code in codes} | {code: code for code in self.elements}
        self._default = listed[0][0][0] if len(listed) == 1 else ""

    def code(self, cited: str | None) -> str:
        cited = (cited or "").strip()
        return self._main.get(cited, cited) if cited else self._default


def _depth(block: Element, mark: Mark) -> str:
    if not mark.offset or mark.offset == "-9999":
        return ""
    offsets = [each for each in block.findall("offset") if mark.offset_type in (None, *aliases(each, "offsettype"))]
    kind = offsets[0] if offsets else None
    unit = text(kind, "unit/unitabbreviation", "units@unitsabbreviation", "unit/unitname", "units")
    return " ".join(filter(None, (text(kind, "offsetdescription") or "offset", mark.offset, unit)))


def _unescape(token: str) -> str:
    return re.sub(
        "_x([0-9A-F]{4}|0[0-9A-F]{5}|10[0-9A-F]{4})_",
        lambda code: chr(int(code[1], 16)).encode(errors="replace").decode(),
        token,
    )
