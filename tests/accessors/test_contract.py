"""What every accessor of a national service must do, and what each makes of its provider's recorded replies."""

import json
from datetime import timedelta

import numpy as np
import pytest
from msgspec.structs import replace

from broker import ProviderError
from broker.accessors.presets import presets
from broker.model.time import Period
from tests.accessors.services import SERVICES, STATIONS, TODAY
from tests.support import http_server


@pytest.fixture(params=SERVICES)
def service(request, broker):
    with http_server(service := SERVICES[request.param]()) as (url, _):
        broker.add_preset("s", request.param, url)
        assert broker.harvest("s").problems == []
        yield service


def paged_only(test):
    return pytest.mark.parametrize("service", [name for name, each in SERVICES.items() if each.paged], indirect=True)(
        test
    )


def codes(broker):
    return {record.station.code for record in broker.search()}


def flows(broker, **more):
    """Those of a station's first series of discharge, which is the daily one where there is one."""
    record = min(
        broker.search(station="00417", variable="discharge"), key=lambda each: each.variable.statistic != "mean"
    )
    return broker.get(record, **more).river_discharge[0].values.tolist()


def days_back(*counts):
    return [TODAY - timedelta(days=count) for count in counts]


def test_every_preset_has_a_service_here():
    assert presets().keys() == SERVICES.keys()


def test_stations_come_with_their_codes_places_and_licence_and_a_second_harvest_changes_nothing(broker, service):
    assert {record.station.code: record.bbox[:2] for record in broker.search()} == STATIONS
    assert all(record.licence and record.attribution and record.variable.concept for record in broker.search())
    report = broker.harvest("s")
    assert (report.added, report.changed, report.withdrawn) == (0, 0, 0)


def test_values_come_whole_in_the_canonical_unit_and_cut_exactly(broker, service):
    first, last = days_back(20, 18)
    assert flows(broker, start=first, end=last) == [day.day for day in days_back(20, 19, 18)]
    assert flows(broker) == [day.day for day in days_back(*range(25, 0, -1))]
    assert flows(broker, start=1900, end=1901) == []


def test_readings_say_that_only_the_last_month_is_kept(broker, service):
    dataset = broker.get(station="00417", variable="discharge", statistic="instantaneous", start=2000)
    assert dataset.river_discharge.size == 25 and "keeps only its last" in dataset.warnings


@paged_only
def test_a_silent_cap_splits_the_window_and_loses_and_doubles_nothing(broker, service, rows):
    service.days, service.page, service.cap = 250, 40, 80
    expected = [f"{day} {day.day}" for day in days_back(*range(250, 0, -1))]
    assert rows(station="00417", variable="discharge", statistic="mean") == expected


@paged_only
def test_what_no_split_makes_whole_is_an_error(broker, service):
    service.page = service.cap = 1
    with pytest.raises(ProviderError, match="were announced"):
        flows(broker)
    assert "were announced" in str(broker.harvest("s").problems) and codes(broker) == STATIONS.keys()


@paged_only
def test_another_station_s_values_are_never_passed_off(broker, service):
    service.deaf = True
    with pytest.raises(ProviderError, match="station other"):
        flows(broker)


def test_a_request_that_is_too_large_is_split(broker, service):
    refusals = iter([(413, ""), (413, "")])
    service.instead = lambda path: next(refusals, None)
    assert len(flows(broker)) == 25


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("<html><title>Maintenance</title></html>", "Maintenance"),
        ('{"data": [', "not whole JSON"),
        ('{"error": "x"}', "not as documented"),
        ((400, '{"message": "no"}'), "HTTP 400"),
        ((404, ""), "HTTP 404"),
    ],
)
def test_a_broken_reply_is_never_an_empty_one(broker, service, reply, cause):
    service.instead = lambda path: reply
    with pytest.raises(ProviderError, match=cause):
        flows(broker)
    assert cause in str(broker.harvest("s").problems) and codes(broker) == STATIONS.keys()


def test_one_bad_station_is_named_and_stays_as_it_was(broker, service):
    service.stations["12E3"] = (-3.0, "n/a")
    assert [problem.item for problem in broker.harvest("s").problems] == ["12E3"] and codes(broker) == STATIONS.keys()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"stations": "7.10, 00417"}, {"7.10", "00417"}), ({"bbox": "-5,45,5,50"}, {"00417", "12E3"})],
)
def test_a_source_can_be_limited(broker, service, settings, expected):
    broker.change_source("s", settings | {"variables": "Q,DISCHARGE"})
    broker.harvest("s", allow_removals=True)
    assert codes(broker) == expected and {record.variable.concept_name for record in broker.search()} == {
        "river discharge"
    }


def test_check_lists_and_downloads_and_explains(broker, service, cli):
    result = cli("source", "check", "s")
    assert result.exit_code == 0 and "Downloaded 1" in result.output
    broker.change_source("s", {"stations": "00417,typo"})
    assert "typo: the provider lists no such station" in cli("source", "check", "s").stderr
    service.instead = lambda path: (500, "oops")
    result = cli("source", "check", "s")
    assert result.exit_code == 1 and "the listing: the reply is HTTP 500: oops" in result.stderr


@pytest.mark.parametrize("service", ["hubeau"], indirect=True)
def test_levels_in_two_altitude_systems_are_two_series(broker, service):
    dataset = broker.get(station="00417", variable="water level")
    assert sorted(
        int(each.count()) for each in dataset.values() if each.attrs.get("units") == "m" and "concept" in each.attrs
    ) == [1, 24]


def test_a_preset_is_added_by_name(cli, broker):
    assert "Canada" in cli("source", "presets").output
    assert (
        cli(
            "source", "add", "fr", "--preset", "hubeau", "--url", "http://127.0.0.1:9/", "--set", "concurrency=1"
        ).exit_code
        == 0
    )
    settings = broker.state.sources.get("fr").settings
    assert (settings["country"], settings["concurrency"]) == ("FRA", "1")
    for words in (("--preset", "atlantis"), ("--type", "wof"), ("--preset", "hubeau", "--type", "wof")):
        assert cli("source", "add", "x", *words).exit_code == 2


def replaying(corpus, replies):
    """The recordings are one page of many, so each is served as the whole."""

    def answer(call):
        reply = json.loads((corpus / next(name for part, name in replies.items() if part in call.path)).read_bytes())
        return json.dumps(reply | {"count": len(reply["data"]), "next": None} if "data" in reply else reply)

    return http_server(answer)


@pytest.mark.parametrize(
    ("preset", "listing", "name", "station", "variables"),
    [
        *(
            ("hubeau", "france-hubeau/referentiel-stations.json", f"france-hubeau/{name}.json", "K447001001", [code])
            for name, code in [
                ("obs_elab-QmnJ", "QmnJ"),
                ("observations_tr-H", "H"),
                ("observations_tr-Q", "Q"),
                ("observations_tr-by-site", "Q"),
            ]
        ),
        (
            "geomet",
            "canada-geomet/hydrometric-stations.json",
            "canada-geomet/hydrometric-daily-mean.json",
            "02GA010",
            ["LEVEL", "DISCHARGE"],
        ),
    ],
)
def test_recorded_values(corpus, broker, preset, listing, name, station, variables):
    expected = json.loads((corpus / "expected.json").read_bytes())[name]["series"]
    with replaying(corpus, {"stations": listing, "": name}) as (url, _):
        broker.add_preset("s", preset, url)
        assert not broker.harvest("s").problems
        accessor = broker._providers.of(broker.state.sources.get("s")).accessor
        for code, truth in zip(variables, expected, strict=False):
            record = min(
                broker.search(variable=code),
                key=lambda each: (each.variable.code != code, each.variable.statistic != "mean"),
            )
            # Without its limit of a month, as the recording is older.
            record = replace(record, station=replace(record.station, code=station), access={})
            (series,) = accessor.fetch(record, Period())
            assert (len(series), series.value.sum()) == (truth["count"], pytest.approx(truth["sum"]))
            assert series.time[[0, -1]].tolist() == [
                np.datetime64(truth[edge].rstrip("Z"), "us").item() for edge in ("first", "last")
            ]


def test_recorded_german_stations(corpus, broker):
    with replaying(corpus, {"": "germany-pegelonline/stations-excerpt.json"}) as (url, _):
        broker.add_preset("s", "pegelonline", url)
        broker.harvest("s")
    found = {
        (each.station.code, each.variable.concept_name, each.variable.unit, each.variable.step)
        for each in broker.search()
    }
    assert found == {
        *(("42800502", "water level", "cm", "PT15M"), ("42800310", "water level", "m", "PT15M")),
        *(("42800309", "water level", "cm", "PT15M"), ("42800309", "river discharge", "m3 s-1", "PT15M")),
    }
