"""Changes to one series' values: its unit, and the joining of its pieces."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from broker.model.errors import FormatError, UsageError
from broker.model.options import ReadOptions
from broker.model.record import Statistic
from broker.model.series import UNDECLARED_NODATA, Quality, TimeSeries, join
from broker.ontology.augment import augment
from broker.ontology.concepts import Ontology
from broker.ontology.units import conversion

# Smaller codes could be a level or a tidal flow, but are none of these in any unit.
_NEVER_SO_LOW = ("precipitation", "precipitation-intensity", "snow-depth", "snow-water-equivalent", "water-temperature")
_SMALL_CODES = (-99, -99.9, -99.99, -999, -999.9, -999.99)
_LARGE_CODES = (9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 32767, 65535)
_FILL = 1e19  # NetCDF's 9.97e36, the 1e20 of models and the largest numbers that a type holds are all beyond it


def augmented(series: TimeSeries, options: ReadOptions, known: Ontology | None = None) -> TimeSeries:
    return dataclasses.replace(series, record=augment(series.record, options, known))


def without_nodata(series: TimeSeries) -> TimeSeries:
    value, concept = series.value, series.record.variable.concept.rpartition(":")[2]
    coded = np.isin(value, (*UNDECLARED_NODATA, *(_SMALL_CODES if concept in _NEVER_SO_LOW else ())))
    coded |= np.abs(value) >= _FILL
    # These could be a large river's flow, so they are codes only where no other value comes near.
    if (doubtful := np.isin(value, _LARGE_CODES)).any():
        others = np.abs(value[~(coded | doubtful | np.isnan(value))])
        coded |= doubtful & (value > 3 * others.max(initial=0))
    if not coded.any():
        return series
    return series.flagged(coded, "nodata").changed(
        f"{coded.sum()} values of {series.value[coded][0]:g} taken as no data",
        value=np.where(coded, np.nan, series.value),
        quality=np.where(coded, Quality.MISSING, series.quality).astype(np.int8),
    )


def in_unit(series: TimeSeries, unit: str) -> TimeSeries:
    """`unit` is in UDUNITS spelling."""
    record, variable = series.record, series.record.variable
    if variable.unit == unit:
        return series
    if not variable.unit:
        cause = (
            f"its unit {variable.written_unit!r} is not known for certain"
            if variable.written_unit
            else "it states no unit"
        )
        raise UsageError(f"cannot convert {record.title!r} to {unit}: {cause}; set unit to say what it is")
    if not (factors := conversion(variable.unit, unit)) or variable.statistic is Statistic.VARIANCE:
        raise UsageError(f"cannot convert {record.title!r} from {variable.unit} to {unit}")
    offset = 0 if variable.statistic is Statistic.STANDARD_DEVIATION else factors.offset
    series = without_nodata(series)
    return series.changed(
        f"converted from {variable.unit} to {unit}",
        record=replace(record, variable=replace(variable, unit=unit, written_unit=unit)),
        value=tidy(series.value * factors.scale + offset, offset),
    )


def tidy(value: NDArray[np.float64], offset: float) -> NDArray[np.float64]:
    """Round away the last binary digits, so that 312 cm is 3.12 m and not 3.1200000000000001 m."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (12 - np.floor(np.log10(np.maximum(np.abs(value), abs(offset)))))
        return np.where((scale >= 1) & (scale <= 1e22), np.round(value * scale) / scale, value)


def joined(pieces: Sequence[TimeSeries]) -> TimeSeries:
    """One series from augmented pieces, oldest first, in the unit of the newest."""
    filled = [piece for piece in pieces if len(piece)] or pieces[-1:]
    if len(references := {f"{each.record.variable.datum} {each.record.variable.basis}".strip() for each in filled}) > 1:
        raise FormatError(f"the pieces of {filled[0].record.title!r} differ in datum or basis: {sorted(references)}")
    units = [piece.record.variable.shown_unit for piece in filled]
    if len(set(units)) == 1:
        return join(filled)
    if not (all(piece.record.variable.unit for piece in filled) and all(conversion(each, units[0]) for each in units)):
        raise FormatError(f"the pieces of {filled[0].record.title!r} are in different units: {sorted(set(units))}")
    return join([in_unit(piece, units[-1]) for piece in filled])
