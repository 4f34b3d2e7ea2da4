"""Typed settings from `KEY=VALUE` text."""

import re
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from broker.model.errors import UsageError
from broker.model.time import parse_zone

S = TypeVar("S", bound=Struct)
Stamp = Literal["", "start", "end"]
# The last colon ends the variable, unless it is part of a URI. A variable in double quotes may hold semicolons.
_CONCEPT_PAIR = re.compile(
    r'\s*(?:"(?P<quoted>[^"]+)"\s*|(?P<plain>[^;]+?)):\s*(?P<concept>(?:https?://|urn:)[^;\s]+|[^;:]+?)\s*(?:;\s*|$)'
)


def parse_options(kind: type[S], settings: Mapping[str, Any]) -> S:
    if unknown := sorted(settings.keys() - set(kind.__struct_fields__)):
        raise UsageError(f"{unknown[0]!r} is not a setting; there are {', '.join(sorted(kind.__struct_fields__))}")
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

    def check(self) -> None:
        if self.timezone:
            parse_zone(self.timezone)
        self.nodata_codes()
        self.concepts_by_variable()

    def nodata_codes(self) -> list[float]:
        try:
            return [float(code) for code in self.nodata.split(",") if code]
        except ValueError:
            raise UsageError(f"nodata takes numbers separated by commas, not {self.nodata!r}") from None

    def units_by_variable(self) -> dict[str, str]:
        """The unit that names no variable is under the empty key."""
        pairs = (part.rpartition(":") for part in self.unit.split(",") if part)
        return {variable.strip(): unit.strip() for variable, _, unit in pairs}

    def concepts_by_variable(self) -> dict[str, str]:
        pairs, rest = {}, self.concept.strip()
        while rest:
            if not (pair := _CONCEPT_PAIR.match(rest)):
                raise UsageError(f"concept takes VARIABLE:CONCEPT pairs separated by semicolons, not {rest!r}")
            pairs[(pair["quoted"] or pair["plain"]).strip()] = pair["concept"]
            rest = rest[pair.end() :]
        return pairs
