import time
from types import SimpleNamespace

import pytest

from broker import Broker
from tests.catalogues import address
from tests.flows import bpel, free_port, letter
from tests.support import configure, gauge, serving, store


@pytest.fixture
def settings():
    """A test overrides this to set more."""
    return {}


@pytest.fixture
def engine(tmp_path, monkeypatch, settings):
    """A served broker with two gauges, a token that may run things, and a port for its mail server."""
    port = free_port()
    usual = {"smtp_url": f"smtp://127.0.0.1:{port}", "retries": 0, "allowed_hosts": "127.0.0.1"}
    configure(monkeypatch, usual | settings)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Broker() as broker, serving(broker) as http:
        store(tmp_path / "s/all.nc", [gauge("A1"), gauge("B2", values=range(48), hourly=True, at=(9, 9))], "netcdf")
        broker.add_source("s", "files", tmp_path / "s")
        broker.harvest("s")
        desk, workflows = broker.gate().desk, broker.jobs.workflows

        def from_yaml(text, **options):
            (tmp_path / "flow.yaml").write_text(text, encoding="utf-8")
            return workflows.deploy(str(tmp_path / "flow.yaml"), **options)

        def eventually(look):
            deadline = time.monotonic() + 30
            while not (found := look()):
                assert time.monotonic() < deadline, [(each.process, each.status, each.log) for each in desk.jobs(5)]
                time.sleep(0.02)
            return found

        yield SimpleNamespace(
            broker=broker,
            http=http,
            url=address(http),
            desk=desk,
            smtp=port,
            token=f"/token/{broker.add_token('runner', ['run'])}",
            deploy=lambda body, *addresses, name="test", **options: workflows.deploy(
                bpel(tmp_path, body, *addresses, name=name), **{"public": True} | options
            ),
            from_yaml=from_yaml,
            send=lambda name, text, to="/workflows/test", **headers: http.post(
                to, content=letter(name, text, **headers)
            ),
            run=lambda process, **inputs: desk.wait(desk.submit(process, inputs).id, 30),
            eventually=eventually,
        )
