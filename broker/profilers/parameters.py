"""A request's parameters. One that is unknown or cannot be read is refused by name, never ignored."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from broker.formats.filters.terms import field_named
from broker.formats.interpolation import parse_interpolation
from broker.model.errors import BadParameter, UsageError, blaming
from broker.model.fields import Field, Sort
from broker.model.filters import named_filter
from broker.model.query import InBox, Is, Query
from broker.model.record import Box
from broker.model.time import Period

MAX_SORTS = 4
T = TypeVar("T")
Terms = Mapping[str, Callable[[str], Query]]


def listed(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(","))


def one_of(field: Field) -> Callable[[str], Query]:
    """A name may itself hold a comma, so the whole text counts too."""
    return lambda text: Is(field, tuple({text: None, **dict.fromkeys(listed(text))}))


def moment(text: str) -> str:
    """Some clients do not escape the plus of an offset, and it arrives as a space."""
    return re.sub(r"(T[\d:.]+) (\d\d(:?\d\d)?)$", r"\1+\2", text)


def _statistic(term: str) -> Query:
    if not (statistic := parse_interpolation(term)[0]):
        raise UsageError(f"{term!r} is unknown; use CONTINUOUS, AVERAGE, TOTAL, MAX or MIN")
    return Is(Field.STATISTIC, (statistic.value,))


# WHOS's interfaces share these.
SERIES_TERMS: Terms = {
    "timeInterpolation": _statistic,
    "intendedObservationSpacing": lambda text: named_filter("step", text),
    "aggregationDuration": lambda text: named_filter("interval", text),
    "country": lambda text: named_filter("country", listed(text)),
}


class Parameters(dict[str, str]):
    """Under their main names. An empty one is one that was not given."""

    def __init__(self, given: Iterable[tuple[str, str]], known: Iterable[str], *, any_case: bool = False) -> None:
        """Each of `known` is a name followed by its aliases."""
        names = {alias.lower() if any_case else alias: each.split()[0] for each in known for alias in each.split()}
        for alias, value in given:
            if (name := names.get(alias.lower() if any_case else alias)) is None:
                choices = ", ".join(dict.fromkeys(names.values())) or "none"
                raise BadParameter(alias, f"{alias[:60]!r} is not a parameter; there are {choices}")
            if value and self.setdefault(name, value) != value:
                raise BadParameter(name, f"{name} is given twice")

    def __missing__(self, name: str) -> str:
        return ""

    def required(self, name: str) -> str:
        if not self[name]:
            raise BadParameter(name, f"{name} is missing", "MissingParameterValue")
        return self[name]

    def read(self, name: str, read: Callable[[str], T]) -> T:
        with blaming(name):
            return read(self[name])

    def choice(self, name: str, *choices: str) -> str:
        """As it is spelled among the choices; empty if it is not given."""
        spellings = {choice.lower(): choice for choice in ("", *choices)}
        if self[name].lower() not in spellings:
            raise BadParameter(name, f"{name} is {' or '.join(choices)}, not {self[name][:200]!r}")
        return spellings[self[name].lower()]

    def flag(self, name: str) -> bool:
        return self.choice(name, "true", "false", "yes", "no", "1", "0") in ("true", "yes", "1")

    def count(self, name: str, least: int, default: int) -> int:
        if self[name] and not (re.fullmatch("[0-9]{1,10}", self[name]) and int(self[name]) >= least):
            raise BadParameter(name, f"{name} is a whole number from {least}, not {self[name][:60]!r}")
        return int(self[name] or default)

    def terms(self, terms: Terms) -> list[Query]:
        return [self.read(name, term) for name, term in terms.items() if self[name]]

    def sorts(self, name: str) -> list[Sort]:
        """Properties with commas between, each as `title`, `-title`, `title:D` or `title:DESC`."""
        found = (re.fullmatch(r"(?is)([+-]?)(.*?)(?::(A|D|ASC|DESC))?", each) for each in listed(self[name]) if each)
        with blaming(name):
            order = [
                Sort(field_named(each[2]), each[1] == "-" or (each[3] or "A")[0] in "Dd") for each in found if each
            ]
            if len(order) > MAX_SORTS:
                raise UsageError(f"results are sorted by at most {MAX_SORTS} properties")
        return order

    def period(self, start: str, end: str) -> Period:
        self.read(start, lambda text: Period.parse(moment(text)))
        return self.read(end, lambda text: Period.parse(moment(self[start]), moment(text)))

    def overlap(self, start: str, end: str) -> list[Query]:
        return [self.period(start, end)] if self[start] or self[end] else []

    def sides(self, *, wholly: bool) -> list[Query]:
        """From west, south, east and north. A missing one is the world's edge."""
        if not (given := [side for side in Box._fields if self[side]]):
            return []
        with blaming(", ".join(given)):
            edges = zip(Box._fields, (-180, -90, 180, 90), strict=True)
            return [InBox(Box.parse([self[side] or edge for side, edge in edges]), wholly)]
