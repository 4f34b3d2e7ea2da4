"""Periods, durations and zones, as people and providers write them."""

import re
from calendar import monthrange
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import isodate
from msgspec import Struct

from broker.model.errors import UsageError

DAY = 86400
Moment = str | int | date | None

_EPOCH = date(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = (date.min - _EPOCH).days, (date.max - _EPOCH).days
_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([+-]?)(\d\d|\d(?!\d))(?::?([0-5]\d)(?::00)?|(\.\d+))?")
_SHORT_DURATION = re.compile(r"(\d+(?:\.\d+)?)?\s*([a-z]+?)s?")
_SPANS = {
    name: span
    for names, span in {
        "s sec second": (0, 1),
        "min minute": (0, 60),
        "h hr hour hourly": (0, 3600),
        "d day daily": (0, DAY),
        "w week weekly": (0, 7 * DAY),
        "mo mon month monthly": (1, 0),
        "y yr year yearly annual": (12, 0),
    }.items()
    for name in names.split()
}


class Duration(NamedTuple):
    """Calendar months plus seconds. Its text is ISO 8601, with one spelling for each length."""

    months: int = 0
    seconds: float = 0

    @property
    def daily_or_longer(self) -> bool:
        return self.seconds % DAY == 0 and self != (0, 0)

    @property
    def longest(self) -> float:
        """In seconds."""
        years, months = divmod(self.months, 12)
        return (366 * years + 31 * months) * DAY + self.seconds

    def __str__(self) -> str:
        if self.months:
            years, months = divmod(self.months, 12)
            span = isodate.Duration(years=years, months=months, seconds=self.seconds)
            return str(isodate.duration_isoformat(span))
        return str(isodate.duration_isoformat(timedelta(seconds=self.seconds))) if self.seconds else ""


@lru_cache(maxsize=1024)
def parse_duration(text: str) -> Duration:
    """Read `PT15M`, `15min`, `1D` or `daily`. No text is no length."""
    text = text.strip()
    if not text:
        return Duration()
    try:
        if (short := _SHORT_DURATION.fullmatch(text.lower())) and short[2] in _SPANS:
            months, seconds = (float(short[1] or 1) * part for part in _SPANS[short[2]])
        else:
            span = isodate.parse_duration(text.upper())
            months = getattr(span, "years", 0) * 12 + getattr(span, "months", 0)
            seconds = getattr(span, "tdelta", span).total_seconds()
        if months % 1 or not (0 <= months <= 12_000 and 0 <= seconds <= 366_000 * DAY):
            raise ValueError(text)
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is not a duration such as PT15M, 1h or 1D") from None
    return Duration(int(months), seconds)


@lru_cache(maxsize=1024)
def parse_zone(text: str) -> tzinfo:
    """Read an offset (`+01:00`, `-3`, `5.5`, `UTC+2`) or a zone name (`Europe/Paris`)."""
    text = text.strip()
    if text.upper() in ("Z", "UTC", "GMT"):
        return UTC
    if match := _OFFSET.fullmatch(text):
        sign, hours, minutes, fraction = match.groups()
        offset = timedelta(hours=float(hours + (fraction or "")), minutes=int(minutes or 0))
        if offset <= timedelta(hours=15):
            return timezone(-offset if sign == "-" else offset)
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        raise UsageError(f"{text!r} is not a time zone such as +01:00 or Europe/Paris") from None


def offset_text(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def naive_utc(moment: datetime) -> datetime:
    return moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())


def iso(moment: datetime | None) -> str | None:
    """ISO 8601 in UTC, or as written where the zone is unknown."""
    return naive_utc(moment).isoformat() + ("Z" if moment.tzinfo else "") if moment else None


class Period(Struct, frozen=True, tag="period"):
    """From `start` to `end`, both included; either may be open. In a query, it matches what overlaps it."""

    start: datetime | None = None
    end: datetime | None = None

    @classmethod
    def parse(cls, start: Moment | None = None, end: Moment | None = None) -> Self:
        """A bare year, month or day stands for the whole of it."""
        period = cls(_bound(start, last=False), _bound(end, last=True))
        if period.start and period.end and naive_utc(period.start) > naive_utc(period.end):
            raise UsageError(f"the period starts ({start}) after it ends ({end})")
        return period

    def __str__(self) -> str:
        return f"{iso(self.start) or '..'}/{iso(self.end) or '..'}"


def end_of(text: str) -> datetime:
    """The last moment that a date or a time stands for, in UTC unless it names a zone."""
    return naive_utc(Period.parse(None, text).end or datetime.min).replace(tzinfo=UTC)


class Days(NamedTuple):
    """Whole days, counted from 1970. `stop` is not among them."""

    start: int
    stop: int

    @classmethod
    def of(cls, period: Period) -> Self:
        """Those that hold the period, both as it was written and in UTC."""
        starts, ends = (
            [(each.date() - _EPOCH).days for each in (bound, naive_utc(bound))] if bound else [edge]
            for bound, edge in ((period.start, _FIRST_DAY), (period.end, _LAST_DAY))
        )
        return cls(min(starts), max(ends) + 1)

    @property
    def size(self) -> int:
        return max(self.stop - self.start, 0)

    def __bool__(self) -> bool:
        return self.stop > self.start

    @property
    def period(self) -> Period:
        first, last = (_EPOCH + timedelta(day) for day in (self.start, self.stop - 1))
        return Period.parse(None if first == date.min else first, None if last == date.max else last)

    @property
    def bounded_edges(self) -> list[int]:
        return [edge for edge in self if _FIRST_DAY < edge <= _LAST_DAY]

    def extended(self, days: int) -> "Days":
        return Days(self.start, min(self.stop + days, _LAST_DAY + 1))

    def shared_with(self, other: "Days") -> "Days":
        return Days(max(self.start, other.start), min(self.stop, other.stop))

    def without(self, others: Iterable["Days"]) -> list["Days"]:
        rest, start = [], self.start
        for other in sorted(filter(None, others)):
            rest.append(Days(start, min(other.start, self.stop)))
            start = max(start, other.stop)
        return list(filter(None, [*rest, Days(start, self.stop)]))

    def places_in(self, first: int) -> slice:
        """In an array of days that starts with that one."""
        return slice(self.start - first, self.start - first + self.size)

    def __str__(self) -> str:
        return "/".join(bound.date().isoformat() if bound else ".." for bound in (self.period.start, self.period.end))


def _bound(moment: Moment, *, last: bool) -> datetime | None:
    if moment is None or moment == "":
        return None
    text = str(moment).strip()
    try:
        if not re.fullmatch(r"\d{4}(-\d\d){0,2}|\d{8}", text):
            bound = datetime.fromisoformat(text)
            naive_utc(bound)  # overflows at the ends of the calendar
            return bound
        day = date.fromisoformat(text if len(text) == 8 else f"{text}-01-01"[:10])
        if last and len(text) < 8:
            month = day.month if len(text) == 7 else 12
            day = date(day.year, month, monthrange(day.year, month)[1])
        return datetime.combine(day, time.max if last else time.min)
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is not a date such as 2021-03-05 or 2021-03-05T12:00Z") from None
