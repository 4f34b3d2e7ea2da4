"""What many tests share. The documents and series made here are generated, not measured."""

import importlib.util
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import pytest

from broker.files import save
from broker.formats.base import formats
from broker.model.record import Record, Station, Statistic, Variable
from broker.model.series import Bundle, TimeSeries
from broker.server.processes import in_background

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
CORPUS = SHARED / "corpus"


def require(available, what):
    """Skip without something that a fresh machine lacks. CI has everything, so there it fails."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


OWN_FORMATS = ("wml", "netcdf", "fews")
AGENCY_FORMATS = ("rdb", "nwis-json", "grdc", "zrxp", "xlsx", "datamart", "wateroffice")
AGENCY_FORMATS += tuple(f"{each}-csv" for each in ("ehyd", "gkd", "arso", "nrfa", "a5", "kiwis", "smhi"))


def value_files(kinds=OWN_FORMATS):
    """The recorded files of values, with what each should hold."""
    if not CORPUS.is_dir():
        return {"absent": None}
    expected = json.loads((CORPUS / "expected.json").read_text(encoding="utf-8"))
    return {name: each["series"] for name, each in expected.items() if each["kind"].startswith(kinds)}


@cache
def _validator():
    spec = importlib.util.spec_from_file_location("validate_xml", SHARED / "tools" / "validate_xml.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def schema_errors(document):
    require(SHARED.is_dir(), "the schemas in ../shared")
    return _validator().errors(document)


def cf_errors(path):
    """What compliance-checker calls errors under CF-1.8, and any check that crashed."""
    require(importlib.util.find_spec("compliance_checker"), "compliance-checker")
    from compliance_checker.base import BaseCheck
    from compliance_checker.suite import CheckSuite

    suite = CheckSuite()
    suite.load_all_available_checkers()
    with suite.load_dataset(str(path)) as dataset:
        results, crashes = suite.run_all(dataset, ["cf:1.8"])["cf:1.8"]

    def messages(result):
        return [*result.msgs, *(message for child in result.children or () for message in messages(child))]

    failed = [each for each in results if each.weight == BaseCheck.HIGH and each.value[0] < each.value[1]]
    return [(each.name, messages(each)) for each in failed] + [
        (name, repr(error[0])) for name, error in crashes.items()
    ]


def written(series, format):
    return b"".join(formats()[format].write(Bundle(series)))


def store(path, series, format="waterml2"):
    path.parent.mkdir(parents=True, exist_ok=True)
    save([written(series, format)], path)
    return path


def gauge(code="A1", name="Discharge", unit="m3/s", values=(1, 2, 3), start="2021-03-01", at=(2, 47), **more):
    """A daily mean, or with `hourly` a reading every hour."""
    hourly = more.pop("hourly", False)
    step = np.timedelta64(1, "h" if hourly else "D")
    time = np.datetime64(start, "us") + np.arange(len(values)) * step
    variable = Variable(name, name, written_unit=unit, statistic=Statistic.INSTANTANEOUS, step="PT1H")
    columns = {}
    if not hourly:
        variable = Variable(name, name, written_unit=unit, statistic=Statistic.MEAN, step="P1D", interval="P1D")
        columns = {"dated": True, "bounds": np.column_stack([time, time + step])}
    station = Station(code, more.pop("station_name", f"Gauge {code}"), longitude=at[0], latitude=at[1])
    record = Record(station=station, variable=variable, **more).identified()
    return TimeSeries.of(record, time, values, **columns)


def waterml1(values, variable="", site="", name="Discharge", unit="m3/s", code="S1"):
    return f"""<timeSeriesResponse xmlns="http://www.cuahsi.org/waterML/1.1/"><timeSeries>
        <sourceInfo><siteName>Site</siteName><siteCode network="N">{code}</siteCode>{site}</sourceInfo>
        <variable><variableCode vocabulary="V">Q</variableCode><variableName>{name}</variableName>
        <unit><unitAbbreviation>{unit}</unitAbbreviation></unit>{variable}</variable>
        <values>{values}</values></timeSeries></timeSeriesResponse>"""


def values(*points):
    """WaterML 1 values from (time, value) or (time, value, attributes)."""
    return "".join(f'<value dateTime="{time}" {"".join(more)}>{value}</value>' for time, value, *more in points)


def waterml2(*points, default='<w:uom code="m3/s"/>', metadata="", feature='<om:featureOfInterest x:href="S1"/>'):
    """Points are (time, value) or (time, value, metadata); a time may be None."""
    pairs = "".join(
        f"<w:point><w:MeasurementTVP>{f'<w:time>{time}</w:time>' if time else ''}<w:value>{value}</w:value>"
        + "".join(
            f"<w:metadata><w:TVPMeasurementMetadata>{each}</w:TVPMeasurementMetadata></w:metadata>" for each in own
        )
        + "</w:MeasurementTVP></w:point>"
        for time, value, *own in points
    )
    return f"""<w:Collection xmlns:w="http://www.opengis.net/waterml/2.0" xmlns:om="http://www.opengis.net/om/2.0"
        xmlns:x="http://www.w3.org/1999/xlink" xmlns:gml="http://www.opengis.net/gml/3.2">
        <w:observationMember><om:OM_Observation><om:observedProperty x:href="Q" x:title="Discharge"/>{feature}
        <om:result><w:MeasurementTimeseries>
        <w:metadata><w:MeasurementTimeseriesMetadata>{metadata}</w:MeasurementTimeseriesMetadata></w:metadata>
        <w:defaultPointMetadata><w:DefaultTVPMeasurementMetadata>{default}</w:DefaultTVPMeasurementMetadata>
        </w:defaultPointMetadata>{pairs}</w:MeasurementTimeseries></om:result></om:OM_Observation>
        </w:observationMember></w:Collection>"""


def times(array, unit="m"):
    return np.asarray(array).astype(f"M8[{unit}]").astype(str).tolist()


class Call(NamedTuple):
    method: str
    path: str
    headers: dict
    body: str


@contextmanager
def http_server(answer):
    """Serve on loopback. `answer` takes a Call and gives a body, or (status, body), or (status, body, headers)."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            calls.append(call := Call(self.command, self.path, dict(self.headers), body))
            reply = answer(call)
            status, content, *headers = reply if isinstance(reply, tuple) else (200, reply)
            content = content.encode() if isinstance(content, str) else content
            self.send_response(status)
            for name, value in ({"Content-Length": len(content)} | dict(*headers)).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_GET

        def log_message(self, *args):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{running.server_port}", calls
        finally:
            running.shutdown()


@contextmanager
def serving(broker):
    with in_background(broker) as address, httpx.Client(base_url=address, trust_env=False, timeout=30) as client:
        yield client


def eventually(look, seconds=45):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextmanager
def process(home, *words, **options):
    """The command, once it has said its `first_line`. Its log is beside its home."""
    command, log = [sys.executable, "-m", "broker", "--home", home, *words], home.with_suffix(".log")
    with log.open("ab") as file, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=file, **options) as running:
        try:
            running.first_line = running.stdout.readline().decode()
            assert running.first_line, log.read_text()
            yield running
        finally:
            running.kill()


@contextmanager
def server(home, *words, **options):
    """`hydrobroker serve`, as a client whose `process` it is."""
    with (
        process(home, "serve", "--port", "0", *words, **options) as running,
        httpx.Client(base_url=running.first_line.split()[2], trust_env=False, timeout=60) as client,
    ):
        client.process = running
        yield client


def configure(monkeypatch, settings):
    """For every broker that starts from now on, in any process."""
    for name, value in settings.items():
        monkeypatch.setenv(f"HYDROBROKER_{name.upper()}", str(value))
