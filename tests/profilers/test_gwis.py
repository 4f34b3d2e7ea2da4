import pytest

from tests.support import gauge, serving, times, written


def rows(reply):
    assert reply.status_code == 200, reply.text
    return [line.split("\t") for line in reply.text.splitlines() if line[0] != "#"][2:]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("iv?sites=H1", [-0.003]),
        ("iv/?site=H1&startDT=2021-10-31T03:00%2B01:00&endDT=2021-10-31", [12345.678, -0.003]),
        ("iv?sites=H1&parmCd=00065", [-0.003 / 0.3048]),
        ("dv?sites=S1&parameterCd=30208&statCd=00003&endDT=2021-03-02", [10, 20]),
        ("dv?sites=S1&period=P7D", []),
    ],
)
def test_values(waters, query, expected):
    assert [float(row[-2]) for row in rows(waters.http.get(f"/gwis/{query}"))] == pytest.approx(expected)


@pytest.mark.parametrize("query", ["iv?sites=S1", "dv?sites=S1&statCd=00001", "dv?sites=S1&parameterCd=00065"])
def test_what_the_site_lacks_is_said_as_the_usgs_says_it(waters, query):
    assert waters.http.get(f"/gwis/{query}").text.startswith("No sites/data found")


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("iv?sites=A1", 400, "several stations"),
        ("iv?sites=none", 404, "no station"),
        ("iv?sites=H1&stateCd=NY", 400, "stateCd"),
        ("iv?sites=H1&period=P1D&startDT=2020", 400, "period"),
        ("iv?sites=H1&period=long", 400, "period"),
        ("site?bBox=9,9,10,10", 404, "No sites"),
        ("stat", 404, "site, iv and dv"),
    ],
)
def test_errors(waters, query, status, cause):
    reply = waters.http.get(f"/gwis/{query}")
    assert reply.status_code == status and cause in reply.text


def test_outside_text_keeps_to_its_cell(broker, publish):
    publish("s", gauge(station_name='=1+1\t"x"\ny'))
    with serving(broker) as http:
        assert [row[2] for row in rows(http.get("/gwis/site"))] == ["'=1+1 'x' y"]
        assert len(rows(http.get("/gwis/dv?startDT=2021"))) == 3


@pytest.mark.parametrize("hourly", [False, True])
def test_rdb_reads_back(read, hourly):
    series = gauge(values=(1.5, float("nan"), -2), hourly=hourly)
    (found,) = read(written([series], "rdb"))
    assert (times(found.time), str(found.value), found.dated) == (times(series.time), str(series.value), not hourly)
    assert (found.record.station.code, found.record.variable.unit) == ("A1", "m3 s-1")
    assert found.record.variable.statistic == series.record.variable.statistic
