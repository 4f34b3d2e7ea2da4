"""A view as a WIS2 dataset: its record and its new values are announced over MQTT, with links to this broker."""

import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from msgspec import json

from broker.formats import wis2
from broker.model.errors import NotFound, ProviderError, UsageError
from broker.model.event import Method, News, Subscription
from broker.model.query import SERIES
from broker.ontology.concepts import Ontology
from broker.orchestrator.events.subscriptions import Subscriptions
from broker.orchestrator.jobs.engine import log
from broker.registry.tokens import ANYONE
from broker.settings import Settings

if TYPE_CHECKING:
    from broker.orchestrator.home import Home

_SURFACE, _BELOW = "surface-based-observations", "subsurface-based-observations"
# By a concept, or else by the nearest broader one. The hierarchy has no branch for the others.
_BRANCHES = {
    **dict.fromkeys(
        ("river-discharge", "water-level", "water-depth", "water-velocity", "flow-volume", "baseflow"),
        f"{_SURFACE}/water-quantity/stream",
    ),
    "lake-area": f"{_SURFACE}/water-quantity/lake",
    "reservoirs": f"{_SURFACE}/water-quantity/reservoir",
    **{each: f"{_SURFACE}/water-quantity/{each}" for each in ("snow", "ice")},
    **dict.fromkeys(("precipitation", "precipitation-intensity"), f"{_SURFACE}/atmospheric/precipitation"),
    "groundwater": f"{_BELOW}/water-quantity/groundwater",
    "soil-moisture": f"{_BELOW}/water-quantity/soil",
    **dict.fromkeys(("sea-level", "water-quality"), "experimental"),
}


def _topic(concept: str, ontology: Ontology, settings: Settings) -> str:
    nearest = [concept]
    for each in nearest:
        nearest += (
            (one for one in ontology.concepts[each].broader if one not in nearest) if each in ontology.concepts else ()
        )
    branch = next(filter(None, (_BRANCHES.get(each.rpartition(":")[2]) for each in nearest)), "experimental")
    return f"origin/a/wis2/{settings.centre_id}/data/{settings.data_policy}/hydrology/{branch}"


def published(home: "Home") -> dict[str, Subscription]:
    with home.state.ledger.reading() as books:
        return {each.view: each for each in books.journal.subscriptions(owner=ANYONE.key) if each.method is Method.WIS2}


def publish(home: "Home", view: str, licence: str) -> list[str]:
    """Again, its record is brought up to date. It gives the topics of its data."""
    settings, earlier = home.settings, published(home).get(view)
    if not (settings.mqtt_url and settings.public_url):
        raise UsageError("WIS2 needs the settings mqtt_url, and public_url for its links")
    if not (licence.startswith(("http://", "https://")) or (settings.data_policy == "core" and not licence)):
        raise UsageError("give the address of the data's licence; only those with the data_policy core may lack one")
    if not (about := next((each for each in home.gate(caller=ANYONE).views() if each.id == view), None)):
        raise NotFound(f"there is no public view {view!r}; WIS2's links must open without a token")
    gate, base = home.gate(view, ANYONE), f"{settings.public_url.rstrip('/')}/view/{view}"
    if not gate.search(SERIES, limit=0).total:
        raise UsageError(f"the view {view} holds no public series")
    concepts = {each.variable.concept for each in gate.records(SERIES)}
    topics = sorted({_topic(each, gate.ontology, settings) for each in concepts})
    groups, created = gate.summary(SERIES).groups, earlier.created if earlier else time.time()
    facts = wis2.Dataset(view, about.title, about.description, groups.box, groups.start.min(), created, licence, topics)
    record = json.encode(wis2.dataset_record(facts, settings, base))
    id = home.jobs.derived_id("wis2", view)
    wanted = Subscription(id=id, values=True, method=Method.WIS2, base=base, dataset=record, created=created)
    _announce_record(settings, Subscriptions(home, ANYONE, view).add(wanted), "update" if earlier else "canonical")
    return topics


def withdraw(home: "Home", view: str) -> None:
    if not (subscription := published(home).get(view)):
        raise NotFound(f"the view {view!r} is not published in WIS2")
    _announce_record(home.settings, subscription, "deletion")
    with home.state.ledger.writing() as books:
        books.journal.remove(subscription.id)


def _announce_record(settings: Settings, subscription: Subscription, relation: str) -> None:
    try:
        message = wis2.record_notification(subscription, settings, relation)
        _send(settings, [(f"origin/a/wis2/{settings.centre_id}/metadata", message)])
    except ProviderError as error:
        raise ProviderError(f"the record was not announced, so run this again: {error}") from error


def announce(home: "Home", subscription: Subscription, news: Sequence[News]) -> None:
    settings, messages = home.settings, []
    for each in news:
        if not each.series:
            log.error("WIS2 was out of reach for longer than job_days, so some values were not announced")
            continue
        topic = _topic(each.records[0].variable.concept, home.ontology, settings)
        messages.append((topic, wis2.data_notification(each, subscription, settings)))
    _send(settings, messages)


def _send(settings: Settings, messages: Sequence[tuple[str, bytes]]) -> None:
    """It returns once the server has acknowledged them all."""
    from paho.mqtt import client as mqtt

    url, client, deadline = urlsplit(settings.mqtt_url), mqtt.Client(), time.monotonic() + settings.timeout
    if url.username:
        client.username_pw_set(unquote(url.username), os.environ.get("HYDROBROKER_MQTT_PASSWORD"))
    if secure := url.scheme == "mqtts":
        client.tls_set()

    def wait_until(done: Callable[[], bool]) -> None:
        while not done():
            if (code := client.loop(0.1)) or time.monotonic() > deadline:
                raise OSError(mqtt.error_string(code) if code else "it is silent")

    try:
        client.connect(url.hostname, url.port or (8883 if secure else 1883))
        wait_until(client.is_connected)
        sent = [client.publish(topic, message, qos=1) for topic, message in messages]
        wait_until(lambda: all(each.is_published() for each in sent))
    except (OSError, ValueError, RuntimeError) as error:
        raise ProviderError(f"the MQTT server did not take it ({error})") from error
    finally:
        client.disconnect()
