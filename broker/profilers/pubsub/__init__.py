"""Subscriptions by keys and values, as WHOS has them, and their stream of server-sent events."""

import math
import time
from collections.abc import Callable

from msgspec import json

from broker.formats.filters.cql import read_cql
from broker.model.errors import BadParameter, NotFound, Unauthorised, Unavailable
from broker.model.event import Method, Subscription
from broker.model.job import new_id, timestamp
from broker.model.query import all_of
from broker.model.time import end_of
from broker.orchestrator.gate import Gate
from broker.profilers.base import Request, Response
from broker.profilers.parameters import Parameters, moment
from broker.profilers.search_parameters import SearchParameters

RECORDS, VALUES = "ROOT", "values"
_OWN = ("subscriptionID", "clientID", "label", "init", "creation", "expiration", "publication", "callback", "filter")


def serve(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    request.allow("GET", "POST")
    given, subscriptions = [*request.parameters, *(request.form() or ())], gate.desk.subscriptions
    call = Parameters([each for each in given if each[0] in _OWN or request.path != "subscribe"], _OWN)
    match request.path:
        case "subscribe":
            search = SearchParameters([each for each in given if each[0] not in _OWN])
            return lambda: _subscribe(call, search, request, gate)
        case "subscriptions":
            return _json({"subscriptions": [_described(each, request, gate) for each in subscriptions.all()]})
        case "renew":
            renewed = subscriptions.renew(_id(call, gate), call.read("expiration", expiry))
            return _json(_described(renewed, request, gate))
        case "unsubscribe":
            subscriptions.end(_id(call, gate))
            return _json({})
    raise NotFound("pubsub has subscribe, subscriptions, renew and unsubscribe")


def _json(body: object, status: int = 200) -> Response:
    return Response(json.encode(body), status=status)


def expiry(text: str) -> float | None:
    """A time, or milliseconds from 1970."""
    if not text or (text.isascii() and text.isdecimal() and 8 < len(text) < 20):
        return int(text) / 1000 if text else None
    return end_of(moment(text)).timestamp()


def _id(call: Parameters, gate: Gate) -> str:
    """With a clientID, the subscriptionID is the client's own."""
    own = call.required("subscriptionID")
    return gate.desk.subscriptions.named(call["clientID"], own) if call["clientID"] else own


def stream_address(subscription: Subscription, request: Request) -> str:
    return f"{request.base}/pubsub/subscribe?subscriptionID={subscription.id}"


def _described(subscription: Subscription, request: Request, gate: Gate) -> dict[str, object]:
    hook = {"callback": subscription.address, "secret": gate.desk.subscriptions.secret(subscription)}
    return {
        "subscriptionID": subscription.id,
        "label": subscription.label,
        "view": subscription.view,
        "publication": VALUES if subscription.values else RECORDS,
        "creation": timestamp(subscription.created),
        "expiration": timestamp(subscription.expires or 0),
        **(hook if subscription.address else {"stream": stream_address(subscription, request)}),
    }


def _subscribe(call: Parameters, search: SearchParameters, request: Request, gate: Gate) -> Response:
    """A GET is the stream itself. A client that comes back with the same address has the same subscription."""
    subscriptions, streamed = gate.desk.subscriptions, request.method != "POST"
    if call.flag("init"):
        raise BadParameter("init", "a subscription tells of what happens next; opensearch has what is there now")
    if streamed and call["callback"]:
        raise BadParameter("callback", "a subscription with a callback is made by POST")
    id = _id(call, gate) if call["subscriptionID"] else subscriptions.named(request.query_with()) if streamed else ""
    found = subscriptions.find(id) if call["clientID"] or not call["subscriptionID"] else subscriptions.get(id)
    found = found or subscriptions.subscribe(
        Subscription(
            id=id or new_id(),
            query=all_of(search.query(), *call.terms({"filter": read_cql})),
            values=call.choice("publication", RECORDS, VALUES) == VALUES,
            method=Method.WEBHOOK if call["callback"] else Method.STREAM,
            address=call["callback"],
            base=request.public_base,
            label=call["label"][:200],
            expires=call.read("expiration", expiry),
        )
    )
    if not streamed:
        return _json(_described(found, request, gate), 201)
    last = Parameters([("Last-Event-ID", request.headers.get("last-event-id", ""))], ["Last-Event-ID"])
    reader = _Reader(gate, found, max(found.start, last.count("Last-Event-ID", 0, 0)))
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return Response(b"", "text/event-stream", headers=headers, stream=reader.read)


class _Reader:
    def __init__(self, gate: Gate, subscription: Subscription, place: int) -> None:
        self._newsroom, self._subscription = gate.desk.subscriptions.newsroom, subscription
        self._place = min(place, self._newsroom.marks()[0])

    def read(self) -> tuple[bytes, bool | None]:
        try:
            if current := self._newsroom.subscriptions().get(self._subscription.id):
                self._subscription = current
            if (expired := (self._subscription.expires or math.inf) <= time.time()) or not current:
                return self._last("expiration" if expired else "close", "")
            news, self._place, more = self._newsroom.batch(current, self._place)
        except (Unauthorised, NotFound) as error:
            return self._last("error", str(error))
        except Unavailable:  # it keeps its place
            return b"", False
        events = (b"id: %d\ndata: %b\n\n" % (each.event.number, self._newsroom.message(current, each)) for each in news)
        return b"".join(events), more

    def _last(self, name: str, reason: str) -> tuple[bytes, None]:
        facts = {"subscriptionID": self._subscription.id} | ({"message": reason} if reason else {})
        return b"event: %b\ndata: %b\n\n" % (name.encode(), json.encode(facts)), None
