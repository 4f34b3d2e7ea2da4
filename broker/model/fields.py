"""The fields of a record that can be searched, counted and sorted."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from broker.model.record import Record
from broker.model.text import soften
from broker.model.time import Period, naive_utc

ONGOING = "now"  # the end of a record that has none yet; it sorts after every date


class Field(StrEnum):
    KIND = "kind"
    SOURCE = "source"
    IDENTIFIER = "identifier"  # as catalogue protocols serve it
    STATION = "station"  # the provider's code, bare or as source:code or network:code; or a declared id
    STATION_NAME = "station_name"
    WIGOS_ID = "wigos_id"
    VARIABLE = "variable"  # the provider's name
    VARIABLE_CODE = "variable_code"
    VARIABLE_ID = "variable_id"
    CONCEPT = "concept"  # a URI
    STATISTIC = "statistic"
    STEP = "step"
    INTERVAL = "interval"
    COUNTRY = "country"
    INSTITUTION = "institution"
    TITLE = "title"
    ABSTRACT = "abstract"
    KEYWORD = "keyword"
    KEYWORD_URI = "keyword_uri"
    TOPIC = "topic"
    PLACE = "place"
    TYPE = "type"
    FORMAT = "format"
    PARENT = "parent"
    RELATION = "relation"
    RESOURCE_ID = "resource_id"
    LANGUAGE = "language"
    LICENCE = "licence"
    DATE = "date"
    CREATED = "created"
    PUBLISHED = "published"
    REVISED = "revised"
    MODIFIED = "modified"
    START = "start"
    END = "end"

    @property
    def reader(self) -> Callable[[Record], tuple[str, ...]]:
        """Gives a record's values, of which some may be empty. It sorts by the first."""
        return _VALUES[self]

    @property
    def is_name(self) -> bool:
        """Names match whatever their case and accents; codes match exactly."""
        return self in (Field.STATION_NAME, Field.VARIABLE, Field.INSTITUTION, Field.TITLE, Field.KEYWORD)

    @property
    def is_date(self) -> bool:
        return self in _DATES

    @property
    def sort_key(self) -> Callable[[str], str]:
        """Gives the text by which one of a record's values is compared and sorted."""
        if not self.is_date:
            return soften
        rest = "0000-12-31T23:59:59" if self is Field.END else "0000-01-01T00:00:00"
        return lambda value: value[:19] + rest[len(value) :]

    def span(self, value: str) -> tuple[str, str]:
        """The lowest and highest sort keys that equal a value in a query."""
        if not self.is_date:
            return soften(value), soften(value)
        period = Period.parse(value, value)
        low, high = (naive_utc(at).isoformat(timespec="seconds") if at else "" for at in (period.start, period.end))
        return low, high


class Sort(NamedTuple):
    """Records without the field come last, either way."""

    field: Field
    descending: bool = False

    def key(self, record: Record) -> str | None:
        return next((self.field.sort_key(value) for value in self.field.reader(record) if value), None)


def _station_codes(record: Record) -> tuple[str, ...]:
    """The second is qualified by the source, and the last as fully as it can be."""
    code, network = record.station.code, record.station.network
    if not code:
        return ()
    qualifiers = (record.source, network, f"{record.source}:{network}") if network else (record.source,)
    qualified = [f"{qualifier}:{code}" for qualifier in qualifiers]
    if ids := record.station.declared_ids:
        return (code, qualified[0], *ids, *(qualified[1:] or qualified))
    return (code, *qualified)


_DATES = {Field.DATE, Field.CREATED, Field.PUBLISHED, Field.REVISED, Field.MODIFIED, Field.START, Field.END}
_VALUES: dict[Field, Callable[[Record], tuple[str, ...]]] = {
    Field.KIND: lambda record: (record.kind,),
    Field.SOURCE: lambda record: (record.source,),
    Field.IDENTIFIER: lambda record: (record.public_id,),
    Field.STATION: _station_codes,
    Field.STATION_NAME: lambda record: (record.station.name,),
    Field.WIGOS_ID: lambda record: (record.station.wigos_id,),
    Field.VARIABLE: lambda record: (record.variable.name,),
    Field.VARIABLE_CODE: lambda record: (record.variable.code,),
    Field.VARIABLE_ID: lambda record: (record.variable_id,),
    Field.CONCEPT: lambda record: record.concept_uris,
    Field.STATISTIC: lambda record: (record.variable.statistic,),
    Field.STEP: lambda record: (record.variable.step,),
    Field.INTERVAL: lambda record: (record.variable.interval,),
    Field.COUNTRY: lambda record: (record.station.country,),
    Field.INSTITUTION: lambda record: tuple([party.organisation for party in record.parties or record.contacts]),
    Field.TITLE: lambda record: (record.title, *[each.title for each in record.translations]),
    Field.ABSTRACT: lambda record: (record.summary, *[each.abstract for each in record.translations]),
    Field.KEYWORD: lambda record: record.subjects,
    Field.KEYWORD_URI: lambda record: tuple(record.subject_uris.values()),
    Field.TOPIC: lambda record: record.topics,
    Field.PLACE: lambda record: record.places,
    Field.TYPE: lambda record: (record.scope,),
    Field.FORMAT: lambda record: record.formats,
    Field.PARENT: lambda record: (record.parent,),
    Field.RELATION: lambda record: record.relations,
    Field.RESOURCE_ID: lambda record: record.codes,
    Field.LANGUAGE: lambda record: (record.language,),
    Field.LICENCE: lambda record: (record.licence,),
    Field.DATE: lambda record: (record.date,),
    Field.CREATED: lambda record: (record.dates.created,),
    Field.PUBLISHED: lambda record: (record.dates.published,),
    Field.REVISED: lambda record: (record.dates.revised,),
    Field.MODIFIED: lambda record: (record.modified,),
    Field.START: lambda record: (record.written(record.start),),
    Field.END: lambda record: (ONGOING if record.ongoing else record.written(record.end),),
}
