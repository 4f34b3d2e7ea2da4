"""Runs the manual's examples as they are written, in a generated world on loopback."""

import json
import re
import shlex
import shutil
import subprocess
import textwrap
import tomllib
from contextlib import ExitStack, contextmanager
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import yaml
from click.testing import CliRunner

from broker import Broker
from broker.cli import main
from broker.demo.ozone import write_generated
from broker.model.options import parse_options
from broker.settings import Settings
from tests.accessors.services import SERVICES
from tests.catalogues import address
from tests.provider import Gauge, Service, daily, regular
from tests.sensors.messages import sensor
from tests.support import ROOT, gauge, http_server, require, serving, store

Block = tuple[str, str]


def blocks(text) -> list[Block]:
    return [(kind, textwrap.dedent(body)) for kind, body in re.findall(r"(?ms)^ *```(\w+)\n(.*?)^ *```", text)]


class Placed(Gauge):
    def site(self):
        return f"{super().site()}<geoLocation><geogLocation><latitude>-25</latitude><longitude>-55</longitude></geogLocation></geoLocation>"


def write_files():
    """Into the working folder. All but the sheets' stations are in the basin."""
    here = {"at": (-55, -25), "station_name": "Paraná"}
    own = [
        gauge("02GA010", values=np.arange(11_500.0), start="1990-01-01", **here),
        gauge("K447001001", start="2020-03-01", **here),
    ]
    store(Path("seed/all.nc"), [*own, gauge("02GA010", "Rain", "mm", start="2020-03-01", **here)], "netcdf")
    for name, format in (("gauge.xml", "waterml1"), ("export.xml", "fews"), ("folder/a.xml", "waterml2")):
        store(Path(name), [gauge()], format)
    for name in ("gauge.csv", "gauges/G1_2021.csv", "dams/a.csv", "grdc/a.csv", "rhine/a.csv"):
        code = {"grdc": "6335020", "rhine": "2790010"}.get(name.partition("/")[0], "G1")
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(f"station,date,Discharge (l/s)\n{code},2021-03-01,1\n{code},2021-03-02,2\n")
    ring = [[-56, -26], [-54, -26], [-54, -24], [-56, -24], [-56, -26]]
    for name in ("basin", "upper-parana"):
        Path(f"{name}.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    for name in ("dam", "sheets", "exports"):
        Path(name).mkdir()
    # Its rain is the hour of the day in UTC at which each period ends, across the start of summer time.
    hours = pd.date_range("2023-03-20", "2023-03-30", freq="1h", tz="UTC")
    rows = "".join(f"0815;{each.tz_convert('Europe/Berlin'):%d.%m.%Y %H:%M};{each.hour},0\n" for each in hours)
    Path("dam/pegel.csv").write_text(f"Messwerte\n\nStation;Datum;Niederschlag [mm]\n{rows}", "cp1252")
    Path("dam/stations.csv").write_text("code,latitude,longitude\n0815,-25,-55\n")
    book = openpyxl.Workbook()
    for row in (
        ["Estación: 007"],
        [],
        ["Fecha", "Caudal (l/s)"],
        *([each, 1500] for each in pd.date_range("2021-01-01", periods=40)),
        ["Total", 60000],
    ):
        book.active.append(row)
    book.save("sheets/Río Frío 2021.xlsx")
    Path("sheets/stations.csv").write_text("code;name;latitude;longitude\n007;Río Frío;-33,1;-70,2\n", "utf-8")
    Path("InsertSensor.xml").write_text(sensor())
    write_generated(Path("ozone-grids"), date(2006, 9, 24), step=5)


def _agencies(stack):
    def wof(*gauges):
        return stack.enter_context(http_server(Service(list(gauges))))[0]

    def imitation(name):
        (service := SERVICES[name]()).stations["K447001001"] = (2, 47)
        return stack.enter_context(http_server(service))[0] + service.path

    north = wof(
        Placed("N1", regular("2023-03-20", 15, [1500] * 960, "+01:00"), "Débit", "l/s", minutes=15),
        Placed("N1", regular("2023-03-20", 15, [0.25] * 960, "+01:00"), "Pluie", "mm", "Incremental", 15),
        Placed("N2", regular("2023-03-20", 1440, [5] * 10), kind="Average", minutes=1440),
    )
    far = stack.enter_context(Broker("far"))
    store(
        Path("far/own/a.nc"), [gauge("S1", "Flow", "cfs", [100] * 240, "2023-03-20", (-55, -25), hourly=True)], "netcdf"
    )
    far.add_source("own", "files", "far/own")
    far.harvest("own")
    Path("weekly.yaml").write_text("name: weekly\nsteps: [{run: search}]")
    far.jobs.workflows.deploy("weekly.yaml")
    there, days = address(stack.enter_context(serving(far))), range(11_000)
    gappy = daily("gappy", "1991-01-01", [each if each % 2 else -9999 for each in days])
    return {
        "https://north.example.org": north,
        "https://archive.example.org": wof(
            daily("long", "1991-01-01", days), daily("short", "2015-01-01", range(999)), gappy
        ),
        "--preset hubeau": f"--preset hubeau --url {imitation('hubeau')}",
        "https://example.org/data.hts": imitation("hilltop"),
        "https://example.org/oai ": f"{there}/oaipmh ",
        "https://other.example.org/token/$TOKEN": f"{there}/token/{far.add_token('t', ['run'])}",
        **dict.fromkeys(("https://south.example.org", "https://far.example", "https://example.org"), there),
    }


class Reader:
    """One who follows a page."""

    def __init__(self, broker, http, words):
        self.broker, self.http, self.words, self.names, self.output = broker, http, words, {}, ""

    def _filled(self, text):
        series = [
            each.id
            for each in self.broker.gate().records()
            if each.source == "seed" and each.variable.name == "Discharge"
        ]
        jobs = [each.id for each in self.broker.gate().desk.jobs(1)]
        words = self.words | {
            "OTHER_ID": "".join(series[1:]),
            "SERIES_ID": "".join(series[:1]),
            "JOB_ID": "".join(jobs),
        }
        return re.sub("|".join(map(re.escape, words)), lambda match: words[match[0]], text)

    def sh(self, text):
        pending = ""
        for line in text.replace("\\\n", " ").splitlines():
            if (pending := f"{pending}\n{line}").count('"') % 2 == 0:
                self._command(shlex.split(self._filled(pending), comments=True))
                pending = ""

    def _command(self, words):
        match words:
            case ["curl", *rest]:
                require(shutil.which("curl"), "curl")
                done = subprocess.run(
                    ["curl", "-sSf", "--noproxy", "*", "-m", "2" if "-N" in rest else "60", *rest], capture_output=True
                )
                assert done.returncode == (28 if "-N" in rest else 0), (words, done.stderr)  # a stream has no end
            case ["hydrobroker", "serve" | "demo" as name, *rest]:  # one is running
                main.commands[name].make_context(name, [each for each in rest if each != "&"])
            case ["hydrobroker", *rest]:
                result = CliRunner().invoke(main, rest, catch_exceptions=False)
                self.output += result.output
                assert result.exit_code == 0, (words, result.output)
            case _:  # tests/test_install.py and CI do these
                assert words[0] in ("make", "python3.11", "source", "pip"), words

    def python(self, text):
        if re.search("ulmo|dataretrieval", text):
            require((older := ROOT / ".peers/bin/python").exists(), "the older clients")
            subprocess.run([older, "-c", self._filled(text)], check=True)
        else:
            exec(self._filled(text), self.names)

    def yaml(self, text):
        named, document = re.match(r"# (\S+)\n", text), yaml.safe_load(text)
        path = Path(named[1] if named else "example.yaml")
        path.write_text(f"name: example\nsteps:\n{text}" if isinstance(document, list) else text, "utf-8")
        if not named:
            self._command(
                [
                    "hydrobroker",
                    *(("view", "add") if "id" in document else ("workflow", "deploy", "--schedule=")),
                    str(path),
                ]
            )

    def toml(self, text):
        parse_options(Settings, tomllib.loads(text))

    def xml(self, text):
        if path := "workflows/flood-alert" * ("Envelope" in text) or "wps" * ("AddProcess" in text):
            reply = self.http.post(f"/token/{self.words['TOKEN']}/{path}", content=self._filled(text))
            assert reply.is_success, reply.text
        else:
            from tests.flows import STARTED, bpel

            self.broker.jobs.workflows.deploy(bpel(Path(), STARTED + text.replace("request.body", "start.p")))

    def csv(self, text):
        from broker.formats.tables.stations import read_stations
        from broker.model.options import ReadOptions

        Path("example.csv").write_text(text, "utf-8")
        listed, problems = read_stations(Path("example.csv"), ReadOptions())
        assert listed and not problems

    def follow(self, text):
        for kind, body in blocks(text):
            getattr(self, kind)(body)


@contextmanager
def reader(seeded):
    write_files()
    with ExitStack() as stack:
        words, broker = _agencies(stack), stack.enter_context(Broker())
        if seeded:
            broker.add_source("seed", "files", "seed", settings={"country": "BRA"})
            broker.harvest("seed")
        http, token = stack.enter_context(serving(broker)), broker.add_token("manual", ["admin"])
        words |= {
            "http://127.0.0.1:8000": address(http),
            "$TOKEN": token,
            "TOKEN": token,
            "/srv/exports": str(Path("exports").absolute()),
        }
        yield Reader(broker, http, words)
