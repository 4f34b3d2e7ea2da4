"""Typed settings from `KEY=VALUE` text."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from broker.model.errors import UsageError
from broker.model.time import parse_zone

S = TypeVar("S", bound=Struct)
Stamp = Literal["", "start", "end"]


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
    axis_order: Literal["", "lat-lon", "lon-lat"] = ""
    encoding: str = ""

    def check(self) -> None:
        if self.timezone:
            parse_zone(self.timezone)
        self.nodata_codes()

    def nodata_codes(self) -> list[float]:
        try:
            return [float(code) for code in self.nodata.split(",") if code]
        except ValueError:
            raise UsageError(f"nodata takes numbers separated by commas, not {self.nodata!r}") from None

    def units_by_variable(self) -> dict[str, str]:
        """The unit that names no variable is under the empty key."""
        pairs = (part.rpartition(":") for part in self.unit.split(",") if part)
        return {variable.strip(): unit.strip() for variable, _, unit in pairs}
