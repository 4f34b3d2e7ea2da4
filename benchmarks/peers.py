"""What a user of ulmo, OWSLib or dataretrieval would write. It runs in the peers' own environment."""

import sys
import timeit
from pathlib import Path

import pandas as pd


def with_ulmo(path: Path) -> pd.DataFrame:
    from ulmo.waterml import v1_1

    with path.open("rb") as file:
        (series,) = v1_1.parse_site_values(file).values()
    table = pd.DataFrame(series["values"])
    return pd.DataFrame({"time": pd.to_datetime(table.date_time_utc), "value": table.value.astype(float)})


def with_owslib(path: Path) -> pd.DataFrame:
    from owslib.etree import etree
    from owslib.swe.observation.sos200 import SOSGetObservationResponse

    (observation,) = SOSGetObservationResponse(etree.parse(str(path)).getroot())
    table = pd.DataFrame(
        [(point.datetime, point.value) for point in observation.get_result()], columns=["time", "value"]
    )
    return table.assign(time=pd.to_datetime(table.time, utc=True).dt.tz_localize(None))


def time_dataretrieval(path: Path) -> None:
    from dataretrieval import nwis

    def read() -> pd.DataFrame:
        return nwis._read_rdb(path.read_text())

    print(sorted(timeit.repeat(read, number=1, repeat=3))[1], read()["7_00060"].sum())


if sys.argv[1] == "dataretrieval":
    time_dataretrieval(Path(sys.argv[2]))
else:
    peer, source, target = sys.argv[1:]
    {"ulmo": with_ulmo, "OWSLib": with_owslib}[peer](Path(source)).set_index("time").to_xarray().to_netcdf(target)
