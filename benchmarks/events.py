"""One event on its way to a thousand subscribers, one of whom never reads or answers."""

import asyncio
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from benchmarks.measure import served, show
from broker import Broker
from tests.sensors.messages import insertion, observation, sensor

COUNT, REPEATS = 1000, 5
Heard = Callable[[], None]


async def _listen(address: str, heard: Heard | None, connected: Heard) -> None:
    parts = urlsplit(address)
    reader, writer = await asyncio.open_connection(parts.hostname, parts.port)
    writer.write(f"GET {parts.path}?{parts.query} HTTP/1.1\r\nHost: {parts.netloc}\r\n\r\n".encode())
    await reader.readuntil(b"\r\n\r\n")
    connected()
    while heard:
        await reader.readuntil(b"data: ")
        heard()
    await asyncio.sleep(3600)


async def _fan_out(url: str, token: str, hooked: bool, alike: bool) -> list[float]:
    """From before each insertion until the last has it."""
    times, arrivals, connections = [], [], []

    async def hook(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while head := await reader.read(1 << 16):
            if b"/slow" in head[:20]:
                await asyncio.sleep(3600)
            if head.endswith(b"}"):
                arrivals.append(time.perf_counter())
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")

    async def until(items: list[float], count: int) -> None:
        while len(items) < count:
            await asyncio.sleep(0.005)

    server = await asyncio.start_server(hook, "127.0.0.1", 0, backlog=1024)
    own, tasks = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", []
    async with httpx.AsyncClient(base_url=f"{url}/token/{token}", trust_env=False) as http:
        await http.post("/sos", content=sensor())
        for number in range(COUNT + 1):
            keys = {"publication": "values"} | ({} if alike else {"ts": str(1000 + number)})
            keys |= {"callback": f"{own}/{number or 'slow'}"} if hooked else {}
            made = (await http.post("/pubsub/subscribe", data=keys)).json()
            heard = (lambda: arrivals.append(time.perf_counter())) if number else None
            tasks += (
                [] if hooked else [asyncio.create_task(_listen(made["stream"], heard, lambda: connections.append(0)))]
            )
        await until(connections, len(tasks))
        for number in range(REPEATS):
            await asyncio.sleep(2)
            start = time.perf_counter()
            await http.post("/sos", content=insertion(observation(f"2021-03-01T0{number}:00:00Z", number)))
            await asyncio.wait_for(until(arrivals, COUNT * (number + 1)), 60)
            times.append(arrivals[-1] - start)
    return times


def measure(folder: Path) -> None:
    os.environ["HYDROBROKER_ALLOWED_HOSTS"] = "127.0.0.1"
    for hooked, alike in ((False, True), (True, True), (False, False), (True, False)):
        with Broker(folder / f"{hooked}-{alike}") as broker, served(broker.home) as url:
            times = asyncio.run(_fan_out(url, broker.add_token("t", ["run", "publish"]), hooked, alike))
        work = f"A value to {COUNT:,} {'webhooks' if hooked else 'streams'}, {'alike' if alike else 'all different'}"
        median = statistics.median(times)
        show(work, f"{median:.2f} s (worst of {REPEATS}: {max(times):.2f})", "under 2 s", median < 2)
    del os.environ["HYDROBROKER_ALLOWED_HOSTS"]
