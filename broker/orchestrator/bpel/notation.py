"""The YAML notation. It is written out as a WS-BPEL process with a WSDL, so it means nothing that those do not."""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from lxml import etree

from broker.formats.render import macros, xml_bytes
from broker.formats.tree import Element
from broker.formats.wsdl import WSDL
from broker.formats.xsd import XSD
from broker.model.errors import UsageError
from broker.model.job import OWN
from broker.model.time import parse_duration
from broker.orchestrator.bpel.nodes import BPEL

MAX_NODES = 10_000
_TYPES = ("string", "integer", "double", "boolean", "file")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_REFERENCE = re.compile(r"\$\{\s*([^{}]*?)\s*\}")
_TALK = {"partnerLink": "caller", "operation": "run"}


def _invalid(node: yaml.Node, reason: str) -> UsageError:
    return UsageError(f"line {node.start_mark.line + 1}: {reason}")


def _mapping(node: yaml.Node | None, known: str = "", needed: str = "") -> dict[str, Any]:
    """With no known keys, each is a name."""
    if node is None:
        return {}
    if not isinstance(node, yaml.MappingNode):
        raise _invalid(
            node, f"keys with values are expected here{', such as ' * bool(known)}{', '.join(known.split())}"
        )
    found = {}
    for key, value in node.value:
        if (name := _text(key)) in found:
            raise _invalid(key, f"{name} is given twice")
        if known and name not in known.split():
            raise _invalid(key, f"{name[:60]!r} is not a key here; there are {', '.join(known.split())}")
        found[name] = value
    if missing := [each for each in needed.split() if each not in found]:
        raise _invalid(node, f"{missing[0]} is missing")
    return found


def _text(node: yaml.Node | None) -> str:
    """As it is written, so that 007 stays a code. A list has commas between its items."""
    if isinstance(node, yaml.SequenceNode) and all(isinstance(each, yaml.ScalarNode) for each in node.value):
        return ",".join(map(_text, node.value))
    if node is not None and not isinstance(node, yaml.ScalarNode):
        raise _invalid(node, "a text or a list of texts is expected here")
    return "" if node is None else str(node.value)


def _name(node: yaml.Node, text: str) -> str:
    if not _NAME.fullmatch(text):
        raise _invalid(node, f"{text[:60]!r} is no name: use letters, digits, '-' and '_', and a letter first")
    return text


def _type(node: yaml.Node, choices: tuple[str, ...]) -> str:
    if _text(node) not in choices:
        raise _invalid(node, f"the type is one of {', '.join(choices)}")
    return _text(node)


def _quoted(text: str) -> str:
    return ', "\'", '.join(f"'{each}'" for each in text.split("'"))


def _input(name: str, default: str) -> str:
    """A caller in SOAP may leave it out too."""
    given = f"string($_in.all/w:{name})"
    return f"concat({given}, substring(concat({_quoted(default)}, ''), 1 div ({given} = '')))" if default else given


class _Compiler:
    def __init__(self, root: yaml.Node) -> None:
        self._root, self._made = root, 0
        self._top = _mapping(root, "name title schedule inputs steps outputs", "name steps")
        self.name = _name(self._top["name"], _text(self._top["name"]))
        self._inputs, outputs = (_mapping(self._top.get(each)) for each in ("inputs", "outputs"))
        typed = {
            name: _mapping(each, "value type", "value type")
            for name, each in outputs.items()
            if isinstance(each, yaml.MappingNode)
        }
        self._outputs = outputs | {name: each["value"] for name, each in typed.items()}
        self._output_types = {name: _type(each["type"], _TYPES) for name, each in typed.items()}
        self._spaces = {None: BPEL, "hb": OWN, "w": f"{OWN}:{self.name}", "xs": XSD}
        self._known = {each["name"]: _input(each["name"], each.get("default", "")) for each in self._parameters()}
        self._steps: list[str] = []

    def _element(self, at: yaml.Node, kind: str, *children: Element, text: str = "", **attributes: str) -> Element:
        self._made += 1
        if self._made > MAX_NODES:
            raise _invalid(at, "the workflow is too large")
        element = etree.Element(f"{{{OWN if kind in ('step', 'input') else BPEL}}}{kind}", attributes, self._spaces)
        element.sourceline, element.text, element[:] = at.start_mark.line + 1, text, children
        return element

    def _reference(self, at: yaml.Node, written: str) -> str:
        if day := re.fullmatch(r"today\s*(?:([+-])\s*(\d+))?", written):
            return f"hb:today({'-' * (day[1] == '-')}{day[2] or 0})"
        if written in self._known:
            return self._known[written]
        if re.fullmatch(r"[\w-]+\.[\w.-]+", written) and written.partition(".")[0] in self._steps:
            return f"${written}"
        known = [*self._known, *(f"{each}.OUTPUT" for each in self._steps), "today"]
        raise _invalid(
            at, f"${{{written}}} is neither an input nor an earlier step's output; there are {', '.join(known)}"
        )

    def _template(self, node: yaml.Node) -> str:
        pieces = _REFERENCE.split(_text(node))
        terms = (self._reference(node, each) if at % 2 else _quoted(each) for at, each in enumerate(pieces))
        return f"concat({', '.join(terms)}, '')"

    def _copy(self, at: yaml.Node, source: Element, **to: str) -> Element:
        return self._element(at, "copy", source, self._element(at, "to", **to))

    def _sequence(self, node: yaml.Node, kind: str = "sequence") -> Element:
        if not isinstance(node, yaml.SequenceNode) or not node.value:
            raise _invalid(node, "a list of steps is expected here")
        before, found, added = list(self._steps), [], list[str]()
        for each in node.value:  # steps that run side by side cannot read one another's outputs
            found.append(self._step(each))
            if kind == "flow":
                added, self._steps = [*added, *self._steps[len(before) :]], list(before)
        self._steps += added
        return self._element(node, kind, *found)

    def _step(self, node: yaml.Node) -> Element:
        keys = _mapping(node)
        forms = {
            "run": "id with retry timeout",
            "parallel": "",
            "for-each": "as steps together",
            "steps": "",
            "wait": "",
        }
        if not (form := next((each for each in forms if each in keys), "")):
            raise _invalid(node, f"a step has one of {', '.join(forms)}")
        _mapping(node, f"{form} {forms[form]} if else on-failure", "steps" * (form == "for-each"))
        condition = _REFERENCE.sub(lambda each: self._reference(keys["if"], each[1]), _text(keys.get("if")))
        if _REFERENCE.fullmatch(_text(keys.get("if"))):
            condition = f"not({condition} = '' or {condition} = 'false' or {condition} = '0')"
        step = self._body(node, form, keys)
        if "on-failure" in keys:
            step = self._guarded(step, keys["on-failure"])
        if "else" in keys and not condition:
            raise _invalid(node, "else goes with if")
        otherwise = [self._element(node, "else", self._sequence(keys["else"]))] if "else" in keys else []
        test = self._element(keys.get("if", node), "condition", text=condition)
        return self._element(node, "if", test, step, *otherwise) if condition else step

    def _body(self, node: yaml.Node, form: str, keys: dict[str, Any]) -> Element:
        if form == "run":
            return self._run(node, keys)
        if form == "for-each":
            return self._for_each(node, keys)
        if form != "wait":
            return self._sequence(keys[form], "flow" if form == "parallel" else "sequence")
        try:
            return self._element(
                node, "wait", self._element(node, "for", text=f"'PT{parse_duration(_text(keys[form])).longest:f}S'")
            )
        except UsageError as error:
            raise _invalid(node, str(error)) from error

    def _given(self, node: yaml.Node | None, prefix: str = "") -> Iterator[Element]:
        for name, value in _mapping(node).items():
            if isinstance(value, yaml.MappingNode) and not prefix:
                yield from self._given(value, f"{name}.")
            else:
                yield self._element(value, "input", text=self._template(value), name=prefix + name)

    def _run(self, node: yaml.Node, keys: dict[str, Any]) -> Element:
        process, inputs = _text(keys["run"]), list(self._given(keys.get("with")))
        facts = {"process": process, "retries": _text(keys.get("retry")), "timeout": _text(keys.get("timeout"))}
        if "id" in keys:
            if (id := _name(node, _text(keys["id"]))) in (*self._steps, *self._known):
                raise _invalid(node, f"{id} is already the name of a step or an input")
            self._steps.append(id)
            facts["outputs"] = id
        return self._element(node, "step", *inputs, name=facts.get("outputs", process), **facts)

    def _declared(self, at: yaml.Node, names: list[str]) -> list[Element]:
        found = [self._element(at, "variable", name=each, messageType="hb:outputs") for each in dict.fromkeys(names)]
        return [self._element(at, "variables", *found)] if found else []

    def _for_each(self, node: yaml.Node, keys: dict[str, Any]) -> Element:
        """What its steps give is theirs alone, in each round."""
        items, known, steps = self._template(keys["for-each"]), dict(self._known), list(self._steps)
        counter = f"_at{self._made}"
        self._known[_name(node, _text(keys.get("as")) or "item")] = f"hb:item({items}, ${counter})"
        body = self._sequence(keys["steps"])
        scope = self._element(node, "scope", *self._declared(node, self._steps[len(steps) :]), body)
        self._known, self._steps = known, steps
        limits = (
            self._element(node, "startCounterValue", text="1"),
            self._element(node, "finalCounterValue", text=f"hb:length({items})"),
        )
        if (together := _text(keys.get("together")).lower()) not in ("", "true", "yes", "false", "no"):
            raise _invalid(node, "together is true or false")
        return self._element(
            node,
            "forEach",
            *limits,
            scope,
            counterName=counter,
            parallel="yes" if together in ("true", "yes") else "no",
        )

    def _guarded(self, step: Element, remedy: yaml.Node) -> Element:
        """The remedy runs, and then the failure goes on."""
        known, self._known = self._known, self._known | {"failure": "hb:failure()"}
        handler = self._element(remedy, "sequence", self._sequence(remedy), self._element(remedy, "rethrow"))
        self._known = known
        handlers = self._element(remedy, "faultHandlers", self._element(remedy, "catchAll", handler))
        return self._element(remedy, "scope", handlers, step)

    def process(self) -> Element:
        at, element = self._root, self._element
        steps, reply = self._sequence(self._top["steps"]), etree.Element(f"{{{self._spaces['w']}}}runResponse")
        copies = [self._copy(at, element(at, "from", element(at, "literal", reply)), variable="_out", part="all")]
        for name, value in self._outputs.items():
            etree.SubElement(reply, f"{{{self._spaces['w']}}}{_name(value, name)}")
            copies.append(
                self._copy(value, element(value, "from", text=self._template(value)), text=f"$_out.all/w:{name}")
            )
        variables = [element(at, "variable", name=f"_{each}", messageType=f"w:{each}") for each in ("in", "out")]
        variables += (each for group in self._declared(at, self._steps) for each in list(group))
        receive = element(at, "receive", variable="_in", createInstance="yes", **_TALK)
        root = element(
            at,
            "process",
            element(at, "documentation", text=_text(self._top.get("title"))),
            element(at, "import", location="interface.wsdl", importType=WSDL),
            element(
                at,
                "partnerLinks",
                element(at, "partnerLink", name="caller", partnerLinkType="w:link", myRole="workflow"),
            ),
            element(at, "variables", *variables),
            element(
                at,
                "sequence",
                receive,
                *self._demands(),
                steps,
                element(at, "assign", *copies),
                element(at, "reply", variable="_out", **_TALK),
            ),
            name=self.name,
            targetNamespace=self._spaces["w"],
        )
        root.set(f"{{{OWN}}}schedule", _text(self._top.get("schedule")))
        return root

    def _parameters(self) -> Iterator[dict[str, str]]:
        for name, node in self._inputs.items():
            keys = {"title": node} if isinstance(node, yaml.ScalarNode) else _mapping(node, "title type default")
            facts = {"name": _name(node, name), "type": "string"} | {key: _text(value) for key, value in keys.items()}
            if "type" in keys:
                _type(keys["type"], _TYPES)
            yield facts

    def _demands(self) -> Iterator[Element]:
        for each in self._parameters():
            node, given = self._inputs[each["name"]], self._known[each["name"]]
            if "default" not in each:
                missing = self._element(node, "throw", faultName="hb:missingInput", name=f"the input {each['name']}")
                yield self._element(node, "if", self._element(node, "condition", text=f"{given} = ''"), missing)

    def interface(self) -> bytes:
        files = {
            name: "file" if _text(each).rstrip("} ").endswith((".file", ".manifest")) else ""
            for name, each in self._outputs.items()
        }
        return xml_bytes(
            macros(__package__).interface(
                self.name, self._spaces["w"], OWN, list(self._parameters()), files | self._output_types
            )
        )


def compiled(document: bytes) -> tuple[Element, bytes]:
    """The process, and its WSDL."""
    try:
        if (root := yaml.compose(document, yaml.SafeLoader)) is None:
            raise UsageError("the file is empty")
        compiler = _Compiler(root)
        return compiler.process(), compiler.interface()
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(" ".join(str(error).replace('in "<byte string>", ', "").split())) from error
