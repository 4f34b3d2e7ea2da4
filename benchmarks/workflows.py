"""Many waiting instances, the time until a callback resumes one, and asynchronous WPS jobs beside PyWPS."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from benchmarks.measure import seconds, served, show
from broker import Broker
from tests.flows import ASKED, STARTED, bpel, invoke, letter, pywps, receive, reply
from tests.support import http_server

INSTANCES, CALLBACKS, JOBS = 10_000, 200, 200


def measure(folder: Path) -> None:
    arrivals, pids = [], []
    with http_server(lambda call: arrivals.append(time.perf_counter()) or (202, "")) as (partner, _), Broker(
        folder / "home"
    ) as broker:
        for name, body in {
            "waiting": STARTED + receive("tell", initiate="no") + invoke("done", "$tell.p"),
            "double": ASKED + reply("2 * $ask.p"),
        }.items():
            broker.jobs.workflows.deploy(bpel(folder, body, partner, name=name), public=True)
        with served(broker.home, pids.append) as url, httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            _waiting(broker, client, pids[0])
            _callbacks(client, arrivals)
            own = _jobs_a_second(f"{url}/wps", "p")
    with pywps(folder / "pywps") as url:
        other = _jobs_a_second(url, "number")
    show("Asynchronous WPS jobs a second", f"{own:.0f}; PyWPS {other:.1f}; {own / other:.1f}x", "2x", own >= 2 * other)


def _waiting(broker: Broker, client: httpx.Client, pid: int) -> None:
    def start() -> None:
        for number in range(INSTANCES):
            client.post("/workflows/waiting", content=letter("start", number)).raise_for_status()
        broker.jobs.until(lambda books: not books.next_up("instances", 1)[0][0] < time.time() or None, 600)

    took = seconds(start)
    with broker.state.ledger.reading() as books:
        assert books.count(open=True) == INSTANCES
    status = Path(f"/proc/{pid}/status").read_text()
    kilobytes, threads = (int(re.search(rf"{each}:\s+(\d+)", status)[1]) for each in ("VmHWM", "Threads"))
    result = f"peak {kilobytes / 1000:.0f} MB; {threads} threads; started in {took:.0f} s"
    show(f"{INSTANCES:,} waiting instances", result, "under 300 MB", kilobytes < 300_000 and threads < 100)


def _callbacks(client: httpx.Client, arrivals: list[float]) -> None:
    """From sending the callback until the instance's next call has reached its partner."""
    times = []
    for done, number in enumerate(np.random.default_rng(1).choice(INSTANCES, CALLBACKS, replace=False)):
        sent = time.perf_counter()
        client.post("/workflows/waiting", content=letter("tell", number)).raise_for_status()
        while len(arrivals) <= done:
            time.sleep(0.001)
        times.append(arrivals[done] - sent)
        time.sleep(0.02)
    median, high = np.percentile(times, [50, 99]) * 1000
    show("A callback resumes one of them", f"{median:.0f} ms (99th percentile: {high:.0f})", "under 50 ms", median < 50)


def _jobs_a_second(url: str, input: str) -> float:
    """Each client starts a job and polls its status until it has the result. The best of 1, 2 and 4 clients counts."""

    def status(location: str) -> str:
        try:
            return client.get(location).text
        except httpx.RemoteProtocolError:  # PyWPS was rewriting it
            return ""

    def job(number: int) -> None:
        asked = "service=WPS&version=1.0.0&request=Execute&identifier=double&storeExecuteResponse=true&status=true"
        location = re.search('statusLocation="([^"]+)"', client.get(f"{url}?{asked}&DataInputs={input}={number}").text)[
            1
        ]
        deadline = time.monotonic() + 10
        while f">{2 * number}</wps:LiteralData>" not in status(location):
            if time.monotonic() > deadline:
                raise TimeoutError(location)
            time.sleep(0.005)

    def rate(clients: int) -> float:
        with ThreadPoolExecutor(clients) as pool:
            try:
                return JOBS / seconds(lambda: list(pool.map(job, range(JOBS))))
            except TimeoutError:
                print(f"{url} lost a job with {clients} clients")
                return 0

    with httpx.Client(trust_env=False, timeout=60) as client:
        return max(map(rate, (1, 2, 4)))
