import pytest
import rdflib

from broker.model.errors import FormatError, UsageError
from broker.model.options import ReadOptions
from broker.model.query import Text
from broker.ontology.augment import augment_variable
from broker.ontology.concepts import ontology
from broker.ontology.expansion import added_concepts
from broker.ontology.imports import import_names, import_skos, remove_import
from tests.ontology.support import variable, vocabulary

PREFIXES = """
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix whos: <http://hydro.geodab.eu/hydro-ontology/concept/> .
@prefix : <http://example.org/> .
"""
LOCAL = """
whos:78 a skos:Concept ; skos:prefLabel "debit air sungai"@id .
:stage a skos:Concept ; skos:exactMatch whos:11 ; skos:prefLabel "tinggi muka"@id .
whos:73 a skos:Concept ; skos:prefLabel "Evaporation, potential"@en, "penguapan potensial"@id .
:pesticides a skos:Concept ; skos:prefLabel "pesticides"@en ; skos:narrower :atrazine .
:atrazine a skos:Concept ; skos:prefLabel "atrazine"@en ; skos:narrower :pesticides .
:rival a skos:Concept ; skos:prefLabel "Discharge"@en, "Gage height"@fr .
"""


@pytest.fixture
def imported(tmp_path):
    def imported(turtle, name="local.ttl", syntax="turtle"):
        rdflib.Graph().parse(data=PREFIXES + turtle, format="turtle").serialize(
            tmp_path / name, syntax, encoding="utf-8"
        )
        return import_skos(tmp_path / name, tmp_path)

    return imported


@pytest.mark.parametrize("syntax", ["turtle", "xml", "nt"])
def test_an_import_extends_our_concepts_and_adds_its_own(imported, tmp_path, syntax):
    assert imported(LOCAL, "local.skos", syntax) == ("local.skos", 3, 3, 8)
    known = ontology(tmp_path)
    assert known is ontology(tmp_path)
    assert variable("Debit air sungai", "m3/s", known).concept_name == "river discharge"
    assert variable("Tinggi muka (cm)", "", known).concept_name == "water level"
    assert variable("Penguapan potensial", "mm", known).basis == "Evaporation, potential"
    assert variable("Atrazine", "ug/l", known).concept == "http://example.org/atrazine"
    assert known.concepts["http://example.org/atrazine"].unit == ""
    assert [each.name for each in added_concepts(Text("pesticides", literal=False), known)] == [
        "pesticides",
        "atrazine",
    ]
    assert variable("Discharge", "cfs", known).concept_name == "river discharge"
    assert not variable("Atrazine", "ug/l").concept


def test_an_import_is_replaced_and_removed_and_what_it_gave_is_taken_back(imported, tmp_path):
    imported(LOCAL)
    stored = variable("Penguapan potensial", "mm", ontology(tmp_path))
    imported(':simazine a skos:Concept ; skos:prefLabel "simazine" .')
    assert augment_variable(stored, ReadOptions(), ontology(tmp_path)) == variable("Penguapan potensial", "mm")
    assert ontology(tmp_path).meant_by("simazine")
    assert import_names(tmp_path) == ["local.ttl"]
    remove_import("local.ttl", tmp_path)
    assert ontology(tmp_path) is ontology()
    with pytest.raises(UsageError):
        remove_import("local.ttl", tmp_path)


def test_cuahsis_whole_tree_changes_no_shipped_match_or_hierarchy(imported, tmp_path):
    rows = vocabulary("cuahsi-concepts.tsv")
    imported(
        "\n".join(
            f"whos:{row['id']} skos:prefLabel {rdflib.Literal(row['label'], 'en').n3()} ; skos:broader whos:{row['parent_id'] or 1} ."
            for row in rows
        )
    )
    known = ontology(tmp_path)
    assert len(known.named("Hydrosphere")) > 4000
    assert [each.uri for each in known.named("niveau") if not each.imported] == [
        each.uri for each in ontology().named("niveau")
    ]
    for row in vocabulary("variable-names.tsv"):
        if (before := variable(row["variable"], row["unit"])).concept:
            assert variable(row["variable"], row["unit"], known) == before


@pytest.mark.parametrize(
    "content", [b"", b"not skos", b"\xff\x00\x01", b"<?xml version='1.0'?><a>", b'{"@context": "x"}']
)
def test_a_file_without_concepts_is_refused(tmp_path, content):
    (tmp_path / "bad.ttl").write_bytes(content)
    with pytest.raises(FormatError, match="bad.ttl"):
        import_skos(tmp_path / "bad.ttl", tmp_path)
    assert import_names(tmp_path) == []


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(UsageError, match="cannot read"):
        import_skos(tmp_path / "absent.ttl", tmp_path)
