"""NASA's daily level-3 grids of total ozone, in text and in HDF-EOS5."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from broker.formats.base import head_of
from broker.formats.netcdf import library
from broker.model.errors import FormatError

NAME, STANDARD_NAME = "total_ozone", "atmosphere_mole_content_of_ozone"
MAX_CELLS = 7200 * 3600
_HDF = b"\x89HDF"
_DAY = re.compile(r"(?i)day:\s*(\d+)\s+([a-z]{3})\w*\s+(\d+),\s*(\d{4})(.*)")
_AXIS = r"(?i){}\s*:\s*(\d+)\s+bins centered on\s+(\d+\.?\d*)\s*([WESN])\s+to\s+(\d+\.?\d*)\s*([WESN])[^\r\n]*"
_ROW_END = re.compile(rb"(?i)lat\s*=\s*([-+]?\d+\.?\d*)[^\r\n]*")


class Instrument(NamedTuple):
    name: str
    sensor: str = ""  # as the sensor web knows it
    mark: str = ""  # in headers and in the names of files
    first: date = date(1978, 10, 31)


_SENSOR = "urn:ogc:object:feature:Sensor:"
INSTRUMENTS = (
    Instrument("OMI (Aura)", f"{_SENSOR}AURA:omi", "omi|omto3|omdoao3", date(2004, 10, 1)),
    Instrument("OMPS (Suomi NPP)", f"{_SENSOR}NPP:omps", "omps", date(2012, 1, 26)),
    Instrument("TOMS (Earth Probe)", f"{_SENSOR}EP:toms", "ep/toms|epc|ept", date(1996, 7, 22)),
    Instrument("TOMS (Nimbus-7)", f"{_SENSOR}NIMBUS7:toms", "nimbus-7|n7t"),
)


def instrument_in(text: str) -> Instrument | None:
    return next((each for each in INSTRUMENTS if re.search(f"(?i)(?<![a-z])({each.mark})(?![a-z]{{2}})", text)), None)


def day_in(name: str) -> date | None:
    """In a file's name. A production time may follow it."""
    try:
        found = re.search(r"(?<!\d)((?:19|20)\d\d)[m_-]?(\d\d)-?(\d\d)(?!\d)", name.rpartition("/")[2])
        return date(*map(int, found.groups())) if found else None
    except ValueError:
        return None


class Axis(NamedTuple):
    """Its first and last centres, ascending."""

    first: float
    last: float
    size: int

    @property
    def step(self) -> float:
        return (self.last - self.first) / (self.size - 1)

    @property
    def centres(self) -> NDArray[np.float64]:
        return np.linspace(self.first, self.last, self.size)


class Header(NamedTuple):
    day: date
    instrument: Instrument
    longitude: Axis
    latitude: Axis


def is_ozone(path: Path) -> bool:
    if not (head := head_of(path)).startswith(_HDF):
        return b"bins centered on" in head[:1000].lower()
    with library.opened(path) as dataset:
        return "HDFEOS" in dataset.groups


def read_header(path: Path) -> Header:
    if not (head := head_of(path)).startswith(_HDF):
        return _text_header(head)[0]
    with _hdf(path) as (header, _):
        return header


def read_ozone(path: Path) -> tuple[Header, NDArray[np.float32]]:
    """In Dobson units, from the south-west, and NaN where there is no value."""
    if not head_of(path).startswith(_HDF):
        return _read_text(path.read_bytes())
    with _hdf(path) as (header, field):
        field.set_auto_maskandscale(False)
        values = field[:] * np.float32(getattr(field, "ScaleFactor", 1)) + np.float32(getattr(field, "Offset", 0))
    return header, np.where((values > 0) & (values < 1000), values, np.nan).astype(np.float32)


def _checked(header: Header) -> Header:
    x, y = header.longitude, header.latitude
    if not (x.size > 1 and y.size > 1 and x.size * y.size <= MAX_CELLS):
        raise FormatError(f"a grid has 4 to {MAX_CELLS:,} cells, not {x.size} by {y.size}")
    if not (-90 <= y.first < y.last <= 90 and 0 < x.last - x.first < 360):
        raise FormatError("its axes do not run from west to east and from south to north")
    return header


def _text_header(content: bytes) -> tuple[Header, int]:
    """And where the values start."""
    text = content[:2000].decode("latin-1")
    day, axes = _DAY.search(text), [re.search(_AXIS.format(each), text) for each in ("Longitudes", "Latitudes")]
    if not (day and axes[0] and axes[1]):
        said = (
            "it is an HTML page, as a login gives"
            if "<html" in text.lower()
            else "it lacks their header"
            if text
            else "it is empty"
        )
        raise FormatError(f"it is none of NASA's level-3 ozone grids: {said}")
    when = date(min(max(int(day[4]), 1), 9000), 1, 1) + timedelta(min(max(int(day[1]), 1), 400) - 1)
    if (when.day, when.year) != (int(day[3]), int(day[4])):
        raise FormatError(f"its header contradicts itself: day {day[1]} of the year is not {day[2]} {day[3]}")

    def axis(found: re.Match[str]) -> Axis:
        first, last = (float(found[at]) * (-1 if found[at + 1] in "WSws" else 1) for at in (2, 4))
        return Axis(first, last, int(found[1]))

    words = " ".join(day[5].splitlines()[0].partition("GEN:")[0].split()) if day[5] else ""
    instrument = instrument_in(words) or Instrument(words.capitalize() or "Unknown instrument")
    return _checked(Header(when, instrument, axis(axes[0]), axis(axes[1]))), axes[1].end()


def _read_text(content: bytes) -> tuple[Header, NDArray[np.float32]]:
    header, start = _text_header(content)
    (x, y), (*pieces, rest) = header[2:], _ROW_END.split(content[start:])
    # A line is a blank and fields of three characters, with nothing between them.
    rows = [b"".join(line[1:].rstrip() for line in each.splitlines()) for each in pieces[::2]]
    if len(rows) != y.size or rest.strip(b" \t\r\n\x1a"):
        raise FormatError(f"it is cut short or damaged: it has {len(rows)} whole rows of latitude, not {y.size}")
    for row, label, latitude in zip(rows, pieces[1::2], y.centres.tolist(), strict=True):
        if len(row) != 3 * x.size or abs(float(label) - latitude) > y.step / 2:
            raise FormatError(f"it is damaged: the row at latitude {latitude:g} is not {x.size} values with that label")
    cells = np.frombuffer(b"".join(rows).replace(b"***", b"  0"), np.uint8).reshape(y.size, x.size, 3)
    digits, blank = cells - np.uint8(ord("0")), cells == ord(" ")
    wrong = ((digits > 9) & ~blank).any(2) | blank[..., 2] | (blank[..., 1] & ~blank[..., 0])
    if wrong.any():
        raise FormatError(f"it is damaged: a value at latitude {y.centres[wrong.any(1)][0]:g} is no whole number")
    values = np.where(blank, 0, digits) @ np.array([100, 10, 1], np.float32)
    return header, np.where(values > 0, values, np.nan).astype(np.float32)


@contextmanager
def _hdf(path: Path) -> Iterator[tuple[Header, Any]]:
    """Its first row is the southern one, although its metadata name the upper left corner."""
    with library.opened(path) as dataset:
        try:
            facts = dataset["HDFEOS/ADDITIONAL/FILE_ATTRIBUTES"]
            (grid, *_) = dataset["HDFEOS/GRIDS"].groups.values()
            field = grid["Data Fields/ColumnAmountO3"]
            day = date(*(int(np.ravel(facts.getncattr(f"Granule{each}"))[0]) for each in ("Year", "Month", "Day")))
            span = getattr(grid, "GridSpan", "(-180,180,-90,90)")
            (west, east, south, north), (rows, columns) = map(float, span.strip("()").split(",")), field.shape
        except (LookupError, AttributeError, ValueError) as error:
            raise FormatError(f"it is none of NASA's level-3 ozone grids ({error})") from error
        if (unit := library.attribute(field, "units")) not in ("", "DU"):
            raise FormatError(f"its ozone is in {unit}, not in DU")
        name = library.attribute(facts, "instrumentname") or "OMI"
        instrument = instrument_in(name) or Instrument(name)
        yield _checked(Header(day, instrument, _cells(west, east, columns), _cells(south, north, rows))), field


def _cells(low: float, high: float, size: int) -> Axis:
    half = (high - low) / max(size, 1) / 2
    return Axis(low + half, high - half, size)


def as_dataset(like: Header | None, days: dict[date, NDArray[np.float32]]) -> xr.Dataset:
    """Each day's time is its start in UTC."""
    x, y = (like.longitude.centres, like.latitude.centres) if like else (np.empty(0), np.empty(0))
    values = np.array([days[each] for each in sorted(days)], np.float32).reshape(len(days), len(y), len(x))
    about = {"long_name": "total column ozone", "standard_name": STANDARD_NAME, "units": "DU"}
    grid = xr.Dataset(
        {NAME: (("time", "lat", "lon"), values, about)},
        {
            "time": ("time", np.array(sorted(days), "M8[ns]"), {"standard_name": "time"}),
            "lat": ("lat", y, {"standard_name": "latitude", "units": "degrees_north"}),
            "lon": ("lon", x, {"standard_name": "longitude", "units": "degrees_east"}),
        },
        {
            "Conventions": "CF-1.8",
            "title": "Daily total column ozone",
            "instrument": like.instrument.name if like else "",
        },
    )
    grid["time"].encoding = {"units": "days since 1970-01-01", "dtype": "int32"}
    grid["lat"].encoding = grid["lon"].encoding = {"_FillValue": None}
    return grid
