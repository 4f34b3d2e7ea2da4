"""CF NetCDF time series."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from broker.files import through_file
from broker.formats.base import Format
from broker.model.options import ReadOptions
from broker.model.series import Bundle


def is_netcdf(head: bytes) -> bool:
    return head.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF"))


# netCDF4 and xarray take half a second to import, so they wait until a NetCDF file is at hand.
def _read(path: Path, options: ReadOptions) -> Bundle:
    from broker.formats.netcdf.read import read

    return read(path, options)


def _write(bundle: Bundle, orthogonal: bool = False) -> Iterator[bytes]:
    from broker.formats.netcdf.cf import write

    return through_file(partial(write, bundle, orthogonal))


NETCDF = Format("CF NetCDF", "application/x-netcdf", (".nc", ".nc4", ".cdf"), _write, _read, is_netcdf)
NETCDF_ORTHOGONAL = Format(
    "CF NetCDF, station by time", "application/x-netcdf", (), partial(_write, orthogonal=True), extension=".nc"
)
