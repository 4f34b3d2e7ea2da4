"""A column's cells as times, however they are spelled. A table has few distinct days and clock readings."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from broker.formats.clock import Offsets, Stamps, offset_minutes
from broker.formats.tables.numbers import matching
from broker.formats.tables.words import MONTHS, zone_named
from broker.model.errors import FormatError
from broker.model.options import ReadOptions
from broker.model.series import Times
from broker.model.text import fold

# These patterns serve both Python and Arrow.
CLOCK = r"\d\d?[:h]\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[A-Za-z. ]{1,6})?(?: ?[+-]\d\d?(?::?\d\d)?)?"
MONTH = rf"(?i:{'|'.join(sorted({name[:3] for name in MONTHS}))}|fév|mär|aoû|déc|jän)[A-Za-zÀ-ÿ]{{0,6}}\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?\d\d(?:\d\d)?\.?|\d{4}[-/]\d\d|\d\d?/\d{4}"
    r"|\d{4}年\d\d?月\d\d?日"
    rf"|(?:\d\d?\.?[-/ ]?)?{MONTH}[-/ ]?\d\d(?:\d\d)?|{MONTH} \d\d?,? \d{{4}}|\d{{4}}[-/ ]{MONTH}(?:[-/ ]\d\d?)?"
)
TIME = rf"(?:{_DAY})(?:[T ,_]+(?:{CLOCK}|\d\dZ?))?|{CLOCK}(?: (?:{_DAY}))?"

_READING = re.compile(r"[ T]?(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.? ?m\.?)? ?(.*)", re.I)
_ORDERS = ("dmy", "mdy", "ymd")
_NAT = np.datetime64("NaT", "us")
_EPOCH, _NO_DAY = date(1970, 1, 1), int(_NAT.astype(np.int64))
_SECOND, _DAY_LENGTH = 1_000_000, 86_400_000_000


class Moments(NamedTuple):
    clock: Times  # NaT where the cell is no time
    offset: Offsets
    timed: NDArray[np.bool_]  # it is more than a date
    end_of_day: NDArray[np.bool_]

    def stamps(self, rows: NDArray[Any]) -> Stamps:
        return Stamps(self.clock[rows], self.offset[rows], not self.timed[rows].any(), self.end_of_day[rows].any())


def timelike(cells: pa.Array) -> NDArray[np.bool_]:
    """Which cells hold a date, with or without a clock reading."""
    return matching(cells, f"^(?:{TIME})$") & ~matching(cells, f"^{CLOCK}$")


def read_times(cells: pa.Array, options: ReadOptions) -> Moments:
    sample = "\n".join(cells[:100].to_pylist())
    if re.fullmatch(r"[\d\n]*\d[.,]?[\d\n]*([.,][\d\n]*)*", sample) and not re.search(r"[.,]\d*[.,]", sample):
        return _from_numbers(cells)
    if re.search(r"\dh\d", sample):
        cells = pc.replace_substring_regex(cells, r"(\d)h(\d\d)", r"\1:\2")
    if re.match(f"{CLOCK} ", sample):
        cells = pc.replace_substring_regex(cells, f"^({CLOCK}) +(.*)", r"\2 \1")
    days, readings = _halves(cells)
    table = np.array([_reading(text, bool(options.timezone)) for text in readings.dictionary.to_pylist()])
    since_midnight, offset = table.reshape(-1, 2)[readings.indices.to_numpy()].T
    timed = pc.not_equal(readings.dictionary, "").to_numpy(zero_copy_only=False)[readings.indices.to_numpy()]
    clock = _settled(days, since_midnight.astype("m8[us]"), options.date_order)
    timed |= (clock != clock.astype("M8[D]")) & ~np.isnat(clock)
    return Moments(clock, offset.astype(np.float32), timed, since_midnight == _DAY_LENGTH)


def _halves(cells: pa.Array) -> tuple[pa.DictionaryArray, pa.DictionaryArray]:
    """Each cell cut two characters before its first colon. No text is copied, as only the offsets change."""
    cells = pa.concat_arrays([cells])
    edges = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
    colon = pc.find_substring(cells, ":").to_numpy()
    offsets = np.repeat(edges, 2)[:-1]
    offsets[1::2] = np.where(colon < 2, edges[1:], edges[:-1] + colon - 2)
    both = pa.Array.from_buffers(pa.binary(), 2 * len(cells), [None, pa.py_buffer(offsets), cells.buffers()[2]])

    def half(first: int) -> pa.DictionaryArray:
        encoded = both.take(np.arange(first, len(both), 2)).dictionary_encode()
        texts = [each.decode(errors="replace") for each in encoded.dictionary.to_pylist()]
        return pa.DictionaryArray.from_arrays(encoded.indices, pa.array(texts, pa.string()))

    return half(0), half(1)


def _reading(text: str, zone_is_set: bool) -> tuple[float, float]:
    """Microseconds since midnight, and the offset."""
    if not (match := _READING.fullmatch(text)):
        return np.nan if text else 0, np.nan
    hour, minute, second = int(match[1]), int(match[2]), float((match[3] or "0").replace(",", "."))
    if match[4]:
        hour = hour % 12 + 12 * (match[4].lower() == "p") if hour <= 12 else hour
    offset = offset_minutes(zone_named(match[5]))
    if match[5].isalpha() and np.isnan(offset) and not zone_is_set:
        raise FormatError(f"the zone {match[5][:20]!r} means different things in different places; set timezone")
    since = round(((hour * 60 + minute) * 60 + second) * _SECOND)
    unreadable = match[5] and not match[5].isalpha() and np.isnan(offset)
    return np.nan if unreadable or minute > 59 or second >= 61 or since > _DAY_LENGTH else since, offset


@lru_cache(maxsize=4096)
def _month(word: str) -> int:
    return MONTHS.get(fold(word), 0)


def _day(text: str, order: str) -> int:
    """In microseconds from 1970. `order` decides only where the text does not."""
    parts = re.findall(r"\d+|[A-Za-zÀ-ÿ]{3,}", text)
    named = [part for part in parts if not part.isdigit()]
    numbers = [part for part in parts if part.isdigit()]
    if len(named) == 1:
        year_first = bool(numbers) and len(numbers[0]) == 4
        numbers = numbers if year_first else numbers[::-1]
        numbers, order = [*numbers[:1], str(_month(named[0])), *numbers[1:]], "ymd"
    elif named or not numbers:
        return _NO_DAY
    elif len(numbers[0]) == 8 and len(numbers) == 1:
        numbers, order = [numbers[0][:4], numbers[0][4:6], numbers[0][6:]], "ymd"
    elif len(numbers[0]) == 4:
        order = "ymd"
    elif len(numbers) == 2 and len(numbers[1]) == 4:
        numbers, order = numbers[::-1], "ymd"
    elif len(numbers) < 3:
        return _NO_DAY
    numbers += ["1"] * (len(numbers) == 2)
    with suppress(ValueError, KeyError, OverflowError):
        field = dict(zip(order + "h", numbers, strict=False))
        year = int(field["y"])
        if len(field["y"]) == 2:
            year += 2000 if year <= date.today().year % 100 + 1 else 1900
        if len(field["y"]) in (2, 4) and len(numbers) <= 4 and (hour := int(field.get("h", 0))) <= 24:
            return ((date(year, int(field["m"]), int(field["d"])) - _EPOCH).days * 24 + hour) * 3600 * _SECOND
    return _NO_DAY


def _settled(days: pa.DictionaryArray, since_midnight: NDArray[Any], order: str) -> Times:
    """The whole column decides which number is the day."""
    texts, places = days.dictionary.to_pylist(), days.indices.to_numpy()
    open_ = matching(days.dictionary, r"^\d\d?[-/.] ?\d\d?[-/.] ?\d\d")
    short = matching(days.dictionary, r"^\d\d?\D+\d\d?\D+\d\d(\D|$)")
    orders = [order] if order else _ORDERS[: 2 + short.any()] if open_.any() else ["ymd"]
    readings = {each: np.array([_day(text, each) for text in texts], np.int64).view("M8[us]") for each in orders}
    if len(readings) > 1:
        order = _order(readings, texts, open_, places, since_midnight)
    clock: Times = readings[order or orders[0]][places] + since_midnight
    known = clock[~np.isnat(clock)]
    if short.any() and (abs(np.diff(known)) > np.timedelta64(90 * 365, "D")).any():
        raise FormatError("the years have two digits, which do not tell the century; save them with four")
    return clock


def _order(readings: dict[str, Times], texts: list[str], open_: NDArray[Any], places: Any, since: Any) -> str:
    valid = {order: ~np.isnat(days) for order, days in readings.items()}
    readable = np.any(list(valid.values()), axis=0)
    orders = [order for order in readings if (valid[order] == readable).all()]
    if not orders:
        one, other = (texts[np.argmax(readable & ~valid[order])].strip() for order in ("dmy", "mdy"))
        raise FormatError(f"{one!r} and {other!r} put the day in different places; correct one, or set date_order")
    if "ymd" in orders and len(orders) > 1:  # of a year and a day, it is the year that changes least
        years = {order: len(np.unique(readings[order][readable].astype("M8[Y]"))) for order in orders}
        orders = [order for order in orders if years[order] == min(years.values())]
    example = texts[np.argmax(open_)].strip()
    if "dmy" in orders and "." in example:
        return "dmy"
    if len(orders) > 1 and not all(np.array_equal(readings[each], readings[orders[0]], True) for each in orders):
        orders = [order for order in orders if _even(readings[order][places] + since)]
        if len(orders) != 1:
            raise FormatError(
                f"nothing says whether {example!r} has its day or its month first; set date_order to dmy, mdy or ymd"
            )
    days = readings[orders[0]]
    early = days - days.astype("M8[M]") < np.timedelta64(12, "D")
    if (early == ~open_)[readable].all() and early.any() and _backwards(days[places]):
        raise FormatError(
            "only the dates up to the 12th are real dates, so a spreadsheet has probably swapped their day and month; "
            "import the file again, or set date_order to take them as they are"
        )
    return orders[0]


def _backwards(clock: Times) -> bool:
    steps = np.diff(clock[~np.isnat(clock)]).astype(np.int64)
    return bool((steps < 0).any() and (steps > 0).any())


def _even(clock: Times) -> bool:
    clock = np.unique(clock[~np.isnat(clock)])
    months = clock.astype("M8[M]")
    steps = np.diff(months if len(np.unique(clock - months)) == 1 else clock)
    return len(clock) > 2 and len(np.unique(steps)) == 1


def _from_numbers(cells: pa.Array) -> Moments:
    """A year, digits such as 202103051200, a spreadsheet's serial number, or a Unix time."""
    plain = pc.if_else(matching(cells, r"^\d+([.,]\d*)?$"), pc.replace_substring(cells, ",", "."), None)
    number = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
    usual = np.nanmedian(number)
    digits, nowhere = len(str(int(usual))), np.zeros(len(cells), bool)
    if digits in (4, 6, 8, 10, 12, 14) and 1700 <= usual // 10 ** (digits - 4) <= 2100:
        clock, end_of_day = _from_digits(number, digits)
        # From 2023 on, a Unix time begins as a year does.
        if digits != 10 or np.isnat(clock).mean() < 0.1:
            return Moments(clock, np.full(len(cells), np.nan, np.float32), nowhere | (digits > 8), end_of_day)
    if 1e8 < usual < 1e13:
        number = np.where((number > usual / 100) & (number < usual * 100), number, np.nan)
        clock = np.round(number * (1000 if usual > 1e11 else _SECOND)).astype("m8[us]") + np.datetime64(0, "us")
        return Moments(clock, np.zeros(len(cells), np.float32), ~nowhere, nowhere)
    if not 3000 < usual < 80_000:
        raise FormatError(f"the times are numbers such as {usual:g}, which name no date; save them as dates")
    seconds = np.round(np.where((number > 60) & (number < 80_000), number, np.nan) * 86400)
    minutes = np.round(seconds / 60) * 60
    if np.nanmax(abs(seconds - minutes)) <= 5:  # a spreadsheet saves only the decimals that it shows
        seconds = minutes
    clock = np.datetime64("1899-12-30", "us") + (seconds * _SECOND).astype("m8[us]")
    return Moments(clock, np.full(len(cells), np.nan, np.float32), nowhere | (seconds % 86400 > 0).any(), nowhere)


def _from_digits(number: NDArray[Any], digits: int) -> tuple[Times, NDArray[np.bool_]]:
    whole = (number % 1 == 0) & (number >= 10 ** (digits - 1)) & (number < 10**digits)
    full = np.where(whole, number, 0).astype(np.int64) * 10 ** (14 - digits) + {4: 101_000_000, 6: 1_000_000}.get(
        digits, 0
    )
    month, day, hour, minute, second = (full // 10**place % 100 for place in (8, 6, 4, 2, 0))
    first = ((full // 10**10 - 1970) * 12 + month - 1).astype("M8[M]")
    dates, seconds = first + (day - 1).astype("m8[D]"), (hour * 60 + minute) * 60 + second
    real = (month >= 1) & (month <= 12) & (dates.astype("M8[M]") == first)
    real &= whole & (minute < 60) & (second < 60) & (seconds <= 86400)
    return np.where(real, dates + (seconds * _SECOND).astype("m8[us]"), _NAT), seconds == 86400
