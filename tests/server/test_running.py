"""The server as a process: several of them, their end, their logs and their metrics."""

import json
import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from broker import Broker
from tests.provider import daily
from tests.support import eventually, gauge, server, serving


def samples(text):
    families = text_string_to_metric_families(text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_metrics_tell_only_of_what_the_caller_may_read(broker, provide, publish):
    service = provide(daily("A", "2021-03-01", [1]), daily("B", "2021-03-01", [1]), source="measured")
    service.instead = lambda code: (404, "") if code == "B" else None
    publish("secret", gauge(), private=True)
    with serving(broker) as http:
        before = samples(http.get("/metrics").text)
        for _ in range(2):
            http.get("/om-api/observations?includeData=true")
        text, token = http.get("/metrics").text, broker.add_token("t", sources=["secret"])
        assert (
            "secret" not in text
            and 'hydrobroker_records{source="secret"} 1' in http.get(f"/token/{token}/metrics").text
        )
    grown = {key: value - before.get(key, 0) for key, value in samples(text).items()}
    assert [
        grown["hydrobroker_provider_seconds_count", *each] for each in (("ok", "measured"), ("error", "measured"))
    ] == [1, 2]
    assert [grown["hydrobroker_cache_requests_total", each] for each in ("hit", "miss")] == [1, 3]
    assert grown["hydrobroker_request_seconds_count", "om-api", "200"] == 2
    assert 0 < before["hydrobroker_harvest_age_seconds", "measured"] < 60 and before["hydrobroker_jobs", "due"] == 0


def test_a_request_under_way_outlasts_the_signal_and_is_logged_without_its_token(broker, provide):
    asked, token = threading.Event(), broker.add_token("t")
    provide(daily("A", "2021-03-01", [7.5])).instead = lambda _: asked.set() or time.sleep(1)
    with server(broker.home) as http, ThreadPoolExecutor() as pool:
        assert http.get("/health").json() == {"status": "ok"}
        path = f"/token/{token}/om-api/observations?includeData=true"
        reply = pool.submit(http.get, path, headers={"X-Request-ID": "mine-1"})
        assert asked.wait(30)
        http.process.terminate()
        assert "7.5" in reply.result().text and reply.result().headers["x-request-id"] == "mine-1"
        assert http.process.wait(30) == 0
    text = broker.home.with_suffix(".log").read_text()
    health, last = (each for each in map(json.loads, text.splitlines()) if "status" in each)
    assert (last["request_id"], last["status"], len(health["request_id"])) == ("mine-1", 200, 16) and token not in text


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="it finds the processes in /proc")
def test_several_processes_fire_a_schedule_once_and_replace_a_dead_one(broker, tmp_path):
    def children():
        ids = Path(f"/proc/{http.process.pid}/task/{http.process.pid}/children").read_text().split()
        return [int(each) for each in ids if b"spawn_main" in Path(f"/proc/{each}/cmdline").read_bytes()]

    def serving_now():
        with broker.state.ledger.reading() as books:
            return len(books.addresses())

    (tmp_path / "f.yaml").write_text("name: yearly\nsteps: [{run: search}]")
    broker.jobs.workflows.deploy(str(tmp_path / "f.yaml"), schedule="0 0 1 1 *")
    desk = broker.gate().desk
    with server(broker.home, "--workers", "3") as http:
        eventually(lambda: serving_now() == 3)
        for count in range(1, 4):
            with broker.jobs.changing() as books:
                books.schedule("yearly", time.time())
            eventually(lambda count=count: sum(each.status.final for each in desk.jobs(99)) >= count)
        time.sleep(1)
        assert len(desk.jobs(99)) == 3
        for _ in range(20):
            httpx.get(f"{http.base_url}/oapi", trust_env=False)
        assert samples(http.get("/metrics").text)["hydrobroker_request_seconds_count", "oapi", "200"] == 20
        os.kill(first := children()[0], signal.SIGKILL)
        eventually(lambda: len(now := children()) == 3 and first not in now)
        http.process.terminate()
        assert http.process.wait(40) == 0
    assert re.search("has died", broker.home.with_suffix(".log").read_text())


def test_a_provider_s_rate_holds_for_all_processes_together(broker, provide, tmp_path):
    moments = []
    provide(*(daily(f"G{each}", "2021-03-01", [1]) for each in range(6)), rate=10).instead = lambda _: moments.append(
        time.time()
    )
    start = time.time()
    with Broker() as other, ThreadPoolExecutor() as pool:  # which shares nothing but the home
        assert len(list(pool.map(lambda each: each.get(source="s", refresh=True), (broker, other)))) == 2
    assert len(moments) == 12 and max(moments) - start >= 1.1
