"""What the readers of metadata share: dates, periods and boxes as providers write them."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache

from broker.model.errors import UsageError
from broker.model.options import ReadOptions
from broker.model.record import Box
from broker.model.time import Period, iso, naive_utc

TERRITORIES = "http://codes.wmo.int/wmdr/TerritoryName/"
_NOW = ("now", "present", "ongoing", "current")
_UNKNOWN = ("", "..", "unknown", "missing")


class Reading:
    """Gathers what is wrong with one record. A bad place rejects it; a bad date is only left out."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.warnings: list[str] = []
        self.rejection = ""

    def date(self, text: str) -> str:
        if (date := _iso_date(text)) is None:
            self.warnings.append(f"the date {text[:60]!r} is left out, as it is not in ISO 8601 (2021-03-05)")
        return date or ""

    def period(self, spans: Iterable[tuple[str, str]]) -> tuple[datetime | None, datetime | None, bool]:
        """The start and end of all the spans together, and whether one goes on."""
        starts, ends, ongoing = [], [], False
        for first, last in spans:
            ongoing |= (now := last.lower() in _NOW)
            try:
                period = _period(self.date(first), "" if now else self.date(last))
            except UsageError as error:
                self.warnings.append(f"{error}, so it is left out")
                continue
            if period.start or period.end:
                starts.append(period.start)
                ends.append(period.end)
        start = min(filter(None, starts), key=naive_utc, default=None) if all(starts) else None
        end = max(filter(None, ends), key=naive_utc, default=None) if all(ends) or ongoing else None
        return start, end, ongoing

    def box(self, sides: Sequence[str]) -> Box | None:
        """From west, south, east and north."""
        if not any(sides):
            return None
        try:
            west, south, east, north = (float(side.replace(",", ".")) for side in sides)
        except ValueError:
            west = south = east = north = math.nan
        # The edge of a grid's last cell may lie a little beyond the pole or the 180th meridian.
        if not (-91 <= south <= north <= 91 and -181 <= west <= 360 and -181 <= east <= 360):
            listed = ", ".join(f"{name} {side[:20]!r}" for name, side in zip(Box._fields, sides, strict=False))
            self.rejection = f"its place is not a box in degrees with south below north ({listed})"
            return None
        if east - west >= 360:
            west, east = -180.0, 180.0
        west, east = (min(max(side - 360 * (side > 181), -180.0), 180.0) for side in (west, east))
        south, north = (min(max(side, -90.0), 90.0) for side in (south, north))
        return Box(west, south, east, north)


def around(found: Iterable[Box | None]) -> Box | None:
    """One box that holds them all."""
    boxes = [box for box in found if box]
    if len(boxes) < 2:
        return boxes[0] if boxes else None
    wests, souths, easts, norths = zip(*boxes, strict=True)
    west, east = min(wests), max(easts)
    if any(box.west > box.east for box in boxes):

        def reach(start: float) -> tuple[float, float]:
            return max(
                ((box.west - start) % 360 + box.east - box.west + 360 * (box.west > box.east), box.east)
                for box in boxes
            )

        west = min(wests, key=reach)
        west, east = (west, reach(west)[1]) if reach(west)[0] < 360 else (-180.0, 180.0)
    return Box(west, min(souths), east, max(norths))


@lru_cache(maxsize=65536)
def _iso_date(text: str) -> str | None:
    if text.lower() in _UNKNOWN:
        return ""
    if day := re.fullmatch(
        r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?|(\d\d)(\d\d))?(?:Z|[+-]\d\d:\d\d)?", text, re.ASCII
    ):
        text = "-".join(part.zfill(2) for part in day.groups() if part)
    elif not re.match(r"\d{4}-?\d\d-?\d\d[T ]\d", text):
        return None
    try:
        moment = Period.parse(text.replace("T24:00:00", "T23:59:59")).start
    except UsageError:
        return None
    return text if day else iso(moment and moment.replace(microsecond=0))


@lru_cache(maxsize=65536)
def _period(start: str, end: str) -> Period:
    """A last day is held as its date, like that of a daily series."""
    period = Period.parse(start, end)
    if period.end and "T" not in end:
        return Period(period.start, datetime.combine(period.end.date(), datetime.min.time()))
    return period
