"""A WPS request of either version, as keys and values, as XML or in SOAP."""

import base64
import binascii
from typing import NamedTuple

from broker.formats import tree
from broker.formats.tree import XLINK_HREF, Element, own_text
from broker.formats.wps import WPS_2
from broker.model.errors import BadParameter
from broker.profilers.base import Request
from broker.profilers.envelopes import unwrapped
from broker.profilers.parameters import Parameters

_NAMES = (
    *"service request version AcceptVersions Sections language identifier DataInputs ResponseDocument".split(),
    *"RawDataOutput storeExecuteResponse status lineage asynchMode mode response public dismiss".split(),
    "jobId processInstanceIdentifier",
)


class Execution(NamedTuple):
    inputs: dict[str, str | bytes]
    outputs: dict[str, bool | None]  # whether each is wanted by reference, if that is said
    raw: bool
    asynchronous: bool


def is_second_version(request: Request) -> bool:
    """Without parsing the request, which may be what is wrong."""
    asked = [value for key, value in request.parameters if key.lower() in ("version", "acceptversions")]
    return "".join(asked[:1]).startswith("2.") or (request.method == "POST" and WPS_2.encode() in request.body[:2048])


class Call(Parameters):
    def __init__(self, request: Request) -> None:
        self.soap, self.second, given = "", is_second_version(request), list(request.parameters)
        self._root: Element | None = None
        if request.method == "POST" and (form := request.form()) is None:
            root, self.soap = unwrapped(request.body)
            self._root, given = root, [("request", tree.name(root))]
            for each in (root, *root.iterfind("{*}ResponseForm/{*}ResponseDocument")):
                given += ((key, value) for key, value in each.items() if key[0] != "{")
            for name in ("Identifier", "JobID", "processInstanceIdentifier", "AcceptVersions"):
                found = (own_text(one) for each in root.iterfind(f"{{*}}{name}") for one in each.iter())
                given.append((name, ",".join(filter(None, found))))
        elif request.method == "POST":
            given += form or ()
        super().__init__(given, _NAMES, any_case=True)

    def execution(self) -> Execution:
        if (root := self._root) is None:
            inputs = [
                (name, facts.get("xlink:href") or facts.get("href") or value)
                for name, value, facts in _items(self["DataInputs"])
            ]
            wanted = [
                (name, facts.get("asreference"))
                for name, _, facts in _items(self["RawDataOutput"] or self["ResponseDocument"])
            ]
            raw = bool(self["RawDataOutput"])
        else:
            given = root.findall("{*}Input") + root.findall("{*}DataInputs/{*}Input")
            inputs = [(_name(each), _value(each)) for each in given]  # type: ignore[misc]
            forms = [
                *root.iterfind("{*}Output"),
                *root.iterfind("{*}ResponseForm//{*}Output"),
                *root.iterfind("{*}ResponseForm/{*}RawDataOutput"),
            ]
            wanted = [(_name(each), each.get("asReference") or each.get("transmission")) for each in forms]
            raw = self.choice("response", "document", "raw") == "raw" or any(
                tree.name(each) == "RawDataOutput" for each in forms
            )
        if len(dict(inputs)) < len(inputs):
            raise BadParameter("DataInputs", "an input is given twice; put commas between its values")
        later = self.choice("mode", "sync", "async", "auto") in ("async", "auto") or self.flag("storeExecuteResponse")
        outputs = {name: how and how.lower() in ("true", "1", "reference") for name, how in wanted}
        return Execution(dict(inputs), outputs, raw, later or self.controlled)  # type: ignore[arg-type]

    def files(self) -> dict[str, bytes]:
        """Of a workflow, by their names."""
        units = {
            each.get("name", ""): _content(each, "Unit")
            for each in (() if self._root is None else self._root.iterfind("{*}Unit"))
        }
        if not units or "" in units:
            raise BadParameter("Unit", "each file of the workflow is a Unit with a name", "MissingParameterValue")
        return {name: each.encode() if isinstance(each, str) else each for name, each in units.items()}

    @property
    def controlled(self) -> bool:
        """It knows of the change requests that control an instance, whose additions no schema has."""
        return self["asynchMode"].lower() not in ("", "false", "0", "sync")


def _items(text: str) -> list[tuple[str, str, dict[str, str]]]:
    """Of `name=value@attribute=value;...`. An @ that starts no attribute is part of the value."""
    found = []
    for item in filter(None, text.strip("[]").split(";")):
        head, *rest = item.split("@")
        pairs = [each.partition("=") for each in rest]
        name, _, value = "@".join([head, *(key for key, sign, _ in pairs if not sign)]).partition("=")
        found.append((name, value, {key.lower(): text for key, sign, text in pairs if sign}))
    return found


def _name(element: Element) -> str:
    return element.get("id") or own_text(element.find("{*}Identifier"))


def _value(given: Element) -> str | bytes:
    if (reference := given.find("{*}Reference")) is not None:
        return str(reference.get(XLINK_HREF) or reference.get("href", ""))
    if (data := given.find("{*}Data")) is None:
        raise BadParameter(
            _name(given), f"the input {_name(given)} has neither Data nor Reference", "MissingParameterValue"
        )
    if (box := next(data.iter("{*}LowerCorner"), None)) is not None and tree.name(box.getparent()).startswith(
        "BoundingBox"
    ):
        return ",".join(" ".join(box.getparent().itertext()).split())
    if len(data) and tree.name(data[0]) in ("LiteralData", "LiteralValue", "ComplexData"):
        data = data[0]
    return _content(data, _name(given))


def _content(data: Element, name: str) -> str | bytes:
    if len(data):
        return tree.written(data[0])
    try:
        return base64.b64decode(data.text or "") if data.get("encoding", "").lower() == "base64" else data.text or ""
    except binascii.Error as error:
        raise BadParameter(name, f"the input {name} is not in base64") from error
