from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from broker.model.errors import UsageError
from broker.model.options import ReadOptions, parse_options
from broker.model.record import Record, Variable
from broker.ontology.augment import augment, augment_variable
from broker.ontology.concepts import ontology
from broker.ontology.matching import match
from broker.ontology.overrides import check_overrides
from broker.ontology.spelling import udunits
from broker.ontology.units import conversion
from tests.ontology.support import variable, vocabulary

FRAGMENTS = "m|mg|l|s|3|-1|/| |(|)|,|10|0.1|%|‰|°C|NN|as N|level|nitrate|流量".split("|")


def concept(name, unit="", medium=""):
    found = match(name, unit, medium)
    return found and found.concept.name


@pytest.mark.parametrize(
    ("name", "unit", "medium", "expected"),
    [
        ("Débit moyen journalier", "l/s", "", "river discharge"),
        ("Discharge, cubic feet per second", "cfs", "", "river discharge"),
        ("QHourly", "m3/s", "", "river discharge"),
        ("VAZAO", "", "", "river discharge"),
        ("Temperature, water", "degC", "", "water temperature"),
        ("Temperature", "degC", "Surface Water", "water temperature"),
        ("Temperature", "degC", "Air", "air temperature"),
        ("air_temperature", "K", "", "air temperature"),
        ("Water level", "m", "Groundwater", "groundwater level"),
        ("Depth to water level, ft below land surface", "ft", "", "groundwater level"),
        ("Temperature", "degC", "", None),
        ("Temperature", "degC", "Soil", "soil temperature"),
        ("Q", "", "", None),
        ("Q", "m", "", None),
        ("Sediment discharge", "", "", "sediment discharge"),
        ("Discharge", "kg/s", "", None),
        ("Discharge", "m3/s", "Groundwater", None),
        ("Precipitation", "mm/h", "", "precipitation intensity"),
        ("Precipitation", "mm/d", "", "precipitation"),
        ("Wind speed gust", "m/s", "", "wind gust"),
        ("Reservoir water level", "m", "", "reservoir level"),
        ("Water Level / Niveau d&#39;eau", "m", "", "water level"),
        ("Abflusstagesmittel", "m³/s", "", "river discharge"),
        ("日平均流量", "立方米每秒", "", "river discharge"),
        ("Среднесуточный расход воды", "куб. м/с", "", "river discharge"),
        ("Średnia dobowa prędkość wiatru", "m/s", "", "wind speed"),
        ("Dissolved oxygen", "%", "", "oxygen saturation"),
        ("DO (mg/L)", "", "", "dissolved oxygen"),
        ("Discharge", "tons/day", "", None),
        ("Sensor height", "m", "", None),
        ("Logger temperature", "degC", "Air", None),
        ("Rain gauge height", "m", "", None),
        ("Dam height", "m", "", None),
        ("Flood stage", "ft", "", None),
        ("Water level change", "m", "", None),
        ("Q95", "m3/s", "", None),
        ("Lead-210", "", "", None),
        ("NO2", "ug/m3", "", None),
        ("soil_water_ph", "1", "", None),
    ],
)
def test_a_name_matches_only_when_it_says_the_same_and_the_unit_and_medium_agree(name, unit, medium, expected):
    assert concept(name, unit, medium) == expected


@pytest.mark.parametrize(
    ("name", "unit", "datum", "basis"),
    [
        ("Nitrate, water, filtered, milligrams per liter as nitrogen", "mg/l", "", "as N"),
        ("NO3-N", "mg/l", "", "as N"),
        ("Nitrates", "mg(NO3)/L", "", "as NO3"),
        ("Nitrogen, nitrate (NO3)", "mg/l", "", ""),
        ("PO4-P", "µg/l", "", "as P"),
        ("Wasserstand", "m ü. NN", "NN", ""),
        ("Groundwater level above NAVD 1988, feet", "ft", "NAVD88", ""),
        ("Water level", "m bgl", "depth below the surface", ""),
        ("Soggiacenza", "m", "depth below the surface", ""),
        ("SoilTemp_20cm", "degC", "", "at 20 cm"),
        ("Evapotranspiration, potential", "mm", "", "evapotranspiration; potential"),
        ("Pression au niveau de la mer", "hPa", "", "reduced to sea level"),
        ("Streamflow forecast", "kcfs", "", "forecast"),
        ("BOD20", "mg/l", "", "20 days"),
    ],
)
def test_what_sets_a_series_apart_becomes_its_datum_or_basis(name, unit, datum, basis):
    found = variable(name, unit)
    assert found.concept
    assert (found.datum, found.basis) == (datum, basis)


@pytest.mark.parametrize(
    ("name", "written", "unit"),
    [
        ("Rain, hourly (mm)", "", "mm"),
        ("Wind speed (10 m)", "", ""),
        ("Soil water (10 cm)", "mm", "mm"),
        ("Sediment discharge, short tons per day", "tons/day", "short_ton d-1"),
        ("Relative humidity", "-", ""),
        ("pH", "-", "1"),
    ],
)
def test_a_name_settles_the_unit_only_where_that_is_certain(name, written, unit):
    assert variable(name, written).unit == unit


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=6).map("".join))
def test_any_text_gives_a_unit_that_reads_as_itself_and_a_stable_variable(text):
    found = variable(text, text)
    assert udunits(found.unit) == found.unit
    assert augment_variable(found, ReadOptions()) == found


def test_every_preferred_label_matches_its_own_concept():
    for each in filter(lambda each: each.measured, ontology().concepts.values()):
        found = {label: concept(label, each.unit or each.other_units[0]) for label in each.preferred.values()}
        assert found == dict.fromkeys(found, each.name)


def test_real_providers_names_are_matched_and_none_wrongly():
    rows = vocabulary("variable-names.tsv")
    listed = {row["concept"] for row in rows}
    names = [(row, variable(row["variable"], row["unit"]).concept_name) for row in rows if row["kind"] != "context"]
    # There, "none" means none of the listed concepts.
    found = [(row, "none" if row["concept"] == "none" and name not in listed else name) for row, name in names]
    assert [(row["variable"], name) for row, name in found if name and name != row["concept"]] == []
    assert sum(name == row["concept"] for row, name in found) >= 0.95 * len(found)


def test_names_in_the_manner_of_other_providers_are_matched_and_none_wrongly():
    lines = Path(__file__).with_name("names.txt").read_text(encoding="utf-8").splitlines()[1:]
    found = [(line, variable(*line.split("|")[:2]).concept_name or "none") for line in lines]
    missed = [(line, name) for line, name in found if not line.endswith(f"|{name}")]
    assert len(missed) <= 0.05 * len(found) and {name for _, name in missed} <= {"none"}


def test_a_usgs_parameter_never_matches_another_concept_than_the_one_that_lists_it():
    rows = {row["code"]: row for row in vocabulary("usgs-parameter-codes.tsv")}
    for each in ontology().concepts.values():
        for code in each.usgs_codes:
            assert concept(rows[code]["name"], rows[code]["unit"]) in (each.name, None), code


SETTINGS = [{}, {"concept": "V:none"}, {"concept": "V:water level"}]


@pytest.mark.parametrize("earlier", SETTINGS)
@pytest.mark.parametrize("later", SETTINGS)
@pytest.mark.parametrize(
    "fresh",
    [
        Variable("V", "Depth to water", written_unit="ft", datum="NGVD29"),
        Variable("V", "Nitrate", written_unit="mg/l", unit_mentions=("mg N/l",), basis="at 2 m"),
        Variable("V", "q_obs_x", written_unit="m3/s", standard_name="water_volume_transport_in_river_channel"),
        Variable("V", "Flow (cfs)", written_unit="cumec"),
    ],
)
def test_augmenting_again_gives_what_augmenting_afresh_does(fresh, earlier, later):
    record = Record(variable=fresh).identified("source")
    stored = augment(record, ReadOptions(**earlier))
    assert augment(stored, ReadOptions(**later)) == augment(record, ReadOptions(**later))
    assert stored.id == record.id


def test_a_basis_from_the_unit_outlives_a_conversion():
    converted = replace(variable("Nitrate", "ug N/l"), unit="mg L-1", written_unit="mg L-1")
    again = augment_variable(converted, ReadOptions())
    assert (again.unit, again.basis) == ("mg L-1", "as N")


def test_overrides_cope_with_commas_colons_and_uris():
    setting = 'Aforos:Q, medio:débit; W:http://hydro.geodab.eu/hydro-ontology/concept/11;"a;b":urn:hydrobroker:concept:ph; T:none'
    options = parse_options(ReadOptions, {"concept": setting})
    check_overrides(options, ontology())
    found = [augment_variable(Variable(name=name), options).concept_name for name in ("Aforos:Q, medio", "W", "a;b")]
    assert found == ["river discharge", "water level", "pH"]
    assert not augment_variable(Variable("T", "Water temperature"), options).concept


@pytest.mark.parametrize("setting", ["Q:no such thing", "T:temperature", "river discharge", "Q:"])
def test_a_bad_override_is_refused(setting):
    with pytest.raises(UsageError):
        check_overrides(parse_options(ReadOptions, {"concept": setting}), ontology())


@pytest.mark.parametrize(("unit", "name"), [("cm", "river discharge"), ("%", "pH"), ("ppth", "salinity")])
def test_an_override_that_the_unit_does_not_fit_leads_to_no_conversion(unit, name):
    found = augment_variable(Variable("X", written_unit=unit), ReadOptions(concept=f"X:{name}"))
    assert (found.concept_name, found.standard_name) == (name, "")
    assert conversion(found.unit, ontology().concepts[found.concept].unit) is None
