"""The two collections, and the parameters that select their items."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from broker.formats.filters.cql import read_cql
from broker.model import query as q
from broker.model.errors import UsageError
from broker.model.fields import Field
from broker.model.filters import named_filter
from broker.model.query import Query
from broker.model.record import Box
from broker.model.time import Period
from broker.profilers.parameters import Parameters, listed, moment, one_of

CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
MAX_LIMIT = 10_000
Filter = tuple[str, Callable[[str], Query]]  # its description, and what reads it


class Collection(NamedTuple):
    id: str
    title: str
    description: str
    item_type: str
    holds: Query
    sortables: tuple[str, ...]


RECORDS = Collection(
    "discovery-metadata",
    "Discovery metadata",
    "Every series, grid and harvested metadata record, as WCMP2.",
    "record",
    q.EVERYTHING,
    ("title", "type", "updated", "start", "end", "provider", "station", "country", "variable"),
)
STATIONS = Collection(
    "stations",
    "Stations",
    "The stations that have a matching record.",
    "feature",
    q.having(Field.STATION),
    ("name", "station", "provider", "country", "wigos_station_identifier"),
)
COLLECTIONS = {each.id: each for each in (RECORDS, STATIONS)}


def _box(text: str) -> Query:
    sides = listed(text)
    if len(sides) == 6:
        raise UsageError("heights cannot be searched; give west, south, east and north")
    return q.InBox(Box.parse(text))


def _datetime(text: str) -> Query:
    start, slash, end = text.partition("/")
    return Period.parse(*("" if each == ".." else moment(each) for each in (start, end if slash else start)))


def _named(name: str, description: str) -> Filter:
    return description, lambda text: named_filter(name, listed(text))


FILTERS: dict[str, Filter] = {
    "bbox": ("West, south, east and north, in degrees.", _box),
    "datetime": ("An instant or an interval, which a record's period must overlap.", _datetime),
    "q": (
        "Words, in any language. Commas separate alternatives.",
        lambda text: q.any_of(*(q.Text(each, literal=False) for each in listed(text) if each)),
    ),
    "filter": ("CQL text.", read_cql),
    "externalIds": (
        "Providers' identifiers or codes.",
        lambda text: q.Or((q.identified_as([text, *listed(text)]), one_of(Field.RESOURCE_ID)(text))),
    ),
    "type": ("dataset or service.", lambda text: q.any_of(*map(_of_type, listed(text)))),
    "title": ("The whole title.", lambda text: q.Is(Field.TITLE, (text,))),
    "name": ("A station's whole name.", lambda text: q.Is(Field.STATION_NAME, (text,))),
    "wigos_station_identifier": ("WIGOS station identifiers.", one_of(Field.WIGOS_ID)),
    "variable": ("A concept in any language, its URI, or a provider's name or code.", q.Concept),
    "provider": _named("source", "Sources' ids."),
    "kind": _named("kind", "series, grid or metadata."),
    "station": _named("station", "Providers' station codes, or declared ids such as grdc:6335020."),
    "country": _named("country", "ISO 3166 codes."),
    "statistic": _named("statistic", "Such as mean."),
    "step": _named("step", "Durations, such as P1D."),
}
OPTIONS = {
    "ids": "Items' ids.",
    "limit": f"Items on a page: 10, or up to {MAX_LIMIT:,}.",
    "offset": "Items to skip.",
    "after": "Where a page starts, as a next link gives it.",
    "sortby": "Properties to sort by, each with a minus to reverse it.",
    "properties": "The properties to give.",
    "skipGeometry": "true leaves the geometry out.",
    "filter-lang": "cql2-text.",
    "crs": "Only CRS84.",
    "bbox-crs": "Only CRS84.",
    "f": "json.",
}


def _of_type(name: str) -> Query:
    """WCMP2 knows few types, so whatever is no service is a dataset."""
    if name not in ("dataset", "service"):
        return q.Compare(Field.TYPE, "=", name)
    service = q.Like(Field.TYPE, "%service")
    return service if name == "service" else q.Not(service)


def item_parameters(given: Sequence[tuple[str, str]]) -> Parameters:
    parameters = Parameters(given, (*FILTERS, *OPTIONS, "externalIds externalId externalid", "filter-lang filter_lang"))
    parameters.choice("filter-lang", "cql2-text", "cql-text")
    parameters.choice("crs", CRS84)
    parameters.choice("bbox-crs", CRS84)
    return parameters


def item_query(collection: Collection, parameters: Parameters) -> Query:
    return q.all_of(collection.holds, *parameters.terms({name: read for name, (_, read) in FILTERS.items()}))
