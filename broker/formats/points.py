"""Points as text, gathered batch by batch into columns, and made into series."""

import dataclasses
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from broker.formats.clock import Stamps, concat_stamps
from broker.formats.periods import on_station_clock, place
from broker.formats.plausible import plausible
from broker.model.errors import FormatError
from broker.model.options import ReadOptions, Stamp
from broker.model.record import Record, Station, Statistic
from broker.model.series import IF_TOTALS, Censored, Quality, TimeSeries

M = TypeVar("M", bound=Hashable)
K = TypeVar("K", bound=Hashable)

_NUMBER = re.compile(r"([<>]?)=?\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)", re.ASCII)
_LOCAL_NUMBER = re.compile(r"[<>]?[+−-]?[\d.,'’\s]*\d[\d.,'’\s]*([eE][+-]?\d+)?")
_SIGNS = {"<": Censored.BELOW, ">": Censored.ABOVE}
BLANKS = ("", "nan", "null", "none", "n/a", "na", "-", "--", "---")


class Status(NamedTuple):
    """What a provider says of one point, besides its time and value."""

    quality: Quality = Quality.UNKNOWN
    censored: Censored = Censored.NO
    flags: tuple[str, ...] = ()


class Columns(NamedTuple):
    stamps: Stamps
    value: NDArray[np.float64]
    statuses: Sequence[Status]
    status: NDArray[np.int32]  # each point's index into `statuses`


class Points(Generic[M]):
    """Each point has a mark: its metadata as written. There are few distinct ones, each interpreted once."""

    def __init__(self) -> None:
        self.stamps: list[Stamps] = []
        self._values: list[NDArray[np.float64]] = []
        self._codes: list[NDArray[np.int32]] = []
        self._marks: dict[tuple[M, str], int] = {}

    def __len__(self) -> int:
        return sum(map(len, self._values))

    def add(self, values: Sequence[str | None], keys: Sequence[Hashable], mark_of: Callable[[int], M]) -> None:
        """Points with equal keys have one mark, which is asked for by row. Without keys, all have the same."""
        numbers, words = _parse_values(values)
        if words:
            keys = list(zip(keys, words, strict=True)) if keys else words
        rows = dict(zip(keys or [None], range(len(values)), strict=False))
        code_of = {
            key: self._marks.setdefault((mark_of(row), words[row] if words else ""), len(self._marks))
            for key, row in rows.items()
        }
        codes = np.fromiter(map(code_of.__getitem__, keys or [None]), np.int32)
        self._codes.append(np.broadcast_to(codes, len(values)))
        self._values.append(numbers)

    def split(self, interpret: Callable[[M], tuple[K, Status]]) -> Iterator[tuple[K, Columns]]:
        """The columns of each series that the marks tell apart."""
        if not self._values:
            return
        stamps, value, code = (concat_stamps(self.stamps), np.concatenate(self._values), np.concatenate(self._codes))
        self.stamps, self._values, self._codes = [], [], []
        parts: dict[K, int] = {}
        part_of_code, statuses = [], []
        for mark, word in self._marks:
            key, status = interpret(mark)
            part_of_code.append(parts.setdefault(key, len(parts)))
            statuses.append(with_word(status, word))
        if len(parts) == 1:
            yield next(iter(parts)), Columns(stamps, value, statuses, code)
            return
        for key, rows in zip(parts, grouped_rows(np.array(part_of_code)[code], len(parts)), strict=True):
            used, status_codes = np.unique(code[rows], return_inverse=True)
            yield key, Columns(
                stamps.take(rows), value[rows], [statuses[i] for i in used], status_codes.astype(np.int32)
            )


NO_POINTS = Columns(concat_stamps([]), np.array([]), [Status()], np.array([], np.int32))


def grouped_rows(group: NDArray[Any], count: int) -> list[NDArray[np.intp]]:
    """The rows of each of the groups 0 to `count - 1`, in their order."""
    order = np.argsort(group, kind="stable")
    return np.split(order, np.searchsorted(group[order], np.arange(1, count + 1)))[:-1]


def _parse_values(texts: Sequence[str | None]) -> tuple[NDArray[np.float64], Sequence[str]]:
    """The numbers, and if any value is more than a number, the word or the `<` or `>` of each."""
    try:
        strings = pc.ascii_trim_whitespace(pa.array(texts, pa.string()))
        numbers = strings.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if not np.isinf(numbers).any():
            return numbers, ()
    except pa.ArrowInvalid:
        pass
    parsed = {text: _parse_value((text or "").strip()) for text in set(texts)}
    values, words = zip(*map(parsed.__getitem__, texts), strict=True)
    return np.array(values), words


def _parse_value(text: str) -> tuple[float, str]:
    if (match := _NUMBER.fullmatch(text)) and np.isfinite(float(match[2])):
        return float(match[2]), match[1]
    if not match and _LOCAL_NUMBER.fullmatch(text):
        raise FormatError(f"the value {text[:40]!r} is not a plain number with a decimal point")
    return np.nan, "" if text.lower() in BLANKS else text


def with_word(status: Status, word: str) -> Status:
    """A `<` or `>` censors the value, whether it stood before the number or, as at the USGS, among the flags."""
    sign = next((_SIGNS[each] for each in (word, *status.flags) if each in _SIGNS), status.censored)
    return Status(status.quality, sign, status.flags if word in ("", *_SIGNS) else (*status.flags, word))


def number(text: str) -> float | None:
    return float(text) if (match := _NUMBER.fullmatch(text)) and not match[1] else None


def located(station: Station, longitude: float | None, latitude: float | None) -> Station | None:
    """The station at that position, or None if there is no such place."""
    if longitude is None or latitude is None or not (-180 <= longitude <= 360 and abs(latitude) <= 90):
        return None
    return replace(station, longitude=longitude - 360 if longitude > 180 else longitude, latitude=latitude)


def assemble(
    record: Record,
    columns: Columns,
    options: ReadOptions,
    *,
    zone: str = "",
    stamp: Stamp = "",
    usual_stamp: Stamp = "",
    nodata: Iterable[float] = (),
    notes: Mapping[str, str] = {},
) -> TimeSeries:
    """The last step of every reader: mask no-data codes, settle the times, and leave out absurd metadata.

    `notes` are the document's named texts. Where a broker wrote them, they hold its stamps and provenance.
    """
    stamps, own = columns.stamps, written_by_a_broker(notes)
    if own:
        stamp, usual_stamp = next((each for each in get_args(Stamp) if each == notes.get("stamp")), ""), ""
        stamps = stamps._replace(date_only=stamps.date_only or notes.get("stamp") == "date")
    reading = on_station_clock(stamps, zone or options.zone_of(record.station))
    timing = place(stamps, reading, record.variable, options.stamp or stamp, usual_stamp)
    unbounded = reading.clock[reading.clock != timing.time] if timing.dated and timing.bounds is None else ()
    quality, censored, flags = zip(*columns.statuses, strict=True)
    texts = [" ".join(dict.fromkeys("_".join(flag.split()) for flag in each if flag)) for each in flags]
    series = TimeSeries.of(
        plausible(replace(record, station=replace(record.station, zone=reading.zone or record.station.zone))),
        timing.time,
        np.where(np.isin(columns.value, [*nodata, *options.nodata_codes()]), np.nan, columns.value),
        quality=np.array(quality, np.int8)[columns.status],
        censored=np.array(censored, np.int8)[columns.status],
        flags=pa.array(texts, pa.string()).take(columns.status),
        bounds=timing.bounds,
        zoned=reading.zoned,
        dated=timing.dated,
        history=tuple(f"labelled by the date of each stamp, such as {each.astype('M8[m]')}" for each in unbounded[:1]),
    ).spanned()
    series = _with_provenance(series, notes) if own else series
    said = "end" if stamps.end_of_day else options.stamp or stamp
    unstated = record.variable.statistic is Statistic.UNKNOWN and not timing.dated
    return series.changed(IF_TOTALS[said]) if said and unstated else series


def written_by_a_broker(notes: Mapping[str, str]) -> bool:
    return notes.get("generator") == "hydrobroker"


def _with_provenance(series: TimeSeries, notes: Mapping[str, str]) -> TimeSeries:
    """The inverse of TimeSeries.provenance."""
    record = replace(
        series.record,
        source=notes.get("source", ""),
        licence=notes.get("licence", series.record.licence),
        attribution=notes.get("attribution", series.record.attribution),
    )
    try:
        retrieved = datetime.fromisoformat(notes.get("retrieved", ""))
    except ValueError:
        retrieved = None
    return dataclasses.replace(
        series,
        record=record.identified(record.source) if record.source else record,
        retrieved=retrieved,
        history=tuple(filter(None, notes.get("history", "").split("; "))),
    )
