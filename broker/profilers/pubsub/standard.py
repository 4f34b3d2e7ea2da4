"""The same subscriptions in the XML of OGC Publish/Subscribe 1.0."""

from collections.abc import Callable, Sequence
from functools import partial
from urllib.parse import parse_qsl

from broker.formats import tree
from broker.formats.filters.cql import read_cql
from broker.formats.ows import OWS_1_1
from broker.formats.render import macros
from broker.model.errors import BadParameter, NotFound, blaming
from broker.model.event import Method, Subscription
from broker.model.job import timestamp
from broker.model.query import EVERYTHING, Query
from broker.orchestrator.gate import Gate
from broker.profilers.base import Protocol, Request, Response
from broker.profilers.envelopes import document, ows_refusal, unwrapped
from broker.profilers.parameters import Parameters
from broker.profilers.pubsub import RECORDS, VALUES, expiry, stream_address
from broker.profilers.search_parameters import SearchParameters

METHODS = {Method.STREAM: "http://www.w3.org/TR/eventsource/", Method.WEBHOOK: "urn:hydrobroker:delivery:webhook"}


def _opensearch(address: str) -> Query:
    return SearchParameters(parse_qsl(address.partition("?")[2] or address, keep_blank_values=True)).query()


LANGUAGES: dict[str, Callable[[str], Query]] = {
    **dict.fromkeys(("empty_filter", "spatial_filter", "complete_filter"), _opensearch),
    "http://www.opengis.net/def/query/cql": read_cql,
}
_OPERATIONS = ("GetCapabilities", "Subscribe", "Renew", "Unsubscribe", "GetSubscription")


def serve(request: Request, gate: Gate) -> Response | Callable[[], Response]:
    request.allow("GET", "POST", "DELETE")
    place, _, id = request.path.partition("/")
    if place not in ("", "subscription"):
        raise NotFound("cswpubsub has only subscription below it")
    root, version = unwrapped(request.body) if request.method == "POST" else (None, "")
    by_method = "Unsubscribe" if request.method == "DELETE" else "GetSubscription" if place else "GetCapabilities"
    if (name := by_method if root is None else tree.name(root)) not in _OPERATIONS:
        raise BadParameter("request", f"request is one of {', '.join(_OPERATIONS)}", "OperationNotSupported")
    subscriptions, template = gate.desk.subscriptions, macros(__package__)
    if name == "GetCapabilities":
        offers = (_OPERATIONS, LANGUAGES, METHODS.values(), RECORDS, VALUES)
        return document(str(template.capabilities(f"{request.base}/cswpubsub", gate.settings, *offers)), version)
    said = [(tree.name(each), " ".join("".join(each.itertext()).split())) for each in (() if root is None else root)]
    ids = [text for key, text in said if key == "SubscriptionIdentifier"] or [id] * bool(id)

    def answer(found: Sequence[Subscription] = ()) -> Response:
        facts = [
            (each, VALUES if each.values else RECORDS, timestamp(each.expires or 0), METHODS[each.method])
            + ((each.address, subscriptions.secret(each)) if each.address else (stream_address(each, request), ""))
            for each in found
        ]
        return document(str(template.answer(name, facts)), version)

    if name == "Subscribe":
        return lambda: answer([subscriptions.subscribe(_wanted(said, request))])
    if name == "GetSubscription":
        return answer(list(map(subscriptions.get, ids)) or subscriptions.all())
    if len(ids) != 1:
        raise BadParameter("SubscriptionIdentifier", "one SubscriptionIdentifier is needed", "MissingParameterValue")
    if name == "Renew":
        with blaming("NewTerminationTime"):
            subscriptions.renew(ids[0], expiry(dict(said).get("NewTerminationTime", "")))
    else:
        subscriptions.end(ids[0])
    return answer()


def _wanted(said: list[tuple[str, str]], request: Request) -> Subscription:
    names = "PublicationIdentifier TerminationTime FilterLanguageId Filter DeliveryLocation DeliveryMethod ContentType"
    call = Parameters(said, names.split())
    call.required("PublicationIdentifier")
    call.choice("ContentType", "application/json")
    language = call.choice("FilterLanguageId", *LANGUAGES) or "complete_filter" * bool(call["Filter"])
    method = call.choice("DeliveryMethod", *METHODS.values())
    hooked = method == METHODS[Method.WEBHOOK] or bool(call["DeliveryLocation"] and not method)
    return Subscription(
        query=call.read("Filter", LANGUAGES[language]) if call["Filter"] else EVERYTHING,
        values=call.choice("PublicationIdentifier", RECORDS, VALUES) == VALUES,
        method=Method.WEBHOOK if hooked else Method.STREAM,
        address=call.required("DeliveryLocation") if hooked else "",
        base=request.public_base,
        language=language,
        filter=call["Filter"],
        expires=call.read("TerminationTime", expiry),
    )


PUBLISHER = Protocol(serve, partial(ows_refusal, OWS_1_1))
