"""Reading OGC Filter 1.1."""

from typing import Any

from broker.formats.axes import latitude_first
from broker.formats.filters import terms
from broker.formats.tree import Element, children, name, own_text
from broker.model import query as q
from broker.model.errors import UsageError
from broker.model.patterns import respelled
from broker.model.query import Query
from broker.model.record import Box

COMPARISONS: dict[str, terms.Operator] = {
    "PropertyIsEqualTo": "=",
    "PropertyIsNotEqualTo": "<>",
    "PropertyIsLessThan": "<",
    "PropertyIsLessThanOrEqualTo": "<=",
    "PropertyIsGreaterThan": ">",
    "PropertyIsGreaterThanOrEqualTo": ">=",
}
_MIRRORED: dict[str, terms.Operator] = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_SPATIAL = "BBOX Intersects Disjoint Within Contains Equals Touches Overlaps Crosses DWithin Beyond".split()


def read_filter(element: Element) -> Query:
    if name(element) != "Filter" or not len(element):
        raise UsageError("expected an ogc:Filter that holds a condition")
    if all(name(each) in ("FeatureId", "GmlObjectId") for each in element):
        return q.identified_as(["".join(each.attrib.values()) for each in element])
    return _condition(_only(element), 0)


def _only(element: Element) -> Element:
    if len(element) != 1:
        raise UsageError(f"{name(element)} holds exactly one element, not {len(element)}")
    return element[0]


def _condition(element: Element, depth: int) -> Query:
    kind = name(element)
    if depth > terms.MAX_DEPTH:
        raise UsageError(f"a filter is nested at most {terms.MAX_DEPTH} deep")
    if kind in ("And", "Or"):
        if not len(element):
            raise UsageError(f"{kind} is empty")
        return (q.all_of if kind == "And" else q.any_of)(*(_condition(each, depth + 1) for each in element))
    if kind == "Not":
        return q.Not(_condition(_only(element), depth + 1))
    property = "".join(map(own_text, children(element)["PropertyName"][:1]))
    operands = [each for each in element if name(each) != "PropertyName"]
    wanted = {"PropertyIsNull": 0, "PropertyIsBetween": 2}.get(kind, 1)
    if kind not in (*COMPARISONS, *_SPATIAL, "PropertyIsLike", "PropertyIsNull", "PropertyIsBetween"):
        raise UsageError(f"{kind} is not an operator of Filter 1.1")
    if kind in ("DWithin", "Beyond") or (kind in _SPATIAL and len(operands) == 1):
        return terms.spatial(property, kind, read_geometry(operands[0]) if operands else None)
    if not property or len(operands) != wanted or len(element) != wanted + 1:
        raise UsageError(f"{kind} takes one PropertyName" + " and a value" * bool(wanted))
    case = element.get("matchCase", "").strip().lower()
    if kind == "PropertyIsNull":
        return terms.is_null(property)
    if kind == "PropertyIsBetween":
        low, high = (_literal(_only(each)) for each in operands)
        return q.all_of(terms.comparison(property, ">=", low), terms.comparison(property, "<=", high))
    if kind == "PropertyIsLike":
        escape = element.get("escapeChar", element.get("escape", "\\"))
        pattern = respelled(_literal(operands[0]), element.get("wildCard", "%"), element.get("singleChar", "_"), escape)
        # Filter 1.1.0 has no matchCase here, and OGC's own tests expect case to be ignored.
        return terms.like(property, pattern, case in ("true", "1"))
    operator = COMPARISONS[kind]
    if element[0] is operands[0]:
        operator = _MIRRORED.get(operator, operator)
    return terms.comparison(property, operator, _literal(operands[0]), case not in ("false", "0"))


def _literal(element: Element) -> str:
    if name(element) != "Literal" or len(element):
        raise UsageError(f"{element.get('name', name(element))[:60]} is not served; compare a property with a Literal")
    return own_text(element)


def read_geometry(element: Element) -> Box | Any:
    element = _only(element) if name(element) == "Literal" else element
    step = -1 if latitude_first(element.get("srsName", "").strip()) else 1

    def points(holder: Element) -> list[list[float]]:
        try:
            numbers = [float(each) for each in " ".join(holder.itertext()).replace(",", " ").split()]
        except ValueError as error:
            raise UsageError(f"{name(element)} has a coordinate that is not a number ({error})") from None
        if len(numbers) % 2 or any(each.get("srsDimension", "2") != "2" for each in element.iter()):
            raise UsageError(f"{name(element)} takes pairs of coordinates")
        return [numbers[at : at + 2][::step] for at in range(0, len(numbers), 2)]

    if name(element) in ("Envelope", "Box", "Point"):
        sides = [side for point in points(element) for side in point]
        try:
            return Box.parse(sides * 2 if name(element) == "Point" else sides)
        except UsageError as error:
            raise UsageError(f"{error}; {'latitude' if step < 0 else 'longitude'} comes first here") from None
    if name(element) not in ("Polygon", "MultiPolygon", "MultiSurface"):
        raise UsageError(f"{name(element)} is not served; use gml:Envelope, gml:Point or gml:Polygon")
    import shapely

    rings = [[points(ring) for ring in each.iter("{*}LinearRing")] for each in element.iter("{*}Polygon")]
    if not rings or not all(rings) or any(len(ring) < 4 for each in rings for ring in each):
        raise UsageError("a polygon needs a LinearRing of at least four points")
    return shapely.MultiPolygon([(each[0], each[1:]) for each in rings])
