"""Whole files, in chunks."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from broker.model.errors import UsageError


def check_writable(path: Path) -> None:
    if not path.parent.is_dir() or path.is_dir():
        raise UsageError(f"cannot write {path}: {'it is a folder' if path.is_dir() else 'no such folder'}")


def save(chunks: Iterable[bytes], path: Path) -> None:
    """Write the whole file or nothing."""
    check_writable(path)
    draft = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def through_file(write: Callable[[Path], None]) -> Iterator[bytes]:
    """Chunks from a library that can only write to a path."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "output")
        write(path)
        yield from chunks_of(path)


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(1 << 20), b"")
