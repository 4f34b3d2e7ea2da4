"""What Filter and CQL share: the names of properties, and each predicate as a query."""

import re
from typing import Any, Literal

from broker.model import query as q
from broker.model.errors import UsageError
from broker.model.fields import Field
from broker.model.filters import named_filter
from broker.model.patterns import escaped, pieces
from broker.model.query import Query
from broker.model.record import Box

MAX_DEPTH = 40
MAX_PATTERN = 500
ANY_TEXT, BOX, CONCEPT = "AnyText", "BoundingBox", "Concept"
Operator = Literal["=", "<>", "<", "<=", ">", ">="]

DUBLIN_CORE = {
    "dc:identifier": Field.IDENTIFIER,
    "dc:title": Field.TITLE,
    "dct:alternative": Field.TITLE,
    "dct:abstract": Field.ABSTRACT,
    "dc:description": Field.ABSTRACT,
    "dc:subject": Field.KEYWORD,
    "dc:type": Field.TYPE,
    "dc:format": Field.FORMAT,
    "dc:relation": Field.RELATION,
    "dc:date": Field.DATE,
    "dct:created": Field.CREATED,
    "dct:issued": Field.PUBLISHED,
    "dct:modified": Field.MODIFIED,
    "dct:spatial": Field.PLACE,
    "dct:isPartOf": Field.PARENT,
    "dc:creator": Field.INSTITUTION,
    "dc:publisher": Field.INSTITUTION,
    "dc:contributor": Field.INSTITUTION,
    "dc:language": Field.LANGUAGE,
    "dc:rights": Field.LICENCE,
}
ISO = {
    "apiso:Identifier": Field.IDENTIFIER,
    "apiso:Title": Field.TITLE,
    "apiso:Abstract": Field.ABSTRACT,
    "apiso:Subject": Field.KEYWORD,
    "apiso:Type": Field.TYPE,
    "apiso:Format": Field.FORMAT,
    "apiso:Modified": Field.MODIFIED,
    "apiso:CreationDate": Field.CREATED,
    "apiso:PublicationDate": Field.PUBLISHED,
    "apiso:RevisionDate": Field.REVISED,
    "apiso:TempExtent_begin": Field.START,
    "apiso:TempExtent_end": Field.END,
    "apiso:OrganisationName": Field.INSTITUTION,
    "apiso:ParentIdentifier": Field.PARENT,
    "apiso:ResourceIdentifier": Field.RESOURCE_ID,
    "apiso:TopicCategory": Field.TOPIC,
    "apiso:Language": Field.LANGUAGE,
}
# Our own. dc:source is the lineage of a resource, so the broker's source is its provider here.
HYDROLOGY = {
    "provider": Field.SOURCE,
    "kind": Field.KIND,
    "station": Field.STATION,
    "station_name": Field.STATION_NAME,
    "wigos_station_identifier": Field.WIGOS_ID,
    "country": Field.COUNTRY,
    "variable": Field.VARIABLE,
    "statistic": Field.STATISTIC,
    "step": Field.STEP,
}
_SPECIAL = {"anytext": ANY_TEXT, "boundingbox": BOX, "geometry": BOX, "concept": CONCEPT}
_FIELDS = {name.rpartition(":")[2].lower(): field for name, field in (DUBLIN_CORE | ISO | HYDROLOGY).items()} | {
    "keywords": Field.KEYWORD,
    "updated": Field.MODIFIED,
    "name": Field.STATION_NAME,
    "start": Field.START,
    "end": Field.END,
}


def _local(name: str) -> str:
    """Clients write a prefix or a path before a name, or neither, in any case."""
    return re.split("[:/]", name.strip())[-1].lower()


def field_named(name: str) -> Field:
    if _local(name) in _SPECIAL:
        raise UsageError(f"{name} cannot be used in this way")
    if _local(name) not in _FIELDS:
        known = ", ".join([ANY_TEXT, CONCEPT, BOX, *DUBLIN_CORE, *ISO, *HYDROLOGY])
        raise UsageError(f"{name[:100]!r} is not a property that can be queried; there are {known}")
    return _FIELDS[_local(name)]


def comparison(name: str, operator: Operator, value: str, match_case: bool = True) -> Query:
    special = _SPECIAL.get(_local(name))
    if operator == "<>":
        unequal = q.Not(comparison(name, "=", value, match_case))
        return unequal if special else q.all_of(q.having(field_named(name)), unequal)
    if operator == "=" and special in (ANY_TEXT, CONCEPT):
        return q.Concept(value) if special == CONCEPT else like(name, escaped(value))
    field = field_named(name)
    if operator == "=" and field in (Field.SOURCE, Field.KIND, Field.COUNTRY, Field.STEP):
        return named_filter(field, value)
    if field.is_date and not value.strip():
        raise UsageError(f"{name} is compared with an empty date")
    field.span(value)  # refuses a bad date now, while the parameter is known
    return q.Compare(field, operator, value, match_case)


def like(name: str, pattern: str, match_case: bool = False) -> Query:
    if len(pattern) > MAX_PATTERN:
        raise UsageError(f"a pattern has at most {MAX_PATTERN} characters")
    special, parts = _SPECIAL.get(_local(name)), pieces(pattern)
    words = " ".join(text for _, text in parts).replace("*", " ").strip()
    if special == CONCEPT:
        return q.Concept(words)
    if special != ANY_TEXT:
        return q.Like(field_named(name), pattern, match_case)
    if not words and "_" not in pattern:
        return q.EVERYTHING
    marks = [mark for mark, _ in parts if mark]
    if not marks:
        return q.Text(words, literal=False)
    # Wildcards around whole words do not stop those words from naming a concept.
    whole = "_" not in marks and not re.search(r"[^\s%]%+[^\s%]", pattern)
    return q.any_of(q.Text(words, literal=False), q.WordsLike(pattern)) if whole else q.WordsLike(pattern)


def is_null(name: str) -> Query:
    return q.Not(q.PLACED if _SPECIAL.get(_local(name)) == BOX else q.having(field_named(name)))


def spatial(name: str, relation: str, shape: Box | Any) -> Query:
    """`shape` is a box, or a shapely geometry in longitude and latitude."""
    if name and _SPECIAL.get(_local(name)) != BOX:
        raise UsageError(f"{name[:100]!r} is not a geometry; use ows:BoundingBox")
    relation = relation.lower()
    if relation not in ("bbox", "intersects", "disjoint", "within", "contains"):
        raise UsageError(f"{relation[:60]} is not served; there are BBOX, Intersects, Disjoint, Within and Contains")
    wholly = relation == "within"
    if isinstance(shape, Box) or shape.geom_type == "Point":
        box = shape if isinstance(shape, Box) else Box.parse(shape.bounds)
        found: Query = q.InBox(box, wholly)
    else:
        from broker.model.geometry import outline

        box, found = Box.parse(shape.bounds), q.InPolygon(outline(shape).wkt, wholly)
    if relation == "contains":
        return q.AroundBox(box)
    return q.all_of(q.PLACED, q.Not(found)) if relation == "disjoint" else found


def from_wkt(text: str) -> Any:
    import shapely

    try:
        if "COLLECTION" in text.upper():  # GEOS reads nested ones by unbounded recursion
            raise shapely.errors.ShapelyError("only points, polygons and multipolygons are read")
        return shapely.from_wkt(text)
    except shapely.errors.ShapelyError as error:
        raise UsageError(f"the geometry is not valid WKT: {error}") from error
