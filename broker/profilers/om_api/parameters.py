"""The O&M API's parameters, as a query."""

import re
from collections.abc import Sequence
from dataclasses import replace

from broker.model.errors import UsageError
from broker.model.fields import Field
from broker.model.query import (
    SERIES,
    Complete,
    Concept,
    Ids,
    InView,
    Is,
    Query,
    StationIds,
    Text,
    all_of,
    any_of,
    lasting,
)
from broker.orchestrator.choice import Passed, choose
from broker.orchestrator.gate import Gate
from broker.orchestrator.selection import every_match
from broker.orchestrator.vocabulary import Wording
from broker.orchestrator.wanted import OPTIONS, ORIGINAL, Wanted, parse_share, parse_years
from broker.profilers.parameters import SERIES_TERMS, Parameters, Terms, listed, moment

MAX_LIMIT = 10_000
ONTOLOGIES = ("whos", "his-central")
OF_VALUES = {re.sub("_(.)", lambda after: after[1].upper(), option): option for option in OPTIONS}
NAMES = (
    *("west xmin minx", "south ymin miny", "east xmax maxx", "north ymax maxy", "spatialRelation"),
    "predefinedSearchArea predefinedLayer",
    "beginPosition begin beginDate startDate beginTime startTime",
    "endPosition end endDate endTime",
    "feature featureIdentifier featureId monitoringPoint platform site siteCode location",
    "localFeatureIdentifier localPlatformCode",
    "featureName stationName siteName",
    "observationIdentifier observationId observation timeseriesIdentifier",
    *("observedProperty", "ontology", "observedPropertyUri observedPropertyHref observedPropertyURI"),
    *("variable variableCode", "timeInterpolation", "intendedObservationSpacing timeResolution"),
    *("aggregationDuration aggregationPeriod", "country", "provider", "includeData includeValues", "format"),
    *("limit maxRecords count", "offset start", "resumptionToken", "property", "expandFeatures"),
    "useCache",
    # Our own, which also go by their names in Python.
    *("text", "literal", "minComplete min_complete", "minYears min_years", "allSeries all_series"),
    *("language lang", "vocabulary"),
    *(f"{name} {option}" for name, option in OF_VALUES.items()),
)
_TERMS: Terms = {
    "predefinedSearchArea": InView,
    "feature": lambda text: StationIds(listed(text)),
    "localFeatureIdentifier": lambda text: Is(Field.STATION, (text,)),
    "featureName": lambda text: Is(Field.STATION_NAME, (text,)),
    "observationIdentifier": lambda text: Ids(listed(text)),
    "observedPropertyUri": Concept,
    "variable": lambda text: any_of(Is(Field.VARIABLE_CODE, (text,)), Is(Field.VARIABLE_ID, (text,))),
    "provider": lambda text: Is(Field.SOURCE, listed(text)),
    **SERIES_TERMS,
}


class OmParameters(Parameters):
    def __init__(self, given: Sequence[tuple[str, str]]) -> None:
        super().__init__(given, NAMES)
        self.wording = Wording(self["language"], self["vocabulary"])
        for name in ("includeData", "expandFeatures", "useCache", "literal", "allSeries", "refresh"):
            self.flag(name)  # now, while an error can still be the whole reply

    def window(self) -> tuple[int, int | None]:
        """How many results to skip, and to return. A resumption token has already skipped them."""
        offset, limit = self.count("offset", 1, 1), self.count("limit", 0, 0)
        skipped = 0 if self["resumptionToken"] else offset - 1
        if skipped + limit > MAX_LIMIT:
            raise UsageError(f"offset and limit reach at most {MAX_LIMIT:,} results; go on with resumptionToken")
        return skipped, limit if self["limit"] else None

    def query(self, *, with_period: bool = True) -> Query:
        terms = [SERIES, *self.terms(_TERMS)]
        terms += self.sides(wholly=self.choice("spatialRelation", "contains", "intersects") != "intersects")
        expanded, period = self.choice("ontology", *ONTOLOGIES), self.overlap("beginPosition", "endPosition")
        if name := self["observedProperty"]:
            terms.append(Concept(name) if expanded else Is(Field.VARIABLE, (name,)))
        if self["text"].strip():
            terms.append(Text(self["text"], self.flag("literal")))
        whole = self.period("beginPosition", "endPosition")
        terms += self.terms(
            {
                "minComplete": lambda text: Complete(whole, parse_share(text)),
                "minYears": lambda text: lasting(whole, parse_years(text)),
            }
        )
        return all_of(*terms, *(period if with_period else ()))

    def options(self) -> dict[str, object]:
        """Values come in the unit that their observation announces, unless another is asked for."""
        return {option: self[name] for name, option in OF_VALUES.items()} | {
            "unit": self["unit"] or ORIGINAL,
            "zone": re.sub(r"^(UTC|GMT|) ", r"\1+", self["zone"]),
            "changed_since": moment(self["changedSince"]),
            "refresh": self.flag("refresh") or (bool(self["useCache"]) and not self.flag("useCache")),
        }

    def selection(self, gate: Gate, wanted: Wanted) -> tuple[Query, list[Passed]]:
        """The series whose values are asked for, and those that are passed over."""
        if named := self["observationIdentifier"]:
            gate.by_id(listed(named))
        # A catalogue's dates lag, so they never rule out a series that was asked for by name.
        query = self.query(with_period=not named)
        if named or not wanted.resampling or self.flag("allSeries"):
            return query, []
        matching, any_statistic = every_match(gate, query), bool(self["timeInterpolation"])
        chosen, passed = choose(gate, matching, wanted.resampling, wanted.period, any_statistic=any_statistic)
        return Ids(tuple(each.id for each in chosen)), passed

    def wanted(self, format: str) -> Wanted:
        return replace(Wanted.parse(self.period("beginPosition", "endPosition"), **self.options()), format=format)
