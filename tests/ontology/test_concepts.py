import os
import subprocess
import sys

import pytest

from broker.model.errors import UsageError
from broker.ontology.concepts import LANGUAGES, VOCABULARIES, ontology
from broker.ontology.spelling import evidence, udunits
from broker.ontology.units import same_dimension
from tests.ontology.support import vocabulary
from tests.support import CORPUS, ROOT

CONCEPTS = list(ontology().concepts.values())
MEASURED = [each for each in CONCEPTS if each.measured]
WMO_TABLES = {
    "Atmosphere": "01-variable-atmosphere",
    "Ocean": "03-variable-ocean",
    "Terrestrial": "05-variable-terrestrial",
}


def test_every_concept_is_complete():
    assert len({each.name for each in MEASURED}) == len(MEASURED) >= 120
    for each in CONCEPTS:
        assert tuple(each.preferred) == LANGUAGES
        assert set(each.broader) <= ontology().concepts.keys()
    for each in MEASURED:
        assert each.aggregation in ("mean", "sum", "circular")
        assert (each.aggregation == "circular") == (each.unit == "degree")
        assert each.unit == udunits(each.unit)
        assert each.unit or each.other_units
        assert all(evidence(unit) == unit for unit in each.other_units if udunits(unit))


def test_the_concepts_of_real_providers_are_there():
    assert {row["concept"] for row in vocabulary("variable-names.tsv")} - {each.name for each in MEASURED} == {"none"}


def test_every_match_is_in_its_vocabulary_and_belongs_to_one_concept():
    whos = "http://hydro.geodab.eu/hydro-ontology/concept/"
    published = {whos + row["id"] for row in vocabulary("cuahsi-concepts.tsv")} | {
        f"http://codes.wmo.int/wmdr/ObservedVariable{domain}/{row['notation']}"
        for domain, table in WMO_TABLES.items()
        for row in vocabulary(f"wmdr/1-01-{table}.csv")
    }
    matches = [uri for each in CONCEPTS for uri in each.matches]
    assert len(matches) == len(set(matches))
    # A code that WMO has retired counts if station records still use it.
    in_use = "".join(path.read_text(encoding="utf-8") for path in CORPUS.glob("wmdr/oscar-*.xml"))
    assert [uri for uri in matches if uri not in published and f'{uri}"' not in in_use] == []


def test_every_usgs_code_exists():
    codes = {row["code"] for row in vocabulary("usgs-parameter-codes.tsv")}
    assert {code for each in CONCEPTS for code in each.usgs_codes} <= codes


def test_every_cf_name_exists_and_fits_the_unit():
    units = {row["standard_name"]: row["canonical_units"] for row in vocabulary("cf-standard-names.tsv")}
    named = [each for each in CONCEPTS if each.standard_name]
    assert [each.name for each in named if not same_dimension(units[each.standard_name], each.unit)] == []


def test_a_concept_in_the_callers_language_and_vocabulary():
    (discharge,) = ontology().meant_by("streamflow")
    assert [discharge.label(each) for each in ("pt-BR", "nb", "ja")] == ["vazão", "vannføring", "river discharge"]
    assert [discharge.code(each) for each in VOCABULARIES] == [
        "urn:hydrobroker:concept:river-discharge",
        "http://hydro.geodab.eu/hydro-ontology/concept/78",
        "78",
        "http://codes.wmo.int/wmdr/ObservedVariableTerrestrial/171",
        "water_volume_transport_in_river_channel",
        "00060",
    ]
    assert ontology().meant_by("baseflow")[0].code("wmo") == ""
    with pytest.raises(UsageError):
        discharge.code("gemet")


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache only on Linux")
def test_the_files_are_parsed_once_and_a_bad_cache_is_harmless(tmp_path):
    def slow_imports(cache):
        code = (
            "import sys; from broker.ontology.matching import match; assert match('Flow', 'cfs');"
            "print(*{'rdflib', 'pint'} & sys.modules.keys())"
        )
        environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
        return subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=ROOT, text=True).split()

    assert [slow_imports(tmp_path), slow_imports(tmp_path)] == [["rdflib"], []]
    (table,) = tmp_path.glob("hydrobroker/*")
    table.write_text("[{", encoding="utf-8")
    assert slow_imports(tmp_path) == ["rdflib"]
    assert slow_imports(table) == ["rdflib"]  # a file, where no folder can be made
