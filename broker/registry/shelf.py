"""Files that every machine needs. They are used in a local folder, and copied through any shared storage."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from broker.files import save
from broker.model.errors import Unavailable, UsageError


class Storage:
    """Whole objects below an fsspec URL."""

    def __init__(self, url: str) -> None:
        import fsspec

        try:
            self._system, self._root = fsspec.core.url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise UsageError(f"storage_url: {error}") from error

    @contextmanager
    def _at(self, name: str) -> Iterator[str]:
        try:
            yield f"{self._root}/{name}"
        except FileNotFoundError:
            raise
        except Exception as error:  # each file system has errors of its own
            raise Unavailable(
                f"the storage cannot be used ({getattr(error, 'strerror', None) or type(error).__name__})"
            ) from error

    @contextmanager
    def opened(self, name: str, mode: str) -> Iterator[Any]:
        with self._at(name) as path:
            if "w" in mode:
                self._system.makedirs(path.rpartition("/")[0], exist_ok=True)
            with self._system.open(path, mode) as file:
                yield file

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError), self._at(name) as path:
            self._system.rm(path, recursive=True)


class Shelf:
    """A file never changes once it is kept."""

    def __init__(self, home: Path, url: str) -> None:
        self.home, self.storage = home, Storage(url) if url else None

    def _name(self, path: Path) -> str:
        return path.relative_to(self.home).as_posix()

    def keep(self, path: Path) -> None:
        """Durably."""
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        if self.storage:
            with path.open("rb") as local, self.storage.opened(self._name(path), "wb") as shared:
                shutil.copyfileobj(local, shared)

    def fetched(self, path: Path) -> Path:
        if self.storage and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with self.storage.opened(self._name(path), "rb") as shared:
                save(iter(lambda: shared.read(1 << 20), b""), path)
        return path

    def drop(self, path: Path) -> None:
        """A file or a folder."""
        if self.storage:
            self.storage.remove(self._name(path))
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
