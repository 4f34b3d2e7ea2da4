import csv

import pytest
import rdflib

from broker.model.query import Text
from broker.ontology.concepts import ontology
from broker.ontology.expansion import added_concepts
from broker.ontology.matching import match
from broker.ontology.spelling import udunits
from tests.support import ROOT, SHARED, require


def concept(name, unit="", medium=""):
    found = match(name, udunits(unit), medium)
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
        ("Temperature", "degC", "Soil", None),
        ("Q", "", "", None),
        ("Q", "m", "", None),
        ("Sediment discharge", "", "", None),
        ("Discharge", "kg/s", "", None),
        ("Discharge", "m3/s", "Groundwater", None),
        ("Precipitation", "mm/h", "", None),
        ("Wind speed gust", "m/s", "", None),
        ("Reservoir water level", "m", "", None),
    ],
)
def test_a_name_matches_only_when_it_says_the_same_and_the_unit_and_medium_agree(name, unit, medium, expected):
    assert concept(name, unit, medium) == expected


def test_ten_variables_are_labelled_in_six_languages():
    graph = rdflib.Graph().parse(ROOT / "broker/ontology/concepts.ttl")
    measured = [each for each in ontology().concepts.values() if each.unit]
    assert len(measured) >= 10
    for each in measured:
        labels = list(graph.objects(rdflib.URIRef(each.uri), rdflib.SKOS.prefLabel))
        assert {label.language for label in labels} == {"en", "fr", "es", "pt", "it", "de"}
        assert {concept(str(label), each.unit) for label in labels} == {each.name}


def test_no_real_providers_name_gets_a_wrong_concept():
    require(SHARED.is_dir(), "the vocabularies in ../shared")
    with (SHARED / "vocabularies/variable-names.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE) if row["kind"] != "context"]
    matched = [(row, found) for row in rows if (found := concept(row["variable"], row["unit"]))]
    assert len(matched) > 30
    assert [(row["variable"], found) for row, found in matched if found != row["concept"]] == []


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("DEBIT Paraná", ["river discharge"]),
        ("niveau d'eau", ["water level"]),
        ("Temperatur", ["air temperature", "water temperature"]),
        ("water temperature", ["water temperature"]),
        ("Paraná", []),
    ],
)
def test_a_search_is_widened_by_the_longest_labels_in_it(text, names):
    assert [each.name for each in added_concepts(Text(text, literal=False))] == names
    assert added_concepts(Text(text)) == []
