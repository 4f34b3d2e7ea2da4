"""Typed settings from `KEY=VALUE` text."""

import re
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from broker.model.errors import UsageError
from broker.model.record import Station, Statistic
from broker.model.time import parse_zone

S = TypeVar("S", bound=Struct)
Stamp = Literal["", "start", "end"]
# The last colon ends the variable, unless it is part of a URI. A variable in double quotes may hold semicolons.
_CONCEPT_PAIR = re.compile(
    r'\s*(?:"(?P<quoted>[^"]+)"\s*|(?P<plain>[^;]+?)):\s*(?P<concept>(?:https?://|urn:)[^;\s]+|[^;:]+?)\s*(?:;\s*|$)'
)


def parse_options(kind: type[S], settings: Mapping[str, Any]) -> S:
    known = set(kind.__struct_fields__) - {"listed"}
    if unknown := sorted(settings.keys() - known):
        raise UsageError(f"{unknown[0]!r} is not a setting; there are {', '.join(sorted(known))}")
    try:
        options = msgspec.convert(settings, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"bad setting: {str(error).replace('$.', '')}") from error
    if isinstance(options, ReadOptions):
        options.check()
    return options


class ReadOptions(Struct, frozen=True, kw_only=True):
    """What an operator can say about documents that leave it out or get it wrong."""

    timezone: str = ""
    stamp: Stamp = ""  # which end of its period an aggregate's time names
    nodata: str = ""  # codes, separated by commas
    unit: str = ""  # UNIT, or VARIABLE:UNIT pairs separated by commas
    concept: str = ""  # VARIABLE:CONCEPT pairs separated by semicolons; the concept `none` removes a match
    axis_order: Literal["", "lat-lon", "lon-lat"] = ""
    encoding: str = ""
    station: str = ""  # the code, for files that name none
    filename: str = ""  # such as {station}_*.csv
    # For tables.
    variable: str = ""
    statistic: str = ""  # in the form of `unit`
    columns: Literal["", "stations", "variables"] = ""
    decimal: Literal["", "point", "comma"] = ""
    date_order: Literal["", "dmy", "mdy", "ymd"] = ""
    # Not a setting: what a folder's list of stations says, by code.
    listed: dict[str, Station] | None = None

    def zone_of(self, station: Station) -> str:
        listed = self.listed_as(station.code or self.station)
        return (listed and listed.zone) or self.timezone

    def listed_as(self, code: str) -> Station | None:
        """A file may call a station by its name, if no other has that."""
        if not self.listed or code in self.listed:
            return self.listed[code] if self.listed else None
        named = [each for each in self.listed.values() if code and each.name.casefold() == code.casefold()]
        return named[0] if len(named) == 1 else None

    def check(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise UsageError(f"{self.encoding!r} is not an encoding such as cp1250 or utf-8") from None
        if self.filename:
            filename_pattern(self.filename)
        if unknown := [name for name in by_variable(self.statistic).values() if not Statistic.named(name)]:
            raise UsageError(f"{unknown[0]!r} is not a statistic; there are {', '.join(filter(None, Statistic))}")
        if self.timezone:
            parse_zone(self.timezone)
        self.nodata_codes()
        self.concepts_by_variable()

    def nodata_codes(self) -> list[float]:
        try:
            return [float(code) for code in self.nodata.split(",") if code]
        except ValueError:
            raise UsageError(f"nodata takes numbers separated by commas, not {self.nodata!r}") from None

    def concepts_by_variable(self) -> dict[str, str]:
        pairs, rest = {}, self.concept.strip()
        while rest:
            if not (pair := _CONCEPT_PAIR.match(rest)):
                raise UsageError(f"concept takes VARIABLE:CONCEPT pairs separated by semicolons, not {rest!r}")
            pairs[(pair["quoted"] or pair["plain"]).strip()] = pair["concept"]
            rest = rest[pair.end() :]
        return pairs


def by_variable(setting: str) -> dict[str, str]:
    """What names no variable is under the empty key."""
    pairs = (part.rpartition(":") for part in setting.split(",") if part)
    return {variable.strip(): value.strip() for variable, _, value in pairs}


def filename_pattern(setting: str) -> re.Pattern[str]:
    """It matches the end of a path, so it may name folders too."""
    fields = re.findall(r"\{(.*?)\}", setting)
    if not fields or len(set(fields)) < len(fields) or set(fields) - {"station", "variable"} or setting.count("*") > 3:
        raise UsageError("filename takes {station}, {variable} or both, and up to three *, such as {station}_*.csv")
    wildcards = {"*": "[^/]*", "?": "[^/]", **{f"{{{name}}}": f"(?P<{name}>[^/]+?)" for name in fields}}
    parts = (wildcards.get(part) or re.escape(part) for part in re.split(r"(\{\w+\}|[*?])", setting))
    return re.compile(f"(?:^|/){''.join(parts)}$", re.IGNORECASE)
