"""The station and the variable of a table's series: from its rows, its header, the facts above it, and settings."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from broker.formats.points import located, number
from broker.formats.tables.columns import Column
from broker.formats.tables.layout import Facts
from broker.formats.tables.words import Role, is_level, name_and_unit, only_statistic, role_of, statistic_in
from broker.model.options import ReadOptions, by_variable
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.text import fold

CODES = (Role.CODE, Role.STATION, Role.GAUGE, Role.ID, Role.STATION_NAME, Role.NAME)
NAMES = (Role.STATION_NAME, Role.NAME, Role.STATION, Role.GAUGE)
VARIABLES = (Role.VARIABLE, Role.VARIABLE_NAME)
_CODE = re.compile(r"(?=(\D*\d){3})[A-Z]{0,5}[-_]?\d[\dA-Z._-]*")


def _first(facts: Facts, *roles: Role) -> str:
    return next(filter(None, map(facts.get, roles)), "")


def station_of(facts: Facts) -> Station:
    code = _first(facts, *CODES)
    name = next((facts[role] for role in NAMES if facts.get(role, code) != code), "")
    station = Station(code, name or _first(facts, Role.STATION_NAME, Role.NAME), datum=facts.get(Role.DATUM, ""))
    longitude, latitude = (
        number(facts.get(role, "").replace(",", ".").replace("−", "-").strip(" °"))
        for role in (Role.LONGITUDE, Role.LATITUDE)
    )
    return located(station, longitude, latitude) or station


def station_columns(values: Sequence[Column], facts: Facts, options: ReadOptions) -> dict[Column, str]:
    """The station that each column of a wide table is of. Empty if its columns are variables."""
    if options.columns == "variables" or not all(each.label for each in values):
        return {}
    labels = [name_and_unit(each.label)[0] for each in values]
    listed = {fold(text) for each in (options.listed or {}).values() for text in (each.code, each.name) if text}
    grouped = [each.group or "".join(each.below[:1]) for each in values]
    if len(set(map(fold, labels))) < len(labels) and all(grouped) and not all(map(only_statistic, labels)):
        return dict(zip(values, grouped, strict=True))
    if not options.columns and (_first(facts, *CODES) or options.station):
        return {}
    named = len(values) > 1 and (_first(facts, *VARIABLES) or options.variable) and not any(map(statistic_in, labels))
    if options.columns or named or all(map(_CODE.fullmatch, labels)) or not listed.isdisjoint(map(fold, labels)):
        return dict(zip(values, labels, strict=True))
    return {}


def record_of(facts: Facts, column: Column, station: str, alone: bool, options: ReadOptions) -> Record:
    """`facts` include what the rows of the series say. `station` is given where the header names it.

    The column is `alone` if the table has no other values.
    """
    label = name_and_unit(column.label)[0]
    parts = [each for each in (label, *column.below) if each and each != station]
    statistic = next(filter(None, map(only_statistic, parts)), Statistic.named(facts.get(Role.STATISTIC, "")))
    parts = [each for each in parts if not only_statistic(each) and role_of(each) is not Role.VALUE]
    code, (title, unit) = facts.get(Role.VARIABLE, ""), name_and_unit(
        _first(facts, *VARIABLES[::-1], Role.VALUE) or options.variable
    )
    if not parts and column.group not in ("", station) and not title:
        title, unit = name_and_unit(column.group)
    name = " ".join(parts)
    # What is said above the table holds for a column that says nothing else.
    general = not name or fold(name) in (fold(title), fold(code)) or (alone and bool(_first(facts, *VARIABLES)))
    if not general and title and _first(facts, *VARIABLES):
        name = f"{title} {name}"
    if general:
        name = title or name or facts.get(Role.SERIES, "")
    unit = column.unit or (facts.get(Role.UNIT) or unit if general or not title else "") or ""
    statistic = statistic or only_statistic(facts.get(Role.STATISTIC, "")) or statistic_in(name)
    code = code if general and code else name.lower()
    chosen = by_variable(options.statistic.lower())
    statistic = Statistic.named(chosen.get(code.lower()) or chosen.get(name.lower()) or statistic or chosen.get("", ""))
    depth = facts.get(Role.DEPTH, "")
    variable = Variable(
        code,
        name,
        written_unit=unit,
        unit_mentions=(facts[Role.UNIT],) if alone and facts.get(Role.UNIT, unit) != unit else (),
        statistic=statistic,
        datum=facts.get(Role.DATUM, "") if is_level(name) else "",
        basis=facts.get(Role.BASIS) or (depth and f"depth {depth}"),
    )
    place = station_of(facts)
    return Record(
        station=replace(Station(station), datum=place.datum) if station else place,
        variable=variable,
        places=tuple(filter(None, [facts.get(Role.RIVER)])),
        licence=facts.get(Role.LICENCE, ""),
        attribution=facts.get(Role.ATTRIBUTION, ""),
        variant=facts.get(Role.SERIES, ""),
    )
