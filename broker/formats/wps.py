"""WPS 1.0 as its client speaks it."""

import base64
from collections.abc import Mapping
from typing import NamedTuple

from lxml import etree
from lxml.builder import ElementMaker

from broker.formats import tree
from broker.formats.ows import OWS_1_1
from broker.formats.tree import XLINK_HREF, Element, own_text
from broker.model.errors import Fault, FormatError, UsageError
from broker.model.job import Texts
from broker.model.workflow import Definition

WPS_1, WPS_2 = "http://www.opengis.net/wps/1.0.0", "http://www.opengis.net/wps/2.0"
_wps, _ows = (ElementMaker(namespace=each, nsmap={"wps": WPS_1, "ows": OWS_1_1}) for each in (WPS_1, OWS_1_1))


class RemoteStatus(NamedTuple):
    location: str = ""
    progress: float = 0
    failure: str = ""
    outputs: Texts | None = None  # once it has succeeded


def _identifier(element: Element) -> str:
    return own_text(element.find("{*}Identifier"))


def _data(described: Element, text: str | bytes) -> Element:
    if isinstance(text, bytes):
        return _wps.Data(_wps.ComplexData(base64.b64encode(text).decode(), encoding="base64"))
    if described.find("{*}LiteralData") is not None:
        return _wps.Data(_wps.LiteralData(text))
    if described.find("{*}BoundingBoxData") is not None:
        sides = text.split(",")
        return _wps.Data(
            _wps.BoundingBoxData(_ows.LowerCorner(" ".join(sides[:2])), _ows.UpperCorner(" ".join(sides[2:])))
        )
    if text.startswith(("http://", "https://")):
        return _wps.Reference({XLINK_HREF: text})
    return _wps.Data(_wps.ComplexData(tree.parse(text.encode()) if text.lstrip()[:1] == "<" else text))


def execute_request(description: bytes, process: str, inputs: Mapping[str, str | bytes]) -> bytes:
    """Asynchronous, with complex outputs by reference, where the process's description allows that."""
    if (about := tree.parse_reply(description).find("{*}ProcessDescription")) is None:
        raise FormatError("the reply to DescribeProcess describes no process")
    known = {_identifier(each): each for each in about.iterfind("{*}DataInputs/{*}Input")}
    if unknown := inputs.keys() - known.keys():
        raise UsageError(f"{process} has no input {min(unknown)!r}; it has {', '.join(known) or 'none'}")
    stores, reports = (about.get(each, "false") in ("true", "1") for each in ("storeSupported", "statusSupported"))
    outputs = (
        _wps.Output(
            _ows.Identifier(_identifier(each)),
            asReference=str(stores and each.find("{*}ComplexOutput") is not None).lower(),
        )
        for each in about.iterfind("{*}ProcessOutputs/{*}Output")
    )
    given = [_wps.Input(_ows.Identifier(name), _data(known[name], text)) for name, text in inputs.items()]
    form = _wps.ResponseDocument(
        *outputs, storeExecuteResponse=str(stores).lower(), status=str(stores and reports).lower()
    )
    parts = (_ows.Identifier(process), *[_wps.DataInputs(*given)] * bool(given), _wps.ResponseForm(form))
    return bytes(etree.tostring(_wps.Execute(*parts, service="WPS", version="1.0.0")))


def transaction(operation: str, name: str, definition: Definition | None = None, *, dismiss: bool = False) -> bytes:
    """A request of transactional WPS. The workflow's own file comes first."""
    files = {definition.main: b""} | definition.files if definition else {}
    units = (_wps.Unit(base64.b64encode(each).decode(), name=path, encoding="base64") for path, each in files.items())
    facts = {"service": "WPS", "version": "1.0.0"} | ({"dismiss": "true"} if dismiss else {})
    return bytes(etree.tostring(_wps(operation, _ows.Identifier(name), *units, **facts)))


def read_status(document: bytes) -> RemoteStatus:
    try:
        root = tree.parse_reply(document)
    except Fault as fault:
        return RemoteStatus(failure=str(fault))
    if (state := root.find("{*}Status/*")) is None:
        raise FormatError("it is no ExecuteResponse")
    if tree.name(state) in ("ProcessFailed", "ProcessTerminated"):
        return RemoteStatus(failure=" ".join(" ".join(state.itertext()).split()) or tree.name(state))
    if tree.name(state) == "ProcessSucceeded":
        return RemoteStatus(
            outputs={_identifier(each): _value(each) for each in root.iterfind("{*}ProcessOutputs/{*}Output")}
        )
    percent = state.get("percentCompleted", "")
    return RemoteStatus(root.get("statusLocation", ""), min(int(percent), 99) / 100 if percent.isdecimal() else 0)


def _value(output: Element) -> str:
    if (reference := output.find("{*}Reference")) is not None:
        return str(reference.get("href") or reference.get(XLINK_HREF, ""))
    if (data := output.find("{*}Data/*")) is None:
        return ""
    if tree.name(data).startswith("BoundingBox"):
        return ",".join(" ".join(data.itertext()).split())
    return tree.written(data[0]) if len(data) else data.text or ""
