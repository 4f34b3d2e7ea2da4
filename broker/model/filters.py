"""The named filters that the CLI, Python, HTTP and view files share."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from broker.model.countries import country_code
from broker.model.errors import UsageError
from broker.model.fields import Field
from broker.model.query import Concept, Ids, InBox, Is, Query, StationIds, any_of
from broker.model.record import Box, Kind, Statistic
from broker.model.time import parse_duration


def named_filter(name: str, value: Any) -> Query:
    """The query for one filter. A list of values means any of them."""
    if name == "bbox":
        return InBox(Box.parse(value))
    if name not in _FILTERS:
        raise UsageError(f"{name!r} is not a filter; there are {', '.join(FILTER_NAMES)}")
    values = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(each, str) and each.strip() for each in values):
        # A code that was read as a number has already lost its leading zeros.
        raise UsageError(f"{name} takes text or a list of texts, not {value!r}")
    return _FILTERS[name](values)


def _checked(field: Field, read: Callable[[str], str], expected: str) -> Callable[[tuple[str, ...]], Query]:
    def query(values: tuple[str, ...]) -> Query:
        for value in values:
            if not read(value):
                raise UsageError(f"{value!r} is not a {field}; use {expected}")
        return Is(field, tuple(str(read(value)) for value in values))

    return query


def _stations(values: tuple[str, ...]) -> Query:
    ids = tuple(value for value in values if re.fullmatch("[0-9a-f]{40}", value))
    return any_of(Is(Field.STATION, values), StationIds(ids)) if ids else Is(Field.STATION, values)


_FILTERS: dict[str, Callable[[tuple[str, ...]], Query]] = {
    "id": Ids,
    "source": lambda values: Is(Field.SOURCE, values),
    "institution": lambda values: Is(Field.INSTITUTION, values),
    "station": _stations,
    "variable": lambda values: any_of(*map(Concept, values)),
    "kind": _checked(Field.KIND, lambda name: name if name in list(Kind) else "", ", ".join(Kind)),
    "country": _checked(Field.COUNTRY, country_code, "an ISO 3166 code or an English name"),
    "statistic": _checked(Field.STATISTIC, Statistic.named, ", ".join(filter(None, Statistic))),
    "step": _checked(Field.STEP, lambda text: str(parse_duration(text)), "a duration such as 1D"),
    "interval": _checked(Field.INTERVAL, lambda text: str(parse_duration(text)), "a duration such as 1D"),
}
FILTER_NAMES = sorted([*_FILTERS, "bbox"])
