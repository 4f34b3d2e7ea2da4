"""Where a sheet's tables are: the facts above each, its header, and its rows of values."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from broker.formats.tables.dates import MONTH, timelike
from broker.formats.tables.numbers import NUMBER, matching, plainly_written
from broker.formats.tables.rows import Rows
from broker.formats.tables.words import Role, name_and_unit, role_of
from broker.model.errors import FormatError

HEAD = 1000  # rows, within which the values must begin
_TIME_ROLES = (Role.TIME, Role.START, Role.END, Role.YEAR, Role.MONTH, Role.DAY)
_STATION_ROLES = {Role.CODE, Role.STATION, Role.STATION_NAME}
_NUMBER = re.compile(NUMBER)
_TOTAL = re.compile(r"(?i)\W*((grand )?totale?s?|sum(me)?|mean|average|max|min|mittel\w*|moyenne|count)\W*")

Facts = dict[Role, str]


class Table(NamedTuple):
    facts: Facts
    header: list[list[str]]  # the row of names, and any rows below it
    groups: list[str]  # the row above the names
    body: Rows
    strays: Sequence[int] = ()  # lines among the values that have no time


def tables(rows: Rows) -> Iterator[Table]:
    """A new header, or a new station's name, starts another table."""
    if (index := _time_column(rows := _upright(rows))) is None:
        return
    times = plainly_written(rows.column(index))
    dated = matching(times, rf"^(\d|{MONTH}[-/ ]?\d)") & ~matching(rows.column(0), "^#")
    dated[: _first_value(rows, times, dated, index)] = False
    table, above, kept, strays = Table({}, [], [], rows), 0, list[NDArray[Any]](), list[int]()
    for start, stop in np.flatnonzero(np.diff(dated, prepend=False, append=False)).reshape(-1, 2).tolist():
        between = rows.take(slice(above, start))
        following = _introduced(between.texts(), index, table, headless=not kept)
        if following and kept:
            yield table._replace(body=rows.take(np.concatenate(kept)), strays=strays)
            kept, strays = [], []
        elif not following:
            strays += (int(line) for line, row in zip(between.lines, between.texts(), strict=True) if row[0][:1] != "#")
        table, above = following or table, stop
        kept.append(np.arange(start, stop))
    below = rows.take(slice(above, None))
    if kept:
        strays += (int(line) for line, row in zip(below.lines, below.texts(), strict=True) if _lost(row))
        yield table._replace(body=rows.take(np.concatenate(kept)), strays=strays)
    elif (empty := _introduced(below.texts(), index, table, headless=False)) and empty.header:
        if len(empty.header) > 4 or any(_NUMBER.fullmatch(cell) for row in empty.header[1:] for cell in row):
            raise FormatError(f"{''.join(empty.header[1][index : index + 1])[:40]!r} is not a date such as 2021-03-05")
        yield empty._replace(body=rows.take(slice(0)))


def _upright(rows: Rows) -> Rows:
    """A table whose dates run along a row is turned."""
    for top, row in enumerate(rows.take(slice(20)).texts()):
        if len(row) > 3 and (dates := timelike(pa.array(row))).sum() >= max(3, len(row) - 4):
            body = rows.take(slice(top, None))
            if len(body) > 1 and not timelike(body.take(slice(1, HEAD)).column(int(dates.argmax()))).any():
                turned = [body.column(each).to_pylist() for each in range(body.width)]
                turned[0][0] = turned[0][0] if dates[0] else "date"
                return Rows.gathered(
                    enumerate([*rows.take(slice(top)).texts(), *turned], 1), rows.separator, rows.sheet
                )
    return rows


def _time_column(rows: Rows) -> int | None:
    head = rows.take(slice(HEAD))
    columns = [plainly_written(head.column(index)) for index in range(head.width)]
    found = [timelike(each) for each in columns]
    for row in head.take(slice(100)).texts():  # a code such as 2.11.10 is no date
        for index, cell in enumerate(row if sum(map(bool, row)) > 2 else ()):
            if role_of(cell) in _STATION_ROLES and any(role_of(each) in _TIME_ROLES for each in row):
                found[index][:] = False
    best = max(range(head.width), key=lambda index: found[index].sum(), default=None)
    if best is not None and found[best].sum() > len(head) / 2:
        return best
    # Few rows of values, or times that are plain numbers.
    for row in reversed(head.texts()):
        labelled = [index for index, cell in enumerate(row) if role_of(cell.lstrip("#")) in _TIME_ROLES]
        if labelled and sum(map(bool, row)) > 1:
            return max(labelled, key=lambda index: (found[index].sum(), role_of(row[index]) is Role.YEAR))
    return best if best is not None and found[best][-3:].any() else None


def _first_value(rows: Rows, times: pa.Array, dated: NDArray[np.bool_], index: int) -> int:
    """The rows above a header may hold dates too."""
    head = rows.take(slice(HEAD)).texts()
    headers = (at for at, row in enumerate(head) if _is_header(row, index) and dated[at + 1 : at + 5].any())
    header = next(headers, len(head))
    for at in np.flatnonzero(dated[:header] & timelike(times[:header])).tolist():
        is_value = dated[at + 1 : at + 2].any() or any(map(_NUMBER.fullmatch, head[at])) or at == len(rows) - 1
        if is_value and (header == len(head) or dated[at : at + 3].sum() == 3):
            return int(at)
    return header if header < len(head) else len(rows)


def _is_header(row: list[str], index: int) -> bool:
    if index >= len(row) or role_of(row[index].lstrip("#")) not in _TIME_ROLES:
        return False
    return sum(map(bool, row)) > 1 and not timelike(pa.array(row)).any()


def _lost(row: list[str]) -> bool:
    """Whether a row below the last time has values, and is not a total or a note."""
    cells = [cell for cell in row if cell]
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return bool(numbers) and not any(map(_TOTAL.fullmatch, cells)) and not row[0].startswith("#")


def _introduced(above: list[list[str]], index: int, before: Table, *, headless: bool) -> Table | None:
    """The table that these rows lead into, if they lead into one."""
    above = [[row[0].lstrip("# "), *row[1:]] for row in above]
    at = max((at for at, row in enumerate(above) if _is_header(row, index)), default=None)
    if at is None and headless and above and _names_columns(above[-1], index):
        at = len(above) - 1
        while at and len(above[at - 1]) == len(above[-1]) and all(above[at - 1][1:]) and not _facts(above[at - 1 : at]):
            if not any(name_and_unit(f"({cell})")[1] for cell in above[at]):
                break
            at -= 1  # that row was of units
    facts = _facts(above[:at])
    if at is None:
        if not (headless or facts.keys() & _STATION_ROLES):
            return None
        return before._replace(facts=_updated(before.facts, facts))
    groups = above[at - 1] if at and any(above[at - 1][1:]) and not _facts(above[at - 1 : at]) else []
    return Table(_updated(before.facts, facts), above[at:], groups, before.body)


def _updated(old: Facts, new: Facts) -> Facts:
    """Nothing of one station passes to the next."""
    return new if new.keys() & _STATION_ROLES or not old else old | new


def _names_columns(row: list[str], index: int) -> bool:
    """Whether the row just above the values is a header, though no word in it says so."""
    others = [cell for at, cell in enumerate(row) if at != index and cell]
    return bool(others) and not row[0].endswith(":") and not timelike(pa.array(row)).any() and not _paired(row)


def _paired(row: list[str]) -> bool:
    return bool(role_of(row[0])) and role_of(row[0]) not in _TIME_ROLES and len(row) == 2


def _facts(rows: list[list[str]]) -> Facts:
    facts: Facts = {}
    filled = [[cell for cell in row if cell] for row in rows]
    for at, cells in enumerate(filled):
        roles = list(map(role_of, cells))
        if len(cells) == 3 and (role := role_of(" ".join(cells[:2]))):  # station,id,39105
            pairs = [(role, cells[2])]
        elif sum(map(bool, roles)) > max(1, len(cells) / 2) and at + 1 < len(rows):  # a small table of its own
            pairs = list(zip(map(role_of, rows[at]), rows[at + 1], strict=False))
        elif cells and (split := re.fullmatch(r"([^:=;]+)[:=;]\s*(.+)", cells[0])):
            pairs = [(role_of(split[1]), ", ".join([split[2], *cells[1:]]))]
        elif len(cells) > 1:
            pairs = [(Role.DATUM if cells[0].lower().strip(":") == "datum" else roles[0], cells[1])]
        elif len(cells) == 1 and (title := name_and_unit(cells[0]))[1] and cells[0].endswith((")", "]")):
            pairs = [(Role.VALUE, cells[0])] if len(title[0]) < 60 else []  # a title such as "Discharge [m3/s]"
        else:
            pairs = []
        for role, text in pairs:
            if role and text and not (role is Role.DATUM and timelike(pa.array([text]))[0]):
                facts.setdefault(role, text)
    return facts
