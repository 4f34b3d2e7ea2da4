"""XPath 1.0 over variables, with WS-BPEL's functions."""

import math
import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import isodate
import numpy as np
from lxml import etree

from broker.formats import tree
from broker.formats.tree import Element
from broker.formats.xsd import beside, confined
from broker.model.errors import FormatError
from broker.model.job import OWN
from broker.model.text import comma_separated
from broker.orchestrator.bpel.nodes import BPEL, Node
from broker.orchestrator.bpel.state import Fault

if TYPE_CHECKING:
    from broker.orchestrator.bpel.data import Data
    from broker.orchestrator.bpel.program import Program

_NAME = r"[^\W\d][\w.-]*"
_TOKEN = re.compile(rf"""'[^']*'|"[^"]*"|\d+\.?\d*|\.\d+|\$?{_NAME}(?::{_NAME})?(?:\s*\()?|::|//|[!<>]=|\S""")
_OPERATORS = ("and", "or", "div", "mod", "*", *"( , | + - = != < <= > >=".split())
_FUNCTIONS = """last position count id local-name namespace-uri name string concat starts-with contains substring-before
    substring-after substring string-length normalize-space translate boolean not true false lang number sum floor
    ceiling round text node comment processing-instruction and or div mod""".split()
_XSLT_ACCESS = etree.XSLTAccessControl(read_file=False, write_file=False, create_dir=False, write_network=False)
_current: ContextVar[tuple["Data", Node, Element]] = ContextVar("evaluation")


def text_of(value: Any) -> str:
    """XPath's `string`."""
    if isinstance(value, list):
        return text_of(value[0]) if value else ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return np.format_float_positional(value + 0.0, trim="-").replace("nan", "NaN").replace("inf", "Infinity")
    return str(value) if isinstance(value, str) else "".join(value.itertext())


def number_of(value: Any) -> float:
    try:
        return float(value if isinstance(value, bool | float) else text_of(value))
    except ValueError:
        return math.nan


class Expression:
    def __init__(self, node: Node, element: Element) -> None:
        """Its variables are those that `node` sees, and its text and prefixes those of `element`."""
        self._node, self._element = node, element
        self.text = "".join(element.xpath("text()")).strip()
        self._tokens = _TOKEN.findall(self.text)
        self.names = list(dict.fromkeys(each[1:] for each in self._tokens if each[0] == "$"))

    @cached_property
    def variables(self) -> dict[str, tuple[Node, str]]:
        """Each with its part, by the name that it is written with."""
        return {
            each: (self._node.named("variable", each.partition(".")[0]), each.partition(".")[2]) for each in self.names
        }

    @cached_property
    def _compiled(self) -> Any:
        spaces = {prefix: space for prefix, space in self._element.nsmap.items() if prefix}
        return etree.XPath(self.text, namespaces=spaces, extensions=_EXTENSIONS, regexp=False)

    @cached_property
    def _needs_context(self) -> bool:
        """A path that starts at no variable has nowhere to start from."""
        depth, operand_next = 0, True
        for token in self._tokens:
            depth += (token == "[") - (token == "]")
            if operand_next and not depth and re.fullmatch(rf"{_NAME}(:{_NAME})?|[.@*]|//?", token):
                return True
            operand_next = not depth and (token in _OPERATORS or token.endswith("("))
        return False

    def check(self) -> None:
        """An empty one passes, and faults when it is evaluated."""
        node, messages = self._node, self._node.program.interfaces.messages
        try:
            assert not self.text or self._compiled
        except etree.XPathSyntaxError:
            raise node.invalid(f"{self.text[:200]!r} is not XPath 1.0") from None
        for prefix, _, name in (
            each[:-1].strip().rpartition(":") for each in self._tokens if re.fullmatch(r"[\w.:-]+\s*\(", each)
        ):
            if (self._element.nsmap.get(prefix), name) not in _EXTENSIONS if prefix else name not in _FUNCTIONS:
                raise node.invalid(f"there is no function {name}")
        if node.kind == "joinCondition":
            for name in set(self.names) - {each["linkName"] for each in node.ancestors[0].all("target")}:
                raise node.invalid(f"{name} is not a link that leads here")
            return
        for name, (variable, part) in self.variables.items():
            if variable.type != f"{{{OWN}}}outputs" and part not in (
                messages[variable.type] if variable["messageType"] else [""]
            ):
                raise node.invalid(f"${name} is not a variable, or a part of a message variable")

    def on(self, context: Element, bound: Mapping[str, Any] = {}) -> Any:
        try:
            return self._compiled(context, **bound)
        except etree.XPathError as error:
            raise Fault("subLanguageExecutionFault", f"{self.text[:200]!r} cannot be evaluated ({error})") from error

    def value(self, data: "Data", context: Element | None = None, bound: Mapping[str, Any] = {}) -> Any:
        """Its variables are put into one document, which their elements cannot outlive."""
        if context is None and self._needs_context:
            raise Fault("subLanguageExecutionFault", f"{self.text[:200]!r} is a path that starts at no variable")
        holder = etree.Element("variables") if context is None else context.getroottree().getroot()
        for element in (each for each in bound.values() if etree.iselement(each)):
            holder.append(element)
        if context is not None and self.names:
            (holder := etree.Element("variables")).append(context)
        values = {
            name: bound[name] if name in bound else data.bound(*self.variables[name], holder) for name in self.names
        }
        token = _current.set((data, self._node, holder))
        try:
            return self.on(holder if context is None else context, values)
        finally:
            _current.reset(token)

    def truth(self, data: "Data") -> bool:
        value = self.value(data)
        return bool(value) and not (isinstance(value, float) and math.isnan(value))

    def count(self, data: "Data") -> int:
        if not (0 <= (number := number_of(self.value(data))) < 1 << 32 and number.is_integer()):
            raise Fault("invalidExpressionValue", f"{self.text[:200]!r} is {text_of(number)}, which is no unsignedInt")
        return int(number)

    def moment(self, data: "Data", now: float) -> float:
        """That of a deadline, in UTC unless it says otherwise; or the end of a duration that starts now."""
        text = text_of(self.value(data)).strip()
        try:
            if self._node.kind != "until":
                return float((datetime.fromtimestamp(now, UTC) + isodate.parse_duration(text)).timestamp())
            deadline = datetime.fromisoformat(
                re.sub(r"^(\d{4}-\d\d-\d\d)(?!T)", r"\1T00:00", text).replace("T24", "T00")
            )
            return deadline.replace(tzinfo=deadline.tzinfo or UTC).timestamp() + 86400 * ("T24" in text)
        except (ValueError, OverflowError) as error:
            kind = "date" if self._node.kind == "until" else "duration"
            raise Fault("invalidExpressionValue", f"{text[:100]!r} is not a {kind}") from error


def _variable_property(_: Any, name: Any, property: Any) -> Any:
    data, node, holder = _current.get()
    prefix, _, local = text_of(property).rpartition(":")
    if not (variable := node.find("variable", text_of(name))):
        raise Fault("subLanguageExecutionFault", f"there is no variable {text_of(name)}")
    found = data.property(variable, f"{{{node.element.nsmap.get(prefix or None, '')}}}{local}")
    return found if isinstance(found, str) else _adopted(found, holder)


def _adopted(element: Element, holder: Element) -> list[Element]:
    holder.append(copy := tree.parse(tree.written(element).encode()))
    return [copy]


@lru_cache(maxsize=256)
def _stylesheet(program: "Program", path: str) -> Any:
    return etree.XSLT(confined(program.files, path), access_control=_XSLT_ACCESS)


def _transform(_: Any, name: Any, source: Any, *parameters: Any) -> Any:
    _, node, holder = _current.get()
    if not (isinstance(source, list) and len(source) == 1 and etree.iselement(source[0])):
        raise Fault("xsltInvalidSource", "the source of a transformation is one element")
    if (path := beside(node.program.main, text_of(name))) not in node.program.files:
        raise Fault("xsltStylesheetNotFound", f"{text_of(name)[:200]} was not deployed")
    given = {
        text_of(key): etree.XSLT.strparam(text_of(value))
        for key, value in zip(parameters[::2], parameters[1::2], strict=False)
    }
    try:
        result = _stylesheet(node.program, path)(tree.parse(tree.written(source[0]).encode()), **given)
    except (etree.LxmlError, FormatError) as error:
        raise Fault("subLanguageExecutionFault", f"{path}: {error}") from error
    return (
        re.sub(r"(?s)^<\?xml.*?>\n(.*?)\n?\Z", r"\1", str(result))
        if result.getroot() is None
        else _adopted(result.getroot(), holder)
    )


def _items(value: Any) -> list[str]:
    return comma_separated(text_of(value))


def _addresses(_: Any, name: Any) -> str:
    data, node, _ = _current.get()
    if not (link := node.find("partnerLink", text_of(name))):
        raise Fault("subLanguageExecutionFault", f"there is no partnerLink {text_of(name)[:60]}")
    return ",".join(data.addresses(link))


def _day(_: Any, days: Any = 0.0) -> str:
    try:
        return str(datetime.now(UTC).date() + timedelta(number_of(days)))
    except (ValueError, OverflowError):
        raise Fault("invalidExpressionValue", f"{text_of(days)[:60]!r} is not a number of days") from None


_EXTENSIONS: dict[tuple[str | None, str], Callable[..., Any]] = {
    (BPEL, "getVariableProperty"): _variable_property,
    (BPEL, "doXslTransform"): _transform,
    (OWN, "length"): lambda _, value: float(len(_items(value))),
    (OWN, "item"): lambda _, value, place: "".join(_items(value)[int(place) - 1 :][:1]),
    (OWN, "today"): _day,
    (OWN, "addresses"): _addresses,
    (OWN, "failure"): lambda _: _current.get()[0].failure(),
}
