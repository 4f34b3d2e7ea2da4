"""A CSW request, whether it came as keys and values, as XML or in SOAP."""

from collections.abc import Iterator

from broker.formats.filters.cql import read_cql
from broker.formats.filters.fes import read_filter
from broker.formats.metadata.write import CSW, GMD, GMI
from broker.formats.tree import Element, children, name, own_text
from broker.model.errors import BadParameter, blaming
from broker.model.query import EVERYTHING, Query
from broker.profilers.base import Request
from broker.profilers.envelopes import parsed, unwrapped
from broker.profilers.parameters import Parameters, listed

_NAMES = """service version request AcceptVersions Sections AcceptFormats updateSequence namespace TypeName
    schemaLanguage outputFormat outputSchema PropertyName ParameterName resultType requestId startPosition maxRecords
    typeNames ElementSetName ElementName constraintLanguage constraint_language_version constraint SortBy
    DistributedSearch hopCount ResponseHandler id""".split()
_KNOWN = {each.lower() for each in _NAMES}


class Call(Parameters):
    def __init__(self, request: Request) -> None:
        self.element: Element | None = None  # of an XML request
        self.soap = ""
        self._filter: Element | None = None
        self._ids: list[str] = []
        given = list(request.parameters)
        if request.method == "POST" and (form := request.form()) is not None:
            given += form
        elif request.method == "POST":
            self.element, self.soap = unwrapped(request.body)
            given = [("request", name(self.element)), *self._arguments(self.element)]
        # OGC's services pass over what they do not know, but in a search that could be a filter.
        searching = any(key.lower() == "request" and value.lower() == "getrecords" for key, value in given)
        super().__init__([each for each in given if searching or each[0].lower() in _KNOWN], _NAMES, any_case=True)

    def _arguments(self, element: Element) -> Iterator[tuple[str, str]]:
        """As the keys and values that say the same."""
        yield from ((key, value.strip()) for key, value in element.items() if not key.startswith("{"))
        for key, found in children(element).items():
            if key == "Query":
                if len(found) > 1:
                    raise BadParameter("Query", "there is one Query in a request")
                yield from self._arguments(found[0])
            elif key == "Constraint":
                if len(found) > 1 or len(found[0]) != 1:
                    raise BadParameter("Constraint", "one Constraint holds one Filter or one CqlText")
                if name(condition := found[0][0]) == "CqlText":
                    yield from (("constraintLanguage", "CQL_TEXT"), ("constraint", condition.text or " "))
                else:
                    self._filter = condition
            elif key == "SortBy":
                sorts = (each for holder in found for each in holder)
                yield key, ",".join(
                    f"{own_text(each.find('{*}PropertyName'))}:{own_text(each.find('{*}SortOrder')) or 'ASC'}"
                    for each in sorts
                )
            elif key == "TypeName":  # without a prefix, it is in the default namespace
                yield key, ",".join(f"{_default_prefix(each)}{own_text(each)}" for each in found)
            elif key == "Id":
                self._ids = list(filter(None, map(own_text, found)))
            else:
                yield key, ",".join(filter(None, (own_text(each) for holder in found for each in holder.iter())))

    def ids(self) -> list[str]:
        """An identifier may itself hold a comma, so the whole text counts too."""
        return self._ids or list(dict.fromkeys((self.required("id"), *listed(self["id"]))))

    def query(self) -> Query:
        language = self.choice("constraintLanguage", "FILTER", "CQL_TEXT")
        with blaming("Constraint"):
            if self._filter is not None:
                return read_filter(self._filter)
            if not (text := self["constraint"]):
                return EVERYTHING
            if language == "FILTER" or (not language and text.lstrip().startswith("<")):
                return read_filter(parsed(text.encode(), "Constraint", "utf-8"))
            return read_cql(text)


def _default_prefix(element: Element) -> str:
    return "default:" if element.nsmap.get(None) in (CSW, GMD, GMI) else ""
