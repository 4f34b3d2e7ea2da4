"""Safe use of the NetCDF C library."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import cftime
import netCDF4
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from broker.formats.clock import offset_minutes
from broker.formats.points import number
from broker.model.errors import FormatError
from broker.model.series import Times

LOCK = threading.RLock()  # the library is not thread-safe
MAX_CELLS = 1_000_000_000

_TIME_UNITS = re.compile(
    r"\s*(\w+)\s+since\s+(-?\d+-\d+-\d+(?:[ T]+\d+(?::\d+(?::\d+(?:\.\d*)?)?)?)?)\s*(?:Z|UTC|GMT)?\s*([+-]?[\d:]*)\s*",
    re.IGNORECASE,
)
_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


@contextmanager
def opened(path: Path) -> Iterator[netCDF4.Dataset]:
    try:
        with LOCK, netCDF4.Dataset(path) as dataset:
            dataset.set_auto_chartostring(False)
            if dataset.disk_format == "NETCDF3":
                _check_whole(dataset, path)
            yield dataset
    except (OSError, RuntimeError, LookupError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FormatError(f"the NetCDF file is damaged or cut short ({reason})") from error


def _check_whole(dataset: netCDF4.Dataset, path: Path) -> None:
    """The library reads zeros past the end of a classic file. Bytes that change with the padding are not in it."""
    with netCDF4.Dataset("padded", memory=path.read_bytes() + b"\xff" * 8192) as padded:
        if padded.variables.keys() != dataset.variables.keys() or any(
            variable.size and _last_bytes(variable) != _last_bytes(padded[name])
            for name, variable in dataset.variables.items()
        ):
            raise OSError("it ends before its data do")


def _last_bytes(variable: netCDF4.Variable) -> bytes:
    variable.set_auto_maskandscale(False)
    variable.set_auto_chartostring(False)
    return np.asarray(variable[(-1,) * variable.ndim]).tobytes()


def attribute(holder: Any, *names: str) -> str:
    """The first of the attributes that is set, as text."""
    known = {name.lower(): name for name in holder.ncattrs()}
    return next((text for name in names if name in known and (text := str(holder.getncattr(known[name])).strip())), "")


def is_text(variable: netCDF4.Variable) -> bool:
    return variable.dtype is str or variable.dtype.kind == "S"


def dimensions(variable: netCDF4.Variable) -> tuple[str, ...]:
    """Without the length of a character array."""
    names: tuple[str, ...] = variable.dimensions
    return names[:-1] if variable.dtype == "S1" else names


def texts(variable: netCDF4.Variable) -> NDArray[Any]:
    variable.set_auto_maskandscale(False)
    values = np.asarray(variable[...])
    if variable.dtype == "S1":
        # The library's own chartostring cuts by characters where the file counts bytes.
        chars = np.ascontiguousarray(np.atleast_1d(values))
        joined = chars.view(f"S{chars.shape[-1]}")[..., 0] if chars.shape[-1] else np.zeros(chars.shape[:-1], "S1")
        values = np.char.decode(joined, attribute(variable, "_encoding") or "utf-8", "replace")
    elif values.dtype.kind == "f" and (values % 1 == 0).all():
        values = values.astype(np.int64)
    return np.char.strip(values.astype(str))


def numbers(variable: netCDF4.Variable) -> NDArray[np.float64]:
    """Unpacked values, with NaN for every kind of no-data code."""
    if is_text(variable):
        raise FormatError(f"the variable {variable.name} should hold numbers, and holds text")
    if variable.size > MAX_CELLS:
        raise FormatError(f"the variable {variable.name} has more than {MAX_CELLS:,} cells")
    variable.set_auto_mask(True)
    variable.set_auto_scale(False)
    with warnings.catch_warnings():
        # The library warns of codes that are text, or of another type than the variable, and skips them.
        warnings.simplefilter("ignore")
        stored = np.ma.asarray(variable[...])
        written = " ".join(attribute(variable, name) for name in ("missing_value", "fill_value", "nodata"))
        codes = [code for word in re.split(r"[\s,\[\]]+", written) if (code := number(word)) is not None]
        absent = np.ma.getmaskarray(stored) | np.isin(
            stored.data, np.array(codes, stored.dtype if stored.dtype.kind == "f" else np.float64)
        )
        if attribute(variable, "scale_factor", "add_offset", "_unsigned"):
            variable.set_auto_scale(True)
            stored = np.ma.asarray(variable[...])
    values = stored.data
    if values.dtype == np.float32:
        # Through text, so that 0.1 stays 0.1 and does not become 0.10000000149.
        widened = pa.array(values.ravel()).cast(pa.large_string()).cast(pa.float64())
        values = widened.to_numpy().reshape(values.shape)
    return np.where(absent | np.isinf(values), np.nan, values).astype(np.float64, copy=False)


def is_time(variable: netCDF4.Variable) -> bool:
    return " since " in attribute(variable, "units").lower() and not is_text(variable)


def clock(variable: netCDF4.Variable, parent: netCDF4.Variable | None = None) -> tuple[Times, float]:
    """Times on the clock of the variable's reference time, and that clock's offset in minutes."""
    units, calendar = (attribute(variable if parent is None else parent, name) for name in ("units", "calendar"))
    calendar = calendar.lower() or "standard"
    counts = numbers(variable)
    known = ~np.isnan(counts)
    try:
        if not (match := _TIME_UNITS.fullmatch(units)) or np.isnan(offset := offset_minutes(match[3] or "Z")):
            raise ValueError("not a unit of time since a date")
        reference = re.sub(r"[ T]+(\d+)$", r" \1:00", match[2].upper())
        since = f"{match[1].lower()} since {reference}"
        time = np.full(counts.shape, np.datetime64("NaT", "us"))
        if calendar in _REAL_CALENDARS and not since.startswith(("month", "year")):
            origin, next_one = cftime.num2date([0, 1], since, calendar)
            tick = (next_one - origin).total_seconds() * 1e6
            epoch = (origin - cftime.datetime(1970, 1, 1, calendar=calendar)) // datetime.resolution
            whole, part = np.divmod(counts[known], 1)
            if len(whole) and np.abs(whole * tick + epoch).max() > 6e16:
                raise ValueError("a time is more than 1,900 years away")
            micros = whole.astype(np.int64) * round(tick) + (part * tick).round().astype(np.int64) + epoch
            time[known] = _rounded(
                micros,
                np.spacing(np.abs(counts[known]).max(initial=1).astype(variable.dtype)) * tick
                if variable.dtype.kind == "f"
                else 0,
            )
        else:
            time[known] = [datetime(*each.timetuple()[:6]) for each in cftime.num2date(counts[known], since, calendar)]
    except (ValueError, OverflowError) as error:
        raise FormatError(f"times in {units!r} on the {calendar} calendar cannot be read: {error}") from error
    return time, offset


def _rounded(micros: NDArray[np.int64], precision: float) -> Times:
    """Fractions of a day are inexact. Where every time is that close to a whole minute or second, it is one."""
    for unit in (60_000_000, 1_000_000):
        whole = (micros + unit // 2) // unit * unit
        if (np.abs(whole - micros) <= precision).all():
            return whole.astype("M8[us]")
    return micros.astype("M8[us]")
