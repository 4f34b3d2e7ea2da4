import pytest

from broker.model.errors import UsageError
from broker.model.query import Text, leaves
from broker.model.record import Kind, Record
from broker.ontology.concepts import ontology
from broker.ontology.expansion import added_concepts, expand
from broker.ontology.subjects import subjects, words_for


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("DEBIT Paraná", ["river discharge"]),
        ("niveau d'eau", ["water level"]),
        ("water temperature", ["water temperature"]),
        ("уровень", ["groundwater level", "reservoir level", "sea level", "water level"]),
        ("长江流量", ["river discharge"]),
        ("pH Rhine", ["pH"]),
        ("lead", ["lead"]),
        *(
            (place, [])
            for place in ("Paraná", "Iron Gate", "Wind River", "Sierra Nevada", "Cape Cod", "Sunshine Coast")
        ),
    ],
)
def test_a_search_is_widened_by_the_longest_labels_in_it(text, names):
    assert sorted(each.name for each in added_concepts(Text(text, literal=False))) == names
    assert added_concepts(Text(text)) == []


def test_the_rest_of_an_unspaced_search_must_still_be_found():
    found = leaves(expand(Text("长江的流量数据", literal=False)))
    assert [leaf.words for leaf in found if isinstance(leaf, Text)] == ["长江", "流量", "数据"]


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({"abstract": "Daily streamflow and water temperature"}, ["river discharge", "water temperature"]),
        ({"title": "黄河流域降水量数据集"}, ["precipitation"]),
        ({"abstract": "At this stage, cod in the lake area may lead to a flow of iron 200 m above sea level"}, []),
        ({"keywords": ("lead", "stage")}, ["lead", "water level"]),
    ],
)
def test_prose_is_tagged_only_by_telling_labels(fields, names):
    assert [ontology().concepts[uri].name for uri in subjects(Record(kind=Kind.METADATA, **fields))] == names


def test_a_remote_catalogue_is_asked_for_every_name_or_not_at_all():
    words = words_for(each.uri for each in ontology().named("water quality"))
    assert {"turbidity", "nitrate", "wassertemperatur"} <= set(words)
    assert "nitrate plus nitrite" not in words
    with pytest.raises(UsageError, match="narrower"):
        words_for(ontology().concepts)
