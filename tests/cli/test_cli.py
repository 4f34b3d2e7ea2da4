import json
import os
import subprocess
import sys

import pandas as pd
import pytest
import xarray as xr

from tests.support import gauge, store, written


def test_from_a_folder_to_a_file(cli, tmp_path):
    store(tmp_path / "in/a.xml", [gauge("00417", "Débit", "l/s", [1500], station_name="Río \x9b31m")], "waterml1")
    assert cli("source", "add", "s", "--type", "files", "--url", tmp_path / "in", "--set", "licence=CC0").exit_code == 0
    assert cli("search", "flow").exit_code == 3
    assert "s: 1 record (1 added" in cli("harvest").stdout
    assert "whole" in cli("source", "list").stdout
    assert "\x9b" not in cli("search", "rio").stdout

    answer = json.loads(cli("search", "Abfluss", "--json", "--bbox", "-10,40,10,50").stdout)
    (record,) = answer["records"]
    assert {"total", "records", "facets", "sources"} <= answer.keys()
    assert {"id", "kind", "title", "source", "bbox", "start", "end", "station", "variable"} <= record.keys()
    assert (record["station"]["code"], record["variable"]["unit"], answer["facets"]["source"]) == (
        "00417",
        "L s-1",
        {"s": 1},
    )

    assert cli("get", record["id"], "--output", tmp_path / "out.csv").exit_code == 0
    (row,) = pd.read_csv(tmp_path / "out.csv", dtype=str).itertuples()
    assert (row.station, row.value, row.unit, row.licence, row.history) == (
        "00417",
        "1.5",
        "m3 s-1",
        "CC0",
        "converted from L s-1 to m3 s-1",
    )
    assert cli("get", record["id"], "--view", "whos-plata", "--output", tmp_path / "no.csv").exit_code == 2
    assert cli("source", "remove", "s").exit_code == 0
    assert json.loads(cli("search", "--json").stdout)["total"] == 0


def test_the_home_can_be_named_before_or_after_the_command(cli, tmp_path):
    cli("--home", tmp_path / "other", "token", "add", "t")
    assert "\nt " in cli("token", "list", "--home", tmp_path / "other").stdout
    assert "\nt " not in cli("token", "list").stdout


def test_adding_a_view_counts_its_matches_and_warns_of_idle_terms(cli, publish, tmp_path):
    publish("s", gauge("A"), gauge("A", "Rain", "mm"), gauge("B"))
    (tmp_path / "v.yaml").write_text("id: v\nwhere: {station: [A, Z]}")
    added = cli("view", "add", tmp_path / "v.yaml")
    assert (added.stdout, added.stderr) == ("Added v: 1 station, 2 series\n", "warning: station 'Z' matches nothing\n")
    assert [line.split()[0] for line in cli("view", "list").stdout.splitlines()[1:]] == [
        "precipitation",
        "v",
        "whos",
        "whos-arctic",
        "whos-plata",
    ]


@pytest.mark.parametrize("suffix", [".nc", ".csv", ".xml", ".parquet", ".json"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (written([gauge()], "waterml2")[:-40], "cut short"),
        (written([gauge()], "netcdf")[:3000], "cut short"),
        (b"<html><body>Bad gateway", "HTML page"),
        (b"\x00\x01\x02", "unknown format"),
        (b"", "empty"),
    ],
    ids=range(5),
)
def test_bad_input_gets_one_line_and_leaves_no_file(cli, tmp_path, content, cause, suffix):
    (tmp_path / "in.xml").write_bytes(content)
    result = cli("convert", tmp_path / "in.xml", tmp_path / f"out{suffix}")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
    assert os.listdir(tmp_path) == ["in.xml"]


def test_a_write_that_fails_keeps_the_older_file(cli, tmp_path):
    store(tmp_path / "in.nc", [], "netcdf")
    (tmp_path / "out.xml").write_text("older")
    assert cli("convert", tmp_path / "in.nc", tmp_path / "out.xml", "--format", "waterml1").exit_code == 1
    assert ((tmp_path / "out.xml").read_text(), sorted(os.listdir(tmp_path))) == ("older", ["in.nc", "out.xml"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("convert in.xml out.docx", "cannot tell a format"),
        ("convert in.xml in.xml", "is the input"),
        ("convert none.xml out.nc", "no file"),
        ("convert in.xml none/out.nc", "no such folder"),
        ("convert in.xml out.nc --set timezon=UTC", "not a setting"),
        ("convert in.xml out.nc --set timezone=Mars/Olympus", "not a time zone"),
        ("convert in.xml out.nc --unit m", "cannot convert"),
        ("source add s --type soap --url in.xml", "not among the accessors: "),
        ("source add a:b --type files --url in.xml", "cannot name"),
        ("source add s --type files --url none", "no file or folder"),
        ("source add s --type files --url in.xml --set concurrency=many", "concurrency"),
        ("harvest", "no source yet"),
        ("harvest s", "no source 's'"),
        ("search --start 1/2/2020", "not a date"),
        ("token add t --role king", "not a role"),
    ],
)
def test_wrong_usage_is_explained(cli, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    store(tmp_path / "in.xml", [gauge()])
    result = cli(*words.split())
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr


@pytest.fixture
def folder(tmp_path):
    store(tmp_path / "in/march.xml", [gauge()])
    store(tmp_path / "in/march.nc", [gauge("B")], "netcdf")
    store(tmp_path / "in/later/april.xml", [gauge(start="2021-04-01", values=[4])])
    return tmp_path / "in"


def test_a_folder_is_joined_into_one_file_and_a_second_run_does_not_read_it(cli, folder):
    for _ in range(2):
        assert cli("convert", folder, folder / "all.nc").stdout.startswith("Wrote 7 values of 2 series")
    assert xr.load_dataset(folder / "all.nc").river_discharge.sel(station="A1").values.tolist() == [1, 2, 3, 4]


def test_a_folder_goes_file_by_file_and_one_bad_file_makes_it_partial(cli, folder, tmp_path):
    (folder / "bad.xml").write_text("<html>")
    result = cli("convert", folder, f"{tmp_path}/out/", "--format", "csv")
    assert (result.exit_code, "bad.xml" in result.stderr) == (3, True)
    assert sorted(path.name for path in (tmp_path / "out").rglob("*.csv")) == [
        "april.csv",
        "march.nc.csv",
        "march.xml.csv",
    ]


def test_the_demo_runs_twice_and_never_in_a_real_home(cli, publish):
    for _ in range(2):
        result = cli("demo", "--no-serve", "--port", 0)
        assert (result.exit_code, "Wrote 5,840 values of 8 series" in result.stdout) == (0, True)
    publish("real", gauge())
    assert "real sources" in cli("demo", "--no-serve").stderr


def test_help_and_search_load_no_heavy_library():
    script = "import sys; from broker.cli import main; main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    for words, heavy in (
        (["--help"], {"numpy", "sqlalchemy", "rich"}),
        (["search", "rain"], {"pandas", "pyarrow", "pint", "httpx"}),
    ):
        loaded = subprocess.run(
            [sys.executable, "-c", script, *words], capture_output=True, text=True, check=True
        ).stdout
        assert "click" in loaded.split()
        assert not heavy & set(loaded.split())
