import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from pydap.handlers.dap import StreamReader, unpack_dap2_data
from pydap.parsers.dds import dds_to_dataset

from broker.formats.netcdf import dap
from broker.profilers import thredds
from tests.catalogues import valid


def test_a_long_catalogue_is_split_and_loses_nothing(waters, monkeypatch):
    def ids(path):
        root = valid(waters.http.get(path))
        below = (each.get("{http://www.w3.org/1999/xlink}href") for each in root.iter("{*}catalogRef"))
        return [each.get("ID") for each in root.iterfind(".//*[@ID]")] + [id for each in below for id in ids(each)]

    whole = ids("/thredds/catalog.xml")
    monkeypatch.setattr(thredds, "PAGE", 2)
    assert (
        sorted(ids("/thredds/catalog.xml"))
        == sorted(whole)
        == sorted(each.id for each in waters.broker.gate().records())
    )
    assert (
        "Loire &lt;&amp;&gt;"
        in waters.http.get("/thredds/catalog/north/1/catalog.html").text
        + waters.http.get("/thredds/catalog/north/2/catalog.html").text
    )


@pytest.mark.parametrize(
    ("name", "query", "expected"),
    [
        ("H1", "time_start=2021-10-31T02:00:00", ["12345.678", "-0.003"]),
        ("H1", "time_end=2021-10-31T00:00:00Z&time_duration=PT30M", ["0.1"]),
        ("H1", "time=2021-10-31T04:00:00Z&var=water_level", ["-0.003"]),
        ("S1", "temporal=all&west=2&east=3&south=48&north=50", ["10", "20", "30"]),
        ("precipitation", "latitude=45.1&longitude=0.9", ["0.0", "NaN"]),
        ("precipitation", "west=2&east=9&south=47&north=60&time_start=2021-01-02", ["122.0", "123.0"]),
    ],
)
def test_subsets(waters, name, query, expected):
    record = waters.record(code=name) if len(name) == 2 else waters.record(name=name)
    lines = waters.http.get(f"/thredds/ncss/{record.id}.nc?accept=csv&{query}").text.splitlines()
    assert [line.split(",")[4 if len(name) == 2 else 3] for line in lines[1:]] == expected


@pytest.mark.parametrize(
    ("path", "status", "start"),
    [
        ("ncss/{grid}.nc?latitude=10&longitude=1", 400, "that place is outside"),
        ("ncss/{series}.nc?west=9&east=10", 400, "the station is not in"),
        ("ncss/{series}.nc?var=none", 400, "'none' is not a variable"),
        ("ncss/{series}.nc?time_duration=P1D", 400, "time_duration"),
        ("ncss/{series}.nc?horizStride=2", 400, "'horizStride' is not a parameter"),
        ("fileServer/none.nc", 404, "there is no record"),
        ("catalog/none/catalog.xml", 404, "there is no such"),
        ("dodsC/none.nc.dds", 404, "Error {\n    code = 404;"),
        ("dodsC/{series}.nc.dods?time[0:3]", 400, "Error {"),
        ("dodsC/{series}.nc.dods?time[0:0:1]", 400, "Error {"),
        ("dodsC/{series}.nc.dods?time&time>3", 400, "Error {"),
    ],
)
def test_errors(waters, path, status, start):
    ids = {"grid": waters.record(name="precipitation").id, "series": waters.record(code="S1").id}
    reply = waters.http.get("/thredds/" + path.format(**ids))
    assert reply.status_code == status and reply.text.startswith(start)


@given(st.data(), st.sampled_from(["i1", "u1", "i2", "i4", "u4", "i8", "f4", "f8"]))
def test_pydap_reads_any_range_of_any_type(data, kind):
    shape = data.draw(st.lists(st.integers(1, 5), min_size=1, max_size=3))
    values = np.arange(np.prod(shape)).reshape(shape).astype(kind) - (kind[0] != "u") * 3
    ranges = [
        (
            first := data.draw(st.integers(0, size - 1)),
            data.draw(st.integers(1, 3)),
            data.draw(st.integers(first, size - 1)),
        )
        for size in shape
    ]
    chosen = dap.constrained(
        {"v": xr.Variable(tuple("xyz"[: len(shape)]), values)},
        "v" + "".join("[{}:{}:{}]".format(*each) for each in ranges),
    )
    structure, _, body = b"".join(dap.data(chosen, "t")).partition(b"Data:\n")
    (found,) = unpack_dap2_data(StreamReader(iter([body])), dds_to_dataset(structure.decode()))
    np.testing.assert_array_equal(found, values[tuple(slice(first, last + 1, step) for first, step, last in ranges)])
