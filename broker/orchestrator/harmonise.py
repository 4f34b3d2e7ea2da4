"""Changes to one series' values: its unit, and the joining of its pieces."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from broker.model.errors import FormatError, UsageError
from broker.model.options import ReadOptions
from broker.model.record import Statistic
from broker.model.series import TimeSeries, join
from broker.ontology.augment import augment
from broker.ontology.concepts import Ontology
from broker.ontology.units import conversion
from broker.orchestrator.nodata import without_nodata


def augmented(series: TimeSeries, options: ReadOptions, known: Ontology | None = None) -> TimeSeries:
    return dataclasses.replace(series, record=augment(series.record, options, known))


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
