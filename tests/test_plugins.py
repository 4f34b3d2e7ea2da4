"""A third party adds an accessor, a format and a profiler without touching the package."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from broker import UsageError, plugins
from tests.support import ROOT, http_server, serving

PLUGIN = """
from broker.accessors.base import Accessor, SourceOptions
from broker.formats.base import Format
from broker.model.record import Entry, Kind, Record, Station, Variable
from broker.model.series import TimeSeries
from broker.profilers.base import Response

class Options(SourceOptions, frozen=True, kw_only=True):
    flow: float = 1

class Constant(Accessor[Options]):
    options_type = Options

    def harvest(self):
        series = Record(station=Station("A"), variable=Variable("Q", "Caudal", written_unit="l/s"))
        yield Entry(series.identified(self.source), b"as the provider wrote it")
        yield Entry(Record(kind=Kind.METADATA, identifier="atlas", title="Flood atlas").identified(self.source))

    def fetch(self, record, period):
        return [TimeSeries.of(record, ["2021-03-05T12:00"], [self.options.flow])]

SUMS = Format("Sums", "text/plain", (".sum",), lambda bundle: (b"%g" % each.value.sum() for each in bundle.series))

def count(request, gate):
    return Response(b"%d" % gate.search(limit=0).total)
"""
ENTRY_POINTS = """
[hydrobroker.accessors]
constant = third_party:Constant
[hydrobroker.formats]
sums = third_party:SUMS
[hydrobroker.profilers]
count = third_party:count
"""


@pytest.fixture
def _installed(tmp_path, monkeypatch):
    (tmp_path / "third_party.py").write_text(PLUGIN)
    (tmp_path / "third_party-1.dist-info").mkdir()
    (tmp_path / "third_party-1.dist-info/METADATA").write_text("Name: third-party\nVersion: 1\n")
    (tmp_path / "third_party-1.dist-info/entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    plugins._entries.cache_clear()
    yield
    del sys.modules["third_party"]
    plugins._entries.cache_clear()
    plugins.load.cache_clear()


@pytest.mark.usefixtures("_installed")
def test_plug_ins_get_search_units_views_and_the_gate_for_free(broker, tmp_path):
    broker.add_source("s", "constant", "http://127.0.0.1/", settings={"flow": 2500})
    broker.harvest("s")
    broker.download(tmp_path / "out.sum", search="débit")
    assert (tmp_path / "out.sum").read_text() == "2.5"
    (series,), (atlas,) = broker.search("discharge"), broker.search("atlas")
    assert broker.gate().original(series.id) == b"as the provider wrote it"
    with pytest.raises(UsageError, match="metadata record"):
        broker.get(atlas)
    with serving(broker) as client:
        assert [client.get(path).text for path in ("/count", "/view/precipitation/count")] == ["2", "0"]


@pytest.mark.slow
def test_the_example_accessor_installs_and_delivers(tmp_path):
    shutil.copytree(ROOT / "examples/accessor", tmp_path / "example")
    install = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", tmp_path / "example"]
    subprocess.run([sys.executable, *install], check=True)
    gauge = {"code": "007", "name": "Puente", "lon": -3, "lat": 40}
    reading = {"gauge": "007", "time": "2021-03-05T12:00:00+01:00", "flow": 2500, "checked": True}
    with http_server(lambda call: json.dumps({"items": [gauge if "gauges" in call.path else reading], "total": 1})) as (
        url,
        _,
    ):
        for words in (f"source add v --type valley --url {url}", "harvest", "get --search discharge --output out.csv"):
            environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
            subprocess.run([sys.executable, "-m", "broker", *words.split()], check=True, cwd=tmp_path, env=environment)
    assert ",007,Q,2021-03-05T11:00:00Z,2.5,m3 s-1,good," in (tmp_path / "out.csv").read_text()
