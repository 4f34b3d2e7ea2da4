"""Two web nodes and two workers, each with a home of its own, while things are killed."""

import os
import signal
import time
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

from broker import Broker
from broker.demo.ozone import DAY, write_generated
from tests.flows import STARTED, bpel, free_port, invoke, letter, receive
from tests.provider import daily, providing
from tests.support import configure, eventually, gauge, http_server, process, store

pytestmark = pytest.mark.cluster


@pytest.fixture
def cluster(servers, tmp_path, monkeypatch):
    ports = [free_port(), free_port()]
    settings = {
        "queue_url": f"redis://127.0.0.1:{servers.redis.port}",
        "public_url": f"http://127.0.0.1:{ports[0]}",
        "lease_seconds": "2",
    }
    configure(monkeypatch, settings)
    with Broker() as broker, ExitStack() as stack:
        broker.add_source("s", "files", store(tmp_path / "s/a.nc", [gauge("A1"), gauge("B2")], "netcdf").parent)
        broker.harvest("s")
        for port in ports:
            stack.enter_context(process(tmp_path / f"web{port}", "serve", "--port", str(port)))
        workers = [stack.enter_context(process(tmp_path / f"worker{each}", "worker")) for each in range(2)]
        nodes = [
            stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60))
            for port in ports
        ]

        def submit(name="extract", **inputs):
            return nodes[0].post(
                f"/oapi/processes/{name}/execution", json={"inputs": inputs}, headers={"Prefer": "respond-async"}
            )

        def results(reply):
            path = f"/oapi/jobs/{reply.json()['jobID']}"
            eventually(lambda: nodes[1].get(path).json().get("status") in ("successful", "failed"))
            return nodes[1].get(f"{path}/results").json()

        def download(output):
            return nodes[1].get(output["href"][output["href"].index("/oapi") :])

        yield SimpleNamespace(
            broker=broker, nodes=nodes, workers=workers, submit=submit, results=results, download=download
        )


def test_a_workflow_and_a_callback_cross_the_machines(cluster, tmp_path):
    cluster.broker.add_source("omi", "omi", write_generated(tmp_path / "grids", step=5).parent)
    cluster.broker.jobs.workflows.deploy("ozone", public=True)
    assert (
        cluster.download(cluster.results(cluster.submit("ozone", date=str(DAY)))["summary"]).json()["minimum_du"] < 220
    )
    with http_server(lambda _: (202, "")) as (partner, calls):
        body = STARTED + receive("tell", initiate="no") + invoke("done", "$tell.p")
        cluster.broker.jobs.workflows.deploy(bpel(tmp_path, body, partner), public=True)
        for node, name in zip(cluster.nodes, ("start", "tell"), strict=True):
            assert node.post("/workflows/test", content=letter(name, "key")).status_code == 202
        eventually(lambda: calls)
    assert len(calls) == 1
    cluster.workers[0].terminate()
    assert cluster.workers[0].wait(30) == 0


def test_a_worker_that_is_killed_in_mid_job_loses_nothing(cluster):
    gauges = (daily(f"G{each}", "2021-03-01", [1, 2]) for each in range(8))
    with providing(cluster.broker, *gauges, source="p", rate=2):
        for each in cluster.workers[1:]:
            os.kill(each.pid, signal.SIGSTOP)  # so the first is the one that takes it
        reply = cluster.submit(source="p", format="csv")
        eventually(lambda: cluster.broker.gate().desk.job(reply.json()["jobID"]).progress > 0)
        cluster.workers[0].kill()
        os.kill(cluster.workers[1].pid, signal.SIGCONT)
        assert cluster.download(cluster.results(reply)["file"]).text.count("\n") == 17
    assert "takes over" in str(cluster.broker.gate().desk.job(reply.json()["jobID"]).log)


@pytest.mark.parametrize("name", ["redis", "postgres", "opensearch"])
def test_a_restart_loses_nothing_and_service_returns_by_itself(cluster, servers, tmp_path, name):
    (tmp_path / "later.yaml").write_text(
        "name: later\nsteps: [{wait: PT2S}, {id: got, run: search}]\noutputs: {count: '${got.count}'}"
    )
    cluster.broker.jobs.workflows.deploy(str(tmp_path / "later.yaml"), public=True)
    accepted, server = [cluster.submit("later") for _ in range(5)], getattr(servers, name)
    server.stop()
    try:
        for node in cluster.nodes:
            replies = [node.get(path) for path in ("/om-api/features", "/sos", "/health")]
            assert [each.status_code for each in replies] == [200 if name == "redis" else 503] * 3
            assert name == "redis" or (
                "cannot be" in replies[0].json()["message"] and replies[0].headers["retry-after"]
            )
            assert replies[2].json()["status"] == ("degraded" if name == "redis" else "unavailable")
        accepted += [each for each in [cluster.submit("later")] if each.status_code != 503]
        time.sleep(4)
    finally:
        server.start()
    assert len(accepted) == 6 - (name == "postgres")
    assert [cluster.results(each) for each in accepted] == [{"count": "2"}] * len(accepted)
    assert [
        (node.get("/health").json()["status"], node.get("/om-api/features").json()["total"]) for node in cluster.nodes
    ] == [("ok", 2)] * 2
