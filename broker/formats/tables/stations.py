"""A list of stations: a row for each, under a header that names at least the code."""

from pathlib import Path

from msgspec.structs import replace

from broker.formats.points import number
from broker.formats.tables.describe import CODES, station_of
from broker.formats.tables.layout import Facts
from broker.formats.tables.rows import decoded, split
from broker.formats.tables.words import Role, role_of, zone_named
from broker.model.errors import FormatError, Problem, UsageError
from broker.model.options import ReadOptions
from broker.model.record import Station
from broker.model.time import parse_zone


def read_stations(path: Path, options: ReadOptions) -> tuple[dict[str, Station], list[Problem]]:
    """By code. A faulty row is reported and left out."""
    rows = split(decoded(path, options.encoding))
    texts = rows.texts()
    headers = ([Role.DATUM if each.lower() == "datum" else role_of(each) for each in row] for row in texts[:50])
    at, roles = max(enumerate(headers), key=lambda each: sum(map(bool, each[1])), default=(0, []))
    if set(CODES[:4]).isdisjoint(roles):
        raise FormatError("no column is named code; the others may be name, latitude, longitude, timezone and datum")
    listed, problems = dict[str, Station](), list[Problem]()
    for line, row in zip(rows.lines[at + 1 :], texts[at + 1 :], strict=True):
        try:
            if any(row[len(roles) :]):
                raise FormatError("it has more cells than the header; quote a cell that holds the separator")
            if not row[0].startswith("#"):
                station = station_from(dict(reversed([each for each in zip(roles, row, strict=False) if each[1]])))
                if listed.setdefault(station.code, station) != station:
                    raise FormatError(f"the code {station.code} is listed twice; keep one row")
        except (FormatError, UsageError) as error:
            problems.append(Problem(f"line {line}", str(error)))
    return listed, problems


def station_from(facts: Facts) -> Station:
    if facts.keys().isdisjoint(CODES[:4]):
        raise FormatError("it has no code; give it one")
    station, position = station_of(facts), [facts.get(role, "") for role in (Role.LATITUDE, Role.LONGITUDE)]
    if any(position) and not station.box:
        raise FormatError("latitude {!r} and longitude {!r} are not a position in decimal degrees".format(*position))
    if zone := zone_named(facts.get(Role.ZONE, "")) or facts.get(Role.ZONE, ""):
        parse_zone(zone)
    return replace(station, zone=zone, elevation=number(facts.get(Role.ELEVATION, "").replace(",", ".")))
