"""WIS2's notification messages, and the WCMP2 record of a view."""

import base64
import hashlib
import math
import re
import time
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import NAMESPACE_URL, uuid5

import numpy as np
from msgspec import json

from broker.formats import csv
from broker.formats.metadata.geojson import HYDROLOGY, WCMP2, Json, geometry, stated, wcmp2_prefix
from broker.model.event import News, Subscription
from broker.model.job import timestamp
from broker.model.record import Box
from broker.model.series import Bundle, TimeSeries
from broker.settings import Settings

GEOJSON = "application/geo+json"


class Dataset(NamedTuple):
    id: str
    title: str
    description: str
    box: Box | None
    start: float  # seconds from 1970, infinite where unknown
    created: float
    licence: str
    topics: list[str]


def dataset_record(dataset: Dataset, settings: Settings, base: str) -> Json:
    server = re.sub("//.*@", "//", settings.mqtt_url)
    start = datetime(1970, 1, 1) + timedelta(seconds=dataset.start) if math.isfinite(dataset.start) else None
    links = [
        {"rel": "self", "type": GEOJSON, "href": f"{base}/wis2"},
        {"rel": "data", "type": "application/json", "title": "O&M API", "href": f"{base}/om-api/observations"},
        {"rel": "stations", "type": GEOJSON, "href": f"{base}/oapi/collections/stations/items"},
        *({"rel": "items", "type": GEOJSON, "href": server, "channel": each} for each in dataset.topics),
        *[{"rel": "license", "href": dataset.licence}] * bool(dataset.licence),
    ]
    host = {"organization": settings.organisation, "emails": [{"value": settings.admin_email}], "roles": ["host"]}
    return {
        "id": wcmp2_prefix(settings) + dataset.id,
        "type": "Feature",
        "conformsTo": [WCMP2],
        "geometry": geometry(dataset.box),
        "time": {"interval": [start.date().isoformat() if start else "..", ".."]},
        "properties": {
            "type": "dataset",
            "title": dataset.title,
            "description": dataset.description or dataset.title,
            "created": timestamp(dataset.created),
            "updated": timestamp(time.time()),
            "themes": [HYDROLOGY],
            "contacts": [host],
            "wmo:dataPolicy": settings.data_policy,
        },
        "links": links,
    }


def granule(news: News) -> bytes:
    """It is made anew for each download, always the same."""
    return b"".join(csv.write(Bundle(news.series)))


def _notification(content: bytes, link: Json, place: Json | None, properties: Json) -> bytes:
    """Sent again, it has the same id."""
    digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
    integrity = {} if link["rel"] == "deletion" else {"integrity": {"method": "sha512", "value": digest}}
    message = {
        "id": uuid5(NAMESPACE_URL, f"{link} {digest}"),
        "conformsTo": ["http://wis.wmo.int/spec/wnm/1/conf/core"],
        "type": "Feature",
        "geometry": place,
        "properties": {"pubtime": timestamp(time.time()), **integrity, **properties},
        "links": [link | {"length": len(content)}],
    }
    return json.encode(message)


def record_notification(subscription: Subscription, settings: Settings, relation: str) -> bytes:
    id, link = wcmp2_prefix(settings) + subscription.view, {"href": f"{subscription.base}/wis2", "type": GEOJSON}
    properties = {"data_id": f"{settings.centre_id}/metadata/{id}", "metadata_id": id, "datetime": None}
    return _notification(subscription.dataset, link | {"rel": relation}, None, properties)


def data_notification(news: News, subscription: Subscription, settings: Settings) -> bytes:
    (series,), name = news.series, f"{news.event.number}.csv"
    station, link = series.record.station, {"href": f"{subscription.base}/wis2/data/{name}", "type": "text/csv"}
    properties = {
        "data_id": f"{settings.centre_id}/{subscription.view}/{series.record.id}/{name}",
        "metadata_id": wcmp2_prefix(settings) + subscription.view,
        **_times(series),
        **stated({"wigos_station_identifier": station.wigos_id}),
        **({"cache": False} if settings.data_policy != "core" else {}),
    }
    return _notification(granule(news), link | {"rel": "canonical"}, geometry(station.box), properties)


def _times(series: TimeSeries) -> Json:
    """They must be in UTC, so those of an unknown zone are left out."""
    times = series.time if series.bounds is None or np.isnat(series.bounds).any() else series.bounds
    if not series.zoned or (series.dated and times is series.time):
        return {"datetime": None}
    first, last = (f"{each.astype('M8[s]')}Z" for each in (times.min(), times.max()))
    return {"datetime": first} if first == last else {"start_datetime": first, "end_datetime": last}
