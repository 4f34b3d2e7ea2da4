"""Unit arithmetic, on pint."""

import threading
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from broker.model.errors import UsageError
from broker.ontology.spelling import factors, udunits

_LOCK = threading.Lock()


class Conversion(NamedTuple):
    scale: float
    offset: float


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry(str(files(__package__) / "units.txt"))


def _unit(spelled: str) -> Any:
    registry = _registry()
    return registry.Unit(registry.UnitsContainer(dict(factors(spelled) or ())))


@cache
def conversion(source: str, target: str) -> Conversion | None:
    """How values in one known unit become values in another; None if their dimensions differ."""
    if source == target:
        return Conversion(1, 0)
    with _LOCK:
        one, other = _unit(source), _unit(target)
        if one.dimensionality != other.dimensionality:
            return None
        zero, far = (_registry().Quantity(value, one).m_as(other) for value in (0.0, 1e6))
    # Fourteen digits are exact for every defined factor, and drop the noise of pint's chain of products.
    return Conversion(float(f"{(far - zero) / 1e6:.14g}"), float(f"{zero:.14g}"))


def known_unit(written: str) -> str:
    if not (spelled := udunits(written)):
        raise UsageError(f"{written!r} is not a unit that the broker knows; try one such as m3/s, cfs, cm or degC")
    return spelled
