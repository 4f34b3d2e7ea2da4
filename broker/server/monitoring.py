"""/health and /metrics."""

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import json
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from broker.model.errors import BrokerError, Unavailable
from broker.model.query import NOTHING
from broker.orchestrator.broker import Broker
from broker.orchestrator.gate import Gate
from broker.profilers.base import Response

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"


def health(broker: Broker) -> Response:
    """Without its queue a node still serves, and keeps the jobs that it accepts."""
    checks: dict[str, Callable[[], object]] = {
        "state": lambda: broker.state.sources.find(""),
        "catalogue": lambda: broker.catalogue.search(NOTHING, limit=0),
    }
    if broker.settings.queue_url:
        checks["queue"] = lambda: _ping(broker.settings.queue_url)
    failures = {}
    for name, check in checks.items():
        try:
            check()
        except BrokerError as error:
            failures[name] = str(error)
    status = "unavailable" if failures.keys() - {"queue"} else "degraded" if failures else "ok"
    return Response(json.encode({"status": status} | failures), status=503 if status == "unavailable" else 200)


def _ping(url: str) -> None:
    import redis

    try:
        with redis.Redis.from_url(url, socket_connect_timeout=1, socket_timeout=1) as server:
            server.ping()
    except redis.RedisError as error:
        raise Unavailable("the queue cannot be reached, so jobs wait") from error


def _gauges(broker: Broker, gate: Gate) -> Iterator[Any]:
    def gauge(name: str, meaning: str, label: str, values: dict[str, float]) -> Any:
        family = GaugeMetricFamily(f"hydrobroker_{name}", meaning, labels=[label])
        for key, value in values.items():
            family.add_metric([key], value)
        return family

    sources, reports = gate.sources(), broker.state.harvests.all()
    ages = {each.id: time.time() - each.harvested.timestamp() for each in sources if each.harvested}
    yield gauge("harvest_age_seconds", "Since a harvest last succeeded", "source", ages)
    yield gauge("records", "After the last harvest", "source", {id: each.records for id, each in reports.items()})
    yield gauge(
        "harvest_problems", "Of the last harvest", "source", {id: len(each.problems) for id, each in reports.items()}
    )
    silent = {each.id: len(broker.silent_series(each.id)) for each in sources}
    yield gauge("silent_series", "That should be reporting, and were not when last fetched", "source", dict(silent))
    with broker.state.ledger.reading() as books:
        yield gauge("jobs", "That have not expired", "state", dict(books.census()))
    yield GaugeMetricFamily("hydrobroker_cache_bytes", "Of cached values", broker.cache.size())


def metrics(broker: Broker, gate: Gate) -> Response:
    """Only the sources that the caller may read are told of."""
    counted = REGISTRY
    if SHARED_FOLDER in os.environ:
        MultiProcessCollector(counted := CollectorRegistry())  # type: ignore[no-untyped-call]

    class Visible:
        def collect(self) -> Iterator[Any]:
            for family in (*counted.collect(), *_gauges(broker, gate)):
                family.samples = [
                    each
                    for each in family.samples
                    if "source" not in each.labels or gate.knows_source(each.labels["source"])
                ]
                yield family

    return Response(generate_latest(Visible()), CONTENT_TYPE_LATEST)  # type: ignore[arg-type]
