"""What an accessor plug-in is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

from msgspec import Meta

from broker.accessors.transport import Connection
from broker.model.countries import country_code
from broker.model.errors import Problem, UsageError
from broker.model.fields import Sort
from broker.model.options import ReadOptions
from broker.model.query import Query
from broker.model.record import WIGOS_ID, Entry, Record, Withdrawal
from broker.model.source import Bookmark
from broker.model.station_ids import ids_by_code
from broker.model.time import Period
from broker.ontology.concepts import Ontology

if TYPE_CHECKING:
    import xarray

    from broker.model.series import TimeSeries

Listed = Entry | Problem | Withdrawal


class SourceOptions(ReadOptions, frozen=True, kw_only=True):
    """The settings of every source. An accessor may add its own."""

    licence: str = ""
    attribution: str = ""
    institution: str = ""
    country: str = ""
    language: str = ""
    cache: bool = True
    concurrency: Annotated[int, Meta(ge=1, le=64)] = 6
    rate: Annotated[float, Meta(ge=0)] = 0  # requests a second; 0 is no limit
    hosts: str = ""  # that it may redirect or point to, separated by commas
    wigos_issuer: str = ""  # the first three parts of the WIGOS identifiers of its stations
    codes: Literal["", "grdc", "national"] = ""  # what its stations' codes are, if others know them too
    station_ids: str = ""  # CODE=ID pairs separated by commas, such as A1=grdc:6335020
    wmo_region: Literal[
        "", "africa", "antarctica", "asia", "europe", "northCentralAmericaCaribbean", "southAmerica", "southWestPacific"
    ] = ""

    def check(self) -> None:
        super().check()
        if self.country and not country_code(self.country):
            raise UsageError(f"{self.country!r} is not a country; use an ISO 3166 code or an English name")
        if self.wigos_issuer and not WIGOS_ID.fullmatch(f"{self.wigos_issuer}-0"):
            raise UsageError(f"wigos_issuer is 0-ISSUER-ISSUE, such as 0-250-1, not {self.wigos_issuer!r}")
        ids_by_code(self.station_ids)


def local_place(url: str) -> str:
    path = Path(url2pathname(urlsplit(url).path) if url.startswith("file:") else url).expanduser()
    if not path.exists():
        raise UsageError(f"there is no file or folder {url}")
    return str(path.resolve())


Options = TypeVar("Options", bound=SourceOptions)


class Accessor(ABC, Generic[Options]):
    """Lists a provider's records and fetches their values. Making one opens no connection."""

    options_type: ClassVar[type[Any]] = SourceOptions
    serves_values: ClassVar[bool] = True
    sensors: ClassVar[dict[str, date]] = {}  # that it can be tasked as before it has a record, each with its first day

    def __init__(self, source: str, url: str, options: Options, connection: Connection) -> None:
        self.source, self.url, self.options, self.connection = source, url, options, connection

    @property
    def cached(self) -> bool:
        """Whether the broker may keep its values for a while."""
        return self.options.cache

    @classmethod
    def locate(cls, url: str) -> str:
        """The address to store for a new source."""
        return Connection.checked(url)

    @abstractmethod
    def harvest(self) -> Iterator[Listed | Bookmark]:
        """Every record, identified for this source, and a Problem for each input that failed.

        A Problem's item is one of the `inputs` of the records that it affects, and those stay as they were.
        With no item, it says that the list is not whole. A Bookmark at the end makes the next harvest try `changes`.
        """

    def changes(self, bookmark: Bookmark) -> Iterator[Listed | Bookmark] | None:
        """Like `harvest`, but only what has changed or gone since. None if a whole list is needed."""
        return None

    def outdated(self, bookmark: Bookmark) -> bool:
        """Whether a harvest would find a change. It is asked only of local sources, and often."""
        return False

    def version(self, record: Record) -> str:
        """A text that changes whenever its values do, if that can be had without reading them."""
        return ""

    def edition(self, record: Record) -> str:
        """For values that are slow to read and cannot be read in part: a text that changes whenever they do."""
        return ""

    @abstractmethod
    def fetch(self, record: Record, period: Period) -> Sequence["TimeSeries"]:
        """The record's values as the provider gives them: at least those in the period, and perhaps more.

        It is one series, unless the values turn out to be of several depths or methods. With no values it
        may be none. If some values are lacking, PartialResult carries the rest.
        """

    def fetch_grid(self, record: Record, period: Period) -> "xarray.Dataset":
        raise UsageError(f"the source {self.source} serves no grids")


class Asking(NamedTuple):
    deadline: float  # on the monotonic clock
    via: tuple[str, ...]  # the brokers that the search has passed, this one last
    ontology: Ontology


class LivePage(NamedTuple):
    total: int | None
    items: list[Listed]
    next: int | None  # the offset of the following page
    partial: bool = False


class LiveAccessor(ABC):
    """An accessor that can also be asked at search time, if its options have a `mode` of `live`."""

    @abstractmethod
    def prepare(self, asking: Asking) -> None:
        """Learn what `sendable` needs to know of the provider. It is called before every request."""

    @abstractmethod
    def sendable(self, query: Query) -> tuple[Query, bool]:
        """A query that `search` takes and that matches at least as much, and whether it matches no more.

        Where not all of an And can be kept, its first parts are preferred.
        """

    @abstractmethod
    def search(self, query: Query, order: Sequence[Sort], offset: int, limit: int, asking: Asking) -> LivePage:
        """It may give fewer records than the limit."""
