"""Views, tokens and private sources: what a caller must not see, in any way."""

import json

import pytest

from broker import NotFound, UsageError
from broker.model.errors import Unauthorised
from broker.model.fields import Field
from broker.model.query import Ids, InView, Not
from broker.model.record import Party
from broker.orchestrator.wanted import Wanted
from broker.registry.tokens import ANYONE, Role
from tests.support import gauge, times


@pytest.fixture(autouse=True)
def _sources(publish):
    publish(
        "a",
        gauge("00417", at=(-58, -27), parties=(Party("Itaipu"),)),
        gauge("2", "Lluvia", "mm", at=(-70, -33)),
        country="ARG",
    )
    publish("b", gauge("3", "Vazão", at=(20, 69), start="2010-03-01"), country="NO")
    publish("secret", gauge("4", at=(-58, -27)), private=True)


def stations(gate):
    return sorted(record.station.code for record in gate.records())


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ("", ["00417", "2", "3"]),
        ("whos", ["00417", "2", "3"]),
        ("whos-plata", ["00417"]),
        ("whos-arctic", ["3"]),
        ("precipitation", ["2"]),
        ("gs-view-source(b)", ["3"]),
        ("gs-view-source(secret)", []),
        ("gs-view-country(ARG)", ["00417", "2"]),
        ("gs-view-observedPropertyURI(http://hydro.geodab.eu/hydro-ontology/concept/78)", ["00417", "3"]),
        ("gs-view-and(whos,gs-view-source(a))", ["00417", "2"]),
        ("gs-view-or(gs-view-source(secret),gs-view-and(whos-plata,gs-view-source(a)),whos-arctic)", ["00417", "3"]),
    ],
)
def test_shipped_and_composed_views(broker, view, expected):
    assert stations(broker.gate(view, ANYONE)) == expected


@pytest.mark.parametrize(
    "name",
    [
        "gs-view-and()",
        "gs-view-and(whos,)",
        "gs-view-source(a))",
        "gs-view-nor(a)",
        "gs-view-or(whos),gs-view-or(whos)",
        "gs-view-and(" * 50 + "whos" + ")" * 50,
        "nothing",
        "../whos",
    ],
)
def test_a_view_name_that_makes_no_sense_is_refused(broker, name):
    with pytest.raises(UsageError):
        broker.gate(name)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("{station: [00417, 3]}", ["00417", "3"]),
        ("{country: NO}", ["3"]),
        ("{institution: itaipu}", ["00417"]),
        ("{variable: Abfluss, period: [2020, ..]}", ["00417"]),
        ("{bbox: [-60, -30, 30, 80]}", ["00417", "3"]),
        ("{within: basin.geojson}", ["2"]),
        ("{any: [{source: b}, {view: whos-plata, not: {variable: rain}}]}", ["00417", "3"]),
        ("{not: [{source: b}, {variable: rain}]}", ["00417"]),
        ("{not: {source: a, variable: rain}}", ["00417", "3"]),
        ("{all: [{text: débit}, {source: a}]}", ["00417"]),
    ],
)
def test_view_files(broker, add_view, tmp_path, where, expected):
    ring = [[-71, -34], [-69, -34], [-70, -32], [-71, -34]]
    (tmp_path / "basin.geojson").write_text(
        json.dumps({"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}})
    )
    add_view(f"id: v\nwhere: {where}")
    (tmp_path / "basin.geojson").unlink()
    assert stations(broker.gate("v", ANYONE)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id: v\nwhere: {sorce: a}", "'sorce' is not a term"),
        ("id: v\nwere: {source: a}", "'were' is not a key"),
        ("id: v\nwhere:", "expected terms"),
        ("id: v\nwhere: {any: []}", "any is empty"),
        ("id: v\nwhere: {source: a, source: b}", "stands twice"),
        ("id: v\nwhere: {period: 2020}", r"\[start, end\]"),
        ("id: v\nwhere: {within: none.geojson}", "cannot read the outline"),
        ("id: v\nwhere: {view: other}", "no view 'other'"),
        ("id: v\nprivate: maybe", "true or false"),
        ("id: whos", "ships with"),
        ("id: a/b", "cannot name"),
        ("id: [", "view.yaml"),
        ("id: v\nwhere: &loop {not: *loop}", "view.yaml"),
    ],
)
def test_a_faulty_view_file_is_refused_with_its_cause(add_view, text, cause):
    with pytest.raises(UsageError, match=cause):
        add_view(text)


def test_views_cannot_form_a_loop_or_lose_their_parts(broker, add_view):
    add_view("id: one")
    add_view("id: two\nwhere: {view: one}")
    with pytest.raises(UsageError, match="by itself"):
        add_view("id: one\nwhere: {view: two}")
    with pytest.raises(UsageError, match="used by two"):
        broker.remove_view("one")


@pytest.mark.parametrize(("view", "code"), [("whos-plata", "3"), ("whos", "4"), ("", "4")])
def test_a_series_outside_is_not_found_by_any_door(broker, view, code):
    (outside,) = broker.search(station=code)
    gate = broker.gate(view, ANYONE)
    assert gate.search(Ids((outside.id,)), limit=1).total == 0
    assert outside.source not in gate.search(Not(Ids(())), limit=0, facets=[Field.SOURCE]).facets[Field.SOURCE]
    assert "secret" not in [source.id for source in gate.sources()]
    for door in (
        lambda: gate.by_id([outside.id]),
        lambda: gate.original(outside.id),
        lambda: gate.fetch([outside.id], Wanted()),
    ):
        with pytest.raises(NotFound):
            door()


def test_a_views_period_clips_the_values_of_the_series_that_it_applies_to(broker, add_view):
    add_view("id: v\nwhere: {any: [{source: a, period: [2021-03-02, 2021-03-02]}, {source: b}]}")
    assert times(broker.get(view="v", station="00417").time, "D") == ["2021-03-02"]
    assert broker.get(
        view="gs-view-and(whos,v)", station="00417", start="2021-03-01"
    ).river_discharge.values.tolist() == [[2]]
    assert broker.get(view="v", station="3").river_discharge.values.tolist() == [[1, 2, 3]]


def test_a_private_view_needs_a_token_that_names_it(broker, add_view):
    add_view("id: club\nprivate: true\nwhere: {bbox: [-60, -30, -50, -20]}")
    for caller in (
        ANYONE,
        broker.caller(broker.add_token("other")),
        broker.caller(broker.add_token("runner", ["run"])),
    ):
        assert "club" not in [view.id for view in broker.gate("", caller).views()]
        for name in ("club", "gs-view-or(whos,club)"):
            with pytest.raises(NotFound, match="no view"):
                broker.gate(name, caller)
        with pytest.raises(NotFound):
            broker.gate("", caller).search(InView("club"), limit=1)
    assert stations(broker.gate("club", broker.caller(broker.add_token("member", views=["club"])))) == ["00417"]
    both = broker.add_token("insider", views=["club"], sources=["secret"])
    assert stations(broker.gate("club", broker.caller(both))) == ["00417", "4"]
    assert stations(broker.gate("club", broker.caller(broker.add_token("boss", ["admin"])))) == ["00417", "4"]


def test_roles(broker):
    gate = broker.gate("", broker.caller(broker.add_token("runner", ["run"])))
    gate.require(Role.RUN)
    for role in (Role.PUBLISH, Role.ADMIN):
        with pytest.raises(Unauthorised):
            gate.require(role)


def test_a_token_is_stored_hashed_and_ends_when_revoked(broker):
    secret = broker.add_token("t", sources=["secret"])
    assert not any(secret.encode() in file.read_bytes() for file in broker.home.iterdir())
    broker.revoke_token("t")
    with pytest.raises(Unauthorised):
        broker.caller(secret)


def test_a_right_does_not_pass_to_a_later_source_of_the_same_name(broker, publish):
    secret = broker.add_token("t", sources=["secret"])
    broker.remove_source("secret")
    assert stations(broker.gate()) == ["00417", "2", "3"]
    publish("secret", gauge("5"), private=True)
    assert "5" not in stations(broker.gate("", broker.caller(secret)))
