"""Text out: templates for metadata, and Arrow string kernels for points."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from broker.formats.clock import offsets_at
from broker.model.series import Censored, Quality, Times, TimeSeries
from broker.model.time import offset_text

BATCH = 1 << 15  # larger ones are slower to send
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_PATH = r"(?:[\w.~!$&'()*+,;=:@/?-]++|%[0-9A-Fa-f]{2})*+"
_HOST = r"//(?:[\w.~:-]+@)?(?:[\w.~-]*|\[[0-9A-Fa-f:]+\])(?::\d{1,5})?(?![^/?#])"
_URL = re.compile(rf"(?:[A-Za-z][A-Za-z0-9+.-]*:|(?![^/?#]*:))(?:{_HOST}|(?!//)){_PATH}(?:#{_PATH})?", re.ASCII)


@cache
def macros(package: str, name: str = "template") -> Any:
    """The macros of a package's template. Everything that they print is escaped."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(package, ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {"uri": _uri, "url": valid_url, "decimal": partial(np.format_float_positional, trim="0")}
    return environment.get_template(f"{name}.jinja").module


def _uri(code: str) -> str:
    """A code as an xs:anyURI, which unquoting restores."""
    return quote(code, safe=":/?=&#" if re.fullmatch(r"(https?://[\w.-]+/|urn:)[^#]*#?[^#]*", code, re.ASCII) else "")


def valid_url(url: str) -> str:
    """An address as an xs:anyURI, however its provider wrote it. One that is valid stays as it is."""
    if _URL.fullmatch(url):
        return url
    quoted = quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", url), safe="%/:?#@!$&'()*+,;=")
    return quoted if _URL.fullmatch(quoted) else quote(url, safe="")


def xml_bytes(markup: str) -> bytes:
    return _NOT_XML.sub("\ufffd", markup).encode()


def batches(series: TimeSeries) -> Iterator[TimeSeries]:
    if 0 < len(series) <= BATCH:
        yield series
        return
    for start in range(0, len(series), BATCH):
        yield series.take(np.arange(start, min(start + BATCH, len(series))))


def concat(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "", null_handling="replace")


def lines(*parts: str | pa.Array) -> bytes:
    """Each row's parts, one row after another."""
    rows = concat(*parts)
    _, offsets, data = rows.buffers()
    return bytes(memoryview(data)[: np.frombuffer(offsets, np.int32)[len(rows)]])


def numbers(value: NDArray[np.float64]) -> pa.Array:
    """The shortest text that reads back the same; null where missing."""
    return pa.array(value, from_pandas=True).cast(pa.string())


def dates(time: Times) -> pa.Array:
    return pa.array(time.astype("M8[D]")).cast(pa.string())


def clock_times(time: Times, suffix: str | pa.Array = "") -> pa.Array:
    """ISO 8601, with a fraction only where one is needed; null where unknown."""
    whole = time.astype("M8[s]")
    fractional = not (np.isnat(time) | (whole == time)).all()
    spaced = pa.array(time if fractional else whole, from_pandas=True).cast(pa.string())
    text = pc.binary_replace_slice(spaced, 10, 11, "T")
    return text if isinstance(suffix, str) and not suffix else pc.binary_join_element_wise(text, suffix, "")


def instants(series: TimeSeries, time: Times) -> pa.Array:
    return clock_times(time, "Z" if series.zoned else "")


def station_clock(series: TimeSeries, utc: Times) -> tuple[Times, pa.Array]:
    """Instants on the station's clock, with their offsets. The start of a dated period shows its date."""
    minutes = offsets_at(utc, series.record.station.zone)
    if series.dated:
        earliest = (series.time - utc) // np.timedelta64(1, "m")
        minutes = np.where(minutes - earliest > 720, earliest, np.maximum(minutes, earliest))
    distinct, index = np.unique(minutes, return_inverse=True)
    return utc + minutes.astype("m8[m]"), pa.array(map(offset_text, distinct.tolist())).take(index)


def by_status(series: TimeSeries, render: Callable[[Quality, Censored, list[str]], str]) -> pa.Array:
    """One text for each point, rendered once for each distinct quality, censoring and flags."""
    flags = series.flags.dictionary_encode()
    keys = pa.array((flags.indices.to_numpy().astype(np.int64) * 8 + series.quality) * 4 + series.censored)
    distinct, texts = keys.dictionary_encode(), flags.dictionary.to_pylist()
    rendered = [
        render(Quality(key // 4 % 8), Censored(key % 4), texts[key // 32].split())
        for key in distinct.dictionary.to_pylist()
    ]
    return pa.array(rendered, pa.string()).take(distinct.indices)
