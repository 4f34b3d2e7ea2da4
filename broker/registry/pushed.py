"""What publishers have pushed. It lives in the state database, as nobody else has it."""

from collections.abc import Iterable, Mapping

import sqlalchemy as sa
from msgspec import Struct, json

from broker.model.record import Record

TABLES = sa.MetaData()
_SERIES = sa.Table(
    "pushed_series",
    TABLES,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, nullable=False, index=True),
    sa.Column("body", sa.Text, nullable=False),
)
_BLOCKS = sa.Table(
    "pushed_blocks",
    TABLES,
    sa.Column("series", sa.Text, primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("points", sa.LargeBinary, nullable=False),
)


class Held(Struct, frozen=True):
    record: Record
    clock: str = ""  # of a series: what kind of times it has, in words
    files: dict[str, tuple[float, float]] = {}  # of a grid, oldest first, each with its first and last time


class PushedStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def _read(self, condition: sa.ColumnElement[bool]) -> list[Held]:
        with self._engine.connect() as connection:
            bodies = connection.scalars(sa.select(_SERIES.c.body).where(condition))
            return [json.decode(each, type=Held) for each in bodies]

    def find(self, id: str) -> Held | None:
        return next(iter(self._read(_SERIES.c.id == id)), None)

    def all(self, source: str) -> list[Held]:
        return self._read(_SERIES.c.source == source)

    def blocks(self, id: str, first: int, last: int) -> dict[int, bytes]:
        chosen = sa.select(_BLOCKS.c.number, _BLOCKS.c.points).order_by(_BLOCKS.c.number)
        with self._engine.connect() as connection:
            rows = connection.execute(chosen.where(_BLOCKS.c.series == id, _BLOCKS.c.number.between(first, last)))
            return {number: bytes(points) for number, points in rows}

    def put(self, changes: Iterable[tuple[Held, Mapping[int, bytes]]]) -> None:
        """All of them or none."""
        with self._engine.begin() as connection:
            for held, blocks in changes:
                id, run = held.record.id, connection.execute
                run(_SERIES.delete().where(_SERIES.c.id == id))
                run(_SERIES.insert().values(id=id, source=held.record.source, body=json.encode(held).decode()))
                for number, points in blocks.items():
                    run(_BLOCKS.delete().where(_BLOCKS.c.series == id, _BLOCKS.c.number == number))
                    run(_BLOCKS.insert(), {"series": id, "number": number, "points": points})

    def remove(self, ids: Iterable[str]) -> None:
        with self._engine.begin() as connection:
            for id in ids:
                connection.execute(_SERIES.delete().where(_SERIES.c.id == id))
                connection.execute(_BLOCKS.delete().where(_BLOCKS.c.series == id))
