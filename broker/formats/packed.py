"""Series as compact bytes, exactly, for the cache and for downloads under way."""

from collections.abc import Iterable
from datetime import datetime
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa

from broker.formats.compression import compressed, decompressed
from broker.model.record import Record
from broker.model.series import TimeSeries
from broker.model.spans import micros


class About(msgspec.Struct):
    """All of a series but its points."""

    record: Record
    zoned: bool
    dated: bool
    bounded: bool
    retrieved: datetime | None
    history: tuple[str, ...]

    @classmethod
    def of(cls, series: TimeSeries) -> Self:
        return cls(
            series.record, series.zoned, series.dated, series.bounds is not None, series.retrieved, series.history
        )


class _Packed(msgspec.Struct, array_like=True):
    """Times are held as differences, which repeat and so take no room."""

    about: About
    steps: bytes
    value: bytes
    quality: bytes
    censored: bytes
    flag_texts: list[str]
    flags: bytes
    bounds: bytes


_DECODER = msgspec.msgpack.Decoder(list[_Packed])


def pack(series: Iterable[TimeSeries]) -> bytes:
    def packed(each: TimeSeries) -> _Packed:
        time, flags = micros(each.time), each.flags.dictionary_encode()
        return _Packed(
            About.of(each),
            np.diff(time, prepend=0).tobytes(),
            each.value.astype(np.float64, copy=False).tobytes(),
            each.quality.astype(np.int8, copy=False).tobytes(),
            each.censored.astype(np.int8, copy=False).tobytes(),
            flags.dictionary.to_pylist(),
            flags.indices.to_numpy().tobytes(),
            b"" if each.bounds is None else (micros(each.bounds) - time[:, None]).tobytes(),
        )

    return compressed(msgspec.msgpack.encode(list(map(packed, series))))


def unpack(data: bytes) -> list[TimeSeries]:
    def unpacked(each: _Packed) -> TimeSeries:
        about, time = each.about, np.frombuffer(each.steps, np.int64).cumsum()
        bounds = np.frombuffer(each.bounds, np.int64).reshape(-1, 2)
        return TimeSeries(
            about.record,
            time.view("M8[us]"),
            np.frombuffer(each.value, np.float64),
            np.frombuffer(each.quality, np.int8),
            np.frombuffer(each.censored, np.int8),
            pa.array(each.flag_texts, pa.string()).take(np.frombuffer(each.flags, np.int32)),
            (bounds + time[:, None]).view("M8[us]") if about.bounded else None,
            *(about.zoned, about.dated, about.retrieved, about.history),
        )

    return list(map(unpacked, _DECODER.decode(decompressed(data))))
