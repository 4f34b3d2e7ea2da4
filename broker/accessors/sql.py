"""Any database that SQLAlchemy speaks to, through one query for the series and one for their values."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sa

from broker.accessors.client import Json, secret
from broker.accessors.replies import Row, RowAccessor
from broker.accessors.service import ServiceOptions, check_own, moment, placed
from broker.formats.points import Status
from broker.formats.qualifiers import quality_of
from broker.model.errors import ProviderError, UsageError
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.time import parse_duration, parse_zone


class SqlOptions(ServiceOptions, frozen=True, kw_only=True):
    series: str = ""
    values: str = ""
    password_env: str = ""

    def check(self) -> None:
        super().check()
        if not (self.series and self.values):
            raise UsageError("a database needs two queries: set series and values")
        if not _parameters(self.values) - {"start", "end"}:
            raise UsageError("the query for values must choose a series, by :station, :variable or another column")


def _parameters(query: str) -> set[str]:
    return set(sa.text(query).compile().params)


class Sql(RowAccessor[SqlOptions]):
    options_type = SqlOptions

    @classmethod
    def locate(cls, url: str) -> str:
        try:
            address = sa.make_url(url)
            address.get_dialect()
        except (sa.exc.ArgumentError, ValueError):
            raise UsageError("the address is not a SQLAlchemy URL such as postgresql://user@host/database") from None
        if address.password or re.search(r"(?i)password|pwd", str(dict(address.query))):
            raise UsageError("a source's address is stored and shown, so it cannot hold a password; set password_env")
        if address.get_backend_name() != "sqlite":
            return url
        if not (path := Path(address.database or "")).is_file():
            raise UsageError(f"there is no file {path}")
        return str(address.set(database=str(path.resolve())))

    @cached_property
    def _engine(self) -> sa.Engine:
        address = sa.make_url(self.url).set(password=secret(self.options.password_env) or None)
        if address.get_backend_name() == "sqlite":  # read-only, so that a file that is gone is not made anew
            address = address.set(database=Path(address.database or "").as_uri(), query={"uri": "true", "mode": "ro"})
        return sa.create_engine(address, poolclass=sa.NullPool)

    def _rows(self, query: str, parameters: Mapping[str, Any], *needed: str) -> Iterator[dict[str, Any]]:
        """Nothing is ever committed."""
        try:
            with self._engine.connect() as connection:
                result = connection.execution_options(yield_per=5000).execute(sa.text(query), parameters)
                names = [name.lower() for name in result.keys()]  # noqa: SIM118
                if lacking := [name for name in needed if name not in names]:
                    raise ProviderError(f"the query gives no column named {lacking[0]}; name one so with AS")
                yield from (dict(zip(names, row, strict=True)) for row in result)
        except (sa.exc.SQLAlchemyError, ImportError) as error:
            reason = " ".join(str(getattr(error, "orig", error)).split())[:300]
            raise ProviderError(f"the database did not answer: {reason}") from None

    def stations(self) -> Iterator[tuple[str, Json]]:
        needed = {"station", "variable"} | _parameters(self.options.values) - {"start", "end"}
        return ((str(row["station"]), row) for row in self._rows(self.options.series, {}, *sorted(needed)))

    def records(self, station: Json) -> Iterable[Record]:
        def said(name: str) -> str:
            return "" if station.get(name) is None else str(station[name])

        if zone := said("timezone"):
            parse_zone(zone)
        statistic, step = Statistic.named(said("statistic")), parse_duration(said("step"))
        own = Station(said("station"), said("name"), zone=zone)
        bound = {name: station[name] for name in sorted(_parameters(self.options.values) - {"start", "end"})}
        start, end = (
            moment(said(each), dated=step.daily_or_longer, zone=zone or self.options.timezone)
            for each in ("start", "end")
        )
        yield Record(
            station=placed(own, station.get("longitude"), station.get("latitude")),
            variable=Variable(
                said("variable"),
                said("variable_name") or said("variable"),
                written_unit=said("unit"),
                statistic=statistic,
                step=str(step),
                interval=str(step) * statistic.aggregates,
                datum=said("datum"),
            ),
            start=start,
            end=end,
            variant=" ".join(str(value) for name, value in bound.items() if name not in ("station", "variable")),
            access={"bound": msgspec.json.encode(bound, enc_hook=str).decode(), "zone": zone},
        )

    def ask(self, record: Record, first: date | None, last: date) -> Iterator[Row]:
        window = {"start": datetime.combine(first or date.min, time.min), "end": datetime.combine(last, time.min)}
        for row in self._rows(
            self.options.values, msgspec.json.decode(record.access["bound"]) | window, "time", "value"
        ):
            check_own("station", record.station.code, row.get("station", record.station.code))
            flags = (str(row.get("flags") or row.get("flag") or ""),)
            yield Row(str(row["time"]), row["value"], Status(quality_of(flags, {}), flags=flags))
