"""The catalogue record: the ISO 19115 core, and its hydrological extension."""

import base64
import hashlib
import re
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from broker.model.errors import Problem, UsageError
from broker.model.text import distinct
from broker.model.time import iso, parse_duration

WIGOS_ID = re.compile(r"0-[0-9]{1,5}-[0-9]{1,5}-[A-Za-z0-9]{1,16}")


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
    aliases: tuple[str, ...] = ()  # the organisation in other languages


class Link(Struct, frozen=True, omit_defaults=True):
    url: str
    name: str = ""
    protocol: str = ""
    description: str = ""
    media_type: str = ""  # where it is known to give the data themselves

    @property
    def is_safe(self) -> bool:
        """Whether it can be offered to click on, which a script in an address cannot."""
        return self.url.lower().startswith(
            ("http://", "https://", "ftp://", "ftps://", "sftp://", "mqtt://", "mqtts://")
        )


class Translation(Struct, frozen=True, omit_defaults=True):
    language: str
    title: str = ""
    abstract: str = ""


class Dates(Struct, frozen=True, omit_defaults=True):
    """ISO 8601 text, as precise as the provider was: a year, a month, a day or a second."""

    created: str = ""
    published: str = ""
    revised: str = ""
    other: str = ""  # of an event that the provider does not name
    described: str = ""  # the last change to the metadata, not to the resource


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
    wigos_id: str = ""
    wmo_region: str = ""
    ids: tuple[str, ...] = ()  # declared for it in schemes that others share, such as grdc:6335020

    @property
    def declared_ids(self) -> tuple[str, ...]:
        return distinct((f"wigos:{self.wigos_id}", *self.ids)) if self.wigos_id else self.ids

    @property
    def box(self) -> Box | None:
        if self.longitude is None or self.latitude is None:
            return None
        return Box(self.longitude, self.latitude, self.longitude, self.latitude)


class Augmentation(Struct, frozen=True, omit_defaults=True):
    """What it takes to augment a stored variable anew."""

    datum: tuple[str, ...] = ()  # the parts that were added to the provider's
    basis: tuple[str, ...] = ()
    unit: str = ""  # as written, where it named a datum or a basis; that outlives a conversion
    standard_name: str = ""  # the provider's own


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
    augmentation: Augmentation | None = None

    @property
    def shown_unit(self) -> str:
        return self.unit or self.written_unit

    @property
    def in_words(self) -> str:
        facts = {"Statistic": self.statistic, "Step": self.step, "Unit": self.shown_unit, "Datum": self.datum}
        sentences = (self.description or self.name, *(f"{name}: {value}" for name, value in facts.items() if value))
        return " ".join(f"{sentence.rstrip('.')}." for sentence in sentences if sentence)


class Record(Struct, frozen=True, omit_defaults=True):
    id: str = ""
    source: str = ""
    kind: Kind = Kind.SERIES

    identifier: str = ""  # the provider's own
    title: str = ""
    abstract: str = ""
    translations: tuple[Translation, ...] = ()
    keywords: tuple[str, ...] = ()  # in all of the record's languages
    anchors: tuple[tuple[str, str], ...] = ()  # keywords with their URIs
    concepts: tuple[str, ...] = ()  # URIs of what a metadata record is about; set by augmentation
    topics: tuple[str, ...] = ()
    places: tuple[str, ...] = ()
    type: str = ""  # an ISO 19115 scope, or a Dublin Core type
    formats: tuple[str, ...] = ()
    parent: str = ""
    relations: tuple[str, ...] = ()
    resource_ids: tuple[str, ...] = ()  # such as a DOI
    language: str = ""
    parties: tuple[Party, ...] = ()
    contacts: tuple[Party, ...] = ()  # for the metadata, not for the resource
    bbox: Box | None = None
    start: datetime | None = None
    end: datetime | None = None
    ongoing: bool = False  # values may exist after `end`
    dates: Dates = Dates()
    changed: datetime | None = None  # in the catalogue, which sets it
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
    access: dict[str, str] = {}  # (msgspec copies it)

    @property
    def station_id(self) -> str:
        return _digest(self.source, self.station.network, self.station.code) if self.station.code else ""

    @property
    def variable_id(self) -> str:
        """Shared by a source's series that measure one thing in one way. It is safe in any address."""
        variable = self.variable
        facts = (variable.written_unit, variable.statistic, variable.step, variable.interval)
        return _variable_id(self.source, variable.code, variable.name, *facts) if self.kind is Kind.SERIES else ""

    def problem(self, reason: str) -> Problem:
        return Problem(f"{self.id} ({self.title})", reason)

    @property
    def catalogue_id(self) -> str:
        """A record whose values turn out to be of several series gives each its id and a suffix."""
        return re.sub(r"\.[0-9a-f]{6}$", "", self.id)

    @property
    def public_id(self) -> str:
        """What catalogue protocols call it."""
        return (self.kind is Kind.METADATA and self.identifier) or self.id

    @property
    def scope(self) -> str:
        return self.type if self.kind is Kind.METADATA else "dataset"

    @property
    def summary(self) -> str:
        return self.abstract if self.abstract or self.kind is Kind.METADATA else _in_words(self.variable)

    @property
    def subjects(self) -> tuple[str, ...]:
        if self.kind is Kind.METADATA:
            return self.keywords
        return distinct((*self.keywords, self.variable.name, self.variable.concept_name))

    @property
    def subject_uris(self) -> dict[str, str]:
        variable = self.variable
        return dict(self.anchors) | ({variable.concept_name: variable.concept} if variable.concept else {})

    @property
    def codes(self) -> tuple[str, ...]:
        """What else identifies the resource."""
        return self.resource_ids or distinct((self.station.code, self.station.wigos_id))

    @property
    def concept_uris(self) -> tuple[str, ...]:
        return (self.variable.concept,) if self.variable.concept else self.concepts

    @property
    def modified(self) -> str:
        """When the metadata last changed. That of a series or a grid is written here, not by its provider."""
        return self.dates.described or ("" if self.kind is Kind.METADATA else iso(self.changed) or "")

    @property
    def date(self) -> str:
        """The one date of Dublin Core."""
        dates = self.dates
        return dates.other or dates.revised or dates.published or dates.created

    def by_date(self, moment: datetime) -> bool:
        """Whether its start or end names a whole day."""
        if moment.tzinfo or moment.hour or moment.minute or moment.second:
            return False
        variable = self.variable
        return self.kind is Kind.METADATA or parse_duration(variable.interval or variable.step).daily_or_longer

    def written(self, moment: datetime | None) -> str:
        """Its start or end, in ISO 8601."""
        if not moment:
            return ""
        return moment.date().isoformat() if self.by_date(moment) else iso(moment.replace(microsecond=0)) or ""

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


class Withdrawal(NamedTuple):
    """The provider says that one of its items is gone."""

    item: str  # among the `inputs` of the records that were made from it


def live_id(source: str, identifier: str) -> str:
    """A live record is stored nowhere, so its id must hold its identifier."""
    return f"{source}-live{base64.b32encode(identifier.encode()).decode().rstrip('=').lower()}"


def live_identifier(source: str, id: str) -> str:
    """Empty if the id is not that of one of the source's live records."""
    code = id.removeprefix(f"{source}-live")
    try:
        identifier = base64.b32decode(code + "=" * (-len(code) % 8), casefold=True).decode()
    except ValueError:
        return ""
    return identifier if live_id(source, identifier) == id else ""


@lru_cache(maxsize=4096)
def _in_words(variable: Variable) -> str:
    return variable.in_words


@lru_cache(maxsize=4096)
def _variable_id(source: str, code: str, name: str, *facts: str) -> str:
    readable = "-".join(re.findall("[A-Za-z0-9]+", re.split("[/#:]", code or name)[-1]))[:24]
    return f"{readable or 'variable'}-{_digest(source, code, name, *facts)[:8]}"


def _digest(*parts: str) -> str:
    return hashlib.sha1("\x1f".join(parts).encode(), usedforsecurity=False).hexdigest()
