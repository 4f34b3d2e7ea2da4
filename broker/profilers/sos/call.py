"""An SOS request, whether it came as keys and values, as XML or in SOAP."""

import re
from collections import defaultdict
from datetime import timedelta
from urllib.parse import unquote

from broker.formats.axes import latitude_first
from broker.formats.filters import terms
from broker.formats.filters.fes import read_geometry
from broker.formats.tree import Element, name, own_text
from broker.model.errors import BadParameter, UsageError, blaming
from broker.model.query import Query, any_of
from broker.model.record import Box
from broker.model.time import Period
from broker.profilers.base import Request
from broker.profilers.envelopes import unwrapped
from broker.profilers.parameters import Parameters, listed, moment

_NAMES = """service version request AcceptVersions Sections AcceptFormats AcceptLanguages updateSequence namespaces
    offering observedProperty procedure featureOfInterest responseFormat temporalFilter spatialFilter
    procedureDescriptionFormat beginPosition endPosition timePosition""".split()
_TICK = timedelta(microseconds=1)
MAX_FILTERS = 100
TRANSACTIONS = ("InsertSensor", "InsertObservation", "DeleteSensor")


class Call(Parameters):
    def __init__(self, request: Request) -> None:
        self.soap = ""
        self._lists: defaultdict[str, list[str]] = defaultdict(list)
        self._filters: defaultdict[str, list[Element]] = defaultdict(list)
        self.namespace, self.element = "", None  # of an XML request
        given = list(request.parameters)
        if request.method == "POST" and (form := request.form()) is not None:
            given += form
        elif request.method == "POST":
            element, self.soap = unwrapped(request.body)
            given, self.namespace, self.element = self._arguments(element), element.tag, element
        super().__init__(given, _NAMES, any_case=True)

    def _arguments(self, element: Element) -> list[tuple[str, str]]:
        for child in () if name(element) in TRANSACTIONS else element:
            if name(child) in ("temporalFilter", "spatialFilter") and len(child) == 1:
                self._filters[name(child)].append(child[0])
            else:
                self._lists[name(child)] += filter(None, map(own_text, child.iter()))
        if max(map(len, self._filters.values()), default=0) > MAX_FILTERS:
            raise UsageError(f"a request has at most {MAX_FILTERS} filters of a kind")
        attributes = [(key, value) for key, value in element.items() if not key.startswith("{")]
        return [("request", name(element)), *attributes, *((key, ",".join(each)) for key, each in self._lists.items())]

    def many(self, parameter: str) -> tuple[str, ...]:
        return tuple(map(unquote, self._lists[parameter] or (listed(self[parameter]) if self[parameter] else ())))

    def place(self) -> list[Query]:
        with blaming("spatialFilter"):
            found = [
                terms.spatial("", name(each), read_geometry(each[-1]))
                for each in self._filters["spatialFilter"]
                if len(each)
            ]
            if len(found) < len(self._filters["spatialFilter"]):
                raise UsageError("it holds no geometry")
            if self["spatialFilter"]:
                _, *sides = listed(self["spatialFilter"])
                crs = sides.pop() if len(sides) == 5 else ""
                swapped = latitude_first(crs) and len(sides) == 4
                found.append(terms.spatial("", "bbox", Box.parse([sides[at ^ swapped] for at in range(len(sides))])))
        return [any_of(*found)] if found else []

    def periods(self) -> list[Period] | str:
        """Values in any of them are wanted, edges included. Or else `first` or `latest`."""
        written = [_written(each) for each in self._filters["temporalFilter"]]
        if self["temporalFilter"]:
            reference, _, when = self["temporalFilter"].rpartition(",")
            written.append(("during", reference or "phenomenonTime", *(when.split("/") * 2)[:2]))
        if self["beginPosition"] or self["endPosition"] or self["timePosition"]:
            edges = (self[each] or self["timePosition"] for each in ("beginPosition", "endPosition"))
            written.append(("during", "phenomenonTime", *edges))
        if len(written) == 1 and written[0][2].lower() in ("first", "getfirst", "latest", "last"):
            return "first" if "first" in written[0][2].lower() else "latest"
        with blaming("temporalFilter"):
            return [_period(*each) for each in written] or [Period()]


def _written(operator: Element) -> tuple[str, ...]:
    def text(*names: str) -> str:
        return next((own_text(each) for each in operator.iter() if name(each) in names), "")

    edges = (text(edge, "timePosition") for edge in ("beginPosition", "endPosition"))
    return name(operator).lower(), text("ValueReference"), *edges


def _period(relation: str, reference: str, start: str, end: str) -> Period:
    if not re.fullmatch(r"(\w+:)?phenomenonTime", reference):
        raise BadParameter("temporalFilter", f"only om:phenomenonTime can be filtered on, not {reference[:60]!r}")
    period = Period.parse(moment(start), moment(end))
    if relation in ("during", "tequals") and (start or end):
        return period
    if relation == "after" and period.end:
        return Period(period.end + _TICK)
    if relation == "before" and period.start:
        return Period(None, period.start - _TICK)
    raise UsageError("it is During, TEquals, After or Before, with a time")
