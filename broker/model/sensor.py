"""What the sensor web pushes."""

from typing import NamedTuple

from msgspec import Struct

from broker.model.record import Record

PUSHED = "pushed"  # the type of the sources that hold it, and the name of the one that is made when none is chosen


class Sensor(Struct, frozen=True):
    procedure: str
    offering: str
    properties: tuple[str, ...]
    format: str = ""
    description: str = ""  # XML
    position: tuple[float, float] | None = None  # longitude and latitude
    source: str = ""
    owner: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return self.procedure, self.offering, *self.properties


class Subject(NamedTuple):
    """What an observation is of, as its publisher names that."""

    procedure: str
    property: str
    feature: str

    @classmethod
    def of(cls, record: Record) -> "Subject | None":
        """If it was pushed."""
        return cls._make(map(record.access.__getitem__, cls._fields)) if "offering" in record.access else None


class Reference(NamedTuple):
    """An observation whose result is a file."""

    subject: Subject
    link: str
    start: str = ""
    end: str = ""
