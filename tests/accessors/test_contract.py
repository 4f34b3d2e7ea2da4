"""What every accessor of a service must do, against a provider on loopback that misbehaves."""

import re
import time
from datetime import timedelta

import pytest

from broker import ProviderError, plugins
from broker.accessors.presets import presets
from broker.accessors.service import ServiceAccessor
from tests.accessors.services import KEY, SERVICES, STATIONS, TODAY
from tests.support import http_server


@pytest.fixture(params=SERVICES)
def service(request, broker, monkeypatch):
    monkeypatch.setenv("A_KEY", KEY)
    with http_server(service := SERVICES[request.param]()) as (url, service.calls):
        broker.add_source(
            "s", request.param, url + service.path, settings={"token_env": "A_KEY"} if service.key_header else {}
        )
        assert broker.harvest("s").problems == []
        yield service


def only(trait):
    names = (
        trait.split()
        if " " in trait or trait in SERVICES
        else [name for name, each in SERVICES.items() if getattr(each, trait)]
    )
    return pytest.mark.parametrize("service", names, indirect=True)


def codes(broker):
    return {record.station.code.removeprefix("USGS-") for record in broker.search(kind="series")}


def flow(broker):
    """A station's first series of discharge, which is the daily one where there is one."""
    found = [each for each in broker.search(variable="discharge") if each.station.code.endswith("00417")]
    return min(found, key=lambda each: each.variable.statistic != "mean")


def flows(broker, **more):
    return broker.get(flow(broker), **more).river_discharge[0].values.tolist()


def days_back(*counts):
    return [TODAY - timedelta(days=count) for count in counts]


def test_every_accessor_of_a_service_is_here():
    kinds = {
        name for name in plugins.names("accessors") if issubclass(plugins.load("accessors", name), ServiceAccessor)
    }
    assert kinds - {"sql"} == SERVICES.keys()


def test_stations_come_with_their_codes_and_places_and_a_second_harvest_changes_nothing(broker, service):
    found = list(broker.search(kind="series"))
    assert {each.station.code.removeprefix(service.prefix): each.bbox[:2] for each in found} == STATIONS
    assert all(record.variable.concept for record in found)
    report = broker.harvest("s")
    assert (report.added, report.changed, report.withdrawn) == (0, 0, 0)


def test_values_come_whole_in_the_canonical_unit_on_their_own_dates_and_cut_exactly(broker, service, rows):
    first, last = days_back(20, 18)
    assert flows(broker, start=first, end=last) == [day.day for day in days_back(20, 19, 18)]
    expected = [(str(day), day.day) for day in days_back(*range(25, 0, -1))]
    assert [(each[:10], round(float(each.split()[1]), 9)) for each in rows(ids=flow(broker).id)] == expected
    assert flows(broker, start=1900, end=1901) == []


@only("hubeau geomet pegelonline")
def test_readings_say_that_only_the_last_month_is_kept(broker, service):
    dataset = broker.get(station="00417", variable="discharge", statistic="instantaneous", start=2000)
    assert dataset.river_discharge.size == 25 and "keeps only its last" in dataset.warnings


@only("counts")
def test_a_cap_splits_the_window_and_loses_and_doubles_nothing(broker, service):
    service.days, service.page, service.cap = 250, 40, 80
    assert flows(broker) == [day.day for day in days_back(*range(250, 0, -1))]


@only("counts")
def test_what_no_split_makes_whole_is_an_error(broker, service):
    service.page = service.cap = 1
    with pytest.raises(ProviderError, match="were announced|stops at its limit|[Tt]oo ?[Mm]any"):
        flows(broker)


@only("hubeau geomet sensorthings whos")
def test_a_list_that_stops_short_withdraws_nothing(broker, service):
    service.page = service.cap = 1
    assert "were announced" in str(broker.harvest("s").problems) and codes(broker) == STATIONS.keys()


@only("echoes")
def test_another_station_s_values_are_never_passed_off(broker, service):
    service.deaf = True
    with pytest.raises(ProviderError, match="other.* instead"):
        flows(broker)


@pytest.mark.parametrize("status", [413, 414])
def test_a_request_that_is_too_large_is_split(broker, service, status):
    refusals = iter([(status, ""), (status, "")])
    service.instead = lambda path: next(refusals, None)
    assert len(flows(broker)) == 25


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("<html><title>Maintenance</title></html>", "Maintenance"),
        ('{"data": [', ""),
        ('{"message": "x"}', ""),
        ("<Hello/>", ""),
        ((400, '{"message": "no"}'), "HTTP 400"),
        ((403, ""), "valid key"),
    ],
)
def test_a_broken_reply_is_never_an_empty_one_and_is_not_cached(broker, service, reply, cause):
    service.instead = lambda path: reply
    with pytest.raises(ProviderError, match=cause or None):
        flows(broker)
    report = broker.harvest("s")
    assert report.broken and cause in str(report.problems) and codes(broker) == STATIONS.keys()
    service.instead = None
    assert len(flows(broker)) == 25


def test_one_bad_station_is_named_and_is_not_withdrawn(broker, service):
    service.stations["12E3"] = (-3.0, "n/a")
    report = broker.harvest("s")
    assert "n/a" in str([report.problems, report.warnings]) and codes(broker) == STATIONS.keys()
    assert [problem.item.removeprefix(service.prefix) for problem in report.problems] in (["12E3"], [])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"stations": "7.10, 00417"}, {"7.10", "00417"}), ({"bbox": "-5,45,5,50"}, {"00417", "12E3"})],
)
def test_a_source_can_be_limited(broker, service, settings, expected):
    broker.change_source("s", settings | {"variables": service.variable})
    assert broker.harvest("s", allow_removals=True).problems == []
    assert codes(broker) == expected
    assert {record.variable.concept_name for record in broker.search(kind="series")} == {"river discharge"}


def test_check_lists_and_downloads_and_explains(broker, service, cli):
    result = cli("source", "check", "s")
    assert result.exit_code == 0 and "Downloaded 1" in result.output.replace("25 values", "1")
    broker.change_source("s", {"stations": "00417,typo"})
    assert "typo: the provider lists no such station" in cli("source", "check", "s").stderr
    service.instead = lambda path: (500, "oops")
    result = cli("source", "check", "s")
    assert result.exit_code == 1 and re.search("the listing: .*HTTP 500", result.stderr)


@only("key_header")
def test_a_key_is_asked_for_by_name_and_goes_nowhere_else(broker, service, monkeypatch):
    service.instead = lambda path: (400, f"the key {KEY} is odd")
    assert KEY not in str(broker.harvest("s").problems)
    with http_server(lambda call: (404, "")) as (other, calls):
        broker.change_source("s", {"hosts": "127.0.0.1"})
        service.instead = lambda path: (302, "", {"Location": other})
        broker.harvest("s")
    assert calls and KEY not in str(calls)
    monkeypatch.delenv("A_KEY")
    broker.change_source("s", {"hosts": ""})
    service.instead = None
    assert ("valid key" if service.prefix else "A_KEY is not set") in str(broker.harvest("s").problems)


@only("geomet")
def test_requests_keep_to_the_rate(broker, service):
    broker.change_source("s", {"rate": 20})
    moments = []
    service.instead, service.page = lambda path: moments.append(time.monotonic()), 5
    started = time.monotonic()
    flows(broker)
    assert len(moments) == 5 and moments[-1] - started >= 4 / 20


@only("hubeau")
def test_levels_in_two_altitude_systems_are_two_series(broker, service):
    dataset = broker.get(station="00417", variable="water level")
    counts = (
        int(each.count()) for each in dataset.values() if each.attrs.get("units") == "m" and "concept" in each.attrs
    )
    assert sorted(counts) == [1, 24]


@pytest.mark.parametrize("name", [name for name, each in presets().items() if each.type != "omi"])  # it has grids
def test_a_preset_gives_records_with_their_terms(broker, name, monkeypatch):
    preset = presets()[name]
    monkeypatch.setenv(preset.settings.get("token_env", "UNUSED"), KEY)
    service = SERVICES[preset.type]()
    service.key_header *= "token_env" in preset.settings
    with http_server(service) as (url, _):
        broker.add_preset("s", name, url, settings={"rate": 0, "variables": ""})
        assert broker.harvest("s").problems == []
    assert preset.url.startswith("http") and float(preset.settings["rate"]) > 0
    assert {(each.licence, each.attribution) for each in broker.search()} == {
        (preset.settings["licence"], preset.settings["attribution"])
    }


def test_a_preset_is_added_by_name(cli, broker):
    assert "Canada" in cli("source", "presets").output
    result = cli("source", "add", "fr", "--preset", "hubeau", "--url", "http://127.0.0.1:9/", "--set", "concurrency=1")
    settings = broker.state.sources.get("fr").settings
    assert (result.exit_code, settings["country"], settings["concurrency"]) == (0, "FRA", "1")
    for words in (("--preset", "atlantis"), ("--type", "wof"), ("--preset", "hubeau", "--type", "wof")):
        assert cli("source", "add", "x", *words).exit_code == 2


@pytest.mark.parametrize("type", ["hubeau", "usgs", "nwis", "kiwis", "nve", "geomet"])
def test_two_thousand_station_codes_make_no_request_too_long(broker, type, monkeypatch):
    monkeypatch.setenv("A_KEY", KEY)
    service, absent = SERVICES[type](), [f"9{each:07}" for each in range(1999)]
    with http_server(lambda call: (414, "") if len(call.path) > 8000 else service(call)) as (url, calls):
        settings = {"stations": ",".join([*absent, "00417"])} | ({"token_env": "A_KEY"} if service.key_header else {})
        broker.add_source("s", type, url + service.path, settings=settings)
        problems = broker.harvest("s").problems
    assert codes(broker) == {"00417"} and max(len(each.path) for each in calls) <= 8000
    assert {each.item.removeprefix("USGS-") for each in problems} == set(absent)
