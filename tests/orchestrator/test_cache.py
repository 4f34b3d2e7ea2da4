"""The cache, and what is learned as values pass through."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

from broker import Broker, NotFound, PartialResult, ProviderError
from tests.provider import DAY, Gauge, daily, regular
from tests.support import serving

TODAY = np.datetime64(datetime.now(UTC).date())


@pytest.fixture
def later(monkeypatch):
    """Moves the clock on."""
    real, ahead = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real() + ahead[0])
    return lambda minutes=0, days=0: ahead.__setitem__(0, ahead[0] + 60 * minutes + 86400 * days)


def failing(code):
    return 500, "<html><title>Maintenance</title></html>"


def test_only_what_is_lacking_is_fetched_even_by_another_process(broker, provide, rows):
    service = provide(daily("A", "2020-01-01", range(366)))
    rows(station="A", start="2020-03", end="2020-04")
    with Broker() as other:
        assert other.get(
            station="A", start="2020-03-31", end="2020-04-01", unit="L/s"
        ).river_discharge.values.tolist() == [[90_000, 91_000]]
    assert rows("value", station="A", start="2020-02", end="2020-05") == list(map(str, range(31, 152)))
    assert [window for _, *window in service.asked[1:]] == [["2020-01-29", "2020-03-03"], ["2020-04-28", "2020-06-03"]]


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_requests_gives_what_no_cache_would(provide, rows, later, seed):
    chance = random.Random(seed)
    gauges = [
        daily("D", TODAY - 80 * DAY, range(80), zone="+10:00"),
        Gauge("H", regular(TODAY - 80 * DAY, 300, range(380), "-03:00")),
    ]
    provide(*gauges)
    provide(*gauges, source="plain", cache="false")
    for _ in range(12):
        later(minutes=chance.choice([0, 10, 6000]))
        start, end = (
            f"{TODAY - days * DAY}{chance.choice(['', 'T22:00-05:00'])}"
            for days in sorted(chance.sample(range(0, 90, 2), 2), reverse=True)
        )
        asked = {
            "start": chance.choice([start, None]),
            "end": chance.choice([end, None]),
            "every": chance.choice([None, "1D"]),
        }
        for code in "DH":
            cached, plain = (
                rows("time value flags start end history", station=f"{source}:{code}", **asked)
                for source in ("s", "plain")
            )
            assert cached == plain


def test_recent_days_expire_soon_and_old_ones_too(provide, rows, later):
    service = provide(gauge := daily("A", TODAY - 100 * DAY, [480] * 100))
    rows(station="A")
    gauge.points = dict.fromkeys(gauge.points, 4.8)
    assert set(rows("value", station="A")) == {"480"} and len(service.asked) == 1
    later(minutes=6)
    assert rows("value", station="A") == ["480"] * 70 + ["4.8"] * 30 and service.asked[1][1] == str(TODAY - 33 * DAY)
    assert datetime.fromisoformat(rows("retrieved", station="A")[0]) <= datetime.now(UTC)  # that of its oldest part
    later(days=7)
    assert set(rows("value", station="A")) == {"4.8"} and len(service.asked) == 3


def test_refresh_and_a_change_of_settings_go_to_the_provider(broker, provide, rows):
    provide(gauge := daily("A", "2020-01-01", [1, 2]))
    rows(station="A")
    gauge.points = regular("2020-01-01", 1440, [1, 3])
    assert rows("value", station="A", refresh=True) == rows("value", station="A") == ["1", "3"]
    broker.change_source("s", {"nodata": "3"})
    assert rows("value", station="A") == ["1", ""]


def test_a_client_can_ask_what_has_changed(provide, rows):
    provide(gauge := daily("A", "2020-01-01", [480, 2, 3, 4]))
    assert len(rows(station="A", changed_since="2020")) == 4
    pulled = datetime.now(UTC)
    assert rows(station="A", changed_since=pulled, refresh=True) == []
    gauge.points = regular("2020-01-01", 1440, [4.8, 2, 3, (4, 'qualifiers="A"'), 5])
    del gauge.points["2020-01-03T00:00:00Z"]
    expected = ["2020-01-01 4.8 revised", "2020-01-03 withdrawn", "2020-01-04 4 A revised", "2020-01-05 5"]
    assert rows("time value flags", station="A", changed_since=pulled, refresh=True) == expected
    assert rows("time value flags", station="A", changed_since=pulled, refresh=True) == expected  # for another client
    assert rows("time", station="A") == [f"2020-01-0{day}" for day in (1, 2, 4, 5)]
    assert rows(station="A", changed_since=datetime.now(UTC)) == []


def test_in_an_outage_it_answers_and_says_that_it_is_stale(broker, provide, rows, later, cli, tmp_path):
    service = provide(daily("A", "2020-01-01", range(60)))
    asked = {"station": "A", "start": "2020-01", "end": "2020-01"}
    fresh = rows("value retrieved", **asked)
    service.instead = failing
    later(days=8)
    assert rows("value retrieved", **asked) == fresh and "STALE: fetched at" in rows("warnings", **asked)[0]
    with pytest.warns(UserWarning, match="providers failed"):
        assert "Maintenance" in broker.get(**asked).warnings
    assert (
        "STALE"
        in cli("get", "--station", "A", "--start", "2020-01", "--end", "2020-01", "-o", tmp_path / "q.nc").stderr
    )
    assert json.loads((tmp_path / "q.nc.manifest.json").read_bytes())["outcomes"] == {"stale": 1}
    with serving(broker) as http:
        query = "/om-api/observations?includeData=true&beginPosition=2020-01&endPosition=2020-01"
        assert http.get(query).json()["stale"] and http.get(f"{query}&format=csv").headers["X-Stale"] == "true"
        assert http.get(f"{query}&useCache=false").status_code == 502
    with pytest.raises(PartialResult, match="the cache lacks 2020-02-01/2020-02-29"):
        rows(**asked | {"end": "2020-02"})


def test_a_failure_is_never_cached_and_an_empty_answer_is(provide, rows):
    service = provide(daily("A", "2020-01-01", [1]))
    service.instead = failing
    with pytest.raises(ProviderError):
        rows(station="A", start=2020, end=2020)
    service.instead = None
    assert rows(station="A", start=2020, end=2020) == ["2020-01-01 1"]
    assert (
        rows(station="A", start=2010, end=2010) == rows(station="A", start=2010, end=2010) == []
        and len(service.asked) == 3
    )


def test_identical_requests_share_one_call_and_cached_ones_do_not_wait_for_it(broker, provide):
    service = provide(daily("A", "2020-01-01", [1, 2]), daily("B", "2020-01-01", [3]), concurrency=4)
    broker.get(station="B")
    reached, release = threading.Event(), threading.Event()
    service.instead = lambda *_: reached.set() or not release.wait(30)
    with ThreadPoolExecutor(8) as pool:
        waiting = [pool.submit(broker.get, station="A") for _ in range(8)]
        assert reached.wait(30) and broker.get(station="B").river_discharge.item() == 3
        assert not any(each.done() for each in waiting)
        release.set()
        assert all(each.result().river_discharge.values.tolist() == [[1, 2]] for each in waiting)
    assert [code for code, *_ in service.asked] == ["B", "A"]


def test_the_least_used_give_way_at_the_cap(broker, provide, rows, later):
    numbers = np.random.default_rng(0).random(1000)
    service = provide(*(daily(code, "2010-01-01", numbers) for code in "ABC"))
    broker.cache.most_bytes = 20_000
    for code in "ABACAB":
        later(minutes=1)
        assert len(rows(station=code, end=2015)) == 1000
    assert [code for code, *_ in service.asked] == list("ABCB")


def test_a_source_that_is_removed_leaves_no_values_for_its_namesake(broker, provide, rows):
    service = provide(gauge := daily("A", "2020-01-01", [1]))
    rows(station="A")
    url, gauge.points = broker.state.sources.get("s").url, regular("2020-01-01", 1440, [2])
    broker.remove_source("s")
    broker.add_source("s", "wof", url)
    broker.harvest("s")
    assert rows("value", station="A") == ["2"] and len(service.asked) == 2


def test_completeness_is_learned_and_unknown_is_not_zero(broker, provide, cli):
    days = 10958
    provide(
        daily("full", "1991-01-01", [1] * days),
        daily("holed", "1991-01-01", [-9999 if day % 5 == 0 else 1 for day in range(days)]),
        daily("young", "2011-01-01", [1] * 3653),
    )
    wanted = {"start": 1991, "end": 2020, "min_complete": "90%"}

    def found(**filters):
        return {each["station"]["code"]: each["completeness"] for each in broker.search(**filters).to_json()["records"]}

    assert found(**wanted) == found(min_years=30) == {"full": None, "holed": None}
    broker.get(station="holed", start=1991, end=1995)
    assert found(**wanted) == {"full": None, "holed": None} and found(start=1991, end=1995)["holed"] == 0.8
    dataset = broker.get(**wanted)
    assert dataset.station.values.tolist() == ["full"] and "80.0% complete" in dataset.passed_over
    assert found(**wanted) == found(min_years=30, min_complete=0.9) == {"full": 1}
    assert "80%" in cli("search", "--min-complete", "75", "--station", "holed").output
    with serving(broker) as http:
        assert http.get("/om-api/features?beginPosition=1991&endPosition=2020&minComplete=90").json()["total"] == 1
    with pytest.raises(NotFound):
        broker.get(station="holed", **wanted)


def test_a_feed_that_has_stopped_shows_its_age(broker, provide, rows, cli):
    hour = np.datetime64(datetime.now(UTC).replace(tzinfo=None), "h")
    provide(
        Gauge("stopped", regular(hour - 96, 60, [1] * 24), minutes=60),
        Gauge("well", regular(hour - 24, 60, [1] * 24), minutes=60),
    )
    assert rows("warnings", station="stopped")[0] == "the feed may have stopped: its last value is 3 days old"
    assert rows("warnings", station="well")[0] == rows("warnings", station="stopped", end=str(TODAY - DAY))[0] == ""
    assert broker.search(station="stopped").to_json()["records"][0]["last_value"] == f"{hour - 73}:00:00Z"
    report = json.loads(cli("source", "report", "s", "--json").output)
    assert [each["reason"] for each in report["silent"]] == ["its last value was 3 days old"]


def test_a_month_stamped_at_its_end_is_not_lost_between_two_windows(provide, rows):
    provide(
        Gauge("A", {f"2020-{month + 1:02}-01T00:00:00Z": month for month in range(1, 12)}, kind="Average"), stamp="end"
    )
    rows(station="A", start="2020-01-01", end="2020-06-15")
    assert rows(station="A", start="2020-01", end="2020-11") == [
        f"2020-{month:02}-01 {month}" for month in range(1, 12)
    ]
