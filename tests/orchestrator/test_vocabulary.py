"""The ontology through the command line, Python and HTTP."""

import json

import pytest

from broker import UsageError
from tests.provider import daily
from tests.support import serving

DISCHARGE = "urn:hydrobroker:concept:river-discharge"
SKOS = """@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
<http://hydro.geodab.eu/hydro-ontology/concept/78> a skos:Concept ; skos:prefLabel "Zorblat"@eo .
<urn:example:fish> a skos:Concept ; skos:prefLabel "fish count"@en, "fiŝnombro"@eo ."""


@pytest.fixture
def service(provide):
    odd = [("Zorblat", "cfs"), ("Fish count", "count"), ("Temperature", "degF")]
    return provide(
        daily("A", "2020-01-01", [1]),
        *(daily(code, "2020-01-01", [212], name=name, unit=unit) for code in "BC" for name, unit in odd),
    )


def test_match_and_expand(broker, cli):
    with serving(broker) as http:
        found = http.get("/ontology/match", params={"name": "Vazão média diária", "unit": "l/s"}).json()
        assert (found["concept"], found["label"], found["unit"]) == (DISCHARGE, "river discharge", "L s-1")
        assert json.loads(cli("ontology", "match", "Vazão média diária", "--unit", "l/s", "--json").output) == found
        nothing = http.get("/ontology/match?name=Battery voltage&unit=hands").json()
        assert (nothing["concept"], nothing["label"], nothing["unit"]) == (None, None, None)
        (concept,) = http.get("/ontology/expand?term=débit Paraná&language=fi&vocabulary=usgs").json()["concepts"][:1]
        assert (concept["concept"], concept["label"]) == ("00060", "virtaama") and "streamflow" in concept["synonyms"]
        assert [
            http.get(f"/ontology/{query}").status_code for query in ("match", "expand?term=a&vocabulary=x", "x")
        ] == [400, 400, 404]
    assert "groundwater level" in cli("ontology", "expand", "niveau").output
    assert "none" in cli("ontology", "match", "Battery voltage").output


def test_results_show_a_concept_in_the_caller_s_language_and_vocabulary(broker, service, cli):
    answer = json.loads(cli("search", "流量", "--language", "es", "--vocabulary", "wmo", "--json").output)
    variable, wmo = answer["records"][0]["variable"], "http://codes.wmo.int/wmdr/ObservedVariableTerrestrial/171"
    assert (variable["label"], variable["concept"], answer["concepts"][0]["name"]) == ("caudal", wmo, "caudal")
    assert broker.search("discharge", language="de").to_dataframe().concept.tolist() == ["Abfluss"]
    assert "débit" in cli("search", "discharge", "--language", "fr").output
    with serving(broker) as http:
        for more in ("", "&includeData=true"):
            (member,) = http.get(f"/om-api/observations?text=discharge&language=es&vocabulary=wmo{more}").json()[
                "member"
            ]
            assert (
                member["observedProperty"]["href"] == wmo
                and {"name": "concept", "value": "caudal"} in member["parameter"]
            )


def test_an_operator_lists_what_is_unmatched_and_overrules_it_without_a_harvest(broker, service, cli, rows):
    listed = json.loads(cli("ontology", "unmatched", "--json").output)
    assert [(each["name"], each["series"]) for each in listed] == [
        ("Fish count", 2),
        ("Temperature", 2),
        ("Zorblat", 2),
    ]
    ids, service.gauges[0].name = {record.id for record in broker.search()}, "a harvest would show"
    assert cli("source", "set", "s", "--set", "concept=Temperature:température de l'eau; Discharge:none").exit_code == 0
    assert {record.id for record in broker.search()} == ids and broker.search("Abfluss").total == 0
    assert rows("value unit concept", variable="water temperature") == ["100 degC water temperature"] * 2
    broker.change_source("s", {"concept": ""})
    assert (broker.search("Abfluss").total, broker.search(variable="water temperature").total) == (1, 0)
    with pytest.raises(UsageError, match="'wetness' does not name one concept"):
        broker.change_source("s", {"concept": "Temperature:wetness"})


def test_an_import_matches_stored_records_anew_in_a_running_server(broker, service, cli, tmp_path):
    (tmp_path / "local.ttl").write_text(SKOS, encoding="utf-8")
    with serving(broker) as http:

        def totals():
            return [http.get(f"/om-api/observations?text={text}").json()["total"] for text in ("débit", "fiŝnombro")]

        assert totals() == [1, 0]
        assert "4 records changed" in cli("ontology", "import", tmp_path / "local.ttl").output
        assert totals() == [3, 2] and broker.harvest("s").changed == 0
        assert broker.get(station="B", variable="débit").river_discharge.item() == pytest.approx(6.00317)
        assert "4 records changed" in cli("ontology", "remove", "local.ttl").output
        assert totals() == [1, 0] and "0 records" in cli("ontology", "rematch").output
