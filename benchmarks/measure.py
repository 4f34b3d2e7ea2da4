"""Timing, and the table of results."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from random import Random
from typing import NamedTuple
from urllib.parse import urlsplit

HYDROBROKER = str(Path(sys.executable).with_name("hydrobroker"))
CLIENTS = 64
Asked = tuple[str, str | None]  # a path, and a body if it is posted
missed: list[str] = []


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


# A child inherits its parent's peak memory, so a small process stands between it and the benchmark.
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)
"""


def run(*command: str | os.PathLike[str], repeat: int = 1) -> Run:
    """A whole process, start-up included: its median time and its peak memory."""
    runs = []
    for _ in range(repeat):
        done = subprocess.run([sys.executable, "-c", _WATCHER, *command], check=True, stdout=subprocess.PIPE, text=True)
        *output, figures = done.stdout.splitlines()
        runs.append(Run(*map(float, figures.split()), "\n".join(output)))
    return Run(statistics.median(each.seconds for each in runs), max(each.megabytes for each in runs), runs[0].output)


@contextmanager
def served(home: Path, started: Callable[[int], object] = int, workers: int = 1) -> Iterator[str]:
    """The address of `hydrobroker serve`, in a process of its own, whose id `started` is told."""
    command = [HYDROBROKER, "--home", home, "serve", "--port", "0", "--workers", str(workers)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            started(server.pid)
            yield server.stdout.readline().split()[2]
        finally:
            server.terminate()


def seconds(work: Callable[[], object], repeat: int = 1) -> float:
    """The median time of a call in this process."""
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def crowd(url: str, request: Callable[[Random], Asked], duration: float) -> tuple[list[float], list[str]]:
    """The times of good replies, and the bad ones. Each client asks again as soon as it is answered."""

    def client(_: int) -> None:
        with closing(HTTPConnection(urlsplit(url).netloc, timeout=120)) as connection:
            while (start := time.perf_counter()) < end:
                path, body = request(chance)
                connection.request("POST" if body else "GET", path, body and body.encode())
                content = (reply := connection.getresponse()).read()
                if reply.status != 200 or b"ExceptionReport" in content[:1000]:
                    errors.append(f"{path}: {reply.status} {content[:300]!r}")
                else:
                    times.append(time.perf_counter() - start)

    times, errors, chance, end = [], [], Random(), time.perf_counter() + duration
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))
    return times, errors


def show(work: str, result: str, target: str = "", met: bool = True) -> None:
    print(f"{work:<55} {result:<63} {target}{'' if met else '  MISSED'}", flush=True)
    if not met:
        missed.append(work)
