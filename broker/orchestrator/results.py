"""What a search of the catalogue and the live sources gives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from broker.model.errors import Problem, partial_notice
from broker.model.fields import Field
from broker.model.record import Record
from broker.registry.catalogue import Groups


class Answer(NamedTuple):
    """How one live source did."""

    source: str
    answered: bool
    total: int | None  # None where it is left out of the search's total
    problems: list[Problem]

    def to_json(self) -> dict[str, Any]:
        status = "answered" if self.answered else "failed"
        return {"id": self.source, "status": status, "total": self.total, "counted": self.total is not None}


@dataclass(frozen=True)
class Results:
    total: int
    records: list[Record]
    facets: dict[Field, dict[str, int]]  # of harvested records; only that of sources counts live ones too
    next: str  # the token of the following page, if there is one
    answers: list[Answer]
    problems: list[Problem]  # why the results may not be whole

    def completeness(self) -> dict[str, Any]:
        """What a JSON reply says besides its records."""
        live = {"sources": [answer.to_json() for answer in self.answers]} if self.answers else {}
        return live | partial_notice(self.problems)


@dataclass(frozen=True)
class Summary:
    """Groups of records. Only the records that stand for them can be read through it."""

    groups: Groups
    _read: Callable[[Iterable[int]], list[Record]]

    def take(self, rows: NDArray[Any]) -> "Summary":
        return Summary(self.groups.take(rows), self._read)

    def __len__(self) -> int:
        return len(self.groups.key)

    def records(self) -> Iterator[Record]:
        """One for each group."""
        for start in range(0, len(self), 5000):
            yield from self._read(self.groups.first[start : start + 5000].tolist())
