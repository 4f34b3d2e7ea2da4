"""Two brokers: the repository, transactional WPS and the processing proxy. The images are generated."""

import importlib.util
import io
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import tifffile
import xarray as xr

from broker import Broker
from broker.model.job import Status
from tests.flows import free_port
from tests.sensors.messages import valid
from tests.support import ROOT, eventually, gauge, http_server, process, require, server, serving, store

SECRET = (987.125, 654.25, 321.5)
MEAN = """name: mean
inputs: {series: The series}
steps: [{id: got, run: statistics, with: {series: "${series}"}}]
outputs: {mean: "${got.mean}", count: "${got.count}"}"""


def transaction(engine, operation, text="", prefix=None):
    unit = f'<Unit name="f.yaml">{text}</Unit>' * bool(text)
    name = '<Identifier xmlns="http://www.opengis.net/ows/1.1">added</Identifier>'
    body = f'<{operation} xmlns="http://www.opengis.net/wps/1.0.0" service="WPS" version="1.0.0">{name}{unit}</{operation}>'
    return engine.http.post(f"{prefix}/wps", content=body)


def test_an_instance_finishes_on_its_version_through_an_update_and_a_deletion(engine):
    version = "name: any\nsteps: [{{wait: PT1S}}, {{run: search}}]\noutputs: {{version: '{}'}}".format
    admin, jobs = f"/token/{engine.broker.add_token('a', ['admin'])}", []
    assert "no deployed process" in transaction(engine, "UpdateProcess", version(0), admin).text
    assert "line 2" in transaction(engine, "AddProcess", "name: a\nsteps: [{run: nothing}]", admin).text
    for number, operation in enumerate(("AddProcess", "UpdateProcess")):
        assert transaction(engine, operation, version(number), admin).is_success
        jobs.append(engine.desk.submit("added", {}))
    assert "already" in valid(transaction(engine, "AddProcess", version(3), admin)).findtext(".//{*}ExceptionText")
    assert transaction(engine, "DeleteProcess", prefix=admin).is_success and "added" not in engine.desk.processes()
    assert [engine.desk.wait(each.id, 30).outputs for each in jobs] == [{"version": "0"}, {"version": "1"}]


def test_a_workflow_comes_from_another_broker_s_repository(engine, cli, tmp_path):
    engine.from_yaml(MEAN, public=True)
    listed = {each["name"]: each for each in engine.http.get("/workflows").json()["workflows"]}
    assert list(listed) == ["mean"] and engine.http.get(listed["mean"]["definition"]).status_code == 401
    other = ("--home", tmp_path / "other", "workflow", "deploy")
    assert "401" in cli(*other, f"{engine.url}/workflows/mean").stderr
    assert "not that of a broker's workflow" in cli(*other, f"{engine.url}/health").stderr
    for name in ("mean", "siap"):
        assert f"Deployed {name}" in cli(*other, f"{engine.url}{engine.token}/workflows/{name}").output
        assert Broker(tmp_path / "other").jobs.workflows.definition(name) == engine.broker.jobs.workflows.definition(
            name
        )


@pytest.fixture
def pair(tmp_path, monkeypatch):
    """The near broker reaches the far one only through a tap, which keeps all that crosses."""
    crossed, port = [], free_port()

    def tap(call):
        headers = {name: text for name, text in call.headers.items() if name != "Content-Length"}
        reply = httpx.request(
            call.method, f"http://127.0.0.1:{port}{call.path}", content=call.body, headers=headers, trust_env=False
        )
        crossed.append(reply.content)
        return reply.status_code, reply.content, {"Content-Type": reply.headers["content-type"]}

    with Broker(tmp_path / "far") as far, http_server(tap) as (url, _):
        store(tmp_path / "held/a.nc", [gauge(values=SECRET)], "netcdf")
        far.add_source("held", "files", tmp_path / "held", private=True)
        far.harvest("held")
        monkeypatch.setenv("HYDROBROKER_PEERS", url)
        monkeypatch.setenv(f"HYDROBROKER_PEER_127_0_0_1_{url.rpartition(':')[2]}", far.add_token("near", ["admin"]))

        def cleaned():
            return eventually(lambda: not (far.state.deployments.all() or far.gate().desk.jobs(9)))

        yield SimpleNamespace(
            far=far,
            url=url,
            crossed=crossed,
            cleaned=cleaned,
            serve=lambda: process(far.home, "serve", "--port", str(port)),
        )


def test_a_statistic_comes_back_and_nothing_stays_even_after_a_failure(pair, tmp_path):
    def run(workflow="mean", **inputs):
        return desk.submit("proxy", {"peer": pair.url, "workflow": workflow} | inputs).id

    (tmp_path / "flows").mkdir()
    (tmp_path / "flows/mean.yaml").write_text(MEAN)
    (tmp_path / "flows/long.yaml").write_text("name: long\nsteps: [{wait: PT1H}]")
    with pair.serve(), Broker() as near, serving(near):
        near.jobs.workflows.deploy(str(tmp_path / "flows"))
        desk, series = near.gate().desk, next(iter(pair.far.search())).id
        assert desk.wait(run(**{"inputs.series": series}), 60).outputs == {
            "mean": str(np.mean(SECRET)),
            "count": "3",
            "status": "succeeded",
        }
        pair.cleaned()
        assert "no record" in desk.wait(run(**{"inputs.series": "held-0"}), 60).message and pair.cleaned()
        assert "no input 'colour'" in desk.wait(run(**{"inputs.colour": "red"}), 60).message and pair.cleaned()
        long = run("long")
        eventually(lambda: pair.far.gate().desk.jobs(1))
        desk.steer(long, Status.CANCELLED)
        pair.cleaned()
        assert (
            "none of those"
            in desk.wait(desk.submit("proxy", {"peer": "http://127.0.0.1:9", "workflow": "mean"}).id, 30).message
        )
    assert not any(str(each).encode() in b"".join(pair.crossed) for each in SECRET)


def scene(north=0.0, east=0.0, seed=1):
    """Waves, so that any shift is exact."""
    chance, (y, x) = np.random.default_rng(seed), np.indices((192, 256))
    waves = zip(chance.normal(0, 0.35, (300, 2)), chance.uniform(0, 7, 300), strict=True)
    return sum(np.cos(ky * (y - north) + kx * (x - east) + phase) for (ky, kx), phase in waves)


def image(path, values):
    axes = {
        "time": np.array(["2021-01-01"], "M8[ns]"),
        "lat": ("lat", 45 + np.arange(192) / 1e3, {"units": "degrees_north"}),
    }
    axes["lon"] = ("lon", 7 + np.arange(256) / 1e3, {"units": "degrees_east"})
    xr.Dataset(
        {"brightness": (tuple(axes), values[None].astype("f4"), {"units": "1"})}, axes, {"title": "Generated"}
    ).to_netcdf(path)
    return path


@pytest.mark.slow
def test_shifts_are_recovered_and_the_reference_stays(pair, tmp_path, monkeypatch):
    def hydrobroker(*words):
        return subprocess.check_output([sys.executable, "-m", "broker", *map(str, words)], text=True)

    require(importlib.util.find_spec("skimage"), "scikit-image")
    example = shutil.copytree(ROOT / "examples/ortho", tmp_path / "example")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site", example], check=True
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    image(tmp_path / "held/reference.nc", reference := scene())
    pair.far.harvest("held")
    (grid,) = (each.id for each in pair.far.gate().records() if each.kind == "grid")
    hydrobroker("workflow", "deploy", example / "ortho-quality.yaml")
    with pair.serve(), server(tmp_path / "home"):
        for north, east in ((2.3, -4.6), (-0.25, 0.1), (-9.5, 7.75)):
            values = 1.3 * scene(north, east) + 20 + np.random.default_rng(2).normal(0, 1, reference.shape)
            values[:64, :64] = scene(seed=9)[:64, :64]  # a cloud
            inputs = (
                f"peer={pair.url}",
                "workflow=ortho-quality",
                f"inputs.reference={grid}",
                f"input={image(tmp_path / 'new.nc', values)}",
            )
            told = dict(
                each.split(": ")
                for each in hydrobroker("workflow", "run", "proxy", *inputs, "--output", tmp_path / "out").splitlines()
            )
            shifts = [
                each["properties"] for each in json.loads((tmp_path / "out/shifts.geojson").read_text())["features"]
            ]
            errors = [np.hypot(float(each["north"]) - north, float(each["east"]) - east) for each in (*shifts, told)]
            assert len(shifts) == 11 and max(errors) < 0.2
            mask, corrected = (tifffile.imread(told[each])[::-1] for each in ("mask", "corrected"))
            assert np.isnan(mask[:64, :64]).all() and (mask[64:] == (abs(north) < 1)).all()
            assert np.corrcoef(corrected[80:170, 80:230].flat, reference[80:170, 80:230].flat)[0, 1] > 0.98
        pair.cleaned()
    pictures = [tifffile.imread(io.BytesIO(each))[::-1] for each in pair.crossed if each.startswith(b"II*")]
    assert len(pictures) == 6 and not any(np.isclose(each, reference, atol=1e-4).mean() > 0.001 for each in pictures)
    assert max(len(each) for each in pair.crossed if not each.startswith(b"II*")) < 10_000
