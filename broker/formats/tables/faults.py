"""Everything that is wrong with a file, gathered in one pass."""

from collections.abc import Callable, Sequence

from broker.formats.tables.rows import Rows
from broker.model.errors import Problem

_MOST = 50  # of one kind, in one table


class Faults(list[Problem]):
    def note(self, body: Rows, rows: Sequence[int], say: Callable[[int], str], column: str = "") -> None:
        self.at(body.sheet, [body.lines[row] for row in rows], lambda at: say(rows[at]), column)

    def at(self, sheet: str, lines: Sequence[int], say: Callable[[int], str], column: str = "") -> None:
        self.extend(RowFault(place(sheet, line, column), say(at)) for at, line in enumerate(lines[:_MOST]))
        if (more := len(lines) - _MOST) > 0:
            self.append(RowFault(place(sheet, lines[_MOST], column), f"from here on, {more:,} more have that fault"))


class RowFault(Problem):
    """Its item is a place in a file, all of whose other rows were read."""


def place(sheet: str, line: int = 1, column: str = "") -> str:
    return ", ".join(filter(None, (sheet and f"sheet {sheet}", f"line {line}", column)))
