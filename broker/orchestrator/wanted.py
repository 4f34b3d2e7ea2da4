"""The form in which a caller wants values. The CLI, Python and HTTP all read their options here."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from broker.model.errors import UsageError, blaming
from broker.model.record import Kind, Statistic, Variable
from broker.model.time import DAY, Duration, Moment, Period, naive_utc, parse_duration, parse_zone
from broker.ontology.concepts import Concept

CANONICAL, ORIGINAL = "canonical", "original"
_RESAMPLING = ("day_start", "zone", "min_coverage", "interpolate")
OPTIONS = ("unit", "every", *_RESAMPLING, "max_points", "changed_since", "refresh")


@dataclass(frozen=True)
class Resampling:
    every: Duration
    day_start: timedelta | None = None
    zone: str = ""  # none for the station's standard time
    min_coverage: float = 0.8
    interpolate: Duration = Duration()  # noqa: RUF009 (the longest gap to fill)

    @property
    def sets_the_day(self) -> bool:
        return self.day_start is not None or bool(self.zone)

    def widened(self, period: Period) -> Period:
        """What must be fetched to fill every period that starts in this one, in any zone."""
        margin = timedelta(seconds=self.every.longest + self.interpolate.longest + 2 * DAY)
        start, end = (bound and naive_utc(bound) for bound in (period.start, period.end))
        return Period(
            start and max(start, datetime.min + margin) - margin, end and min(end, datetime.max - margin) + margin
        )


@dataclass(frozen=True)
class Wanted:
    period: Period = Period()  # noqa: RUF009 (it is frozen)
    unit: str = CANONICAL  # or ORIGINAL, or a unit
    format: str = ""  # none for the model itself
    resampling: Resampling | None = None
    max_points: int = 0
    changed_since: datetime | None = None
    refresh: bool = False  # ask the provider, whatever the cache holds

    @classmethod
    def parse(cls, period: Period, **options: Any) -> Self:
        """From the OPTIONS, as text or as values. None and an empty text are not given."""
        given = {name: value for name, value in options.items() if value not in (None, "")}
        read = {}
        for name, value in given.items():
            with blaming(name):
                read[name] = _READERS.get(name, lambda same: same)(value)
        details = {name: read.pop(name) for name in _RESAMPLING if name in read}
        if details and "every" not in read:
            raise UsageError(f"{next(iter(details))} says how to resample, so it needs every")
        if "changed_since" in read and {"every", "max_points"} & read.keys():
            raise UsageError("changed_since gives the provider's own values, so it cannot go with every or max_points")
        resampling = Resampling(read.pop("every"), **details) if "every" in read else None
        return cls(period, resampling=resampling, **read)

    @property
    def fetched(self) -> Period:
        return self.resampling.widened(self.period) if self.resampling else self.period

    def traits(self, kind: Kind) -> list[str]:
        """In the order in which they are to be given."""
        asked = {
            "resampled": self.resampling,
            "changed": self.changed_since,
            "subset": True,
            "thinned": self.max_points,
            "in unit": kind is Kind.SERIES and self.unit != ORIGINAL,
        }
        return [trait for trait, wanted in asked.items() if wanted]


def concept_statistic(variable: Variable, concept: Concept | None) -> Statistic:
    return Statistic.TOTAL if concept and concept.aggregation == "sum" and not _is_rate(variable) else Statistic.MEAN


def resulting_statistic(variable: Variable, concept: Concept | None) -> Statistic:
    if variable.statistic in (Statistic.INSTANTANEOUS, Statistic.UNKNOWN, Statistic.CONSTANT):
        return concept_statistic(variable, concept)
    if variable.statistic is Statistic.TOTAL and _is_rate(variable):
        return Statistic.MEAN
    return Statistic.TOTAL if variable.statistic is Statistic.CUMULATIVE else variable.statistic


def _is_rate(variable: Variable) -> bool:
    """A month's sum of millimetres a day is not in millimetres a day."""
    return bool(re.search(r"\b(s|min|h|d)-1", variable.unit))


def parse_share(value: object) -> float:
    """0.8, 80 and 80% are the same."""
    text = str(value).strip()
    number = float(match[0]) if (match := re.fullmatch(r"[0-9]*\.?[0-9]+", text.removesuffix("%").strip())) else -1
    if not 0 <= number <= 100:
        raise UsageError(f"{text[:40]!r} is not a share such as 0.8 or 80%")
    return number / 100 if number > 1 or text.endswith("%") else number


def parse_years(value: object) -> float:
    """In days."""
    if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]*)?", str(value)):
        raise UsageError(f"{str(value)[:40]!r} is not a number of years")
    return float(str(value)) * 365.25


def _every(value: object) -> Duration:
    months, seconds = every = parse_duration(re.sub(r"^(\d*)MS?$", r"\1 month", str(value)))
    of_a_year = not seconds and months and (12 % months == 0 or months % 12 == 0)
    of_a_day = not months and seconds and seconds % 1 == 0 and (DAY % seconds == 0 or seconds % DAY == 0)
    if not (of_a_year or of_a_day):
        raise UsageError(f"{value!r} is not whole days or years, or an even part of one, such as 6h, 1D or 1mo")
    return every


def _day_start(value: object) -> timedelta:
    if not (match := re.fullmatch(r"([01]?[0-9]|2[0-3])(?::([0-5][0-9])(?::00)?|h)?", str(value).strip())):
        raise UsageError(f"{value!r} is not a time of day such as 09:00")
    return timedelta(hours=int(match[1]), minutes=int(match[2] or 0))


def _zone(value: object) -> str:
    parse_zone(str(value))
    return str(value).strip()


def _max_points(value: object) -> int:
    if not (re.fullmatch("[0-9]{1,10}", str(value)) and int(str(value)) >= 3):
        raise UsageError(f"{value!r} is not a whole number from 3")
    return int(str(value))


def _since(value: Moment) -> datetime:
    return naive_utc(Period.parse(value).start or datetime.min).replace(tzinfo=UTC)


_READERS: dict[str, Any] = {
    "every": _every,
    "day_start": _day_start,
    "zone": _zone,
    "min_coverage": parse_share,
    "interpolate": lambda value: parse_duration(str(value)),
    "max_points": _max_points,
    "changed_since": _since,
}
