"""The server is killed at seeded random moments."""

import os
import random
import subprocess
import sys
import threading
import time
from collections import defaultdict

import httpx
import pytest
from lxml import etree

from broker import Broker
from broker.model.job import Status
from tests.flows import STARTED, bpel, free_port, invoke, letter, receive
from tests.support import gauge, http_server, store

KILLS, VALUES = 50, 20_000
EXTRACT = """<extensionActivity><hb:step process="extract" outputs="got">
    <hb:input name="station">'A1'</hb:input><hb:input name="format">'csv'</hb:input></hb:step></extensionActivity>"""
BODY = STARTED + invoke("work", "concat($start.p, ' first')") + "<wait><for>'PT0.05S'</for></wait>" + EXTRACT
BODY += receive("tell", initiate="no") + invoke("work", "concat($start.p, ' last ', $answer.p, ' ', $got.values)")
RANKS = {Status.ACCEPTED: 0, Status.RUNNING: 1, Status.SUCCEEDED: 2}


@pytest.mark.slow
def test_no_kill_loses_or_repeats_anything(tmp_path):
    seen, chance, port = defaultdict(list), random.Random(7), free_port()

    def partner(call):
        if call.body.endswith("Envelope>"):
            root = etree.fromstring(call.body.encode())
            seen[root.findtext(".//{*}work")].append(root.findtext(".//{*}MessageID"))
        time.sleep(0.03)
        return letter("answer", "answered")

    with http_server(partner) as (url, _), Broker() as broker:
        store(tmp_path / "s/a.nc", [gauge(values=range(VALUES), hourly=True)], "netcdf")
        broker.add_source("s", "files", tmp_path / "s")
        broker.harvest("s")
        broker.jobs.workflows.deploy(bpel(tmp_path, BODY, url), public=True)
        ranks, offered, unsent, keys, interrupted = {}, set(), [], 0, set()

        def watch():
            """No status goes backwards, and what is offered is whole."""
            with broker.state.ledger.reading() as books:
                jobs = books.jobs()
            for job in jobs:
                assert RANKS[job.status] >= ranks.get(job.id, 0), job
                ranks[job.id] = RANKS[job.status]
                interrupted.update([job.id] * any("takes over" in text for _, text in job.log))
                if job.files and job.id not in offered:
                    offered.add(job.id)
                    assert broker.gate().desk.file(job.id, "extract.csv")[0].read_text().count("\n") == VALUES + 1
                assert sum(text == "succeeded" for _, text in job.log) <= 1
            return jobs

        def send():
            """Until each is accepted, as a partner would."""
            with httpx.Client(trust_env=False) as http:
                while unsent:
                    try:
                        assert (
                            http.post(f"http://127.0.0.1:{port}/workflows/test", content=unsent[0]).status_code == 202
                        )
                    except httpx.TransportError:
                        return
                    unsent.pop(0)
                    time.sleep(0.02)

        command = [sys.executable, "-m", "broker", "serve", "--port", str(port)]
        environment = os.environ | {"HYDROBROKER_LEASE_SECONDS": "0.3"}
        for round in range(1, KILLS + KILLS // 10 + 1):
            at_random = round % 11  # after each ten kills, one server is left to finish
            for key in range(keys, keys := keys + 2):
                unsent += (
                    letter(name, f"k{key}", MessageID=f"urn:{name}:{key}")
                    for name in chance.sample(["start", "tell"], 2)
                )
            with subprocess.Popen(
                command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as server:
                try:
                    server.stdout.readline()
                    (sender := threading.Thread(target=send)).start()
                    httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False, timeout=60)
                    deadline = time.monotonic() + (chance.uniform(0, 1.5) if at_random else 120)
                    while time.monotonic() < deadline:
                        sent = not unsent
                        if all(each.status.final for each in watch()) and sent and not at_random:
                            break
                        time.sleep(0.05)
                finally:
                    server.kill()
            sender.join()
        jobs = watch()
    assert [each.status for each in jobs if not each.parent] == [Status.SUCCEEDED] * keys
    assert (len(jobs), len(offered)) == (4 * keys, keys)  # each step was one job
    assert seen.keys() == {f"k{key} {words}" for key in range(keys) for words in ("first", f"last answered {VALUES}")}
    assert all(len(set(ids)) == 1 for ids in seen.values())
    again = {each.inputs["message_id"] for each in jobs if each.process == "soap" and each.id in interrupted}
    assert {ids[0] for ids in seen.values() if len(ids) > 1} <= again and len(interrupted) > 10
