"""Converting and writing values."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from lxml import etree

from benchmarks import documents
from benchmarks.measure import HYDROBROKER, run, seconds, show
from broker.formats.base import formats, read_file
from broker.model.options import ReadOptions
from broker.model.series import TimeSeries

MILLION = 1_000_000
PEER_SCRIPT = Path(__file__).with_name("peers.py")
PEERS = Path(sys.prefix).with_name(".peers") / "bin" / "python"


def measure(folder: Path) -> None:
    source, ours, theirs = folder / "in.xml", folder / "ours.nc", folder / "theirs.nc"
    for title, generate, peer in (
        ("WaterML 1.1", documents.waterml1, "ulmo"),
        ("WaterML 2.0", documents.waterml2, "OWSLib"),
    ):
        large = run(HYDROBROKER, "convert", generate(source, 10 * MILLION), ours)
        for count in (1000, MILLION):
            own = run(HYDROBROKER, "convert", generate(source, count), ours, repeat=3)
            other = run(PEERS, PEER_SCRIPT, peer, source, theirs)
            with xr.open_dataset(ours) as one, xr.open_dataset(theirs) as two:
                assert np.array_equal(one.river_discharge[0], two.value)
                assert np.array_equal(one.time, two.time)
            ratio = other.seconds / own.seconds
            result = f"{own}; {peer} {other}; {ratio:.1f}x"
            large_target = "10x, under 350 MB", ratio >= 10 and own.megabytes < 350
            target = large_target if count == MILLION else ("2x", ratio >= 2)
            show(f"{title} to NetCDF, {count:,} values", result, *target)
        growth = large.seconds / own.seconds
        show(
            f"{title} to NetCDF, 10,000,000 values",
            f"{large}; {growth:.1f}x the time of 1M",
            "linear",
            growth < 11,
        )

    flagged = documents.waterml2(folder / "flagged.xml", MILLION, all_flagged=True)
    own, other = run(HYDROBROKER, "convert", flagged, ours, repeat=3), run(
        PEERS, PEER_SCRIPT, "OWSLib", flagged, theirs
    )
    ratio = other.seconds / own.seconds
    show("The same, 1M values with metadata on each", f"{own}; OWSLib {other}; {ratio:.1f}x", "10x", ratio >= 10)

    bundle = read_file(source, ReadOptions())
    for name, peer, write, goal in (("waterml2", "lxml", _with_lxml, 10), ("csv", "pandas", _with_pandas, 5)):
        own_time = seconds(lambda name=name: sum(map(len, formats()[name].write(bundle))), 3)
        peer_time = seconds(lambda write=write: write(bundle.series[0]))
        result = f"{own_time:.2f} s; {peer} {peer_time:.1f} s; {peer_time / own_time:.1f}x"
        show(f"Write 1M values as {name}", result, f"{goal}x", peer_time / own_time >= goal)
    for name in ("waterml1", "json", "parquet", "netcdf"):
        show(
            f"Write 1M values as {name}",
            f"{seconds(lambda name=name: sum(map(len, formats()[name].write(bundle))), 3):.2f} s",
        )


def _with_lxml(series: TimeSeries) -> bytes:
    wml = "{http://www.opengis.net/waterml/2.0}"
    root = etree.Element(f"{wml}MeasurementTimeseries")
    for time, value in zip(series.time.astype("M8[s]").astype(str).tolist(), series.value.tolist(), strict=True):
        pair = etree.SubElement(etree.SubElement(root, f"{wml}point"), f"{wml}MeasurementTVP")
        etree.SubElement(pair, f"{wml}time").text = f"{time}Z"
        etree.SubElement(pair, f"{wml}value").text = repr(value)
    return etree.tostring(root)


def _with_pandas(series: TimeSeries) -> None:
    record = series.record
    columns = {"series": record.id, "station": record.station.code, "variable": record.variable.code}
    columns |= {
        "time": series.time,
        "value": series.value,
        "unit": "m3 s-1",
        "quality": "",
        "flags": series.flags.to_pandas(),
    }
    pd.DataFrame(columns).to_csv(io.StringIO(), index=False)
