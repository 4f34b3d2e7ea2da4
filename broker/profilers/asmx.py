"""Services in the manner of .NET's: one table of operations, spoken in SOAP or by address, and described by a WSDL."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple, cast

from broker.formats import tree
from broker.formats.render import macros
from broker.model.errors import BadParameter
from broker.orchestrator.gate import Gate
from broker.profilers.base import Request, Response
from broker.profilers.envelopes import document, unwrapped
from broker.profilers.parameters import Parameters
from broker.profilers.values import noting_gaps

Content = Iterable[bytes] | Response  # a response is sent as it is
Run = Callable[[Parameters, Request, Gate], Content | Callable[[], Content]]


class Operation(NamedTuple):
    run: Run
    arguments: str  # as the members of a type are written
    result: str  # its type; or `name:type` if it is an element of the payload's namespace
    wrapper: str = ""  # of the reply, where it is not named after the operation


class Member(NamedTuple):
    """Written `name:type`, with `*` after it for a list. `@` starts an attribute, `=` the text, and `<` a base type."""

    mark: str
    name: str
    type: str
    many: bool


def members(written: str, prefix: str) -> list[Member]:
    """A type in lower case is XML Schema's, and a member without one is a string."""
    found = []
    for word in written.split():
        mark = word[0] * (word[0] in "@=<")
        name, _, kind = word.strip("@=<*").partition(":")
        kind = name if mark in ("=", "<") else kind or "string"
        found.append(Member(mark, name, f"{'xs' if kind[0].islower() else prefix}:{kind}", word.endswith("*")))
    return found


@dataclass(frozen=True)
class Service:
    name: str
    namespace: str
    operations: Mapping[str, Operation]
    parameters: tuple[str, ...]  # each with its aliases
    types: Mapping[str, str]
    payload_namespace: str = ""
    payload_types: Mapping[str, str] = field(default_factory=dict)

    def serve(self, request: Request, gate: Gate) -> Response | Callable[[], Response]:
        request.allow("GET", "POST")
        given, name, version = list(request.parameters), request.path, ""
        if request.method == "POST" and (form := request.form()) is None:
            element, version = unwrapped(request.body)
            name = tree.name(element)
            given += ((tree.name(each), ",".join(filter(None, map(tree.own_text, each.iter())))) for each in element)
        elif request.method == "POST":
            given += form or ()
        name = name or "".join(value for key, value in given if key.lower() == "request")
        if not name:
            location = f"{request.base}/{request.service}"
            return document(str(macros("broker.profilers", "wsdl").definitions(self, location, members)))
        if not (name := next((each for each in self.operations if each.lower() == name.lower()), "")):
            raise BadParameter("request", f"the operation is one of {', '.join(self.operations)}")
        # pywaterml's word for nothing.
        arguments = [(key, "" if value == "[:]" else value.strip()) for key, value in given if key.lower() != "request"]
        content = self.operations[name].run(Parameters(arguments, self.parameters, any_case=True), request, gate)
        reply = partial(self._reply, name, version)
        if callable(fetch := content):
            return lambda: reply(cast(Callable[[], Content], fetch)())
        return noting_gaps(reply(cast(Content, content)), gate)

    def _reply(self, name: str, version: str, content: Content) -> Response:
        if isinstance(content, Response):
            return content
        operation, namespace = self.operations[name], f' xmlns="{self.namespace}"'
        wrapper, is_payload = operation.wrapper or f"{name}Response", ":" in operation.result
        if not version:
            own_root = is_payload or operation.result == "string"
            return document(content if own_root else _within(operation.result, content, namespace))
        if operation.result == "string":  # the document as text, which is far quicker to mark than to escape
            content = chain([b"<![CDATA["], content, [b"]]>"])
        return document(
            _within(wrapper, content if is_payload else _within(f"{name}Result", content), namespace), version
        )


def _within(name: str, content: Iterable[bytes], attributes: str = "") -> Iterator[bytes]:
    return chain([f"<{name}{attributes}>".encode()], content, [f"</{name}>".encode()])
