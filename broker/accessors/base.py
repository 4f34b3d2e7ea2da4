"""What an accessor plug-in is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, TypeVar

from msgspec import Meta

from broker.accessors.transport import Connection
from broker.model.countries import country_code
from broker.model.errors import Problem, UsageError
from broker.model.options import ReadOptions
from broker.model.record import Entry, Record
from broker.model.series import TimeSeries
from broker.model.time import Period

if TYPE_CHECKING:
    import xarray


class SourceOptions(ReadOptions, frozen=True, kw_only=True):
    """The settings of every source. An accessor may add its own."""

    licence: str = ""
    attribution: str = ""
    institution: str = ""
    country: str = ""
    language: str = ""
    concurrency: Annotated[int, Meta(ge=1, le=64)] = 6

    def check(self) -> None:
        super().check()
        if self.country and not country_code(self.country):
            raise UsageError(f"{self.country!r} is not a country; use an ISO 3166 code or an English name")


Options = TypeVar("Options", bound=SourceOptions)


class Accessor(ABC, Generic[Options]):
    """Lists a provider's records and fetches their values. Making one opens no connection."""

    options_type: ClassVar[type[Any]] = SourceOptions

    def __init__(self, source: str, url: str, options: Options, connection: Connection) -> None:
        self.source, self.url, self.options, self.connection = source, url, options, connection

    @classmethod
    def locate(cls, url: str) -> str:
        """The address to store for a new source."""
        return Connection.checked(url)

    @abstractmethod
    def harvest(self) -> Iterator[Entry | Problem]:
        """Every record, identified for this source, and a Problem for each input that failed.

        A Problem's item is one of the `inputs` of the records that it affects, and those stay as they were.
        """

    @abstractmethod
    def fetch(self, record: Record, period: Period) -> Sequence[TimeSeries]:
        """The record's values as the provider gives them: at least those in the period, and perhaps more.

        It is one series, unless the values turn out to be of several depths or methods. With no values it
        may be none.
        """

    def fetch_grid(self, record: Record, period: Period) -> "xarray.Dataset":
        raise UsageError(f"the source {self.source} serves no grids")
