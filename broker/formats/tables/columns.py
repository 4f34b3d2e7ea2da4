"""What each column of a table is for, by its label and by its cells."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from broker.formats.qualifiers import quality_of
from broker.formats.tables.layout import Table
from broker.formats.tables.numbers import Evidence, matching, plainly_written, without_unit
from broker.formats.tables.words import UNIT, Role, name_and_unit, only_statistic, role_of
from broker.model.series import Quality
from broker.model.text import fold

_TIMES = {Role.TIME, Role.START, Role.END, Role.YEAR, Role.MONTH, Role.DAY, Role.HOUR, Role.MINUTE, Role.ZONE}
_PLACES = (Role.LATITUDE, Role.LONGITUDE, Role.ELEVATION, Role.DEPTH)  # with a unit, other labels name values
_DATE_FORMAT = re.compile(r"(?i)[dmyhsjat/:. -]{5,}|[a-z]+/[a-z_]{4,}")  # or a zone
# Words for the time that are also words for values.
EQUIVOCAL = ("data", "t", "dt")


@dataclass(eq=False)
class Column:
    index: int
    label: str
    cells: pa.Array
    role: Role
    below: tuple[str, ...] = ()  # its cells in the header's other rows, but for its unit
    group: str = ""
    unit: str = ""

    def __str__(self) -> str:
        return f"column {self.index + 1}" + f" ({self.label[:40]})" * bool(self.label)

    @cached_property
    def plain(self) -> pa.Array:
        cells, unit = without_unit(plainly_written(self.cells), UNIT)
        self.unit = unit if unit in (self.unit, "") and unit else " or ".join(filter(None, (self.unit, unit)))
        return cells

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence.of(self.plain)

    @cached_property
    def encoded(self) -> tuple[list[str], NDArray[Any]]:
        """Its distinct texts, and each row's place among them."""
        encoded = self.cells.dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    @cached_property
    def sample(self) -> pa.Array:
        """Some cells that are not blank."""
        return plainly_written(self.cells.filter(pc.not_equal(self.cells, ""))[:500])

    def share(self, pattern: str) -> float:
        return float(matching(self.sample, f"^(?:{pattern})$").sum() / max(len(self.sample), 1))

    def fill(self, cells: pa.Array) -> None:
        self.cells = cells
        for name in ("plain", "evidence", "encoded", "sample"):
            vars(self).pop(name, None)


def columns_of(table: Table) -> list[Column]:
    width = max(table.body.width, *map(len, table.header), 0)
    groups, labels, *below = ([*row, *[""] * width][:width] for row in (table.groups, *(table.header or [[]])))
    if below and any(lower and not upper for upper, lower in zip(labels, below[0], strict=True)):
        # The upper row names groups of columns, and the time.
        lower = below.pop(0)
        names = [
            upper if role_of(upper) in _TIMES else each or upper for upper, each in zip(labels, lower, strict=True)
        ]
        groups, labels = ["" if upper == name else upper for upper, name in zip(labels, names, strict=True)], names
    units = next((row for row in below if any(UNIT.fullmatch(each.strip("()[]")) for each in row)), [""] * width)
    found, group = [], ""
    for index, label in enumerate(labels):
        group, unit = groups[index] or group, name_and_unit(label)[1]
        role = role_of(name_and_unit(label)[0])
        if unit and role not in (*_PLACES, Role.VALUE) and not _DATE_FORMAT.fullmatch(unit):
            role = Role.NONE
        rest = tuple(row[index] for row in below if row is not units and row[index].strip("-"))
        unit = unit or units[index].strip("()[]")
        found.append(Column(index, label, table.body.column(index), role, rest, group, unit.strip("-")))
    return found


def assign_roles(columns: list[Column], table: Table) -> None:
    """For the columns that hold no time. What ends as NONE is unexplained text, or has no label."""
    labelled = any(column.label for column in columns)
    for column in columns:
        if column.role in (Role.NONE, Role.VALUE, Role.GAUGE, Role.DEPTH, Role.ELEVATION):
            column.role = _by_content(column, table, labelled)
        elif column.role is Role.ID and _counts_rows(column):
            column.role = Role.OTHER
        elif column.role is Role.TIME and fold(column.label) == "datum":  # a date in German, but this holds none
            column.role = Role.DATUM
        elif column.role is Role.TIME and fold(column.label) in EQUIVOCAL:
            column.role = _by_content(column, table, labelled)
    if not any(column.role is Role.VALUE for column in columns):  # such as a lake's level, on a single day
        for column in columns:
            column.role = Role.VALUE if column.role is Role.ELEVATION else column.role


def _by_content(column: Column, table: Table, labelled: bool) -> Role:
    if not column.label and (labelled or not len(column.sample)):
        return Role.FLAG if not column.evidence.numbers and _holds_flags(column) else Role.NONE
    numbers, words = column.evidence[:2]
    declared = column.unit or column.role is Role.VALUE
    if column.role is Role.ELEVATION and numbers <= 1 + len(table.body) // 50 * (len(table.header[0]) > 3):
        return Role.ELEVATION
    if numbers and (declared or 2 * numbers >= words):
        return Role.VALUE
    if column.role is Role.GAUGE and words:
        return Role.STATION
    if words and _states_quality(column):  # whatever its label, which a short row may have shifted
        return Role.FLAG
    if declared or not words or only_statistic(column.label):
        return Role.VALUE
    return Role.FLAG if _holds_flags(column) else Role.NONE


def _states_quality(column: Column) -> bool:
    return any(quality_of([text], {}) is not Quality.UNKNOWN for text in column.encoded[0][:30])


def _holds_flags(column: Column) -> bool:
    texts = [text for text in column.encoded[0] if text]
    if len(texts) > 30 or not texts:
        return False
    short = column.index > 1 and all(len(text) <= 2 and not re.search(r"\d", text) for text in texts)
    return short or _states_quality(column)


def _counts_rows(column: Column) -> bool:
    if len(column.cells) < 2 or not matching(column.cells, r"^\d{1,15}$").all():
        return False
    return bool((np.diff(column.cells.cast(pa.int64()).to_numpy()) > 0).all())


def flags_of(value: Column, columns: list[Column]) -> list[Column]:
    """Those that are named after it, or that follow it. If flags only follow the last value, they are for all."""
    values = [each for each in columns if each.role is Role.VALUE]
    flags = [each for each in columns if each.role in (Role.FLAG, Role.CENSORED)]
    names = {each: fold(name_and_unit(each.label)[0]) for each in values}

    def owner(flag: Column) -> Column | None:
        label = f" {fold(flag.label)} "
        if named := [each for each in values if names[each] and f" {names[each]} " in label]:
            return max(named, key=lambda each: len(names[each]))
        if flags[0].index < values[0].index < flags[-1].index < values[-1].index:  # they come before theirs
            return next(each for each in values if each.index > flag.index)
        between = any(values[0].index < each.index < values[-1].index for each in flags)
        return next((each for each in reversed(values) if each.index < flag.index), None) if between else None

    return [flag for flag in flags if owner(flag) in (None, value)]
