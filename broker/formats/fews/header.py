"""What a series' header says, and what our own files add to it as properties."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

import numpy as np
from msgspec.structs import replace

from broker.formats.clock import Stamps, parse_stamps
from broker.formats.periods import on_station_clock
from broker.formats.points import located, number
from broker.formats.xml import text
from broker.model.errors import FormatError, UsageError
from broker.model.record import Party, Record, Station, Statistic, Variable
from broker.model.station_ids import parse_id
from broker.model.time import Duration, parse_duration

TYPES = {"instantaneous": Statistic.INSTANTANEOUS, "mean": Statistic.MEAN, "accumulative": Statistic.TOTAL}
# What tells series of one location and parameter apart, in the schema's order. A record holds it as its basis.
DISTINCTIONS = ("qualifierId", "ensembleId", "ensembleMemberIndex", "ensembleMemberId", "forecastDate")
_STATION_FACTS = ("code", "network", "datum", "country", "zone", "wigos_id")
_VARIABLE_FACTS = ("code", "name", "description", "medium", "step", "interval", "datum", "basis")
_RECORD_FACTS = ("method", "quality_level", "origin", "variant", "lineage")
_NO_HEIGHT = (0, -999, -9999)  # what FEWS writes for a location without one


def describe(header: Element, zone: str) -> Record:
    """`zone` is that of the document's times."""
    code, parameter, kind = text(header, "locationid"), text(header, "parameterid", "parameter"), text(header, "type")
    if not (code and parameter):
        raise FormatError("a series has no locationId or no parameterId")
    if kind.lower() not in TYPES:
        raise FormatError(f"the type of {parameter} at {code} is {kind[:40]!r}, not one of {', '.join(TYPES)}")
    height = number(text(header, "z"))
    station = Station(
        code, text(header, "stationname"), text(header, "region"), elevation=None if height in _NO_HEIGHT else height
    )
    # x and y are in a system that the file does not name.
    longitude, latitude = text(header, "lon"), text(header, "lat")
    placed = located(station, number(longitude), number(latitude))
    misplaced = f"latitude {latitude!r} and longitude {longitude!r} are not a position"
    statistic, step, organisation = TYPES[kind.lower()], str(time_step(header)), text(header, "sourceorganisation")
    return Record(
        parties=(Party(organisation),) if organisation else (),
        attribution=organisation,
        station=placed or station,
        variable=Variable(
            parameter,
            parameter,
            text(header, "longname"),
            written_unit=text(header, "units"),
            statistic=statistic,
            step=step,
            interval=step if statistic.aggregates else "",
            basis=_basis(header, zone),
        ),
        method=text(header, "moduleinstanceid"),
        warnings=(misplaced,) if not placed and (longitude or latitude) else (),
    )


def time_step(header: Element) -> Duration:
    """None where the times are uneven, or follow a list of hours or dates."""
    unit = text(header, "timestep@unit").lower()
    count, divider = (text(header, f"timestep@{name}") or "1" for name in ("multiplier", "divider"))
    if seconds := text(header, "timestep/seconds"):  # version 1.1
        unit, count = "second", seconds
    if unit in ("", "nonequidistant"):
        return Duration()
    try:
        whole = parse_duration(f"{int(count)} {unit}")
        if whole.months % int(divider) or int(divider) < 0:
            return Duration()
        return Duration(whole.months // int(divider), whole.seconds / int(divider))
    except (UsageError, ValueError, ZeroDivisionError):
        raise FormatError(f"{count[:20]}/{divider[:20]} {unit[:20]} is not a timeStep") from None


def moment(header: Element, name: str) -> Stamps:
    return parse_stamps([f"{text(header, f'{name}@date')}T{text(header, f'{name}@time')}"])


def _basis(header: Element, zone: str) -> str:
    """The order of qualifiers means nothing."""
    found = {name: sorted(text(each, "") for each in header.findall(name.lower())) for name in DISTINCTIONS}
    if found["forecastDate"]:
        issued = on_station_clock(moment(header, "forecastdate"), zone)
        found["forecastDate"] = [np.datetime_as_string(issued.clock - issued.lead, "s")[0] + "Z" * issued.zoned]
    return "; ".join(f"{name} {value}" for name, values in found.items() for value in values if value)


def distinctions(basis: str) -> dict[str, list[str]]:
    """The header's elements again, from the basis of a series that came from FEWS."""
    parts = [part.partition(" ") for part in basis.split("; ")]
    return {name: [value for key, _, value in parts if key == name] for name in DISTINCTIONS}


def properties(record: Record) -> dict[str, str]:
    """What a header has no exact place for."""
    return {
        **{f"station.{name}": getattr(record.station, name) for name in _STATION_FACTS},
        **{f"station.id.{index}": id for index, id in enumerate(record.station.ids, 1)},
        **{f"variable.{name}": getattr(record.variable, name) for name in (*_VARIABLE_FACTS, "statistic")},
        **{name: getattr(record, name) for name in _RECORD_FACTS},
        **{f"warning.{index}": warning for index, warning in enumerate(record.warnings, 1)},
    }


def restored(record: Record, header: Element, notes: Mapping[str, str]) -> Record:
    """The inverse of `properties`."""

    def facts(prefix: str, names: tuple[str, ...]) -> dict[str, str]:
        return {name: notes.get(prefix + name, "") for name in names}

    def listed(prefix: str) -> tuple[str, ...]:
        return tuple(note for name, note in notes.items() if name.startswith(prefix))

    return replace(
        record,
        attribution="",
        station=replace(
            record.station,
            elevation=number(text(header, "z")),
            ids=tuple(filter(None, map(parse_id, listed("station.id.")))),
            **facts("station.", _STATION_FACTS),
        ),
        variable=replace(
            record.variable,
            statistic=Statistic.named(notes.get("variable.statistic", "")),
            **facts("variable.", _VARIABLE_FACTS),
        ),
        warnings=record.warnings + listed("warning."),
        **facts("", _RECORD_FACTS),
    )
