"""A download's series, kept on disk until its file is written. A run that is interrupted goes on from them."""

import hashlib
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from broker.files import save
from broker.formats.packed import pack, unpack
from broker.model.errors import BrokerError
from broker.model.record import Record
from broker.model.series import TimeSeries
from broker.orchestrator.manifest import Line

_KEPT_SECONDS = 86400


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, record: Record, suffix: str) -> Path:
        """A record that has changed meanwhile is fetched again."""
        return self._folder / f"{hashlib.sha256(msgspec.msgpack.encode(record)).hexdigest()[:32]}.{suffix}"

    def put(self, record: Record, series: Sequence[TimeSeries], lines: Sequence[Line]) -> None:
        for number, each in enumerate(series):
            self._path(record, str(number)).write_bytes(pack([each]))
        save([msgspec.json.encode(lines)], self._path(record, "json"))

    def finished(self, record: Record) -> list[Line]:
        """None unless an earlier run got all of it."""
        with suppress(FileNotFoundError, msgspec.DecodeError):
            lines = msgspec.json.decode(self._path(record, "json").read_bytes(), type=list[Line])
            if all(line.outcome in ("delivered", "empty") for line in lines):
                return lines
        return []

    def series(self, counts: Sequence[tuple[Record, int]]) -> Sequence[TimeSeries]:
        return _OnDisk([self._path(record, str(number)) for record, count in counts for number in range(count)])


class _OnDisk(Sequence[TimeSeries]):
    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        return unpack(self._paths[index].read_bytes())[0]


@contextmanager
def spooling(root: Path, request: str, *, afresh: bool) -> Iterator[Spool]:
    """It outlasts only an interruption, and that by a day."""
    folder = root / hashlib.sha256(request.encode()).hexdigest()[:32]
    root.mkdir(exist_ok=True)
    for lock in root.glob("*.lock"):
        with suppress(OSError):  # it is in use, or another run has just removed it
            if time.time() - lock.with_suffix("").stat().st_mtime > _KEPT_SECONDS:
                with FileLock(lock, timeout=0):
                    _remove(lock.with_suffix(""))
    try:
        with FileLock(folder.with_suffix(".lock"), timeout=0):
            if afresh:
                shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
            try:
                yield Spool(folder)
            except BrokerError:
                _remove(folder)
                raise
            _remove(folder)
    except Timeout:
        raise BrokerError("the same download is already running") from None


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # Windows keeps a file that is open
        folder.with_suffix(".lock").unlink()
