import json
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.catalogue import entries, publish
from broker import Broker
from tests.support import serving

QUERY = "/ArcGIS/rest/services/WHOS/FeatureServer/0/query"


def names(waters, **asked):
    reply = waters.http.post(QUERY, data={"orderByFields": "name"} | asked).json()
    return "".join(each["attributes"]["name"][:2] for each in reply["features"])


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """The same stations in a broker and in SQLite."""
    with Broker(tmp_path_factory.mktemp("esri")) as broker:
        for number in range(3):
            publish(broker, number, entries(number, 20))
        with serving(broker) as http:
            rows = [each["attributes"] for each in http.get(QUERY).json()["features"]]
            database = sqlite3.connect(":memory:")
            database.execute("PRAGMA case_sensitive_like = true")
            database.execute(f"CREATE TABLE stations ({', '.join(rows[0])})")
            database.executemany(
                f"INSERT INTO stations VALUES ({', '.join('?' * len(rows[0]))})", [[*each.values()] for each in rows]
            )
            yield http, database


SIGNS = st.sampled_from(["=", "<>", "<", "<=", ">", ">="])
TERMS = st.one_of(
    st.builds(
        "{} {} {}".format, st.sampled_from(["latitude", "LONGITUDE", "seriesCount"]), SIGNS, st.integers(-60, 60)
    ),
    st.sampled_from(
        [
            *(
                "1=1",
                "0 > 1",
                "country = 'FRA'",
                "country <> 'BRA'",
                "source NOT IN ('source0', 'x')",
                "code = '10000003'",
            ),
            *("name LIKE '%River%'", "name LIKE '%river%'", "UPPER(name) NOT LIKE '%CREEK%'", "code LIKE '_000001_'"),
            *(
                "latitude BETWEEN -10 AND 30",
                "datetimeEnd IS NULL",
                "name IS NOT NULL",
                "name = 'O''Neil'",
                "datetimeStart < 0",
            ),
        ]
    ),
)
CLAUSES = st.recursive(
    TERMS,
    lambda inner: st.builds("NOT ({})".format, inner)
    | st.builds("{} {} {}".format, inner, st.sampled_from(["AND", "or"]), inner),
    max_leaves=6,
)


@given(CLAUSES)
def test_where_means_what_it_means_to_sqlite(twins, where):
    http, database = twins
    expected = [id for (id,) in database.execute(f"SELECT OBJECTID FROM stations WHERE {where} ORDER BY 1")]
    assert http.get(QUERY, params={"where": where, "returnIdsOnly": "true"}).json()["objectIds"] == expected


RING = [[0, 40], [0, 50], [5, 50], [5, 40], [0, 40]]
HOLE = [[1, 46], [3, 46], [3, 48], [1, 48], [1, 46]]


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({}, "EbLoSeSe"),
        ({"geometry": "0,45,5,48"}, "Lo"),
        (
            {
                "geometry": json.dumps(
                    {"xmin": 0, "ymin": 4.9e6, "xmax": 1e5, "ymax": 5.1e6, "spatialReference": {"wkid": 102100}}
                )
            },
            "Eb",
        ),
        ({"geometry": json.dumps({"rings": [RING, HOLE]})}, "EbSe"),
        ({"where": "datetimeEnd < DATE '2000-01-01'"}, "Se"),
        ({"orderByFields": "latitude DESC", "resultOffset": 1, "resultRecordCount": 2}, "LoEb"),
    ],
)
def test_queries(waters, asked, expected):
    assert names(waters, **asked) == expected


def test_other_shapes_of_reply(waters):
    def get(**asked):
        return waters.http.get(QUERY, params={"where": "name = 'Seine'"} | asked)

    (feature,) = get(outSR=3857, outFields="OBJECTID").json()["features"]
    assert feature["geometry"] == pytest.approx({"x": 278298.727, "y": 6274861.394})
    assert get(where="", objectIds=feature["attributes"]["OBJECTID"], f="geojson").json()["features"][0]["geometry"][
        "coordinates"
    ] == [2.5, 49]
    distinct = get(where="", outFields="source", returnDistinctValues="true").json()["features"]
    assert sorted(each["attributes"]["source"] for each in distinct) == ["north", "south"]
    assert get(returnCountOnly="true", callback="a.b").text == '/**/a.b({"count":1});'


@pytest.mark.parametrize(
    "asked",
    [
        *(
            {"where": each}
            for each in (
                "1=1; DROP TABLE x",
                "none = 1",
                "name > 'a'",
                "latitude = 'a'",
                "(" * 5000,
                "NOT " * 500 + "1=1",
            )
        ),
        *({"geometry": each} for each in ("1,2,3", '{"rings": [[1]]}', '{"paths": []}')),
        *({"outSR": "27700"}, {"f": "pbf"}, {"callback": "<script>"}, {"outStatistics": "[]"}, {"objectIds": "a"}),
    ],
)
def test_errors(waters, asked):
    error = waters.http.get(QUERY, params=asked).json()["error"]
    assert error["code"] == 400 and next(iter(asked)) in error["message"]
