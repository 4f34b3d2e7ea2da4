"""Zstandard, for what the broker stores."""

from functools import cache
from typing import Any


@cache
def _codec() -> Any:
    import pyarrow as pa  # slow to import, and a plain search never needs it

    return pa.Codec("zstd")


def compressed(data: bytes) -> bytes:
    """It starts with its own length."""
    return data and len(data).to_bytes(8, "little") + _codec().compress(data, asbytes=True)


def decompressed(stored: bytes) -> bytes:
    return stored and _codec().decompress(stored[8:], int.from_bytes(stored[:8], "little"), asbytes=True)
