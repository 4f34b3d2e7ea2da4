"""The records that offerings, procedures, properties and features name."""

from collections.abc import Sequence

from broker.model.errors import BadParameter, NotFound, blaming
from broker.model.fields import Field
from broker.model.query import GRIDS, SERIES, Concept, Ids, Is, Query, all_of, any_of
from broker.model.record import Record
from broker.model.sensor import PUSHED, Subject
from broker.orchestrator.gate import Gate
from broker.profilers.naming import checked_stations, series_code
from broker.profilers.sos.call import Call

MAX_OFFERINGS = 500  # with more variables, each source is one offering


def property_of(record: Record) -> str:
    return record.access["property"] if Subject.of(record) else record.variable.concept or record.variable_id


def pushed_records(gate: Gate, *names: str) -> Query:
    """The pushed records, or those that their publishers name so."""
    sources = tuple(each.id for each in gate.sources() if each.type == PUSHED)
    return all_of(Is(Field.SOURCE, sources), *[Is(Field.RELATION, names)] * bool(names))


def named_by(gate: Gate, parameter: str, value: str) -> Query:
    """An offering or a procedure is a variable's id or a source's, and a procedure may add that of one series."""
    code = value.removeprefix(f"{parameter}-")
    if parameter == "observedProperty":
        query = any_of(Concept(value), Is(Field.VARIABLE_ID, (value,)))
    else:
        query = any_of(Is(Field.VARIABLE_ID, (code.partition(".")[0],)), Is(Field.SOURCE, (code,)))
    query = any_of(all_of(SERIES, query), pushed_records(gate, value), all_of(GRIDS, Ids((code,))))
    if not (gate.search(query, limit=0).total or any(value in each.names for each, _ in gate.sensors())):
        raise BadParameter(parameter, f"there is no {parameter} {value[:200]!r}")
    return query


def query_of(call: Call, gate: Gate, kinds: Query = SERIES) -> Query:
    terms = [kinds, *call.place()]
    for parameter in ("offering", "procedure", "observedProperty"):
        if values := call.many(parameter):
            terms.append(any_of(*(named_by(gate, parameter, each) for each in _few_names(parameter, values))))
    if features := call.many("featureOfInterest"):
        pushed = {name for each in gate.records(pushed_records(gate, *features)) for name in each.relations}
        try:
            with blaming("featureOfInterest"):
                rest = [each for each in features if each not in pushed]
                terms.append(any_of(pushed_records(gate, *features), *([checked_stations(gate, rest)] if rest else [])))
        except NotFound as error:
            raise BadParameter("featureOfInterest", str(error)) from error
    return all_of(*terms)


def _few_names(parameter: str, values: Sequence[str]) -> Sequence[str]:
    if len(values) > MAX_OFFERINGS:
        raise BadParameter(parameter, f"{parameter} has at most {MAX_OFFERINGS} values")
    return values


def is_chosen(call: Call, record: Record) -> bool:
    """The catalogue cannot tell a station's like series apart, so that is done here."""
    names = {
        f"procedure-{each}"
        for each in (
            record.source,
            record.variable_id,
            series_code(record),
            record.id,
            record.method.removeprefix("procedure-"),
        )
    }
    return not call["procedure"] or not names.isdisjoint(
        f"procedure-{each.removeprefix('procedure-')}" for each in call.many("procedure")
    )
