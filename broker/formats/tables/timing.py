"""The time of each row, from one column or from several."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker.formats.tables.columns import EQUIVOCAL, Column
from broker.formats.tables.dates import CLOCK, Moments, read_times, timelike
from broker.formats.tables.numbers import matching, plainly_written
from broker.formats.tables.words import MONTHS, Role, zone_in
from broker.model.errors import FormatError
from broker.model.options import ReadOptions
from broker.model.text import fold

_PREFERRED = (Role.TIME, Role.DAY, Role.MONTH, Role.NONE, Role.START, Role.END, Role.OTHER)


class Timing(NamedTuple):
    column: Column
    texts: pa.Array
    moments: Moments
    zone: str  # that the header states
    edges: tuple[Moments, Moments] | None  # of each value's period


def timing_of(columns: list[Column], options: ReadOptions) -> Timing:
    """The columns that it uses lose their roles."""
    dated = [each for each in columns if each.role in _PREFERRED and 2 * timelike(each.sample).sum() > len(each.sample)]
    if len(dated) == 2 and not any(each.label for each in columns):
        dated[0].role, dated[1].role = Role.START, Role.END
    first = {each.role: each for each in reversed(columns)}
    dated.sort(key=lambda each: (_PREFERRED.index(each.role), not (zone_in(each.label) or each.share(".*:.*[Z+-].*"))))
    if dated:
        main, texts = dated[0], plainly_written(dated[0].cells)
    elif Role.YEAR in first:
        main, texts = first[Role.YEAR], _dates(first)
    elif named := [first[role] for role in (Role.TIME, Role.START, Role.END, Role.DAY, Role.MONTH) if role in first]:
        main, texts = named[0], plainly_written(named[0].cells)
    else:
        raise FormatError("no column holds the dates")
    others = [each for each in columns if each is not main and each not in dated]
    clock = next((each for each in others if each.role in (*_PREFERRED, Role.HOUR) and each.share(CLOCK) > 0.5), None)
    hours = [each for each in others if each.role in (Role.HOUR, Role.TIME) and _counts_hours(each)]
    if (clock := clock or next(iter(hours), None)) and not matching(texts[:500], r"[1-9]\d?:|:\d?[1-9]").any():
        texts = _joined(" ", pc.replace_substring_regex(texts, r"[T ]0?0:00(:00)?$", ""), _readings(clock, first))
    if Role.ZONE in first and matching(texts[:500], ":").any():
        zones = pc.replace_substring_regex(first[Role.ZONE].cells, r"^(\d)", r"+\1")
        texts = pc.if_else(matching(texts, r":\d\d$"), _joined(" ", texts, zones), texts)
    edges = None
    if all(role in first and first[role] in dated for role in (Role.START, Role.END)):
        edges = read_times(first[Role.START].cells, options), read_times(first[Role.END].cells, options)
    headings = [text for each in (main, clock) if each for text in (each.label, each.unit, *each.below)]
    for each in (*dated, clock):
        if each and each.role not in (Role.START, Role.END):
            each.role = Role.OTHER
    main.role = main.role if main.role in (Role.START, Role.END, Role.YEAR) else Role.OTHER
    return Timing(main, texts, read_times(texts, options), zone_in(" ".join(headings)), edges)


def _joined(separator: str, *parts: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.binary_join_element_wise(*parts, separator))


def _dates(first: dict[Role, Column]) -> pa.Array:
    if Role.DAY in first and Role.MONTH not in first:
        raise FormatError("there are columns for the year and the day, but none for the month")
    return _joined("-", *(first[role].plain for role in (Role.YEAR, Role.MONTH, Role.DAY) if role in first))


def _counts_hours(column: Column) -> bool:
    return column.share(r"\d{1,4}|0[.,]\d+") == 1 and fold(column.label) not in EQUIVOCAL


def _readings(clock: Column, first: dict[Role, Column]) -> pa.Array:
    """From 09:30, from 930, from 9 beside 30, or from a spreadsheet's fraction of a day."""
    texts, places = clock.encoded
    with_minutes = any(re.fullmatch(r"\d{3,4}", text) for text in texts)

    def reading(text: str) -> str:
        if re.fullmatch(r"0[.,]\d+", text):
            return "{:02}:{:02}".format(*divmod(round(float(text.replace(",", ".")) * 1440), 60))
        if not text.isdecimal():
            return text
        return f"{text[:-2]:0>2}:{text[-2:]:0>2}" if with_minutes else text + ":00" * (Role.MINUTE not in first)

    readings = pa.array(list(map(reading, texts)), pa.string()).take(places)
    if Role.MINUTE in first and not with_minutes:
        return _joined(":", readings, pc.utf8_lpad(first[Role.MINUTE].cells, 2, "0"))
    return readings


def calendar_of(values: Sequence[Column], timing: Timing) -> tuple[list[Column], Moments] | None:
    """Where columns are a year's months, a month's days or a day's hours: those, and the times of their cells."""
    clock, count = timing.moments.clock, len(timing.texts)
    if timing.moments.timed.any():
        return None
    months = {each: MONTHS[fold(each.label)] - 1 for each in values if fold(each.label) in MONTHS}
    hours = {each: each.label for each in values if re.fullmatch(CLOCK, each.label)}
    days = {each: int(day[1]) - 1 for each in values if (day := re.fullmatch(r"\D*([0-3]?\d)", each.label))}
    found, known = timing.moments, clock[~np.isnat(clock)]
    if len(months) > 2 and (known == known.astype("M8[Y]")).all():
        if sorted(months.values()) != list(months.values()):
            raise FormatError("the months do not start with the calendar's year, so their year is not certain")
        times = clock.astype("M8[M]")[:, None] + list(months.values())
    elif len(hours) > 1:
        texts = _joined(
            " ", pa.array(np.repeat(clock.astype("M8[D]").astype(str), len(hours))), pa.array([*hours.values()] * count)
        )
        return list(hours), read_times(texts, ReadOptions())
    elif list(days.values()) == list(range(31)) and (known == known.astype("M8[M]")).all():
        times = clock.astype("M8[D]")[:, None] + list(range(31))
        times[times.astype("M8[M]") != clock.astype("M8[M]")[:, None]] = np.datetime64("NaT")
    else:
        return None
    across = list(months if len(months) > 2 else days)
    return across, Moments(times.ravel().astype("M8[us]"), *(np.repeat(each, len(across)) for each in found[1:]))
