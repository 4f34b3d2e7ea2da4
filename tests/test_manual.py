import csv
import re
import socket
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from lxml import etree

from broker.settings import Settings
from tests.flows import free_port, mail_server
from tests.manual import blocks, reader
from tests.servers import Mosquitto, running
from tests.support import ROOT, configure, times

PAGES = {each.name: each for each in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
TUTORIAL = PAGES["tutorial.md"].read_text("utf-8").split("\n## ")[1:]


@pytest.fixture(autouse=True)
def _on_loopback(tmp_path, monkeypatch):
    def resolve(host, *rest, real=socket.getaddrinfo, **more):
        assert host in ("127.0.0.1", "localhost", None), f"the manual's {host} has no stand-in"
        return real(host, *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.chdir(tmp_path)
    settings = {"ALLOWED_HOSTS": "127.0.0.1", "SMTP_URL": f"smtp://127.0.0.1:{(port := free_port())}"}
    configure(monkeypatch, settings)
    monkeypatch.setenv("no_proxy", "*")
    with mail_server(port):
        yield


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in PAGES
        if name not in ("tutorial.md", "wis2.md", "sharing.md") and blocks(PAGES[name].read_text("utf-8"))
    ],
)
def test_the_examples_run(name):
    with reader(seeded=True) as one:
        one.follow(PAGES[name].read_text("utf-8"))


@pytest.mark.parametrize("name", PAGES)
def test_the_links_lead_somewhere(name):
    text = PAGES[name].read_text("utf-8")
    for target, _, anchor in (each.partition("#") for each in re.findall(r"\]\(([^):]+)\)", text)):
        assert (path := PAGES[name].parent / (target or name)).exists()
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8")) if anchor else [""]
        assert anchor in (re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings), target


def test_every_setting_is_described():
    text = PAGES["settings.md"].read_text("utf-8")
    assert [each for each in Settings.__struct_fields__ if f"`{each}`" not in text] == []


def test_the_page_on_wis2(monkeypatch):
    with running(Mosquitto) as (server,):
        monkeypatch.setenv("HYDROBROKER_MQTT_URL", f"mqtt://127.0.0.1:{server.port}")
        monkeypatch.setenv("HYDROBROKER_PUBLIC_URL", "http://127.0.0.1:9")
        with reader(seeded=False) as one:
            one.follow(PAGES["wis2.md"].read_text("utf-8"))
    assert "water-quantity/stream" in one.output


def test_the_page_on_sharing():
    """Its examples of the proxy are those of tests/workflows/test_sharing.py."""
    with reader(seeded=True) as one:
        one.follow(PAGES["sharing.md"].read_text("utf-8").partition("## The processing proxy")[0])
        assert one.broker.state.deployments.all().keys() == {"weekly", "count"}


def test_a_forecaster_gets_three_agencies_hourly():
    with reader(seeded=False) as one:
        one.follow(TUTORIAL[0])
    basin = one.names["basin"]
    assert times(basin.time[[0, -1]]) == ["2023-03-25T00:00", "2023-03-27T23:00"] and "N2" in one.output
    for code, flow in (("N1", 1.5), ("S1", 100 * 0.3048**3)):
        assert np.allclose(basin.river_discharge.sel(station=code), flow)
    assert basin.precipitation.sel(station="0815").values.tolist() == [*range(1, 24), 0] * 3
    assert one.names["daily_rain"].sel(station="N1").values.tolist() == [24] * 3
    (dam,) = etree.parse("basin.xml").xpath("//*[*/*[local-name() = 'locationId'] = '0815']")
    assert [int(each.get("time")[:2]) == float(each.get("value")) for each in dam.iterfind("{*}event")] == [True] * 72


def test_a_researcher_gets_long_records_and_a_reference():
    with reader(seeded=False) as one:
        one.follow(TUTORIAL[1])
    assert xr.load_dataset("long.nc").station.values.tolist() == ["long"]
    (reference,) = one.names["references"]
    assert reference.startswith(
        "National River Archive. 1 series, 1991-01-01 to 2020-12-31. Licence: CC-BY-4.0. Retrieved"
    )


def test_an_agency_s_spreadsheets_reach_a_second_broker():
    with reader(seeded=False) as one:
        one.follow(TUTORIAL[2])
    rows = list(csv.DictReader(Path("copy.csv").read_text("utf-8").splitlines()))
    assert {(each["station"], each["station_name"], each["value"]) for each in rows} == {("007", "Río Frío", "1.5")}
    assert (len(rows), rows[0]["time"], rows[0]["licence"], rows[0]["attribution"]) == (
        40,
        "2021-01-01",
        "CC-BY-4.0",
        "Agencia de Aguas",
    )


def test_an_operator_exports_a_private_view(cli):
    with reader(seeded=False) as one:
        one.follow(TUTORIAL[3])
        token = re.search(r"hb-\w+", one.output)[0]
        replies = [
            one.http.get(f"{each}/om-api/features") for each in (f"/token/{token}/view/maipo", "", "/view/maipo")
        ]
        assert [each.json().get("total") for each in replies] == [1, 0, None]
        assert one.broker.state.deployments.get("maipo-export").schedule == "0 6 * * * America/Santiago"
        for given, cause in (
            ("view=mapio", "no view"),
            ("to=nobody", "neither an e-mail"),
            ("folder=exports", "absolute"),
        ):
            assert (
                cause
                in cli(
                    "workflow",
                    "deploy",
                    "nightly-export",
                    "--set",
                    "view=maipo" * (given[0] != "v") or "start=2020",
                    "--set",
                    given,
                ).stderr
            )
    export, _ = sorted(Path("exports").iterdir())
    assert xr.load_dataset(export).river_discharge.values.tolist() == [[1.5] * 40]
