"""Each store carries the number of its format."""

from collections.abc import Callable, Mapping
from typing import Any

from broker.model.errors import BrokerError

Migrations = Mapping[int, Callable[[Any], object]]  # each by the format that it leads from


def upgrades(what: object, found: int, current: int, migrations: Migrations) -> list[Callable[[Any], object]]:
    """The steps up to the current format. It raises, before anything is touched, if there is no such way."""
    if found > current or not all(each in migrations for each in range(found, current)):
        raise BrokerError(f"{what} was written by a newer or an unreleased hydrobroker, in format {found}")
    return [migrations[each] for each in range(found, current)]
