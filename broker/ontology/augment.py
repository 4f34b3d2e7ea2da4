"""What the broker adds to a provider's record: the unit in one spelling, the concept, the country, a title, a box."""

from functools import lru_cache

from msgspec.structs import replace

from broker.model.countries import country_code
from broker.model.options import ReadOptions
from broker.model.record import Kind, Record, Station, Variable
from broker.ontology.matching import match, unit_in_name
from broker.ontology.spelling import udunits
from broker.ontology.subjects import subjects
from broker.ontology.units import conversion

CONTRADICTION = " or "  # joins the units of a series that states two
_DEPTH = "depth below the surface"


def augment(record: Record, options: ReadOptions) -> Record:
    if record.kind is Kind.METADATA:
        return replace(record, concepts=subjects(record), station=_with_country_code(record.station))
    station, variable = record.station, record.variable
    decided = options.units_by_variable() if options.unit else {}
    variable = _augmented(variable, decided.get(variable.code) or decided.get(variable.name, ""), decided.get("", ""))
    warnings = tuple(warning for warning in record.warnings if not warning.startswith("the provider gives the unit"))
    if not variable.unit and CONTRADICTION in variable.written_unit:
        warnings += (f"the provider gives the unit as {variable.written_unit}; set unit to decide",)
    place = station.name or station.code
    return replace(
        record,
        title=record.title or " at ".join(filter(None, (variable.name or variable.code, place))),
        station=_with_country_code(station),
        bbox=record.bbox or station.box,
        variable=variable,
        warnings=warnings,
    )


def _with_country_code(station: Station) -> Station:
    return replace(station, country=country_code(station.country)) if station.country else station


@lru_cache(maxsize=16384)
def _augmented(variable: Variable, forced_unit: str, default_unit: str) -> Variable:
    written = forced_unit or _stated_unit(variable)
    if default_unit and (not written or CONTRADICTION in written):
        written = default_unit
    unit = udunits(written)
    if written.lower() == "cms" and match(variable.name, "m") and not match(variable.name, unit):
        unit = ""  # some agencies mean centimetres by it
    evidence = udunits(written.partition(CONTRADICTION)[0]) if CONTRADICTION in written else unit
    names = filter(None, (variable.name or variable.code, "" if variable.concept else variable.standard_name))
    found = next(filter(None, (match(name, evidence, variable.medium) for name in names)), None)
    variable = replace(
        variable, written_unit=written, unit=unit, unit_mentions=(), concept="", concept_name="", standard_name=""
    )
    if not found:
        return variable
    return replace(
        variable,
        concept=found.concept.uri,
        concept_name=found.concept.name,
        standard_name=found.concept.standard_name,
        datum=variable.datum or (_DEPTH if found.downwards else ""),
    )


def _stated_unit(variable: Variable) -> str:
    """The first statement of the unit that is understood, or two that contradict each other."""
    if variable.unit or CONTRADICTION in variable.written_unit:  # settled before, and perhaps converted since
        return variable.written_unit
    stated = [each for each in (variable.written_unit, *variable.unit_mentions) if udunits(each)]
    named = unit_in_name(variable.name)
    # What a name has in brackets may be no unit at all, so it counts only beside a unit of its dimension.
    if named and (conversion(udunits(named), udunits(stated[0])) if stated else not variable.written_unit):
        stated.append(named)
    for other in stated[1:]:
        if conversion(udunits(other), udunits(stated[0])) != (1, 0):
            return stated[0] + CONTRADICTION + other
    return stated[0] if stated else variable.written_unit
