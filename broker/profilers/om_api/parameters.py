"""The O&M API's parameters, as a query. One that is unknown or cannot be read is refused, never ignored."""

import re
from collections.abc import Callable, Sequence

from broker.formats.interpolation import parse_interpolation
from broker.model.errors import UsageError
from broker.model.filters import named_filter
from broker.model.query import SERIES, Concept, Field, Ids, InBox, InView, Is, Query, StationIds, Text, all_of
from broker.model.record import Box
from broker.model.time import Period

MAX_LIMIT = 10_000
_ALIASES = {
    "west": "xmin minx",
    "south": "ymin miny",
    "east": "xmax maxx",
    "north": "ymax maxy",
    "spatialRelation": "",
    "predefinedSearchArea": "predefinedLayer",
    "beginPosition": "begin beginDate startDate beginTime startTime",
    "endPosition": "end endDate endTime",
    "feature": "featureIdentifier featureId monitoringPoint platform site siteCode location",
    "localFeatureIdentifier": "localPlatformCode",
    "featureName": "stationName siteName",
    "observationIdentifier": "observationId observation",
    "observedProperty": "",
    "ontology": "",
    "observedPropertyUri": "observedPropertyHref observedPropertyURI",
    "variable": "variableCode",
    "timeInterpolation": "",
    "intendedObservationSpacing": "timeResolution",
    "aggregationDuration": "aggregationPeriod",
    "country": "",
    "provider": "",
    "includeData": "includeValues",
    "format": "",
    "limit": "maxRecords count",
    "offset": "start",
    "resumptionToken": "",
    "property": "",
    "expandFeatures": "",
    "useCache": "",  # a permission, so nothing is ignored while there is no cache
    # Our own.
    "text": "",
    "literal": "",
    "unit": "",
}
_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in (name, *aliases.split())}
ONTOLOGIES = ("whos", "his-central")


def _statistic(term: str) -> Query:
    if not (statistic := parse_interpolation(term)[0]):
        raise UsageError(f"timeInterpolation {term!r} is unknown; use CONTINUOUS, AVERAGE, TOTAL, MAX or MIN")
    return Is(Field.STATISTIC, (statistic.value,))


def _listed(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(","))


_TERMS: dict[str, Callable[[str], Query]] = {
    "predefinedSearchArea": InView,
    "feature": lambda text: StationIds(_listed(text)),
    "localFeatureIdentifier": lambda text: Is(Field.STATION, (text,)),
    "featureName": lambda text: Is(Field.STATION_NAME, (text,)),
    "observationIdentifier": lambda text: Ids(_listed(text)),
    "observedPropertyUri": Concept,
    "variable": lambda text: Is(Field.VARIABLE_CODE, (text,)),
    "timeInterpolation": _statistic,
    "intendedObservationSpacing": lambda text: named_filter("step", text),
    "aggregationDuration": lambda text: named_filter("interval", text),
    "country": lambda text: named_filter("country", _listed(text)),
    "provider": lambda text: Is(Field.SOURCE, _listed(text)),
}


class Parameters(dict[str, str]):
    """Under their main names. An empty one is one that was not given."""

    def __init__(self, given: Sequence[tuple[str, str]]) -> None:
        for alias, value in given:
            if alias not in _NAMES:
                raise UsageError(f"{alias[:60]!r} is not a parameter; there are {', '.join(_ALIASES)}")
            if value and self.setdefault(_NAMES[alias], value) != value:
                raise UsageError(f"{_NAMES[alias]} is given twice")
        for name in ("includeData", "expandFeatures", "useCache", "literal"):
            self.flag(name)  # now, while an error can still be the whole reply

    def __missing__(self, name: str) -> str:
        return ""

    def choice(self, name: str, *choices: str) -> str:
        value = self[name].lower()
        if value not in ("", *choices):
            raise UsageError(f"{name} is {' or '.join(choices)}, not {self[name]!r}")
        return value

    def flag(self, name: str) -> bool:
        return self.choice(name, "true", "false", "yes", "no", "1", "0") in ("true", "yes", "1")

    def _count(self, name: str, least: int) -> int | None:
        if self[name] and not (re.fullmatch("[0-9]{1,9}", self[name]) and int(self[name]) >= least):
            raise UsageError(f"{name} is a whole number from {least}, not {self[name]!r}")
        return int(self[name]) if self[name] else None

    def window(self) -> tuple[int, int | None]:
        """How many results to skip, and to return. A resumption token has already skipped them."""
        offset, limit = self._count("offset", 1) or 1, self._count("limit", 0)
        skipped = 0 if self["resumptionToken"] else offset - 1
        if skipped + (limit or 0) > MAX_LIMIT:
            raise UsageError(f"offset and limit reach at most {MAX_LIMIT:,} results; go on with resumptionToken")
        return skipped, limit

    def period(self) -> Period:
        # Some clients do not escape the plus of an offset, and it arrives as a space.
        bounds = (
            re.sub(r"(T[\d:.]+) (\d\d(:?\d\d)?)$", r"\1+\2", self[name]) for name in ("beginPosition", "endPosition")
        )
        return Period.parse(*bounds)

    def query(self, *, with_period: bool = True) -> Query:
        terms = [SERIES, *(term(self[name]) for name, term in _TERMS.items() if self[name])]
        expanded, relation = self.choice("ontology", *ONTOLOGIES), self.choice(
            "spatialRelation", "contains", "intersects"
        )
        if name := self["observedProperty"]:
            terms.append(Concept(name) if expanded else Is(Field.VARIABLE, (name,)))
        if self["text"].strip():
            terms.append(Text(self["text"], self.flag("literal")))
        if any(self[side] for side in Box._fields):
            sides = [self[side] or edge for side, edge in zip(Box._fields, (-180, -90, 180, 90), strict=True)]
            terms.append(InBox(Box.parse(sides), wholly=relation != "intersects"))
        if (period := self.period()) != Period() and with_period:
            terms.append(period)
        return all_of(*terms)
