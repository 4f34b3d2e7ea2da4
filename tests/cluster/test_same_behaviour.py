"""Tests that were written for the embedded back ends, on those of a cluster."""

import random

import pytest
import shapely
from msgspec.structs import replace

from broker import Broker
from broker.model.fields import Field
from broker.model.query import EVERYTHING, And, Compare, InPolygon, Is, Lasts, Like, Text
from broker.model.record import Box, Entry
from broker.model.time import Period
from broker.registry.embedded import EmbeddedCatalogue
from tests.orchestrator.test_cache import *  # noqa: F403
from tests.registry.test_catalogue import publish as publish_to
from tests.registry.test_catalogue import some_query, some_record
from tests.sensors.test_transactions import *  # noqa: F403
from tests.workflows.conftest import engine, settings  # noqa: F401
from tests.workflows.test_messages import *  # noqa: F403

pytestmark = pytest.mark.cluster


def unstamped(records):
    return [replace(each, changed=None) for each in records]


def test_both_engines_give_the_same_in_the_same_order(broker, tmp_path):
    chance, engines = random.Random(1), (broker.catalogue, EmbeddedCatalogue(tmp_path / "own.sqlite"))
    records = [some_record(chance, number) for number in range(99)]
    records += [
        replace(some_record(chance, at), bbox=Box(*[at / 7 - 50, at / 11 - 30] * 2), ongoing=at % 2 == 0)
        for at in range(99, 400)
    ]
    records.append(replace(records[0], id="s-long", abstract="x" * 40_000 + " needle"))
    for each in engines:
        publish_to(each, records)
        publish_to(each, [], withdraw=["s-1", "s-2"])
    # The second has stations on its very edge.
    polygons = [
        shapely.Point(-10, -5).buffer(20) - shapely.box(-12, -9, -5, 0),
        shapely.Polygon([records[100].bbox[:2], records[399].bbox[:2], (170, -80)]),
    ]
    queries = [InPolygon(shapely.to_wkt(each, -1), wholly) for each in polygons for wholly in (False, True)]
    queries += [
        EVERYTHING,
        Lasts(Period(), 800),
        Like(Field.ABSTRACT, "%needle"),
        Compare(Field.START, ">=", "2003"),
        Is(Field.END, ("2004",)),
    ]
    for query in (*queries, And((Text("alpha"), Text("be*"))), *(some_query(chance) for _ in range(60))):
        for options in ({}, {"per_station": True}, {"offset": 5, "facets": [Field.COUNTRY, Field.STATION]}):
            first = [each.search(query, limit=20, **options) for each in engines]
            second = [each.search(query, limit=20, after=first[1].next, **options) for each in engines]
            for one, other in (first, second):
                assert (one.total, unstamped(one.records), one.facets, one.next) == (
                    other.total,
                    unstamped(other.records),
                    other.facets,
                    other.next,
                ), query
        for by in (None, Field.COUNTRY):
            one, other = (each.groups(query, by) for each in engines)
            assert str([each.tolist() for each in one._replace(first=one.key)]) == str(
                [each.tolist() for each in other._replace(first=other.key)]
            )
            assert unstamped(engines[0].records(one.first.tolist())) == unstamped(
                engines[1].records(other.first.tolist())
            )
        one, other = (each.history(query, Period.parse("2020"), limit=500) for each in engines)
        assert [(each.record.id, each.withdrawn) for each in one.changes] == [
            (each.record.id, each.withdrawn) for each in other.changes
        ]
        assert engines[0].shared_codes(query) == engines[1].shared_codes(query)


def test_a_publisher_that_dies_leaves_nothing_behind(broker):
    from broker.registry.cluster import draft as module

    def titles():
        return sorted(each.title for each in broker.catalogue.search(EVERYTHING, limit=9).records)

    records = [some_record(random.Random(1), number) for number in range(3)]
    publish_to(broker.catalogue, [replace(each, title="old") for each in records[:2]])
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt), broker.catalogue.draft("s") as draft:
        move = module.ClusterDraft._move
        patch.setattr(
            module.ClusterDraft,
            "_move",
            lambda *given, **changes: move(*given, **changes)
            if changes["writing"]
            else (_ for _ in ()).throw(KeyboardInterrupt),
        )
        draft.add(Entry(replace(each, title="lost")) for each in records[1:])
        draft.publish(withdraw=["s-0"])
    assert titles() == ["old", "old"]
    publish_to(broker.catalogue, [replace(records[2], id="s-9", title="new")])
    assert titles() == ["new", "old", "old"]


def test_a_broker_moves_to_the_cluster_and_back(broker, tmp_path, monkeypatch, cli, servers):
    from tests.support import gauge, store

    def facts(each):
        history = each.gate().history(EVERYTHING, Period(), limit=9).changes
        return [(one.record.id, one.withdrawn, one.withdrawn or each.gate().original(one.record.id)) for one in history]

    with monkeypatch.context() as alone:
        for name in ("STATE", "CATALOGUE", "STORAGE"):
            alone.delenv(f"HYDROBROKER_{name}_URL")
        with Broker(small := tmp_path / "small") as single:
            single.add_source(
                "s", "files", store(tmp_path / "s/a.nc", [gauge("A"), gauge("B"), gauge("C")], "netcdf").parent
            )
            single.harvest("s")
            store(tmp_path / "s/a.nc", [gauge("A"), gauge("B")], "netcdf")
            single.harvest("s")
            token, expected = single.add_token("t"), facts(single)
        assert cli("--home", small, "backup", tmp_path / "b.zip").exit_code == 0
        assert "Copied 2 records" in cli("--home", small, "catalogue", "move", index := servers.opensearch.url()).output
        alone.setenv("HYDROBROKER_CATALOGUE_URL", index)
        (small / "catalogue.sqlite").unlink()
        assert facts(Broker(small)) == expected and cli("--home", small, "catalogue", "move", "embedded").exit_code == 0
        alone.delenv("HYDROBROKER_CATALOGUE_URL")
        assert facts(Broker(small)) == expected
    assert cli("restore", tmp_path / "b.zip").exit_code == 0
    assert facts(broker) == expected and broker.caller(token).name == "t"
    assert cli("backup", tmp_path / "c.zip").exit_code == 0 == cli("restore", tmp_path / "c.zip", "--replace").exit_code
    assert facts(broker) == expected


def test_an_import_reaches_another_machine(broker, tmp_path):
    (tmp_path / "own.ttl").write_text(
        '@prefix s: <http://www.w3.org/2004/02/skos/core#> . <urn:x> a s:Concept; s:prefLabel "zorbness"@en .'
    )
    broker.import_ontology(tmp_path / "own.ttl")
    assert "urn:x" in Broker(tmp_path / "other").ontology.concepts
