"""The catalogue against a plain reading of each query, and through changes."""

import operator
import random
import subprocess
import sys
import threading
from collections import Counter
from contextlib import nullcontext
from datetime import datetime
from fnmatch import fnmatchcase
from functools import partial

import numpy as np
import pytest
import shapely
from msgspec.structs import replace

from broker import BrokerError, UsageError
from broker.model.fields import Field, Sort
from broker.model.geometry import outline
from broker.model.query import (
    EVERYTHING,
    And,
    AroundBox,
    Compare,
    Concept,
    Ids,
    InBox,
    InPolygon,
    Is,
    Like,
    Not,
    Or,
    Text,
    WordsLike,
)
from broker.model.record import Box, Entry, Kind, Record, Station, Variable
from broker.model.time import Period
from broker.registry.catalogue import Cursor
from broker.registry.cluster import ClusterCatalogue
from broker.registry.embedded import EmbeddedCatalogue
from broker.registry.embedded.matching import _points_in

WORDS = ["alpha", "beta", "gamma", "delta"]
OPERATORS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@pytest.fixture(params=["embedded", pytest.param("cluster", marks=pytest.mark.cluster)])
def opened(request, tmp_path):
    """Opens one and the same catalogue, as each process would."""
    if request.param == "embedded":
        return partial(EmbeddedCatalogue, tmp_path / "catalogue.sqlite")
    return partial(ClusterCatalogue, request.getfixturevalue("servers").opensearch.url(), nullcontext)


@pytest.fixture
def catalogue(opened):
    return opened()


def publish(catalogue, records, source="s", withdraw=()):
    with catalogue.draft(source) as draft:
        draft.add(map(Entry, records))
        return draft.publish(withdraw=withdraw)


def titled(title, **more):
    return Record(id=f"s-{title}", source="s", title=title, **more)


def found(catalogue, query):
    return {record.title for record in catalogue.search(query, limit=1000).records}


def some_box(chance):
    south, north = sorted(chance.choices(range(-90, 91, 30), k=2))
    return Box(chance.randrange(-175, 180, 50), south, chance.randrange(-175, 180, 50), north)


def some_period(chance):
    return [datetime(year, 1, 1) for year in sorted(chance.choices(range(2000, 2006), k=2))]


def some_record(chance, number):
    start, end = some_period(chance)
    box = some_box(chance)
    return Record(
        id=f"s-{number}",
        source="s",
        title=" ".join(chance.sample(WORDS, 2)),
        abstract=chance.choice(WORDS),
        bbox=chance.choice([None, box, Box(box.west, box.south, box.west, box.south)]),
        start=start,
        end=end,
        station=Station(str(number // 3), country=chance.choice(["", "FRA", "BRA"])),
    )


def some_query(chance, depth=0):
    kinds = [
        lambda: Text(" ".join(chance.sample(WORDS, chance.choice([1, 2])))),
        lambda: InBox(some_box(chance), chance.random() < 0.5),
        lambda: Period(*some_period(chance)),
        lambda: Is(Field.COUNTRY, (chance.choice(["FRA", "BRA", "ITA"]),)),
        lambda: AroundBox(some_box(chance)),
        lambda: Compare(Field.COUNTRY, chance.choice(list(OPERATORS)), chance.choice(["bra", "C", "FRA"])),
        lambda: Like(Field.TITLE, chance.choice(["%a b%", "G%", "%_lta", "beta", "%l%l%"])),
        lambda: WordsLike(chance.choice(["%ta", "a% g%", "_eta", "%mm%"])),
        lambda: Ids(tuple(f"s-{number}" for number in chance.sample(range(99), chance.choice([3, 40])))),
    ]
    if depth < 2:
        kinds += [
            lambda kind=kind: kind(tuple(some_query(chance, depth + 1) for _ in range(2))) for kind in (And, Or) * 2
        ]
        kinds += [lambda: Not(some_query(chance, depth + 1))]
    return chance.choice(kinds)()


def degrees(box):
    """The whole longitudes and latitudes that a box covers."""
    return {x % 360 for x in range(int(box.west), int(box.east) + 1 + 360 * (box.west > box.east))}, set(
        range(int(box.south), int(box.north) + 1)
    )


def fits(text, pattern):
    return fnmatchcase(text, pattern.lower().replace("%", "*").replace("_", "?"))


def holds(query, record):
    match query:
        case And(parts) | Or(parts):
            return (all if isinstance(query, And) else any)(holds(part, record) for part in parts)
        case Not(part):
            return not holds(part, record)
        case Text(words):
            return set(words.split()) <= {*record.title.split(), record.abstract}
        case InBox(box, wholly):
            pairs = zip(degrees(record.bbox), degrees(box), strict=True) if record.bbox else None
            return bool(pairs) and all(mine <= theirs if wholly else mine & theirs for mine, theirs in pairs)
        case AroundBox(box):
            return bool(record.bbox) and all(map(operator.ge, degrees(record.bbox), degrees(box)))
        case Compare(_, relation, value):
            return bool(record.station.country) and OPERATORS[relation](record.station.country.lower(), value.lower())
        case Like(_, pattern):
            return fits(record.title, pattern)
        case WordsLike(pattern):
            words = [*record.title.split(), record.abstract]
            return all(any(fits(word, part) for word in words) for part in pattern.split())
        case Period(start, end):
            return record.start <= end and record.end >= start
        case Is(_, values):
            return record.station.country in values
        case Ids(values):
            return record.id in values


def pages(catalogue, query, size, **options):
    after = None
    while True:
        page = catalogue.search(query, limit=size, after=after, **options)
        yield page.records
        if not page.next:
            return
        after = Cursor.parse(str(page.next))


@pytest.mark.parametrize("seed", range(4))
def test_counts_facets_and_pages_match_a_plain_reading_through_random_changes(catalogue, seed):
    chance, truth = random.Random(seed), {}
    for size in (70, 9, 3, 1, 1, 30, 2):
        records = [some_record(chance, number) for number in chance.sample(range(99), size)]
        gone = set(chance.sample(sorted(truth), len(truth) // 5)) - {record.id for record in records}
        publish(catalogue, records, withdraw=gone)
        truth = {id: record for id, record in truth.items() if id not in gone} | {
            record.id: record for record in records
        }
        for query in (EVERYTHING, *(some_query(chance) for _ in range(12))):
            expected = {id: record for id, record in truth.items() if holds(query, record)}
            ordered = sorted(expected.values(), key=lambda record: record.title)
            ordered.sort(key=lambda record: record.station.country, reverse=True)
            page = catalogue.search(query, limit=9, offset=3, order=[Sort(Field.COUNTRY, True), Sort(Field.TITLE)])
            assert [(each.station.country, each.title) for each in page.records] == [
                (each.station.country, each.title) for each in ordered[3:12]
            ]
            page = catalogue.search(query, limit=100, facets=[Field.COUNTRY])
            assert (page.total, {each.id: replace(each, changed=None) for each in page.records}) == (
                len(expected),
                expected,
            ), query
            assert page.facets[Field.COUNTRY] == Counter(
                filter(None, (each.station.country for each in expected.values()))
            )
            assert sum(pages(catalogue, query, 7), []) == page.records
            assert catalogue.search(query, limit=5, offset=4).records == page.records[4:9]
            stations = [
                record.station.code for records in pages(catalogue, query, 4, per_station=True) for record in records
            ]
            assert sorted(stations) == sorted({record.station.code for record in expected.values()})
            assert catalogue.search(query, limit=0, per_station=True).total == len(stations)


@pytest.mark.parametrize(
    ("words", "title"),
    [
        ("jundiai", "Rio JUNDIAÍ"),
        ("lodz", "Łódź"),
        ("лена", "р. Лена"),
        ("长江", "长江流量站"),
        ("流", "长江流量站"),
        ("流量站", "长江流量站"),
        ("เจ้าพระยา", "แม่น้ำเจ้าพระยา"),
        ("गंगा", "गंगा नदी"),
        ("한강", "한강대교"),
        ("jund*", "Rio JUNDIAÍ"),
        ("eau", "hauteur d'eau"),
        ('"eau" (d)', "hauteur d'eau"),
    ],
)
def test_text_is_found_in_any_script_whatever_its_case_and_accents(catalogue, words, title):
    publish(catalogue, [titled(title), titled("something else"), titled("江量")])
    assert found(catalogue, Text(words)) == {title}


@pytest.mark.parametrize("words", ["*", "%", "' OR 1=1 --", "som"])
def test_text_is_only_ever_text(catalogue, words):
    publish(catalogue, [titled("something else")])
    assert found(catalogue, Text(words)) == set()


def test_a_word_in_the_title_ranks_first(catalogue):
    publish(catalogue, [*(titled(f"other {n}", abstract="rhine") for n in range(9)), titled("Rhine")])
    assert catalogue.search(Text("rhine"), limit=1).records[0].title == "Rhine"


def test_codes_match_exactly_and_names_loosely(catalogue):
    publish(
        catalogue,
        [titled(code, station=Station(code), variable=Variable(name="Débit")) for code in ("00417", "417", "a", "A")],
    )
    assert found(catalogue, Is(Field.STATION, ("00417", "s:a"))) == {"00417", "a"}
    assert len(found(catalogue, Is(Field.VARIABLE, ("DEBIT",)))) == 4


def test_boxes_and_polygons_cross_180_degrees(catalogue):
    places = {"east": (175, 175), "west": (-175, -175), "zero": (0, 0), "across": (178, -178), "wide": (100, -100)}
    publish(
        catalogue,
        [titled(name, bbox=Box(west, 1, east, 2 if west != east else 1)) for name, (west, east) in places.items()],
    )
    ring = [[170, 0], [190, 0], [190, 9], [170, 9], [170, 0]]
    for query in (InBox(Box(170, 0, -170, 9)), outline({"type": "Polygon", "coordinates": [ring]})):
        assert found(catalogue, query) == {"east", "west", "across", "wide"}


def test_a_polygons_hole_is_outside_it(catalogue):
    publish(catalogue, [titled(str(x), bbox=Box(x, 5, x, 5)) for x in (0, 1, 5, 11)])
    assert found(catalogue, InPolygon((shapely.box(0, 0, 10, 10) - shapely.box(4, 4, 6, 6)).wkt)) == {"0", "1"}


@pytest.mark.parametrize("seed", range(3))
def test_the_grid_over_a_polygon_changes_no_answer(seed):
    chance = np.random.default_rng(seed)
    polygon = shapely.union_all(
        shapely.buffer(shapely.points(chance.uniform(0, 50, (60, 2))), chance.uniform(0.05, 6, 60), 2)
    )
    west, south, east, north = polygon.bounds
    x, y = chance.uniform(west, east, 60_000), chance.uniform(south, north, 60_000)
    shapely.prepare(polygon)
    assert np.array_equal(_points_in(polygon, x, y), shapely.intersects_xy(polygon, x, y))


def test_periods_of_ongoing_and_undated_records(catalogue):
    span = {"start": datetime(2020, 1, 1), "end": datetime(2020, 5, 1)}
    publish(
        catalogue,
        [
            titled("closed", **span),
            titled("ongoing", ongoing=True, **span),
            titled("undated"),
            titled("document", kind=Kind.METADATA),
        ],
    )
    assert found(catalogue, Period.parse("2020-05-09")) == {"ongoing", "undated"}


def test_a_filter_that_the_engine_cannot_apply_is_refused(catalogue):
    publish(catalogue, [titled("a")])
    with pytest.raises(UsageError, match="cannot apply"):
        catalogue.search(Concept("rain"), limit=1)


def test_no_record_repeats_or_disappears_when_others_come_and_go_between_pages(catalogue):
    publish(catalogue, [titled(f"river {n}") for n in range(40)])
    seen = []
    for number, records in enumerate(pages(catalogue, Text("river"), 6)):
        seen += [record.title for record in records]
        publish(catalogue, [titled(f"river new {number} {n}") for n in range(3)], withdraw=[records[0].id])
    assert sorted(title for title in seen if "new" not in title) == sorted(f"river {n}" for n in range(40))


def test_an_unchanged_record_is_not_a_change(catalogue):
    publish(catalogue, [titled("a"), titled("b")])
    assert publish(catalogue, [titled("a"), replace(titled("b"), abstract="new"), titled("c")]) == (1, 1, 0)


def test_searches_go_on_during_a_harvest_and_see_all_of_it_or_none(catalogue, opened):
    publish(catalogue, [titled(str(n), abstract="old") for n in range(3000)])
    harvest = threading.Thread(
        target=publish, args=(catalogue, [titled(str(n), abstract="new") for n in range(20_000)])
    )
    other, seen = opened(), []
    harvest.start()
    while not seen or seen[-1] != (20_000, {"new"}):
        alive = harvest.is_alive()
        page = other.search(EVERYTHING, limit=20)
        seen.append((page.total, {record.abstract for record in page.records}))
        assert seen[-1] in ((3000, {"old"}), (20_000, {"new"}))
        assert alive or page.total == 20_000
    harvest.join()
    assert seen[0] == (3000, {"old"})


def test_a_process_that_dies_while_publishing_leaves_the_catalogue_whole(tmp_path):
    publish(catalogue := EmbeddedCatalogue(tmp_path / "catalogue.sqlite"), [titled("kept")])
    script = """
import os, sys, pathlib
from broker.model.record import Entry, Record
from broker.registry.embedded import EmbeddedCatalogue, draft
draft.write_segment = lambda *_: os._exit(9)
with EmbeddedCatalogue(pathlib.Path(sys.argv[1])).draft("s") as new:
    new.add(Entry(Record(id=f"s-{n}", source="s")) for n in range(9))
    new.publish(withdraw=new.absent())
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "catalogue.sqlite"]).returncode == 9
    assert found(catalogue, EVERYTHING) == {"kept"}


def test_a_catalogue_from_a_newer_release_is_refused(catalogue, opened):
    if isinstance(catalogue, ClusterCatalogue):
        catalogue._server.call("POST", "-log/_update/head", {"doc": {"format": 99}})
    else:
        with catalogue._database.connect() as database:
            database.execute("PRAGMA user_version = 99")
    with pytest.raises(BrokerError, match="newer"):
        opened()


@pytest.mark.parametrize("seed", range(3))
def test_patterns_among_many_texts(catalogue, seed):
    chance = random.Random(seed)
    titles = {"".join(chance.choices("abcdł", k=chance.randint(1, 6))) for _ in range(600)}
    publish(catalogue, list(map(titled, titles)))
    for _ in range(100):
        pattern = "".join(chance.choices("aabbccddłł%%%_", k=chance.randint(0, 6)))
        assert found(catalogue, Like(Field.TITLE, pattern, True)) == {title for title in titles if fits(title, pattern)}
