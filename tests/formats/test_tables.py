import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.formats import render
from broker.formats.base import formats
from broker.formats.tables.dates import TIME
from broker.formats.tables.numbers import NUMBER, matching
from broker.model.errors import Problem
from broker.model.series import Bundle
from tests.support import gauge, written


def rows(*series):
    return list(csv.DictReader(io.StringIO(written(series, "csv").decode())))


def test_csv_has_the_promised_columns_and_an_empty_cell_for_a_missing_value():
    first, second = rows(gauge("00417", values=[0.1 + 0.2, np.nan], licence="CC BY"))
    assert list(first)[:8] == ["series", "station", "variable", "time", "value", "unit", "quality", "flags"]
    assert (first["station"], first["time"], float(first["value"]), first["licence"]) == (
        "00417",
        "2021-03-01",
        0.1 + 0.2,
        "CC BY",
    )
    assert (second["value"], second["quality"]) == ("", "missing")


@pytest.mark.parametrize("name", ["=1+1", "@SUM(A1)", "+cmd", "-2+3", " =A1"])
def test_a_providers_text_is_never_a_formula(name):
    (row,) = rows(gauge(station_name=name, values=[-5]))
    assert (row["station_name"], row["value"]) == (f"'{name}", "-5")


def test_separators_quotes_and_line_breaks_stay_inside_their_cell():
    assert [row["station_name"] for row in rows(gauge(station_name='a,"b"\nc'))] == ['a,"b"\nc'] * 3


def test_csv_for_excel_starts_with_a_byte_order_mark():
    assert written([gauge()], "csv-excel") == b"\xef\xbb\xbf" + written([gauge()], "csv")


@pytest.mark.parametrize("format", ["csv", "json", "waterml1", "waterml2"])
def test_a_series_longer_than_one_batch_is_written_the_same(monkeypatch, format):
    def points():
        return [line for line in written([gauge(values=range(7))], format).splitlines() if b"Z<" not in line]

    whole = points()
    monkeypatch.setattr(render, "BATCH", 3)
    assert points() == whole


def test_parquet_has_typed_times_and_its_provenance():
    content = io.BytesIO(written([gauge(hourly=True, licence="CC BY")], "parquet"))
    assert pd.read_parquet(content).time[1] == pd.Timestamp("2021-03-01T01:00Z")
    (about,) = json.loads(pq.read_schema(content).metadata[b"hydrobroker"])["series"].values()
    assert about["licence"] == "CC BY"


@pytest.mark.parametrize("format", formats())
def test_every_format_says_that_it_is_partial_and_carries_the_licence(format):
    bundle = Bundle([gauge(licence="Licence-XYZ")], [Problem("gauge-1412", "timed out")])
    content = b"".join(formats()[format].write(bundle))
    assert b"gauge-1412" in content
    assert b"Licence-XYZ" in content


@given(st.lists(st.sampled_from([*"12٣-/.:, \nTZ", "2021", "FÉV", "Mar", "03", "10:30", "年"]), max_size=7).map("".join))
def test_few_cells_and_many_match_alike(text):
    for pattern in (f"^(?:{TIME})$", f"^(?:{NUMBER})$"):
        cells = [text, "3 FÉV 2021", "2021-03-05\n", "٣"]
        assert matching(pa.array(cells), pattern).tolist() == matching(pa.array(cells * 100), pattern)[:4].tolist()
