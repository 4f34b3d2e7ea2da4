"""What is counted as it happens. Prometheus's client is slow to import, so only a process that serves counts."""

from typing import Any

_FAMILIES: dict[str, Any] = {}
_SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 5, 30, 120)


def start() -> None:
    from prometheus_client import Counter, Histogram

    if not _FAMILIES:
        _FAMILIES.update(
            request=Histogram(
                "hydrobroker_request_seconds", "Until a reply starts", ["service", "status"], buckets=_SECONDS
            ),
            provider=Histogram(
                "hydrobroker_provider_seconds", "Requests to providers", ["source", "outcome"], buckets=_SECONDS
            ),
            cache=Counter("hydrobroker_cache_requests", "Series asked of the cache", ["outcome"]),
        )


def timed(family: str, seconds: float, *labels: object) -> None:
    if _FAMILIES:
        _FAMILIES[family].labels(*labels).observe(seconds)


def counted(family: str, *labels: object) -> None:
    if _FAMILIES:
        _FAMILIES[family].labels(*labels).inc()
