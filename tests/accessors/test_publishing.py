"""An agency that has only a folder of tables. All of them are generated."""

import os
import time

import numpy as np
import pytest

import broker as package
from broker import PartialResult, ProviderError
from broker.model.errors import NotFound
from tests.support import serving

STATIONS = "code;name;latitude;longitude;timezone;datum\n00417;Río;47,5;2;-03:00;NGF\nB2;Tours;47;1;Europe/Paris;\n"


@pytest.fixture
def save(tmp_path):
    """Each file is saved later than the one before, and all of them long ago."""
    ages = iter(range(1000, 2000))

    def save(name, text, *, fresh=False):
        (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        if not fresh:
            os.utime(path, (age := next(ages), age))
        return path

    return save


@pytest.fixture
def harvest(broker, tmp_path):
    def harvest(**settings):
        broker.add_source("s", "files", tmp_path / "in", settings=settings)
        return broker.harvest("s")

    return harvest


def test_the_list_describes_the_stations_and_file_names_give_their_codes(broker, save, harvest, rows):
    save("Stations.csv", STATIONS)
    for code in ("00417", "B2"):
        save(f"{code}_2021.csv", "time,Level (cm),Flow (m3/s)\n2021-07-01 10:00,312,5\n")
    assert harvest(filename="{station}_*.csv", timezone="+09:00").problems == []
    assert sorted(rows("station time value basis", variable="water level")) == [
        *("00417 2021-07-01T13:00:00Z 3.12 NGF", "B2 2021-07-01T08:00:00Z 3.12"),
    ]
    (flow,) = broker.search("rio", variable="discharge")
    assert (flow.bbox[:2], flow.variable.datum) == ((2, 47.5), "")


def test_a_station_that_is_not_listed_is_not_published_and_that_is_said(broker, save, harvest, rows, cli, tmp_path):
    save("stations.csv", STATIONS)
    save("all.csv", "station,date,flow\n00417,2021-03-01,1\nX9,2021-03-01,2\nTours,2021-03-01,3\n")
    save("nobody.csv", "date,flow\n2021-03-01,4\n")
    report = harvest()
    assert report.problems == [] and "X9 is left out" in str(report.warnings) and "set filename" in str(report.warnings)
    assert sorted(rows("station value", source="s")) == ["00417 1", "B2 3"]
    for output in ("one.csv", "many/"):
        result = cli("convert", tmp_path / "in", f"{tmp_path}/{output}", "--format", "csv")
        assert result.exit_code == 0 and "X9" in result.stderr
    assert all("X9" not in each.read_text() for each in (tmp_path / "one.csv", tmp_path / "many/all.csv"))

    (record,) = broker.search(station="B2")
    save("stations.csv", "code\n00417\n")
    with pytest.raises(NotFound):
        broker.get(record)


@pytest.mark.parametrize("text", ["", "code,name\n", "what,where\nA,B\n"])
def test_a_list_that_names_nobody_publishes_nothing(broker, save, harvest, text):
    save("stations.csv", text)
    save("a.csv", "station,date,flow\nA,2021-03-01,1\n")
    report = harvest()
    assert report.records == 0 and "stations.csv" in str([report.problems, report.warnings])


def test_overlapping_files_count_nothing_twice_and_the_newest_wins(save, harvest, rows):
    save("z.csv", "station,date,Flow (m3/s)\nA,2021-03-01,1\nA,2021-03-02,2\nA,2021-03-03,3\n")
    save("a.csv", "Station;Date;flow [l/s]\nA;03.03.2021;30000\nA;04.03.2021;4000\n")
    assert harvest().records == 1
    assert rows("value", source="s") == ["1", "2", "30", "4"]


def test_new_rows_files_and_stations_are_served_without_a_harvest(broker, save, harvest, rows):
    save("a.csv", "station,date,flow\nA,2021-03-01,1\n")
    harvest()
    save("a.csv", "station,date,flow\nA,2021-03-01,1\nA,2021-06-01,2\n")
    assert rows("value", station="A", start="2021-05-01") == ["2"]
    save("b.csv", "station,date,flow\nA,2021-07-01,3\n")
    assert rows("value", station="A") == ["1", "2", "3"]
    with serving(broker) as client:
        save("c.csv", "station,date,flow\nNEW,2021-07-01,4\n")
        deadline = time.monotonic() + 20
        while "NEW" not in client.get("/om-api/features").text:
            assert time.monotonic() < deadline


def test_a_line_that_is_being_written_waits_and_temporary_files_are_skipped(broker, save, harvest, rows):
    start = "station,time,level\nA,2021-03-01 10:00Z,11\nA,2021-03-01 10:15Z,12"
    path = save("a.csv", start, fresh=True)
    for name in ("b.csv.part", "~$a.xlsx", "a.csv~", "c.tmp"):
        save(name, "station,time,level\nA,2021-03-01 10:00Z,99\nA,2021-03-01 11:00Z,99\nA,2021-03-01 12:00Z,99\n")
    save("new.csv", "", fresh=True)
    report = harvest()
    assert report.problems == [] and "no line end" in str(report.warnings)
    assert rows("value", source="s") == ["11"]
    save("a.csv", f"{start}.75\n", fresh=True)
    assert rows("value", source="s") == ["11", "12.75"]
    path.write_text(start)
    os.utime(path, (5000, 5000))
    assert rows("value", source="s") == ["11", "12"]


def test_check_names_every_problem_with_its_file_and_line_and_stores_nothing(broker, save, cli, tmp_path):
    save("stations.csv", "code,latitude,longitude,timezone\nA,1,2,\nB,n/a,2,\nC,1,2,Mars\n")
    save("a.csv", "station,date,q,h\nA,2021-03-01,1,2\nA,2021-03-02,3\nA,2021-03-01,4,5\nA,2021-13-01,6,7\n")
    save("b.csv", "station,date,q\nA,03/04/2021,1\n")
    broker.add_source("s", "files", tmp_path / "in")
    result = cli("source", "check", "s")
    for said in (
        *("stations.csv: line 3: latitude 'n/a'", "stations.csv: line 4: 'Mars'", "a.csv, line 3: it has 3 cells"),
        *("a.csv: line 4 repeats the time of line 2", "a.csv, line 5, column 2 (date)", "b.csv: nothing says"),
    ):
        assert result.stderr.count(said) >= 1, said
    assert result.exit_code == 3 and broker.search(allow_partial=True).total == 0


def test_a_faulty_row_makes_the_answer_partial(broker, save, harvest, tmp_path):
    path = save("a.csv", "station,date,q,h\nA,2021-03-01,1,2\nA,2021-03-02,3\nA,2021-03-03,4,5\n")
    harvest()
    for ask in (lambda: broker.get(source="s"), lambda: package.read(path)):
        with pytest.raises(PartialResult, match="line 3") as partial:
            ask()
        assert partial.value.data.sizes["time"] == 2
    save("b.csv", "station,date,q,h\nA,2021-03-04,6,7\n")
    assert broker.get(source="s", allow_partial=True).sizes["time"] == 3


def test_a_large_file_is_read_once_until_it_changes(broker, save, harvest, rows, monkeypatch):
    from broker.accessors import filed

    def lines(first):
        moments = np.datetime64("2015-01-01T00:00") + np.arange(50_000) * np.timedelta64(1, "h")
        return "station,time,flow\n" + "".join(f"A,{at}Z,{first + count}\n" for count, at in enumerate(moments))

    save("a.csv", lines(0))
    harvest()
    reads, read_named = [], filed.read_named
    monkeypatch.setattr(filed, "read_named", lambda *given, **more: reads.append(1) or read_named(*given, **more))
    assert rows("value", source="s", start="2015-01-02", end="2015-01-02") == list(map(str, range(24, 48)))
    assert rows("value", source="s") == list(map(str, range(50_000))) and len(reads) == 1
    path = save("a.csv", lines(7))
    assert rows("value", source="s", start="2015-01-01", end="2015-01-01")[0] == "7" and len(reads) == 2
    path.write_text("broken")
    with pytest.raises(ProviderError):
        rows(source="s")
