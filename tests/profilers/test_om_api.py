import io
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from broker.demo.agencies import hydrology
from tests.support import gauge, http_server, serving, values, waterml1, written


@pytest.fixture(scope="module")
def api(demo):
    with serving(demo) as client:
        yield client


@pytest.fixture
def own_api(broker):
    with serving(broker) as client:
        yield client


def one_id(api, query):
    (member,) = api.get(f"/om-api/observations?{query}").json()["member"]
    return member["id"]


def test_features_have_what_whos_clients_read(api):
    reply = api.get(
        "/gs-service/services/essi/token/whos-1234/view/whos/om-api/features?country=FRA&localFeatureIdentifier=F0417"
    ).json()
    (feature,) = reply["results"]
    assert (reply["completed"], reply["total"]) == (True, 1)
    assert feature["shape"] == {"type": "Point", "coordinates": [2.61, 47.32]}
    assert {each["name"]: each["value"] for each in feature["parameter"]} == {
        "country": "FRA",
        "source": "demo-fr",
        "sourceId": "demo-fr",
        "identifier": "F0417",
    }
    assert feature["relatedParty"][0]["organisationName"] == "Agence imaginaire de l'eau"
    assert api.get("/om-api/observations", params={"feature": feature["id"]}).json()["total"] == 3


@pytest.mark.parametrize(
    ("query", "total"),
    [
        ("", 24),
        ("observedProperty=Abfluss", 1),
        ("observedProperty=Abfluss&ontology=whos", 8),
        ("observedPropertyUri=http://hydro.geodab.eu/hydro-ontology/concept/78", 8),
        ("west=0", 9),
        ("xmin=5&maxx=-120&south=0", 6),
        ("predefinedLayer=whos-plata", 9),
        ("beginPosition=2021-01-01T00:00:00+01:00&endDate=2021-06-01", 16),
        ("timeInterpolation=AVERAGE&aggregationDuration=P1D&provider=demo-ca,demo-de", 3),
        ("timeInterpolation=TOTAL_SUCC&country=", 8),
        ("intendedObservationSpacing=PT60M", 8),
        ("text=chuva+paraná", 2),
    ],
)
def test_filters(api, query, total):
    reply = api.get(f"/om-api/observations?{query}").json()
    assert (len(reply["member"]), reply["total"]) == (total, total)


@pytest.mark.parametrize(
    ("path", "key"),
    [
        ("features?", "results"),
        ("observations?", "member"),
        ("properties?property=observedProperty&", "observedProperty"),
        ("properties?property=feature&", "feature"),
    ],
)
def test_pages_add_up_to_the_whole(api, path, key):
    whole, pages, reply = api.get(f"/om-api/{path}limit=100").json()[key], [], {"completed": False}
    while not reply["completed"]:
        reply = api.get(f"/om-api/{path}limit=3&resumptionToken={reply.get('resumptionToken', '')}").json()
        assert "," not in reply.get("resumptionToken", "")
        pages += reply[key]
    assert pages == whole
    assert len(whole) > 6
    assert api.get(f"/om-api/{path}limit=2&offset=4").json()[key] == whole[3:5]


def test_properties(api):
    countries = api.get("/view/whos-plata/om-api/properties?property=country").json()["country"]
    assert [(each["value"], each["shortName"], each["observationCount"]) for each in countries] == [
        ("BRA", "Brazil", 6),
        ("ARG", "Argentina", 3),
    ]
    for name in api.get("/om-api/properties").json()["suggestions"]:
        assert api.get(f"/om-api/properties?property={name}").json()[name]


def test_data_come_in_the_announced_unit_and_keep_their_dates(api):
    query = "localFeatureIdentifier=F0417&timeInterpolation=AVERAGE"
    (listed,) = api.get(f"/om-api/observations?{query}").json()["member"]
    data = f"/om-api/observations?observationIdentifier={listed['id']}&includeData=True&beginPosition=2021-01-01&endPosition=2021-01-02"
    for more, unit, scale in (("", listed["result"]["defaultPointMetadata"]["uom"], 1000), ("&unit=m3/s", "m3 s-1", 1)):
        result = api.get(data + more).json()["member"][0]["result"]
        assert result["defaultPointMetadata"]["uom"] == unit
        assert [point["time"]["instant"] for point in result["points"]] == [
            "2021-01-01T00:00:00Z",
            "2021-01-02T00:00:00Z",
        ]
        assert [point["value"] for point in result["points"]] == pytest.approx(hydrology("F0417")[1][:2] * scale)
        assert result["points"][0]["period"] == {"begin": "2020-12-31T23:00:00Z", "end": "2021-01-01T23:00:00Z"}


@pytest.mark.parametrize("format", ["NetCDF", "WaterML 1.0", "WATERML_2"])
def test_data_in_each_format(api, read, format):
    reply = api.get(
        "/om-api/observations",
        params={"observation": one_id(api, "observedProperty=Abfluss"), "includeData": "true", "format": format},
    )
    assert read(reply.content)[0].value[:200].tolist() == hydrology("2730010")[1][:200].tolist()


def test_csv_lists_series_or_with_data_their_values(api):
    listed, data = (
        pd.read_csv(io.BytesIO(api.get(f"/om-api/observations?format=CSV&provider=demo-de{more}").content))
        for more in ("", "&includeData=true")
    )
    assert sorted(listed.uom) == ["cm", "m3 s-1", "mm"]
    assert data.groupby("series").size().to_dict() == dict(
        zip(listed.observation_id, (744 if unit == "cm" else 730 for unit in listed.uom), strict=True)
    )


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/om-api/observations?beginPosition=yesterday", 400, "yesterday"),
        ("/om-api/observations?west=far", 400, "box"),
        ("/om-api/observations?contry=FRA", 400, "contry"),
        ("/om-api/observations?country=FRA&country=BRA", 400, "twice"),
        ("/om-api/observations?limit=-1", 400, "limit"),
        ("/om-api/observations?limit=10&offset=9999", 400, "10,000"),
        ("/om-api/observations?resumptionToken=abc", 400, "token"),
        ("/om-api/observations?format=SHAPEFILE&includeData=true", 400, "SHAPEFILE"),
        ("/om-api/observations?includeData=maybe", 400, "includeData"),
        ("/om-api/observations?includeData=true&observation=nothing", 404, "nothing"),
        ("/om-api/other", 404, "features"),
        ("/view/nothing/om-api/features", 404, "no view"),
        ("/token/hb-123/om-api/features", 401, "token"),
        ("/nothing", 404, "om-api"),
    ],
)
def test_a_bad_request_gets_a_whole_error_that_names_its_cause(api, path, status, cause):
    reply = api.get(path)
    assert (reply.status_code, reply.json()["status"]) == (status, "error")
    assert cause in reply.json()["message"]


def test_a_series_outside_the_view_is_not_found_even_by_id(api):
    query = f"om-api/observations?observationIdentifier={one_id(api, 'observedProperty=Abfluss')}"
    for view in (
        "whos-plata",
        "gs-view-and(whos,gs-view-observedPropertyURI(http://hydro.geodab.eu/hydro-ontology/concept/65))",
    ):
        assert api.get(f"/view/{view}/{query}").json()["member"] == []
        for more in ("&includeData=true", "&format=NetCDF", "&includeData=true&predefinedLayer=whos"):
            assert api.get(f"/view/{view}/{query}{more}").status_code == 404


def test_tokens_open_private_sources_without_a_restart_and_stay_out_of_the_log(broker, own_api, publish, caplog):
    caplog.set_level(logging.INFO, "hydrobroker")
    publish("secret", gauge(), private=True)
    token = broker.add_token("t", sources=["secret"])
    assert "secret" not in own_api.get("/om-api/properties?property=provider").text
    for path, headers in (
        (f"/token/{token}/om-api/features", {}),
        (f"/token/wrong/om-api/features?token={token}", {}),
        ("/om-api/features", {"Authorization": f"Bearer {token}"}),
    ):
        assert own_api.get(path, headers=headers).json()["total"] == 1
    broker.revoke_token("t")
    assert own_api.get(f"/om-api/features?token={token}").status_code == 401
    logged = "".join(each.getMessage() for each in caplog.records if each.name == "hydrobroker")
    assert "/token/***/om-api" in logged
    assert token not in logged


def test_local_times_of_unknown_zone_are_refused_only_where_utc_is_required(own_api, publish, read):
    publish("s", *read(waterml1(values(("2021-03-05T08:00:00", 1)))))
    assert "set timezone" in own_api.get("/om-api/observations?includeData=true").json()["message"]
    assert ",2021-03-05T08:00:00," in own_api.get("/om-api/observations?includeData=true&format=csv").text


def test_a_partial_answer_says_so(broker, own_api, publish, tmp_path):
    publish("a", gauge())
    publish("b", gauge())
    (tmp_path / "b/series.nc").unlink()
    reply = own_api.get("/om-api/observations?includeData=true").json()
    assert (len(reply["member"]), reply["partial"]) == (1, True)
    assert own_api.get("/om-api/observations?format=netcdf").headers["X-Partial"] == "true"
    assert own_api.get("/om-api/observations?includeData=true&provider=b").status_code == 502


def test_a_hung_provider_holds_up_neither_searches_nor_other_providers(broker, own_api, publish):
    answering, document = threading.Event(), written([gauge()], "waterml2")
    publish("quick", gauge())
    with http_server(lambda call: answering.wait(60) and document) as (url, calls), ThreadPoolExecutor(60) as pool:
        broker.add_source("slow", "files", url)
        answering.set()
        broker.harvest("slow")
        answering.clear()
        waiting = [pool.submit(own_api.get, "/om-api/observations?provider=slow&includeData=true") for _ in range(60)]
        try:
            for _ in range(20):
                assert own_api.get("/om-api/observations?provider=quick&includeData=true").json()["total"] == 1
            assert len(calls) > 1
            assert not any(each.done() for each in waiting)
        finally:
            answering.set()
        assert {each.result().status_code for each in waiting} == {200}
