"""Numbers that stand for no value, though their provider does not declare them."""

import numpy as np

from broker.model.series import UNDECLARED_NODATA, Mask, Quality, TimeSeries

_FILL = 1e19  # NetCDF's 9.97e36, the 1e20 of models, and the largest number of a type are all beyond it
_SMALL = (-99, -99.9, -99.99, -999, -999.9, -999.99)
# Those could be a level or a tidal flow, but are none of these in any unit.
_NEVER_SO_LOW = (
    "precipitation-intensity",
    "snow-depth",
    "snow-water-equivalent",
    "water-temperature",
    "air-temperature",
)
_LOW = (*_SMALL, -777, -888, -6999, -7777, -7999, -8888)
_HIGH = (6999, 7999, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 32767, 65535)
_APART = 3  # a number that could be real is a code only if it is this many times beyond all others


def without_nodata(series: TimeSeries) -> TimeSeries:
    if not (coded := _coded(series)).any():
        return series
    return series.flagged(coded, "nodata").changed(
        f"{coded.sum()} values of {series.value[coded][0]:g} taken as no data",
        value=np.where(coded, np.nan, series.value),
        quality=np.where(coded, Quality.MISSING, series.quality).astype(np.int8),
    )


def _coded(series: TimeSeries) -> Mask:
    value, concept = series.value, series.record.variable.concept.rpartition(":")[2]
    known = ~np.isnan(value)
    coded: Mask = known & (series.quality == Quality.MISSING)
    if value.min(initial=0, where=known) > -1 and value.max(initial=0, where=known) < min(_HIGH):
        return coded
    coded |= np.isin(value, UNDECLARED_NODATA + _SMALL * (concept in _NEVER_SO_LOW)) | (np.abs(value) >= _FILL)
    if concept == "precipitation":  # a weighing gauge's noise is smaller, or is no whole number
        coded |= (value <= -9) | ((value < 0) & (value == np.round(value)))
    doubtful = np.isin(value, _LOW + _HIGH + (-1, -9) * (concept == "river-discharge"))
    if len(others := value[known & ~coded & ~doubtful]):
        coded |= doubtful & ((value < _APART * others.min(initial=0)) | (value > _APART * others.max(initial=0)))
    else:
        coded |= doubtful & (value >= 9999)
    return coded
