"""The Web Notification Service. Its users are reached by e-mail or by HTTP."""

from collections.abc import Callable
from functools import partial
from xml.sax.saxutils import escape

from broker.formats import tree
from broker.formats.ows import OWS_1_0
from broker.formats.render import macros
from broker.formats.tree import Element, own_text
from broker.formats.wns import WNS
from broker.model.errors import BadParameter, NotFound
from broker.model.time import parse_duration
from broker.orchestrator.gate import Gate
from broker.profilers.base import Protocol, Request, Response
from broker.profilers.envelopes import document, ows_refusal, unwrapped
from broker.profilers.parameters import Parameters

_SUCCESS = "<status>success</status>"
_HTML = "text/html; charset=utf-8"


def serve(request: Request, gate: Gate) -> Response:
    request.allow("GET", "POST")
    if request.path.startswith("replies/"):
        return _reply(request, gate, request.path.removeprefix("replies/"))
    if request.path:
        raise NotFound("wns has no paths below it")
    if request.method == "POST":
        root, version = unwrapped(request.body)
        name = tree.name(root)
    else:
        call = Parameters(
            request.parameters, ["service", "version", "request", "AcceptVersions", "MessageID"], any_case=True
        )
        name, version = call.choice("request", "GetCapabilities", "GetMessage") or "GetCapabilities", ""
        root = (
            tree.parse(f"<a><MessageID>{escape(call['MessageID'])}</MessageID></a>".encode())
            if call["MessageID"].isalnum()
            else tree.parse(b"<a/>")
        )
    if name == "GetCapabilities":
        return document(
            str(
                macros("broker.profilers", "wns").capabilities(
                    f"{request.base}/wns", gate.settings, [name, *_OPERATIONS]
                )
            ),
            version,
        )
    if name not in _OPERATIONS:
        raise BadParameter(
            "request", f"request is GetCapabilities or one of {', '.join(_OPERATIONS)}", "OperationNotSupported"
        )
    return document(
        f'<wns:{name}Response xmlns:wns="{WNS}" xmlns="{WNS}">{_OPERATIONS[name](root, gate)}</wns:{name}Response>',
        version,
    )


def _texts(root: Element, path: str) -> list[str]:
    return [own_text(each) for each in root.iterfind("/".join(f"{{*}}{step}" for step in path.split("/")))]


def _text(root: Element, name: str) -> str:
    if not (found := "".join(_texts(root, name)[:1])):
        raise BadParameter(name, f"{name} is missing", "MissingParameterValue")
    return found


def _addresses(root: Element, holder: str) -> list[str]:
    """Those of other protocols are passed over, as the capabilities say."""
    return [each.removeprefix("mailto:") for kind in ("Email", "HTTP") for each in _texts(root, f"{holder}/{kind}")]


def _register(root: Element, gate: Gate) -> str:
    name, addresses = "".join(_texts(root, "SingleUser/Name")), _addresses(root, "SingleUser/CommunicationProtocol")
    return f"<UserID>{gate.desk.recipients.register(name, addresses, _texts(root, 'MultiUser/UserID'))}</UserID>"


def _unregister(root: Element, gate: Gate) -> str:
    gate.desk.recipients.unregister(_text(root, "ID"))
    return _SUCCESS


def _update(naming: str, root: Element, gate: Gate) -> str:
    def changed(old: tuple[str, ...], added: list[str], removed: list[str]) -> list[str]:
        return [each for each in dict.fromkeys((*old, *added)) if each not in removed]

    user = gate.desk.recipients.user(id := _text(root, naming))
    addresses = changed(
        user.addresses, *(_addresses(root, f"{each}CommunicationProtocol") for each in ("add", "remove"))
    )
    members = changed(user.members, *(_texts(root, f"{each}User/ID") for each in ("add", "remove")))
    gate.desk.recipients.register("".join(_texts(root, "updateName")) or user.name, addresses, members, id)
    return _SUCCESS


def _notify(root: Element, gate: Gate) -> str:
    """A CommunicationMessage makes it two-way: its receiver replies at its CallbackURL."""
    if (message := root.find("{*}Message/*")) is None:
        raise BadParameter("Message", "Message is missing", "MissingParameterValue")
    short, lifetime = _text(root, "ShortMessage"), "".join(_texts(root, "MaxTTLOfMessage"))
    letter = {"to": _text(root, "UserID"), "subject": short, "text": short, "document": tree.written(message)}
    gate.desk.recipients.notify(letter, parse_duration(lifetime).longest if lifetime else None)
    return _SUCCESS


def _message(root: Element, gate: Gate) -> str:
    return f"<Message>{gate.desk.recipients.document(_text(root, 'MessageID'))}</Message>"


def _reply(request: Request, gate: Gate, correlation: str) -> Response:
    """A program sends a ReplyMessage, and a person fills in a form."""
    page = macros("broker.profilers", "wns").page
    if request.method != "POST":
        return Response(str(page(sent=False)).encode(), _HTML)
    if (form := request.form()) is not None:
        gate.desk.recipients.reply(correlation, dict(form).get("reply", ""))
        return Response(str(page(sent=True)).encode(), _HTML)
    root = unwrapped(request.body)[0]
    if tree.name(root) != "ReplyMessage" or _text(root, "CorrID") != correlation:
        raise BadParameter("CorrID", "a ReplyMessage with the question's CorrID is expected")
    gate.desk.recipients.reply(
        correlation, " ".join(" ".join(root.xpath("*[local-name() = 'Payload']//text()")).split())
    )
    return Response(b"", "text/xml", 202)


_OPERATIONS: dict[str, Callable[[Element, Gate], str]] = {
    "Register": _register,
    "Unregister": _unregister,
    "UpdateSingleUserRegistration": partial(_update, "UserID"),
    "UpdateMultiUserRegistration": partial(_update, "MultiUserID"),
    "DoNotification": _notify,
    "GetMessage": _message,
}
WNS_SERVICE = Protocol(serve, partial(ows_refusal, OWS_1_0))
