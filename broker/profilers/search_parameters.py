"""OpenSearch's parameters and WHOS's further ones, as a query."""

import re
from collections.abc import Sequence

from broker.formats.filters.terms import field_named, from_wkt, spatial
from broker.model import query as q
from broker.model.errors import BadParameter, UsageError, blaming
from broker.model.fields import Field
from broker.model.filters import named_filter
from broker.model.patterns import escaped
from broker.model.query import Query
from broker.model.record import Box
from broker.profilers.parameters import SERIES_TERMS, Parameters, Terms, listed, one_of

# Each key of the URL template, with OpenSearch's name for it.
TEMPLATE = {
    "st": "searchTerms",
    "si": "startIndex",
    "ct": "count",
    "bbox": "geo:box",
    "wkt": "geo:geometry",
    "rel": "geo:relation",
    "identifier": "geo:uid",
    "ts": "time:start",
    "te": "time:end",
}
FACETS = {
    "source": Field.SOURCE,
    "keyword": Field.KEYWORD,
    "format": Field.FORMAT,
    "organisationName": Field.INSTITUTION,
    "platformTitle": Field.STATION_NAME,
    "attributeTitle": Field.VARIABLE,
    "observedPropertyURI": Field.CONCEPT,
    "timeInterpolation": Field.STATISTIC,
    "intendedObservationSpacing": Field.STEP,
    "aggregationDuration": Field.INTERVAL,
    "country": Field.COUNTRY,
}
_TERMS: Terms = {
    "predefinedLayer": q.InView,
    "sources": one_of(Field.SOURCE),
    "parents": one_of(Field.PARENT),
    "identifier": lambda text: q.identified_as([text, *listed(text)]),
    "kwd": one_of(Field.KEYWORD),
    "platformId": lambda text: named_filter("station", listed(text)),
    "platformTitle": one_of(Field.STATION_NAME),
    "attributeId": one_of(Field.VARIABLE_CODE),
    "attributeTitle": one_of(Field.VARIABLE),
    "observedPropertyURI": lambda text: named_filter("variable", listed(text)),
    "conceptURI": lambda text: named_filter("variable", listed(text)),
    "organisationName": one_of(Field.INSTITUTION),
    **SERIES_TERMS,
}
# A relation is that of the search area to the record.
_RELATIONS = {
    "contains": "within",
    "intersects": "intersects",
    "overlaps": "intersects",
    "disjoint": "disjoint",
    "within": "contains",
}
_OTHERS = ("outputFormat", "callback", "searchFields", "sortBy", "tf", "semanticSearch", "ontologyIds")


class SearchParameters(Parameters):
    def __init__(self, given: Sequence[tuple[str, str]]) -> None:
        # A client may leave an optional parameter of the template as it stands.
        filled = [(name, value) for name, value in given if not re.fullmatch(r"\{[\w:]+\?\}", value)]
        super().__init__(filled, (*TEMPLATE, *_TERMS, *_OTHERS))

    def query(self) -> Query:
        relation = _RELATIONS[self.choice("rel", *_RELATIONS) or "contains"]
        areas: Terms = {
            "bbox": lambda text: spatial("", relation, Box.parse(text)),
            "wkt": lambda text: spatial("", relation, from_wkt(text)),
        }
        return q.all_of(*self.terms({"st": self._search, **areas, **_TERMS}), *self.overlap("ts", "te"))

    def _search(self, text: str) -> Query:
        """NOT binds tightest, then AND, then OR."""
        if re.search(r"\b(AND|OR|NOT)\b", text) and re.search("[()]", text):
            raise UsageError("brackets cannot group AND, OR and NOT here; CSW's CQL has them")
        alternatives = []
        for alternative in re.split(r"\bOR\b", text):
            excluded = re.findall(pattern := r'\bNOT\s+("[^"]*"|\S+)', alternative)
            wanted = re.split(r"\bAND\b", re.sub(pattern, " AND ", alternative))
            parts = [self._words(each) for each in wanted if each.strip()] + [
                q.Not(self._words(each)) for each in excluded
            ]
            alternatives += [q.all_of(*parts)] if parts else []
        return q.any_of(*alternatives) if alternatives else q.EVERYTHING

    def _words(self, words: str) -> Query:
        words, literal = words.replace('"', " ").strip(), bool(self["semanticSearch"]) and not self.flag(
            "semanticSearch"
        )
        names = listed(self["searchFields"] or "anytext")
        if not words.strip("*"):
            return q.EVERYTHING
        if "anytext" in map(str.lower, names):
            return q.Text(words, literal)
        with blaming("searchFields"):
            fields = list(map(field_named, names))
        patterns = [f"%{escaped(word.strip('*'))}%" for word in words.split()]
        found = q.all_of(*(q.any_of(*(q.Like(field, pattern) for field in fields)) for pattern in patterns))
        return found if literal else q.Or((found, q.Concept(words)))

    def facets(self) -> dict[str, Field]:
        names = listed(self["tf"]) if self["tf"] else ()
        if unknown := set(names) - FACETS.keys():
            raise BadParameter("tf", f"tf lists some of {', '.join(FACETS)}, not {min(unknown)[:60]!r}")
        return {name: FACETS[name] for name in names}
