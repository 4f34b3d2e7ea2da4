"""Unit arithmetic, on pint."""

import math
import re
import threading
from collections import Counter
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

from broker.model.errors import UsageError
from broker.ontology.references import split
from broker.ontology.spelling import factors, is_number, plain_text, udunits

_DEFINITIONS = files(__package__) / "units.txt"
_LOCK = threading.Lock()


class Conversion(NamedTuple):
    scale: float
    offset: float


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry(str(_DEFINITIONS))


@cache
def _dimensions() -> dict[str, Counter[str]]:
    """Read from pint's file without pint, whose import takes longer than a harvest's matching."""
    table: dict[str, Counter[str]] = {}
    for symbol, formula in re.findall(r"^(\w+) = ([^;\n]+)", _DEFINITIONS.read_text(encoding="utf-8"), re.MULTILINE):
        powers = table[symbol] = Counter([formula] if formula.startswith("[") else [])
        for divided, name, power in re.findall(r"(/ )?(?<![\w\[])([A-Za-z]\w*)(?: \*\* (\d))?", formula):
            powers.update({base: n * int(power or 1) * (-1 if divided else 1) for base, n in table[name].items()})
    return table


@lru_cache(maxsize=4096)
def dimension(unit: str) -> frozenset[tuple[str, int]] | None:
    """None where the unit is unknown."""
    if (found := factors(unit)) is None:
        return None
    powers = Counter[str]()
    for symbol, power in found:
        powers.update({base: n * power for base, n in _dimensions().get(symbol, Counter()).items()})
    return frozenset((base, power) for base, power in powers.items() if power)


def same_dimension(one: str, other: str) -> bool:
    return dimension(one) is not None and dimension(one) == dimension(other)


def _unit(spelled: str) -> tuple[float, Any]:
    """Its power of ten, and the rest."""
    registry, found = _registry(), factors(spelled) or ()
    powers = Counter[str]()
    for symbol, power in found:
        powers[symbol] += 0 if is_number(symbol) else power
    unit = registry.Unit(registry.UnitsContainer({symbol: power for symbol, power in powers.items() if power}))
    return math.prod(float(symbol) for symbol, _ in found if is_number(symbol)), unit


@lru_cache(maxsize=4096)
def conversion(source: str, target: str) -> Conversion | None:
    """How values in one unit become values in another; None if either is unknown or their dimensions differ."""
    if not same_dimension(source, target):
        return None
    if source == target:
        return Conversion(1, 0)
    with _LOCK:
        (times, one), (over, other) = _unit(source), _unit(target)
        zero, far = (_registry().Quantity(value * times, one).m_as(other) / over for value in (0.0, 1e6))
    # Fourteen digits are exact for every defined factor, and drop the noise of pint's chain of products.
    return Conversion(float(f"{(far - zero) / 1e6:.14g}"), float(f"{zero:.14g}"))


def known_unit(written: str) -> str:
    """A unit that values can be converted to."""
    if not (spelled := udunits(written)):
        raise UsageError(f"{written!r} is not a unit that the broker knows; try one such as m3/s, cfs, cm or degC")
    if split(plain_text(written)).stated:
        raise UsageError(f"{written!r} names a datum or a basis, which no conversion changes; ask for {spelled!r}")
    return spelled
