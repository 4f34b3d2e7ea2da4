from datetime import UTC, datetime

import numpy as np
import pytest
from msgspec.structs import replace

from broker import UsageError
from broker.model.fields import Field
from broker.model.geometry import outline
from broker.model.query import And, Ids, Is, Not, Or, Text, admits
from broker.model.record import Box, Statistic
from broker.model.series import infer_step, join
from broker.model.text import fold
from broker.model.time import Period, parse_duration
from tests.support import gauge, times


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        ("Jundiaí", "jundiai"),
        ("Łódź", "lodz"),
        ("Vannføring", "vannforing"),
        ("ЛЁНА", "лена"),
        ("Straße", "strasse"),
        ("İZMİR", "izmir"),
        ("Ἕβρος", "εβροσ"),
        ("l’eau_2", "l eau 2"),
        ("ｍ³", "m3"),
        ("النِّيل", "النيل"),
    ],
)
def test_folding(text, folded):
    assert fold(text) == folded


@pytest.mark.parametrize(
    ("text", "iso"),
    [
        ("1D", "P1D"),
        ("PT24H", "P1D"),
        ("daily", "P1D"),
        ("15min", "PT15M"),
        ("60 minutes", "PT1H"),
        ("12 month", "P1Y"),
        ("p1m", "P1M"),
        ("0 day", ""),
        ("1 s", "PT1S"),
    ],
)
def test_a_duration_has_one_spelling(text, iso):
    assert str(parse_duration(text)) == iso


@pytest.mark.parametrize("text", ["1M", "soon", "-P1D", "0.5 month", "P99999999999D"])
def test_what_is_not_a_duration_is_refused(text):
    with pytest.raises(UsageError):
        parse_duration(text)


@pytest.mark.parametrize(
    ("bound", "first", "last"),
    [
        ("2020", "2020-01-01", "2020-12-31"),
        (2020, "2020-01-01", "2020-12-31"),
        ("2020-02", "2020-02-01", "2020-02-29"),
        ("2021-03-01", "2021-03-01", "2021-03-01"),
        ("9999", "9999-01-01", "9999-12-31"),
    ],
)
def test_a_plain_date_stands_for_the_whole_of_it(bound, first, last):
    period = Period.parse(bound, bound)
    assert (str(period.start), str(period.end)) == (f"{first} 00:00:00", f"{last} 23:59:59.999999")


def test_bounds_keep_their_zone_and_their_order():
    assert Period.parse("2021-03-01T01:00+01:00").start == datetime(2021, 3, 1, tzinfo=UTC)
    for start, end in (("2021", "2020"), ("03/04/2021", None), ("2021-02-30", None), ("0001-01-01T00:00+01:00", None)):
        with pytest.raises(UsageError):
            Period.parse(start, end)


@pytest.mark.parametrize("sides", ["1,2,3", "a,b,c,d", "0,50,10,40", "0,0,200,10", "nan,0,1,1", 5])
def test_what_is_not_a_box_is_refused(sides):
    with pytest.raises(UsageError, match="box"):
        Box.parse(sides)


@pytest.mark.parametrize(
    ("geojson", "cause"),
    [
        ({"type": "Point", "coordinates": [0, 0]}, "no polygon"),
        ({"type": "Polygon", "coordinates": [[[4e5, 5e6], [5e5, 5e6], [5e5, 6e6], [4e5, 5e6]]]}, "WGS 84"),
        ({"type": "Polygon", "coordinates": [[[170, 0], [-170, 0], [-170, 9], [170, 0]]]}, "either way"),
        ({"type": "FeatureCollection", "features": []}, "no polygon"),
        ([1, 2], "not valid"),
    ],
)
def test_an_outline_that_could_mislead_is_refused(geojson, cause):
    with pytest.raises(UsageError, match=cause):
        outline(geojson)


def test_an_id_follows_what_the_provider_declares_and_nothing_else():
    record = gauge("a,b:c/d").record
    assert record.identified("s").id == "s-6b6117172339429727dc"  # users keep ids, so they must not change
    renamed = replace(record, title="x", variable=replace(record.variable, concept="c", unit="m", name="other"))
    assert renamed.identified("s").id == record.identified("s").id
    others = [
        replace(record, method="2"),
        replace(record, quality_level="1"),
        replace(record, variable=replace(record.variable, statistic=Statistic.MAXIMUM)),
    ]
    assert len({each.identified("s").id for each in [record, *others]} | {record.identified("t").id}) == 5


@pytest.mark.parametrize(
    ("stamps", "step"),
    [
        (["2021-01-01", "2021-01-02", "2021-01-03", "2021-02-09"], "P1D"),
        (["2021-01-31", "2021-02-28", "2021-03-31"], "P1M"),
        (["2019-01-01", "2020-01-01", "2021-01-01"], "P1Y"),
        (["2021-01-01T00:00", "2021-01-01T00:07", "2021-01-01T00:20"], ""),
        (["2021-01-01"], ""),
    ],
)
def test_a_step_is_inferred_only_from_regular_times(stamps, step):
    assert str(infer_step(np.array(stamps, "M8[us]"))) == step


def test_a_newer_piece_replaces_its_whole_window_withdrawn_values_included():
    newer = gauge(values=[20, 30, 40], start="2021-03-02")
    joined = join([gauge(values=[1, 2, 3, 4, 5]), newer.take(np.array([0, 2]))])
    assert joined.value.tolist() == [1, 20, 40, 5]
    assert times(joined.time, "D")[2] == "2021-03-04"


def test_which_sources_a_query_can_reach():
    a = Is(Field.SOURCE, ("a",))
    assert [admits(query, "b") for query in (a, Not(a), And((a, Text("x"))), Or((a, Text("x"))), Ids(("a-12",)))] == [
        False,
        True,
        False,
        None,
        False,
    ]
