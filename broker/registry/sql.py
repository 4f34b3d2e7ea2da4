"""The state's database, SQLite or PostgreSQL: its engine, and locks that hold for every process that uses it."""

import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock, Timeout

from broker.model.errors import Unavailable


class Name(sa.TypeDecorator[str]):
    """A caller may ask for any name, and PostgreSQL's text holds no NUL."""

    impl, cache_ok = sa.Text, True

    def process_bind_param(self, value: str | None, dialect: object) -> str | None:
        return value and value.replace("\0", "\ufffd")


def engine_for(place: Path | str) -> sa.Engine:
    """Whatever goes wrong with it is raised as Unavailable."""
    if isinstance(place, Path):
        url = sa.URL.create("sqlite", database=str(place))
        engine = sa.create_engine(url, connect_args={"timeout": 60}, max_overflow=-1)
    else:
        # A session that died with its machine would otherwise hold its locks for hours.
        options = {"connect_timeout": 5, "options": "-c tcp_keepalives_idle=10 -c tcp_keepalives_interval=5"}
        engine = sa.create_engine(place, connect_args=options, pool_pre_ping=True, pool_size=10, max_overflow=20)

    @sa.event.listens_for(engine, "handle_error")
    def explain(context: Any) -> None:
        error = context.sqlalchemy_exception
        if isinstance(error, sa.exc.DBAPIError) and not (
            context.is_pre_ping or isinstance(error, sa.exc.IntegrityError)
        ):
            cause = (
                error.orig
                if isinstance(place, Path)
                else "its server does not answer"
                if not getattr(error.orig, "pgcode", None)
                else str(error.orig).splitlines()[0]
            )
            raise Unavailable(f"the state's database cannot be used: {cause}") from error

    return engine


@contextmanager
def locked(engine: sa.Engine, folder: Path, name: str, patience: float | None = None) -> Iterator[None]:
    """It raises TimeoutError after that many seconds."""
    if engine.name == "sqlite":
        try:
            lock = FileLock(folder / f"{name}.lock").acquire(timeout=-1 if patience is None else patience)
        except Timeout:
            raise TimeoutError from None
        with lock:
            yield
        return
    deadline, key = time.monotonic() + (float("inf") if patience is None else patience), zlib.crc32(name.encode())
    while True:  # a waiter holds no connection
        with engine.connect() as connection:
            if connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(key))):
                yield
                return
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)


def upsert(connection: sa.Connection, table: sa.Table, row: dict[str, Any], changes: dict[str, Any]) -> Any:
    from sqlalchemy.dialects import postgresql, sqlite

    dialect: Any = sqlite if connection.dialect.name == "sqlite" else postgresql
    return dialect.insert(table).values(row).on_conflict_do_update(index_elements=["id"], set_=changes)
