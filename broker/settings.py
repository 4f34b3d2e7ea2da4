"""The home folder, and the settings in it."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct
from platformdirs import user_data_path

from broker.model.errors import UsageError
from broker.model.options import parse_options

Positive = Annotated[int, Meta(gt=0)]


class Settings(Struct, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8000
    public_url: Annotated[str, Meta(pattern=r"^(https?://[^\s/?#@]+[^\s?#]*)?$")] = ""
    title: str = "hydrobroker"
    organisation: str = "The operator of this broker"
    admin_email: Annotated[str, Meta(pattern=r"^[^\s@]+@[^\s@.]+(\.[^\s@.]+)+$")] = "nobody@example.invalid"
    centre_id: Annotated[str, Meta(pattern=r"^[a-z0-9]+(-[a-z0-9_]+)+$")] = "xx-hydrobroker-test"
    data_policy: Literal["core", "recommended"] = "recommended"
    map_url: Annotated[str, Meta(pattern=r"^(https?://[\w.{}:-]+/\S*)?$")] = ""  # of a base map's tiles
    map_credit: str = ""
    allowed_hosts: tuple[str, ...] = ()
    timeout: Annotated[float, Meta(gt=0)] = 60  # seconds of silence from a provider
    deadline: Annotated[float, Meta(gt=0)] = 900  # seconds for one whole reply
    live_deadline: Annotated[float, Meta(gt=0, le=600)] = 5  # seconds for all live sources together
    retries: Annotated[int, Meta(ge=0)] = 2
    cache_mb: Annotated[int, Meta(ge=0)] = 2048
    cache_recent_days: Annotated[int, Meta(ge=0, le=36500)] = 30  # values this young expire sooner
    cache_recent_seconds: Annotated[float, Meta(ge=0)] = 300
    cache_old_seconds: Annotated[float, Meta(ge=0)] = 7 * 86400
    max_download_mb: Positive = 4096
    max_series: Positive = 20_000  # in one request
    max_values: Positive = 200_000_000
    max_jobs: Positive = 1000  # unfinished, of one process and caller
    max_instances: Positive = 100_000  # the same, of a workflow
    max_subscriptions: Positive = 2000  # of one caller
    poll_seconds: Annotated[float, Meta(gt=0)] = 300  # between two looks at a watched series
    max_activities: Positive = 100_000  # that an instance runs between two messages
    wait_hours: Annotated[float, Meta(gt=0, le=1e6)] = 168  # for a partner that answers later
    job_days: Annotated[float, Meta(gt=0, le=1e5)] = 7  # that a job and its results are kept after it ends
    lease_seconds: Annotated[float, Meta(gt=0)] = 10  # until a dead worker's jobs are taken over
    requests_per_minute: Annotated[int, Meta(ge=0)] | None = None  # of one caller to one process; 0 is no limit
    state_url: Annotated[str, Meta(pattern=r"^(postgresql://.*)?$")] = ""
    catalogue_url: Annotated[str, Meta(pattern=r"^(https?://[^/]+(/[^/?]+)*/[a-z0-9][a-z0-9_.-]*/?)?$")] = ""
    queue_url: Annotated[str, Meta(pattern=r"^(rediss?://.*)?$")] = ""
    storage_url: str = ""
    mqtt_url: Annotated[str, Meta(pattern=r"^(mqtts?://([^\s:/@]+@)?[\w.-]+(:\d{1,5})?)?$")] = ""
    peers: tuple[str, ...] = ()  # the addresses of brokers that run workflows for this one
    smtp_url: Annotated[str, Meta(pattern=r"^(smtps?://([^\s:/@]+@)?[\w.-]+(:\d{1,5})?/?)?$")] = ""


def find_home(home: str | os.PathLike[str] | None = None) -> Path:
    return Path(home or os.environ.get("HYDROBROKER_HOME") or user_data_path("hydrobroker", False)).expanduser()


def load_settings(home: Path) -> Settings:
    """Read hydrobroker.toml, overridden by HYDROBROKER_* variables."""
    file = home / "hydrobroker.toml"
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.exists() else {}
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from error
    for name in Settings.__struct_fields__:
        if (text := os.environ.get(f"HYDROBROKER_{name.upper()}")) is not None:
            values[name] = text.replace(",", " ").split() if name in ("allowed_hosts", "peers") else text
    settings = parse_options(Settings, values)
    if settings.queue_url and not settings.public_url:
        raise UsageError("with queue_url, set public_url too, as workers make links and call the broker there")
    if settings.state_url and not (settings.catalogue_url and settings.storage_url):
        raise UsageError("machines that share state_url must also share catalogue_url and storage_url")
    return settings
