"""View files, and WHOS's composed view names, as queries."""

import json
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from broker.model.errors import UsageError
from broker.model.filters import FILTER_NAMES, named_filter
from broker.model.query import EVERYTHING, And, InView, Not, Or, Query, Text, all_of
from broker.model.source import check_name
from broker.model.time import Period

MAX_DEPTH = 20
MAX_TERMS = 1000
_COMPOSED_FILTERS = {"source": "source", "country": "country", "observedPropertyURI": "variable", "online-id": "id"}
_KEYS = ("all", "any", "not", "view", "text", "within", "period", *FILTER_NAMES)


class View(Struct, frozen=True):
    id: str
    title: str = ""
    description: str = ""
    where: Query = EVERYTHING
    private: bool = False


class _Loader(yaml.BaseLoader):
    """Leaves every value as text, so that station 00417 and country NO stay what they are."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if repeated := next((key for key in keys if keys.count(key) > 1), None):
            raise UsageError(f"the key {repeated!r} stands twice near line {node.start_mark.line + 1}; use all or any")
        return super().construct_mapping(node, deep)


def read_view(path: Path) -> View:
    try:
        return parse_view(yaml.load(path.read_bytes(), _Loader), path.parent)
    except (UsageError, yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path.name}: {' '.join(str(error).split())}") from error


def parse_view(document: Any, folder: Path | None = None) -> View:
    """Only one in a folder can name files."""
    if not isinstance(document, dict) or not isinstance(document.get("id"), str):
        raise UsageError("a view needs an id")
    if unknown := sorted(document.keys() - set(View.__struct_fields__)):
        raise UsageError(f"{unknown[0]!r} is not a key of a view; there are {', '.join(View.__struct_fields__)}")
    private = str(document.get("private", "false")).lower()
    if private not in ("true", "false", "yes", "no"):
        raise UsageError("private is true or false")
    return View(
        check_name(document["id"], "view"),
        str(document.get("title", document["id"])),
        str(document.get("description", "")).strip(),
        _Where(folder).query(document["where"]) if "where" in document else EVERYTHING,
        private in ("true", "yes"),
    )


class _Where:
    def __init__(self, folder: Path | None) -> None:
        self._folder, self._terms = folder, 0

    def query(self, terms: Any, depth: int = 0) -> Query:
        if not isinstance(terms, Mapping) or not terms:
            raise UsageError(f"expected terms such as 'source: ana', not {terms!r:.60}")
        self._terms += len(terms)
        if depth > MAX_DEPTH or self._terms > MAX_TERMS:
            raise UsageError(f"a view has at most {MAX_TERMS} terms, nested {MAX_DEPTH} deep")
        return all_of(*(self._term(key, value, depth + 1) for key, value in terms.items()))

    def _term(self, key: str, value: Any, depth: int) -> Query:
        if value in ("", [], {}):
            raise UsageError(f"{key} is empty")
        match key, value:
            case "all" | "any" | "not", list() | dict():
                listed = value if isinstance(value, list) else [{name: each} for name, each in value.items()]
                parts = tuple(self.query(part, depth) for part in listed)
                if key == "not":  # none of a list; not all of a mapping, whose keys are ANDed as everywhere
                    return Not(Or(parts) if isinstance(value, list) else And(parts))
                return And(parts) if key == "all" else Or(parts)
            case "view", str() | [str(), *_]:
                return Or(tuple(parse_view_name(str(name)) for name in ([value] if isinstance(value, str) else value)))
            case "text", str():
                return Text(value, literal=False)
            case "period", [str(), str()]:
                return Period.parse(*(None if bound in ("..", "~", "null") else bound for bound in value))
            case "within", dict():
                return read_outline(value)
            case "within", str() if self._folder:
                return read_outline(self._folder / value)
            case "all" | "any" | "not" | "view" | "text" | "period" | "within", _:
                raise UsageError(f"{key} cannot take {value!r:.60}" + "; write [start, end]" * (key == "period"))
        if key not in _KEYS:
            raise UsageError(f"{key!r} is not a term; there are {', '.join(sorted(_KEYS))}")
        return named_filter(key, value)


def read_outline(geojson: Any) -> Query:
    """From a GeoJSON file, mapping or geometry object."""
    from broker.model.geometry import outline

    if isinstance(geojson, str | Path):
        try:
            geojson = json.loads(Path(geojson).read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise UsageError(f"cannot read the outline {geojson}: {getattr(error, 'strerror', error)}") from error
    return outline(geojson)


def shipped_view_ids() -> list[str]:
    return sorted(
        each.name.removesuffix(".yaml") for each in files("broker.views").iterdir() if each.name.endswith(".yaml")
    )


@cache
def shipped_view(view_id: str) -> View:
    return read_view(Path(str(files("broker.views") / f"{view_id}.yaml")))


def parse_view_name(name: str, depth: int = 0) -> Query:
    """A view's id, or a composition such as `gs-view-and(whos,gs-view-country(ARG))`."""
    if not name.startswith("gs-view-"):
        return InView(name)
    if depth > MAX_DEPTH or len(name) > 10_000:
        raise UsageError(f"a composed view has at most 10,000 characters, nested {MAX_DEPTH} deep")
    if match := re.fullmatch(r"gs-view-([\w-]+)\((.+)\)", name):
        operator, arguments = match[1], _arguments(match[2])
        if operator in ("and", "or") and all(arguments):
            parts = tuple(parse_view_name(part, depth + 1) for part in arguments)
            return And(parts) if operator == "and" else Or(parts)
        if operator in _COMPOSED_FILTERS and all(arguments):
            return named_filter(_COMPOSED_FILTERS[operator], arguments)
    raise UsageError(
        f"{name[:200]!r} is not a composed view; the forms are gs-view-{{and,or,{','.join(_COMPOSED_FILTERS)}}}(...)"
    )


def _arguments(text: str) -> list[str]:
    """Split at the commas outside brackets. Unbalanced brackets give an empty argument."""
    arguments, depth = [""], 0
    for char in text:
        depth += (char == "(") - (char == ")")
        if depth < 0:
            break
        if char == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += char
    return [""] if depth else [argument.strip() for argument in arguments]
