"""What the broker adds to a provider's record: the unit in one spelling, the concept, the country, a title, a box."""

from functools import lru_cache

from msgspec.structs import replace

from broker.model.countries import country_code
from broker.model.options import ReadOptions, by_variable
from broker.model.record import Augmentation, Kind, Record, Station, Variable
from broker.model.text import distinct
from broker.ontology.concepts import ontology
from broker.ontology.matching import Match, match
from broker.ontology.model import Concept, Ontology
from broker.ontology.names import unit_in_name
from broker.ontology.overrides import chosen_concept
from broker.ontology.references import DEPTH, Split, split
from broker.ontology.spelling import evidence, is_dash, plain_text, udunits
from broker.ontology.subjects import subjects
from broker.ontology.units import conversion, same_dimension

CONTRADICTION = " or "  # joins the units of a series that states two
_AND = "; "  # joins the parts of a datum or a basis


def augment(record: Record, options: ReadOptions, known: Ontology | None = None) -> Record:
    if record.kind is Kind.METADATA:
        return replace(record, concepts=subjects(record, known), station=_with_country_code(record.station))
    station, variable = record.station, augment_variable(record.variable, options, known)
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


def augment_variable(variable: Variable, options: ReadOptions, known: Ontology | None = None) -> Variable:
    units = by_variable(options.unit) if options.unit else {}
    concepts = options.concepts_by_variable() if options.concept else {}
    return _augmented(
        variable,
        units.get(variable.code) or units.get(variable.name, ""),
        units.get("", ""),
        concepts.get(variable.code) or concepts.get(variable.name, ""),
        known or ontology(),
    )


@lru_cache(maxsize=16384)
def _augmented(variable: Variable, forced_unit: str, default_unit: str, override: str, known: Ontology) -> Variable:
    before = variable.augmentation or Augmentation(standard_name="" if variable.concept else variable.standard_name)
    written = forced_unit or _stated_unit(variable)
    if default_unit and (not written or CONTRADICTION in written):
        written = default_unit
    unit = udunits(written)
    if written.lower() == "cms" and match(variable.name, "m") and not match(variable.name, unit):
        unit = ""  # some agencies mean centimetres by it
    statements = (written, before.unit, variable.written_unit, *variable.unit_mentions)
    referring = next((each for each in statements if split(plain_text(each)).stated), "")
    in_unit = split(plain_text(referring))

    shown = "" if udunits(written) != unit else written.partition(CONTRADICTION)[0]
    medium = variable.medium or ("groundwater" if in_unit.downwards else "")
    names = distinct((variable.name or variable.code, before.standard_name))
    found = next(filter(None, (match(name, shown, medium, known) for name in names)), None)
    concept = chosen_concept(override, known) if override else found and found.concept
    if is_dash(written) and (not concept or concept.unit or concept.imported):
        unit = ""  # only beside the likes of pH does a dash surely mean a pure number
    own_datums, own_bases = _parts(variable.datum, before.datum), _parts(variable.basis, before.basis)
    datums, bases = _references(variable, found, in_unit, own_bases)
    added = Augmentation(
        tuple(each for each in datums if each not in own_datums),
        tuple(each for each in bases if each not in own_bases),
        referring,
        before.standard_name,
    )
    return replace(
        variable,
        written_unit=written,
        unit=unit,
        unit_mentions=(),
        datum=_AND.join((*own_datums, *added.datum)),
        basis=_AND.join((*own_bases, *added.basis)),
        concept=concept.uri if concept else "",
        concept_name=concept.name if concept else "",
        standard_name=concept.standard_name if concept and _is_standard(concept, unit, (*datums, *bases)) else "",
        augmentation=None if added == Augmentation() else added,
    )


def _parts(text: str, added: tuple[str, ...]) -> list[str]:
    """The provider's own."""
    return [part for part in text.split(_AND) if part and part not in added]


def _references(
    variable: Variable, found: Match | None, in_unit: Split, own_bases: list[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The datums and bases that the name and the unit state. They hold whichever concept an operator chooses."""
    in_name = found or split(plain_text(variable.name))
    datums, bases = distinct((*in_name.datums, *in_unit.datums)), distinct((*in_name.bases, *in_unit.bases))
    if found and found.implied_species and not any(each.startswith("as ") for each in (*own_bases, *bases)):
        bases = (found.implied_species, *bases)
    return datums, bases


def _is_standard(concept: Concept, unit: str, references: tuple[str, ...]) -> bool:
    """Whether the concept's CF name is true of the series."""
    variants = {DEPTH, *(label.basis for label in concept.labels)}
    return same_dimension(unit, concept.unit) and variants.isdisjoint(references)


def _stated_unit(variable: Variable) -> str:
    """The first statement of the unit that is understood, or two that contradict each other."""
    if variable.unit or CONTRADICTION in variable.written_unit:  # settled before, and perhaps converted since
        return variable.written_unit
    stated = [each for each in (variable.written_unit, *variable.unit_mentions) if udunits(each)]
    named = unit_in_name(variable.name)
    # What a name has in brackets may be no unit at all, so it counts only beside a unit of its dimension.
    beside = evidence(stated[0] if stated else variable.written_unit)
    if named and (same_dimension(udunits(named), beside) or not (stated or variable.written_unit)):
        stated.append(named)
    for other in stated[1:]:
        if conversion(udunits(other), udunits(stated[0])) != (1, 0):
            return stated[0] + CONTRADICTION + other
    return stated[0] if stated else variable.written_unit
