"""The catalogue record: the ISO 19115 core, and its hydrological extension."""

import hashlib
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from broker.model.errors import UsageError


class Kind(StrEnum):
    SERIES = "series"
    GRID = "grid"
    METADATA = "metadata"


class Statistic(StrEnum):
    MEAN = "mean"
    INSTANTANEOUS = "instantaneous"
    TOTAL = "total"
    UNKNOWN = ""
    CUMULATIVE = "cumulative"  # a running total
    MAXIMUM = "maximum"
    MINIMUM = "minimum"
    MEDIAN = "median"
    MODE = "mode"
    VARIANCE = "variance"
    STANDARD_DEVIATION = "standard_deviation"
    CONSTANT = "constant"

    @property
    def aggregates(self) -> bool:
        return self not in (Statistic.UNKNOWN, Statistic.INSTANTANEOUS, Statistic.CUMULATIVE)

    @classmethod
    def named(cls, name: str) -> "Statistic":
        """The statistic under any of its usual English names."""
        return _STATISTICS.get("_".join(name.lower().split()), cls.UNKNOWN)


_STATISTICS = {statistic.value: statistic for statistic in Statistic} | {
    name: statistic
    for statistic, names in {
        Statistic.MEAN: "average avg",
        Statistic.INSTANTANEOUS: "continuous discontinuous sporadic point",
        Statistic.TOTAL: "sum summation incremental",
        Statistic.MAXIMUM: "max",
        Statistic.MINIMUM: "min",
        Statistic.STANDARD_DEVIATION: "standarddeviation",
        Statistic.CONSTANT: "const constant_over_interval",
    }.items()
    for name in names.split()
}


class Box(NamedTuple):
    """Degrees. A box whose west is greater than its east crosses 180 degrees."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def parse(cls, sides: object) -> Self:
        try:
            box = cls(*map(float, sides.split(",") if isinstance(sides, str) else sides))  # type: ignore
        except (TypeError, ValueError):
            raise UsageError(f"a box is four numbers (west, south, east, north), not {sides!r}") from None
        if not (-90 <= box.south <= box.north <= 90 and abs(box.west) <= 180 and abs(box.east) <= 180):
            raise UsageError(
                f"the box {sides!r} needs longitudes within 180, latitudes within 90, and south below north"
            )
        return box


class Party(Struct, frozen=True, omit_defaults=True):
    organisation: str = ""
    role: str = "originator"  # an ISO 19115 CI_RoleCode
    person: str = ""
    email: str = ""
    url: str = ""


class Link(Struct, frozen=True, omit_defaults=True):
    url: str
    name: str = ""
    protocol: str = ""


class Station(Struct, frozen=True, omit_defaults=True):
    code: str = ""
    name: str = ""
    network: str = ""  # the code is unique within it
    longitude: float | None = None
    latitude: float | None = None
    elevation: float | None = None  # metres
    datum: str = ""  # of the elevation
    country: str = ""  # ISO 3166 alpha-3, once augmented
    zone: str = ""  # an offset or a zone name

    @property
    def box(self) -> Box | None:
        if self.longitude is None or self.latitude is None:
            return None
        return Box(self.longitude, self.latitude, self.longitude, self.latitude)


class Variable(Struct, frozen=True, omit_defaults=True):
    code: str = ""
    name: str = ""
    description: str = ""
    medium: str = ""
    written_unit: str = ""
    unit_mentions: tuple[str, ...] = ()  # the provider's other words on the unit, which may contradict it
    statistic: Statistic = Statistic.UNKNOWN
    step: str = ""  # between values, ISO 8601
    interval: str = ""  # that one value stands for, ISO 8601
    datum: str = ""  # what the values are measured from
    basis: str = ""  # anything else that they are relative to: "as N", a sensor's depth
    # Set by augmentation.
    unit: str = ""  # in UDUNITS spelling; empty where it is unknown
    concept: str = ""  # a URI
    concept_name: str = ""
    standard_name: str = ""  # of the CF conventions

    @property
    def shown_unit(self) -> str:
        return self.unit or self.written_unit


class Record(Struct, frozen=True, omit_defaults=True):
    id: str = ""
    source: str = ""
    kind: Kind = Kind.SERIES

    identifier: str = ""  # the provider's own
    title: str = ""
    abstract: str = ""
    keywords: tuple[str, ...] = ()
    topic: str = ""
    language: str = ""
    parties: tuple[Party, ...] = ()
    bbox: Box | None = None
    start: datetime | None = None
    end: datetime | None = None
    ongoing: bool = False  # values may exist after `end`
    revised: datetime | None = None
    lineage: str = ""  # for a series, the method in words
    links: tuple[Link, ...] = ()
    licence: str = ""
    attribution: str = ""

    station: Station = Station()
    variable: Variable = Variable()
    method: str = ""
    quality_level: str = ""
    origin: str = ""  # the provider's code for whoever measured it
    variant: str = ""  # tells apart series that are otherwise declared alike

    warnings: tuple[str, ...] = ()
    # The accessor's own notes, which never leave the broker.
    inputs: tuple[str, ...] = ()  # the sites or files that the record was made from
    access: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)

    @property
    def station_id(self) -> str:
        return _digest(self.source, self.station.network, self.station.code) if self.station.code else ""

    def identified(self, source: str = "") -> Self:
        """With an id made of what the provider declares. Call it before filling in anything inferred."""
        station, variable = self.station, self.variable
        # A file that another broker wrote may hold one code from several of that broker's sources.
        network = station.network if self.source in ("", source) else f"{self.source}/{station.network}"
        digest = _digest(
            *(source, self.identifier, network, station.code, variable.code or variable.name),
            *(variable.statistic, variable.step, variable.interval, variable.datum, variable.basis),
            *(self.method, self.quality_level, self.origin, self.variant),
        )[:20]
        return replace(
            self,
            id=f"{source}-{digest}" if source else digest,
            source=source,
            station=replace(station, network=network),
        )


class Entry(NamedTuple):
    """A record, and the provider's metadata that it was mapped from."""

    record: Record
    original: bytes = b""


def _digest(*parts: str) -> str:
    return hashlib.sha1("\x1f".join(parts).encode(), usedforsecurity=False).hexdigest()
