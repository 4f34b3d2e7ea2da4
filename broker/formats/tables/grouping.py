"""Which rows of a long table are one series."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from broker.formats.points import grouped_rows
from broker.formats.tables.cells import combined
from broker.formats.tables.columns import Column
from broker.formats.tables.describe import CODES, VARIABLES
from broker.formats.tables.faults import Faults
from broker.formats.tables.layout import Facts, Table
from broker.formats.tables.words import Role, name_and_unit, role_of
from broker.model.errors import FormatError
from broker.model.series import Times

_TELLING = (Role.SERIES, Role.STATISTIC, Role.BASIS, Role.DEPTH, Role.DATUM)
_DESCRIBING = {*CODES, *VARIABLES, *_TELLING, Role.UNIT, Role.LATITUDE, Role.LONGITUDE, Role.RIVER, Role.LICENCE}
_DESCRIBING |= {Role.ATTRIBUTION}


def keys_of(columns: list[Column], table: Table, clock: Times) -> list[Column]:
    """A column that no word explains is a key if the times need it to differ, or if it stands where a station would."""

    def having(roles: Sequence[Role]) -> list[Column]:
        return [each for role in roles for each in columns if each.role is role and len(each.sample)]

    def names(roles: Sequence[Role]) -> bool:
        return bool(having(roles)) or not table.facts.keys().isdisjoint(roles)

    def repeats(keys: Sequence[Column]) -> int:
        if (clock[1:] > clock[:-1]).all():
            return 0
        codes = [pa.array(clock.view(np.int64)).dictionary_encode().indices.to_numpy()]
        codes += (key.encoded[1] for key in keys)
        return count - 1 - int(combined(codes, count).max(initial=-1))

    count, values = len(clock), having([Role.VALUE])
    keys = [*having(CODES)[:1], *having(VARIABLES)[:1], *(each for each in columns if each.role in _TELLING)]
    for column in columns:
        text = column.role is Role.NONE and len(column.sample) and not column.evidence.numbers
        depth = role_of(name_and_unit(column.label)[0]) is Role.DEPTH
        whole = (
            column.role is Role.VALUE and len(values) > 1 and (depth or not column.unit and column.share(r"\d+") == 1)
        )
        if not (text or whole) or "" in column.encoded[0]:
            continue
        leads = text and not names(CODES) and values and column.index < values[0].index
        if not leads:
            before = repeats(keys) if len(column.encoded[0]) <= count / 2 else 0
            if before < max(2, count / 4) or repeats([*keys, column]) > before / 2:
                continue
        generic = text and not names(VARIABLES) and all(role_of(each.label) is Role.VALUE for each in values)
        options = {Role.DEPTH: depth, Role.STATION: not names(CODES), Role.VARIABLE: generic, Role.SERIES: True}
        column.role = next(role for role, fits in options.items() if fits)
        keys.append(column)
    if count > 5 and repeats(keys) >= count * 2 / 3:
        raise FormatError("most times are repeated, and no column says what tells them apart; name one `station`")
    return keys


def without_key(keys: Sequence[Column], table: Table, faults: Faults) -> NDArray[np.bool_]:
    """The rows that do not say whose they are. Where most are blank, a name holds until the next one."""
    lacking = np.zeros(len(table.body), bool)
    for key in (each for each in keys if each.role not in _TELLING):
        blank = pc.equal(key.cells, "").to_numpy(zero_copy_only=False)
        if 2 * blank.sum() >= len(blank) > 0 and not blank[0]:
            key.fill(key.cells.take(np.maximum.accumulate(np.where(blank, 0, np.arange(len(blank))))))
        else:
            faults.note(table.body, np.flatnonzero(blank).tolist(), lambda _: "it is empty; fill it in", str(key))
            lacking |= blank
    return lacking


def groups(columns: list[Column], keys: list[Column], rows: NDArray[Any]) -> Iterator[tuple[Facts, NDArray[Any]]]:
    """The rows of each series, and what they say of it."""
    describing = [each for each in reversed(columns) if each.role in _DESCRIBING]
    unit = next((each for each in columns if each.role is Role.UNIT), None)
    code = combined([key.encoded[1][rows] for key in keys], len(rows))
    for own in (rows[each] for each in grouped_rows(code, int(code.max(initial=-1)) + 1)):
        parts = [own]
        # A row without a value often has no unit either.
        if unit and len({unit.encoded[0][at] for at in np.unique(unit.encoded[1][own])} - {""}) > 1:
            parts = [own[unit.encoded[1][own] == at] for at in np.unique(unit.encoded[1][own])]
        for part in parts:
            facts = {each.role: text for each in describing if (text := _first_text(each, part))}
            if len(series := [_first_text(key, part) for key in keys if key.role is Role.SERIES]) > 1:
                facts[Role.SERIES] = " ".join(series)
            yield facts, part


def _first_text(column: Column, rows: NDArray[Any]) -> str:
    texts, places = column.encoded
    own = places[rows]
    text: str = texts[own[0]] or texts[own[np.argmax(own != own[0])]]
    if column.role is Role.DEPTH and text:
        return f"{text} {column.unit}".strip()
    return text[1:] if text.startswith(("'=", "'@", "'+", "'-")) else text  # as a spreadsheet marks text
