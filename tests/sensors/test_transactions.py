"""Transactional SOS."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import settings as deep
from hypothesis import strategies as st
from owslib.sos import SensorObservationService

from broker import Broker
from broker.demo.ozone import write_generated
from broker.model.errors import UsageError
from broker.model.time import Period
from broker.orchestrator.wanted import Wanted
from tests.profilers.test_every_interface import DOORS, filled
from tests.sensors.messages import deletion, enveloped, insertion, observation, sensor, valid
from tests.support import SHARED, http_server, require

SOS, T0, T1 = "/sos?service=SOS&version=2.0.0&request=", "2021-03-01T00:00:00Z", "2021-03-01T01:00:00Z"
NORTH = "http://www.52north.org/test"


@pytest.fixture
def push(engine):
    token = engine.broker.add_token("agency", ["publish"])
    return lambda body, token=token, path="sos": engine.http.post(f"/token/{token}/{path}", content=body)


def points(broker, source="pushed"):
    found = broker.gate().fetch([each.id for each in broker.search(source=source)], Wanted(unit="original")).series
    return [
        (str(time.astype("M8[s]")) + "Z", value)
        for each in found
        for time, value in zip(each.time, each.value, strict=True)
    ]


def example(name):
    require(SHARED.is_dir(), "the examples in ../shared")
    return (SHARED / "examples/sos-2.0" / f"{name}.xml").read_bytes()


@pytest.mark.parametrize("kind, format", [("SML20", "sensorml/2.0"), ("WML20_SOAP", "waterml/2.0/observationProcess")])
def test_52norths_requests_and_their_names_come_back(engine, push, kind, format):
    assert (
        valid(push(example(f"52north/InsertSensor_{kind}"))).findtext(".//{*}assignedOffering") == f"{NORTH}/offering/9"
    )
    assert len(valid(engine.http.get(f"{SOS}GetObservation&offering={NORTH}/offering/9"))) == 0
    for name in ("Measurement", "Measurement_SOAP", "SweArray", "SweArray"):
        assert (reply := push(example(f"52north/InsertObservation_{name}"))).status_code == 200 and len(
            valid(reply)
        ) < 3
    assert len(points(engine.broker)) == 17
    refused = push(example("52north/InsertObservation_Multiple"))  # it has texts and categories
    assert (refused.status_code, len(points(engine.broker))) == (400, 17)
    service = SensorObservationService(f"{engine.url}/sos", version="2.0.0")
    assert service.contents[f"{NORTH}/offering/9"].procedures == [f"{NORTH}/procedure/9"]
    names = f"procedure={NORTH}/procedure/9&observedProperty={NORTH}/observableProperty/9_3&featureOfInterest={NORTH}/featureOfInterest/9"
    reply = engine.http.get(f"{SOS}GetObservation&{names}")
    assert [each.text for each in valid(reply).iterfind(".//{*}MeasurementTVP/{*}value")] == ["0.28"] * 2
    assert all(
        f"{NORTH}/{each}" in reply.text for each in ("procedure/9", "observableProperty/9_3", "featureOfInterest/9")
    )
    for request in ("GetCapabilities", f"GetDataAvailability&{names}", f"GetFeatureOfInterest&{names}"):
        assert f"{NORTH}/" in (reply := engine.http.get(SOS + request)).text and len(valid(reply))
    described = engine.http.get(
        f"{SOS}DescribeSensor&procedure={NORTH}/procedure/9&procedureDescriptionFormat=http://www.opengis.net/{format}"
    )
    assert valid(described).findtext(".//{*}identifier") == f"{NORTH}/procedure/9"
    assert {each.station.latitude for each in engine.broker.search(source="pushed")} == {51.935101100104916}


def test_ogcs_requests(engine, push):
    procedure = valid(push(example("invalid/InsertSensor1"))).findtext(".//{*}assignedProcedure")
    request = example("specification/transactional/InsertObservation1").decode()
    request = request.replace("http://www.my_namespace.org/sensors/Water_Gage_2", procedure)
    reply = valid(
        push(request.replace("http://www.my_namespace.org/water_gage_2_observations", f"{procedure}-offering"))
    )
    assert reply.findtext(".//{*}RelatesTo") == "http://my.client.com/uid/msg-0010"
    assert points(engine.broker) == [("2010-08-31T17:45:15Z", 0.28)]


def test_what_is_inserted_is_at_once_found_and_served_everywhere_and_outlasts_a_harvest(engine, push):
    push(sensor())
    push(insertion(observation(T0, 1.5), observation(T1, 2.5)))
    (record,) = engine.broker.search("débit", source="pushed")
    for door, read in DOORS.items():
        reply = engine.http.get(filled(door, record))
        assert [float(value) for _, value, _ in read(reply)[1]] == [1.5, 2.5], door
    assert engine.broker.harvest("pushed", allow_removals=True).withdrawn == 0 and not engine.broker.gate().gaps()
    with pytest.raises(UsageError, match="first delete its sensors"):
        engine.broker.remove_source("pushed")
    with Broker() as another:
        assert points(another) == [(T0, 1.5), (T1, 2.5)]
    assert valid(push(deletion())).findtext("{*}deletedProcedure") == "urn:p"
    push(sensor())
    assert engine.broker.harvest("pushed").records == 0


@deep(max_examples=15)
@given(
    st.lists(st.dictionaries(st.integers(-40, 40), st.integers(0, 99), min_size=1, max_size=8), min_size=1, max_size=4)
)
def test_a_later_value_replaces_only_that_of_its_time(engine, push, batches):
    push(deletion()), push(sensor())
    expected = {}
    for batch in batches:
        timed = {
            f"{datetime(1970, 1, 1) + timedelta(8 * day):%Y-%m-%dT%H:%M:%SZ}": value for day, value in batch.items()
        }
        assert push(insertion(*(observation(*each) for each in timed.items()))).status_code == 200
        expected |= timed
    assert points(engine.broker) == sorted(expected.items())


def test_publishers_at_one_time_lose_nothing(engine, push):
    with ThreadPoolExecutor(8) as pool:
        assert {each.status_code for each in pool.map(push, [sensor()] * 4)} == {200}
        bodies = [insertion(observation(f"2021-03-01T{hour:02}:00:00Z", hour)) for hour in range(24)]
        assert {each.status_code for each in pool.map(push, bodies)} == {200}
    assert [value for _, value in points(engine.broker)] == list(range(24))


@pytest.mark.parametrize(
    "wrong, reason",
    [
        (observation(T1, 2, unit="m"), "cannot convert"),
        (observation("2021-03-01T01:00:00", 2), "zone"),
        (observation("yesterday", 2), "yesterday"),
        (observation(T1, "two"), "two"),
        (observation(T1, 2, procedure="urn:q"), "InsertSensor comes first"),
        (observation(T1, 2, property="rain"), "observes discharge"),
        (observation(T1, "http://example.invalid/a.nc"), "not in allowed_hosts"),
    ],
)
def test_a_wrong_observation_stores_nothing_of_its_request(engine, push, wrong, reason):
    push(sensor()), push(insertion(observation(T0, 1)))
    reply = push(insertion(observation(T1, 5, feature="other"), wrong))
    assert reply.status_code == 400 and reason in valid(reply).findtext(".//{*}ExceptionText")
    assert points(engine.broker) == [(T0, 1)]


def test_another_unit_is_converted(engine, push):
    push(sensor()), push(insertion(observation(T0, 1))), push(insertion(observation(T1, 2500, unit="l/s")))
    assert points(engine.broker) == [(T0, 1), (T1, 2.5)]


def test_rights(engine, push, cli, add_view):
    add = engine.broker.add_token
    for body in (sensor(), insertion(observation(T0, 1)), deletion()):
        assert (
            engine.http.post("/sos", content=body).status_code
            == 401
            == push(body, add(f"t{len(body)}", ["run"])).status_code
        )
        assert engine.http.post("/sos/staging", content=body).status_code == 401
    push(sensor())
    assert "another publisher's" in push(deletion(), add("other", ["publish"])).text
    assert cli("source", "add", "own", "--type", "pushed", "--private").exit_code == 0
    secret = add("private", ["publish"], sources=["own"])
    push(sensor("urn:secret"), secret), push(
        insertion(observation(T0, 7, procedure="urn:secret"), offering="urn:secret-offering"), secret
    )
    assert points(engine.broker, "own") == [(T0, 7)]
    add_view("id: s\ntitle: S\nwhere: {source: s}")
    told = {who: engine.http.get(f"{who}{SOS}GetCapabilities").text for who in ("", f"/token/{secret}", "/view/s")}
    assert [("urn:p<" in each, "urn:secret" in each) for each in told.values()] == [
        (True, False),
        (True, True),
        (False, False),
    ]


def test_an_asynchronous_reply_comes_after_the_values_are_stored(engine, push):
    push(sensor())
    with http_server(lambda _: (202, "")) as (url, calls):
        assert push(enveloped(insertion(observation(T0, 1)), url)).status_code == 202
        assert points(engine.broker) == [(T0, 1)]
        assert push(enveloped(insertion(observation(T0, 2, procedure="urn:q")), url, "urn:m:2")).status_code == 202
        engine.eventually(lambda: len(calls) == 2)
    replies = {
        (root := valid(each.body.encode())).findtext(".//{*}RelatesTo"): root.find("{*}Body/*").tag for each in calls
    }
    assert {id: tag.rpartition("}")[2] for id, tag in replies.items()} == {
        "urn:m:1": "InsertObservationResponse",
        "urn:m:2": "Fault",
    }
    assert "allowed_hosts" in push(enveloped(insertion(observation(T1, 1)), "http://example.invalid/")).text
    assert points(engine.broker) == [(T0, 1)]


def test_a_pushed_grid_is_a_stored_file(engine, push, tmp_path):
    push(sensor(properties=["ozone"]))
    with http_server(lambda call: write_generated(tmp_path, date(2020, 9, int(call.path[1:])), 10).read_bytes()) as (
        url,
        _,
    ):
        for day in (25, 24, 25):
            assert push(insertion(observation(T0, f"{url}/{day}", property="ozone"))).status_code == 200
    (record,) = engine.broker.search("ozone")
    assert engine.broker.gate().fetch_grid(record.id, Wanted(Period())).time.dt.day.values.tolist() == [24, 25]
    assert f"/thredds/ncss/{record.id}.nc" in engine.http.get(f"{SOS}GetObservation&procedure=urn:p").text
    assert len(list((engine.broker.home / "pushed").iterdir())) == 2
    push(deletion())
    assert not list((engine.broker.home / "pushed").iterdir())
