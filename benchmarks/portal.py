"""The portal in Chromium, with 200,000 stations."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from benchmarks.catalogue import entries, publish
from benchmarks.measure import served, show
from broker import Broker
from broker.model.series import TimeSeries
from tests.browser import chromium
from tests.support import gauge, store

SEARCHES = ("caudal", "river", "temperatura da água", "creek precipitation", "30000123", "bara*", "Wasserstand")
SETTLED = """document.querySelector('.result') && document.querySelector('.map .cluster, .map .pin')
    && !document.querySelector('[aria-busy]')"""
FRAMES = """() => { window.frames_ = []; let last = performance.now();
    (function note() { frames_.push(-last + (last = performance.now())); requestAnimationFrame(note) })() }"""


def long_series() -> TimeSeries:
    count, record = 30 * 35064, gauge("LONG", hourly=True).record
    time = np.datetime64("1993-01-01", "us") + np.arange(count) * np.timedelta64(15, "m")
    values = np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.002, count))).round(3)
    return TimeSeries.of(replace(record, variable=replace(record.variable, step="PT15M")), time, values)


def measure(folder: Path) -> None:
    with Broker(home := folder / "home") as broker:
        if not broker.state.sources.all():
            for number in range(10):
                publish(broker, number, entries(number))
            broker.add_source("long", "files", store(folder / "long/long.nc", [long_series()], "netcdf").parent)
            broker.harvest("long")
        (long,) = broker.search(source="long")
    with served(home) as url, chromium() as browser:

        def opened(path: str, until: str) -> tuple[Any, float]:
            """With nothing in the browser's cache."""
            page = browser.new_context(viewport={"width": 1360, "height": 820}, bypass_csp=True).new_page()
            page.goto(url + path, wait_until="commit")
            return page, page.wait_for_function(f"({until}) && performance.now()").json_value() / 1000

        def closed(path: str, until: str) -> float:
            page, took = opened(path, until)
            page.context.close()
            return took

        first, *rest = (closed("/", SETTLED) for _ in range(4))
        usual = statistics.median(rest)
        show(
            "Portal: list, facets and map drawn",
            f"{usual:.2f} s; a new server's first, {first:.2f} s",
            "1.5 s",
            usual < 1.5,
        )
        page = opened("/", SETTLED)[0]
        times = [_timed(page, lambda text=text: _search(page, text)) for text in SEARCHES]
        result = f"median {statistics.median(times):.0f} ms; worst {max(times):.0f} ms"
        show("Portal: a search, until all is drawn", result, "300 ms", statistics.median(times) < 300)
        _panning(page)
        page.context.close()
        _, *rest = (
            closed(f"/#/station/{long.station_id}?all=1", "document.querySelector('.u-over')") for _ in range(4)
        )
        show("Portal: 30 years at 15 minutes, page and plot", f"{max(rest):.2f} s", "1 s", max(rest) < 1)


def _search(page: Any, text: str) -> None:
    page.evaluate("text => { document.querySelector('[type=search]').value = text }", text)
    with page.expect_response("**/markers*"):
        page.press("[type=search]", "Enter")


def _timed(page: Any, act: Callable[[], None]) -> float:
    start = time.perf_counter()
    act()
    page.wait_for_function(SETTLED)
    return (time.perf_counter() - start) * 1000


def _panning(page: Any) -> None:
    page.evaluate(FRAMES)
    for _ in range(4):
        page.click(".leaflet-control-zoom-in")
        page.mouse.move(900, 400), page.mouse.down(), page.mouse.move(700, 500, steps=30), page.mouse.up()
        page.wait_for_timeout(400)
    frames = page.evaluate("frames_")
    show(
        "Portal: frames while zooming and dragging",
        f"median {np.median(frames):.0f} ms; 99th percentile {np.percentile(frames, 99):.0f} ms",
    )
